#include "passes/simplify/simplify.h"
#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using test::IsKeptBy;
using test::RewritesTo;

TEST(SimplifyViews, ComposesBroadcastsWithReshapesOfUnitAxes) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n], %y: f32[m]) {
      %column = reshape %x [n, 1]
      %wide = broadcast %column [1, n, m] axes=[1, 2]
      %r = reshape %wide [n, m]
      return %r
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n], %y: f32[m]) {
      %r = broadcast %x [n, m] axes=[0]
      return %r
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyViews, ReshapesABroadcastUnlessRepeatedAxesMergeWithOthers) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[6], %y: f32[n, m]) {
      %wide = broadcast %x [n, m, 6] axes=[2]
      %a = reshape %wide [n*m, 2, 3]
      %b = reshape %wide [n, 6*m]
      return %a, %b
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[6], %y: f32[n, m]) {
      %split = reshape %x [2, 3]
      %a = broadcast %split [n*m, 2, 3] axes=[1, 2]
      %wide = broadcast %x [n, m, 6] axes=[2]
      %b = reshape %wide [n, 6*m]
      return %a, %b
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyViews, ComposesReshapes) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 6]) {
      %a = reshape %x [n, 2, 3]
      %b = reshape %a [6*n]
      %c = reshape %b [n, 6]
      return %b, %c
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 6]) {
      %b = reshape %x [6*n]
      return %b, %x
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyViews, ComposesTransposes) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 2, 3], %y: f32[n, 1]) {
      %a = transpose %x [1, 2, 0]
      %b = transpose %a [1, 2, 0]
      %c = transpose %b [1, 2, 0]
      %row = transpose %y [1, 0]
      return %b, %c, %row
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 2, 3], %y: f32[n, 1]) {
      %b = transpose %x [2, 0, 1]
      %row = reshape %y [1, n]
      return %b, %x, %row
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyViews, TransposesBeforeABroadcast) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 2]) {
      %wide = broadcast %x [n, 2, 5] axes=[0, 1]
      %a = transpose %wide [0, 2, 1]
      %b = transpose %wide [1, 2, 0]
      return %a, %b
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 2]) {
      %a = broadcast %x [n, 5, 2] axes=[0, 2]
      %t = transpose %x [1, 0]
      %b = broadcast %t [2, 5, n] axes=[0, 2]
      return %a, %b
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyViews, ComposesReversals) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 3, 1]) {
      %a = reverse %x axes=[0, 2]
      %b = reverse %a axes=[0, 1]
      %c = reverse %b axes=[1]
      return %b, %c
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 3, 1]) {
      %b = reverse %x axes=[1]
      return %b, %x
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyViews, MakesAnIotaOneRow) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n]) {
      %a = iota i32 [n, 3] axis=0
      %b = iota i32 [n, 1] axis=1
      return %a, %b
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n]) {
      %row = iota i32 [n] axis=0
      %a = broadcast %row [n, 3] axes=[0]
      %zero = constant i32 0
      %b = broadcast %zero [n, 1]
      return %a, %b
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyViews, CancelsReshapesAroundElementwiseOps) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, m, 4], %bias: f32[4]) {
      %flat = reshape %x [n*m, 4]
      %b = broadcast %bias [n*m, 4] axes=[1]
      %sum = add %flat, %b
      %square = mul %sum, %sum
      %r = reshape %square [n, m, 4]
      return %r
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, m, 4], %bias: f32[4]) {
      %b = broadcast %bias [n, m, 4] axes=[2]
      %sum = add %x, %b
      %square = mul %sum, %sum
      return %square
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyViews, CancelsTransposesAroundElementwiseOpsWithOtherUsers) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 2, 3], %y: f32[n, 2, 3]) {
      %a = transpose %x [1, 2, 0]
      %b = transpose %y [1, 2, 0]
      %sum = add %a, %b
      %back = transpose %sum [2, 0, 1]
      return %back, %sum
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 2, 3], %y: f32[n, 2, 3]) {
      %sum = add %x, %y
      %t = transpose %sum [1, 2, 0]
      return %sum, %t
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyViews, MovesNoViewThatNothingCancels) {
  constexpr std::string_view program = R"(
    func @f(%x: f32[n, 6], %y: f32[n, 2, 3]) {
      %a = reshape %x [n, 2, 3]
      %e = exp %a
      %other = reshape %e [2*n, 3]
      %sum = add %a, %y
      %back = reshape %sum [n, 6]
      return %other, %back
    })";
  EXPECT_THAT(program, IsKeptBy(simplify));
}

