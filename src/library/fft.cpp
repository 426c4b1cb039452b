#include "library/fft.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>

#include "library/fft_tables.h"
#include "library/fft_tile.h"
#include "runtime/threads/thread_pool.h"
#include "support/error.h"

namespace pliant::library {
namespace {

using fft::Complex;
using fft::Lines;

/// Fewer lines than this are transformed one at a time, rather than leave most lanes idle.
constexpr int64_t kFewestShared = 3;
/// Longer rows are transformed one at a time, to stay in the cache.
constexpr int64_t kLongestSharedRow = 4096;

enum class Kind : uint8_t { Forward, Inverse, FromReal, ToReal };

std::shared_ptr<std::byte> obtain(int64_t bytes, runtime::MemorySource& source) {
  std::shared_ptr<std::byte> memory = source.temporary(bytes);
  if (memory == nullptr) fail(ErrorKind::Memory, "cannot allocate {} bytes of workspace", bytes);
  return memory;
}

/// The transform along the middle axis of `[outer, length, inner]`. A real one has `inner == 1`.
template <class T>
class AxisTransform {
 public:
  AxisTransform(Kind kind, int64_t length, int64_t inner)
      : kind_(kind),
        length_(length),
        inner_(inner),
        scale_(kind == Kind::Inverse || kind == Kind::ToReal ? T{1} / static_cast<T>(length) : 1) {}

  /// A complex transform may have `from == to`.
  void run(const T* from, T* to, int64_t outer, runtime::MemorySource& source) {
    const fft::Length length = {length_, kind_ >= Kind::FromReal && length_ % 2 == 0};
    const int64_t lines = outer * inner_;
    const int64_t capacity = fft::capacity_for(length.planned());
    const bool is_lone = lines < kFewestShared || (inner_ == 1 && capacity > kLongestSharedRow);
    const int64_t lanes = is_lone ? 1 : kVectorLanes;
    const int64_t tiles = (lines + lanes - 1) / lanes;
    const double cycles =
        static_cast<double>(lines) * capacity * (4 + std::bit_width<uint64_t>(capacity));
    const int available = runtime::thread_count();
    const int threads = runtime::threads_for(cycles, std::min<int64_t>(tiles, available));
    const int64_t part = part_for(capacity, lanes);
    const int64_t parts =
        source.serves_smaller_calls() ? most_parts(lines, available) : part * threads;
    const std::shared_ptr<std::byte> memory = obtain(4 * parts * int64_t{sizeof(T)}, source);
    const auto tile_of = [&](int64_t index, int thread) -> Tile {
      T* const own = reinterpret_cast<T*>(memory.get()) + 4 * part * thread;
      return {index * lanes, lines, {own, own + part}, {own + 2 * part, own + 3 * part}};
    };
    const Tile first = tile_of(0, 0);
    tables_ = &fft::tables_for(length, source, first.data, first.spare);
    runtime::parallel_for(tiles, threads, [&](int64_t index, int thread) {
      Tile tile = tile_of(index, thread);
      with_wide_vectors(
          [&] { is_lone ? run_tile<T>(from, to, tile) : run_tile<Vector<T>>(from, to, tile); });
    });
  }

 private:
  /// Adjacent lines that are transformed together.
  struct Tile {
    int64_t first, lines;  ///< its first line, and the number of all
    Lines<T> data, spare;
  };

  /// The elements of one of a tile's four arrays. They fill an odd number of cache lines, so that
  /// the four fall into different sets.
  static int64_t part_for(int64_t capacity, int64_t lanes) {
    // A real line has one more frequency than the complex one that stands for it.
    const int64_t elements = (capacity + 1) * lanes;
    constexpr int64_t kLine = runtime::kAlignment / sizeof(T);
    return ((elements + kLine - 1) / kLine | 1) * kLine;
  }

