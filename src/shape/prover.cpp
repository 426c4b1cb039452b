// Proves `goal >= 0` by eliminating one atom at a time, as Fourier and Motzkin do, but depth first:
// the outermost atom is traded for each of its bounds in turn, until intervals settle what is left.

#include <algorithm>
#include <tuple>

#include "shape/knowledge.h"

namespace pliant::shape {
namespace {

using Kind = Atom::Kind;

/// Proofs about real programs take up to some dozens of steps, of about a microsecond each.
constexpr int kMaxSteps = 300;
/// Each step walks over its goal, so a huge goal pays for more than one.
constexpr int kWeightPerStep = 64;

bool is_extremum(const Atom& atom) { return atom.kind == Kind::Min || atom.kind == Kind::Max; }

class Prover {
 public:
  explicit Prover(const Knowledge& known) : known_(known) {}

  bool nonnegative(const Size& size) {
    if (size.is_constant()) return size.offset() >= 0;
    if (known_.assumed.contains(size) || std::ranges::find(lemmas_, size) != lemmas_.end())
      return true;
    if (steps_left_ <= 0) return false;
    steps_left_ -= 1 + weight(size) / kWeightPerStep;
    // Among integers, g*x + r >= 0 means x + r // g >= 0.
    const int64_t factor = common_factor(size);
    const Size goal = factor == 1 ? size : divide(size, factor).quotient;
    const Range range = range_of(goal, known_);
    if (range.low >= 0) return true;
    if (range.high < 0 || !eliminate(goal, outermost(goal))) return false;
    if (conditions_.empty()) lemmas_.push_back(size);
    return true;
  }

 private:
  /// A goal as `slope * atom + rest`.
  struct Line {
    const Size& goal;
    const Atom& atom;
    Size variable;  ///< the atom
    Size slope;
    int sign = 0;  ///< of the slope, which may also be 0; 0 if that is not known
  };

  /// One more than the position of the last index that the atom uses.
  size_t last_index(const Atom& atom) const {
    for (size_t i = known_.indices.size(); i > 0; --i) {
      const std::string& symbol = known_.indices[i - 1].symbol;
      if (atom.name == symbol || atom.lhs.uses(symbol) || atom.rhs.uses(symbol)) return i;
    }
    return 0;
  }

  /// The atom to eliminate next: one that does not occur in the bounds of the others, so that it
  /// cannot come back.
  const AtomRef& outermost(const Size& goal) const {
    const AtomRef* best = goal.terms()[0].factors.data();
    std::tuple<size_t, int, bool> best_rank;
    for (const Term& term : goal.terms()) {
      for (const AtomRef& atom : term.factors) {
        const std::tuple rank(last_index(*atom), atom->depth, atom->kind == Kind::Mod);
        if (rank > best_rank) std::tie(best, best_rank) = std::pair(&atom, rank);
      }
    }
    return *best;
  }

  int sign_of(const Size& size) {
    if (size.is_constant()) return size.offset() > 0 ? 1 : -1;
    const Range range = range_of(size, known_);
    if (range.low >= 0) return 1;
    if (range.high <= 0) return -1;
    if (nonnegative(size)) return 1;
    return nonnegative(-size) ? -1 : 0;
  }

  bool eliminate(const Size& goal, const AtomRef& atom) {
    Line line{goal, *atom, as_size(atom), cofactor(goal, *atom)};
    line.sign = sign_of(line.slope);
    return by_definition(line) || by_range(line, range_of(atom, known_)) || by_inequalities(line);
  }

  /// Tries the goal with `value` in place of the atom.
  bool at(const Line& line, const Size& value) {
    return steps_left_ > 0 && nonnegative(line.goal + line.slope * (value - line.variable));
  }

  /// Tries the goal less a multiple of `fact >= 0`, chosen to cancel the atom.
  bool with_fact(const Line& line, const Size& fact) {
    if (steps_left_ <= 0) return false;
    const Size slope = cofactor(fact, line.atom);
    if (slope == 0) return false;
    const auto [multiple, rest] = divide(line.slope, slope);
    if (rest == 0 || (!slope.is_constant() && multiple != 0)) {
      return nonnegative(multiple) && nonnegative(line.goal - multiple * fact);
    }
    // For k >= 1, goal >= 0 follows from k*goal + k - 1 >= 0.
    const Size k = slope * line.sign;
    return nonnegative(k - 1) && nonnegative(k * line.goal + k - 1 - line.slope * line.sign * fact);
  }

