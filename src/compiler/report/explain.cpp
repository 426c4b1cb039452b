#include "compiler/report/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/report/analysis.h"
#include "support/call_config.h"
#include "support/error.h"
#include "support/exchange_call.h"
#include "support/overloaded.h"
#include "support/target/dot_instructions.h"

namespace pliant::compiler {
namespace {

using program::Address;
using program::Buffer;
using program::Program;
using shape::Size;

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

template <class Items, class Describe>
std::string listed(const Items& items, const Describe& describe) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + describe(item);
  return text;
}

std::string fate_of(const shape::Parameter& parameter) {
  switch (parameter.aliasing) {
    case shape::Aliasing::Donor:
      return ", donated in vain: no result is left that has its type";
    case shape::Aliasing::Donated:
      return fmt::format(", donated to result{}", parameter.result);
    case shape::Aliasing::Updated:
      return ", updated in place";
    case shape::Aliasing::Shared:
      return fmt::format(", shared with result{}", parameter.result);
    case shape::Aliasing::None:
      break;
  }
  return "";
}

std::string kernel_title(program::KernelId id, const Program& program) {
  return fmt::format("kernel{} [{}]", id, program.kernels[id].name);
}

/// Such as "4 times f32[n, 64] by [64, 32]". `size` gives the size for an id.
template <class SizeOf>
std::string matmul_shapes(const program::Matmul& matmul, const SizeOf& size) {
  const auto extent = [&](std::span<const program::MatmulAxis> axes) {
    Size product = 1;
    for (const program::MatmulAxis& axis : axes) product *= size(axis.extent);
    return product;
  };
  const Size batch = extent(matmul.batch);
  const bool has_words = matmul.fusion && matmul.a_dtype;
  const Size k = extent(matmul.k) * (has_words ? word_length(*matmul.a_dtype) : 1);
  return fmt::format("{}{}[{}, {}] by [{}, {}]", batch == 1 ? "" : fmt::format("{} times ", batch),
                     name(has_words ? *matmul.a_dtype : matmul.dtype), extent(matmul.rows), k, k,
                     size(matmul.columns.extent));
}

/// Such as "mod(n, 4) == 0, 1 <= m <= 30".
std::string conditions(std::span<const program::SizeRange> ranges, const Program& program) {
  if (ranges.empty()) return "always";
  return listed(ranges, [&](const program::SizeRange& range) {
    const Size& size = program.sizes[range.size];
    if (range.low == range.high) return fmt::format("{} == {}", size, range.low);
    return fmt::format("{} <= {} <= {}", range.low, size, range.high);
  });
}

class Report {
 public:
  explicit Report(const Program& program) : program_(program) {
    if (is_for_gpu()) {
      line("{}, for cuda, as PTX for {} and later", program.name, name(program.target.isa));
    } else {
      const Extensions extensions = program.target.extensions;
      line("{}, for {} with {}-bit vectors{}", program.name, name(program.target.isa),
           program.target.vector_bits, extensions.empty() ? "" : " and " + names_of(extensions));
    }
    write_signature();
    heading("Steps");
    write(program.steps);
    if (is_for_gpu()) write_waits();
    write_kernels();
    if (!is_for_gpu()) write_tuned_variants();
    write_work();
    write_memory();
  }

  std::string take() { return std::move(text_); }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * indent_, ' ');
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  void heading(std::string_view title) {
    indent_ = 0;
    line("\n{}", title);
    indent_ = 1;
  }

  bool is_for_gpu() const { return program_.target.device() == DeviceKind::Cuda; }

  /// Marks a step for which the host needs a value from the device, and counts it.
  std::string_view wait() {
    ++waits_;
    return is_for_gpu() ? "; waits for the GPU" : "";
  }

  const Size& size(program::SizeId id) const { return program_.sizes[id]; }

  std::string buffer(program::BufferId id) const {
    const Buffer& buffer = program_.buffers[id];
    switch (buffer.kind) {
      case Buffer::Kind::Argument:
      case Buffer::Kind::Packed:
        return program_.signature.parameters[buffer.index].name;
      case Buffer::Kind::Result:
        return fmt::format("result{}", buffer.index);
      case Buffer::Kind::Constant:
        return fmt::format("constant{}", buffer.index);
      case Buffer::Kind::Cell:
        return fmt::format("cell{}", buffer.index);
      case Buffer::Kind::Arena:
        break;
    }
    return fmt::format("slot{}", buffer.index);
  }

