#include "runtime/cpu/sort/arg_sort.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <type_traits>

#include "runtime/cpu/abi.h"
#include "runtime/cpu/sort/radix_sort.h"
#include "runtime/cpu/sort/sort_pieces.h"
#include "runtime/index_limits.h"
#include "runtime/memory/memory.h"
#include "runtime/threads/thread_pool.h"
#include "support/error.h"
#include "support/wide_vectors.h"

namespace pliant::runtime::cpu {
namespace {

/// The keys that the search for candidates tests at once.
constexpr int64_t kBlock = 32;
/// A shorter part of a row costs more to move between the threads' caches than to sort.
constexpr int64_t kKeysPerThread = 32'000;

/// The columns in which to look for the first `count` keys, or 0 if sorting all is as quick.
int64_t search_columns(int64_t length, int64_t count) {
  const int64_t columns = (3 * count + kBlock - 1) / kBlock * kBlock;
  return 2 * columns <= length ? columns : 0;
}

/// How the work is shared out: by rows where there are enough, and otherwise within each row.
struct Plan {
  int64_t rows, length, count;
  int row_threads = 1;
  int threads_in_row = 1;
  /// Of each row thread's part of the scratch, which has counters and then two arrays of items.
  int64_t items_offset, bytes;

  Plan(const ArgSort& sort, std::span<const int64_t> sizes, int threads)
      : rows(sizes[sort.rows]), length(sizes[sort.length]), count(sizes[sort.count]) {
    if (rows <= 0 || length <= 0 || count <= 0) rows = length = count = 0;
    check_sort_sizes(length, count);
    const bool searches = !sort.comparator && search_columns(length, count) > 0;
    const double cycles_per_key = sort.comparator ? 200 : searches ? 1 : 16;
    row_threads = threads_for(cycles_per_key * rows * length, std::min<int64_t>(threads, rows));
    const int64_t in_row = std::min<int64_t>(threads, length / kKeysPerThread);
    if (!sort.comparator && !searches && in_row > row_threads) {
      row_threads = 1;
      threads_in_row = static_cast<int>(in_row);
    }
    const auto aligned = [](int64_t size) { return (size / kAlignment + 1) * kAlignment; };
    items_offset =
        aligned(sort.comparator
                    ? (2 * sort.keys.size() + 1 + sort.comparator_sizes.size()) * sizeof(int64_t)
                    : threads_in_row * kRadixCounters * sizeof(uint32_t));
    bytes = items_offset + aligned(2 * length * sizeof(uint64_t));
  }
};

template <class Body>
void with_keys(const std::byte* keys, DType dtype, const Body& body) {
  switch (byte_width(dtype)) {
    case 1:
      return body(reinterpret_cast<const int8_t*>(keys));
    case 2:
      return body(reinterpret_cast<const int16_t*>(keys));
    case 4:
      return body(reinterpret_cast<const int32_t*>(keys));
    default:
      return body(reinterpret_cast<const int64_t*>(keys));
  }
}

/// Gives a key that at least `count` keys do not exceed, and usually few more. The row is folded
/// into columns, and the key is the `count`-th least of the columns' minima.
template <class T>
[[gnu::always_inline]] inline T threshold(std::span<const T> keys, int64_t count,
                                          std::span<T> minima) {
  std::ranges::copy(keys.first(minima.size()), minima.begin());
  for (size_t start = minima.size(); start + minima.size() <= keys.size(); start += minima.size()) {
    for (size_t column = 0; column < minima.size(); column += kBlock) {
      T* __restrict least = &minima[column];
      const T* __restrict block = &keys[start + column];
      for (int i = 0; i < kBlock; ++i) least[i] = block[i] < least[i] ? block[i] : least[i];
    }
  }
  std::nth_element(minima.begin(), minima.begin() + count - 1, minima.end());
  return minima[count - 1];
}

/// Writes the indices of the keys that do not exceed `limit`, and gives their number.
template <class T>
[[gnu::always_inline]] inline size_t find_at_most(std::span<const T> keys, T limit, uint64_t* out) {
  size_t found = 0;
  size_t start = 0;
  for (; start + kBlock <= keys.size(); start += kBlock) {
    uint32_t hits = 0;
#pragma clang loop unroll(disable) vectorize(enable) interleave_count(4)
    for (int i = 0; i < kBlock; ++i) hits |= (keys[start + i] <= limit ? 1U : 0U) << i;
    for (; hits != 0; hits &= hits - 1) out[found++] = start + std::countr_zero(hits);
  }
  for (; start < keys.size(); ++start) {
    if (keys[start] <= limit) out[found++] = start;
  }
  return found;
}

/// Puts 32 bits of each item's key, as an unsigned number of the same order, above its index.
template <class T>
void load_words(const T* keys, int shift, std::span<uint64_t> items) {
  using Unsigned = std::make_unsigned_t<T>;
  constexpr auto kSignBit = static_cast<Unsigned>(std::numeric_limits<T>::min());
  for (uint64_t& item : items) {
    const auto index = static_cast<uint32_t>(item);
    const uint64_t key = static_cast<Unsigned>(keys[index]) ^ kSignBit;
    item = key >> shift << 32 | index;
  }
}

class RowSorter {
 public:
  RowSorter(const ArgSort& sort, const Frame& frame, const Plan& plan, std::byte* scratch,
            int thread)
      : sort_(sort),
        frame_(frame),
        plan_(plan),
        thread_(thread),
        memory_(scratch + thread * plan.bytes) {}

