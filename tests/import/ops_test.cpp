#include <array>

#include "tests/import/modules.h"

namespace pliant::test {
namespace {

TEST(Ops, Elementwise) {
  expect_conversions(std::to_array<Conversion>({
      {"pretty and generic forms mix", R"((%x: !v) -> !v {
         %0 = stablehlo.exponential %x : !v
         %1 = "stablehlo.subtract"(%0, %x) : (!v, !v) -> !v
         %2 = chlo.erf %1 : !v -> !v
         "func.return"(%2) : (!v) -> () })",
       R"((%arg0: f32[arg0_0]) {
         %0 = exp %arg0
         %1 = sub %0, %arg0
         %2 = erf %1
         return %2 })"},
      {"greater is less, swapped", R"((%x: !f, %y: !f) -> (!b, !b) {
         %0 = stablehlo.compare GT, %x, %y, FLOAT : (!f, !f) -> !b
         %1 = "stablehlo.compare"(%x, %y) <{compare_type = #stablehlo<comparison_type TOTALORDER>,
             comparison_direction = #stablehlo<comparison_direction GE>}> : (!f, !f) -> !b
         return %0, %1 : !b, !b })",
       R"((%arg0: f32, %arg1: f32) {
         %0 = lt %arg1, %arg0
         %x = order_key %arg0
         %y = order_key %arg1
         %1 = le %y, %x
         return %0, %1 })"},
      {"scalar bounds and conditions are broadcast", R"((%x: !v, %low: !f, %p: !b) -> !v {
         %0 = stablehlo.clamp %low, %x, %x : (!f, !v, !v) -> !v
         %1 = stablehlo.select %p, %0, %x : !b, !v
         return %1 : !v })",
       R"((%arg0: f32[arg0_0], %arg1: f32, %arg2: bool) {
         %low = broadcast %arg1 [arg0_0]
         %raised = max %arg0, %low
         %0 = min %raised, %arg0
         %p = broadcast %arg2 [arg0_0]
         %1 = select %p, %0, %arg0
         return %1 })"},
      {"map works on whole arrays", R"((%x: !v) -> !v {
         %0 = "stablehlo.map"(%x) ({
         ^bb0(%a: !f):
           %two = stablehlo.constant dense<2.0> : !f
           %b = stablehlo.power %a, %two : !f
           stablehlo.return %b : !f
         }) {dimensions = array<i64: 0>} : (!v) -> !v
         return %0 : !v })",
       R"((%arg0: f32[arg0_0]) {
         %two = constant f32 2
         %twos = broadcast %two [arg0_0]
         %0 = pow %arg0, %twos
         return %0 })"},
  }));
}

TEST(Ops, Constants) {
  const auto constant = [](std::string_view value, std::string_view type) {
    return imported(fmt::format(
        R"(func.func @main() -> {1} {{ %0 = stablehlo.constant {0} : {1}
           return %0 : {1} }}
           {{-# dialect_resources: {{ builtin: {{ blob: "0x040000000000803F000000C0" }} }} #-}})",
        value, type));
  };
  for (const auto& [value, type, expected] : std::to_array<std::array<const char*, 3>>({
           {"dense<-0.0>", "tensor<f32>", "f32 -0"},
           {"dense<[1.5e+3, 0xFF80]>", "tensor<2xbf16>", "bf16[2] [1504, -inf]"},
           {"dense<[[1, -128], [255, 0x10]]>", "tensor<2x2xi8>", "i8[2, 2] [1, -128, -1, 16]"},
           {"dense<18446744073709551615>", "tensor<ui64>", "u64 18446744073709551615"},
           {"dense<[true, 0]>", "tensor<2xi1>", "bool[2] [true, false]"},
           {R"(dense<"0x05">)", "tensor<3xi1>", "bool[3] [true, false, true]"},
           {R"(dense<"0x000101">)", "tensor<3xi1>", "bool[3] [false, true, true]"},
           {R"(dense<"0x0100FFFF">)", "tensor<2xi16>", "i16[2] [1, -1]"},
           {"dense<>", "tensor<0x3xf64>", "f64[0, 3] []"},
           {"dense<[1.0, // 1 -> 2\n 2.0]>", "tensor<2xf32>", "f32[2] [1, 2]"},
           {"dense_resource<blob>", "tensor<2xf32>", "f32[2] [1, -2]"},
       })) {
    EXPECT_EQ(constant(value, type),
              main_ir(fmt::format("() {{\n%0 = constant {}\nreturn %0 }}", expected)));
  }
  EXPECT_EQ(constant("dense<7.0>", "tensor<1000000x1000000xf32>"), main_ir(R"(() {
    %0 = constant f32 7
    %1 = broadcast %0 [1000000, 1000000]
    return %1 })"));
}

