#pragma once

#include <string_view>

namespace pliant {

/// What an instruction set can do. The scheduler and the emitters ask for an ability here, and test
/// for a particular set only to use an instruction that is that set's own. target.cpp has the
/// table.
struct IsaFeatures {
  int vector_bits = 0;
  int vector_registers = 0;

  bool has_fma = false;                    ///< a multiply-add that rounds once
  bool has_fma_by_lane = false;            ///< one that multiplies by a single lane of a register
  bool has_rounding = false;               ///< `floor`, `ceil` and the like
  bool has_f16_conversion = false;         ///< to and from f32
  bool has_ieee_min_max = false;           ///< IEEE's `minimum` and `maximum`, which propagate NaN
  bool has_saturating_conversion = false;  ///< from a float to an integer of the same width
  bool keeps_f64_denormals = false;        ///< whether there is no way to have them flushed

  /// The narrowest element, in bits, of a masked load or store, a gather and a scatter. Each is 0
  /// if there is no such instruction.
  int least_masked_bits = 0, least_gather_bits = 0, least_scatter_bits = 0;
  /// Whether a masked load or store is about as fast as a plain one.
  bool has_cheap_masks = false;
  /// Whether any instruction can be predicated, so that a short `if` costs no branch.
  bool has_predication = false;
  /// Whether an address may be a base, a scaled index and a constant all at once.
  bool has_indexed_addressing = false;

  /// What LLVM's TargetMachine is made from.
  std::string_view llvm_triple, llvm_cpu, llvm_features;
};

}  // namespace pliant
