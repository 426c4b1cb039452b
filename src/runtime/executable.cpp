#include "runtime/executable.h"

#include <array>
#include <bit>
#include <utility>

#include "program/validate.h"
#include "runtime/call.h"
#include "support/error.h"

namespace pliant::runtime {
namespace {

/// Takes the arrays from the process's pool, and the first tables from its own memory. On the heap
/// they would take a third of the runtime's part in a small call.
class PooledSource : public MemorySource, private std::pmr::memory_resource {
 public:
  std::pmr::memory_resource* tables() override { return this; }

 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    void* table = first_.data() + (first_.size() - left_);
    // An empty table needs an address within `first_` too.
    if (std::align(alignment, bytes + 1, table, left_) == nullptr)
      return MemorySource::tables()->allocate(bytes, alignment);
    left_ -= bytes;
    return table;
  }
  void do_deallocate(void* table, size_t bytes, size_t alignment) override {
    const auto offset = std::bit_cast<uintptr_t>(table) - std::bit_cast<uintptr_t>(first_.data());
    if (offset >= first_.size()) MemorySource::tables()->deallocate(table, bytes, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::array<std::byte, 2048> first_;  // NOLINT(*-member-init)
  size_t left_ = first_.size();
};

/// Gives each array an allocation of its own, of exactly its size.
class ExactSource : public MemorySource {
 public:
  explicit ExactSource(const Allocator& allocator) : allocator_(allocator) {}

  std::shared_ptr<std::byte> result(size_t /*index*/, int64_t bytes) override {
    return allocator_(bytes);
  }
  std::shared_ptr<std::byte> temporary(int64_t bytes) override { return allocator_(bytes); }
  bool separates_arrays() const override { return true; }

 private:
  const Allocator& allocator_;
};

}  // namespace

Executable::Executable(Program program) : program_(std::move(program)) {
  if (const auto fault = find_fault(program_)) internal_error("a program has " + *fault);
  prepared_ = std::make_unique<const PreparedProgram>(program_);
  refusal_ = prepared_->device.why_it_cannot_run(program_.target);
  if (!refusal_) loaded_ = prepared_->device.load(*prepared_);
}

Executable::~Executable() = default;

const LoadedProgram& Executable::loaded() const {
  if (refusal_) fail(ErrorKind::Unsupported, "{}", *refusal_);
  return *loaded_;
}

std::span<const uint32_t> Executable::packed_arguments() const {
  return prepared_->packed_arguments;
}

bool Executable::accepts(std::span<const Tensor> arguments) const {
  return prepared_->solver.accepts(arguments);
}

bool Executable::has_data_dependent_sizes() const {
  return prepared_->epochs.has_data_dependent_sizes();
}

std::vector<Tensor> Executable::run(std::span<const Tensor> arguments, const Allocator& allocator,
                                    const CallContext& context) const {
  std::vector<Tensor> results(program_.signature.results.size());
  PooledSource pooled;
  ExactSource exact(allocator);
  run_into(arguments, results, allocator ? static_cast<MemorySource&>(exact) : pooled, context);
  return results;
}

void Executable::run_into(std::span<const Tensor> arguments, std::span<Tensor> results,
                          MemorySource& source, const CallContext& context) const {
  Call call(*prepared_, loaded(), arguments, results, source, context);
  const RunScope scope(context.run);
  loaded_->run(call);
  call.finish();
}

int64_t Executable::query_memory(std::span<const Tensor> arguments, std::span<Tensor> results,
                                 std::pmr::memory_resource* tables) const {
  const Table<int64_t> sizes = prepared_->solver.solve(arguments, tables);
  prepared_->set_shapes(results, sizes, arguments);
  SizeId id = program_.sizes.size();
  for (Tensor& result : results) {
    for (int64_t& dim : result.dims) {
      if (prepared_->epochs.is_data_dependent(id++)) dim = -1;
    }
    ++id;  // The result's byte count follows its dimensions.
  }
  Table<int64_t> parts = loaded().arena_parts(sizes, tables);
  return place_in_block(parts);
}

}  // namespace pliant::runtime
