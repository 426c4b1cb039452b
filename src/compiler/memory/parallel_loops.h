#pragma once

#include <optional>
#include <set>
#include <span>

#include "compiler/memory/tasks.h"

namespace pliant::compiler {

/// Decides whether threads may share the iterations of a While, as they do a Pallas kernel's grid.
/// If so, it gives the storages that each thread needs a private copy of, as in OpenMP's
/// `parallel for private(...)`: the counter and all temporaries.
///
/// The While must be marked `independent`, and its iterations must change the carried arrays only
/// by updates in place. If the plan has to copy a carried array, the loop runs on one thread, with
/// the same result.
///
///     while, which carries i and out      i is private, and out is shared
///       t = matmul(block i of x, w)       t is private
///       out = store t in block i of out   an update in place, which keeps the other blocks
///       i = i - 1
///
/// With a further `out = abs(out)`, each iteration would write all of `out`, so this gives nothing.
std::optional<std::set<StorageId>> private_storages(const Task& loop,
                                                    std::span<const Storage> storages);

}  // namespace pliant::compiler
