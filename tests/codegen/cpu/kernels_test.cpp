// Runs whole kernels on each instruction set, and so on NEON where no other test can.

#include <algorithm>

#include "codegen/cpu/loops.h"
#include "codegen/cpu/matmul/micro_kernels.h"
#include "ir/reference/interpreter.h"
#include "ir/text.h"
#include "kernel/cpu/schedule.h"
#include "runtime/cpu/matmul/abi.h"
#include "tests/codegen/cpu/on_each_isa.h"
#include "tests/testing/tensors.h"

namespace pliant::test {
namespace {

using namespace codegen::cpu;

Tensor copy_to(Machine& machine, const Tensor& tensor) {
  return Tensor::borrow(tensor.dtype, tensor.dims, machine.place(tensor.bytes()).data());
}

struct Fused {
  std::string_view type;  ///< of `%x`
  int rows;
  std::string_view ops;  ///< they end with `%r`
};

constexpr Fused kFused[] = {
    {"f32[n]", 1, "%r = mul %x, %x"},
    {"i8[n]", 1, "%back = reverse %x axes=[0]\n %r = max %x, %back"},
    {"bf16[n]", 1, "%r = convert %x f64"},
    {"f64[n, 5]", 2, "%r = transpose %x [1, 0]"},
    {"f32[n, 70]", 2, "%r = transpose %x [1, 0]"},
    {"i8[70, n]", 2, "%r = transpose %x [1, 0]"},
    {"f32[n, 3, 3]", 3, "%t = transpose %x [0, 2, 1]\n %r = sub %x, %t"},
    {"f64[n, 5, 6]", 3, "%back = reverse %x axes=[1, 2]\n %r = transpose %back [0, 2, 1]"},
    {"f32[n, 7]", 1, "%r = reduce %x, %zero axes=[1] max"},
    {"f32[n, 21]", 2, "%r = cumulative %x, %zero axis=1 max"},
    {"f32[n, 40]", 1, "%r = reduce %x, %zero axes=[0] max"},
    {"f32[n]", 1, R"(%padded = pad %x, %zero low=[3] high=[5]
                     %windows = windows %padded axes=[0] window=[9]
                     %r = reduce %windows, %zero axes=[1] max)"},
    {"f32[n, 2]", 1, "%r = reduce %x, %zero axes=[1] add"},
    {"f32[3, n]", 2, "%r = pad %x, %zero low=[1, 2] high=[0, 3]"},
    {"f32[n, 7]", 1, "%r = reduce %x, %zero axes=[0] max"},
    {"f32[3, n]", 1, R"(%squares = mul %x, %x
                        %sums = reduce %squares, %zero axes=[1] add
                        %kept = stage %sums
                        %wide = broadcast %kept [3, n] axes=[0]
                        %r = sub %x, %wide)"},
};

SUITE_ON_EACH_ISA(Kernels);

TEST_P(Kernels, LoopsMatchTheInterpreter) {
  const Target target = Target::native(machine.isa());
  for (const auto& [type, rows, ops] : kFused) {
    const ir::Function function = ir::parse(fmt::format(R"(func @f(%in: {}) {{
        %out = fusion %in rows={} (%x) {{
          %zero = constant f32 0
          {}
          %staged = stage %r
          return %staged
        }}
        return %out
      }})",
                                                        type, rows, ops));
    const ir::Op& fusion = *function.body.ops[0];
    const auto call = kernel::cpu::schedule(kernel::lower(fusion, function.facts).at(0), target);
    const std::string code = compile_loops(call->kernel, target);
    for (const int64_t n : {0, 1, 3, 4, 5, 8, 15, 16, 17, 67}) {
      const shape::Bindings sizes = {{"n", n}};
      const std::vector<Tensor> inputs = random_arguments(function, sizes);
      const Tensor expected = ir::interpret(function, inputs, sizes)[0];
      machine.clear();
      const Tensor input = copy_to(machine, inputs[0]);
      const Tensor output = copy_to(machine, expected);
      std::ranges::fill(output.bytes(), std::byte{0x7F});
      std::vector<int64_t> arguments;
      for (const ir::Value* buffer : call->buffers) {
        arguments.push_back(address_of((buffer == fusion.result() ? output : input).bytes()));
      }
      for (const ir::Size& size : call->sizes) arguments.push_back(evaluate(size, sizes));
      machine.launch(code, arguments, 0, evaluate(call->items, sizes));
      EXPECT_TRUE(tensors_match(output, expected)) << "at n=" << n << " of " << ops;
    }
  }
}

