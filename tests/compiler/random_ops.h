#pragma once

#include <initializer_list>
#include <vector>

#include "tests/compiler/program_draft.h"

/// The ways to extend a draft, and what they share.
namespace pliant::test::random_ops {

using enum ir::OpCode;
using ir::Axes;
using ir::Block;
using ir::OpCode;
using ir::Shape;
using ir::Size;
using ir::Sizes;
using ir::TypeSet;
using ir::Value;
using ir::Values;

constexpr Traits kAnyReal = {Traits::kNotWhole};

Sizes pick(const Sizes& sizes, const Axes& axes);

/// For each of `count` axes, most often `usual` and else one of `others`.
Sizes mostly(ProgramDraft& d, size_t count, int64_t usual, std::initializer_list<int> others);

/// A size of at most `size`.
Size part_of(ProgramDraft& d, const Size& size);

Item combine(ProgramDraft& d, OpCode code, Item x, Item y);

/// What a Gather and a Scatter both need.
struct Indexing {
  Value* indices = nullptr;
  std::vector<ir::Attribute> attributes;  ///< the five lists of axes
  Sizes slice;
  Shape gathered;  ///< the shape of the result, or of the updates
};

Indexing choose_indexing(ProgramDraft& d, const Shape& operand);

/// Reductions that are each broadcast back and combined with their input, as in a softmax.
void add_normalization(ProgramDraft& d);

// Each adds one op, with what its operands need, or gives up.
void add_broadcast(ProgramDraft& d);
void add_reshape(ProgramDraft& d);
void add_transpose(ProgramDraft& d);
void add_slice(ProgramDraft& d);
void add_reverse(ProgramDraft& d);
void add_windows(ProgramDraft& d);
void add_pad(ProgramDraft& d);
void add_concatenate(ProgramDraft& d);
void add_dynamic_slice(ProgramDraft& d);
void add_dynamic_update_slice(ProgramDraft& d);
void add_load_or_store(ProgramDraft& d);
void add_gather(ProgramDraft& d);
void add_selection(ProgramDraft& d);
void add_reduce(ProgramDraft& d);
void add_reduce_window(ProgramDraft& d);
void add_cumulative(ProgramDraft& d);
void add_scatter(ProgramDraft& d);
void add_dot(ProgramDraft& d);
void add_convolution(ProgramDraft& d);
void add_sort(ProgramDraft& d);
void add_top_k(ProgramDraft& d);

/// Adds any one op, or nothing if the chosen op does not suit.
void add_random_op(ProgramDraft& draft);

}  // namespace pliant::test::random_ops
