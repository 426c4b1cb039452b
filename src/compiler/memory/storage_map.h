#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/memory/aliasing.h"
#include "compiler/memory/tasks.h"

namespace pliant::compiler {

bool has_data_dependent_shape(const ir::Value* value);

/// The storages that buffer assignment has made so far, and which of them holds each value.
class StorageMap {
 public:
  using Kind = program::Buffer::Kind;

  /// Adds the storages and constants to `assignment`.
  StorageMap(const shape::Facts& facts, BufferAssignment& assignment)
      : facts_(facts), assignment_(assignment) {}

  StorageId add(const ir::Type& type, Kind kind = Kind::Arena, size_t index = 0);
  void put(const ir::Value* value, StorageId storage) { storages_[value] = storage; }
  void put_constant(const ir::Op& op);
  void put_packed(const ir::Op& op);

  bool holds(const ir::Value* value) const { return storages_.contains(base_of(value)); }
  StorageId storage(const ir::Value* value) const { return storages_.at(base_of(value)); }
  bool is_in(const ir::Value* value, StorageId id) const {
    return holds(value) && storage(value) == id;
  }
  Place place(const ir::Value* value) const;

  bool have_same_size(const ir::Value* a, const ir::Value* b) const;
  /// Whether a dense value fills its whole storage.
  bool is_whole(const ir::Value* value) const;
  /// Whether one storage could stand in for the other. Memory of a data-dependent size exists only
  /// once that size is known, and has room for just that size.
  bool have_same_epoch(StorageId a, StorageId b) const;

  /// Makes `storage` another name for `target`, also in the tasks that are made already.
  /// `apply_merges` renames it in those at the end.
  void merge(StorageId storage, StorageId target) { merged_into_[storage] = target; }
  void apply_merges(Tasks& tasks) const;

 private:
  const shape::Facts& facts_;
  BufferAssignment& assignment_;
  std::unordered_map<const ir::Value*, StorageId> storages_;
  std::vector<StorageId> merged_into_;
};

}  // namespace pliant::compiler
