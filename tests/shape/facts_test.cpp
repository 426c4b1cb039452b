#include "shape/facts.h"

#include <gtest/gtest.h>

#include "tests/shape/random_size.h"

namespace pliant::shape {
namespace {

using Lines = std::vector<std::string_view>;

/// Each line is a constraint, or an index as in "i in m*n".
Facts given(const Lines& lines) {
  Facts facts;
  for (const std::string_view line : lines) {
    if (line.substr(1).starts_with(" in ")) {
      facts.assume_index(std::string(line.substr(0, 1)), parse_size(line.substr(5)));
    } else {
      facts.assume(parse_constraint(line));
    }
  }
  return facts;
}

void expect_proofs(const Lines& assumed, const Lines& proved, const Lines& unproved = {}) {
  const Facts facts = given(assumed);
  for (const auto goal : proved) EXPECT_TRUE(facts.prove(parse_constraint(goal))) << goal;
  for (const auto goal : unproved) EXPECT_FALSE(facts.prove(parse_constraint(goal))) << goal;
}

std::string simplified(const Lines& assumed, std::string_view size) {
  return to_string(given(assumed).simplify(parse_size(size)));
}

TEST(Facts, KnowsWhatEachFunctionMeans) {
  expect_proofs({},
                {"min(a, b) <= a", "a <= max(a, b)", "min(a, b) + max(a, b) == a + b",
                 "4*(a // 4) <= a", "a <= 4*(a // 4) + 3", "c*(a // c) <= a",
                 "a <= c*(a // c) + c - 1", "a % b >= 0", "a % b <= b - 1", "a % b <= a",
                 "a // b <= a", "a // 2 + (a + 1) // 2 == a", "max(a - 3, 0) + min(a, 3) == a",
                 "min(a, 8)*b <= a*b", "min(a + 1, b + 1) == min(a, b) + 1"},
                {"a >= 1", "a <= b", "min(a, b) >= a", "2*(a // 2) == a", "a*b >= a"});
}

TEST(Facts, BoundsIndices) {
  expect_proofs({"i in m", "j in n"},
                {"i*n + j <= m*n - 1", "m >= 1", "m*n >= n", "n - 1 - j >= 0"},
                {"i*n + j <= m*n - 2", "i <= j"});
  expect_proofs({"i in m*n"}, {"n >= 1", "i // n <= m - 1"}, {"i <= m - 1"});
  expect_proofs({"i in n", "j in i"}, {"j <= n - 2"});
  expect_proofs({"i in n // 8", "j in 8"}, {"8*i + j <= n - 1", "n >= 8"});
  expect_proofs({"i in (n + 7) // 8", "j in min(8, n - 8*i)"}, {"8*i + j <= n - 1"});
  expect_proofs({"i in max(n - 2, 0)", "k in 3"}, {"n >= 3", "i + k <= n - 1"});
}

TEST(Facts, RestatesAValueOnceThoughManyPathsLeadToIt) {
  Facts facts;
  for (int i = 0; i < 28; ++i) {
    for (const char name : {'x', 'y'})
      facts.assume(parse_constraint(fmt::format("{0}{1} == 2*x{2} + 2*y{2}", name, i, i + 1)));
  }
  EXPECT_TRUE(facts.prove(parse_constraint("x0 == y0")));
}

TEST(Facts, FollowsStridedWindows) {
  const std::string pad = "max(0, ((h + 1) // 2 - 1)*2 + 3 - h)";
  const std::string last_read = fmt::format("(h - 1) // 2 * 2 + 2 <= h + {} - 1", pad);
  const std::string count = fmt::format("(h + {} - 3) // 2 + 1 == (h + 1) // 2", pad);
  const std::string read = fmt::format("2*i + k <= h + {} - 1", pad);
  expect_proofs({"h >= 1"}, {last_read, count});
  expect_proofs({"i in (h + 1) // 2", "k in 3"}, {read}, {"2*i + k <= h - 1"});
  EXPECT_EQ(simplified({"h >= 1"}, fmt::format("(h + {} - 3) // 2 + 1", pad)),
            "floordiv(h + 1, 2)");
  EXPECT_EQ(simplified({"h >= 1"}, "max(0, ((h + 1) // 2 - 1)*2 + 1 - h)"), "0");
}

TEST(Facts, CountsPartsOfALengthThatGrowsWithTheArray) {
  expect_proofs({"m >= 1"},
                {"(m*n - n) // ((m*m - m) // 8 + 1) >= 0",
                 "((m - 2) // ((m*m - m) // 8 + 1) + 1) * min(m - 1, (m*m - m) // 8 + 1) >= 0"},
                {"(m - 2) // ((m*m - m) // 8 + 1) >= 0"});
}

TEST(Facts, CombinesInequalities) {
  expect_proofs({"a <= b", "b <= c", "c + 2 <= d"}, {"a + 2 <= d", "a*x <= c*x", "d >= 2"},
                {"a + 3 <= d", "d <= a"});
  expect_proofs({"2*a >= b + 1", "b >= 3*c", "a + b <= 10"},
                {"2*a >= 3*c + 1", "c <= 3", "a >= 1"});
  expect_proofs({"a*b <= c", "a >= 1"}, {"b <= c", "2*a*b <= 2*c + a"});
  expect_proofs({"n // 2 >= m"}, {"n >= 2*m"});
}

TEST(Facts, AppliesEqualities) {
  expect_proofs({"a >= 5", "a == b", "b == c + 1"}, {"c >= 4", "a*a == b*c + b"});
  expect_proofs({"n % 2 == 0"}, {"2*(n // 2) == n", "(n + 1) // 2 == n // 2"}, {"n % 4 == 0"});
  expect_proofs({"n % 8 == 0"}, {"n % 2 == 0", "4*(n // 4) == n", "(3*n + 1) % 4 == 1"});
  expect_proofs({"n % m == 0"}, {"m*(n // m)*k == n*k"});
  expect_proofs({"a*b == c*d"}, {"a*b*e == c*d*e", "a*b // 2 == c*d // 2"}, {"a == c"});
  expect_proofs({"n % 2 == 0", "n == m"}, {"2*(m // 2) == n"});
  EXPECT_EQ(simplified({"a == 2*b"}, "a // 2"), "b");
}

TEST(Facts, Simplifies) {
  const Lines grid = {"i in m", "j in n", "k in 4"};
  EXPECT_EQ(simplified(grid, "(i*n + j) // n"), "i");
  EXPECT_EQ(simplified(grid, "(i*n + j) % n"), "j");
  EXPECT_EQ(simplified(grid, "(n - 1 - j) % n"), "-j + n - 1");
  EXPECT_EQ(simplified(grid, "((i*n + j)*4 + k) // (4*n)"), "i");
  EXPECT_EQ(simplified(grid, "((i*n + j)*4 + k) % (4*n)"), "4*j + k");
  EXPECT_EQ(simplified(grid, "(4*j + k) // 8"), "floordiv(j, 2)");
  EXPECT_EQ(simplified(grid, "(i*n + j) // (n*p)"), "floordiv(i, p)");
  EXPECT_EQ(simplified({}, "x // n * n + x % n"), "x");
  EXPECT_EQ(simplified({}, "x // (m*n) * m*n + x // n % m * n + x % n"), "x");
  EXPECT_EQ(simplified({}, "x // 4 % 3 * 4 + x % 4"), "mod(x, 12)");
  EXPECT_EQ(simplified({"n >= 8"}, "min(n, 8)"), "8");
  EXPECT_EQ(simplified({"n >= 7"}, "min(n, 8)"), "min(n, 8)");
  EXPECT_EQ(simplified({"i in 1"}, "i*n + 2"), "2");
}

TEST(Facts, RefutesAndBounds) {
  const Facts facts = given({"n >= 8", "n <= 20", "i in n", "a - b <= 3"});
  EXPECT_TRUE(facts.refute(parse_constraint("n == 3")));
  EXPECT_TRUE(facts.refute(parse_constraint("2*a == 2*b + 1")));
  EXPECT_FALSE(facts.refute(parse_constraint("n == 9")));
  EXPECT_EQ(facts.bounds(parse_size("2*i + 1")).high, 39);
  EXPECT_EQ(facts.bounds(parse_size("n // 4")).low, 2);
  EXPECT_EQ(facts.bounds(parse_size("a - b")).high, 3);
  EXPECT_EQ(facts.bounds(parse_size("a - b")).low, std::nullopt);
}

TEST(Facts, CopiesDoNotLearnFromEachOther) {
  const Facts outer = given({"n >= 2"});
  Facts inner = outer;
  inner.assume_index("i", parse_size("m"));
  EXPECT_TRUE(inner.prove(parse_constraint("m + n >= 3")));
  EXPECT_FALSE(outer.prove(parse_constraint("m >= 1")));
}

/// Random facts, and some points at which all of them hold.
struct World {
  Facts facts;
  std::vector<Bindings> points;
  std::vector<Constraint> assumed;
  std::string text;

