// The list of back ends. No other file of the compiler includes a header from one.

#include "compiler/backend.h"
#include "compiler/cpu/backend.h"
#include "compiler/cpu/knobs.h"
#include "compiler/cuda/backend.h"
#include "support/error.h"

namespace pliant::compiler {

const Backend& backend_for(const Target& target) {
  switch (target.device()) {
    case DeviceKind::Cpu:
      return cpu::backend();
    case DeviceKind::Cuda:
      return cuda::backend();
  }
  internal_error("a kind of device has no back end");
}

std::span<const Knob> knobs_of(StepKind kind) {
  switch (kind) {
    case StepKind::Matmul:
      return cpu::matmul_knobs();
    case StepKind::Loops:
      return cpu::loop_knobs();
    case StepKind::Chain:
      return cpu::chain_knobs();
  }
  internal_error("a kind of step has no knobs");
}

}  // namespace pliant::compiler
