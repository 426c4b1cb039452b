#include "compiler/disk_cache.h"

#include <dirent.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <system_error>

#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"

namespace pliant::compiler {
namespace {

namespace fs = std::filesystem;

fs::path path_in_environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

bool make_private_folder(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status = {};
  return stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/// An entry is this line and then its contents. The name counts, so that a moved entry is damaged.
std::string checksum_line(const std::string& name, std::string_view contents) {
  return digest(name + digest(contents)) + '\n';
}

}  // namespace

fs::path cache_directory() {
  if (const char* chosen = std::getenv("PLIANT_CACHE_DIR")) return chosen;
  // The XDG specification says to ignore a relative path.
  const fs::path caches = path_in_environment("XDG_CACHE_HOME");
  if (caches.is_absolute()) return caches / "pliant";
  const fs::path home = path_in_environment("HOME");
  return home.empty() ? home : home / ".cache" / "pliant";
}

DiskCache::DiskCache(const fs::path& directory, std::string_view section) {
  const fs::path folder = directory / section;
  if (!directory.empty() && make_private_folder(folder)) folder_ = folder;
}

std::optional<std::string> DiskCache::find(const std::string& name) const {
  std::error_code ignored;
  if (!folder_ || !fs::is_regular_file(*folder_ / name, ignored)) return std::nullopt;
  try {
    const std::string entry = read_file(*folder_ / name);
    std::string contents = entry.substr(entry.find('\n') + 1);
    if (!entry.starts_with(checksum_line(name, contents))) return std::nullopt;
    return contents;
  } catch (const UserError&) {
    return std::nullopt;
  }
}

bool DiskCache::store(const std::string& name, std::string_view contents) const {
  if (!folder_) return false;
  try {
    write_file(*folder_ / name, checksum_line(name, contents).append(contents));
    return true;
  } catch (const UserError&) {
    return false;  // A full or read-only disk only costs making the entry again.
  }
}

bool DiskCache::update(
    const std::string& name,
    const std::function<std::string(const std::optional<std::string>&)>& change) const {
  if (!folder_) return false;
  // The lock goes when the folder is closed, or the process is killed.
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(folder_->c_str()), closedir);
  return folder && flock(dirfd(folder.get()), LOCK_EX) == 0 && store(name, change(find(name)));
}

std::optional<std::string> DiskCache::stamp(const fs::path& directory, std::string_view section,
                                            const std::string& name) {
  struct stat status = {};
  if (directory.empty() || stat((directory / section / name).c_str(), &status) != 0)
    return std::nullopt;
  return fmt::format("{} {} {} {}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace pliant::compiler
