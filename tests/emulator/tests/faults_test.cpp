// Faults that are planted in kernels. Each must be found and named, and its twin must pass.
#include <cstring>
#include <sstream>

#include "tests/fixture.h"

namespace emulator::test {
namespace {

constexpr CUresult kIllegal = CUDA_ERROR_ILLEGAL_ADDRESS;

/// Two kernels that differ where their body has a `#`.
struct Twins {
  std::string right, wrong;
  /// A regular expression for the message.
  std::string cause;
  CUresult code = CUDA_ERROR_LAUNCH_FAILED;
  Shape shape = {1, 64};
};

/// Both arrays of a kernel have 64 words, and so has the shared array `tile`. The register r2 has
/// the address of that, and r1 the address of the thread's word in it.
class PlantedFault : public OnDevice {
 protected:
  static void expect_found(const std::string& body, const Twins& twins) {
    check(run(module_of(body, twins.right), twins.shape));
    const std::string ptx = module_of(body, twins.wrong);
    const CUresult result = run(ptx, twins.shape);
    ASSERT_TRUE(fails(result, twins.code, twins.cause));
    expect_true_quotation(describe(result), ptx);
  }

 private:
  static std::string module_of(std::string body, const std::string& choice) {
    body.replace(body.find('#'), 1, choice);
    return module_with("mov.u32 r2, tile; mad.lo.u32 r1, tid, 4, r2;" + body,
                       ".shared .align 16 .b32 tile[64]; .extern .shared .align 16 .b8 dynamic[];");
  }

  static CUresult run(const std::string& ptx, Shape shape) {
    check(launch(kernel_of(load(ptx)), shape, Array<uint32_t>(64), Array<uint32_t>(64)));
    return cuCtxSynchronize();
  }

