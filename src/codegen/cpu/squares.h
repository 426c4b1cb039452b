#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

namespace pliant::codegen::cpu {

/// Transposes vectors that are as many as their lanes, which must be a power of two.
void transpose(llvm::IRBuilder<>& builder, std::span<llvm::Value*> square);

/// Stands in for a gather or a scatter of which each lane walks along a row of memory. Every `side`
/// steps, a piece of each row is moved as one vector, and transposed. With a side of 4:
///
///     for k in range(m):                      for block in range(0, m, 4):
///         use(x[i : i + 4, k])                    stack = transpose(x[i : i + 4, block : block +
///         4])
///                                                 for k in range(4):
///                                                     use(stack[k])
class Squares {
 public:
  struct Rows {
    llvm::Type* element;
    llvm::Value* first;   ///< the address of the first lane's row
    llvm::Value* stride;  ///< the elements from one row to the next
    unsigned count;       ///< the lanes, which are a multiple of the side
    llvm::Value* live;    ///< how many of them count, or null for all
  };

  /// The stack has room for `depth` steps, a power of two that is at least the side.
  Squares(llvm::IRBuilder<>& builder, const Rows& rows, unsigned side, unsigned depth);

  /// Each moves the `side` steps from `block` on, but none from `end` on.
  void read(llvm::Value* block, llvm::Value* end) const;
  void write(llvm::Value* block, llvm::Value* end) const;
  /// Where the vector of this step is on the stack.
  llvm::Value* place_of(llvm::Value* step) const;

 private:
  /// Calls `body` for each square, with its first row and its vectors' places on the stack.
  void for_each(
      llvm::Value* block,
      llvm::function_ref<void(llvm::Value* row, std::span<llvm::Value*> places)> body) const;
  llvm::Value* address(llvm::Value* row, llvm::Value* block) const;
  llvm::Value* mask_for(llvm::Value* block, llvm::Value* end) const;
  /// A row beyond the live ones has no memory of its own.
  llvm::Value* if_live(llvm::Value* row, unsigned offset, llvm::Value* own,
                       llvm::Value* otherwise) const;

  llvm::IRBuilder<>* builder_;
  Rows rows_;
  unsigned side_, depth_;
  llvm::VectorType* vector_;
  llvm::AllocaInst* stack_;
};

}  // namespace pliant::codegen::cpu
