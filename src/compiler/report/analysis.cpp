#include "compiler/report/analysis.h"

#include <algorithm>
#include <map>
#include <span>
#include <variant>

#include "support/error.h"
#include "support/overloaded.h"

#include "support/target/dot_instructions.h"

namespace pliant::compiler {
namespace {

using program::Cost;
using program::Program;
using shape::Size;

Cost cost_of(const program::Steps& steps, const Program& program) {
  Cost total;
  for (const program::Step& step : steps) total = total + compiler::cost_of(step, program);
  return total;
}

Cost matmul_cost(const program::Matmul& matmul, std::span<const Size> sizes) {
  Size steps = 1, a = 1, b = 1, c = 1;
  const auto add = [&](const program::MatmulAxis& axis) {
    const Size& extent = sizes[axis.extent];
    steps *= extent;
    if (sizes[axis.a] != 0) a *= extent;
    if (sizes[axis.b] != 0) b *= extent;
    if (sizes[axis.c] != 0) c *= extent;
  };
  for (const auto* axes : {&matmul.batch, &matmul.rows, &matmul.k}) {
    std::ranges::for_each(*axes, add);
  }
  add(matmul.columns);
  const DType a_dtype = matmul.a_dtype.value_or(matmul.dtype);
  const int word = matmul.fusion && matmul.a_dtype ? word_length(a_dtype) : 1;
  const Size b_bytes =
      matmul.fusion ? sizes[matmul.fusion->bytes_read] : b * byte_width(matmul.b_dtype);
  return {
      .flops = steps * word * 2,
      .bytes_accessed = a * word * byte_width(a_dtype) + b_bytes + c * byte_width(matmul.dtype)};
}

Size sort_bytes(const program::ArgSort& sort, std::span<const Size> sizes) {
  Size row = sizes[sort.count] * byte_width(DType::I32);
  for (const program::ArgSort::Key& key : sort.keys) {
    row += sizes[sort.length] * byte_width(key.dtype);
  }
  return sizes[sort.rows] * row;
}

Size call_bytes(const program::CustomCall& call, std::span<const Size> sizes) {
  Size total;
  for (const auto* arrays : {&call.operands, &call.results}) {
    for (const program::CustomCall::Array& array : *arrays) {
      Size bytes = byte_width(array.dtype);
      for (const program::SizeId dim : array.dims) bytes *= sizes[dim];
      total += bytes;
    }
  }
  return total;
}

}  // namespace

Cost cost_of(const program::Step& step, const Program& program) {
  const std::span<const Size> sizes = program.sizes;
  return std::visit(
      Overloaded{
          [](const program::Launch& launch) { return launch.cost; },
          [&](const program::Copy& copy) { return Cost{.bytes_accessed = sizes[copy.bytes] * 2}; },
          [&](const program::Matmul& matmul) { return matmul_cost(matmul, sizes); },
          [&](const program::ArgSort& sort) {
            return Cost{.bytes_accessed = sort_bytes(sort, sizes)};
          },
          [&](const program::CustomCall& call) {
            return Cost{.bytes_accessed = call_bytes(call, sizes)};
          },
          [](const program::DefineSize&) { return Cost(); },
          [](const program::CheckSize&) { return Cost(); },
          [](const program::Assert&) { return Cost(); },
          [&](const program::Compact& compact) {
            return Cost{.bytes_accessed =
                            sizes[compact.length] + sizes[compact.count] * byte_width(DType::I32)};
          },
          [&](const program::Put& put) { return Cost{.bytes_accessed = sizes[put.bytes] * 2}; },
          [](const program::Get&) { return Cost(); },
          [&](const program::Chain& chain) { return cost_of(chain.steps, program); },
          [&](const program::While& loop) {
            if (loop.estimate) return *loop.estimate;
            return cost_of(loop.condition, program) + cost_of(loop.body, program);
          },
          [&](const program::Case& choice) {
            Cost most;
            for (const program::Steps& branch : choice.branches) {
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
  for (const program::Buffer& buffer : program.buffers) {
    if (buffer.kind != program::Buffer::Kind::Arena) continue;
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
  for (const program::Kernel& kernel : program.kernels) use.code += std::ssize(kernel.code);
  return use;
}

}  // namespace pliant::compiler
