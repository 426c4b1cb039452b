#include "tune/generate.h"

#include <algorithm>
#include <set>
#include <utility>

#include "support/error.h"
#include "tune/size_profile.h"
#include "tune/trial.h"
#include "tune/tuner.h"

namespace pliant::tune {
namespace {

using compiler::Choice;
using compiler::Compilation;

constexpr double kShortSearchSeconds = 2;
/// A kernel with fewer steps, as in most single `jax.numpy` calls, is not worth the wait.
constexpr int64_t kLeastWork = 1'000'000;

Workload read_profile(const Compilation& compilation) {
  try {
    return SizeProfile::parse(compilation.options().fdo_profile)
        .workload_for(compilation.signature());
  } catch (const UserError& error) {
    fail(error.kind(), "the option fdo_profile: {}", error.what());
  }
}

/// Whether a call with these sizes may take the variant. A condition on a data-dependent size may
/// always hold.
bool may_hold(const Choice& choice, const shape::Bindings& sizes) {
  return std::ranges::all_of(choice.where, [&](const Choice::Condition& condition) {
    const auto is_known = [&](const std::string& symbol) { return sizes.contains(symbol); };
    if (!std::ranges::all_of(condition.size.symbols(), is_known)) return true;
    const int64_t value = evaluate(condition.size, sizes);
    return condition.low <= value && value <= condition.high;
  });
}

/// Keeps the variants that some recorded call takes.
compiler::Chooser narrowed(compiler::Chooser all, const Workload& recorded) {
  if (!all) return all;
  return [all = std::move(all), &recorded](const compiler::TunableStep& tunable) {
    const std::vector<Choice> choices = all(tunable);
    std::set<size_t> taken;
    for (const Calls& calls : recorded) {
      shape::Bindings sizes;
      for (const auto& [name, spans] : calls.sizes) sizes[name] = spans[0].low;
      taken.insert(std::ranges::find_if(
                       choices, [&](const Choice& choice) { return may_hold(choice, sizes); }) -
                   choices.begin());
    }
    taken.erase(choices.size());
    std::vector<Choice> kept;
    for (const size_t index : taken) kept.push_back(choices[index]);
    return kept;
  };
}

bool needs_search(const Compilation& compilation, const compiler::Chooser& cached) {
  const shape::Facts facts = compilation.signature().facts();
  return std::ranges::any_of(find_tunables(compilation), [&](const compiler::TunableStep& tunable) {
    const bool is_large = tunable.sizes.back().constant().value_or(kLeastWork) >= kLeastWork;
    return is_large && (!cached || simplify(cached(tunable), facts).empty());
  });
}

}  // namespace

program::Program generate(const Compilation& compilation) {
  const compiler::Options& options = compilation.options();
  if (options.target().device() != DeviceKind::Cpu) return compilation.generate({});
  const bool has_profile = !options.fdo_profile.empty();
  const Workload workload = has_profile ? read_profile(compilation) : Workload(1);
  const auto choices = [&] {
    return has_profile ? narrowed(compilation.cached_choices(), workload)
                       : compilation.cached_choices();
  };
  if (options.searches && !workload.empty() && needs_search(compilation, choices())) {
    try {
      Outcome outcome =
          tune(compilation, workload, {.seconds = kShortSearchSeconds, .skips_large_sizes = true});
      // A profile narrows the results in the cache, so it cannot apply if they could not be stored.
      if (!has_profile || !choices()) return std::move(outcome.program);
    } catch (const UserError&) {
      return compilation.generate(choices());  // What cannot be tuned can still be compiled.
    }
  }
  return compilation.generate(choices());
}

std::vector<program::Program> generate(const Compilation& compilation, std::span<const Isa> targets,
                                       const program::Program* ready) {
  std::vector<program::Program> programs;
  if (ready != nullptr && !ready->packed_arguments().empty()) ready = nullptr;
  const Target own = compilation.options().target();
  for (const Isa isa : targets) {
    const size_t first = programs.size();
    for (const Extensions level : extension_levels(isa)) {
      const Extensions allowed = level & compilation.options().extensions.value_or(level);
      // A program that uses no more than this level has would come out the same again.
      if (programs.size() > first && allowed.includes(programs.back().target.extensions)) continue;
      const bool is_ready = ready != nullptr && own.isa == isa && own.extensions == allowed;
      program::Program program =
          is_ready ? *ready : generate(Compilation(compilation, isa, allowed));
      // The tuning results in `ready` may never have been stored.
      const bool is_own = ready != nullptr && own.isa == isa &&
                          ready->target.extensions == program.target.extensions;
      if (is_own) program = *ready;
      programs.push_back(std::move(program));
    }
  }
  return programs;
}

}  // namespace pliant::tune
