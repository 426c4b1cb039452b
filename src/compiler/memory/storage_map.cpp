#include "compiler/memory/storage_map.h"

#include <algorithm>
#include <optional>

#include "ir/indexing.h"
#include "ir/op_table.h"
#include "shape/epochs.h"
#include "support/error.h"

namespace pliant::compiler {

using ir::Value;

bool has_data_dependent_shape(const Value* value) {
  return std::ranges::any_of(value->shape(),
                             [](const ir::Size& size) { return shape::epoch_of(size) > 0; });
}

StorageId StorageMap::add(const ir::Type& type, Kind kind, size_t index) {
  const auto id = static_cast<StorageId>(assignment_.storages.size());
  assignment_.storages.push_back({kind, static_cast<uint32_t>(index), type.byte_count()});
  merged_into_.push_back(id);
  return id;
}

void StorageMap::put_constant(const ir::Op& op) {
  put(op.result(), add(op.result()->type, Kind::Constant, assignment_.constants.size()));
  assignment_.constants.push_back(op.tensor("value"));
}

void StorageMap::put_packed(const ir::Op& op) {
  const uint32_t argument = assignment_.storages[storage(op.operands[0])].index;
  put(op.result(), add(op.result()->type, Kind::Packed, argument));
}

Place StorageMap::place(const Value* value) const {
  if (!is_view(value)) return {storage(value), 0};
  const std::optional<ir::StridedView> view = ir::strided_view(value, facts_);
  internal_check(view.has_value(), "a view outside a Fusion has no strides");
  return {storage(value), view->offset * byte_width(value->dtype())};
}

bool StorageMap::have_same_size(const Value* a, const Value* b) const {
  return facts_.prove_equal(a->type.byte_count(), b->type.byte_count());
}

bool StorageMap::is_whole(const Value* value) const {
  // A reshape of data-dependent sizes keeps the count of elements only once a check has passed, and
  // the storage may be written before that check.
  if (is_view(value) &&
      (has_data_dependent_shape(value) || has_data_dependent_shape(base_of(value)))) {
    return have_same_size(value, base_of(value));
  }
  while (const ir::Op* reshape = ir::made_by(value, ir::OpCode::Reshape))
    value = reshape->operands[0];
  return !is_view(value) || have_same_size(value, base_of(value));
}

bool StorageMap::have_same_epoch(StorageId a, StorageId b) const {
  const ir::Size& first = assignment_.storages[a].bytes;
  const ir::Size& second = assignment_.storages[b].bytes;
  return first == second || (shape::epoch_of(first) == 0 && shape::epoch_of(second) == 0);
}

void StorageMap::apply_merges(Tasks& tasks) const {
  const auto resolve = [&](StorageId& storage) {
    while (merged_into_[storage] != storage) storage = merged_into_[storage];
  };
  for (Task& task : tasks) {
    for (Place& operand : task.operands) resolve(operand.storage);
    for (StorageId& result : task.results) resolve(result);
    for (DoubleBuffer& pair : task.double_buffers) resolve(pair.target);
    for (Tasks& region : task.regions) apply_merges(region);
  }
}

}  // namespace pliant::compiler
