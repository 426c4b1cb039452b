#include "runtime/call.h"

#include <algorithm>

#include "support/error.h"
#include "support/nibbles.h"

namespace pliant::runtime {
namespace {

std::vector<shape::Size> sizes_to_solve(const Program& program) {
  std::vector<shape::Size> sizes = program.sizes;
  for (const shape::ArrayType& result : program.signature.results) {
    sizes.insert(sizes.end(), result.shape.begin(), result.shape.end());
    sizes.push_back(result.byte_count());
  }
  return sizes;
}

}  // namespace

PreparedProgram::PreparedProgram(const Program& program)
    : program(program),
      device(device_for(program.target.device())),
      epochs(program, sizes_to_solve(program)),
      solver(program.signature, epochs.initial_sizes()),
      sequence(program, epochs),
      argument_of_result(program.signature.results.size()),
      packed_arguments(program.packed_arguments()),
      uses_argument(program.signature.parameters.size()) {
  for (const Buffer& buffer : program.buffers) {
    if (buffer.kind == Buffer::Kind::Argument || buffer.kind == Buffer::Kind::Packed)
      uses_argument[buffer.index] = true;
    if (buffer.kind == Buffer::Kind::Arena)
      slot_count = std::max<size_t>(slot_count, buffer.index + 1);
  }
  for (size_t i = 0; i < program.signature.parameters.size(); ++i) {
    const shape::Parameter& parameter = program.signature.parameters[i];
    if (!parameter.holds_result()) continue;
    has_aliased_arguments = true;
    uses_argument[i] = true;
    if (parameter.aliasing != shape::Aliasing::Updated) argument_of_result[parameter.result] = i;
  }
}

Table<int64_t> PreparedProgram::slot_bytes(std::span<const int64_t> sizes, size_t more,
                                           std::pmr::memory_resource* tables) const {
  Table<int64_t> slots(slot_count + more, tables);
  for (const auto& [kind, index, bytes] : program.buffers) {
    if (kind == Buffer::Kind::Arena) slots[index] = std::max(slots[index], sizes[bytes]);
  }
  return slots;
}

void PreparedProgram::set_shapes(std::span<Tensor> results, std::span<const int64_t> solved,
                                 std::span<const Tensor> arguments) const {
  auto next = solved.begin() + std::ssize(program.sizes);
  for (size_t i = 0; i < results.size(); ++i) {
    const shape::ArrayType& type = program.signature.results[i];
    results[i].dtype = type.dtype;
    results[i].dims.assign(next, next + type.rank());
    next += type.rank() + 1;
    if (std::ranges::any_of(results[i].dims, [](int64_t dim) { return dim < 0; })) {
      fail("the result {} has a negative size where {}", to_string(type),
           solver.describe(arguments));
    }
  }
}

Call::Call(const PreparedProgram& prepared, const LoadedProgram& loaded,
           std::span<const Tensor> arguments, std::span<Tensor> results, MemorySource& source,
           const CallContext& context)
    : prepared(prepared),
      arguments(arguments),
      results(results),
      context(context),
      memory_(prepared.program, prepared.device, prepared.solver, arguments, source),
      solved_(prepared.solver.solve(arguments, memory_.tables())),
      sizes_(solved_.data(), prepared.program.sizes.size()),
      constants_(loaded.constants()),
      addresses_(memory_.tables()),
      taken_(memory_.tables()) {
  if (prepared.program.memory_limit > 0) memory_.charge(bytes_at_start());
}

Call::Call(const Call& original, std::span<const Tensor> arguments, MemorySource& source,
           const CallContext& context)
    : prepared(original.prepared),
      arguments(arguments),
      results(original.results),
      context(context),
      memory_(prepared.program, prepared.device, prepared.solver, arguments, source),
      solved_(original.solved_, memory_.tables()),
      sizes_(solved_.data(), prepared.program.sizes.size()),
      constants_(original.constants_),
      addresses_(memory_.tables()),
      taken_(memory_.tables()) {
  if (prepared.program.memory_limit > 0) memory_.charge(bytes_at_start());
}

template <class Visit>
void Call::for_each_new_result(const Visit& visit) const {
  for (size_t i = 0, position = sizes_.size(); i < results.size(); ++i, ++position) {
    position += prepared.program.signature.results[i].rank();
    if (!prepared.argument_of_result[i]) visit(i, solved_[position]);
  }
}

/// What counts against the memory limit before any step has run. Scratch does not.
double Call::bytes_at_start() const {
  double total = 0;
  const auto add = [&](int64_t bytes) { total += static_cast<double>(bytes); };
  std::ranges::for_each(prepared.slot_bytes(sizes_, 0, memory_.tables()), add);
  std::ranges::for_each(arguments, add, &Tensor::byte_count);
  std::ranges::for_each(constants_, add, &Tensor::byte_count);
  for_each_new_result([&](size_t, int64_t bytes) { add(bytes); });
  return total;
}

Frame Call::allocate(std::span<int64_t> part_bytes) {
  prepared.set_shapes(results, solved_, arguments);
  for_each_new_result([&](size_t i, int64_t bytes) { results[i].data = memory_.result(i, bytes); });
  addresses_.resize(prepared.program.buffers.size() + part_bytes.size());
  const std::span<std::byte*> buffers =
      std::span(addresses_).first(prepared.program.buffers.size());
  parts_ = std::span(addresses_).last(part_bytes.size());
  memory_.divide(arena_, part_bytes, parts_);
  if (!prepared.packed_arguments.empty()) pack_arguments();

  // This comes last, so that a call that is refused has not consumed its donated arguments.
  if (prepared.has_aliased_arguments) {
    taken_ = memory_.take_arguments(context);
    for (size_t i = 0; i < results.size(); ++i) {
      if (const auto argument = prepared.argument_of_result[i]) results[i].data = taken_[*argument];
    }
  }

  std::ranges::transform(prepared.program.buffers, buffers.begin(),
                         [&](const Buffer& buffer) { return address_of(buffer); });
  if (prepared.epochs.has_data_dependent_sizes())
    epoch_memory_.emplace(prepared.epochs, memory_, solved_, buffers, results);
  return {sizes_, buffers, context.observer};
}

void Call::pack_arguments() {
  packed_ = context.packed;
  packed_.resize(arguments.size());
  for (const uint32_t i : prepared.packed_arguments) {
    if (packed_[i]) continue;
    packed_[i] = memory_.temporary(arguments[i].byte_count() / 2);
    pack_nibbles(packed_[i].get(), arguments[i].data.get(), arguments[i].byte_count());
  }
}

inline std::byte* Call::address_of(const Buffer& buffer) const {
  switch (buffer.kind) {
    case Buffer::Kind::Argument:
      return taken_.empty() || !taken_[buffer.index] ? arguments[buffer.index].data.get()
                                                     : taken_[buffer.index].get();
    case Buffer::Kind::Result:
      return results[buffer.index].data.get();
    case Buffer::Kind::Constant:
      return constants_[buffer.index].data.get();
    case Buffer::Kind::Packed:
      return packed_[buffer.index].get();
    case Buffer::Kind::Cell:
      return nullptr;
    default:
      return parts_[buffer.index];
  }
}

}  // namespace pliant::runtime