  std::string address(const Address& address) const {
    const Size& offset = size(address.byte_offset);
    if (offset == 0) return buffer(address.buffer);
    return fmt::format("{} from byte {}", buffer(address.buffer), offset);
  }

  std::string kernel(program::KernelId id) const { return kernel_title(id, program_); }

  /// The prebuilt kernels that carry out a step on a GPU.
  std::string by_modules(std::span<const program::KernelId> modules) const {
    if (modules.empty()) return "";
    const std::set distinct(modules.begin(), modules.end());
    return "; with " +
           listed(distinct, [](program::KernelId id) { return fmt::format("kernel{}", id); });
  }

  std::string work_items(const program::LaunchSchedule& schedule) const {
    const Size& items = size(schedule.items);
    if (!schedule.teams) return items == 1 ? "" : fmt::format("; {} items", items);
    const std::string start =
        items == 1 ? "; 1 item, for " : fmt::format("; {} items, each for ", items);
    const Size& length = size(schedule.teams->length);
    switch (schedule.teams->layout) {
      case program::Teams::Layout::Along:
        return fmt::format("{}a team of adjacent threads that share {} iterations", start, length);
      case program::Teams::Layout::Across:
        return fmt::format("{}a team of interleaved threads that share {} iterations", start,
                           length);
      case program::Teams::Layout::Block:
        return start + "a block";
      case program::Teams::Layout::Thread:
        break;
    }
    return start + "a thread";
  }

  void write_signature() {
    const shape::Signature& signature = program_.signature;
    if (!signature.parameters.empty()) heading("Arguments");
    for (const shape::Parameter& parameter : signature.parameters) {
      line("{}: {}{}{}", parameter.name, to_string(parameter.type),
           parameter.value ? fmt::format(" = {}", *parameter.value) : "", fate_of(parameter));
    }
    if (!signature.results.empty()) heading("Results");
    for (size_t i = 0; i < signature.results.size(); ++i) {
      line("result{}: {}", i, to_string(signature.results[i]));
    }
    if (!signature.requirements.empty()) heading("Requirements");
    for (const auto& [constraint, origin] : signature.requirements) {
      line("{}, required by {}", to_string(constraint), origin);
    }
  }

  void write(const program::Steps& steps) {
    if (steps.empty()) line("nothing");
    for (const program::Step& step : steps) {
      const std::string where = step.location.empty() ? "" : "  # " + step.location;
      std::visit([&](const auto& action) { write(action, where); }, step.action);
    }
  }

  void write_nested(const program::Steps& steps) {
    ++indent_;
    write(steps);
    --indent_;
  }

  void write(const program::Launch& launch, const std::string& where) {
    const Size& scratch = size(launch.scratch_bytes);
    line("{} on {}{}{}{}", kernel(launch.schedules.usual.kernel),
         listed(launch.buffers, [&](const Address& at) { return address(at); }),
         work_items(launch.schedules.usual),
         scratch == 0
             ? ""
             : fmt::format("; {} bytes of scratch a {}", scratch, is_for_gpu() ? "team" : "thread"),
         where);
    if (!is_for_gpu()) return;
    for (const auto& [ranges, schedule, name] : launch.schedules.variants) {
      line("  or kernel{} with {}, where {}{}", schedule.kernel, name, conditions(ranges, program_),
           work_items(schedule));
    }
  }

  void write(const program::Copy& copy, const std::string& where) {
    line("copy {} to {}; {} bytes{}", address(copy.from), address(copy.to), size(copy.bytes),
         where);
  }

  void write(const program::Matmul& matmul, const std::string& where) {
    const auto address_of = [&](const program::Address& at) { return address(at); };
    line("product of {} and {} to {}; {}{}{}{}{}",
         address(matmul.a) + (matmul.borders.empty() ? "" : " within zeros"),
         matmul.fusion ? fmt::format("({})", listed(matmul.fusion->buffers, address_of))
                       : address(matmul.b),
         address(matmul.c), matmul_shapes(matmul, [&](program::SizeId id) { return size(id); }),
         matmul.may_use_tf32 ? ", which may round to tf32" : "", by_modules(matmul.modules),
         is_for_gpu() && matmul.borders.empty() ? ", or with cuBLASLt where that suits" : "",
         where);
  }

