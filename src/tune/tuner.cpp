#include "tune/tuner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <numeric>
#include <utility>

#include "compiler/report/explain.h"
#include "library/targets.h"
#include "support/error.h"
#include "tune/agreement.h"
#include "tune/call_sampler.h"
#include "tune/fit_rule.h"
#include "tune/observation_log.h"

namespace pliant::tune {
namespace {

using compiler::Results;
using compiler::StepKind;
using compiler::TunableStep;

/// Each round ends with a rule in the cache, and is twice as long as the one before.
constexpr double kFirstRoundSeconds = 8;
/// The fractions of a round at which its phases end: exploring, selecting rules for matmuls and
/// kernels, selecting them for chains, and checking.
constexpr double kExploring = 0.5, kSelectingForKernels = 0.78, kSelectingForChains = 0.86,
                 kChecking = 0.98;
/// A call is worth racing only if this many of it fit into the whole search.
constexpr double kCallsInBudget = 250;
/// A race goes on only for the sake of steps that take at least this fraction of the call.
constexpr double kSignificantShare = 0.05;
/// A step with this fraction of the time that could be saved gets new candidates in every trial,
/// and a smaller one with a proportional chance. The threshold falls while compiling takes little
/// time beside racing.
constexpr double kFullExploration = 0.12;
/// A race stops after about one part in this many of the whole search, since a new size tells more
/// than another pass.
constexpr double kRacesInBudget = 250;
constexpr double kSecondsBetweenSaves = 2;
/// How far a short search may overrun on a busy machine, so that each phase gets a sample.
constexpr Seconds kOvertime{3};

struct OutOfTime {};

/// The runtime polls for interrupts through a plain function pointer. This forwards those polls to
/// a closure for as long as it lives.
class InterruptHook {
 public:
  explicit InterruptHook(std::function<void()> check)
      : check_(std::move(check)), outer_(std::exchange(current, this)) {}
  ~InterruptHook() { current = outer_; }
  InterruptHook(const InterruptHook&) = delete;
  InterruptHook& operator=(const InterruptHook&) = delete;

  static void check() { current->check_(); }

 private:
  static inline thread_local InterruptHook* current = nullptr;
  std::function<void()> check_;
  InterruptHook* outer_;
};

void check_has_no_outside_calls(const program::Program& program) {
  walk(program.steps, [](const program::Step& step) {
    const auto* call = std::get_if<program::CustomCall>(&step.action);
    if (call == nullptr || library::is_own_target(call->target)) return;
    fail(ErrorKind::Unsupported,
         "tuning runs the program on made-up data, so it cannot have {}{}{}",
         call->target == library::kCallbackTarget ? "a host callback"
                                                  : "the custom call " + call->target,
         step.location.empty() ? "" : " at ", step.location);
  });
}

/// Turns ratios to the incumbent into ratios to the untuned schedule.
std::vector<Ratio> against_untuned(std::vector<Ratio> ratios) {
  const Ratio untuned = ratios[kUntuned];
  // If the untuned schedule lost by far, its error is common to all candidates and decides nothing.
  const double error = untuned.log > kHopeless ? 0 : untuned.error;
  for (Ratio& ratio : ratios) ratio = {ratio.log - untuned.log, std::hypot(ratio.error, error)};
  return ratios;
}

Results laid_over(const Results& newer, Results older) {
  for (const auto& [key, rule] : newer) older[key] = overlay(rule, older[key]);
  return older;
}

class Tuner {
 public:
  Tuner(const compiler::Compilation& compilation, const Workload& workload, const Budget& budget)
      : compilation_(compilation),
        budget_(budget),
        interrupt_hook_([this] { poll(); }),
        random_(budget.seed),
        program_(compilation.generate_trial({})),
        size_sampler_(program_, workload),
        tunables_(find_tunables(compilation)),
        log_(compilation, tunables_),
        untuned_(make_trial({}, {})),
        call_sampler_(program_, size_sampler_, budget.seconds / kCallsInBudget, random_) {
    if (!budget.skips_large_sizes) size_sampler_.check_memory();
    check_has_no_outside_calls(program_);
    for (const TunableStep& step : tunables_) {
      searches_.emplace_back(step.kind,
                             compilation.options().naive_schedules ? naive_settings(step.kind)
                                                                   : usual_settings(step.kind),
                             budget.is_guided, random_);
    }
    if (const auto cached = compiler::cached_results(compiler::cache_directory())) best_ = *cached;
    report_.name = program_.name;
    report_.earlier_measurements = log_.read_into(searches_);
    trial_ = make_trial({}, best_);
  }

