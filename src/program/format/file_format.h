#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "program/format/file_header.h"
#include "program/program.h"
#include "support/files.h"

/// The `.pliant` format. A file holds machine code: load only what you would link against.
namespace pliant::program {

/// Gives the file for one function that is compiled for several targets, which share their weights.
/// The same programs always give the same bytes.
std::string serialize(std::span<const Program> programs);
inline std::string serialize(const Program& program) { return serialize({&program, 1}); }

/// Whether the bytes start as a `.pliant` file does.
bool is_serialized_program(std::string_view bytes);

/// The `.pliant` file within other bytes, such as those of a serialised PJRT executable.
std::string_view find_serialized_program(std::string_view bytes);

class Weights;
namespace fb {
struct Program;
}

/// An open `.pliant` file, from which the program for any of its targets can be read.
///
/// Each function throws a UserError for another kind of file, a damaged one, or one of a newer
/// format. Small weights are checked at once, and large ones when a program first needs them.
class SavedFile {
 public:
  /// Nothing that is written to the file later can change what its programs compute. The errors of
  /// this function and those about the weights name the file.
  static SavedFile open(const std::filesystem::path& path);
  /// Programs use the weights where they lie, unless `contents` is not aligned to 16 bytes. Unless
  /// `source` is empty, it stands for the name of a file in errors.
  explicit SavedFile(SharedBytes contents, const std::string& source = "");
  /// Copies the bytes, and checks them all.
  static SavedFile copy_of(std::string_view bytes);

  void check_weights() const;

  /// Each instruction set once.
  std::span<const Isa> targets() const { return targets_; }
  /// For one of the `targets`: all that the file has, which differ in their extensions.
  std::vector<Program> programs(Isa isa) const;
  /// The first of those that this CPU has the extensions for, or else the last.
  Program program(Isa isa) const;
  /// The best for this kind of device. Throws a UserError if the file has no code for it.
  Program program(DeviceKind device) const;
  /// The same for the device that `PLIANT_DEVICE` names, or else the CPU. If the file has no code
  /// that this can run, it is the other device's, or else the first.
  Program program() const { return program(targets_[best_for_host(targets_)]); }

 private:
  SavedFile() = default;
  /// Checks `front_`, which the whole file's length must agree with, and lists the targets.
  FileHeader read_front(uint64_t file_bytes);
  void set_weights(std::shared_ptr<Weights> weights);
  std::vector<const fb::Program*> stored_for(Isa isa) const;

  SharedBytes front_;  ///< the file up to its weights at least
  std::shared_ptr<Weights> weights_;
  std::vector<Isa> targets_;
};

inline Program deserialize(std::string_view bytes) { return SavedFile::copy_of(bytes).program(); }

}  // namespace pliant::program
