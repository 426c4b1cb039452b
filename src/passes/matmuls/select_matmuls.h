#pragma once

#include "ir/ir.h"
#include "support/target/device_traits.h"

namespace pliant::passes {

/// Decides how each Dot is computed. A gemm kernel pays only where it can reuse what it loads, so
/// only the matmuls that suit one stay Dots. They sum 16-bit floats in f32, and integers in i32.
/// The kernels follow any strides, so transposes are folded into the labels:
///
///     %t = transpose %a [1, 0]
///     %c = dot %t, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
///     %r = transpose %c [1, 0]
///
/// becomes
///
///     %r = dot %a, %b lhs_labels=[2, 1] rhs_labels=[2, 0] rank=2
///
/// The others, such as tiny matmuls, those of 64-bit integers and a matrix times a vector, become a
/// Mul and a Reduce, which fuse with their neighbours. With `%a: f32[n, k]` and `%v: f32[k]`,
///
///     %c = dot %a, %v lhs_labels=[0, 1] rhs_labels=[1] rank=1
///
/// becomes
///
///     %vs = broadcast %v [n, k] axes=[1]
///     %terms = mul %a, %vs
///     %zero = constant f32 0
///     %c = reduce %terms, %zero axes=[1] add
///
/// Tensor cores take 16-bit floats as they are. So on a device that has them, the Converts around
/// a Dot are folded into it:
///
///     %x = convert %a f32
///     %y = convert %b f32    ->    %c = dot %a, %b ... widen=1 : f32[n, m]
///     %c = dot %x, %y ...
void select_matmuls(ir::Function& function, const DeviceTraits& device);

}  // namespace pliant::passes
