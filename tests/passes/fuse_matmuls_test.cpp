#include "passes/matmuls/fuse_matmuls.h"

#include "tests/passes/rewrites_to.h"

namespace pliant::passes {
namespace {

using test::IsKeptBy;
using test::RewritesTo;

TEST(FuseMatmuls, MovesDequantisingIntoTheMatmul) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 32], %codes: i8[32, 24], %scales: f32[24]) {
      %wide = convert %codes f32
      %each = broadcast %scales [32, 24] axes=[1]
      %w = mul %wide, %each
      %y = dot %x, %w lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %y
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 32], %codes: i8[32, 24], %scales: f32[24]) {
      %result = dot_fusion %x, %codes, %scales (%a, %q, %s) {
        %wide = convert %q f32
        %each = broadcast %s [32, 24] axes=[1]
        %w = mul %wide, %each
        %y = dot %a, %w lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
        return %y
      }
      return %result
    })";
  EXPECT_THAT(before, RewritesTo(fuse_matmuls, after));
}

TEST(FuseMatmuls, ReadsALayerOfAStackInPlace) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[2, 128], %stack: f32[2, 128, 256], %i: i32[]) {
      %layer = dynamic_slice %stack, %i, %i, %i [1, 128, 256]
      %w = reshape %layer [128, 256]
      %y = dot %x, %w lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %y
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[2, 128], %stack: f32[2, 128, 256], %i: i32[]) {
      %result = dot_fusion %x, %stack, %i (%a, %s, %j) {
        %layer = dynamic_slice %s, %j, %j, %j [1, 128, 256]
        %w = reshape %layer [128, 256]
        %y = dot %a, %w lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
        return %y
      }
      return %result
    })";
  EXPECT_THAT(before, RewritesTo(fuse_matmuls, after));
}

TEST(FuseMatmuls, DecompressesAgainForEachReader) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 32], %codes: i8[32, 24]) {
      %w = convert %codes f32
      %y = dot %x, %w lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %y, %w
    })";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 32], %codes: i8[32, 24]) {
      %w = convert %codes f32
      %result = dot_fusion %x, %codes (%a, %q) {
        %wide = convert %q f32
        %y = dot %a, %wide lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
        return %y
      }
      return %result, %w
    })";
  EXPECT_THAT(before, RewritesTo(fuse_matmuls, after));
}

TEST(FuseMatmuls, MovesAMaskOfTheWeightsIntoItsOnlyReader) {
  constexpr std::string_view before = R"(
    func @f(%x: f32[n, 32], %w: f32[32, 24], %mask: f32[32, 24]) {{
      %pruned = mul %w, %mask
      %y = dot %x, %pruned lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return {}
    }})";
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 32], %w: f32[32, 24], %mask: f32[32, 24]) {
      %result = dot_fusion %x, %w, %mask (%a, %b, %m) {
        %pruned = mul %b, %m
        %y = dot %a, %pruned lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
        return %y
      }
      return %result
    })";
  EXPECT_THAT(fmt::format(before, "%y"), RewritesTo(fuse_matmuls, after));
  EXPECT_THAT(fmt::format(before, "%y, %pruned"), IsKeptBy(fuse_matmuls));
}

TEST(FuseMatmuls, LeavesPlainOperandsAndTheProducerOfTheRows) {
  constexpr std::string_view program = R"(
    func @f(%codes: i8[n, 32], %w: f32[32, 24]) {
      %x = convert %codes f32
      %y = dot %x, %w lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
      return %y
    })";
  EXPECT_THAT(program, IsKeptBy(fuse_matmuls));
}

constexpr std::string_view kGroups = R"(
  func @f(%x: f32[n, 3, 8], %w: f32[3, 8, 24], %scales: f32[3, 24]) {{
    %sums = dot %x, %w lhs_labels=[0, 1, 3] rhs_labels=[1, 3, 2] rank=3
    %each = broadcast %scales [n, 3, 24] axes=[1, 2]
    %scaled = mul %sums, %each
    %zero = constant f32 0
    %y = reduce %scaled, %zero axes=[{}] {}
    return %y
  }})";

TEST(FuseMatmuls, MovesASumOverGroupsIntoTheMatmul) {
  constexpr std::string_view after = R"(
    func @f(%x: f32[n, 3, 8], %w: f32[3, 8, 24], %scales: f32[3, 24]) {
      %result = dot_fusion %x, %w, %scales dense=2 (%a, %b, %s) {
        %sums = dot %a, %b lhs_labels=[0, 1, 3] rhs_labels=[1, 3, 2] rank=3
        %each = broadcast %s [n, 3, 24] axes=[1, 2]
        %scaled = mul %sums, %each
        %zero = constant f32 0
        %y = reduce %scaled, %zero axes=[1] add
        return %y
      }
      return %result
    })";
  EXPECT_THAT(fmt::format(kGroups, 1, "add"), RewritesTo(fuse_matmuls, after));
}

TEST(FuseMatmuls, LeavesOtherReductionsOutside) {
  EXPECT_THAT(fmt::format(kGroups, 1, "max"), IsKeptBy(fuse_matmuls));
  EXPECT_THAT(fmt::format(kGroups, 2, "add"), IsKeptBy(fuse_matmuls));
}

}  // namespace
}  // namespace pliant::passes
