#pragma once

#include <string_view>

/// The two custom calls that all collectives are made of.
namespace pliant {

/// Gives the device's number in its launch, `replica * partitions + partition`, as an i32.
inline constexpr std::string_view kDeviceNumberTarget = "pliant.device_number";

/// Moves pieces, which the first axis of the operand and of the result counts, between devices.
/// Its `routes` say for each device and each piece of its result where that comes from: as
/// `device * pieces of the operand + piece`, or -1 for zeros. Its `purpose` is for people.
inline constexpr std::string_view kExchangeTarget = "pliant.exchange";

}  // namespace pliant
