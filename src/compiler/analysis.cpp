#include "compiler/analysis.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>
#include <variant>

#include "support/error.h"
#include "support/overloaded.h"

namespace pliant::compiler {
namespace {

using runtime::Cost;
using runtime::Program;
using shape::Size;

Cost cost_of(const runtime::Steps& steps, const Program& program) {
  Cost total;
  for (const runtime::Step& step : steps) total = total + compiler::cost_of(step, program);
  return total;
}

Cost product_cost(const runtime::Product& product, std::span<const Size> sizes) {
  Size steps = 1, a = 1, b = 1, c = 1;
  const auto add = [&](const runtime::ProductAxis& axis) {
    const Size& extent = sizes[axis.extent];
    steps *= extent;
    if (sizes[axis.a] != 0) a *= extent;
    if (sizes[axis.b] != 0) b *= extent;
    if (sizes[axis.c] != 0) c *= extent;
  };
  for (const auto* axes : {&product.batch, &product.rows, &product.depth}) {
    std::ranges::for_each(*axes, add);
  }
  add(product.columns);
  return {.flops = steps * 2,
          .bytes_accessed = (a + c) * byte_width(product.dtype) + b * byte_width(product.b_dtype)};
}

Size sort_bytes(const runtime::ArgSort& sort, std::span<const Size> sizes) {
  Size row = sizes[sort.count] * byte_width(DType::I32);
  for (const runtime::ArgSort::Key& key : sort.keys) {
    row += sizes[sort.length] * byte_width(key.dtype);
  }
  return sizes[sort.rows] * row;
}

Size call_bytes(const runtime::CustomCall& call, std::span<const Size> sizes) {
  Size total;
  for (const auto* arrays : {&call.operands, &call.results}) {
    for (const runtime::CustomCall::Array& array : *arrays) {
      Size bytes = byte_width(array.dtype);
      for (const runtime::SizeId dim : array.dims) bytes *= sizes[dim];
      total += bytes;
    }
  }
  return total;
}

}  // namespace

Cost cost_of(const runtime::Step& step, const Program& program) {
  const std::span<const Size> sizes = program.sizes;
  return std::visit(
      Overloaded{
          [](const runtime::Launch& launch) { return launch.cost; },
          [&](const runtime::Copy& copy) { return Cost{.bytes_accessed = sizes[copy.bytes] * 2}; },
          [&](const runtime::Product& product) { return product_cost(product, sizes); },
          [&](const runtime::ArgSort& sort) {
            return Cost{.bytes_accessed = sort_bytes(sort, sizes)};
          },
          [&](const runtime::CustomCall& call) {
            return Cost{.bytes_accessed = call_bytes(call, sizes)};
          },
          [](const runtime::DefineSize&) { return Cost(); },
          [](const runtime::CheckSize&) { return Cost(); },
          [](const runtime::Assert&) { return Cost(); },
          [&](const runtime::Compact& compact) {
            return Cost{.bytes_accessed =
                            sizes[compact.length] + sizes[compact.count] * byte_width(DType::I32)};
          },
          [&](const runtime::Put& put) { return Cost{.bytes_accessed = sizes[put.bytes] * 2}; },
          [](const runtime::Get&) { return Cost(); },
          [&](const runtime::Chain& chain) { return cost_of(chain.steps, program); },
          [&](const runtime::While& loop) {
            if (loop.estimate) return *loop.estimate;
            return cost_of(loop.condition, program) + cost_of(loop.body, program);
          },
          [&](const runtime::Case& choice) {
            Cost most;
            for (const runtime::Steps& branch : choice.branches) {
              const Cost cost = cost_of(branch, program);
              for (const auto count :
                   {&Cost::flops, &Cost::transcendentals, &Cost::bytes_accessed}) {
                if (cost.*count == 0) continue;
                most.*count = most.*count == 0 ? cost.*count : max(most.*count, cost.*count);
              }
            }
            return most;
          },
      },
      step.action);
}

Cost cost_of(const Program& program) { return cost_of(program.steps, program); }

std::map<uint32_t, Size> slot_sizes(const Program& program) {
  const shape::Facts facts = program.signature.facts();
  std::map<uint32_t, Size> slots;
  for (const runtime::Buffer& buffer : program.buffers) {
    if (buffer.kind != runtime::Buffer::Kind::Arena) continue;
    const Size& bytes = program.sizes[buffer.bytes];
    Size& slot = slots.try_emplace(buffer.index, bytes).first->second;
    slot = facts.simplify(max(slot, bytes));
  }
  return slots;
}

MemoryUse memory_of(const Program& program) {
  MemoryUse use;
  for (const shape::Parameter& parameter : program.signature.parameters) {
    use.arguments += parameter.type.byte_count();
    if (parameter.holds_result() && parameter.aliasing != shape::Aliasing::Updated) {
      use.aliased += program.signature.results[parameter.result].byte_count();
    }
  }
  for (const shape::ArrayType& type : program.signature.results) use.results += type.byte_count();
  for (const auto& [slot, bytes] : slot_sizes(program)) use.arena += bytes;
  for (const Tensor& constant : program.constants) use.constants += constant.byte_count();
  for (const runtime::Kernel& kernel : program.kernels) use.code += std::ssize(kernel.code);
  return use;
}

}  // namespace pliant::compiler
