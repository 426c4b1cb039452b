#include "import/ops/rules.h"

#include <unordered_map>

namespace pliant::importer {

const Rule* find_rule(std::string_view name) {
  static const auto kRules = [] {
    std::unordered_map<std::string_view, const Rule*> rules;
    for (const auto family :
         {batch_norm_rules(), collective_rules(), control_rules(), custom_call_rules(),
          elementwise_rules(), indexing_rules(), precision_rules(), product_rules(), random_rules(),
          reduction_rules(), shape_rules(), sharding_rules(), special_rules()}) {
      for (const Rule& rule : family) rules[rule.name] = &rule;
    }
    return rules;
  }();
  const auto found = kRules.find(name);
  return found == kRules.end() ? nullptr : found->second;
}

}  // namespace pliant::importer