  void write(const program::ArgSort& sort, const std::string& where) {
    line("sort {} to {}{}; the first {} in each row of [{}, {}]{}{}",
         listed(sort.keys, [&](const program::ArgSort::Key& key) { return address(key.address); }),
         address(sort.indices), sort.comparator ? " by " + kernel(*sort.comparator) : "",
         size(sort.count), size(sort.rows), size(sort.length), by_modules(sort.modules), where);
  }

  void write(const program::CustomCall& call, const std::string& where) {
    const auto arrays = [&](const std::vector<program::CustomCall::Array>& list) {
      return list.empty() ? std::string("nothing")
                          : listed(list, [&](const auto& array) { return address(array.address); });
    };
    if (call.target == kExchangeTarget) {
      line("{}{}", describe_exchange(call, program_), where);
      return;
    }
    line("call {} on {} to {}{}{}{}", call.target, arrays(call.operands), arrays(call.results),
         wait(), is_for_gpu() ? ", and runs on the host with copies of its arrays" : "", where);
  }

  void write(const program::DefineSize& definition, const std::string& where) {
    line("the size {} is {}{}{}", size(definition.symbol), address(definition.count), wait(),
         where);
  }

  void write(const program::CheckSize& check, const std::string& /*where*/) {
    line("{} {}, for {}", check.is_guard ? "guard" : "check",
         to_string(shape::Constraint{size(check.lhs), check.relation, size(check.rhs)}),
         check.origin);
  }

  void write(const program::Assert& assertion, const std::string& where) {
    line("stop unless {}: {}{}{}", address(assertion.operands[0]), assertion.message, wait(),
         where);
  }

  void write(const program::Compact& compact, const std::string& where) {
    line("find the first {} of {} that are set in {}, to {}{}{}", size(compact.count),
         size(compact.length), address(compact.mask), address(compact.indices),
         by_modules(compact.modules), where);
  }

  void write(const program::Put& put, const std::string& where) {
    line("{} {} to cell{}; {} bytes{}", put.appends ? "append" : "copy", address(put.from),
         put.cell, size(put.bytes), where);
  }

  void write(const program::Get& get, const std::string& where) {
    line("view {}; {} bytes{}", buffer(get.buffer), size(program_.buffers[get.buffer].bytes),
         where);
  }

  void write(const program::Chain& chain, const std::string& /*where*/) {
    line("strip by strip of {} rows, through {}", size(chain.rows),
         listed(chain.strips, [&](const auto& strip) { return buffer(strip.buffer); }));
    write_nested(chain.steps);
  }

  void write(const program::While& loop, const std::string& where) {
    line("loop{}{}{}",
         loop.trip_count ? fmt::format(" of {} iterations", size(*loop.trip_count)) : "",
         loop.counter ? " whose steps threads share" : "", where);
    ++indent_;
    if (const auto& cost = loop.estimate)
      line("estimated at {} flops and {} bytes", cost->flops, cost->bytes_accessed);
    if (!loop.trip_count) {
      if (!loop.condition.empty()) write(loop.condition);
      line("leave unless {}{}", address(loop.predicate), wait());
    }
    if (!loop.body.empty()) write(loop.body);
    if (!loop.double_buffers.empty()) {
      line("swap {}", listed(loop.double_buffers, [&](const program::While::DoubleBuffer& swap) {
             return buffer(swap.current) + " with " + buffer(swap.next);
           }));
    }
    --indent_;
  }

  void write(const program::Case& choice, const std::string& where) {
    if (choice.known_index) {
      line("choose by {}{}", size(*choice.known_index), where);
    } else {
      line("choose by {}{}{}", address(choice.index), wait(), where);
    }
    ++indent_;
    for (size_t i = 0; i < choice.branches.size(); ++i) {
      line("{}:", i + 1 == choice.branches.size() ? "otherwise" : std::to_string(i));
      write_nested(choice.branches[i]);
    }
    --indent_;
  }

  void write_waits() {
    heading("Waits for the GPU");
    line("at {}, and at the end of a call whose results go to the host",
         waits_ == 0 ? "no step" : counted(waits_, "step"));
  }

  void write_kernels() {
    if (!program_.kernels.empty()) heading("Kernels");
    for (program::KernelId id = 0; id < program_.kernels.size(); ++id) {
      line("{}: {} of {}", kernel(id), counted(program_.kernels[id].code.size(), "byte"),
           is_for_gpu() ? "PTX" : "code");
    }
  }