  void sort(int64_t row) const {
    auto* indices = reinterpret_cast<int32_t*>(frame_.at(sort_.indices)) + row * plan_.count;
    if (sort_in_pieces(row, indices)) return;
    const std::span<const uint64_t> order = sort_.comparator ? by_comparator(row) : by_keys(row);
    write_indices(order.first(plan_.count), indices);
  }

 private:
  std::span<uint64_t> all_items() const {
    return {reinterpret_cast<uint64_t*>(memory_ + plan_.items_offset),
            static_cast<size_t>(plan_.length)};
  }
  uint32_t* counters(int thread) const {
    return reinterpret_cast<uint32_t*>(memory_) + thread * kRadixCounters;
  }

  static void write_indices(std::span<const uint64_t> items, int32_t* indices) {
    std::ranges::transform(items, indices,
                           [](uint64_t item) { return static_cast<int32_t>(item); });
  }

  /// Gives false if the row is short, or if so many of its keys are close that one piece would have
  /// much of the work. It touches only as much of the scratch as its longest pieces need.
  bool sort_in_pieces(int64_t row, int32_t* indices) const {
    if (sort_.comparator || plan_.count < plan_.length || plan_.length < 2 * kKeysPerThread)
      return false;
    const int threads = plan_.threads_in_row;
    bool is_even = false;
    with_keys(row_start(sort_.keys[0], row), sort_.keys[0].dtype, [&]<class T>(const T* keys) {
      const SortPieces<T> pieces({keys, all_items().size()}, counters(0), threads);
      is_even = pieces.longest() * std::max(threads, 2) <= plan_.length;
      if (!is_even) return;
      pieces.distribute(indices);
      parallel_for(pieces.count(), threads, [&](int64_t piece, int thread) {
        const auto [begin, end] = pieces[piece];
        const std::span<uint64_t> items(all_items().data() + 2 * pieces.longest() * thread,
                                        end - begin);
        std::copy(indices + begin, indices + end, items.begin());
        write_indices(sorted(items, items.data() + items.size(), row, counters(thread), 1),
                      indices + begin);
      });
    });
    return is_even;
  }

  const std::byte* row_start(const ArgSort::Key& key, int64_t row) const {
    return frame_.at(key.address) + row * plan_.length * byte_width(key.dtype);
  }

