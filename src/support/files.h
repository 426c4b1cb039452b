#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace pliant {

struct FileContents {
  std::filesystem::path path;
  std::string contents;
};

/// Bytes, and what keeps them alive. Without an owner, the caller does.
struct SharedBytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

/// All of these throw a UserError that names the file and the system's reason.
std::string read_file(const std::filesystem::path& path);
/// Maps a regular file, which must then not be changed in place, and reads any other.
SharedBytes map_file(const std::filesystem::path& path);
/// Writes beside `path` and renames, so that a reader sees the old file or the whole new one. It
/// follows a link and keeps the permissions. A pipe or a device is written to, not replaced.
void write_file(const std::filesystem::path& path, std::string_view contents);
/// The same, but replaces none of the files until all are written.
void write_files(std::span<const FileContents> files);

}  // namespace pliant