  /// A message quotes an instruction, which must stand on the line that it names.
  static void expect_true_quotation(const std::string& message, const std::string& ptx) {
    const std::string lead = "kernel `test`, line ";
    ASSERT_THAT(message, testing::HasSubstr(lead));
    std::istringstream place(message.substr(message.find(lead) + lead.size())), lines(ptx);
    int number = 0;
    std::string instruction, line;
    std::getline((place >> number).ignore(std::strlen(" (`")), instruction, '`');
    while (number-- > 0) std::getline(lines, line);
    EXPECT_THAT(line, testing::HasSubstr(instruction + ";")) << message;
  }
};

// Addresses.

TEST_F(PlantedFault, Overrun) {
  const std::string body = R"(
    st.global.b32 [mine+#], tid;)";
  expect_found(body, {.right = "0",
                      .wrong = "4",
                      .cause = R"(thread \(63, 0, 0\) of block \(0, 0, 0\): out of bounds: 4 )"
                               R"(bytes at offset 256 of an allocation of 256)",
                      .code = kIllegal});
}

TEST_F(PlantedFault, Underrun) {
  const std::string body = R"(
    ld.b32 r0, [mine+#];)";
  expect_found(body, {.right = "0",
                      .wrong = "-4",
                      .cause = "4 bytes at offset -4 of an allocation",
                      .code = kIllegal});
}

TEST_F(PlantedFault, NullPointer) {
  const std::string body = R"(
    mov.b64 x0, #;
    ld.global.b32 r0, [x0];)";
  expect_found(body,
               {.right = "in", .wrong = "0", .cause = "0x0 is a null pointer", .code = kIllegal});
}

TEST_F(PlantedFault, TruncatedPointer) {
  const std::string body = R"(
    and.b64 x0, in, #;
    ld.global.b32 r0, [x0];)";
  expect_found(body, {.right = "-1",
                      .wrong = "0xffffffff",
                      .cause = "is truncated or of another state space",
                      .code = kIllegal});
}

TEST_F(PlantedFault, MisalignedVector) {
  const std::string body = R"(
    ld.global.v4.b32 {r3, r4, r5, r6}, [in+#];)";
  expect_found(body, {.right = "16",
                      .wrong = "8",
                      .cause = "is not a multiple of 16",
                      .code = CUDA_ERROR_MISALIGNED_ADDRESS});
}

TEST_F(PlantedFault, UnderalignedVariable) {
  const std::string body = R"(
    .shared .align # .b8 v[16];
    ld.shared.v2.b32 {r3, r4}, [v];)";
  expect_found(body, {.right = "8",
                      .wrong = "4",
                      .cause = "is not a multiple of 8",
                      .code = CUDA_ERROR_MISALIGNED_ADDRESS});
}

TEST_F(PlantedFault, OverrunIntoTheNextSharedArray) {
  const std::string body = R"(
    .shared .b32 next[64];
    st.shared.b32 [r1+#], tid;)";
  expect_found(body, {.right = "0",
                      .wrong = "4",
                      .cause = "offset 256 of `tile`, which has 256 bytes",
                      .code = kIllegal});
}

TEST_F(PlantedFault, OverrunOfDynamicSharedMemory) {
  const std::string body = R"(
    ld.shared.b32 r0, [dynamic+#];)";
  expect_found(body, {.right = "96",
                      .wrong = "100",
                      .cause = "offset 100 of `dynamic`, which has 100 bytes",
                      .code = kIllegal,
                      .shape = {1, 1, 100}});
}

TEST_F(PlantedFault, OverrunOfLocalMemory) {
  const std::string body = R"(
    .local .b32 v[#];
    mov.u64 x0, v;
    mad.wide.u32 x0, tid, 4, x0;
    st.local.b32 [x0], tid;)";
  expect_found(body,
               {.right = "64", .wrong = "63", .cause = "offset 252 of `v`", .code = kIllegal});
}

TEST_F(PlantedFault, SharedAddressTakenForGeneric) {
  const std::string body = R"(
    mov.u64 x0, tile;
    #
    ld.b32 r0, [x0];)";
  expect_found(body, {.right = "cvta.shared.u64 x0, x0;",
                      .wrong = "",
                      .cause = "is truncated or of another state space",
                      .code = kIllegal});
}

TEST_F(PlantedFault, AtomicOnLocalMemory) {
  const std::string body = R"(
    .local .b32 v;
    #
    atom.add.u32 r0, [x0], 1;)";
  expect_found(body, {.right = "mov.b64 x0, out;",
                      .wrong = "cvta.local.u64 x0, v;",
                      .cause = "local memory has no atomic",
                      .code = CUDA_ERROR_INVALID_ADDRESS_SPACE});
}

// Races.

TEST_F(PlantedFault, NoBarrierBeforeARead) {
  const std::string body = R"(
    st.shared.b32 [r1], tid;
    #
    ld.shared.b32 r0, [tile+4];)";
  expect_found(body, {.right = "bar.sync 0;",
                      .wrong = "",
                      .cause = R"(thread \(0, 0, 0\).*race in shared memory with the write on )"
                               R"(line 16 by thread \(1, 0, 0\))"});
}

TEST_F(PlantedFault, NoBarrierBeforeAWrite) {
  const std::string body = R"(
    ld.shared.b32 r0, [tile+252];
    #
    st.shared.b32 [r1], tid;)";
  expect_found(body, {.right = "bar.sync 0;",
                      .wrong = "",
                      .cause = R"(thread \(63, 0, 0\).*race in shared memory with the read)"});
}

TEST_F(PlantedFault, WarpBarrierBetweenWarps) {
  const std::string body = R"(
    ld.shared.b32 r0, [tile+252];
    #
    st.shared.b32 [r1], tid;)";
  expect_found(body, {.right = "bar.sync 0;",
                      .wrong = "bar.warp.sync -1;",
                      .cause = "race in shared memory with the read"});
}

TEST_F(PlantedFault, ShuffleInPlaceOfAWarpBarrier) {
  const std::string body = R"(
    st.shared.b32 [r1], tid;
    #
    ld.shared.b32 r0, [tile];)";
  expect_found(body, {.right = "bar.warp.sync -1;",
                      .wrong = "shfl.sync.idx.b32 r0, tid, 0, 31, -1;",
                      .cause = "race in shared memory",
                      .shape = {1, 32}});
}

TEST_F(PlantedFault, WarpBarrierOfAnotherTeam) {
  const std::string body = R"(
    and.b32 r7, tid, 24;
    shl.b32 r7, 0xff, r7;
    st.shared.b32 [r1], tid;
    bar.warp.sync r7;
    xor.b32 r3, tid, #;
    mad.lo.u32 r3, r3, 4, r2;
    ld.shared.b32 r0, [r3];)";
  expect_found(body, {.right = "7", .wrong = "8", .cause = "race in shared memory"});
}

