#pragma once

#include "ir/ir.h"

/// Turns an argmax or an argmin, of which only the index is used, into reductions that lanes and
/// threads can combine in any order. The combiner that JAX writes does not commute, since the first
/// of several NaNs wins.
namespace pliant::passes {

/// For a GPU, which should read its array once. Each element becomes an i64 whose high half is its
/// rank, with the best value lowest, and whose low half is its index. The lowest of those is the
/// first of the best:
///
///     x        2.0      NaN      7.0      NaN
///     key    (r, 0)  (min, 1)  (s, 2)  (min, 3)      with min < s < r, so the argmax is 1
///
/// That needs values and indices of at most 32 bits.
void pack_arg_extrema(ir::Function& function);

/// For a CPU's long rows, which it reads again from the cache. It finds the extremum, and then the
/// first place that has it:
///
///     best = max(x)
///     index = min(where((x == best) | isnan(x), iota, length))
void search_arg_extrema(ir::Function& function);

}  // namespace pliant::passes
