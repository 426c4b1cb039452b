#include "import/mlir/text/clauses.h"

#include <algorithm>
#include <array>

#include "support/error.h"

namespace pliant::importer::text {
namespace {

/// The attribute that a key of an op's pretty form sets. With no key, it is what stands alone.
struct Spelling {
  std::string_view op;
  std::string_view key;
  std::string_view attribute;
  /// For `[0] x [1]`, or for the second thing that stands alone.
  std::string_view second;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {"func.call", "", "callee"},
    {"stablehlo.broadcast", "sizes", "broadcast_sizes"},
    {"stablehlo.broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.compare", "", "comparison_direction", "compare_type"},
    {"stablehlo.composite", "", "name"},
    {"stablehlo.concatenate", "dim", "dimension"},
    {"stablehlo.convolution", "lhs_dilate", "lhs_dilation"},
    {"stablehlo.convolution", "pad", "padding"},
    {"stablehlo.convolution", "reverse", "window_reversal"},
    {"stablehlo.convolution", "rhs_dilate", "rhs_dilation"},
    {"stablehlo.convolution", "stride", "window_strides"},
    {"stablehlo.custom_call", "", "call_target_name"},
    {"stablehlo.dot", "precision", "precision_config"},
    {"stablehlo.dot_general", "batching_dims", "lhs_batching_dimensions",
     "rhs_batching_dimensions"},
    {"stablehlo.dot_general", "contracting_dims", "lhs_contracting_dimensions",
     "rhs_contracting_dimensions"},
    {"stablehlo.dot_general", "precision", "precision_config"},
    {"stablehlo.dynamic_broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.dynamic_iota", "dim", "iota_dimension"},
    {"stablehlo.dynamic_slice", "sizes", "slice_sizes"},
    {"stablehlo.fft", "length", "fft_length"},
    {"stablehlo.fft", "type", "fft_type"},
    {"stablehlo.get_dimension_size", "dim", "dimension"},
    {"stablehlo.iota", "dim", "iota_dimension"},
    {"stablehlo.pad", "high", "edge_padding_high"},
    {"stablehlo.pad", "interior", "interior_padding"},
    {"stablehlo.pad", "low", "edge_padding_low"},
    {"stablehlo.reverse", "dims", "dimensions"},
    {"stablehlo.rng", "distribution", "rng_distribution"},
    {"stablehlo.rng_bit_generator", "algorithm", "rng_algorithm"},
    {"stablehlo.set_dimension_size", "dim", "dimension"},
    {"stablehlo.transpose", "dims", "permutation"},
});

Spelling spelling_of(std::string_view op, std::string_view key) {
  const auto* found = std::ranges::find_if(kSpellings, [&](const Spelling& spelling) {
    return spelling.op == op && spelling.key == key;
  });
  return found == kSpellings.end() ? Spelling{op, key, key} : *found;
}

/// `[start:limit, start:limit:stride]`
void read_ranges(Cursor& cursor, mlir::Module& module, mlir::Operation& op) {
  mlir::List starts;
  mlir::List limits;
  mlir::List strides;
  cursor.list_until("]", [&] {
    starts.push_back(module.add({cursor.integer()}));
    cursor.expect(":");
    limits.push_back(module.add({cursor.integer()}));
    strides.push_back(module.add({cursor.accept(":") ? cursor.integer() : int64_t{1}}));
  });
  op.attributes.push_back({"start_indices", module.add({std::move(starts)})});
  op.attributes.push_back({"limit_indices", module.add({std::move(limits)})});
  op.attributes.push_back({"strides", module.add({std::move(strides)})});
}

void read_value_of(std::string_view key, Cursor& cursor, AttributeReader& attributes,
                   mlir::Module& module, mlir::Operation& op) {
  const Spelling spelling = spelling_of(op.name, key);
  if (key == "dim_numbers") {
    attributes.convolution_axes(op.attributes);
  } else if (key == "window") {
    mlir::Dictionary window;
    attributes.dictionary(window);
    for (const auto& [name, value] : window) {
      op.attributes.push_back({spelling_of(op.name, name).attribute, value});
    }
  } else if (key == "format") {
    cursor.expect("e");
    op.attributes.push_back({"exponent_bits", module.add({cursor.integer()})});
    cursor.expect("m");
    op.attributes.push_back({"mantissa_bits", module.add({cursor.integer()})});
  } else if (key == "algorithm" && cursor.accept("<")) {
    attributes.entries_until(">", op.attributes);
  } else if (cursor.at("<")) {
    cursor.skip_brackets();
  } else if (is_digit(cursor.peek()) || cursor.at("-")) {
    // A colon after it starts the op's type, not the number's.
    op.attributes.push_back({spelling.attribute, module.add({cursor.integer()})});
  } else {
    op.attributes.push_back({spelling.attribute, attributes.attribute()});
    if (spelling.second.empty()) return;
    cursor.expect("x");
    op.attributes.push_back({spelling.second, attributes.attribute()});
  }
}

}  // namespace

void read_clause(Cursor& cursor, AttributeReader& attributes, mlir::Module& module,
                 mlir::Operation& op) {
  if (cursor.at("{")) {
    attributes.dictionary(op.attributes);
  } else if (cursor.at("<")) {
    cursor.skip_brackets();  // A sharding.
  } else if (op.name == "stablehlo.slice" && cursor.accept("[")) {
    read_ranges(cursor, module, op);
  } else if (cursor.accept("[")) {
    op.attributes.push_back({"index", module.add({cursor.integer()})});
    cursor.expect("]");
  } else {
    const size_t start = cursor.position();
    if (!cursor.at("@") && !cursor.at("\"") && cursor.peek_word().empty()) {
      cursor.fail_expecting("an operand, an attribute or `:`");
    }
    const std::string_view name = cursor.at("@")    ? attributes.symbol()
                                  : cursor.at("\"") ? attributes.string()
                                                    : cursor.word();
    if (cursor.accept("=")) return read_value_of(name, cursor, attributes, module, op);
    const Spelling spelling = spelling_of(op.name, "");
    const std::string_view attribute = op.attributes.empty() ? spelling.attribute : spelling.second;
    if (attribute.empty()) {
      cursor.seek(start);
      cursor.fail_expecting("an operand or `:`");
    }
    op.attributes.push_back({attribute, module.add({name})});
  }
}

}  // namespace pliant::importer::text