TEST(SimplifySlices, DropsOnlyTheSlicesThatAreProvedWhole) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n]) where n <= 512 {
      %all = slice %x start=[0] shape=[min(n, 512)]
      %head = slice %x start=[0] shape=[min(n, 8)]
      return %all, %head
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n]) where n <= 512 {
      %head = slice %x start=[0] shape=[min(n, 8)]
      return %x, %head
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifySlices, ComposesSlices) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[4*n + 4]) {
      %a = slice %x start=[1] shape=[2*n + 2] strides=[2]
      %b = slice %a start=[1] shape=[n + 1] strides=[2]
      return %b
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[4*n + 4]) {
      %b = slice %x start=[3] shape=[n + 1] strides=[4]
      return %b
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifySlices, SlicesBeforeABroadcast) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 1]) where n >= 1 {
      %wide = broadcast %x [n, 8] axes=[0, 1]
      %r = slice %wide start=[1, 2] shape=[n - 1, 3]
      return %r
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 1]) where n >= 1 {
      %part = slice %x start=[1, 0] shape=[n - 1, 1]
      %r = broadcast %part [n - 1, 3] axes=[0, 1]
      return %r
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifySlices, SlicesOnlyThePartsOfAConcatenateThatItMayReach) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n], %y: f32[m], %z: f32[2]) {
      %all = concatenate %x, %y, %z axis=0
      %a = slice %all start=[n] shape=[m]
      %b = slice %all start=[n] shape=[m + 1]
      %c = slice %all start=[0] shape=[2]
      return %a, %b, %c
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n], %y: f32[m], %z: f32[2]) {
      %tail = concatenate %y, %z axis=0
      %b = slice %tail start=[0] shape=[m + 1]
      %all = concatenate %x, %y, %z axis=0
      %c = slice %all start=[0] shape=[2]
      return %y, %b, %c
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifySlices, PadsOnlyTheEdgesThatASliceReaches) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, m], %v: f32[]) where n >= 1 {
      %p = pad %x, %v low=[1, 1] high=[1, 1]
      %middle = slice %p start=[1, 1] shape=[n, m]
      %below = slice %p start=[2, 1] shape=[n, m]
      %edge = slice %p start=[0, 0] shape=[1, m]
      return %middle, %below, %edge
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, m], %v: f32[]) where n >= 1 {
      %rest = slice %x start=[1, 0] shape=[n - 1, m]
      %below = pad %rest, %v low=[0, 0] high=[1, 0]
      %edge = broadcast %v [1, m]
      return %x, %below, %edge
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifySlices, KeepsASliceOfAPadWhereTheOverlapIsNotKnown) {
  constexpr std::string_view program = R"(
    func @f(%x: f32[n], %v: f32[]) {
      %p = pad %x, %v low=[1] high=[1]
      %shifted = slice %p start=[2] shape=[n]
      %head = slice %p start=[0] shape=[2]
      return %shifted, %head
    })";
  EXPECT_THAT(program, IsKeptBy(simplify));
}