  /// An upper bound on `part_for` times the threads, for this and all smaller calls. A shorter line
  /// can need more room, if Bluestein's algorithm pads it.
  int64_t most_parts(int64_t lines, int threads) const {
    const int64_t capacity = fft::most_capacity_for(length_);
    const int64_t shared = inner_ == 1 ? std::min(capacity, kLongestSharedRow) : capacity;
    const int64_t tiles = lines < kFewestShared ? 0 : (lines + kVectorLanes - 1) / kVectorLanes;
    return std::max(part_for(capacity, 1) * std::min<int64_t>(lines, threads),
                    part_for(shared, kVectorLanes) * std::min<int64_t>(tiles, threads));
  }

  template <class V>
  [[gnu::always_inline]] void run_tile(const T* from, T* to, Tile& tile) const {
    if (kind_ == Kind::FromReal) return from_real<V>(from, to, tile);
    if (kind_ == Kind::ToReal) return to_real<V>(from, to, tile);
    const fft::Mover<T, V> lines = mover<V>(tile, length_);
    lines.read_pairs(from, tile.data);
    if (kind_ == Kind::Forward) {
      tables_->plan.forward(tile.data, tile.spare, lines.kLanes);
    } else {
      tables_->plan.inverse(tile.data, tile.spare, lines.kLanes);
    }
    lines.write_pairs(tile.data, scale_, to);
  }

  template <class V>
  fft::Mover<T, V> mover(const Tile& tile, int64_t length) const {
    return {tile.first, tile.lines, length, inner_};
  }

  template <class V>
  [[gnu::always_inline]] void from_real(const T* from, T* to, Tile& tile) const {
    constexpr int kLanes = fft::Mover<T, V>::kLanes;
    const int64_t half = length_ / 2;
    if (!tables_->length.halved) {
      mover<V>(tile, length_).read_reals(from, tile.data.re);
      std::fill_n(tile.data.im, length_ * kLanes, 0);
      tables_->plan.forward(tile.data, tile.spare, kLanes);
      std::fill_n(tile.data.im, kLanes, 0);
      mover<V>(tile, half + 1).write_pairs(tile.data, 1, to);
      return;
    }
    mover<V>(tile, half).read_pairs(from, tile.data);
    tables_->plan.forward(tile.data, tile.spare, kLanes);
    const Lines<T> data = tile.data, unfolded = tile.spare;
    const Complex<T>* roots = tables_->roots.data();
    data.store(half * kLanes, data.template load<V>(0));
    for (int64_t k = 0; k <= half; ++k) {
      const Complex<V> a = data.template load<V>(k * kLanes);
      const Complex<V> b = data.template load<V>((half - k) * kLanes).conjugate();
      unfolded.store(k * kLanes, a + b - (fft::in_each_lane<V>(roots[k]) * (a - b)).times_i());
    }
    mover<V>(tile, half + 1).write_pairs(unfolded, 0.5, to);
  }

  template <class V>
  [[gnu::always_inline]] void to_real(const T* from, T* to, Tile& tile) const {
    constexpr int kLanes = fft::Mover<T, V>::kLanes;
    const int64_t half = length_ / 2;
    const bool is_halved = tables_->length.halved;
    const Lines<T> data = tile.data, given = is_halved ? tile.spare : data;
    mover<V>(tile, half + 1).read_pairs(from, given);
    // A frequency that is its own mirror image is real, whatever the operand says.
    std::fill_n(given.im, kLanes, 0);
    if (!is_halved) {
      for (int64_t k = 1; k <= half; ++k)
        data.store((length_ - k) * kLanes, data.template load<V>(k * kLanes).conjugate());
      tables_->plan.inverse(tile.data, tile.spare, kLanes);
      mover<V>(tile, length_).write_reals(tile.data.re, scale_, to);
      return;
    }
    std::fill_n(given.im + half * kLanes, kLanes, 0);
    const Complex<T>* roots = tables_->roots.data();
    for (int64_t k = 0; k < half; ++k) {
      const Complex<V> a = given.template load<V>(k * kLanes);
      const Complex<V> b = given.template load<V>((half - k) * kLanes).conjugate();
      data.store(k * kLanes,
                 a + b + (fft::in_each_lane<V>(roots[k].conjugate()) * (a - b)).times_i());
    }
    tables_->plan.inverse(tile.data, tile.spare, kLanes);
    mover<V>(tile, half).write_pairs(tile.data, scale_, to);
  }