  Outcome run() {
    cutoff_ = std::max<Time>(deadline(), Clock::now()) + kOvertime;
    try {
      search();
    } catch (const OutOfTime&) {
      if (!has_run_)
        fail("a call of {} on made-up data does not end within {} s", program_.name,
             budget_.seconds);
    } catch (...) {
      log_.write(searches_);
      throw;
    }
    log_.write(searches_);
    program::Program program = compilation_.generate(compilation_.choices_from(best_));
    report_.variants = compiler::explain_variants(program);
    report_.seconds = seconds_since(start_);
    return {std::move(program), std::move(report_)};
  }

 private:
  Time deadline() const { return start_ + Seconds(budget_.seconds); }

  void poll() const {
    if (budget_.check_interrupt) budget_.check_interrupt();
    if (budget_.on_progress)
      budget_.on_progress({seconds_since(start_) / budget_.seconds, report_.speedup()});
    if (Clock::now() > cutoff_) throw OutOfTime();
  }

  std::unique_ptr<Trial> make_trial(const std::vector<Candidates>& candidates,
                                    const Results& rest) const {
    return std::make_unique<Trial>(compilation_, tunables_, candidates,
                                   compilation_.choices_from(rest), InterruptHook::check);
  }

  void search() {
    const std::optional<Sample> first = first_sample(1, deadline());
    if (const auto& failure = call_sampler_.failure())
      fail("{} cannot be tuned, as it fails on made-up data: {}", program_.name, *failure);
    if (!first || tunables_.empty()) return;
    if (has_nan(untuned_->results(first->call, 0))) call_sampler_.avoid_negatives();
    double length = std::max(kFirstRoundSeconds, kCallsInBudget * first->breakdown.seconds);
    for (bool is_last = false; !is_last; length *= 2) {
      const double left = -seconds_since(deadline());
      is_last = left < 2.5 * length;
      run_round(is_last ? left : length);
    }
  }

  void run_round(double seconds) {
    const Time start = Clock::now();
    const auto at = [&](double fraction) { return start + Seconds(fraction * seconds); };
    const bool has_chains = std::ranges::count(tunables_, StepKind::Chain, &TunableStep::kind) > 0;
    explore(has_chains, at(kExploring));
    // A chain's time depends on its members', so those are settled first.
    Results found;
    select_rules(/*of_chains=*/false, found,
                 at(has_chains ? kSelectingForKernels : kSelectingForChains));
    if (has_chains) select_rules(/*of_chains=*/true, found, at(kSelectingForChains));
    check_rules(found, at(kChecking));
  }

  std::optional<Sample> next_sample(int runs, Time end, bool is_fair = false) {
    poll();
    std::optional<Sample> sample = call_sampler_.next(*trial_, runs, end, is_fair);
    has_run_ |= sample.has_value();
    for (size_t step = 0; sample && step < tunables_.size(); ++step) {
      if (const auto& point = sample->breakdown.tunables[step].point)
        searches_[step].visit(*point, sample->weight * sample->share(step));
    }
    return sample;
  }

  /// This may overrun `end`, since a phase without a sample would waste the whole round.
  std::optional<Sample> first_sample(int runs, Time end, bool is_fair = false) {
    std::optional<Sample> sample = next_sample(runs, end, is_fair);
    return sample ? std::move(sample) : next_sample(runs, cutoff_, is_fair);
  }

  bool takes_part(size_t step, bool of_chains) const {
    return (tunables_[step].kind == StepKind::Chain) == of_chains;
  }

  /// Refits the cost models, in at most a tenth of the time, and saves the observations.
  void learn_now_and_then() {
    if (Clock::now() >= next_fit_) {
      const Time start = Clock::now();
      for (Search& search : searches_) search.learn();
      next_fit_ = Clock::now() + Seconds(9 * seconds_since(start));
    }
    if (seconds_since(last_save_) > kSecondsBetweenSaves) {
      log_.write(searches_);
      last_save_ = Clock::now();
    }
  }

  /// New candidates cost compile time, so they go to the steps that are furthest above their
  /// roofline.
  std::vector<Candidates> propose_candidates(const Sample& sample, bool of_chains) {
    std::vector<double> savings(tunables_.size());
    for (size_t step = 0; step < tunables_.size(); ++step) {
      const Breakdown::Part& part = sample.breakdown.tunables[step];
      if (takes_part(step, of_chains))
        savings[step] =
            std::max(part.seconds - call_sampler_.roofline_seconds(part.flops, part.bytes),
                     part.seconds / 10);
    }
    const double total = std::reduce(savings.begin(), savings.end());
    std::vector<Candidates> candidates(tunables_.size());
    std::map<StepKind, std::vector<Settings>> best_by_kind;
    for (size_t step = 0; step < tunables_.size(); ++step) {
      if (const std::optional<Point>& point = sample.breakdown.tunables[step].point) {
        candidates[step] = {searches_[step].predicted_best(*point)};
        best_by_kind[tunables_[step].kind].push_back(candidates[step][0]);
      }
    }
    for (size_t step = 0; step < tunables_.size(); ++step) {
      const std::optional<Point>& point = sample.breakdown.tunables[step].point;
      if (point && random_.fraction() * full_exploration_share_ * total < savings[step])
        candidates[step] = searches_[step].explore(*point, best_by_kind[tunables_[step].kind]);
    }
    return candidates;
  }

