#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/options.h"

/// What each subcommand of `pliant` does. All of them report a user's mistake as a UserError.
namespace pliant::cli {

/// The parsed command line. Each subcommand reads the fields that it has options for.
struct Request {
  /// A StableHLO module, Pliant's IR as text or a `.pliant` file. "-" is the standard input.
  std::string source;
  /// "-" is the standard output.
  std::string output = "-";
  std::vector<std::string> inputs;
  std::vector<std::string> passes;
  compiler::Options options;
  /// Whether `--option` has set any but `device`, which also chooses among the targets of a file.
  bool has_compiler_options = false;
  std::vector<Isa> targets;  ///< `options.isa` is the one of them that suits this machine best
  std::vector<std::string> sizes;  ///< as `name=value`
  std::string trace, profile, plot;
  std::optional<double> seconds;
  uint64_t seed = 0;
  bool searches_at_random = false;
  bool clears_tunings = false;
};

void compile(const Request& request);
void run(const Request& request);
void bench(const Request& request);
void tune_module(const Request& request);
void show_cache();
void clear_cache(const Request& request);
void export_tunings(const Request& request);
void import_tunings(const Request& request);
void explain(const Request& request);
void optimize(const Request& request);

/// The names that `Request::passes` may hold besides "all", for any kind of device.
std::vector<std::string> pass_names();

}  // namespace pliant::cli
