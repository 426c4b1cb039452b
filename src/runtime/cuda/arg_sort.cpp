#include "runtime/cuda/arg_sort.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "runtime/index_limits.h"
#include "runtime/threads/cut.h"
#include "support/error.h"

namespace pliant::runtime::cuda {
namespace {

using namespace ordering;
using Keys = std::span<const ArgSort::Key>;

int64_t bytes_of(Keys keys) {
  int64_t bytes = 0;
  for (const ArgSort::Key& key : keys) bytes += byte_width(key.dtype);
  return bytes;
}

/// The least significant integer keys, as many as fit one word.
Keys last_word_of(Keys keys) {
  size_t count = 1;
  while (count < keys.size() && fit_in_word(keys.last(count + 1))) ++count;
  return keys.last(count);
}

int32_t* as_indices(std::byte* memory) { return reinterpret_cast<int32_t*>(memory); }

/// Queues the kernels of one ArgSort.
class Sorter {
 public:
  Sorter(const ArgSort& sort, Queue& queue)
      : sort_(sort),
        queue_(queue),
        frame_(queue.frame()),
        rows_(frame_.sizes[sort.rows]),
        length_(frame_.sizes[sort.length]) {}

  void run(int64_t count) {
    Keys keys = sort_.keys;
    std::shared_ptr<std::byte> order;
    while (!sort_.comparator && !fit_in_word(keys)) {
      const Keys word = last_word_of(keys);
      auto refined = temporary_indices(length_);
      sort(word, as_indices(order.get()), length_, length_, as_indices(refined.get()));
      order = std::move(refined);
      keys = keys.first(keys.size() - word.size());
    }
    sort(keys, as_indices(order.get()), length_, count, as_indices(frame_.at(sort_.indices)));
  }

 private:
  /// Sorts rows of `length` indices by their keys, and writes the first `count` of each to
  /// `result`.
  void sort(Keys keys, const int32_t* order, int64_t length, int64_t count, int32_t* result) {
    if (length <= kTile) {
      sort_tiles(keys, order, length, count, {.indices = result});
    } else if (count <= kLargestSmallCount) {
      const int64_t remaining = length_kept(length, kTile, count);
      const auto best = temporary_indices(remaining);
      sort_tiles(keys, order, length, count, {.indices = as_indices(best.get())});
      sort(keys, as_indices(best.get()), remaining, count, result);
    } else {
      merge_sort(keys, order, count, result);
    }
  }

  void merge_sort(Keys keys, const int32_t* order, int64_t count, int32_t* result) {
    // The passes go back and forth between two arrays, but for the last, which writes the result.
    const int64_t elements = rows_ * length_;
    const int64_t arrays = length_ > 2 * int64_t{kTile} ? 2 : 1;
    const auto words = queue_.temporary(arrays * elements * word_bytes(sort_));
    const auto indices = temporary_indices(arrays * length_);
    const auto array = [&](int64_t pass) {
      const int64_t first = pass % 2 * elements;
      return Pairs{words.get() + first * word_bytes(sort_), as_indices(indices.get()) + first};
    };

    sort_tiles(keys, order, length_, kTile, array(0));
    const int64_t keep = round_up(count, kTile);
    for (int64_t pass = 0, span = kTile; span < length_; ++pass, span *= 2) {
      const bool is_last = 2 * span >= length_;
      const int64_t out_length = is_last ? count : length_kept(length_, 2 * span, keep);
      const int64_t tiles = ceil_div(out_length, kTile);
      launch(kMergeRunsModule, rows_ * tiles,
             MergeRuns{.in = array(pass),
                       .out = is_last ? Pairs{.indices = result} : array(pass + 1),
                       .in_length = static_cast<int32_t>(length_kept(length_, span, keep)),
                       .out_length = static_cast<int32_t>(out_length),
                       .tiles_per_row = static_cast<int32_t>(tiles),
                       .length = length_,
                       .span = span,
                       .keep = keep});
    }
  }