TEST(Ops, Movement) {
  expect_conversions(std::to_array<Conversion>({
      {"views", R"((%x: tensor<2x5xf32>) -> tensor<4x3x2xf32> {
         %0 = stablehlo.slice %x [0:2, 1:5:2] : (tensor<2x5xf32>) -> tensor<2x2xf32>
         %1 = stablehlo.reverse %0, dims = [1, 0] : tensor<2x2xf32>
         %2 = stablehlo.reshape %1 : (tensor<2x2xf32>) -> tensor<1x4xf32>
         %3 = stablehlo.broadcast_in_dim %2, dims = [2, 0] : (tensor<1x4xf32>) -> tensor<4x3x2xf32>
         return %3 : tensor<4x3x2xf32> })",
       R"((%arg0: f32[2, 5]) {
         %0 = slice %arg0 start=[0, 1] shape=[2, 2] strides=[1, 2]
         %1 = reverse %0 axes=[0, 1]
         %2 = reshape %1 [1, 4]
         %t = transpose %2 [1, 0]
         %3 = broadcast %t [4, 3, 2] axes=[0, 2]
         return %3 })"},
      {"a gather's index vector comes last", R"((%x: tensor<5x6xf32>, %at: tensor<2x3xi32>) -> !v {
         %0 = "stablehlo.gather"(%x, %at) {slice_sizes = dense<1> : tensor<2xi64>,
             dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0, 1],
                 start_index_map = [1, 0]>} : (tensor<5x6xf32>, tensor<2x3xi32>) -> !v
         return %0 : !v })",
       R"((%arg0: f32[5, 6], %arg1: i32[2, 3]) {
         %at = transpose %arg1 [1, 0]
         %0 = gather %arg0, %at collapsed_axes=[0, 1] start_axes=[1, 0] slice=[1, 1]
         return %0 })"},
      {"a scatter's index vector is made", R"((%x: !v, %at: !i2, %new: tensor<2xf32>) -> !v {
         %0 = "stablehlo.scatter"(%x, %at, %new) <{scatter_dimension_numbers = #stablehlo.scatter<
             inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
         ^bb0(%a: !f, %b: !f):
           %c = stablehlo.maximum %a, %b : !f
           stablehlo.return %c : !f
         }) : (!v, !i2, tensor<2xf32>) -> !v
         return %0 : !v })",
       R"((%arg0: f32[arg0_0], %arg1: i32[2], %arg2: f32[2]) {
         %at = reshape %arg1 [2, 1]
         %0 = scatter %arg0, %at, %arg2 inserted_axes=[0] start_axes=[0] max
         return %0 })"},
  }));
}

TEST(Ops, AMatmulKeepsItsPrecision) {
  const auto precision = [](std::string_view op) {
    const std::string module =
        main_module(fmt::format(R"((%x: tensor<2x2xf32>) -> tensor<2x2xf32> {{
        %0 = {} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
        return %0 : tensor<2x2xf32> }})",
                                op));
    const ir::Function function = importer::import_module(module, {});
    return function.body.results[0]->op->text("precision");
  };
  const auto general = [&](std::string_view rest) {
    return precision(
        fmt::format("stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]{}", rest));
  };
  const auto algorithm = [](std::string_view type, int operations) {
    return fmt::format(
        "<lhs_precision_type = {0}, rhs_precision_type = {0}, accumulation_type = f32, "
        "lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = {1}, "
        "allow_imprecise_accumulation = false>",
        type, operations);
  };
  EXPECT_EQ(general(""), "default");
  EXPECT_EQ(general(", precision = [DEFAULT, HIGH]"), "default");
  EXPECT_EQ(general(", precision = [DEFAULT, HIGHEST]"), "");
  EXPECT_EQ(precision("stablehlo.dot %x, %x, precision = [HIGHEST, HIGHEST]"), "");
  EXPECT_EQ(general(" {precision_config = [#stablehlo<precision HIGHEST>]}"), "");
  EXPECT_EQ(general(", algorithm = " + algorithm("tf32", 1)), "tf32");
  EXPECT_EQ(general(", algorithm = " + algorithm("tf32", 3)), "");
  EXPECT_EQ(general(", algorithm = " + algorithm("f32", 1)), "");
  EXPECT_EQ(general(" {algorithm = #stablehlo.dot_algorithm" + algorithm("bf16", 1) + "}"), "tf32");
}

