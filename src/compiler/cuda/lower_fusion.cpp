#include "compiler/cuda/lower_fusion.h"

#include "support/error.h"

namespace pliant::compiler::cuda {

program::Steps lower_fusion(const Task& /*fusion*/, const Planning& /*planning*/) {
  fail(ErrorKind::Unsupported, "a GPU cannot run a fusion yet");
}

}  // namespace pliant::compiler::cuda
