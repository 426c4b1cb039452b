#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "compiler/product_loops.h"
#include "compiler/tuning/knobs.h"
#include "kernel/lower.h"

namespace pliant::compiler {

/// A step whose schedule can be tuned. Sites of one structure share their results, in all programs.
struct Site {
  SiteKind kind = SiteKind::Loops;
  std::string structure;
  /// What a rule may look at. The last is the amount of work.
  std::vector<shape::Size> sizes;

  friend bool operator==(const Site&, const Site&) = default;
};

Site site_of(const ProductLoops& loops, bool is_in_chain);
Site site_of(const kernel::Call& call, bool is_in_chain);
Site site_of_chain(const shape::Size& rows, std::span<const Site> members);

/// Settings for the calls in which all conditions hold.
struct Choice {
  struct Condition {
    shape::Size size;
    int64_t low = 0, high = 0;
  };

  std::vector<Condition> where;
  Settings settings;
};

/// Gives a site's variants, of which the first that holds counts. It is asked once for each
/// Product, Chain and Launch without rounds, in the order of `runtime::walk`.
using Chooser = std::function<std::vector<Choice>(const Site&)>;

/// So that a decision takes well under a microsecond.
inline constexpr size_t kMostVariants = 32;

/// Without the conditions that always hold, the choices that are never taken, and all past the
/// limit.
std::vector<Choice> simplify(std::vector<Choice> choices, const shape::Facts& facts);

}  // namespace pliant::compiler
