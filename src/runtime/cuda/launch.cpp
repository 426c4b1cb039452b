#include "runtime/cuda/launch.h"

#include "support/error.h"

namespace pliant::runtime::cuda {

void run(const Launch& /*launch*/, Queue& /*queue*/) {
  fail(ErrorKind::Unsupported, "a GPU cannot run a launch yet");
}

}  // namespace pliant::runtime::cuda
