#pragma once

#include <span>
#include <vector>

#include "compiler/tuning/rule.h"
#include "tune/race.h"
#include "tune/search.h"

namespace pliant::tune {

/// One race of a lineup.
struct Final {
  Point point;
  double weight = 0;          ///< the site's share of the call
  std::vector<Ratio> losses;  ///< of each schedule, against the untuned one
};

/// Cuts `box` into at most 16 regions, and gives each the schedule that lost the least time in it.
/// A cut or a schedule must gain more than the noise explains, or the region stays untuned.
compiler::Rule fit_rule(const Lineup& lineup, std::span<const Final> finals,
                        const compiler::Region& box);

}  // namespace pliant::tune
