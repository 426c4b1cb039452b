#pragma once

#include "ir/formula.h"

/// Computing with narrow types, whose arrays are held as their bytes.
namespace pliant::passes::narrow {

using ir::formula::Array;

/// The values that the bytes stand for, as f32, i8 or u8.
Array decode(Array bytes, DType dtype);
/// Converts an array of any native type to `dtype`, and gives its bytes.
Array encode(Array x, DType dtype);

}  // namespace pliant::passes::narrow