  Kind kind_;
  int64_t length_, inner_;
  T scale_;
  const fft::Tables<T>* tables_ = nullptr;
};

template <class T>
void transform(const Tensor& operand, const Tensor& result, int64_t rank, bool inverse,
               runtime::MemorySource& memory) {
  const auto* from = reinterpret_cast<const T*>(operand.data.get());
  auto* const to = reinterpret_cast<T*>(result.data.get());
  const bool from_real = !is_complex(operand.dtype);
  const bool to_real = !is_complex(result.dtype);
  const Tensor& spectrum = from_real ? result : operand;
  const int64_t elements = spectrum.element_count();
  const int64_t rows = elements / spectrum.dims.back();

  if (from_real) {
    AxisTransform<T>(Kind::FromReal, operand.dims.back(), 1).run(from, to, rows, memory);
    from = to;
  }
  const std::shared_ptr<std::byte> between =
      to_real && rank > 1 ? obtain(operand.byte_count(), memory) : nullptr;
  T* const complex_to = to_real ? reinterpret_cast<T*>(between.get()) : to;
  int64_t inner = 1;
  for (int64_t axis = 1; axis <= rank; ++axis) {
    const int64_t length = spectrum.dims.end()[-axis];
    if (axis > 1 || !(from_real || to_real)) {
      AxisTransform<T>(inverse ? Kind::Inverse : Kind::Forward, length, inner)
          .run(from, complex_to, elements / (length * inner), memory);
      from = complex_to;
    }
    inner *= length;
  }
  if (to_real) AxisTransform<T>(Kind::ToReal, result.dims.back(), 1).run(from, to, rows, memory);
}

void check_types(const Tensor& operand, const Tensor& result, int64_t rank, bool inverse) {
  const Tensor& signal = inverse ? result : operand;
  const Tensor& spectrum = inverse ? operand : result;
  bool fits = rank >= 1 && rank <= std::ssize(signal.dims) && is_complex(spectrum.dtype) &&
              part_type(signal.dtype) == part_type(spectrum.dtype);
  if (fits) {
    const int64_t length = signal.dims.back();
    fits = (spectrum.dims.size() == signal.dims.size() &&
            std::equal(signal.dims.begin(), signal.dims.end() - 1, spectrum.dims.begin()) &&
            spectrum.dims.back() == (is_complex(signal.dtype) ? length : length / 2 + 1)) ||
           signal.element_count() == 0;
  }
  if (fits) return;
  fail("no transform of {} axes turns {}{} into {}{}", rank, name(operand.dtype), operand.dims,
       name(result.dtype), result.dims);
}

}  // namespace

runtime::Handler make_fft_handler(const CallConfig& config) {
  return [rank = integer_attribute(config, "rank"),
          inverse = integer_attribute(config, "inverse") != 0](std::span<const Tensor> operands,
                                                               std::span<const Tensor> results,
                                                               runtime::MemorySource& memory) {
    if (operands.size() != 1 || results.size() != 1) fail("it takes one array and gives one");
    const Tensor& operand = operands[0];
    const Tensor& result = results[0];
    check_types(operand, result, rank, inverse);
    if (operand.element_count() == 0 || result.element_count() == 0) {
      std::ranges::fill(result.bytes(), std::byte{0});
    } else if (part_type(operand.dtype) == DType::F32) {
      transform<float>(operand, result, rank, inverse, memory);
    } else {
      transform<double>(operand, result, rank, inverse, memory);
    }
  };
}

}  // namespace pliant::library
