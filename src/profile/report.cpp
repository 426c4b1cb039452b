#include "profile/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "support/json.h"

namespace pliant::profile {
namespace {

std::vector<StepTotals> merged(const std::vector<StepTotals>& steps) {
  std::vector<StepTotals> rows;
  std::map<std::pair<std::string, std::string>, size_t> positions;
  for (const StepTotals& step : steps) {
    const auto [entry, is_new] = positions.try_emplace({step.name, step.location}, rows.size());
    if (is_new) rows.push_back({step.name, step.location});
    StepTotals& row = rows[entry->second];
    row.runs += step.runs;
    row.seconds += step.seconds;
    row.flops += step.flops;
    row.bytes += step.bytes;
  }
  std::ranges::sort(rows, std::greater(), &StepTotals::seconds);
  return rows;
}

}  // namespace

std::string to_table(const Profile& profile, const std::optional<Peaks>& peaks) {
  const std::vector<StepTotals> rows = merged(profile.steps);
  double total = 0;
  for (const StepTotals& row : rows) total += row.seconds;
  std::string text = fmt::format("{}: {:.3f} ms a call, the median of {}\n", profile.name,
                                 1e3 * profile.seconds, profile.calls);
  if (peaks) {
    text += fmt::format(
        "peaks on {} thread{}: {:.0f} GFLOP/s in f32, {:.0f} GB/s from the cache, {:.0f} GB/s from "
        "memory\n",
        peaks->threads, peaks->threads == 1 ? "" : "s", 1e-9 * peaks->flops,
        1e-9 * peaks->cache_bytes, 1e-9 * peaks->memory_bytes);
  } else {
    text += fmt::format(
        "on {}, whose memory holds the arguments and results; its peaks are not measured\n",
        name(profile.device));
  }
  text += fmt::format("\n{:>9} {:>6} {:>7} {:>8}{} {:>7}{}  step\n", "ms", "share", "runs",
                      "GFLOP/s", peaks ? "  peak" : "", "GB/s", peaks ? "  memory" : "");
  for (const StepTotals& row : rows) {
    const double seconds = std::max(row.seconds, 1e-9);
    const double flops = row.flops / seconds, bytes = row.bytes / seconds;
    text +=
        fmt::format("{:9.3f} {:5.1f}% {:7.0f} {:8.1f}{} {:7.1f}{}  {}{}{}\n", 1e3 * seconds,
                    100 * seconds / std::max(total, seconds), row.runs, 1e-9 * flops,
                    peaks ? fmt::format(" {:4.0f}%", 100 * flops / peaks->flops) : "", 1e-9 * bytes,
                    peaks ? fmt::format(" {:6.0f}%", 100 * bytes / peaks->memory_bytes) : "",
                    row.name, row.location.empty() ? "" : "  # ", row.location);
  }
  return text;
}

std::string to_table(const Profile& profile) {
  if (profile.device != DeviceKind::Cpu) return to_table(profile, std::nullopt);
  return to_table(profile, machine_peaks());
}

std::string to_trace(const Profile& profile) {
  Json events = Json::array();
  events.push_back(
      {{"ph", "M"}, {"name", "process_name"}, {"pid", 1}, {"args", {{"name", profile.name}}}});
  for (const Event& event : profile.events) {
    const StepTotals& step = profile.steps[event.step];
    events.push_back({{"ph", "X"},
                      {"name", step.name},
                      {"pid", 1},
                      {"tid", event.thread + 1},
                      {"ts", 1e6 * event.start},
                      {"dur", 1e6 * event.seconds},
                      {"args", {{"source", step.location}}}});
  }
  return Json({{"traceEvents", events}}).dump(-1, ' ', false, Json::error_handler_t::replace) +
         '\n';
}

}  // namespace pliant::profile
