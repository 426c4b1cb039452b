// Where a call's arrays are, when it waits, and what it does between its kernels.

#include <gmock/gmock.h>

#include <thread>

#include "library/targets.h"
#include "runtime/device.h"
#include "runtime/observer.h"
#include "tests/cuda/harness.h"
#include "tests/runtime/sketch.h"

namespace pliant::runtime {
namespace {

using test::compile_for_gpu;
using testing::ElementsAre;
using testing::HasSubstr;

const Device& gpu() { return device_for(DeviceKind::Cuda); }

Tensor ints(const std::vector<int32_t>& values) {
  return tensor_of(DType::I32, {std::ssize(values)}, values);
}

Tensor scalar(int32_t value) { return tensor_of<int32_t>(DType::I32, {}, {value}); }

/// Only the emulator can tell, so on a real GPU this just does the action.
void expect_waits(int waits, const std::function<void()>& action) {
  if (!test::is_emulated()) return action();
  test::take_counters();
  action();
  EXPECT_EQ(test::take_counters().waits, waits);
}

constexpr std::string_view kSumAndProduct = R"(
  func @f(%x: i32[n], %y: i32[n]) {
    %sum = add %x, %y
    %product = mul %x, %y
    return %sum, %product
  })";

TEST(Arrays, MayBeInEitherMemory) {
  const Executable f(compile_for_gpu(kSumAndProduct));
  // The longest results do not all fit into the pinned memory that small ones pass through.
  for (const size_t n : {0, 3, 140'000}) {
    const Tensor x = ints(std::vector(n, 2)), y = ints(std::vector(n, 5));
    const Tensor sum = ints(std::vector(n, 7)), product = ints(std::vector(n, 10));
    EXPECT_THAT(f.run(std::vector{x, gpu().to_device(y)}), ElementsAre(sum, product));
    const std::vector kept = f.run(std::vector{x, y}, {}, {.keeps_results_on_device = true});
    EXPECT_EQ(kept[0].device, DeviceKind::Cuda);
    EXPECT_NE(kept[0].data, nullptr);
    EXPECT_EQ(gpu().to_host(kept[1]), product);
  }
}

TEST(Arrays, MayChangeOnTheHostOnceTheCallHasReturned) {
  const Executable f(compile_for_gpu(kSumAndProduct));
  const Tensor x = ints({1, 2});
  const std::vector kept = f.run(std::vector{x, x}, {}, {.keeps_results_on_device = true});
  x.elements<int32_t>()[0] = 100;
  EXPECT_EQ(gpu().to_host(kept[0]), ints({2, 4}));
}

TEST(Arrays, AreRefusedAtAnAddressThatKernelsWouldFaultOn) {
  const Executable f(compile_for_gpu(kSumAndProduct));
  const Tensor whole = gpu().to_device(ints({1, 2, 3}));
  const Tensor tail{DType::I32, {2}, borrowed(whole.data.get() + 4), DeviceKind::Cuda};
  EXPECT_THAT(error_of([&] { f.run(std::vector{ints({1, 2}), tail}); }),
              HasSubstr("`y` is on the GPU at an address that is not a multiple of 16"));
}

TEST(Arrays, ThatAreSizesAreReadOnTheHost) {
  const Executable range(compile_for_gpu(R"(
    func @f(%k: i32[] = k) {
      %range = iota i32 [k] axis=0
      return %range
    })"));
  for (const Tensor& k : {scalar(3), gpu().to_device(scalar(3))}) {
    EXPECT_TRUE(range.accepts({&k, 1}));
    EXPECT_THAT(range.run({&k, 1}), ElementsAre(ints({0, 1, 2})));
  }
}

TEST(Arrays, MayOverlapInACopy) {
  const Tensor x = gpu().to_device(ints({1, 2, 3, 4}));
  gpu().copy(x.data.get() + 4, x.data.get(), 12);
  EXPECT_EQ(gpu().to_host(x), ints({1, 1, 2, 3}));
  gpu().copy(x.data.get(), x.data.get() + 4, 12);
  EXPECT_EQ(gpu().to_host(x), ints({1, 2, 3, 3}));
}

TEST(Waits, AreNoneForResultsThatStayAndOneForAllThatDoNot) {
  const Executable f(compile_for_gpu(kSumAndProduct));
  const std::vector arguments = {ints({1, 2}), ints({3, 4})};
  const int64_t launches = gpu().queued_launches();
  expect_waits(0, [&] { f.run(arguments, {}, {.keeps_results_on_device = true}); });
  EXPECT_GT(gpu().queued_launches(), launches);
  expect_waits(1, [&] { f.run(arguments); });
  expect_waits(1, [&] { f.run(arguments, {}, {.check_interrupt = [] {}}); });
}

TEST(Waits, ForAnEventEndWithTheWork) {
  const Executable f(compile_for_gpu(kSumAndProduct));
  f.run(std::vector{ints({1}), ints({2})}, {}, {.keeps_results_on_device = true});
  const std::unique_ptr<const Event> event = gpu().record();
  if (test::is_emulated()) EXPECT_FALSE(event->is_done());
  event->wait();
  EXPECT_TRUE(event->is_done());
}

/// Reverses `x` and adds 1, as often as `bound` says. A reversal needs a double buffer.
std::string repeated_reversal(std::string_view bound) {
  return fmt::format(R"(
    func @f(%x: i32[n], %data: i32[]) {{
      %zero = constant i32 0
      %one = constant i32 1
      %ones = broadcast %one [n] axes=[]
      %n = size_value i32 n
      %long = constant i32 2000000000
      %last, %y = while %zero, %x (%i, %a) {{
        %more = lt %i, {}
        return %more
      }} (%i, %a) {{
        %next = add %i, %one
        %reversed = reverse %a axes=[0]
        %b = add %reversed, %ones
        return %next, %b
      }}
      return %last, %y
    }})",
                     bound);
}

TEST(Loops, WithATripCountNeverWait) {
  const std::string text = repeated_reversal("%n");
  EXPECT_TRUE(test::matches_on_gpu_at(text, {0, 1, 2, 5}));
  if (test::is_emulated()) EXPECT_EQ(test::count_call(text, {{"n", 5}}).waits, 0);
}

TEST(Loops, ThatDataEndsGiveTheRightValues) {
  const Executable f(compile_for_gpu(repeated_reversal("%data")));
  EXPECT_THAT(f.run(std::vector{ints({1, 5}), scalar(3)}), ElementsAre(scalar(3), ints({8, 4})));
  EXPECT_THAT(f.run(std::vector{ints({1, 5}), scalar(-1)}), ElementsAre(scalar(0), ints({1, 5})));
}

TEST(Loops, CanBeInterrupted) {
  Sketch s{{.target = Target::native(Isa::Sm80)}};
  const Address x = s.argument("x", DType::I32, {"n"}), y = s.result(DType::I32, {"1"});
  const Step copy = s.copy(x, y, "4");
  s.program.steps = {{While{.predicate = x, .body = {copy}}, ""}};
  const Executable endless(s.program);
  std::get<While>(s.program.steps[0].action).trip_count = s.size("1000000000000*n");
  const Executable counted(s.program);
  const CallContext context = {.check_interrupt = [] { throw library::Interrupted(); }};
  const Tensor yes = ints({1}), no = ints({0});
  EXPECT_THROW(endless.run({&yes, 1}, {}, context), library::Interrupted);
  EXPECT_THROW(counted.run({&yes, 1}, {}, context), library::Interrupted);
  EXPECT_EQ(gpu().to_host(gpu().to_device(no)), no);
}

std::string negation(std::string_view aliasing) {
  return fmt::format("func @f(%x: i32[n] {}) {{\n %y = neg %x\n return %y\n }}", aliasing);
}

TEST(Donation, OverwritesOnlyWhatTheCallerAllowsInEitherMemory) {
  const Executable f(compile_for_gpu(negation("donated=0")));
  for (const Tensor& x : {ints({1, 2}), gpu().to_device(ints({1, 2}))}) {
    CallContext context = {.keeps_results_on_device = x.device == DeviceKind::Cuda};
    EXPECT_EQ(gpu().to_host(f.run({&x, 1}, {}, context)[0]), ints({-1, -2}));
    EXPECT_EQ(gpu().to_host(x), ints({1, 2}));
    context.donated = {true};
    EXPECT_EQ(f.run({&x, 1}, {}, context)[0].data, x.data);
    EXPECT_EQ(gpu().to_host(x), ints({-1, -2}));
  }
}

TEST(Donation, GivesAResultInTheOtherMemory) {
  const Executable f(compile_for_gpu(negation("donated=0")));
  for (const Tensor& x : {ints({1, 2}), gpu().to_device(ints({1, 2}))}) {
    const bool is_on_host = x.device == DeviceKind::Cpu;
    const Tensor y =
        f.run({&x, 1}, {}, {.donated = {true}, .keeps_results_on_device = is_on_host})[0];
    EXPECT_NE(y.device, x.device);
    EXPECT_EQ(gpu().to_host(y), ints({-1, -2}));
  }
}

TEST(Donation, IsClaimedOnceWithNoOwnerAdded) {
  const Executable f(compile_for_gpu(R"(
    func @f(%x: i32[n] donated=0, %y: i32[n]) {
      %sum = add %x, %y
      return %sum
    })"));
  const std::vector arguments = {gpu().to_device(ints({1, 2})), ints({10, 20})};
  std::vector<int64_t> owners;
  const auto claim = [&] {
    owners.push_back(arguments[0].data.use_count());
    return std::vector<std::shared_ptr<std::byte>>{arguments[0].data, nullptr};
  };
  const Tensor sum = f.run(arguments, {}, {.claim = claim, .keeps_results_on_device = true})[0];
  EXPECT_THAT(owners, ElementsAre(1));
  EXPECT_EQ(sum.data, arguments[0].data);
  EXPECT_EQ(gpu().to_host(sum), ints({11, 22}));
}

TEST(Donation, UpdatesAnArgumentInPlaceInEitherMemory) {
  const Executable f(compile_for_gpu(negation("updated=0")));
  for (const bool keeps_results : {false, true}) {
    for (const Tensor& x : {ints({1, 2}), gpu().to_device(ints({1, 2}))}) {
      EXPECT_THAT(error_of([&] { f.run({&x, 1}); }), HasSubstr("`x` is updated in place"));
      f.run({&x, 1}, {}, {.donated = {true}, .keeps_results_on_device = keeps_results});
      EXPECT_EQ(gpu().to_host(x), ints({-1, -2}));
    }
  }
}

TEST(Donation, SharesAnArgumentThatIsReturned) {
  const Executable f(compile_for_gpu("func @f(%x: i32[n] shared=0) {\n return %x\n }"));
  const Tensor x = ints({1, 2}), on_gpu = gpu().to_device(x);
  const Tensor lent = Tensor::borrow(DType::I32, {2}, x.data.get());
  expect_waits(0, [&] { EXPECT_EQ(f.run({&x, 1})[0].data, x.data); });
  EXPECT_EQ(f.run({&on_gpu, 1}, {}, {.keeps_results_on_device = true})[0].data, on_gpu.data);
  EXPECT_THAT(f.run({&on_gpu, 1}), ElementsAre(x));
  EXPECT_THAT(f.run({&lent, 1}), ElementsAre(x));
}

/// Its one target adds its second operand to its first result, which holds the first operand, and
/// gives the length of those as its second result.
class AccumulatingHost : public library::Host {
 public:
  bool has_target(std::string_view target) const override { return target == "accumulate"; }
  Handler make_handler(const CustomCall& /*call*/) const override {
    return [](std::span<const Tensor> operands, std::span<const Tensor> results, MemorySource&) {
      if (operands[0].element_count() == 1) fail("it needs more");
      for (int64_t i = 0; i < operands[1].element_count(); ++i)
        results[0].elements<int32_t>()[i] += operands[1].elements<int32_t>()[i];
      results[1].elements<int32_t>()[0] = static_cast<int32_t>(operands[0].element_count());
    };
  }
  void* find_lapack_routine(std::string_view /*name*/) const override { return nullptr; }
  bool is_interrupted() const override { return false; }
  bool keep_if_interrupt(const std::exception_ptr& /*error*/) const override { return false; }
};

TEST(CustomCalls, RunOnTheHostBetweenKernels) {
  static const AccumulatingHost host;
  library::set_host(&host);
  const Executable f(compile_for_gpu(R"(
    func @f(%x: i32[n]) {
      %squares = mul %x, %x
      %sums, %length = custom_call %squares, %x "accumulate" results=(i32[n], i32[]) aliases=[0, -1]
      %y = neg %sums
      return %y, %length
    })"));
  const Tensor x = ints({1, 2, 3}), empty = ints({}), single = ints({1});
  EXPECT_THAT(error_of([&] { f.run({&single, 1}); }), HasSubstr("at line 4: it needs more"));
  EXPECT_THAT(test::run_separately(f, {&x, 1}), ElementsAre(ints({-2, -6, -12}), scalar(3)));
  EXPECT_THAT(test::run_separately(f, {&empty, 1}), ElementsAre(empty, scalar(0)));
  expect_waits(1, [&] { f.run({&x, 1}, {}, {.keeps_results_on_device = true}); });
}

TEST(Observers, GetTheTimeOfEachStep) {
  struct Log : Observer {
    void record(const Timing& timing, std::span<const int64_t> /*sizes*/) override {
      EXPECT_GT(timing.end, timing.start);
      steps.push_back(timing.step);
    }

    std::vector<const Step*> steps;
  } log;
  const Executable f(compile_for_gpu(negation("")));
  const Tensor x = ints({1, 2});
  EXPECT_THAT(f.run({&x, 1}, {}, {.observer = &log}), ElementsAre(ints({-1, -2})));
  EXPECT_THAT(log.steps, ElementsAre(f.program().steps.data()));
}

TEST(Threads, MayCallAtOnceAndFreeEachOthersResults) {
  const Executable f(compile_for_gpu(R"(
    func @f(%x: i32[3]) {
      %w = constant i32[3] [1, 10, 100]
      %y = mul %x, %w
      return %y
    })"));
  std::vector<Tensor> kept(4);
  std::vector<std::jthread> threads;
  for (int32_t i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      const Tensor x = ints({i, i, i});
      for (int round = 0; round < 20; ++round)
        EXPECT_THAT(f.run({&x, 1}), ElementsAre(ints({i, 10 * i, 100 * i})));
      kept[i] = f.run({&x, 1}, {}, {.keeps_results_on_device = true})[0];
    });
  }
  threads.clear();
  std::jthread([&] { kept.resize(2); }).join();
  EXPECT_EQ(gpu().to_host(kept[1]), ints({1, 10, 100}));
}

}  // namespace
}  // namespace pliant::runtime
