#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernel/choices.h"
#include "runtime/schedules.h"

/// The space of schedules. Tuning results store the names and labels, so those never change.
namespace pliant::compiler {

enum class SiteKind : uint8_t { Product, Loops, Chain };

struct Knob {
  std::string_view name;
  std::vector<int32_t> values;
  int32_t naive = 0;                    ///< the value for a machine of which nothing is known
  std::vector<std::string_view> words;  ///< one for each value, unless those are quantities

  std::string label(int32_t value) const;
};

std::span<const Knob> knobs_of(SiteKind kind);

/// A value for each knob of a kind. A 0 leaves that one to the rules of the compiler and runtime.
using Settings = std::vector<int32_t>;

Settings usual_settings(SiteKind kind);
Settings naive_settings(SiteKind kind);
/// "tile_rows=4 packing=never", or "default".
std::string describe(SiteKind kind, const Settings& settings);

struct ProductChoices {
  int tile_rows = 0, tile_vectors = 0, unroll = 0;
  runtime::Blocking blocking;
};

struct LoopChoices {
  kernel::Choices code;
  int32_t thread_cycles = 0;
};

ProductChoices product_choices(const Settings& settings);
LoopChoices loop_choices(const Settings& settings);
runtime::ChainSchedule chain_schedule(const Settings& settings);

}  // namespace pliant::compiler