  void sort_tiles(Keys keys, const int32_t* order, int64_t length, int64_t keep, Pairs out) {
    const int64_t tiles = ceil_div(length, kTile);
    const int64_t threads = std::min<int64_t>(ceil_div(length, kItems), kThreads);
    launch(kSortTilesModule, ceil_div(rows_, kThreads / threads) * tiles,
           SortTiles{.packing = packing_of(keys),
                     .key_row_length = length_,
                     .order = order,
                     .rows = rows_,
                     .length = static_cast<int32_t>(length),
                     .tiles_per_row = static_cast<int32_t>(tiles),
                     .threads_per_tile = static_cast<int32_t>(threads),
                     .keep = static_cast<int32_t>(keep),
                     .out_length = static_cast<int32_t>(length_kept(length, kTile, keep)),
                     .out = out});
  }

  Packing packing_of(Keys keys) const {
    Packing packing;
    for (const int shift : shifts_in_word(keys)) {
      const ArgSort::Key& key = keys[packing.key_count];
      const auto bytes = static_cast<int32_t>(byte_width(key.dtype));
      packing.keys[packing.key_count++] = {frame_.at(key.address), bytes, shift};
      if (!sort_.comparator) packing.flipped_bits |= uint64_t{1} << (shift + 8 * bytes - 1);
    }
    return packing;
  }

  ComparatorArguments comparator_arguments() const {
    internal_check(
        sort_.keys.size() + sort_.comparator_sizes.size() <= ComparatorArguments::kCapacity,
        "a comparator has too many arguments");
    ComparatorArguments arguments = {};
    int64_t* next = arguments.values;
    for (const ArgSort::Key& key : sort_.keys)
      *next++ = reinterpret_cast<int64_t>(frame_.at(key.address));
    for (const SizeId size : sort_.comparator_sizes) *next++ = frame_.sizes[size];
    return arguments;
  }

  template <class Parameter>
  void launch(size_t module, int64_t blocks, const Parameter& parameter) {
    internal_check(module < sort_.modules.size(), "a sort lacks one of its kernels");
    const Entry entry = {sort_.modules[module]};
    const Grid grid = {.blocks = {static_cast<uint32_t>(blocks), 1, 1},
                       .threads = {kThreads, 1, 1}};
    if (sort_.comparator) {
      queue_.launch(entry, grid, parameter, comparator_arguments());
    } else {
      // The order of integers is an empty struct, which takes one byte.
      queue_.launch(entry, grid, parameter, std::byte{});
    }
  }

  std::shared_ptr<std::byte> temporary_indices(int64_t row_length) {
    return queue_.temporary(rows_ * row_length * int64_t{sizeof(int32_t)});
  }

  const ArgSort& sort_;
  Queue& queue_;
  const Frame& frame_;
  int64_t rows_, length_;
};

}  // namespace

int word_bytes(const ArgSort& sort) { return bytes_of(sort.keys) <= 4 && !sort.comparator ? 4 : 8; }

bool fit_in_word(Keys keys) { return bytes_of(keys) <= int64_t{sizeof(uint64_t)}; }

std::vector<int> shifts_in_word(Keys keys) {
  std::vector<int> shifts;
  if (!fit_in_word(keys)) return shifts;
  for (size_t i = 0; i < keys.size(); ++i)
    shifts.push_back(static_cast<int>(8 * bytes_of(keys.subspan(i + 1))));
  return shifts;
}

void run(const ArgSort& sort, Queue& queue) {
  const std::span<const int64_t> sizes = queue.frame().sizes;
  const int64_t length = sizes[sort.length], count = sizes[sort.count];
  if (sizes[sort.rows] <= 0 || length <= 0 || count <= 0) return;
  check_sort_sizes(length, count);
  Sorter(sort, queue).run(count);
}

}  // namespace pliant::runtime::cuda
