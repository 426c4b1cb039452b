#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace pliant::compiler {

/// `PLIANT_CACHE_DIR`, or else `pliant` in `XDG_CACHE_HOME` or `~/.cache`. Empty, for no cache on
/// disk, if `PLIANT_CACHE_DIR` is set to nothing or the user has no home.
std::filesystem::path cache_directory();

/// Checksummed entries in a folder that any number of threads and processes may share.
///
/// Nothing here fails: a damaged entry is missing, and one that cannot be written is dropped. The
/// entries are machine code, so a folder that anyone but the user can write is left alone.
class DiskCache {
 public:
  /// Keeps its entries in `directory / section`, and makes that folder if need be.
  DiskCache(const std::filesystem::path& directory, std::string_view section);

  std::optional<std::string> find(const std::string& name) const;
  /// Gives whether it was written.
  bool store(const std::string& name, std::string_view contents) const;
  /// Replaces an entry by what `change` makes of it, while no other update runs.
  bool update(const std::string& name,
              const std::function<std::string(const std::optional<std::string>&)>& change) const;

  /// Differs after each `store` of the entry. It makes no folder, and takes one system call.
  static std::optional<std::string> stamp(const std::filesystem::path& directory,
                                          std::string_view section, const std::string& name);

 private:
  std::optional<std::filesystem::path> folder_;
};

}  // namespace pliant::compiler
