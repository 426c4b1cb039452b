#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

/// The IR of two kinds of loop, which each back end runs in a way of its own.
namespace pliant::compiler::test {

/// A loop over the `n` rows of `%xs` whose `body` makes `%next` from `%row` and `%state`. Every
/// state is stacked.
inline std::string scan(std::string_view width, std::string_view body) {
  return fmt::format(R"(
    func @f(%xs: i32[n + 1, {0}], %first: i32[1, {0}]) {{
      %zero = constant i32 0
      %one = constant i32 1
      %steps = size_value i32 n
      %empty = broadcast %zero [n + 1, {0}]
      %count, %last, %all = while %zero, %first, %empty (%i, %state, %stack) {{
        %more = lt %i, %steps
        return %more
      }} (%i, %state, %stack) {{
        %row = dynamic_slice %xs, %i, %zero [1, {0}]
        {1}
        %stacked = dynamic_update_slice %stack, %next, %i, %zero
        %next_i = add %i, %one
        return %next_i, %next, %stacked
      }}
      return %count, %last, %all
    }})",
                     width, body);
}

/// A step for each block of 8 rows of `%x`, which is `%block` and starts at `%row`.
inline std::string grid(std::string_view step) {
  return fmt::format(R"(func @f(%x: f32[n, 300]) {{
      %steps = size_value i32 floordiv(n + 7, 8)
      %zero = constant i32 0
      %fill = constant f32 0
      %blank = empty (f32[n, 300])
      %end, %y = while %steps, %blank independent=1 (%left, %out) {{
        %more = lt %zero, %left
        return %more
      }} (%left, %out) {{
        %i = sub %steps, %left
        %eight = constant i32 8
        %row = mul %i, %eight
        %block = load %x, %fill, %row, %zero [8, 300] beyond=[0]
        %true = constant bool true
        %all = broadcast %true [8, 300]
        {}
        %one = constant i32 1
        %next = sub %left, %one
        return %next, %new
      }}
      return %y
    }})",
                     step);
}

}  // namespace pliant::compiler::test
