#include "runtime/cuda/driver/memory.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "runtime/cuda/driver/event.h"
#include "support/error.h"

namespace pliant::runtime::cuda {
namespace {

using api::Result;

/// Beyond this, a copy takes far longer than a wait, and the driver's own staging is faster, since
/// it overlaps the copy on the bus with that on the host.
constexpr int64_t kPinnedBytes = 1 << 20;

/// A block of pinned memory, on loan from a list. It takes the driver a millisecond to pin one, so
/// they are all kept: there are as many as threads have waited at once.
class PinnedBlock {
 public:
  explicit PinnedBlock(const Gpu& gpu) {
    if (const std::scoped_lock lock(spare().mutex); !spare().blocks.empty()) {
      data_ = spare().blocks.back();
      spare().blocks.pop_back();
      return;
    }
    gpu.check(gpu->allocate_pinned(&data_, kPinnedBytes, 0), "pin memory on the host");
  }
  /// After an interrupt, copies into the block may be pending. They do no harm, since those of its
  /// next user come later in the stream.
  ~PinnedBlock() {
    const std::scoped_lock lock(spare().mutex);
    spare().blocks.push_back(data_);
  }
  PinnedBlock(const PinnedBlock&) = delete;
  PinnedBlock& operator=(const PinnedBlock&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  struct Spare {
    std::mutex mutex;
    std::vector<void*> blocks;
  };

  static Spare& spare() {
    static auto* const spare = new Spare();
    return *spare;
  }

  void* data_ = nullptr;
};

/// The driver gives no type for ordinary memory, which it does not know.
bool is_pinned(const Gpu& gpu, const std::byte* host) {
  api::PointerAttribute attribute = api::PointerAttribute::MemoryType;
  unsigned type = 0;
  void* value = &type;
  gpu.check(gpu->pointer_attributes(1, &attribute, &value, host), "look up an address");
  return type != 0;
}

/// What the pool keeps may be in pieces that are too small. So this gives it all back to the
/// driver, and tries once more.
std::byte* allocate_after_trimming(const Gpu& gpu, size_t bytes) {
  gpu.wait();
  gpu.check(gpu->trim_pool(gpu.pool(), 0), "release memory");
  size_t free = 0, total = 0;
  gpu.check(gpu->memory_info(&free, &total), "count its memory");
  std::byte* memory = nullptr;
  const Result result =
      bytes > total ? Result::OutOfMemory : gpu->allocate(&memory, bytes, gpu.pool(), gpu.stream());
  if (result == Result::OutOfMemory) {
    fail(ErrorKind::Memory,
         "cannot allocate {} bytes of the GPU's memory, of which {} of {} are free. {}", bytes,
         free, total, kAdviceOnMemory);
  }
  gpu.check(result, "allocate memory");
  return memory;
}

}  // namespace

std::shared_ptr<std::byte> allocate(const Gpu& gpu, int64_t bytes) {
  // An empty array has an address too, so that null can mean that an array is gone.
  const size_t size = std::max<int64_t>(bytes, 1);
  std::byte* memory = nullptr;
  if (gpu->allocate(&memory, size, gpu.pool(), gpu.stream()) != Result::Success)
    memory = allocate_after_trimming(gpu, size);
  return {memory, [](std::byte* start) {
            Gpu::release([&](const Gpu& owner) { owner->free(start, owner.stream()); });
          }};
}

void copy_on_device(const Gpu& gpu, std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes <= 0 || to == from) return;
  const auto copy = [&](std::byte* target, const std::byte* source) {
    gpu.check(gpu->copy_on_device(target, source, bytes, gpu.stream()), "copy an array");
  };
  if (to >= from + bytes || from >= to + bytes) return copy(to, from);
  const std::shared_ptr<std::byte> between = allocate(gpu, bytes);
  copy(between.get(), from);
  copy(to, between.get());
}

void upload(const Gpu& gpu, std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes <= 0) return;
  gpu.check(gpu->copy_to_device(to, from, bytes, gpu.stream()), "copy an array from the host");
  // The driver has read ordinary memory by now, but reads pinned memory only in the stream's order.
  if (is_pinned(gpu, from)) gpu.wait();
}

void Downloads::add(void* to, const std::byte* from, int64_t bytes) {
  if (bytes <= 0) return;
  const bool fits = bytes <= kPinnedBytes - staged_bytes_;
  (fits ? staged_ : direct_).push_back({to, from, bytes});
  if (fits) staged_bytes_ += bytes;
}

void Downloads::finish(Interrupts::Check check_interrupt) {
  if (staged_.empty() && direct_.empty()) return;
  const auto copy = [&](void* to, const Transfer& transfer) {
    gpu_.check(gpu_->copy_to_host(to, transfer.from, transfer.bytes, gpu_.stream()),
               "copy an array to the host");
  };
  const PinnedBlock block(gpu_);
  for (std::byte* next = block.data(); const Transfer& transfer : staged_)
    copy(std::exchange(next, next + transfer.bytes), transfer);
  if (check_interrupt == nullptr) {
    gpu_.wait();
  } else {
    StreamEvent().wait(check_interrupt);
  }
  for (std::byte* next = block.data(); const Transfer& transfer : staged_)
    std::memcpy(transfer.to, std::exchange(next, next + transfer.bytes), transfer.bytes);

  for (const Transfer& transfer : direct_) copy(transfer.to, transfer);
  const auto is_pending = [&](const Transfer& transfer) {
    return is_pinned(gpu_, static_cast<std::byte*>(transfer.to));
  };
  if (std::ranges::any_of(direct_, is_pending)) gpu_.wait();
}

}  // namespace pliant::runtime::cuda
