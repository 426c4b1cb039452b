#pragma once

#include <cstdint>

namespace pliant {

/// What the passes need to know of a kind of device. It is the same for all its instruction sets,
/// so a file for several of them runs the passes once, and sums in one order on all.
struct DeviceTraits {
  /// Whether the host only queues the work, so that it must wait to read a loop's predicate.
  bool is_asynchronous = false;
  /// Whether its back end cuts up long scans and general reductions, in place of `decompose`.
  bool splits_scans = false;

  /// For `fuse`: the most instructions that are worth spending on an element again, to save
  /// storing and loading it. The value has several readers, or has one reader that meets each
  /// element many times, or is a scalar.
  int cheap_for_each_reader = 0, cheap_for_each_repeat = 0, cheap_scalar = 0;
  /// The instructions that a gathered element counts as.
  int gather_cost = 0;
  /// Whether a scatter runs on one thread, so that costly work should not be fused into it.
  bool has_serial_scatter = false;
  /// A thread takes a row of several axes only if it has at most so many elements.
  int64_t longest_nested_row = 0;
  /// With fewer rows than this, a reduction that has several results in a row gets a kernel of its
  /// own, where each of those results is a work item.
  int64_t least_nested_rows = 0;

  /// For `split_reductions`: about how many elements one part of a reduction reads.
  int64_t part_elements = 0;
  /// A reduction with more results than this keeps the device busy without being split.
  int64_t enough_work_items = 0;
  /// A part of the last axis is a multiple of this many elements.
  int64_t part_lanes = 0;
  /// If positive, parts grow longer rather than be more than this, or than `enough_work_items`
  /// needs.
  int64_t most_parts = 0;
  /// If positive, reductions along so few rows are split too, and so are those along very long
  /// rows.
  int64_t few_rows = 0;

  /// For `select_matmuls`: a matmul of this many multiplications costs less than calling a kernel.
  int64_t tiny_matmul = 0;
  /// If positive, it takes the place of that in an independent loop. One kernel then runs all the
  /// iterations side by side, which it can only do if none of them calls another.
  int64_t tiny_matmul_in_grid = 0;
  /// The most long axes that the matmul kernels can follow, with the batch, rows, columns and K.
  int most_matmul_axes = 0;
  /// Whether those kernels multiply 16-bit floats and tf32 as they are.
  bool has_tensor_cores = false;
  /// Whether they multiply integers too, and can compute one operand as they read it.
  bool has_dot_fusions = false;
};

inline constexpr DeviceTraits kCpuTraits = {
    .cheap_for_each_reader = 4,
    .cheap_for_each_repeat = 2,
    .cheap_scalar = 16,
    .gather_cost = 8,
    .has_serial_scatter = true,
    .longest_nested_row = 4096,
    // These take a few microseconds: enough to hide the cost of starting a part, and few enough
    // that a reduction has several parts once threads pay.
    .part_elements = 1 << 16,
    .enough_work_items = 128,
    .part_lanes = 16,
    .tiny_matmul = 512,
    .most_matmul_axes = INT32_MAX,
    .has_dot_fusions = true,
};

inline constexpr DeviceTraits kCudaTraits = {
    .is_asynchronous = true,
    .splits_scans = true,
    // A GPU does some 50 operations in the time that it takes to store and load one f32.
    .cheap_for_each_reader = 24,
    .cheap_for_each_repeat = 2,
    .cheap_scalar = 32,
    .gather_cost = 8,
    .longest_nested_row = 4096,
    .least_nested_rows = 256,
    // A team of up to 512 threads takes each part, and so many fill the device.
    .part_elements = 1 << 14,
    .enough_work_items = 1 << 14,
    .part_lanes = 128,
    .most_parts = 512,
    .few_rows = 4,
    // The smallest tile would be mostly empty, and a sum that is fused saves a launch.
    .tiny_matmul = 4096,
    .tiny_matmul_in_grid = 1 << 22,
    .most_matmul_axes = 16,
    .has_tensor_cores = true,
};

}  // namespace pliant
