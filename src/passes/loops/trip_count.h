#pragma once

#include <optional>

#include "ir/ir.h"

namespace pliant::passes {

/// How often the body of a While runs, if the sizes alone decide that. A device that is only told
/// what to do, like a GPU, can then be given all iterations without waiting for any predicate.
///
/// The condition must compare a counter with a bound, where the counter starts at a size and moves
/// by a constant, and the bound is a size. That covers `scan`, `fori_loop` and Pallas's grids:
///
///     i = 0;  while i < n:  i += 1       n
///     i = n;  while 0 < i:  i -= 2       floordiv(n + 1, 2)
///
/// A condition with effects must run, so its loop has no trip count. The ops may be in Fusions.
std::optional<ir::Size> trip_count(const ir::Op& loop, const shape::Facts& facts);

}  // namespace pliant::passes