TEST_F(PlantedFault, BrokenChainOfWarpBarriers) {
  const std::string body = R"(
    setp.ne.u32 p0, tid, 2;
    setp.ne.u32 p1, tid, 0;
    @!p1 st.shared.b32 [tile], 1;
    #
    @p1 bar.warp.sync 6;
    @!p0 ld.shared.b32 r0, [tile];)";
  expect_found(body, {.right = "@p0 bar.warp.sync 3;",
                      .wrong = "",
                      .cause = "race in shared memory",
                      .shape = {1, 3}});
}

TEST_F(PlantedFault, TwoWritesOfOneWord) {
  const std::string body = R"(
    st.global.b32 [#], 1;)";
  expect_found(body,
               {.right = "mine", .wrong = "out", .cause = "race in global memory with the write"});
}

TEST_F(PlantedFault, WordOverNeighboursBytes) {
  const std::string body = R"(
    cvt.u64.u32 x0, tid;
    add.u64 x0, x0, out;
    st.global.b8 [x0], tid;
    setp.eq.u32 p0, tid, 0;
    @p0 ld.global.# r0, [out];)";
  expect_found(
      body,
      {.right = "b8",
       .wrong = "b32",
       .cause = R"(race in global memory with the write on line [0-9]+ by thread \(1, 0, 0\))"});
}

TEST_F(PlantedFault, ByteWithinANeighboursWord) {
  const std::string body = R"(
    st.global.b32 [mine], tid;
    setp.eq.u32 p0, tid, 0;
    @p0 ld.global.b8 r0, [out+#];)";
  expect_found(body, {.right = "3", .wrong = "7", .cause = "race in global memory"});
}

TEST_F(PlantedFault, BarrierBetweenBlocks) {
  const std::string body = R"(
    mad.wide.u32 x0, block, 4, out;
    st.global.b32 [x0], 1;
    bar.sync 0;
    ld.global.b32 r0, [#];)";
  expect_found(body, {.right = "x0",
                      .wrong = "out+8",
                      .cause = R"(of block \(1, 0, 0\): a race in global memory with the write .* )"
                               R"(of block \(2, 0, 0\))",
                      .shape = {3, 1}});
}

TEST_F(PlantedFault, WriteOfWhatAnotherBlockRead) {
  const std::string body = R"(
    ld.global.b32 r0, [in];
    bar.sync 0;
    or.b32 r0, tid, block;
    setp.eq.u32 p0, r0, 0;
    @p0 st.global.b32 [#], 1;)";
  expect_found(body, {.right = "out",
                      .wrong = "in",
                      .cause = R"(race in global memory with the read .* of block \(1, 0, 0\))",
                      .shape = {2, 64}});
}

TEST_F(PlantedFault, PlainReadOfAnAtomicSum) {
  const std::string body = R"(
    red.global.add.u32 [out], 1;
    #
    ld.global.b32 r0, [out];)";
  expect_found(
      body, {.right = "bar.sync 0;", .wrong = "", .cause = "race in global memory with the write"});
}

TEST_F(PlantedFault, AtomicSumOfAPlainWrite) {
  const std::string body = R"(
    setp.eq.u32 p0, tid, 40;
    @p0 st.shared.b32 [tile], 0;
    #
    red.shared.add.u32 [tile], 1;)";
  expect_found(body, {.right = "bar.sync 0;", .wrong = "", .cause = "race in shared memory"});
}

TEST_F(PlantedFault, NonCoherentLoadOfOwnWrite) {
  const std::string body = R"(
    st.global.b32 [mine], tid;
    ld.global#.b32 r0, [mine];)";
  expect_found(body,
               {.right = "", .wrong = ".nc", .cause = "a non-coherent load may miss the write"});
}

// Asynchronous copies.

/// Each copy is a group of its own.
const std::string kTwoCopies = R"(
    cp.async.ca.shared.global [r1], [in], 4;
    cp.async.commit_group;
    cp.async.ca.shared.global [r1+128], [in], 4;
    cp.async.commit_group;)";

TEST_F(PlantedFault, NoWait) {
  const std::string body = kTwoCopies + R"(
    #
    ld.shared.b32 r0, [r1];)";
  expect_found(body, {.right = "cp.async.wait_all;",
                      .wrong = "bar.sync 0;",
                      .cause = "the cp.async on line .* has not been waited for",
                      .shape = {1, 32}});
}