TEST(SimplifySlices, ComposesPadsAndCropsWithASlice) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n + 2], %v: f32[], %w: f32[]) {
      %a = pad %x, %v low=[1] high=[0]
      %b = pad %a, %v low=[2] high=[3]
      %other = pad %b, %w low=[1] high=[0]
      %cropped = pad %x, %v low=[-1] high=[-1]
      return %other, %cropped
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n + 2], %v: f32[], %w: f32[]) {
      %b = pad %x, %v low=[3] high=[3]
      %other = pad %b, %w low=[1] high=[0]
      %cropped = slice %x start=[1] shape=[n]
      return %other, %cropped
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifySlices, FlattensConcatenatesAndRejoinsSlices) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n + 2], %y: f32[m], %empty: f32[0]) {
      %head = slice %x start=[0] shape=[2]
      %tail = slice %x start=[2] shape=[n]
      %inner = concatenate %y, %empty, %head axis=0
      %a = concatenate %inner, %tail axis=0
      %rolled = concatenate %tail, %head axis=0
      return %a, %rolled
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n + 2], %y: f32[m], %empty: f32[0]) {
      %a = concatenate %y, %x axis=0
      %head = slice %x start=[0] shape=[2]
      %tail = slice %x start=[2] shape=[n]
      %rolled = concatenate %tail, %head axis=0
      return %a, %rolled
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyIndexing, ClampsTheKnownStartsOfADynamicSlice) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 3], %i: i32[]) where n >= 2 {
      %end = size_value i32 n
      %a = dynamic_slice %x, %end, %i [2, 3]
      %b = dynamic_slice %x, %i, %i [2, 3]
      return %a, %b
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 3], %i: i32[]) where n >= 2 {
      %a = slice %x start=[n - 2, 0] shape=[2, 3]
      %b = dynamic_slice %x, %i, %i [2, 3]
      return %a, %b
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyIndexing, TurnsAnUpdateOfASplatIntoAPad) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n + 3], %u: f32[2], %v: f32[], %i: i32[]) {
      %one = constant i32 1
      %splat = broadcast %v [n + 3]
      %a = dynamic_update_slice %splat, %u, %one
      %whole = dynamic_update_slice %splat, %x, %i
      %kept = dynamic_update_slice %x, %u, %one
      return %a, %whole, %kept
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n + 3], %u: f32[2], %v: f32[], %i: i32[]) {
      %a = pad %u, %v low=[1] high=[n]
      %one = constant i32 1
      %kept = dynamic_update_slice %x, %u, %one
      return %a, %x, %kept
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyIndexing, TurnsAGatherOfOneKnownWindowIntoASlice) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[3, n + 2]) {
      %at = constant i32[2] [7, 1]
      %r = gather %x, %at offset_axes=[0] collapsed_axes=[0] start_axes=[0, 1] slice=[1, n]
      return %r
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[3, n + 2]) {
      %row = slice %x start=[2, 1] shape=[1, n]
      %r = reshape %row [n]
      return %r
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyIndexing, TurnsAGatherOfOneWindowIntoADynamicSlice) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n + 1, 3], %i: i32[]) {
      %at = broadcast %i [1]
      %r = gather %x, %at offset_axes=[0] collapsed_axes=[0] start_axes=[0] slice=[1, 3]
      return %r
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n + 1, 3], %i: i32[]) {
      %zero = constant i32 0
      %row = dynamic_slice %x, %i, %zero [1, 3]
      %r = reshape %row [3]
      return %r
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyIndexing, TurnsAGatherThatStepsBackwardsIntoAReverse) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 3]) {
      %i = iota i32 [n, 1] axis=0
      %at = reverse %i axes=[0]
      %r = gather %x, %at offset_axes=[1] collapsed_axes=[0] start_axes=[0] slice=[1, 3]
      return %r
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 3]) {
      %r = reverse %x axes=[0]
      return %r
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyIndexing, TurnsAGatherWithEvenStepsIntoASlice) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[3, 2*n]) where n >= 1 {
      %i = iota i32 [n, 1] axis=0
      %two = constant i32 2
      %twos = broadcast %two [n, 1]
      %at = mul %i, %twos
      %r = gather %x, %at offset_axes=[1] collapsed_axes=[1] start_axes=[1] slice=[3, 1]
      return %r
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[3, 2*n]) where n >= 1 {
      %even = slice %x start=[0, 0] shape=[3, n] strides=[1, 2]
      %r = transpose %even [1, 0]
      return %r
    })";
  EXPECT_THAT(before, RewritesTo(simplify, after));
}

TEST(SimplifyIndexing, KeepsAGatherWhoseStepsMayBeClampedOrAreDiagonal) {
  constexpr std::string_view program = R"(
    func @f(%x: f32[n, n], %y: f32[4]) where n >= 1 {
      %i = iota i32 [n] axis=0
      %at = broadcast %i [n, 1] axes=[0]
      %clamped = gather %y, %at collapsed_axes=[0] start_axes=[0] slice=[1]
      %both = broadcast %i [n, 2] axes=[0]
      %diagonal = gather %x, %both collapsed_axes=[0, 1] start_axes=[0, 1] slice=[1, 1]
      return %clamped, %diagonal
    })";
  EXPECT_THAT(program, IsKeptBy(simplify));
}

}  // namespace
}  // namespace pliant::passes
