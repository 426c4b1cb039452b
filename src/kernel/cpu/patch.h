#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "ir/ir.h"
#include "kernel/cpu/nibble_tables.h"
#include "kernel/kernel.h"

/// The code that a DotFusion puts into gemm micro-kernels. A *patch* is the nodes for a small block
/// of a matrix, fully unrolled, at a place that the micro-kernel gives as the indices of
/// `PatchLoop`. The micro-kernel has the loops, and decides what to do with the patch's vectors.
///
/// Unrolling along K is what makes dequantising cheap. Take weights with a scale for each 32 rows,
/// and rows `j` and `j + 16` of a group in one byte. A patch of 32 rows by 16 columns is then
///
///     s = scales[unit, columns]                      loaded once
///     for j in range(16):                            unrolled, so no test of `j < 16` is left
///         byte = codes[unit, j, columns]             loaded once for two rows
///         b[j], b[j + 16] = s * (byte & 15), s * (byte >> 4)
namespace pliant::kernel {
class Generalizer;
}

namespace pliant::kernel::cpu {

/// The labels of a DotFusion's Dot, in the groups and the order in which its matmul counts them.
/// A word's own label is in none.
struct MatmulLabels {
  ir::Axes batch, rows;
  ir::Axes taps, k;  ///< all of K but its innermost axis, and that axis
  ir::Axes columns;
};

/// The loops whose indices say where a patch lies.
enum PatchLoop : uint8_t {
  kMatrixLoop,
  kRowLoop,  ///< the first row
  kTapLoop,
  kUnitLoop,    ///< counts along K in whole patches
  kColumnLoop,  ///< counts whole patches too, except in `Patcher::operand_within`
  kLaneLoop,
  kPatchLoops,
};

struct Patch {
  Kernel kernel;    ///< Its buffers are the DotFusion's operands after the first. It has no loops.
  ir::Sizes sizes;  ///< the values of the kernel's parameters
  int lanes = 0;    ///< in each of the `vectors`
  int64_t terms = 0, columns = 0;  ///< its extent, with K in words if the Dot has those
  Nodes vectors;
  Nodes sums;  ///< of a fold: for each of its vectors, the node that stands for the Dot's result
  std::unordered_map<NodeId, NibbleTable> tables;  ///< of a patch of B
  std::string key;                                 ///< Equal keys mean equal code.
};

/// Makes the patches of one DotFusion.
class Patcher {
 public:
  /// A register holds `lanes` of the matmul's sums. The arguments must outlive the Patcher.
  Patcher(const ir::Op& fusion, const MatmulLabels& labels, int lanes, const shape::Facts& facts,
          Generalizer* generalizer);

  /// Whether the largest array behind B is contiguous along K, and not along the columns.
  bool reads_along_k() const { return reads_along_k_; }
  /// The type of that array.
  DType source_dtype() const { return source_dtype_; }
  /// The terms in each patch of B.
  int64_t unit() const { return unit_; }
  /// The terms in each group of the fold, or 0 if there is none.
  int64_t group_terms() const { return group_terms_; }

  /// A patch of B. If the lanes run along the columns, its vectors are in the order of
  /// `[term, place in the word, part of the columns]`, and those past the last column may hold
  /// anything. Otherwise they are in the order of `[column, part of the terms]`, with zeros past
  /// the end of K, and the last column is repeated for those past it.
  Patch operand(int64_t columns) const;
  /// The same for lanes that run along K, from any column on. All its columns must exist.
  Patch operand_within(int64_t columns) const;
  /// What the fold makes of one group's sums, in the order of `[row, vector]`. Its unit is a group.
  Patch fold(int rows, int vectors) const;

 private:
  class Builder;

  Patch along_columns(int64_t columns, int lanes) const;
  Patch along_k(int64_t columns, int lanes, bool may_start_anywhere) const;
  /// Looks at the code for a single element, to set the members from `reads_along_k_` on.
  void survey();

  const ir::Op& fusion_;
  const ir::Op& dot_;
  const MatmulLabels& labels_;
  const shape::Facts& facts_;
  Generalizer* generalizer_;
  int lanes_, word_;
  int64_t group_terms_ = 0;
  bool reads_along_k_ = false;
  DType source_dtype_;
  int64_t unit_ = 1;
  int most_lanes_ = 0;  ///< in the vectors of a patch of B
};

}  // namespace pliant::kernel::cpu
