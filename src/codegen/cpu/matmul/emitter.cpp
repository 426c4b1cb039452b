#include "codegen/cpu/matmul/emitter.h"

#include <llvm/Analysis/VectorUtils.h>

#include "codegen/cpu/llvm_module.h"
#include "codegen/ops/dot.h"

namespace pliant::codegen::cpu {
namespace {

llvm::FunctionType* takes_a_pointer(llvm::LLVMContext& context) {
  return llvm::FunctionType::get(llvm::Type::getVoidTy(context),
                                 {llvm::PointerType::getUnqual(context)}, false);
}

}  // namespace

Emitter::Emitter(llvm::IRBuilder<>& builder, llvm::Function& function, const Arithmetic& arithmetic,
                 const Target& target)
    : ir_(builder),
      function_(function),
      emission_{builder, target, nullptr},
      arithmetic_(arithmetic),
      element_bytes_(byte_width(arithmetic.sums)),
      vector_bytes_(target.vector_bytes()),
      lanes_(static_cast<int>(vector_bytes_ / element_bytes_)),
      element_(memory_type(builder.getContext(), arithmetic.sums)),
      vector_(llvm::FixedVectorType::get(element_, lanes_)) {}

void Emitter::add_product(llvm::AllocaInst* sum, Value* a, Value* b) {
  const Lanes before(emission_, get(sum)), x = before.with(a), y = before.with(b);
  if (const std::optional<DotInstruction>& instruction = arithmetic_.instruction) {
    const bool is_in_order = instruction->first == arithmetic_.a;
    set(sum,
        add_dot_products(*instruction, before, is_in_order ? x : y, is_in_order ? y : x).value());
  } else {
    set(sum, (before.is_float() ? fma(x, y, before) : before + x * y).value());
  }
}

/// Adds neighbouring lanes, two vectors into one, until each vector has one lane left.
void Emitter::store_totals(std::vector<Value*> sums, Value* address) {
  int width = lanes_;
  const auto every_other = [&](size_t pair, int first) {
    return Lanes(emission_, ir_.CreateShuffleVector(sums[pair], sums[pair + 1],
                                                    llvm::createStrideMask(first, 2, width)));
  };
  for (int lanes_each = lanes_; lanes_each > 1; lanes_each /= 2) {
    if (sums.size() == 1) {
      sums.push_back(sums[0]);
      width /= 2;
    }
    for (size_t i = 0; i < sums.size(); i += 2)
      sums[i / 2] = (every_other(i, 0) + every_other(i, 1)).value();
    sums.resize(sums.size() / 2);
  }
  for (int64_t i = 0; i < std::ssize(sums); ++i) store(sums[i], at(address, i * vector_bytes_));
}

MicroKernel micro_kernel(std::string name, const std::string& details, const Arithmetic& arithmetic,
                         const Target& target, const std::function<void(const Emitter&)>& emit) {
  const Extensions needs = arithmetic.instruction ? arithmetic.instruction->needs : Extensions();
  const auto body = [=](llvm::IRBuilder<>& builder, llvm::Function& function) {
    // Only these kernels get the extensions, so that a program needs no more than its matmuls do.
    if (!needs.empty()) {
      function.addFnAttr("target-features",
                         std::string(target.features().llvm_features) + llvm_features_of(needs));
    }
    emit(Emitter(builder, function, arithmetic, target));
  };
  std::string key = name + details;
  return {std::move(name), std::move(key), needs,
          [=] { return compile_function(target, takes_a_pointer, body); }};
}

}  // namespace pliant::codegen::cpu
