#pragma once

#include "runtime/cpu/frame.h"
#include "runtime/cpu/matmul/part.h"

/// The driver for a few rows times a B that is too large for the cache or has to be computed, as in
/// a decoder's step. That is a gemv, which is bound by the speed of memory. So each task reads a
/// piece of B once, in the order of its memory, and keeps its rows of sums in L1:
///
///     for each task: a matrix, a strip of the columns and a piece of K     on the threads
///       for each step, which is a few rows of B
///         for each panel
///           micro-kernel: adds those rows to the sums, and prefetches those of a later step
///     add up the pieces
///
/// Reading adjacent rows side by side wastes a third of the memory's speed. A kernel that computes
/// B makes up for that by prefetching in the order of memory. Other tiles cannot, so for them a
/// segment is cut into 8 long *streams*, and a step takes the next row from each:
///
///     a segment of 400 rows    step 0: rows 0, 50, ..., 350    step 1: rows 1, 51, ..., 351
///
/// The order of the sum depends on the shape alone.
namespace pliant::runtime::cpu {

bool suits_streams(const MatmulShape& shape);
int64_t stream_scratch_bytes(const MatmulShape& shape);
void multiply_by_streams(const Matmul& matmul, const Frame& frame, const MatmulPart& part);

}  // namespace pliant::runtime::cpu
