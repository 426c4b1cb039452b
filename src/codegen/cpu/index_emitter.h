#pragma once

#include <llvm/IR/IRBuilder.h>

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "shape/size.h"

namespace pliant::codegen::cpu {

/// Emits sizes as i64 arithmetic, each part in the outermost loop that it can be computed in.
class IndexEmitter {
 public:
  /// Lane `k` holds `first + k * stride`.
  struct Ramp {
    shape::Size first, stride;
  };

  explicit IndexEmitter(llvm::IRBuilder<>& builder) : builder_(builder), levels_(1) {}

  /// Opens the body of a loop, which is entered only through the finished block `preheader`.
  void enter(llvm::BasicBlock* preheader);
  void leave();

  /// `value` is a scalar, or a vector with an element for each lane.
  void bind(const std::string& symbol, llvm::Value* value);
  /// Until its loop is left, the symbol's value is that of the first lane, and each lane adds one.
  void count_lanes_with(const std::string& symbol);

  /// Nothing if the lanes' values are not evenly spaced.
  std::optional<Ramp> ramp(const shape::Size& size) const;
  /// The value in the first lane, for a size that has a ramp.
  llvm::Value* scalar(const shape::Size& size);
  /// Of the element `size` of an array, in the first lane. What the innermost loop does not change
  /// goes into the base, and a constant comes last, which is how a CPU's addressing modes take it.
  llvm::Value* address(llvm::Type* element, llvm::Value* array, const shape::Size& size);
  /// The value in each lane, wrapped to the integer `type`.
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

/// The constant vector `0, 1, 2, ...`.
llvm::Constant* lane_numbers(llvm::Type* type, unsigned lanes);

}  // namespace pliant::codegen::cpu