  bool by_range(const Line& line, Range range) {
    const int64_t end = line.sign > 0 ? range.low : range.high;
    return line.sign != 0 && end != kInfinite && end != -kInfinite && at(line, end);
  }

  bool by_definition(const Line& line) {
    switch (line.atom.kind) {
      case Kind::Symbol:
        return line.sign < 0 && by_extent(line);
      case Kind::FloorDiv:
        return by_floordiv(line, line.atom.lhs, line.atom.rhs);
      case Kind::Mod:
        return by_mod(line, line.atom.lhs, line.atom.rhs);
      default:
        return by_extremum(line, line.atom.lhs, line.atom.rhs);
    }
  }

  bool by_extent(const Line& line) {
    return std::ranges::any_of(known_.indices, [&](const Knowledge::Index& index) {
      return index.symbol == line.atom.name && at(line, index.last);
    });
  }

  bool by_floordiv(const Line& line, const Size& a, const Size& b) {
    if (line.sign == 0 || !nonnegative(b)) return false;
    const Size remainder = a - b * line.variable;
    if (line.sign > 0) {
      // A remainder of 0 is the better bound, where it is known.
      const bool exact = std::ranges::any_of(known_.multiples, [&](const auto& multiple) {
        return multiple.size == a && divide_exactly(multiple.divisor, b);
      });
      if (with_fact(line, exact ? -remainder : b - 1 - remainder)) return true;
      // Intervals miss these bounds if they cannot show the sign of the divisor.
      return !b.is_constant() &&
             ((nonnegative(a) && at(line, 0)) || (nonnegative(a + 1) && at(line, -1)));
    }
    return with_fact(line, remainder) || (!b.is_constant() && nonnegative(a) && at(line, a));
  }

  bool by_mod(const Line& line, const Size& a, const Size& b) {
    if (line.sign != 0 && nonnegative(b) && at(line, line.sign > 0 ? 0 : b - 1)) return true;
    return at(line, a - b * floordiv(a, b));
  }

  bool by_extremum(const Line& line, const Size& a, const Size& b) {
    const int direction = line.atom.kind == Kind::Max ? 1 : -1;
    if (line.sign == direction) {
      if (at(line, a) || at(line, b)) return true;
      // Splitting into cases helps only if the case also decides another min or max.
      if (count_extrema(line.goal) == 1) return false;
    }
    const Size lead = (a - b) * direction;
    return in_case(lead, line, a) && in_case(-lead - 1, line, b);
  }

  static int count_extrema(const Size& size) {
    int count = 0;
    for (const Term& term : size.terms()) {
      for (const AtomRef& atom : term.factors) count += is_extremum(*atom) ? 1 : 0;
    }
    return count;
  }

  /// Tries the goal at `value`, where it only has to hold if `condition >= 0`.
  bool in_case(const Size& condition, const Line& line, const Size& value) {
    conditions_.push_back(condition);
    const bool proved = at(line, value);
    conditions_.pop_back();
    return proved || nonnegative(-condition - 1);
  }

  /// Each inequality is used at most once on the way to a proof, which rules out cycles.
  bool by_inequalities(const Line& line) {
    const size_t assumed = known_.inequalities.size();
    for (size_t i = assumed + conditions_.size(); i-- > 0 && steps_left_ > 0;) {
      if (std::ranges::find(in_use_, i) != in_use_.end()) continue;
      const Size fact = i < assumed ? known_.inequalities[i] : conditions_[i - assumed];
      in_use_.push_back(i);
      const bool proved = with_fact(line, fact);
      in_use_.pop_back();
      if (proved) return true;
    }
    return false;
  }

  const Knowledge& known_;
  std::vector<Size> conditions_;  ///< at least 0 in the case under proof
  std::vector<Size> lemmas_;      ///< proved to be at least 0 in every case
  std::vector<size_t> in_use_;
  int64_t steps_left_ = kMaxSteps;
};

}  // namespace

bool search_proof(const Size& size, const Knowledge& known) {
  return Prover(known).nonnegative(size);
}

}  // namespace pliant::shape
