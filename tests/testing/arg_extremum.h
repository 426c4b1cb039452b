#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace pliant::test {

/// What JAX writes for an argmax, or with `%b, %a` swapped for an argmin.
inline std::string arg_extremum(std::string_view dtype, std::string_view shape, int axis,
                                std::string_view worst, std::string_view operands = "%b, %a") {
  return fmt::format(R"(func @f(%x: {0}{1}) {{
      %worst = constant {0} {3}
      %zero = constant i32 0
      %places = iota i32 {1} axis={2}
      %value, %place = reduce %x, %places, %worst, %zero axes=[{2}] (%a, %i, %b, %j) {{
        %is_better = lt {4}
        %is_nan = ne %a, %a
        %wins = or %is_better, %is_nan
        %ties = eq %a, %b
        %is_earlier = lt %i, %j
        %wins_tie = and %ties, %is_earlier
        %stays = or %wins, %wins_tie
        %best = select %wins, %a, %b
        %at = select %stays, %i, %j
        return %best, %at
      }}
      return %place
    }})",
                     dtype, shape, axis, worst, operands);
}

}  // namespace pliant::test
