#include "codegen/cuda/routine.h"

#include <llvm/IR/IRBuilder.h>

#include "codegen/control_flow.h"
#include "codegen/cuda/loops.h"
#include "codegen/cuda/module.h"
#include "codegen/index_emitter.h"

namespace pliant::codegen::cuda {
namespace {

using kernel::cuda::Routine;
using llvm::BasicBlock;
using llvm::Value;

class RoutineEmitter {
 public:
  RoutineEmitter(const Routine& routine, const Emission& emission, Invocation launch)
      : routine_(routine),
        emission_(emission),
        builder_(emission.builder),
        launch_(std::move(launch)),
        indices_(builder_),
        thread_(builder_.CreateZExt(thread_index(builder_), builder_.getInt64Ty())) {
    if (routine.shared_bytes > 0)
      launch_.scratch = shared_array(builder_, "arrays", routine.shared_bytes);
    for (size_t i = 0; i < routine.parameters; ++i)
      indices_.bind(kernel::parameter_symbol(i), launch_.sizes[i]);
  }

  void emit() {
    BasicBlock* preheader = close_preheader(builder_);
    emit_range(builder_, launch_.block, launch_.items, launch_.blocks, [&](Value* item) {
      indices_.enter(preheader);
      indices_.bind(Routine::kItem, item);
      emit(routine_.steps);
      emit_if(builder_, builder_.CreateIsNull(item), [&] { emit(routine_.after_first_item); });
      indices_.leave();
    });
  }

 private:
  Value* at(const Routine::Address& address) {
    Value* base =
        address.buffer == kernel::kScratch ? launch_.scratch : launch_.buffers[address.buffer];
    return builder_.CreatePtrAdd(base, indices_.scalar(address.byte_offset));
  }

  /// All threads get the same value, since none may overwrite it before all have read it.
  Value* read(llvm::Type* type, const Routine::Address& address) {
    Value* value = builder_.CreateLoad(type, at(address));
    emit_barrier(builder_);
    return value;
  }

  void emit(const Routine::Steps& steps) {
    for (const Routine::Step& step : steps)
      std::visit([&](const auto& action) { emit(action); }, step.action);
  }

  void emit(const Routine::Invoke& invoke) {
    std::vector<Value*> sizes;
    for (const shape::Size& size : invoke.sizes) sizes.push_back(indices_.scalar(size));
    Invocation invocation{.sizes = sizes,
                          .items = indices_.scalar(invoke.items),
                          .team_size = builder_.getInt64(invoke.team_size),
                          .block = builder_.getInt64(0),
                          .blocks = builder_.getInt64(1),
                          .scratch = at(invoke.scratch),
                          .scratch_bytes = indices_.scalar(invoke.scratch_bytes)};
    for (const Routine::Address& buffer : invoke.buffers) invocation.buffers.push_back(at(buffer));
    emit_items(emission_, invoke.call, invocation);
    emit_barrier(builder_);
  }

  void emit(const Routine::Copy& copy) {
    Value* from = at(copy.from);
    Value* to = at(copy.to);
    Value* unit = builder_.getInt64(copy.unit);
    emit_range(builder_, builder_.CreateMul(thread_, unit), indices_.scalar(copy.bytes),
               builder_.CreateMul(launch_.team_size, unit), [&](Value* offset) {
                 Value* value = builder_.CreateLoad(builder_.getIntNTy(8 * copy.unit),
                                                    builder_.CreatePtrAdd(from, offset));
                 builder_.CreateStore(value, builder_.CreatePtrAdd(to, offset));
               });
    emit_barrier(builder_);
  }

  void emit(const Routine::Set& set) {
    Value* value = builder_.CreateTrunc(indices_.scalar(set.value), builder_.getInt32Ty());
    Value* to = at(set.to);
    emit_if(builder_, builder_.CreateIsNull(thread_), [&] { builder_.CreateStore(value, to); });
    emit_barrier(builder_);
  }

  void emit(const Routine::Choice& choice) {
    emit_switch(builder_, read(builder_.getInt32Ty(), choice.index), choice.branches.size(),
                [&](size_t branch) { emit(choice.branches[branch]); });
  }

  void emit(const Routine::While& loop) {
    llvm::AllocaInst* count = new_variable(builder_, builder_.getInt64(0));
    emit_do_while(builder_, [&] {
      emit(loop.condition);
      Value* goes_on = builder_.CreateIsNotNull(read(builder_.getInt8Ty(), loop.predicate));
      if (loop.most_iterations) {
        Value* done = load_variable(builder_, count);
        builder_.CreateStore(builder_.CreateAdd(done, builder_.getInt64(1)), count);
        goes_on = builder_.CreateAnd(
            goes_on, builder_.CreateICmpSLT(done, builder_.getInt64(*loop.most_iterations)));
      }
      emit_if(builder_, goes_on, [&] { emit(loop.body); });
      return goes_on;
    });
  }

  const Routine& routine_;
  const Emission& emission_;
  llvm::IRBuilder<>& builder_;
  Invocation launch_;
  IndexEmitter indices_;
  Value* thread_;
};

}  // namespace

std::string compile_routine(const Routine& routine, const Target& target) {
  return compile_launch(target, routine.buffers, routine.parameters, routine.shared_bytes == 0,
                        [&](const Emission& emission, const Invocation& launch) {
                          allow_all_registers(emission.builder);
                          RoutineEmitter(routine, emission, launch).emit();
                        });
}

}  // namespace pliant::codegen::cuda
