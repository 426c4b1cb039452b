#include "runtime/cuda/matmul.h"

#include "support/error.h"

namespace pliant::runtime::cuda {

void run(const Matmul& /*matmul*/, Queue& /*queue*/) {
  fail(ErrorKind::Unsupported, "a GPU cannot run a matmul yet");
}

}  // namespace pliant::runtime::cuda
