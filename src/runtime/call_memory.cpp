#include "runtime/call_memory.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "support/error.h"

namespace pliant::runtime {
namespace {

/// Replaces each size with an offset in one block, and gives the block's size, which saturates.
int64_t place_in_block(std::span<int64_t> sizes) {
  // Large parts start an odd number of cache lines apart, modulo the span of the L1 cache's sets.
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

bool is_donated(const CallContext& context, size_t argument) {
  return argument < context.donated.size() && context.donated[argument];
}

/// Throws unless the arguments that will be overwritten may be, and overlap no others.
void check_donations(std::span<const shape::Parameter> parameters,
                     std::span<const Tensor> arguments, const CallContext& context) {
  std::vector<size_t> by_address;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].aliasing == shape::Aliasing::Updated && !is_donated(context, i)) {
      fail("`{}` is updated in place, so it must be a dense array that may be written",
           parameters[i].name);
    }
    if (!context.donated.empty() && arguments[i].byte_count() > 0) by_address.push_back(i);
  }
  const auto begin = [&](size_t i) { return arguments[i].data.get(); };
  const auto is_written = [&](size_t i) {
    return parameters[i].is_overwritten() && is_donated(context, i);
  };
  std::ranges::sort(by_address, {}, begin);
  std::optional<size_t> furthest;
  const std::byte* end = nullptr;
  for (const size_t i : by_address) {
    if (furthest && begin(i) < end && (is_written(i) || is_written(*furthest))) {
      const auto [written, other] =
          is_written(i) ? std::pair(i, *furthest) : std::pair(*furthest, i);
      fail("`{}` is donated, so its memory cannot also be passed as `{}`", parameters[written].name,
           parameters[other].name);
    }
    if (!furthest || begin(i) + arguments[i].byte_count() > end) {
      furthest = i;
      end = begin(i) + arguments[i].byte_count();
    }
  }
}

}  // namespace

std::vector<Tensor> CallMemory::results(const Homes& homes, std::span<const int64_t> sizes) const {
  std::vector<Tensor> tensors;
  tensors.reserve(homes.size());
  for (const shape::ArrayType& type : program_.signature.results) {
    std::vector<int64_t> dims(sizes.begin(), sizes.begin() + type.rank());
    if (std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
      fail("the result {} has a negative size where {}", to_string(type),
           solver_.describe(arguments_));
    }
    tensors.push_back(
        {type.dtype, std::move(dims),
         homes[tensors.size()] ? nullptr : obtain(sizes[type.rank()], Lifetime::Open)});
    sizes = sizes.subspan(type.rank() + 1);
  }
  return tensors;
}

std::vector<std::shared_ptr<std::byte>> CallMemory::take_arguments(
    const CallContext& context) const {
  const std::span<const shape::Parameter> parameters = program_.signature.parameters;
  check_donations(parameters, arguments_, context);
  std::vector<std::shared_ptr<std::byte>> taken;
  if (context.claim) taken = context.claim();
  taken.resize(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!parameters[i].holds_result() || taken[i] != nullptr) continue;
    const Tensor& argument = arguments_[i];
    // Borrowed memory has no owner that a shared result could keep alive.
    if (parameters[i].is_overwritten() ? is_donated(context, i) : argument.data.use_count() > 0) {
      taken[i] = argument.data;
    } else {
      taken[i] = obtain(argument.byte_count(), Lifetime::Open);
      std::ranges::copy(argument.bytes(), taken[i].get());
    }
  }
  return taken;
}

std::vector<std::byte*> CallMemory::temporaries(std::vector<int64_t> sizes, Arena& arena) const {
  std::vector<std::byte*> parts(sizes.size());
  if (allocator_) {
    arena.parts.clear();
    std::ranges::transform(sizes, parts.begin(), [&](int64_t bytes) {
      return arena.parts.emplace_back(obtain(bytes, Lifetime::Call)).get();
    });
    return parts;
  }
  const int64_t bytes = place_in_block(sizes);
  if (arena.block == nullptr || bytes > arena.capacity) {
    // What has grown once is likely to grow again.
    arena.capacity = std::max(bytes, arena.capacity + arena.capacity / 2);
    arena.block = nullptr;
    arena.block = obtain(arena.capacity, Lifetime::Call);
  }
  std::ranges::transform(sizes, parts.begin(),
                         [&](int64_t offset) { return arena.block.get() + offset; });
  return parts;
}

std::shared_ptr<std::byte> CallMemory::obtain(int64_t bytes, Lifetime lifetime) const {
  std::shared_ptr<std::byte> memory = allocator_ ? allocator_(bytes) : allocate(bytes, lifetime);
  if (memory == nullptr && bytes > 0) {
    fail(ErrorKind::Memory, "cannot allocate {} bytes of memory for {} where {}", bytes,
         lifetime == Lifetime::Open ? "a result" : "intermediate arrays",
         solver_.describe(arguments_));
  }
  return memory;
}

void CallMemory::check_limit(const Homes& homes, std::span<const int64_t> result_sizes,
                             std::span<const int64_t> slot_bytes) {
  double bytes = 0;
  for (const int64_t slot : slot_bytes) bytes += static_cast<double>(slot);
  for (const std::span<const Tensor> tensors : {arguments_, std::span(program_.constants)}) {
    for (const Tensor& tensor : tensors) bytes += static_cast<double>(tensor.byte_count());
  }
  for (size_t i = 0; i < homes.size(); ++i) {
    const int rank = program_.signature.results[i].rank();
    if (!homes[i]) bytes += static_cast<double>(result_sizes[rank]);
    result_sizes = result_sizes.subspan(rank + 1);
  }
  charge(bytes);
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
