#pragma once

#include "runtime/cuda/queue.h"

/// Stream compaction in two launches, with a block for each part of the mask. The first counts the
/// set bytes of each part. In the second, a block sums the counts before its own, which tells it
/// where its indices go:
///
///     mask      0 1 1 0 | 0 0 0 1 | 1 0 0 0
///     counts    2         1         1
///     starts    0         2         3
///     indices   1 2       7         8         and zeros up to `count`
///
/// A mask of one part needs only the second launch.
namespace pliant::runtime::cuda {

void run(const Compact& compaction, Queue& queue);

}  // namespace pliant::runtime::cuda
