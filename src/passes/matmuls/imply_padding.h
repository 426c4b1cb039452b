#pragma once

#include "ir/ir.h"

namespace pliant::passes {

/// Saves the padded copy of a convolution's input. Where a Dot alone reads windows of an array that
/// is padded with zeros, the Pad becomes a Margin: a view whose zeros are not in memory, and which
/// the matmul supplies for the rows at a border.
///
///     %zero = constant f32 0
///     %p = pad %x, %zero low=[1, 0] high=[1, 0]    ->    %p = margin %x low=[1, 0] high=[1, 0]
///     %windows = windows %p axes=[0] window=[3]          %windows = windows %p axes=[0] window=[3]
///     %y = dot %windows, %w ...                          %y = dot %windows, %w ...
///
/// That pays only if most rows meet no border. So the Pad stays where the sum runs far along a
/// padded axis, as in the gradient of a filter.
void imply_padding(ir::Function& function);

}  // namespace pliant::passes
