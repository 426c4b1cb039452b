#pragma once

#include <string_view>
#include <vector>

#include "ir/builder.h"

/// Collectives, as exchanges of bytes (support/exchange_call.h) between ordinary ops. So their
/// arithmetic fuses with its neighbours, and is in the same order on every device.
namespace pliant::ir {

/// One piece of one device's array. Without a device, zeros.
struct Piece {
  int64_t device = -1;
  int64_t index = 0;
};
/// For each device, the pieces that it gets.
using Routes = std::vector<std::vector<Piece>>;
/// For each device, its group in order.
using Groups = std::vector<Axes>;

Value* device_number(Builder& builder);
/// This device's entry, as a scalar.
Value* by_device(Builder& builder, DType dtype, const Axes& values);

/// The first axis of `pieces`, and of the result, counts the pieces.
Value* exchange(Builder& builder, Value* pieces, const Routes& routes, std::string_view purpose);
/// Each device gets the `x` of its source, or zeros for -1.
Value* permute(Builder& builder, Value* x, const Axes& sources, std::string_view purpose);
/// Stacks the group's arrays along a new first axis.
Value* all_gather(Builder& builder, Value* x, const Groups& groups, std::string_view purpose);
/// Sends the i-th piece to the i-th device of the group.
Value* all_to_all(Builder& builder, Value* pieces, const Groups& groups, std::string_view purpose);
Value* all_reduce(Builder& builder, Value* x, const Groups& groups, const Block& combiner);

/// Combines the pieces in order. With `counts`, only so many on each device.
Value* fold(Builder& builder, Value* pieces, const Block& combiner, const Axes& counts = {});

}  // namespace pliant::ir
