#include "tune/fit_rule.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pliant::tune {
namespace {

using compiler::Region;

constexpr int kDepth = 4;
/// Of the site's time, what a further region must save.
constexpr double kLeastGain = 0.002;
/// A schedule is charged this many standard errors, as the best of several is partly luck.
constexpr double kDoubt = 1.5;
/// What a time differs by from one size to the next, even on a quiet machine.
constexpr double kLeastError = 0.03;
/// Users mind a loss more than they like a gain.
constexpr double kWeightOfLosses = 1.5;

/// The time that each schedule loses over some races.
class Tally {
 public:
  Tally(size_t schedules, double scatter)
      : losses_(schedules), variances_(schedules), scatter_(scatter) {}

  void add(const Final& race) {
    for (size_t i = 0; i < losses_.size(); ++i) {
      const auto [loss, error] = race.losses[i];
      losses_[i] += race.weight * (loss > 0 ? kWeightOfLosses * loss : loss);
      variances_[i] += race.weight * race.weight * (error * error + scatter_ * scatter_);
    }
  }

  double cost(size_t schedule) const {
    return schedule == kUntuned ? 0 : losses_[schedule] + kDoubt * std::sqrt(variances_[schedule]);
  }

  size_t best() const {
    size_t best = kUntuned;
    for (size_t i = 0; i < losses_.size(); ++i) {
      if (cost(i) < cost(best)) best = i;
    }
    return best;
  }

  double least_cost() const { return cost(best()); }

 private:
  std::vector<double> losses_, variances_;
  double scatter_;
};

/// How much the schedules' speeds beside each other differ between races of about the same size.
/// Short races do not show all of their own error, and a rule must not follow that.
double scatter_of(std::vector<const Final*> races) {
  std::ranges::sort(races, {}, [](const Final* race) { return race->point.back(); });
  std::vector<double> changes;
  for (size_t next = 1; next < races.size(); ++next) {
    const std::vector<Ratio>&a = races[next - 1]->losses, &b = races[next]->losses;
    for (size_t i = 1; i < a.size(); ++i)
      changes.push_back(std::abs(a[i].log - a[0].log - (b[i].log - b[0].log)));
  }
  return std::max(kLeastError, changes.empty() ? 0 : median(changes));
}

class Tree {
 public:
  Tree(const Lineup& lineup, double least_gain, double scatter)
      : lineup_(lineup), least_gain_(least_gain), scatter_(scatter) {}

  void grow(std::vector<const Final*> races, Region region, int depth) {
    Tally all(lineup_.size(), scatter_);
    for (const Final* race : races) all.add(*race);
    Cut best{.cost = all.least_cost() - least_gain_};
    for (size_t axis = 0; depth < kDepth && axis < region.bounds.size(); ++axis)
      improve(best, races, axis);
    if (best.last < 0) {
      region.settings = lineup_[all.best()];
      rule.push_back(std::move(region));
      return;
    }
    const auto above = std::ranges::partition(
        races, [&](const Final* race) { return race->point[best.axis] <= best.last; });
    Region lower = region;
    lower.bounds[best.axis].high = best.last;
    region.bounds[best.axis].low = best.last + 1;
    grow({races.begin(), above.begin()}, std::move(lower), depth + 1);
    grow({above.begin(), above.end()}, std::move(region), depth + 1);
  }

  compiler::Rule rule;

 private:
  struct Cut {
    double cost = 0;
    size_t axis = 0;
    int64_t last = -1;  ///< of the lower side
  };

  void improve(Cut& best, std::vector<const Final*>& races, size_t axis) const {
    std::ranges::sort(races, {}, [&](const Final* race) { return race->point[axis]; });
    std::vector<double> costs_from(races.size());
    Tally above(lineup_.size(), scatter_);
    for (size_t i = races.size(); i-- > 0;) {
      above.add(*races[i]);
      costs_from[i] = above.least_cost();
    }
    Tally below(lineup_.size(), scatter_);
    for (size_t i = 1; i < races.size(); ++i) {
      below.add(*races[i - 1]);
      const int64_t low = races[i - 1]->point[axis];
      const int64_t high = races[i]->point[axis];
      const double cost = below.least_cost() + costs_from[i];
      if (low == high || cost >= best.cost) continue;
      const auto between =
          static_cast<int64_t>(std::sqrt(static_cast<double>(low) * static_cast<double>(high)));
      best = {cost, axis, std::clamp(between, low, high - 1)};
    }
  }

  const Lineup& lineup_;
  double least_gain_, scatter_;
};

}  // namespace

compiler::Rule fit_rule(const Lineup& lineup, std::span<const Final> finals, const Region& box) {
  std::vector<const Final*> races;
  double weight = 0;
  for (const Final& race : finals) {
    races.push_back(&race);
    weight += race.weight;
  }
  Tree tree(lineup, kLeastGain * weight, scatter_of(races));
  tree.grow(std::move(races), box, 0);
  return std::move(tree.rule);
}

}  // namespace pliant::tune
