#include "runtime/cuda/compact.h"

#include "support/error.h"

namespace pliant::runtime::cuda {

void run(const Compact& /*compaction*/, Queue& /*queue*/) {
  fail(ErrorKind::Unsupported, "a GPU cannot run a compaction yet");
}

}  // namespace pliant::runtime::cuda
