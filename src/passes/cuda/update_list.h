#pragma once

#include <string>

#include "passes/common/names.h"

namespace pliant::passes::cuda {

/// The updates of a Scatter as a flat list in the order in which they apply. Each has a key, and
/// two of them either have the same key and cover the same elements, or do not meet at all.
///
/// A key counts through the target's *keyed* axes: the batch axes, and those along which a window
/// can have several places. Windows that may overlap in part are cut into slices along those. For
/// a target of `f32[4]`:
///
///     indices   [0]     [1]     [3]            keys      0  1  1  2  -1  -1
///     updates   [a, b]  [c, d]  [e, f]         updates   a  b  c  d   e   f
struct UpdateList {
  static constexpr int64_t kDropped = -1;

  Value* keys = nullptr;
  Values updates;  ///< for each target, with the list as the first axis

  const Size& length() const { return keys->shape()[0]; }
};

/// Converts between a Scatter and its UpdateList.
class ScatterKeys {
 public:
  ScatterKeys(Builder& builder, const Op& scatter);

  /// Whether two windows may share some of their elements, but not all.
  bool windows_overlap() const;
  /// Whether there is a keyed axis. Without one, all windows are in the same place.
  bool has_keys() const { return !keyed_.empty(); }
  /// All keys are below this.
  Size key_count() const { return element_count(pick(target_shape(), keyed_)); }

  UpdateList list() const;
  /// Emits a Scatter of the list into `targets`, with that combiner and those attributes.
  Values apply(const Values& targets, const UpdateList& list, const Block& combiner,
               const std::string& method, bool is_unique = false) const;

 private:
  const Shape& target_shape() const { return scatter_.result()->shape(); }
  DType key_type() const;
  /// Gives the keys in an array of that shape: the scatter's batch, and then the cut axes.
  Value* keys_of(const Shape& shape) const;

  Builder& builder_;
  const Op& scatter_;
  Axes spanned_;  ///< the target's axes that the window axes of the updates run along
  Shape window_;  ///< its size along each axis of the target
  Axes keyed_;
  Axes cut_;  ///< the keyed axes that are also spanned
};

}  // namespace pliant::passes::cuda
