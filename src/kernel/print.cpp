#include <fmt/format.h>

#include <array>
#include <iterator>

#include "ir/op_table.h"
#include "kernel/kernel.h"

namespace pliant::kernel {
namespace {

std::string describe(const Node& node, NodeId id) {
  const std::string element = node.buffer == kScratch
                                  ? fmt::format("scratch[{}]", node.size)
                                  : fmt::format("buffer{}[{}]", node.buffer, node.size);
  switch (node.kind) {
    case Node::Kind::Constant:
      if (!node.size.is_constant()) return fmt::format("bits {}", node.size);
      return fmt::format("{:#x}", static_cast<uint64_t>(node.size.offset()));
    case Node::Kind::SizeValue:
      return fmt::format("size {}", node.size);
    case Node::Kind::InRange:
      return fmt::format("{} >= 0", node.size);
    case Node::Kind::Index:
      return fmt::format("{} {} to {},", data_symbol(id), node.is_likely ? "up" : "clamp",
                         node.size);
    case Node::Kind::Apply:
      return std::string(ir::name(node.op));
    case Node::Kind::Choose:
      return "choose";
    case Node::Kind::Load:
      return "load " + element;
    case Node::Kind::Shuffle:
      return fmt::format("shuffle {} of {}", node.size, loop_symbol(node.loop));
    default:
      if (node.is_atomic()) return fmt::format("atomic {} {}", ir::name(node.op), element);
      return "store " + element;
  }
}

void print_header(std::string& text, const Loop& loop, const Graph& graph) {
  constexpr std::array kKinds = {"rows", "items", "unordered", "serial"};
  const auto out = std::back_inserter(text);
  fmt::format_to(out, "{} {} < {}", kKinds[static_cast<size_t>(loop.kind)], loop_symbol(loop.id),
                 graph.extents[loop.id]);
  if (const auto& vector = loop.vector) {
    fmt::format_to(out, ", {} lanes", vector->lanes);
    if (vector->unroll > 0) fmt::format_to(out, ", fast x{}", vector->unroll);
    if (!vector->assumed.empty()) {
      fmt::format_to(out, " from {} to {} given %{}", vector->interior_begin, vector->interior_end,
                     fmt::join(vector->assumed, " %"));
    }
    if (!vector->transposed.empty())
      fmt::format_to(out, ", transposing %{}", fmt::join(vector->transposed, " %"));
    for (const Block& block : vector->blocks)
      fmt::format_to(out, ", block of {} for %{}", block.length, fmt::join(block.accesses, " %"));
    if (vector->prefetches) text += ", prefetching";
    if (vector->masked) text += ", masked";
  }
  if (loop.continues) fmt::format_to(out, ", while %{}", *loop.continues);
  for (const Accumulator& state : loop.accumulators) {
    text += ";";
    if (state.result) fmt::format_to(out, " %{} =", *state.result);
    if (state.monoid) fmt::format_to(out, " {} of", ir::name(*state.monoid));
    if (state.carried) fmt::format_to(out, " %{} becomes", *state.carried);
    fmt::format_to(out, " %{} from %{}", state.next, state.init);
  }
}

void print_body(std::string& text, const Body& body, const Graph& graph, size_t depth) {
  const auto out = std::back_inserter(text);
  for (const Statement& statement : body) {
    text.append(2 * depth, ' ');
    if (const auto* loop = std::get_if<Loop>(&statement.action)) {
      print_header(text, *loop, graph);
      text += '\n';
      print_body(text, loop->body, graph, depth + 1);
      continue;
    }
    const NodeId id = std::get<NodeId>(statement.action);
    const Node& node = graph[id];
    if (node.kind != Node::Kind::Store) fmt::format_to(out, "%{}: {} = ", id, name(node.dtype));
    text += describe(node, id);
    for (const NodeId operand : node.operands) fmt::format_to(out, " %{}", operand);
    text += '\n';
  }
}

}  // namespace

std::string print(const Kernel& kernel) {
  std::string text =
      fmt::format("kernel of {} buffers and {} sizes\n", kernel.buffers, kernel.parameters);
  print_body(text, kernel.body, kernel.graph, 1);
  return text;
}

}  // namespace pliant::kernel