  void write_tuned_variants() {
    const std::string variants = explain_variants(program_);
    if (variants.empty()) return;
    heading("Tuned variants");
    text_ += variants;
  }

  void write_work() {
    heading("Work, with each loop run once");
    try {
      const program::Cost cost = cost_of(program_);
      line("flops: {}", cost.flops);
      line("transcendentals: {}", cost.transcendentals);
      line("bytes accessed: {}", cost.bytes_accessed);
      ++indent_;
      walk(program_.steps, [&](const program::Step& step) {
        if (!std::holds_alternative<program::Launch>(step.action) &&
            !std::holds_alternative<program::Matmul>(step.action))
          return;
        const program::Cost part = cost_of(step, program_);
        line("{}: {} flops, {} bytes", title_of(step, program_, {}),
             part.flops + part.transcendentals, part.bytes_accessed);
      });
    } catch (const UserError&) {
      line("too much to count");
    }
  }

  void write_memory() {
    const MemoryUse use = memory_of(program_);
    const std::map<uint32_t, Size> slots = slot_sizes(program_);
    heading("Memory, in bytes");
    line("arguments: {}", use.arguments);
    line("results: {}{}", use.results,
         use.aliased == 0 ? "" : fmt::format(", of which {} in arguments", use.aliased));
    line("constants: {}", use.constants);
    if (program_.memory_limit > 0) line("limit: {}", program_.memory_limit);
    if (!program_.batch_symbol.empty() && !is_for_gpu())
      line("a large {} may run in slices", program_.batch_symbol);
    line("arena: {}, in {}", use.arena, counted(slots.size(), "slot"));
    ++indent_;
    for (const auto& [index, bytes] : slots) line("slot{}: {}", index, bytes);
  }

  const Program& program_;
  std::string text_;
  size_t indent_ = 0;
  size_t waits_ = 0;
};

}  // namespace

std::string describe_exchange(const program::CustomCall& call, const Program& program) {
  const auto type_of = [&](const program::CustomCall::Array& array) {
    shape::ArrayType type{array.dtype};
    for (const program::SizeId id : array.dims) type.shape.push_back(program.sizes[id]);
    return to_string(type);
  };
  return fmt::format("exchange {} for {}: {}", type_of(call.operands.at(0)),
                     type_of(call.results.at(0)),
                     attribute_of<std::string>(decode_config(call.config), "purpose"));
}

std::string explain(const program::Program& program) { return Report(program).take(); }

std::string explain_variants(const Program& program) {
  std::vector<std::string> parts;
  walk(program.steps, [&](const program::Step& step) {
    std::string text;
    std::visit(
        [&](const auto& action) {
          if constexpr (requires { action.schedules; }) {
            for (const auto& variant : action.schedules.variants) {
              text += fmt::format("    {}: {}\n", conditions(variant.where, program), variant.name);
            }
          }
        },
        step.action);
    if (text.empty()) return;
    text = fmt::format("  {}\n{}", title_of(step, program, {}), text);
    if (std::ranges::count(parts, text) == 0) parts.push_back(text);
  });
  return fmt::to_string(fmt::join(parts, ""));
}

std::string title_of(const program::Step& step, const Program& program,
                     const shape::Bindings& symbols) {
  const std::map<std::string, Size, std::less<>> values(symbols.begin(), symbols.end());
  const auto size = [&](program::SizeId id) { return program.sizes[id].substitute(values); };
  return std::visit(
      Overloaded{
          [&](const program::Launch& launch) {
            return kernel_title(launch.schedules.usual.kernel, program);
          },
          [&](const program::Matmul& matmul) { return "product " + matmul_shapes(matmul, size); },
          [&](const program::ArgSort& sort) {
            return fmt::format("sort [{}, {}] for the first {}", size(sort.rows), size(sort.length),
                               size(sort.count));
          },
          [](const program::CustomCall& call) { return "call " + call.target; },
          [&](const program::Chain& chain) {
            return fmt::format("strips of {} rows", size(chain.rows));
          },
          [](const program::Copy&) { return std::string("copy"); },
          [](const program::Assert&) { return std::string("assert"); },
          [](const program::Compact&) { return std::string("find what is set"); },
          [](const program::Put& put) { return std::string(put.appends ? "append" : "copy"); },
          [](const auto&) { return std::string("sizes"); },
      },
      step.action);
}

}  // namespace pliant::compiler
