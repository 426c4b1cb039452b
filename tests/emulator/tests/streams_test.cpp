// When the work of a stream runs, and what happens if a wait is missing.
#include <future>

#include "tests/fixture.h"

namespace emulator::test {
namespace {

using testing::Each;

class Streams : public OnDevice {
 protected:
  Streams() {
    check(cuMemAllocHost(reinterpret_cast<void**>(&pinned), sizeof *pinned));
    *pinned = 0;
  }

  /// Sets each of 64 words of `to` to one more than that of `from`.
  void increment(CUstream stream, CUdeviceptr from, CUdeviceptr to) const {
    check(launch(function, {1, 64, 0, stream}, from, to));
  }

  /// Has a stream set the pinned word to 7.
  void signal(CUstream stream) const {
    check(cuMemsetD32Async(reinterpret_cast<CUdeviceptr>(pinned), 7, 1, stream));
  }

  static testing::AssertionResult races(const std::string& pattern) {
    return fails(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED,
                 "a wait between streams is missing: " + pattern);
  }

  CUfunction function = kernel_of(load(module_with(R"(
    mad.wide.u32 x0, tid, 4, in;
    ld.global.u32 r0, [x0];
    add.u32 r0, r0, 1;
    st.global.u32 [mine], r0;)")));
  CUstream first = new_stream(), second = new_stream();
  Array<int> a{std::vector(64, 10)}, b{64}, c{64};
  int* pinned = nullptr;
};

TEST_F(Streams, RunOnlyWhenTheyAreWaitedFor) {
  signal(first);
  CUevent event = record_event(first);
  check(cuMemcpyDtoHAsync(pinned, a.address, sizeof *pinned, first));
  check(cuStreamSynchronize(second));
  EXPECT_EQ(*pinned, 0);
  check(cuEventSynchronize(event));
  EXPECT_EQ(*pinned, 7);
  check(cuStreamSynchronize(first));
  EXPECT_EQ(*pinned, 10);
}

TEST_F(Streams, AreOrderedByAnEvent) {
  increment(first, a.address, b.address);
  CUevent event = record_event(first);
  check(cuStreamWaitEvent(second, event, 0));
  check(cuEventDestroy(event));
  check(cuStreamDestroy(first));
  increment(second, b.address, c.address);
  check(cuStreamSynchronize(second));
  EXPECT_THAT(c.read(), Each(12));
}

TEST_F(Streams, AreOrderedByAWaitOfTheHost) {
  signal(new_stream());
  increment(first, a.address, b.address);
  check(cuStreamSynchronize(first));
  increment(second, b.address, c.address);
  check(cuCtxSynchronize());
  EXPECT_THAT(c.read(), Each(12));
}

TEST_F(Streams, RaceWithoutAWait) {
  increment(first, a.address, b.address);
  increment(second, b.address, c.address);
  check(cuStreamSynchronize(second));
  EXPECT_THAT(c.read(), Each(0));
  EXPECT_TRUE(races("kernel `test` and kernel `test` race for " + fmt::format("{:#x}", b.address)));
}

TEST_F(Streams, RaceIfTheEventWasRecordedTooEarly) {
  check(cuStreamWaitEvent(second, record_event(first), 0));
  increment(first, a.address, b.address);
  check(cuMemcpyDtoDAsync(a.address + 252, c.address, 4, second));
  EXPECT_TRUE(races("a copy and kernel `test`"));
}

TEST_F(Streams, MayShareWhatTheyReadAndWriteBesideEachOther) {
  const Array<int> both(128);
  increment(first, a.address, both.address);
  increment(second, a.address, both.address + 256);
  check(cuCtxSynchronize());
  EXPECT_THAT(both.read(), Each(11));
}

TEST_F(Streams, WaitForTheDefaultStreamOnlyIfTheyBlock) {
  increment(nullptr, a.address, b.address);
  increment(new_stream(CU_STREAM_DEFAULT), b.address, c.address);
  EXPECT_THAT(c.read(), Each(12));
  increment(nullptr, a.address, b.address);
  increment(first, b.address, c.address);
  EXPECT_TRUE(races("kernel"));
}

TEST_F(Streams, RaceWithAnUploadThatHasReturnedButNotLanded) {
  const int value = 1;
  check(cuMemcpyHtoD(a.address, &value, sizeof value));
  increment(first, a.address, b.address);
  EXPECT_TRUE(races("kernel `test` and a copy"));
}

TEST_F(Streams, ReadPageableMemoryAtOnceAndPinnedMemoryLate) {
  int pageable = *pinned = 1;
  check(cuMemcpyHtoDAsync(b.address, &pageable, 4, first));
  check(cuMemcpyHtoDAsync(b.address + 4, pinned, 4, first));
  pageable = *pinned = 2;
  int results[2] = {};
  check(cuMemcpyDtoHAsync(results, b.address, sizeof results, first));
  EXPECT_THAT(results, testing::ElementsAre(1, 2));
}

TEST_F(Streams, AllocateAndFreeInOrder) {
  CUdeviceptr between = 0;
  check(cuMemAllocAsync(&between, 256, first));
  increment(first, a.address, between);
  increment(first, between, c.address);
  check(cuMemFreeAsync(between, first));
  check(cuStreamSynchronize(first));
  EXPECT_THAT(c.read(), Each(12));
}

TEST_F(Streams, CannotUseMemoryAfterItsFree) {
  check(cuMemFreeAsync(b.address, first));
  increment(first, a.address, b.address);
  EXPECT_TRUE(fails(cuStreamSynchronize(first), CUDA_ERROR_ILLEGAL_ADDRESS, "has been freed"));
}

TEST_F(Streams, CannotUseMemoryBeforeAnotherAllocatesIt) {
  CUdeviceptr late = 0;
  check(cuMemAllocAsync(&late, 256, first));
  increment(second, a.address, late);
  EXPECT_TRUE(
      fails(cuStreamSynchronize(second), CUDA_ERROR_ILLEGAL_ADDRESS, "is not allocated yet"));
}

TEST_F(Streams, RaceWithAFreeOnAnother) {
  increment(first, a.address, b.address);
  check(cuMemFreeAsync(a.address, second));
  EXPECT_TRUE(races("a free and kernel `test`"));
}

TEST_F(Streams, AreNotReadyAtTheFirstQueryButThenAdvance) {
  signal(first);
  CUevent event = record_event(first);
  EXPECT_EQ(cuEventQuery(event), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(cuStreamQuery(first), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(*pinned, 0);
  EXPECT_EQ(cuEventQuery(event), CUDA_SUCCESS);
  EXPECT_EQ(*pinned, 7);
  EXPECT_EQ(cuStreamQuery(first), CUDA_SUCCESS);
}

TEST_F(Streams, TimeTheirEvents) {
  CUevent start = nullptr, end = nullptr;
  float milliseconds = -1;
  for (CUevent* event : {&start, &end}) {
    check(cuEventCreate(event, CU_EVENT_DEFAULT));
    check(cuEventRecord(*event, first));
    increment(first, a.address, b.address);
  }
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_NOT_READY);
  check(cuEventSynchronize(end));
  check(cuEventElapsedTime(&milliseconds, start, end));
  EXPECT_GT(milliseconds, 0);
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, record_event(first)),
            CUDA_ERROR_INVALID_HANDLE);
}

template <class Function>
void launch_on_host(CUstream stream, Function& function) {
  check(cuLaunchHostFunc(stream, [](void* data) { (*static_cast<Function*>(data))(); }, &function));
}

TEST_F(Streams, RunAHostFunctionThatNobodyWaitsFor) {
  std::promise<std::pair<int, CUresult>> seen;
  auto look = [&] { seen.set_value({*pinned, cuStreamQuery(second)}); };
  signal(first);
  launch_on_host(first, look);
  EXPECT_THAT(seen.get_future().get(), testing::Pair(7, CUDA_ERROR_NOT_PERMITTED));
  check(cuStreamSynchronize(first));
}

TEST_F(Streams, TakeAHostFunctionFromAThreadWithoutAContext) {
  bool has_run = false;
  auto note = [&] { has_run = true; };
  std::thread([&] { launch_on_host(first, note); }).join();
  check(cuStreamSynchronize(first));
  EXPECT_TRUE(has_run);
}

TEST_F(Streams, StandStillBehindAHostFunctionWhileOthersGoOn) {
  std::promise<void> gate;
  auto block = [opened = gate.get_future()] { opened.wait(); };
  launch_on_host(first, block);
  signal(first);
  increment(second, a.address, b.address);
  check(cuStreamSynchronize(second));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(cuStreamQuery(first), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(*pinned, 0);
  gate.set_value();
  check(cuStreamSynchronize(first));
  EXPECT_EQ(*pinned, 7);
}

TEST_F(Streams, SkipAHostFunctionAfterAFault) {
  std::promise<void> gate;
  auto block = [opened = gate.get_future()] { opened.wait(); };
  auto complain = [] { ADD_FAILURE(); };
  launch_on_host(first, block);
  increment(first, 0, 0);
  launch_on_host(first, complain);
  gate.set_value();
  EXPECT_EQ(cuStreamSynchronize(first), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Streams, ServeSeveralThreads) {
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  const auto count_up = [&] {
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT);
    check(cuCtxSetCurrent(context));
    CUstream stream = new_stream();
    const Array<int> own(std::vector(64, 0));
    auto nothing = [] {};
    for (int i = 0; i < 50; ++i) {
      increment(stream, own.address, own.address);
      launch_on_host(stream, nothing);
    }
    check(cuStreamSynchronize(stream));
    return own.read();
  };
  std::future<std::vector<int>> results[4];
  for (auto& result : results) result = std::async(std::launch::async, count_up);
  for (auto& result : results) EXPECT_THAT(result.get(), Each(50));
}

}  // namespace
}  // namespace emulator::test
