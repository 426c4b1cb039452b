#pragma once

#include <llvm/IR/IRBuilder.h>

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "shape/size.h"

namespace pliant::codegen {

/// Emits sizes as i64 arithmetic. Each subexpression is computed once, in the outermost loop that
/// can compute it. For `m * i + j + 1`, the product goes before the loop over `j`. A size is a
/// polynomial, so its terms can be regrouped freely to hoist as much as possible.
class IndexEmitter {
 public:
  explicit IndexEmitter(llvm::IRBuilder<>& builder) : builder_(builder), levels_(1) {}

  /// Opens the body of a loop, which is entered only through the finished block `preheader`.
  void enter(llvm::BasicBlock* preheader);
  void leave();

  /// `value` is a scalar, or a vector with an element for each lane.
  void bind(const std::string& symbol, llvm::Value* value);
  /// Until its loop is left, the symbol's value is that of the first lane, and each lane adds one.
  void count_lanes_with(const std::string& symbol);

  /// Gives the difference between neighbouring lanes, if it is a constant. Scalar code has 0.
  std::optional<int64_t> lane_stride(const shape::Size& size) const;
  /// Values that rise by 0 or 1 from one lane to the next, as those of `i // 2` do.
  struct Pattern {
    shape::Size first;
    std::vector<int> steps;  ///< from the first lane to each
    int most_sharers = 1;    ///< the most lanes that have one value
  };
  /// Gives nothing for any other size, or unless the symbol that counts the lanes is bound to 0.
  std::optional<Pattern> lane_pattern(const shape::Size& size, unsigned lanes) const;
  /// Gives the value in the first lane. The size may use no symbol that is bound to a vector.
  llvm::Value* scalar(const shape::Size& size);
  /// Gives the first lane's address of the element `size`. What the innermost loop does not change
  /// goes into the base, and a constant comes last, which is the form of a CPU's addressing modes.
  llvm::Value* address(llvm::Type* element, llvm::Value* array, const shape::Size& size);
  /// Gives the value in each lane, wrapped to the integer `type`.
  llvm::Value* vector(const shape::Size& size, unsigned lanes, llvm::Type* type);

 private:
  struct Binding {
    llvm::Value* value = nullptr;
    size_t level = 0;
  };
  struct Level {
    llvm::BasicBlock* preheader = nullptr;
    std::unordered_map<shape::Size, llvm::Value*> known;
  };

  /// As `lane_stride`, but the difference may be symbolic, like the stride of Halide's Ramp.
  std::optional<shape::Size> ramp_stride(const shape::Size& size) const;
  /// Gives the depth of the innermost loop that binds one of the symbols.
  size_t level_of(const shape::Atom& atom) const;
  size_t level_of(const shape::Term& term) const;
  size_t level_of(const shape::Size& size) const;
  llvm::Value* compute(const shape::Size& size, size_t level);
  llvm::Value* combine(shape::Atom::Kind kind, llvm::Value* lhs, llvm::Value* rhs);

  llvm::IRBuilder<>& builder_;
  std::vector<Level> levels_;
  std::unordered_map<std::string, Binding> bindings_;
  std::optional<std::string> lane_symbol_;
};

/// Gives the constant vector `0, 1, 2, ...`.
llvm::Constant* lane_numbers(llvm::Type* type, unsigned lanes);

}  // namespace pliant::codegen
