// A second device, as small as can be, whose addresses fault if the host follows them.

#include "runtime/device.h"

#include <gmock/gmock.h>

#include <cstring>

#include "runtime/step_runner.h"
#include "tests/runtime/sketch.h"

namespace pliant::runtime {
namespace {

/// Turns a host address into the device's, which is never mapped, or back.
template <class T = std::byte>
T* flipped(const void* address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(address) ^ uintptr_t{1} << 54);
}

class DistantMemory : public MemorySource {
 public:
  std::shared_ptr<std::byte> result(size_t /*index*/, int64_t bytes) override {
    return temporary(bytes);
  }
  std::shared_ptr<std::byte> temporary(int64_t bytes) override {
    std::shared_ptr<std::byte> block = MemorySource::temporary(bytes);
    return {block, flipped(block.get())};
  }
};

/// Its only kernel stores `buffers[1] - 1` in `buffers[0]`, as i32s.
struct DistantExecutor {
  explicit DistantExecutor(const Frame& frame) : call_frame(frame) {}

  const Frame& frame() const { return call_frame; }
  bool launch(const Node& node) const {
    const std::vector<Address>& buffers = std::get<Launch>(node.step->action).buffers;
    *flipped<int32_t>(frame().at(buffers[0])) = *flipped<int32_t>(frame().at(buffers[1])) - 1;
    return false;
  }
  static void run(const auto& /*dispatch*/) { FAIL(); }
  static bool try_run(const auto&... /*step*/) { return false; }
  static void copy(std::byte* to, const std::byte* from, int64_t bytes) {
    std::memmove(flipped(to), flipped(from), bytes);
  }
  static void read(void* to, const std::byte* from, int64_t bytes) {
    std::memcpy(to, flipped(from), bytes);
  }
  static void call_host(const HostCall& /*call*/) { FAIL(); }
  static void finish(Observer::Timing& /*timing*/) {}

  Frame call_frame;
};

struct DistantProgram : LoadedProgram {
  explicit DistantProgram(const Program& program) : prepared(program) {}

  std::span<const Tensor> constants() const override { return {}; }
  Table<int64_t> arena_parts(std::span<const int64_t> sizes,
                             std::pmr::memory_resource* tables) const override {
    return prepared.slot_bytes(sizes, 0, tables);
  }
  void run(Call& call) const override {
    Table<int64_t> parts = arena_parts(call.sizes(), call.memory().tables());
    const Frame frame = call.allocate(parts);
    StepRunner<DistantExecutor>(call, call.epoch_memory(), nullptr, frame)
        .run(prepared.sequence.nodes);
  }

  /// Copies the i32s of one argument to the device, and those of one result back.
  std::vector<int32_t> operator()(std::vector<int32_t> values) const {
    const Tensor argument{DType::I32, {std::ssize(values)}, borrowed(flipped(values.data()))};
    Tensor result;
    DistantMemory memory;
    const CallContext context;
    Call call(prepared, *this, {&argument, 1}, {&result, 1}, memory, context);
    run(call);
    call.finish();
    const auto* first = flipped<int32_t>(result.data.get());
    return {first, first + result.element_count()};
  }

  PreparedProgram prepared;
};

Step decrement(Address to, Address from) { return {Launch{.buffers = {to, from}}, ""}; }

TEST(AnotherDevice, RunsALoopWithDoubleBuffers) {
  Sketch s;
  const Address x = s.argument("x", DType::I32, {"2"});
  const Address y = s.result(DType::I32, {"1"});
  const Address left = s.temporary("4"), next = s.temporary("4");
  const While loop{.predicate = left,
                   .body = {decrement(left, left), decrement(next, y)},
                   .double_buffers = {{y.buffer, next.buffer}}};
  s.program.steps = {s.copy(x, left, "4"), s.copy({x.buffer, s.size("4")}, y, "4"), {loop, ""}};
  const DistantProgram subtract(s.program);
  for (const int32_t count : {0, 1, 2, 7})
    EXPECT_THAT(subtract({count, 50}), testing::ElementsAre(50 - count));
}

TEST(AnotherDevice, ReadsIndicesSizesAndAssertions) {
  Sketch s;
  const Address x = s.argument("x", DType::I32, {"n"});
  const auto element = [&](int i) { return Address{x.buffer, s.size(std::to_string(4 * i))}; };
  const shape::Size count = shape::data_symbol(1);
  s.program.signature.results = {{DType::I32, {count}}};
  const Address y = s.buffer(Buffer::Kind::Result, 0, 4 * count);
  const std::string bytes = to_string(4 * count);
  s.program.steps = {
      {Assert{{element(0), element(1)}, "nothing to take"}, ""},
      {DefineSize{s.size(to_string(count)), DType::I32, element(0)}, ""},
      {Case{element(1), {{s.copy(element(2), y, bytes)}, {s.copy(element(3), y, bytes)}}}, ""}};
  const DistantProgram take(s.program);
  EXPECT_THAT(take({2, 0, 10, 11, 12}), testing::ElementsAre(10, 11));
  EXPECT_THAT(take({1, -1, 10, 11, 12}), testing::ElementsAre(11));
  EXPECT_THAT(error_of([&] { take({0, 7}); }), testing::HasSubstr("nothing to take (7)"));
}

}  // namespace
}  // namespace pliant::runtime
