#include "runtime/rolling.h"

#include <alloca.h>

#include <algorithm>
#include <cstring>

#include "runtime/cut.h"
#include "runtime/thread_pool.h"

namespace pliant::runtime {
namespace {

/// A band is copied back after the next is made, and both should still be in the first cache.
constexpr int64_t kBandBytes = 8 << 10;
constexpr int64_t kSharesPerThread = 2;

/// The rows of one task. Its neighbours read the first `reach` of them, the head, and some of the
/// last band, so those two wait until all tasks are done. Bands take turns in two places.
class Share {
 public:
  static int64_t rows_held(int64_t reach, int64_t band) { return reach + 4 * band; }

  Share(Range rows, int64_t reach, int64_t band)
      : head_{rows.begin, reach},
        bands_(rows.size - reach, (rows.size - reach) / band),
        band_(band) {}

  /// Part 0 is the head.
  int64_t last_part() const { return bands_.parts(); }
  Range rows(int64_t part) const {
    if (part == 0) return head_;
    const Range band = bands_[part - 1];
    return {head_.begin + head_.size + band.begin, band.size};
  }
  int64_t first_row_held(int64_t part) const {
    return part == 0 ? 0 : head_.size + part % 2 * 2 * band_;
  }

 private:
  Range head_;
  Cut bands_;
  int64_t band_;
};

}  // namespace

void run_rolling(const Launch& launch, std::span<const Buffer> buffers, const Frame& frame,
                 const int64_t* arguments, int threads) {
  const Rolling rolling = launch.rolling.value_or(Rolling());
  const LaunchSchedule& schedule = launch.schedules.at(frame.sizes);
  const int64_t rows = frame.sizes[schedule.items];
  const int64_t row_bytes = frame.sizes[buffers[rolling.current].bytes] / rows;
  const int64_t room = frame.sizes[buffers[rolling.next].bytes] / row_bytes;
  const int64_t band = std::max<int64_t>(rolling.reach, kBandBytes / row_bytes);
  const int64_t held = Share::rows_held(rolling.reach, band);
  const int64_t shares = std::min(threads == 1 ? 1 : threads * kSharesPerThread, room / held);

  const auto share_of = [&](int64_t task) {
    return Share(Cut(rows, shares)[task], rolling.reach, band);
  };
  const auto place_of = [&](int64_t task, const Share& share, int64_t part) {
    return frame.buffers[rolling.next] + (task * held + share.first_row_held(part)) * row_bytes;
  };
  const auto copy_back = [&](int64_t task, const Share& share, int64_t part) {
    const auto [first, count] = share.rows(part);
    std::memcpy(frame.buffers[rolling.current] + first * row_bytes, place_of(task, share, part),
                count * row_bytes);
  };
  const size_t count = launch.buffers.size() + launch.sizes.size();
  const size_t result =
      std::ranges::find(launch.buffers, rolling.next, &Address::buffer) - launch.buffers.begin();
  const auto kernel = frame.kernel<KernelFunction>(schedule.kernel);
  parallel_for(shares, threads, [&](int64_t task, int thread) {
    // On the stack, as a repeated call allocates nothing.
    auto* const own = static_cast<int64_t*>(alloca(count * sizeof(int64_t)));
    std::copy_n(arguments, count, own);
    const Share share = share_of(task);
    for (int64_t part = 0; part <= share.last_part(); ++part) {
      const auto [first, size] = share.rows(part);
      own[result] = reinterpret_cast<intptr_t>(place_of(task, share, part)) - first * row_bytes;
      kernel(own, first, first + size, frame.scratch[thread], import_table());
      if (part > 1) copy_back(task, share, part - 1);
    }
  });
  parallel_for(shares, threads, [&](int64_t task, int) {
    const Share share = share_of(task);
    for (const int64_t part : {int64_t{0}, share.last_part()}) copy_back(task, share, part);
  });
}

}  // namespace pliant::runtime