TEST_F(PlantedFault, WaitForTooFewGroups) {
  const std::string body = kTwoCopies + R"(
    cp.async.wait_group 1;
    ld.shared.b32 r0, [r1+#];)";
  expect_found(
      body, {.right = "0", .wrong = "128", .cause = "has not been waited for", .shape = {1, 32}});
}

TEST_F(PlantedFault, NoCommit) {
  const std::string body = R"(
    cp.async.ca.shared.global [r1], [in], 4;
    #
    cp.async.wait_group 0;
    ld.shared.b32 r0, [r1];)";
  expect_found(
      body, {.right = "cp.async.commit_group;", .wrong = "", .cause = "has not been waited for"});
}

TEST_F(PlantedFault, BarrierBeforeTheWait) {
  const std::string body = kTwoCopies + R"(
    #
    ld.shared.b32 r0, [tile];)";
  expect_found(body, {.right = "cp.async.wait_all; bar.sync 0;",
                      .wrong = "bar.sync 0; cp.async.wait_all;",
                      .cause = "race in shared memory",
                      .shape = {1, 32}});
}

TEST_F(PlantedFault, CopyOverWhatIsBeingRead) {
  const std::string body = R"(
    ld.shared.b32 r0, [tile];
    #)" + kTwoCopies;
  expect_found(body, {.right = "bar.sync 0;",
                      .wrong = "",
                      .cause = "race in shared memory with the read",
                      .shape = {1, 32}});
}

TEST_F(PlantedFault, MisalignedSource) {
  const std::string body = R"(
    cp.async.cg.shared.global [tile], [in+#], 16, 4;)";
  expect_found(body, {.right = "16",
                      .wrong = "4",
                      .cause = "not a multiple of 16",
                      .code = CUDA_ERROR_MISALIGNED_ADDRESS,
                      .shape = {1, 1}});
}

TEST_F(PlantedFault, SourceOutOfBounds) {
  const std::string body = R"(
    cp.async.cg.shared.global [tile], [in+256], 16, #;)";
  expect_found(body, {.right = "0",
                      .wrong = "1",
                      .cause = "offset 256 of an allocation",
                      .code = kIllegal,
                      .shape = {1, 1}});
}

// Barriers, masks and branches.

TEST_F(PlantedFault, LaneOutsideItsMask) {
  const std::string body = R"(
    shfl.sync.idx.b32 r0, tid, 0, 31, #;)";
  expect_found(body, {.right = "-1",
                      .wrong = "0xffff",
                      .cause = "lane 16 is not in its own mask 0x0000ffff",
                      .code = CUDA_ERROR_ILLEGAL_INSTRUCTION});
}

TEST_F(PlantedFault, ShuffleFromOutsideTheMask) {
  const std::string body = R"(
    setp.lt.u32 p0, tid, 16;
    @p0 shfl.sync.bfly.b32 r0, tid, #, 31, 0xffff;)";
  expect_found(
      body, {.right = "8", .wrong = "16", .cause = "reads lane 16, but only the lanes 0x0000ffff"});
}

TEST_F(PlantedFault, ShuffleFromAMissingLane) {
  const std::string body = R"(
    shfl.sync.down.b32 r0, tid, 1, #, -1;)";
  expect_found(body, {.right = "19", .wrong = "31", .cause = "reads lane 20", .shape = {1, 20}});
}

TEST_F(PlantedFault, MaskNamesLanesThatAreElsewhere) {
  const std::string body = R"(
    setp.lt.u32 p0, tid, 16;
    @p0 vote.sync.any.pred p1, p0, #;
    bar.sync 0;)";
  expect_found(body, {.right = "0xffff",
                      .wrong = "-1",
                      .cause = "deadlock: the mask 0xffffffff names lane 16, which waits on line"});
}

TEST_F(PlantedFault, MasksDisagree) {
  const std::string body = R"(
    setp.lt.u32 p0, tid, 16;
    selp.b32 r7, 0xffff, #, p0;
    bar.warp.sync r7;
    bar.sync 0;)";
  expect_found(body, {.right = "0xffff0000",
                      .wrong = "-1",
                      .cause = "deadlock: the mask 0xffffffff names lane 0",
                      .shape = {1, 32}});
}

TEST_F(PlantedFault, ExitBeforeABarrier) {
  const std::string body = R"(
    setp.ge.u32 p0, tid, 50;
    @p0 ret;
    # 0;)";
  expect_found(body,
               {.right = "barrier.sync",
                .wrong = "bar.sync",
                .cause = R"(thread \(50, 0, 0\).*has exited, while others of its block wait)"});
}

