#include "runtime/executable.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/call_memory.h"
#include "runtime/late_memory.h"
#include "runtime/mapped_code.h"
#include "runtime/sequence.h"
#include "runtime/size_solver.h"
#include "runtime/stages.h"
#include "runtime/thread_pool.h"
#include "runtime/validate.h"
#include "support/denormals.h"
#include "support/error.h"

namespace pliant::runtime {
namespace {

/// The program's sizes, and after them, for each result, its dimensions and its byte count.
std::vector<shape::Size> sizes_to_solve(const Program& program) {
  std::vector<shape::Size> sizes = program.sizes;
  for (const shape::ArrayType& result : program.signature.results) {
    sizes.insert(sizes.end(), result.shape.begin(), result.shape.end());
    sizes.push_back(result.byte_count());
  }
  return sizes;
}

size_t count_slots(const Program& program) {
  size_t count = 0;
  for (const Buffer& buffer : program.buffers) {
    if (buffer.kind == Buffer::Kind::Arena) count = std::max<size_t>(count, buffer.index + 1);
  }
  return count;
}

Homes find_homes(const shape::Signature& signature) {
  Homes homes(signature.results.size());
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    const shape::Parameter& parameter = signature.parameters[i];
    if (parameter.holds_result() && parameter.aliasing != shape::Aliasing::Updated) {
      homes[parameter.result] = i;
    }
  }
  return homes;
}

}  // namespace

struct Executable::Loaded {
  explicit Loaded(const Program& program)
      : is_native(host_supports(program.target.isa)),
        code(is_native ? program.kernels : std::span<const Kernel>()),
        stages(program, sizes_to_solve(program)),
        solver(program.signature, stages.early_sizes()),
        sequence(program, stages),
        slot_count(count_slots(program)),
        homes(find_homes(program.signature)),
        has_aliases(
            std::ranges::any_of(program.signature.parameters, &shape::Parameter::holds_result)) {}

  bool is_native;
  MappedCode code;
  Stages stages;
  SizeSolver solver;
  Sequence sequence;
  size_t slot_count;
  Homes homes;
  bool has_aliases;
};

Executable::Executable(Program program) : program_(std::move(program)) {
  if (const auto fault = find_fault(program_)) internal_error("a program has " + *fault);
  loaded_ = std::make_unique<const Loaded>(program_);
}

Executable::~Executable() = default;

bool Executable::accepts(std::span<const Tensor> arguments) const {
  return loaded_->solver.accepts(arguments);
}

std::vector<Tensor> Executable::run(std::span<const Tensor> arguments, const Allocator& allocator,
                                    const CallContext& context) const {
  if (!loaded_->is_native) {
    fail(ErrorKind::Unsupported, "the program was compiled for {}, which this CPU cannot run",
         name(program_.target.isa));
  }
  std::vector<int64_t> solved = loaded_->solver.solve(arguments);
  const std::span<const int64_t> sizes = std::span(solved).first(program_.sizes.size());
  CallMemory memory(program_, loaded_->solver, arguments, allocator);
  const std::span<const int64_t> result_sizes = std::span(solved).subspan(sizes.size());
  const Homes& homes = loaded_->homes;

  // The arena holds the slots, then each thread's scratch, then the workspace.
  const int threads = thread_count();
  const size_t slots = loaded_->slot_count;
  std::vector<int64_t> part_bytes(slots + threads + 1);
  for (const auto& [kind, index, bytes] : program_.buffers) {
    if (kind == Buffer::Kind::Arena) part_bytes[index] = std::max(part_bytes[index], sizes[bytes]);
  }
  if (program_.memory_limit > 0) memory.check_limit(homes, result_sizes, part_bytes);
  std::vector<Tensor> results = memory.results(homes, result_sizes);
  const Sequence::Needs needs = loaded_->sequence.needs(sizes, threads);
  std::fill_n(&part_bytes[slots], threads, needs.scratch_bytes);
  part_bytes.back() = needs.workspace_bytes;
  Arena arena;
  std::vector<std::byte*> parts = memory.temporaries(std::move(part_bytes), arena);

  // Last of all, so that a call that is refused has taken nothing.
  std::vector<std::shared_ptr<std::byte>> taken;
  if (loaded_->has_aliases) {
    taken = memory.take_arguments(context);
    for (size_t i = 0; i < homes.size(); ++i) {
      if (const std::optional<size_t> home = homes[i]) results[i].data = taken[*home];
    }
  }

  std::vector<std::byte*> buffers(program_.buffers.size());
  std::ranges::transform(program_.buffers, buffers.begin(), [&](const Buffer& buffer) {
    switch (buffer.kind) {
      case Buffer::Kind::Argument:
        return taken.empty() || !taken[buffer.index] ? arguments[buffer.index].data.get()
                                                     : taken[buffer.index].get();
      case Buffer::Kind::Result:
        return results[buffer.index].data.get();
      case Buffer::Kind::Constant:
        return program_.constants[buffer.index].data.get();
      case Buffer::Kind::Cell:
        return static_cast<std::byte*>(nullptr);
      default:
        return parts[buffer.index];
    }
  });

  const FlushDenormals flush;
  const std::span<std::byte*> scratch = std::span(parts).subspan(slots, threads);
  const Frame frame{sizes, buffers, loaded_->code.entries(), scratch, context.observer};
  if (loaded_->stages.has_only_early()) {
    loaded_->sequence.run(frame, parts.back(), nullptr, context.check_interrupt);
    return results;
  }
  LateMemory late(loaded_->stages, memory,
                  {solved, buffers, scratch, needs.scratch_bytes, results});
  loaded_->sequence.run(frame, parts.back(), &late, context.check_interrupt);
  const int64_t* next = result_sizes.data();
  for (Tensor& result : results) {
    std::copy_n(next, result.dims.size(), result.dims.begin());
    next += result.dims.size() + 1;
  }
  return results;
}

}  // namespace pliant::runtime