  void assume_something(std::mt19937& random) {
    const RandomSize a = random_size(random, "abc", 2);
    const RandomSize b = random_size(random, "abc", 1);
    const bool equal = random() % 3 == 0;
    assumed.push_back(equal ? Constraint::equal(a.size, b.size)
                            : Constraint::at_most(a.size, b.size));
    facts.assume(assumed.back());
    text += to_string(assumed.back()) + "; ";
    std::erase_if(points, [&](const Bindings& point) {
      const auto x = a.value(point);
      const auto y = b.value(point);
      return !x || !y || (equal ? *x != *y : *x > *y);
    });
  }

  void add_index(std::mt19937& random, const std::string& name, std::string_view symbols) {
    const RandomSize extent = random_size(random, symbols, 1);
    facts.assume_index(name, extent.size);
    assumed.push_back(Constraint::at_most(Size::symbol(name) + 1, extent.size));
    text += fmt::format("{} in {}; ", name, extent.size);
    std::erase_if(points, [&](const Bindings& point) { return extent.value(point) < 1; });
    for (Bindings& point : points) {
      point[name] = static_cast<int64_t>(random() % extent.value(point).value_or(1));
    }
  }

  void check(const RandomSize& sample) const {
    SCOPED_TRACE(text + sample.text);
    const Size plain = facts.simplify(sample.size);
    const Bounds bounds = facts.bounds(sample.size);
    std::vector<int64_t> values;
    for (const Bindings& point : points) {
      const std::optional<int64_t> value = sample.value(point);
      if (!value) continue;
      ASSERT_EQ(evaluate(plain, point), *value) << to_string(plain);
      values.push_back(*value);
    }
    if (values.empty()) return;
    const auto [low, high] = std::ranges::minmax(values);
    ASSERT_LE(bounds.low.value_or(low), low);
    ASSERT_GE(bounds.high.value_or(high), high);
    // The nearest claims that are false.
    ASSERT_FALSE(facts.prove_at_most(low + 1, sample.size));
    ASSERT_FALSE(facts.prove_at_most(sample.size, high - 1));
    ASSERT_FALSE(facts.refute(Constraint::equal(sample.size, low)));
  }
};

TEST(Facts, NeverClaimsWhatIsFalse) {
  for (int seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    World world;
    for (int i = 0; i < 60; ++i) world.points.push_back(random_bindings(random, "abc"));
    for (int i = 0; i < seed % 4; ++i) world.assume_something(random);
    world.add_index(random, "i", "abc");
    world.add_index(random, "j", "abci");
    if (seed % 5 == 0) world.assume_something(random);
    if (world.points.empty()) continue;
    for (const Constraint& fact : world.assumed) {
      EXPECT_TRUE(world.facts.prove(fact)) << world.text << to_string(fact);
    }
    for (int i = 0; i < 6; ++i) world.check(random_size(random, "abcij", 3));
  }
}

}  // namespace
}  // namespace pliant::shape
