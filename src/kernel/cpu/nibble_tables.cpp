#include "kernel/cpu/nibble_tables.h"

#include <algorithm>
#include <map>
#include <optional>

namespace pliant::kernel::cpu {
namespace {

using ir::OpCode;

/// The start of a table, if the node reads only four bits of an integer.
std::optional<NibbleTable> as_nibble(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.kind != Node::Kind::Apply || node.operands.size() != 2) return std::nullopt;
  const Node& other = graph[node.operands[1]];
  if (other.kind != Node::Kind::Constant || !is_integer(node.dtype)) return std::nullopt;
  const auto table = [&](int shift) { return NibbleTable{node.operands[0], shift, {id}}; };
  if (node.op == OpCode::And && other.size == 15) return table(0);
  if (bit_width(node.dtype) != 8) return std::nullopt;
  if (node.op == OpCode::And && other.size == 0xF0) return table(4);
  if (other.size != 4) return std::nullopt;
  if (node.op == OpCode::ShiftLeft) return table(0);
  const bool shifts_right =
      node.op == OpCode::ShiftRightLogical || node.op == OpCode::ShiftRightArithmetic;
  return shifts_right ? std::optional(table(4)) : std::nullopt;
}

/// Copies the steps into a graph that merges equal nodes, and gives the number of the last there.
int number_contents(const NibbleTable& table, const Graph& graph, Graph& merged) {
  std::unordered_map<NodeId, NodeId> copies;
  const auto copy_of = [&](NodeId id) {
    if (const auto found = copies.find(id); found != copies.end()) return found->second;
    const int32_t name = id == table.source ? -1 - table.shift : id;
    return merged.add({.kind = Node::Kind::Carried, .dtype = graph[id].dtype, .state = name});
  };
  for (const NodeId step : table.steps) {
    Node node = graph[step];
    for (NodeId& operand : node.operands) operand = copy_of(operand);
    std::map<std::string, Size, std::less<>> indices;
    for (const std::string& symbol : node.size.symbols()) {
      if (const auto index = node_of_symbol(symbol)) indices[symbol] = data_index(copy_of(*index));
    }
    node.size = node.size.substitute(indices);
    copies[step] = merged.add(std::move(node));
  }
  return copies.at(table.steps.back());
}

}  // namespace

std::unordered_map<NodeId, NibbleTable> find_nibble_tables(const Graph& graph,
                                                           const Dependence& dependence,
                                                           LoopId lanes) {
  std::unordered_map<NodeId, NibbleTable> tables;
  // The node's table, if all its inputs that differ between lanes come from the same nibble.
  const auto extend = [&](NodeId id) -> std::optional<NibbleTable> {
    const Node& node = graph[id];
    if (node.size.uses(loop_symbol(lanes)) || node.kind == Node::Kind::Carried) return std::nullopt;
    std::optional<NibbleTable> table;
    for (const NodeId input : graph.inputs(id)) {
      if (!dependence.varies(input, lanes)) continue;
      const auto found = tables.find(input);
      if (found == tables.end()) return std::nullopt;
      const NibbleTable& own = found->second;
      if (!table) table = {own.source, own.shift, {id}};
      if (table->source != own.source || table->shift != own.shift) return std::nullopt;
      table->steps.insert(table->steps.end(), own.steps.begin(), own.steps.end());
    }
    return table;
  };
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (!dependence.varies(id, lanes)) continue;
    std::optional<NibbleTable> table = extend(id);
    if (!table) table = as_nibble(graph, id);
    if (!table) continue;
    std::ranges::sort(table->steps);
    table->steps.erase(std::unique(table->steps.begin(), table->steps.end()), table->steps.end());
    tables[id] = *std::move(table);
  }
  std::erase_if(tables, [&](const auto& entry) {
    const DType dtype = graph[entry.first].dtype;
    return !is_float(dtype) || dtype == DType::F64;
  });
  Graph merged;
  for (auto& [id, table] : tables) table.contents = number_contents(table, graph, merged);
  return tables;
}

}  // namespace pliant::kernel::cpu
