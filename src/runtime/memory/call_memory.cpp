#include "runtime/memory/call_memory.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/memory/overlap.h"
#include "support/error.h"

namespace pliant::runtime {
namespace {

bool is_donated(const CallContext& context, size_t argument) {
  return argument < context.donated.size() && context.donated[argument];
}

/// Throws unless the arguments that will be overwritten may be, and overlap no others.
void check_donations(std::span<const shape::Parameter> parameters,
                     std::span<const Tensor> arguments, const CallContext& context,
                     std::pmr::memory_resource* tables) {
  Table<Extent> extents(tables);
  if (!context.donated.empty()) extents.reserve(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].aliasing == shape::Aliasing::Updated && !is_donated(context, i)) {
      fail("`{}` is updated in place, so it must be a dense array that may be written",
           parameters[i].name);
    }
    if (context.donated.empty() || arguments[i].byte_count() == 0) continue;
    const std::byte* begin = arguments[i].data.get();
    extents.push_back({begin, begin + arguments[i].byte_count(), i,
                       parameters[i].is_overwritten() && is_donated(context, i)});
  }
  if (const auto overlap = find_overlap(extents)) {
    fail("`{}` is donated, so its memory cannot also be passed as `{}`",
         parameters[overlap->first].name, parameters[overlap->second].name);
  }
}

}  // namespace

int64_t place_in_block(std::span<int64_t> sizes) {
  // Arrays that start a multiple of 4 KiB apart compete for the same sets of an L1 cache. So each
  // large part starts an odd number of cache lines further into that span than the one before.
  constexpr int64_t kSetSpan = 4096;
  constexpr int64_t kStagger = 9 * kAlignment;
  constexpr int64_t kTooLarge = std::numeric_limits<int64_t>::max();
  int64_t end = 0;
  int64_t colour = 0;
  for (int64_t& size : sizes) {
    if (size > kTooLarge - 2 * kSetSpan - end) return kTooLarge;
    const bool is_large = size >= kSetSpan;
    if (is_large) colour += kStagger;
    const int64_t start =
        end + (is_large ? (colour - end) & (kSetSpan - 1) : -end & (kAlignment - 1));
    end = start + std::exchange(size, start);
  }
  return end;
}

Table<std::shared_ptr<std::byte>> CallMemory::claim_arguments(const CallContext& context) const {
  const std::span<const shape::Parameter> parameters = program_.signature.parameters;
  check_donations(parameters, arguments_, context, tables());
  Table<std::shared_ptr<std::byte>> claimed(parameters.size(), tables());
  if (context.claim) std::ranges::move(context.claim(), claimed.begin());
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].holds_result() || claimed[i] != nullptr) continue;
    const std::shared_ptr<std::byte>& memory = arguments_[i].data;
    // Borrowed memory has no owner that a shared result could keep alive.
    if (parameters[i].is_overwritten() ? is_donated(context, i) : memory.use_count() > 0)
      claimed[i] = memory;
  }
  return claimed;
}

Table<std::shared_ptr<std::byte>> CallMemory::take_arguments(const CallContext& context) const {
  const std::span<const shape::Parameter> parameters = program_.signature.parameters;
  Table<std::shared_ptr<std::byte>> taken = claim_arguments(context);
  for (size_t i = 0; i < parameters.size(); ++i) {
    // An empty array that is updated in place may have no address, and has no result to go to.
    if (!parameters[i].holds_result() || taken[i] != nullptr ||
        parameters[i].aliasing == shape::Aliasing::Updated) {
      continue;
    }
    const Tensor& argument = arguments_[i];
    taken[i] = result(parameters[i].result, argument.byte_count());
    if (taken[i] != argument.data && argument.byte_count() > 0)
      device_.copy(taken[i].get(), argument.data.get(), argument.byte_count());
  }
  return taken;
}

void CallMemory::divide(Arena& arena, std::span<int64_t> sizes, std::span<std::byte*> parts) const {
  if (source_.separates_arrays()) {
    arena.parts.clear();
    std::ranges::transform(sizes, parts.begin(), [&](int64_t bytes) {
      return arena.parts.emplace_back(temporary(bytes)).get();
    });
    return;
  }
  const int64_t bytes = place_in_block(sizes);
  if (arena.block == nullptr || bytes > arena.capacity) {
    // What has grown once is likely to grow again.
    arena.capacity = std::max(bytes, arena.capacity + arena.capacity / 2);
    arena.block = nullptr;
    arena.block =
        arena.is_workspace ? checked(source_.workspace(bytes), bytes) : temporary(arena.capacity);
  }
  std::ranges::transform(sizes, parts.begin(),
                         [&](int64_t offset) { return arena.block.get() + offset; });
}

std::shared_ptr<std::byte> CallMemory::result(size_t index, int64_t bytes) const {
  return checked(source_.result(index, bytes), bytes, "a result");
}

std::shared_ptr<std::byte> CallMemory::temporary(int64_t bytes) const {
  return checked(source_.temporary(bytes), bytes);
}

std::shared_ptr<std::byte> CallMemory::checked(std::shared_ptr<std::byte> memory, int64_t bytes,
                                               std::string_view purpose) const {
  if (memory == nullptr && bytes > 0) {
    fail(ErrorKind::Memory, "cannot allocate {} bytes of memory for {} where {}", bytes, purpose,
         solver_.describe(arguments_));
  }
  return memory;
}

void CallMemory::charge(double bytes) {
  charged_ += bytes;
  if (program_.memory_limit > 0 && charged_ > static_cast<double>(program_.memory_limit)) {
    fail(ErrorKind::Memory,
         "{} needs {:.0f} bytes of memory where {}, but device_memory_size is {}", program_.name,
         charged_, solver_.describe(arguments_), program_.memory_limit);
  }
}

}  // namespace pliant::runtime
