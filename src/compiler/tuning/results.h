#pragma once

#include <compare>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "compiler/tuning/rule.h"
#include "support/target/target.h"

/// What tuning has found, and where it is kept. docs/tuning.md describes the file.
namespace pliant::compiler {

const std::string& cpu_model();
/// The CPU's model with the target's instruction set and width. Results hold only for one such
/// name.
std::string machine_name(const Target& target);

struct ResultKey {
  std::string machine;
  StepKind kind = StepKind::Loops;
  std::string structure;

  friend auto operator<=>(const ResultKey&, const ResultKey&) = default;
};

using Results = std::map<ResultKey, Rule>;

std::string to_json(const Results& results);
/// Throws a UserError for anything but tuning results of this format or an older one.
Results parse_results(std::string_view json);

/// Null if the cache has none. A process reads them again only when they change.
std::shared_ptr<const Results> cached_results(const std::filesystem::path& directory);
/// Lays `results` over those in the cache, which other processes may do at the same time. Gives
/// false if the cache cannot be written.
bool add_to_cache(const std::filesystem::path& directory, const Results& results);

}  // namespace pliant::compiler