template <class Call>
void call_with(Machine& machine, const std::string& code, const Call& call) {
  machine.call(code, {address_of(machine.place(std::as_bytes(std::span(&call, 1))))});
}

TEST_P(Kernels, ProductsMatchTheInterpreter) {
  const Target target = Target::native(machine.isa());
  constexpr int kRows = runtime::cpu::kDotRows;
  constexpr int64_t kDepth = 37;
  constexpr int64_t kColumns = 32;
  for (const DType dtype : {DType::F32, DType::F64}) {
    const ir::Function function = ir::parse(fmt::format(R"(
        func @f(%a: {0}[{1}, {2}], %t: {0}[{3}, {2}]) {{
          %b = transpose %t [1, 0]
          %c = dot %a, %b lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
          return %b, %c
        }})",
                                                        name(dtype), kRows, kDepth, kColumns));
    const std::vector<Tensor> inputs = random_arguments(function, {});
    const std::vector<Tensor> expected = ir::interpret(function, inputs, {});
    const int64_t element = byte_width(dtype);
    const int64_t a_row = kDepth * element;
    const int64_t c_row = kColumns * element;
    const std::byte* a = machine.place(inputs[0].bytes()).data();
    const std::byte* transposed = machine.place(inputs[1].bytes()).data();
    const auto zeros_like = [&](const Tensor& like) {
      return copy_to(machine, Tensor::zeros(dtype, like.dims));
    };

    const Tensor b = zeros_like(expected[0]);
    call_with(
        machine, pack_kernel(dtype, Packing::Transpose, target).generate(),
        runtime::cpu::PackCall{transposed, b.data.get(), kDepth, kColumns, element, a_row, c_row});
    EXPECT_TRUE(tensors_match(b, expected[0]));

    const Tensor copied = zeros_like(expected[0]);
    call_with(machine, pack_kernel(dtype, Packing::Copy, target).generate(),
              runtime::cpu::PackCall{b.data.get(), copied.data.get(), kDepth, kColumns, c_row,
                                     element, c_row});
    EXPECT_TRUE(tensors_match(copied, expected[0]));

    const Tensor by_tiles = zeros_like(expected[1]);
    const int64_t panel_row = int64_t{2} * target.vector_bytes();
    call_with(machine, tile_kernel(dtype, kRows, 2, target).generate(),
              runtime::cpu::TileCall{.a = {a, a + a_row},
                                     .c = {by_tiles.data.get(), by_tiles.data.get() + c_row},
                                     .b = b.data.get(),
                                     .panels = c_row / panel_row,
                                     .terms = kDepth,
                                     .stretch = 10,
                                     .a_term_stride = element,
                                     .b_term_stride = c_row,
                                     .b_panel_stride = panel_row});
    EXPECT_TRUE(tensors_match(by_tiles, expected[1]));

    const Tensor by_dots = zeros_like(expected[1]);
    call_with(
        machine, dots_kernel(dtype, target).generate(),
        runtime::cpu::DotCall{.a = {a, a + a_row},
                              .c = {by_dots.data.get(), by_dots.data.get() + c_row},
                              .b = transposed,
                              .groups = kColumns / runtime::cpu::dot_columns(target.vector_bytes()),
                              .k = kDepth,
                              .b_column_stride = a_row});
    EXPECT_TRUE(tensors_match(by_dots, expected[1]));
  }
}

}  // namespace
}  // namespace pliant::test
