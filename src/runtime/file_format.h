#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/file_header.h"
#include "runtime/program.h"
#include "support/files.h"

/// The `.pliant` format. A file holds machine code: load only what you would link against.
namespace pliant::runtime {

/// One function for several targets, which share their weights. The same programs always give the
/// same bytes.
std::string serialize(std::span<const Program> programs);
inline std::string serialize(const Program& program) { return serialize({&program, 1}); }

/// Whether the bytes start as a `.pliant` file does.
bool is_serialized_program(std::string_view bytes);

/// The `.pliant` file within other bytes, such as those of a serialised PJRT executable.
std::string_view find_serialized_program(std::string_view bytes);

/// Each function throws a UserError for another kind of file, a damaged one, or one of a newer
/// format.
class SavedFile {
 public:
  /// Checks all but the weights, and those too if they are small. Programs use the weights where
  /// they lie, unless `contents` is not aligned to 16 bytes.
  explicit SavedFile(SharedBytes contents);
  /// Copies the bytes, and checks them all.
  static SavedFile copy_of(std::string_view bytes);

  void check_weights() const;

  std::span<const Isa> targets() const { return targets_; }
  /// For one of the `targets`.
  Program program(Isa isa) const;
  /// The best that this CPU runs, or else the first.
  Program program() const { return program(targets_[best_for_host(targets_)]); }

 private:
  SharedBytes contents_;
  FileHeader header_;
  std::vector<Isa> targets_;
};

inline Program deserialize(std::string_view bytes) { return SavedFile::copy_of(bytes).program(); }

}  // namespace pliant::runtime
