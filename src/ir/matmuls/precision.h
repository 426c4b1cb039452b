#pragma once

#include <string_view>

/// The values that the attribute `precision` of a Dot or a Convolution may have. They say whether a
/// device may round f32 operands to tf32, which has 10 bits of fraction. Without the attribute it
/// may not.
namespace pliant::ir {

/// The operands may be rounded where that saves much time.
inline constexpr std::string_view kDefaultPrecision = "default";
/// The program asks for tf32 by name, so tensor cores use it at any size.
inline constexpr std::string_view kTf32Precision = "tf32";

}  // namespace pliant::ir
