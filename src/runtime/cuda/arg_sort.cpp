#include "runtime/cuda/arg_sort.h"

#include "support/error.h"

namespace pliant::runtime::cuda {

void run(const ArgSort& /*sort*/, Queue& /*queue*/) {
  fail(ErrorKind::Unsupported, "a GPU cannot run a sort yet");
}

}  // namespace pliant::runtime::cuda