TEST(Ops, MatmulsAndReductions) {
  expect_conversions(std::to_array<Conversion>({
      {"a matmul works in its result's type", R"((%x: tensor<3x2x4xi8>) -> tensor<2x4x4xi32> {
         %0 = stablehlo.dot_general %x, %x, batching_dims = [1] x [1], contracting_dims = [0] x [0]
             : (tensor<3x2x4xi8>, tensor<3x2x4xi8>) -> tensor<2x4x4xi32>
         return %0 : tensor<2x4x4xi32> })",
       R"((%arg0: i8[3, 2, 4]) {
         %a = convert %arg0 i32
         %b = convert %arg0 i32
         %0 = dot %a, %b lhs_labels=[3, 0, 1] rhs_labels=[3, 0, 2] rank=3
         return %0 })"},
      {"a convolution takes one layout",
       R"((%x: tensor<1x2x9xf32>, %w: tensor<4x1x3xf32>) -> tensor<1x4x?xf32> {
         %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
             window = {stride = [2], pad = [[1, 0]], rhs_dilate = [3], reverse = [true]}
             {feature_group_count = 2 : i64, batch_group_count = 1 : i64}
             : (tensor<1x2x9xf32>, tensor<4x1x3xf32>) -> tensor<1x4x?xf32>
         return %0 : tensor<1x4x?xf32> })",
       R"((%arg0: f32[1, 2, 9], %arg1: f32[4, 1, 3]) {
         %x = transpose %arg0 [0, 2, 1]
         %w = transpose %arg1 [2, 1, 0]
         %r = reverse %w axes=[0]
         %y = convolution %x, %r strides=[2] low=[1] filter_dilations=[3] feature_groups=2
              precision="default"
         %0 = transpose %y [0, 2, 1]
         return %0 })"},
      {"a reducer's arguments come in pairs", R"((%x: !v, %init: !f) -> (!f, !f) {
         %0:2 = stablehlo.reduce(%x init: %init), (%x init: %init) across dimensions = [0]
             : (!v, !v, !f, !f) -> (!f, !f)
         reducer(%a0: !f, %b0: !f) (%a1: !f, %b1: !f) {
           %least = stablehlo.minimum %a0, %b0 : !f
           %most = stablehlo.maximum %a1, %b1 : !f
           stablehlo.return %least, %most : !f, !f
         }
         return %0#1, %0#0 : !f, !f })",
       R"((%arg0: f32[arg0_0], %arg1: f32) {
         %0, %1 = reduce %arg0, %arg0, %arg1, %arg1 axes=[0] (%a0, %a1, %b0, %b1) {
           %least = min %a0, %b0
           %most = max %a1, %b1
           return %least, %most
         }
         return %1, %0 })"},
      {"a region gets its own copy of a constant", R"((%x: tensor<8xf32>) -> !v {
         %one = stablehlo.constant dense<1.0> : !f
         %0 = "stablehlo.reduce_window"(%x, %one) <{window_dimensions = array<i64: 3>,
             padding = dense<[[2, 0]]> : tensor<1x2xi64>}> ({
         ^bb0(%a: !f, %b: !f):
           %c = stablehlo.add %a, %one : !f
           stablehlo.return %c : !f
         }) : (tensor<8xf32>, !f) -> !v
         return %0 : !v })",
       R"((%arg0: f32[8]) {
         %one = constant f32 1
         %0 = reduce_window %arg0, %one window=[3] low=[2] (%a, %b) {
           %own = constant f32 1
           %c = add %a, %own
           return %c
         }
         return %0 })"},
      {"top_k", R"((%x: !v) -> !i2 {
         %values, %indices = chlo.top_k(%x, k = 2) : !v -> (tensor<2xf32>, !i2)
         return %indices : !i2 })",
       R"((%arg0: f32[arg0_0]) where 2 <= arg0_0 {
         %values, %indices = top_k %arg0 count=2
         return %indices })"},
  }));
}

