#include "compiler/dump.h"

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <regex>
#include <system_error>

#include "support/error.h"
#include "support/files.h"

namespace pliant::compiler {
namespace {

constexpr size_t kLongestName = 100;
constexpr size_t kLongestPattern = 256;

/// A program's name may be anything, "../x" included.
std::string harmless(std::string_view name) {
  std::string plain(name.substr(0, kLongestName));
  for (char& c : plain) {
    const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
    if (!is_letter && (c < '0' || c > '9')) c = '_';
  }
  return plain;
}

}  // namespace

bool has_match(const std::string& pattern, std::string_view text) {
  // Within these limits no pattern takes long or recurses deeply.
  if (pattern.size() > kLongestPattern) fail("a pattern has over {} bytes", kLongestPattern);
  if (pattern.find('{') != std::string::npos)
    fail("{:?} has a counted repeat, which is not supported", pattern);
  try {
    const std::regex expression(pattern, std::regex::nosubs | std::regex_constants::__polynomial);
    return std::regex_search(text.begin(), text.end(), expression);
  } catch (const std::regex_error& error) {
    fail("{:?} is not a regular expression: {}", pattern, error.what());
  }
}

Dump::Dump(const DumpOptions& options, std::string_view program_name) : options_(options) {
  const bool is_wanted = options.as_text || !options.folder.empty() ||
                         !options.module_pattern.empty() || !options.pass_pattern.empty();
  if (!is_wanted || !has_match(options.module_pattern, program_name)) return;
  static std::atomic<int> serial;
  prefix_ = fmt::format("module_{:04}.{}", serial++, harmless(program_name));
}

void Dump::write(std::string_view title, const Text& text) const {
  if (prefix_.empty()) return;
  const std::string name = fmt::format("{}.{}.txt", prefix_, title);
  if (options_.folder.empty() || options_.folder == "-") {
    fmt::print("# {}\n{}\n", name, text());
    std::fflush(stdout);
    return;
  }
  const std::filesystem::path folder = options_.folder;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail(ErrorKind::File, "cannot make the folder {:?} for xla_dump_to: {}", options_.folder,
         error.message());
  }
  write_file(folder / name, text());
}

void Dump::write_after_pass(size_t position, std::string_view pass, const Text& text) const {
  if (prefix_.empty() || options_.pass_pattern.empty()) return;
  if (has_match(options_.pass_pattern, pass)) {
    write(fmt::format("{:04}.after_{}", position, pass), text);
  }
}

}  // namespace pliant::compiler
