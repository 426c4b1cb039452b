#include "passes/regions.h"

#include "ir/rewrite.h"
#include "passes/axes.h"

namespace pliant::passes {

using ir::Values;

Values emit_reduction(ir::Builder& builder, ir::OpCode code, const ir::Op& like, Values inputs,
                      std::vector<ir::Attribute> attributes) {
  std::vector<ir::Block> regions;
  regions.push_back(ir::clone(like.regions[0]));
  return results_of(builder.emit(code, join(std::move(inputs), reduction_inits(like)),
                                 std::move(attributes), std::move(regions)));
}

Values results_of(const ir::Op& op) {
  Values results;
  for (const auto& result : op.results) results.push_back(result.get());
  return results;
}

}  // namespace pliant::passes
