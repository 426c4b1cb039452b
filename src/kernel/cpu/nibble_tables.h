#pragma once

#include <unordered_map>

#include "kernel/graph.h"

/// Finds the values that a vectorized kernel can look up in a register. Whatever is computed from
/// four bits, and otherwise only from values that all lanes share, has 16 possible values. So
///
///     convert(convert(byte >> 4, i8) - 8, f32)      and      codebook[byte & 15] * scale
///
/// each take one instruction that picks from a table, however many they would take as written.
namespace pliant::kernel::cpu {

struct NibbleTable {
  NodeId source = 0;  ///< the integer that has the nibble
  int shift = 0;      ///< where the nibble starts in it
  Nodes steps;        ///< the nodes from there to the value, which is the last, in rising order
  int contents = 0;   ///< Tables that have the same number here have the same entries.
};

/// Gives the table for each float that can have one, where the loop `lanes` counts the lanes.
std::unordered_map<NodeId, NibbleTable> find_nibble_tables(const Graph& graph,
                                                           const Dependence& dependence,
                                                           LoopId lanes);

}  // namespace pliant::kernel::cpu