TEST_F(PlantedFault, BarrierInEachBranch) {
  const std::string body = R"(
    setp.lt.u32 p0, tid, 32;
    @p0 barrier.sync 0;
    @!p0 # 0;)";
  expect_found(body, {.right = "barrier.sync",
                      .wrong = "barrier.sync.aligned",
                      .cause = "others of the block wait at another barrier"});
}

TEST_F(PlantedFault, BarriersWithOtherNumbers) {
  const std::string body = R"(
    shr.u32 r0, tid, #;
    bar.sync r0;)";
  expect_found(body, {.right = "6", .wrong = "5", .cause = "another barrier, number 0"});
}

TEST_F(PlantedFault, MatrixLoadByAPartOfAWarp) {
  const std::string body = R"(
    setp.ge.u32 p0, tid, #;
    @p0 ret;
    ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r0}, [r2];)";
  expect_found(body, {.right = "32",
                      .wrong = "8",
                      .cause = "needs a whole warp",
                      .code = CUDA_ERROR_ILLEGAL_INSTRUCTION});
}

TEST_F(PlantedFault, BranchIndexOutOfRange) {
  const std::string body = R"(
    and.b32 r0, tid, #;
    table: .branchtargets end, end;
    brx.idx r0, table;
    end:)";
  expect_found(body, {.right = "1",
                      .wrong = "3",
                      .cause = "the index is 2, but there are 2 targets",
                      .code = CUDA_ERROR_INVALID_PC});
}

TEST_F(PlantedFault, Trap) {
  const std::string body = R"(
    setp.eq.u32 p0, tid, #;
    @p0 trap;)";
  expect_found(body, {.right = "64", .wrong = "33", .cause = R"(thread \(33, 0, 0\).*trap)"});
}

// A kernel that is right, with arguments that are not.

class BadArgument : public OnDevice {
 protected:
  CUresult run_with(CUdeviceptr pointer) const {
    check(launch(function_, {}, pointer, nullptr));
    return cuCtxSynchronize();
  }

  CUfunction function_ = kernel_of(load(module_with("ld.global.b32 r0, [in];")));
};

TEST_F(BadArgument, FreedMemory) {
  const Array<float> array(1);
  check(run_with(array.address));
  check(cuMemFree(array.address));
  EXPECT_NE(Array<float>(1).address, array.address);
  EXPECT_TRUE(fails(run_with(array.address), kIllegal, "is in memory that has been freed"));
}

TEST_F(BadArgument, MisalignedPointer) {
  const Array<float> array(2);
  check(run_with(array.address + 4));
  EXPECT_TRUE(fails(run_with(array.address + 2), CUDA_ERROR_MISALIGNED_ADDRESS, "multiple of 4"));
}

TEST_F(BadArgument, HostPointer) {
  float value = 0;
  check(cuMemHostRegister(&value, sizeof value, 0));
  check(run_with(reinterpret_cast<CUdeviceptr>(&value)));
  check(cuMemHostUnregister(&value));
  EXPECT_TRUE(
      fails(run_with(reinterpret_cast<CUdeviceptr>(&value)), kIllegal, "is a host pointer"));
}

TEST_F(BadArgument, EmptyGrid) {
  const Array<float> array(1);
  EXPECT_TRUE(fails(launch(function_, {0, 1}, array, array), CUDA_ERROR_INVALID_VALUE,
                    R"(kernel `test`: the grid \(0, 1, 1\) is empty)"));
  check(run_with(array.address));
}

TEST_F(BadArgument, LeavesAFaultUntilTheContextIsReset) {
  const Array<float> array(1);
  ASSERT_EQ(run_with(0), kIllegal);
  CUdeviceptr address = 0;
  EXPECT_TRUE(fails(cuMemAlloc(&address, 4), kIllegal, "kernel `test`"));
  EXPECT_EQ(launch(function_, {}, array, array), kIllegal);
  EXPECT_EQ(cuStreamQuery(nullptr), kIllegal);

  check(cuDevicePrimaryCtxReset(0));
  EXPECT_EQ(cuMemAlloc(&address, 4), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  const ScopedContext fresh;
  check(cuMemAlloc(&address, 4));
  EXPECT_EQ(launch(function_, {}, address, address), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(cuMemFree(array.address), CUDA_ERROR_INVALID_VALUE);
}

}  // namespace
}  // namespace emulator::test
