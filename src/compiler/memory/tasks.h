#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/ir.h"
#include "program/program.h"

/// A fused function after buffer assignment: its ops in order, with memory for their values.
namespace pliant::compiler {

/// Memory that holds one value, or a series of values that replace each other in place.
struct Storage {
  program::Buffer::Kind kind = program::Buffer::Kind::Arena;
  /// Which argument, result, constant or cell it is. In the arena, `assign_slots` decides this.
  uint32_t index = 0;
  ir::Size bytes;
};

using StorageId = uint32_t;

/// Where a value's first element is.
struct Place {
  StorageId storage = 0;
  ir::Size byte_offset;
};

/// A value belongs in `target`, but the old contents of that were still needed while it was made.
/// So it is written to `back`. A loop then swaps the two, and any other block copies it over.
struct DoubleBuffer {
  StorageId target = 0, back = 0;
};

/// A value within a Chain, of which only the rows in progress are in memory.
struct Strip {
  StorageId storage = 0;
  ir::Size row_bytes;
};

struct Task;
using Tasks = std::vector<Task>;

/// An op that does work at run time, unlike a view or a constant.
struct Task {
  /// Null for a copy of the one operand to the one result.
  const ir::Op* op = nullptr;
  /// The op's operands. A While has only its predicate, as its initial values are in `results`.
  std::vector<Place> operands;
  std::vector<StorageId> results;
  std::vector<Tasks> regions;
  std::vector<DoubleBuffer> double_buffers;  ///< of a While, which swaps them after each iteration
  std::vector<Strip> strips;                 ///< of a Chain
  ir::Size row_bytes_in_place;               ///< of a Chain: see `program::Chain`
  ir::Location location;

  bool is(ir::OpCode code) const { return op != nullptr && op->code == code; }
  bool is_matmul() const { return is(ir::OpCode::Dot) || is(ir::OpCode::DotFusion); }
  /// Where an operand or a result of the op is.
  Place place_of(const ir::Value* value) const;
  /// The lines of the user's program that it comes from, as "model.py:7, model.py:9".
  std::string source_lines() const;
};

struct BufferAssignment {
  std::vector<Storage> storages;  ///< Some of these are left unused.
  std::vector<Tensor> constants;
  Tasks tasks;  ///< These point into the function, which must outlive them.
};

}  // namespace pliant::compiler