  void explore(bool has_chains, Time end) {
    std::optional<Sample> sample = first_sample(kMostCandidates, end);
    while (sample) {
      const Time start = Clock::now();
      learn_now_and_then();
      const std::vector<Candidates> candidates =
          propose_candidates(*sample, has_chains && random_.chance(0.2));
      trial_ = make_trial(candidates, best_);
      // A trial is raced for at least as long as it took to compile.
      const double compile_seconds = seconds_since(start);
      do {
        measure(candidates, *sample, end);
        sample = next_sample(kMostCandidates, end);
      } while (sample && seconds_since(start) < 2 * compile_seconds);
      const bool was_cheap = seconds_since(start) > 3 * compile_seconds;
      full_exploration_share_ =
          std::clamp(full_exploration_share_ * (was_cheap ? 0.5 : 1.5), 1e-3, kFullExploration);
    }
  }

  /// Races the candidates on one sample, and gives a result for each step that had several.
  std::vector<std::optional<RaceResult>> measure(const std::vector<Candidates>& candidates,
                                                 const Sample& sample, Time end) {
    std::vector<bool> matters(tunables_.size());
    size_t entries = 1;
    for (size_t step = 0; step < tunables_.size(); ++step) {
      matters[step] = candidates[step].size() > 1 && sample.share(step) > kSignificantShare;
      entries = std::max(entries, candidates[step].size());
    }
    const auto ratios = race(
        entries, matters,
        [&](size_t entry) {
          poll();
          return trial_->time_tunables(sample.call, entry, sample.repeats());
        },
        std::min<Time>(end, Clock::now() + Seconds(budget_.seconds / kRacesInBudget)));

    std::vector<std::optional<RaceResult>> results(tunables_.size());
    for (size_t step = 0; step < tunables_.size(); ++step) {
      const std::optional<Point>& point = sample.breakdown.tunables[step].point;
      if (candidates[step].size() <= 1 || !point) continue;
      RaceResult& result =
          results[step].emplace(RaceResult{*point, sample.weight * sample.share(step)});
      result.losses = against_untuned(ratios[step]);
      searches_[step].observe_race(*point, candidates[step], result.losses);
      report_.measurements += candidates[step].size();
    }
    return results;
  }

  /// Where an entry gives wrong results, finds the schedules at fault by running each alone.
  void ban_wrong_schedules(const std::vector<Candidates>& candidates, const Call& call) {
    const std::vector<Tensor> expected = untuned_->results(call, 0);
    for (size_t entry = 0; entry < kMostCandidates; ++entry) {
      poll();
      if (agree(trial_->results(call, entry), expected)) continue;
      for (size_t step = 0; step < tunables_.size(); ++step) {
        if (entry >= candidates[step].size() || searches_[step].is_banned(candidates[step][entry]))
          continue;
        poll();
        std::vector<Candidates> alone(tunables_.size());
        alone[step] = {candidates[step][entry]};
        if (agree(make_trial(alone, {})->results(call, 0), expected)) continue;
        searches_[step].ban(candidates[step][entry]);
        ++report_.rejected;
      }
    }
  }

  /// Races each step's shortlist afresh at new sizes, fits a rule to the results, and adds it to
  /// `found`.
  void select_rules(bool of_chains, Results& found, Time end) {
    const Results rest = laid_over(found, best_);
    std::vector<Candidates> candidates(tunables_.size());
    for (size_t step = 0; step < tunables_.size(); ++step) {
      if (!takes_part(step, of_chains)) continue;
      searches_[step].learn();
      const auto incumbent = rest.find(compilation_.key_of(tunables_[step]));
      candidates[step] =
          searches_[step].shortlist(incumbent != rest.end() ? incumbent->second : compiler::Rule());
    }
    trial_ = make_trial(candidates, rest);

    std::vector<std::vector<RaceResult>> results(tunables_.size());
    call_sampler_.start_at_extremes();
    std::optional<Sample> sample = first_sample(2 * kMostCandidates, end);
    for (size_t samples = 0; sample; ++samples, sample = next_sample(2 * kMostCandidates, end)) {
      if (samples % 8 == 1) ban_wrong_schedules(candidates, sample->call);
      const std::vector<std::optional<RaceResult>> latest = measure(candidates, *sample, end);
      for (size_t step = 0; step < tunables_.size(); ++step) {
        if (const std::optional<RaceResult>& result = latest[step])
          results[step].push_back(*result);
      }
    }

    for (size_t step = 0; step < tunables_.size(); ++step) {
      if (results[step].empty()) continue;
      const Search& search = searches_[step];
      for (size_t entry = 0; entry < candidates[step].size(); ++entry) {
        if (!search.is_banned(candidates[step][entry])) continue;
        for (RaceResult& race : results[step]) race.losses[entry] = {.log = 1};
      }
      compiler::Rule& rule = found[compilation_.key_of(tunables_[step])];
      rule = overlay(fit_rule(candidates[step], results[step], search.visited()), rule);
    }
  }

