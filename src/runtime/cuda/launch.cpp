#include "runtime/cuda/launch.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "runtime/threads/cut.h"

namespace pliant::runtime::cuda {
namespace {

constexpr int kWarp = 32;
constexpr int kUsualBlock = 256;
constexpr int kLargestBlock = 512;
/// An H100 holds about so many threads at once.
constexpr int64_t kFullDevice = 1 << 18;
/// Blocks are kept small until there are so many, about one for each multiprocessor.
constexpr int64_t kLeastBlocks = 128;
/// A block beyond this many takes several turns instead.
constexpr int64_t kMostBlocks = 1 << 16;
/// A member of a team that is wider than a warp has at least so many iterations, whose loads
/// overlap.
constexpr int64_t kIterationsOfMember = 4;
/// With more dynamic shared memory than this, few blocks would fit on a multiprocessor.
constexpr int64_t kMostSharedBytes = 32 << 10;
/// Scratch in global memory is for so many blocks, and for fewer if it would exceed so many bytes.
constexpr int64_t kBlocksWithScratch = 1024;
constexpr int64_t kMostScratchBytes = 256 << 20;

/// The next power of two, but at least 1 and at most `most`.
int power_of_two(int64_t wanted, int most) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, most))));
}

}  // namespace

Shape choose_shape(Teams::Layout layout, int64_t items, int64_t length) {
  Shape shape;
  const int64_t members = ceil_div(length, kIterationsOfMember);
  switch (layout) {
    case Teams::Layout::Thread:
      shape.teams = power_of_two(items / kLeastBlocks, kUsualBlock);
      break;
    case Teams::Layout::Along:
      shape.team_size = std::max(power_of_two(length, kWarp), power_of_two(members, kLargestBlock));
      shape.teams = power_of_two(items / kLeastBlocks, std::max(kUsualBlock / shape.team_size, 1));
      break;
    case Teams::Layout::Across:
      // A warp takes as many items as it can. Teams serve only to fill the device.
      shape.team_size = power_of_two(std::min(members, kFullDevice / std::max<int64_t>(items, 1)),
                                     kLargestBlock / power_of_two(items, kWarp));
      shape.teams = power_of_two(items, std::max(kUsualBlock / shape.team_size, kWarp));
      break;
    case Teams::Layout::Block:
      shape.team_size = std::max(power_of_two(length, kUsualBlock), kWarp);
      break;
  }
  shape.teams = std::max(shape.teams, kWarp / shape.team_size);
  shape.blocks = std::min(ceil_div(items, shape.teams), kMostBlocks);
  return shape;
}

void run(const Launch& launch, Queue& queue) {
  const Frame& frame = queue.frame();
  const LaunchSchedule& schedule = launch.schedules.at(frame.sizes);
  const int64_t items = frame.sizes[schedule.items];
  if (items <= 0) return;
  const Teams teams = schedule.teams.value_or(Teams());
  Shape shape = choose_shape(teams.layout, items, frame.sizes[teams.length]);

  const int64_t scratch_bytes = frame.sizes[launch.scratch_bytes];
  const int64_t of_block = scratch_bytes * shape.teams;
  std::shared_ptr<std::byte> scratch;
  if (of_block > kMostSharedBytes) {
    shape.blocks = std::min(
        shape.blocks, std::clamp<int64_t>(kMostScratchBytes / of_block, 1, kBlocksWithScratch));
    scratch = queue.temporary(shape.blocks * of_block);
  }

  // An address is an integer here, as that of an empty array may be outside its buffer.
  std::vector<int64_t> values;
  const auto add = [&](const std::byte* base, int64_t offset) {
    values.push_back(static_cast<int64_t>(reinterpret_cast<uintptr_t>(base) + offset));
  };
  for (const auto& [buffer, offset] : launch.buffers)
    add(frame.buffers[buffer], frame.sizes[offset]);
  add(scratch.get(), 0);
  for (const SizeId size : launch.sizes) values.push_back(frame.sizes[size]);
  values.insert(values.end(), {items, shape.team_size, scratch_bytes});
  std::vector<void*> parameters;
  for (int64_t& value : values) parameters.push_back(&value);
  queue.launch_with({schedule.kernel},
                    {.blocks = {static_cast<uint32_t>(shape.blocks), 1, 1},
                     .threads = {static_cast<uint32_t>(shape.threads()), 1, 1},
                     .shared_bytes = static_cast<uint32_t>(scratch ? 0 : of_block)},
                    parameters);
}

}  // namespace pliant::runtime::cuda