TEST(Ops, Control) {
  expect_conversions(std::to_array<Conversion>({
      {"calls and composites are inlined, and dead ops dropped", R"((%x: !f) -> !f {
         %0 = call @"the twice"(%x) : (!f) -> !f
         %dead = stablehlo.sine %0 : !f
         %1 = stablehlo.composite "my.twice" %0 {decomposition = @"the\20twice"} : (!f) -> !f
         return %1 : !f }
         func.func private @"the twice"(%x: !f) -> !f {
           %0 = stablehlo.add %x, %x : !f
           return %0 : !f })",
       R"((%arg0: f32) {
         %0 = add %arg0, %arg0
         %1 = add %0, %0
         return %1 })"},
      {"tuples are flattened", R"((%t: tuple<!f, tuple<!b>>) -> tuple<tuple<!b>, !f> {
         %0 = stablehlo.get_tuple_element %t[0] : (tuple<!f, tuple<!b>>) -> !f
         %1 = stablehlo.get_tuple_element %t[1] : (tuple<!f, tuple<!b>>) -> tuple<!b>
         %2 = stablehlo.tuple %1, %0 : tuple<tuple<!b>, !f>
         return %2 : tuple<tuple<!b>, !f> })",
       R"((%arg0: f32, %arg1: bool) {
         return %arg1, %arg0 })"},
      {"a loop carries only what changes", R"((%x: !f, %limit: !f) -> (!f, !f) {
         %0:2 = stablehlo.while(%a = %x, %b = %limit) : !f, !f cond {
           %more = stablehlo.compare LT, %a, %b : (!f, !f) -> !b
           stablehlo.return %more : !b
         } do {
           %next = stablehlo.exponential %a : !f
           stablehlo.return %next, %b : !f, !f
         }
         return %0#0, %0#1 : !f, !f })",
       R"((%arg0: f32, %arg1: f32) {
         %0 = while %arg0 (%a) {
           %more = lt %a, %arg1
           return %more
         } (%a) {
           %next = exp %a
           return %next
         }
         return %0, %arg1 })"},
      {"if is a case with the false branch first", R"((%p: !b, %x: !f, %y: !f) -> !f {
         %0 = "stablehlo.if"(%p) ({ stablehlo.return %x : !f }, { stablehlo.return %y : !f })
             : (!b) -> !f
         return %0 : !f })",
       R"((%arg0: bool, %arg1: f32, %arg2: f32) {
         %index = convert %arg0 i32
         %0 = case %index {
           return %arg2
         } {
           return %arg1
         }
         return %0 })"},
      {"a constant index out of range takes the last branch", R"((%x: !f, %y: !f) -> !f {
         %index = stablehlo.constant dense<-1> : !i
         %0 = "stablehlo.case"(%index) ({ stablehlo.return %x : !f }, { stablehlo.return %y : !f })
             : (!i) -> !f
         return %0 : !f })",
       R"((%arg0: f32, %arg1: f32) {
         return %arg1 })"},
  }));
}

TEST(Ops, GroupsAlongTheAxesOfAMesh) {
  const auto gather = [](std::string_view groups) {
    return fmt::format(
        R"("sdy.mesh"() <{{mesh = #sdy.mesh<["x"=2, "y"=2, "z"=2]>, sym_name = "mesh"}}> : () -> ()
      func.func @main(%x: tensor<1xi32>) -> tensor<4xi32> {{
        %0 = "stablehlo.all_gather"(%x) {{all_gather_dim = 0, replica_groups = {},
          channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, use_global_device_ids}}
          : (tensor<1xi32>) -> tensor<4xi32>
        return %0 : tensor<4xi32> }})",
        groups);
  };
  const auto along = [&](std::string_view first, std::string_view second) {
    return gather(
        fmt::format("#stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = ["
                    "#stablehlo.axis_ref<name = {:?}>, #stablehlo.axis_ref<name = {:?}>]>",
                    first, second));
  };
  const importer::Declarations eight = {.devices = {.partitions = 8}, .reads_shardings = true};
  EXPECT_EQ(imported(along("z", "x"), eight),
            imported(gather("dense<[[0, 4, 1, 5], [2, 6, 3, 7]]> : tensor<2x4xi64>"), eight));
  EXPECT_NE(imported(along("z", "x"), eight), imported(along("x", "z"), eight));
  EXPECT_THAT(refusal(along("x", "x"), eight), testing::HasSubstr("the axis \"x\" twice"));
  EXPECT_THAT(refusal(along("x", "y")), testing::HasSubstr("not partitioned"));
}

}  // namespace
}  // namespace pliant::test
