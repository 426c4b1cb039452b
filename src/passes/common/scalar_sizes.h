#pragma once

#include <optional>
#include <unordered_map>

#include "ir/rewrite.h"

namespace pliant::passes {

/// Finds the scalars that the sizes alone decide, so that the host knows them without asking a
/// device. It follows values into and out of Fusions.
///
///     %n = size_value i64 n
///     %eight = constant i64 8
///     %is_long = lt %eight, %n        // min(max(n - 8, 0), 1)
class ScalarSizes {
 public:
  explicit ScalarSizes(const shape::Facts& facts) : facts_(facts) {}

  /// The size that an integer or a bool is, exactly.
  std::optional<ir::Size> size_of(ir::Value* value);
  /// The value where it is computed, which may be within a Fusion.
  ir::Value* source_of(ir::Value* value);

 private:
  std::optional<ir::Size> before_wrapping(const ir::Op& op);
  std::optional<ir::Size> binary(const ir::Op& op, const ir::Size& a, const ir::Size& b) const;
  std::optional<ir::Size> wrapped(const ir::Size& size, DType dtype) const;

  const shape::Facts& facts_;
  ir::ValueMap fusion_inputs_;
  std::unordered_map<const ir::Value*, std::optional<ir::Size>> sizes_;
};

}  // namespace pliant::passes
