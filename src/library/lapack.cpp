#include "library/lapack.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>
#include <utility>

#include "runtime/memory/memory.h"
#include "runtime/threads/cut.h"
#include "runtime/threads/thread_pool.h"
#include "support/error.h"
#include "support/overloaded.h"

namespace pliant::library {
namespace {

/// Enough for `gesvd`, with the lengths of its two strings.
constexpr size_t kMaxWords = 18;
/// OpenBLAS has threads of its own for larger matrices, and a limit on its callers.
constexpr int64_t kLargestSharedMatrix = int64_t{96} * 96;
constexpr int kMostThreads = 32;
constexpr int64_t kPartsPerThread = 4;
/// What a routine takes for even the smallest matrix.
constexpr double kCallCycles = 500;

using Words = std::array<uintptr_t, kMaxWords>;

/// Each of Fortran's arguments is a word, and words past those that a routine takes do no harm.
template <size_t... I>
[[clang::no_sanitize("function")]] void call(Routine routine, const Words& words,
                                             std::index_sequence<I...> /*indices*/) {
  reinterpret_cast<void (*)(decltype(uintptr_t{I})...)>(routine)(words[I]...);
}

int32_t narrowed(int64_t value) {
  if (!std::in_range<int32_t>(value)) {
    fail("the size {} is too large for LAPACK's 32-bit integers", value);
  }
  return static_cast<int32_t>(value);
}

/// The size that a query wrote. A float may have been rounded down.
int64_t asked_size(const std::byte* answer, DType dtype) {
  const double size = part_type(dtype) == DType::F64 ? *reinterpret_cast<const double*>(answer)
                                                     : *reinterpret_cast<const float*>(answer);
  constexpr double kRounding = 1 + double{std::numeric_limits<float>::epsilon()};
  return std::max<int64_t>(1, static_cast<int64_t>(std::floor(size * kRounding)));
}

int threads_for(int64_t count, int64_t rows, int64_t columns) {
  const double elements = static_cast<double>(rows) * static_cast<double>(columns);
  if (count < 2 || elements > kLargestSharedMatrix) return 1;
  const double cycles = kCallCycles + elements * static_cast<double>(std::min(rows, columns));
  return runtime::threads_for(static_cast<double>(count) * cycles,
                              std::min(runtime::thread_count(), kMostThreads));
}

void* load_library() {
  const char* chosen = std::getenv("PLIANT_LAPACK");
  const char* path = chosen != nullptr && *chosen != '\0' ? chosen : "liblapack.so.3";
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorKind::File, "cannot load LAPACK ({}): install it, or name it in PLIANT_LAPACK",
         dlerror());
  }
  return library;
}

}  // namespace

Routine system_routine(std::string_view name) {
  static void* const kLibrary = load_library();
  // The second is how the OpenBLAS in SciPy's wheels spells it.
  for (const std::string_view prefix : {"", "scipy_"}) {
    if (void* routine = dlsym(kLibrary, fmt::format("{}{}_", prefix, name).c_str())) return routine;
  }
  fail(ErrorKind::Unsupported, "the LAPACK library has no `{}`", name);
}

BatchedRoutine::BatchedRoutine(Routine routine, DType dtype, int64_t count, int64_t rows,
                               int64_t columns)
    : routine_(routine),
      dtype_(dtype),
      threads_(threads_for(count, rows, columns)),
      skipped_(count) {}

std::byte* BatchedRoutine::allocate(int64_t bytes) {
  std::byte* data = memory_.emplace_back(runtime::allocate(bytes, runtime::Lifetime::Call)).get();
  if (data == nullptr) fail(ErrorKind::Memory, "cannot allocate {} bytes of workspace", bytes);
  return data;
}

Stack BatchedRoutine::scratch(DType dtype, int64_t elements) {
  const int64_t bytes = runtime::round_up(elements * byte_width(dtype), runtime::kAlignment);
  return {allocate(bytes * threads_), 0, bytes};
}

Stack BatchedRoutine::temporary(DType dtype, int64_t elements) {
  return {allocate(std::max<int64_t>(count() * elements, 1) * byte_width(dtype)),
          elements * byte_width(dtype)};
}

void BatchedRoutine::run(std::initializer_list<Argument> arguments) {
  if (count() == 0) return;
  std::array<Stack, kMaxWords> places{};
  std::array<int32_t, kMaxWords> numbers{};
  std::array<char, kMaxWords> letters{};
  std::optional<size_t> workspace;
  size_t used = 0;
  const auto add = [&](auto& values, auto value) {
    values.at(used) = value;
    places[used] = {reinterpret_cast<std::byte*>(&values[used]), 0};
    ++used;
  };
  for (const Argument& argument : arguments) {
    std::visit(Overloaded{
                   [](std::monostate) {},
                   [&](char letter) { add(letters, letter); },
                   [&](int64_t number) { add(numbers, narrowed(number)); },
                   [&](Stack stack) { places.at(used++) = stack; },
                   [&](Workspace) {
                     workspace = used;
                     places.at(used++) = scratch(dtype_, 1);
                     add(numbers, -1);
                   },
               },
               argument);
  }

  const auto run_one = [&](int64_t index, int thread) {
    Words words;
    words.fill(1);  // After the arguments comes the length of each string.
    for (size_t i = 0; i < used; ++i)
      words[i] = reinterpret_cast<uintptr_t>(places[i][index] + thread * places[i].thread_stride);
    call(routine_, words, std::make_index_sequence<kMaxWords>());
  };
  const int64_t first = std::ranges::find(skipped_, false) - skipped_.begin();
  if (workspace && first < count()) {
    run_one(first, 0);
    const int64_t size = asked_size(places[*workspace].data, dtype_);
    numbers[*workspace + 1] = narrowed(size);
    places[*workspace] = scratch(dtype_, size);
  }
  const runtime::Cut parts(count(), threads_ == 1 ? 1 : kPartsPerThread * threads_);
  runtime::parallel_for(parts.parts(), threads_, [&](int64_t part, int thread) {
    const auto [begin, size] = parts[part];
    for (int64_t index = begin; index < begin + size; ++index) {
      if (!skipped_[index]) run_one(index, thread);
    }
  });
}

}  // namespace pliant::library
