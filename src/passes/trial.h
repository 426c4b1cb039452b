#pragma once

#include <algorithm>
#include <iterator>

#include "ir/builder.h"

namespace pliant::passes {

/// Gives what `emit(builder)` does, unless that is null or one of its ops has an obligation that
/// cannot be proved. Then it gives null and emits nothing.
template <class Emit>
ir::Value* emit_if_proved(ir::Builder& builder, const Emit& emit) {
  ir::Block trial;
  ir::Builder prober = builder.in(trial);
  bool is_proved = true;
  prober.on_obligation = [&](const shape::Constraint& obligation) {
    is_proved = is_proved && builder.facts().prove(obligation);
  };
  ir::Value* result = emit(prober);
  if (result == nullptr || !is_proved) return nullptr;
  std::ranges::move(trial.ops, std::back_inserter(builder.block().ops));
  return result;
}

}  // namespace pliant::passes
