#include "compiler/report/launch_cost.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>
#include <variant>

#include "kernel/kernel.h"
#include "support/error.h"

namespace pliant::compiler {
namespace {

using kernel::Node;
using program::Cost;
using shape::Size;

bool is_transcendental(ir::OpCode code) {
  using enum ir::OpCode;
  constexpr std::array kTranscendental = {Sqrt, Rsqrt, Cbrt, Exp, Expm1, Log, Log1p, Logistic,
                                          Tanh, Erf,   Erfc, Sin, Cos,   Tan, Pow,   Atan2};
  return std::ranges::count(kTranscendental, code) > 0;
}

/// Counts in the kernel's own parameters.
class KernelCounter {
 public:
  explicit KernelCounter(const kernel::Kernel& kernel) : graph_(kernel.graph) {
    count(kernel.body, 1, 0);
  }

  Size flops, transcendentals;
  std::map<std::pair<int64_t, Node::Kind>, Size> bytes;  ///< by buffer, and Load or Store

 private:
  /// A loop that ends early walks a run of a scatter's updates, which is once for each on average.
  Size iterations(const kernel::Loop& loop) const {
    return loop.continues ? Size(1) : graph_.extents[loop.id];
  }

  void count(const kernel::Body& body, const Size& steps, int64_t plain) {
    int64_t transcendental = 0;
    for (const kernel::Statement& statement : body) {
      if (const auto* loop = std::get_if<kernel::Loop>(&statement.action)) {
        const auto has_monoid = [](const kernel::Accumulator& state) { return !!state.monoid; };
        loops_.push_back(loop);
        count(loop->body, steps * iterations(*loop),
              std::ranges::count_if(loop->accumulators, has_monoid));
        loops_.pop_back();
        continue;
      }
      const kernel::NodeId id = std::get<kernel::NodeId>(statement.action);
      const Node& node = graph_[id];
      if (node.kind == Node::Kind::Apply) {
        ++(is_transcendental(node.op) ? transcendental : plain);
      } else if (node.is_access() && node.buffer != kernel::kScratch) {
        bytes[{node.buffer, node.kind}] += touched(node);
      }
    }
    flops += steps * plain;
    transcendentals += steps * transcendental;
  }

  /// Steps that meet the same element again do not count.
  Size touched(const Node& access) const {
    const bool follows_data = std::ranges::any_of(access.size.symbols(), [](const auto& symbol) {
      return kernel::node_of_symbol(symbol).has_value();
    });
    Size total = byte_width(access.dtype);
    for (const kernel::Loop* loop : loops_) {
      if (follows_data || access.size.uses(kernel::loop_symbol(loop->id)))
        total *= iterations(*loop);
    }
    return total;
  }

  const kernel::Graph& graph_;
  std::vector<const kernel::Loop*> loops_;
};

}  // namespace

Cost cost_of(const kernel::Call& call, const shape::Facts& facts) {
  const auto values = call.parameters();
  try {
    const KernelCounter counter(call.kernel);
    Cost cost{counter.flops.substitute(values), counter.transcendentals.substitute(values)};
    for (const auto& [access, bytes] : counter.bytes) {
      const Size touched = bytes.substitute(values);
      const Size all = call.buffers[access.first]->type.byte_count();
      cost.bytes_accessed += touched == all ? all : facts.simplify(min(touched, all));
    }
    return cost;
  } catch (const UserError&) {
    return {};  // A count that overflows is no reason to refuse the program.
  }
}

}  // namespace pliant::compiler
