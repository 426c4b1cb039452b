#include "ir/indexing.h"

#include <gmock/gmock.h>

#include "ir/text.h"

namespace pliant::ir {
namespace {

/// The first result of the function as "offset [strides]".
std::string view_of(std::string_view text) {
  const Function function = parse(text);
  const Value* result = function.body.results[0];
  const std::optional<StridedView> view = strided_view(result, function.facts);
  if (!view) return "none";
  EXPECT_EQ(view->base, function.body.arguments[0].get());
  return fmt::format("{} [{}]", view->offset, fmt::join(view->strides, ", "));
}

TEST(StridedView, SplitsASliceIntoHeads) {
  EXPECT_EQ(view_of(R"(func @f(%x: f32[t, 24]) {
      %k = slice %x start=[0, 8] shape=[t, 8]
      %heads = reshape %k [t, 2, 4]
      %r = transpose %heads [1, 0, 2]
      return %r
    })"),
            "8 [4, 24, 1]");
}

TEST(StridedView, FollowsAReshapeThatMixesAxes) {
  EXPECT_EQ(view_of(R"(func @f(%x: f32[n, 6]) {
      %r = reshape %x [3, 1, 2*n]
      return %r
    })"),
            "0 [2*n, 0, 1]");
}

TEST(StridedView, OverlapsWindowsAndWalksBackwards) {
  EXPECT_EQ(view_of(R"(func @f(%x: f32[n]) where n >= 5 {
      %back = reverse %x axes=[0]
      %r = windows %back axes=[0] window=[3] strides=[4] dilations=[2]
      return %r
    })"),
            "n - 1 [-4, -2]");
}

TEST(StridedView, HasNoStridesForMergedTransposedAxes) {
  EXPECT_EQ(view_of(R"(func @f(%x: f32[n, m]) {
      %t = transpose %x [1, 0]
      %r = reshape %t [m*n]
      return %r
    })"),
            "none");
}

}  // namespace
}  // namespace pliant::ir