  /// Keeps the new rules if the whole program gives the same results with them, and is no slower
  /// than with the old ones or with none.
  void check_rules(const Results& found, Time end) {
    enum Entry : uint8_t { Old, Untuned, New };
    Results proposed = laid_over(found, best_);
    const std::unique_ptr<Trial> old = make_trial({}, best_);
    trial_ = make_trial({}, proposed);
    const std::array<const Trial*, 3> trials = {old.get(), untuned_.get(), trial_.get()};
    std::vector<Comparison> with_old, with_new;
    std::vector<double> changes;
    bool is_right = true;
    constexpr int kRuns = 8;
    for (std::optional<Sample> sample = first_sample(kRuns, end, /*is_fair=*/true); sample;
         sample = next_sample(kRuns, end, /*is_fair=*/true)) {
      if (changes.size() % 4 == 0)
        is_right &= agree(trial_->results(sample->call, 0), untuned_->results(sample->call, 0));
      std::vector<double> untuned_seconds;
      const std::vector<Ratio> ratios = race(
          trials.size(), {true},
          [&](size_t entry) {
            poll();
            const double seconds = trials[entry]->time_call(sample->call, sample->repeats());
            if (entry == Untuned) untuned_seconds.push_back(seconds);
            return std::vector{seconds};
          },
          end)[0];
      const double before = median(untuned_seconds);
      with_old.push_back({sample->call.sizes, sample->breakdown.flops, before,
                          before * std::exp(-ratios[Untuned].log)});
      with_new.emplace_back(with_old.back()).after *=
          std::exp(changes.emplace_back(ratios[New].log));
    }
    if (changes.empty()) return;

    const Ratio change = mean(changes);
    if (is_right && change.log < change.error && speedup_of(with_new) > 1) {
      keep(found, std::move(with_new));
    } else if (speedup_of(with_old) >= 1) {
      // Sizes that have no rule yet get the untuned one, which marks them as searched.
      Results rules = untuned_rules();
      for (auto& [key, rule] : rules) rule = overlay(best_[key], rule);
      keep(rules, std::move(with_old));
    } else {
      for (Comparison& comparison : with_old) comparison.after = comparison.before;
      keep(untuned_rules(), std::move(with_old));
    }
  }

  Results untuned_rules() const {
    Results rules;
    for (size_t step = 0; step < tunables_.size(); ++step) {
      const compiler::Region& visited = searches_[step].visited();
      if (!visited.bounds.empty()) rules[compilation_.key_of(tunables_[step])].push_back(visited);
    }
    return rules;
  }

  void keep(const Results& rules, std::vector<Comparison> comparisons) {
    best_ = laid_over(rules, std::move(best_));
    report_.comparisons = std::move(comparisons);
    report_.is_cached = add_to_cache(compiler::cache_directory(), rules);
  }

  const compiler::Compilation& compilation_;
  const Budget& budget_;
  const Time start_ = Clock::now();
  const InterruptHook interrupt_hook_;
  Random random_;
  const program::Program program_;
  const SizeSampler size_sampler_;
  const std::vector<TunableStep> tunables_;
  const ObservationLog log_;
  const std::unique_ptr<Trial> untuned_;
  CallSampler call_sampler_;
  std::vector<Search> searches_;  ///< one for each of `tunables_`
  Results best_;
  std::unique_ptr<Trial> trial_;
  Report report_;
  double full_exploration_share_ = kFullExploration;
  bool has_run_ = false;
  Time cutoff_, next_fit_, last_save_ = start_;
};

}  // namespace

Outcome tune(const compiler::Compilation& compilation, const Workload& workload,
             const Budget& budget) {
  if (!std::isfinite(budget.seconds) || budget.seconds <= 0)
    fail("the seconds to tune for must be a number above 0, not {}", budget.seconds);
  const Target target = compilation.options().target();
  if (target.device() != DeviceKind::Cpu) {
    fail(ErrorKind::Unsupported,
         "only programs for the device cpu can be tuned, and this is for {}",
         name(target.device()));
  }
  if (!host_supports(target)) {
    fail(ErrorKind::Unsupported, "tuning runs the program, and this CPU cannot run {}",
         target.name());
  }
  return Tuner(compilation, workload, budget).run();
}

}  // namespace pliant::tune