  std::span<const uint64_t> by_keys(int64_t row) const {
    std::span<uint64_t> items = all_items();
    uint64_t* spare = items.data() + items.size();
    if (const size_t columns = search_columns(plan_.length, plan_.count); columns > 0) {
      const ArgSort::Key& first = sort_.keys[0];
      with_keys(row_start(first, row), first.dtype, [&]<class T>(const T* start) {
        const std::span<const T> keys(start, items.size());
        items = items.first(with_wide_vectors([&] {
          const T limit = threshold<T>(keys, plan_.count, {reinterpret_cast<T*>(spare), columns});
          return find_at_most(keys, limit, items.data());
        }));
      });
    } else {
      std::iota(items.begin(), items.end(), uint64_t{0});
    }
    return sorted(items, spare, row, counters(0), plan_.threads_in_row);
  }

  /// Each sort is stable, so sorting by each word from the last to the first sorts by all.
  std::span<const uint64_t> sorted(std::span<uint64_t> items, uint64_t* spare, int64_t row,
                                   uint32_t* counters, int threads) const {
    for (size_t i = sort_.keys.size(); i-- > 0;) {
      const ArgSort::Key& key = sort_.keys[i];
      for (int shift = 0; shift < bit_width(key.dtype); shift += 32) {
        with_keys(row_start(key, row), key.dtype,
                  [&](const auto* keys) { load_words(keys, shift, items); });
        radix_sort(items, spare, counters, threads);
      }
    }
    return items;
  }

  /// A merge sort, which stays within its arrays whatever the comparator answers.
  std::span<const uint64_t> by_comparator(int64_t row) const {
    auto* arguments = reinterpret_cast<int64_t*>(memory_);
    uint8_t answer = 0;
    int64_t* fixed = arguments + 2 * sort_.keys.size();
    *fixed++ = reinterpret_cast<int64_t>(&answer);
    for (const SizeId size : sort_.comparator_sizes) *fixed++ = frame_.sizes[size];
    const auto comparator = frame_.kernel<KernelFunction>(*sort_.comparator);
    const void* const* imports = import_table();
    const auto goes_before = [&](uint64_t a, uint64_t b) {
      int64_t* next = arguments;
      for (const ArgSort::Key& key : sort_.keys) {
        const std::byte* keys = row_start(key, row);
        const int width = byte_width(key.dtype);
        *next++ = reinterpret_cast<int64_t>(keys + a * width);
        *next++ = reinterpret_cast<int64_t>(keys + b * width);
      }
      comparator(arguments, 0, 1, frame_.scratch[thread_], imports);
      return answer != 0;
    };

    const int64_t length = plan_.length;
    uint64_t* from = all_items().data();
    uint64_t* to = from + length;
    std::iota(from, to, uint64_t{0});
    for (int64_t width = 1; width < length; width *= 2, std::swap(from, to)) {
      for (int64_t begin = 0; begin < length; begin += 2 * width) {
        const int64_t middle = std::min(begin + width, length);
        const int64_t end = std::min(middle + width, length);
        for (int64_t left = begin, right = middle, out = begin; out < end; ++out) {
          const bool take_right =
              left == middle || (right < end && goes_before(from[right], from[left]));
          to[out] = from[take_right ? right++ : left++];
        }
      }
    }
    return {from, static_cast<size_t>(length)};
  }

  const ArgSort& sort_;
  const Frame& frame_;
  const Plan& plan_;
  int thread_;
  std::byte* memory_;
};

}  // namespace

int64_t shared_scratch_bytes(const ArgSort& sort, std::span<const int64_t> sizes, int threads) {
  const Plan plan(sort, sizes, threads);
  return plan.row_threads * plan.bytes;
}

void run(const ArgSort& sort, const Frame& frame, std::byte* scratch) {
  const Plan plan(sort, frame.sizes, frame.threads());
  const int64_t tasks = std::min<int64_t>(plan.rows, 4 * plan.row_threads);
  parallel_for(tasks, plan.row_threads, [&](int64_t task, int thread) {
    const RowSorter sorter(sort, frame, plan, scratch, thread);
    const auto [begin, end] = part_of(plan.rows, task, tasks);
    for (int64_t row = begin; row < end; ++row) sorter.sort(row);
  });
}

}  // namespace pliant::runtime::cpu
