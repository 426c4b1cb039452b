#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "program/format/deserialize.h"
#include "program/format/file_format.h"
#include "program/format/weights.h"
#include "program/program_generated.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/version.h"

namespace pliant::program {
namespace {

/// Each level of control flow nests up to three tables.
constexpr uint32_t kMaxTableDepth = 1024;
/// So many bytes of weights are checked in a fraction of the time that the tables take.
constexpr uint64_t kSmallWeights = 1 << 20;
/// That of the widest element, and of `malloc`.
constexpr uintptr_t kLeastAlignment = 16;

/// Reads the header from the first bytes of a file, and checks that the file is long enough for all
/// that comes before the weights.
FileHeader read_header(std::string_view bytes, uint64_t file_bytes) {
  if (!is_serialized_program(bytes)) fail("this is not a saved Pliant program");
  FileHeader header;
  if (std::min(bytes.size(), file_bytes) < sizeof(header)) fail_damaged("only part of its header");
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.format == 0 || header.format > FileHeader::kFormat) {
    const auto* end =
        std::ranges::find_if(header.release, [](char c) { return c < '!' || c > '~'; });
    fail(ErrorKind::Unsupported,
         "the program was saved by Pliant {} in format {}, but Pliant {} reads formats 1 to {}",
         std::string_view(header.release.data(), end), header.format, version(),
         FileHeader::kFormat);
  }
  if (header.table_bytes >= FLATBUFFERS_MAX_BUFFER_SIZE || header.weight_offset() > file_bytes)
    fail_damaged("only part of its tables");
  return header;
}

/// Has `fill` write aligned memory, and keeps as many bytes as it says.
template <class Fill>
SharedBytes aligned_bytes(size_t bytes, const Fill& fill) {
  constexpr size_t kAlignment = FileHeader::kWeightAlignment;
  const std::shared_ptr<void> memory(
      std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment), std::free);
  if (!memory) fail(ErrorKind::Memory, "cannot allocate {} bytes for a saved program", bytes);
  const std::span room(static_cast<char*>(memory.get()), bytes);
  return {{room.data(), fill(room)}, memory};
}

SharedBytes aligned_copy(std::string_view bytes) {
  return aligned_bytes(bytes.size(),
                       [&](std::span<char> room) { return bytes.copy(room.data(), room.size()); });
}

SharedBytes first_bytes(const InputFile& file, size_t bytes) {
  return aligned_bytes(bytes, [&](std::span<char> room) { return file.read(0, room); });
}

const uint8_t* tables_of(const SharedBytes& file) {
  return reinterpret_cast<const uint8_t*>(file.view.data()) + sizeof(FileHeader);
}

}  // namespace

bool is_serialized_program(std::string_view bytes) {
  return bytes.starts_with(std::string_view(FileHeader::kMagic.data(), FileHeader::kMagic.size()));
}

std::string_view find_serialized_program(std::string_view bytes) {
  FileHeader header;
  bytes.remove_prefix(
      std::min(bytes.find(header.magic.data(), 0, header.magic.size()), bytes.size()));
  if (bytes.size() < sizeof(header)) fail("this program was not compiled by Pliant");
  std::memcpy(&header, bytes.data(), sizeof(header));
  return bytes.substr(0, header.weight_offset() + header.weight_bytes);
}

SavedFile SavedFile::open(const std::filesystem::path& path) {
  InputFile file(path);
  const std::optional<uint64_t> size = file.size();
  if (!size) return SavedFile(aligned_copy(file.read_all()), path.string());

  SavedFile saved;
  saved.set_weights(naming_the_file(path.string(), [&] {
    const SharedBytes start = first_bytes(file, sizeof(FileHeader));
    saved.front_ = first_bytes(file, read_header(start.view, *size).weight_offset());
    const FileHeader header = saved.read_front(*size);
    return std::make_shared<Weights>(std::move(file), header.weight_offset(), header.weight_bytes,
                                     header.weight_checksum);
  }));
  return saved;
}

SavedFile::SavedFile(SharedBytes contents, const std::string& source)
    : front_(std::move(contents)) {
  if (reinterpret_cast<uintptr_t>(front_.view.data()) % kLeastAlignment != 0)
    front_ = aligned_copy(front_.view);
  const auto read = [&] { return read_front(front_.view.size()); };
  const FileHeader header = source.empty() ? read() : naming_the_file(source, read);
  set_weights(std::make_shared<Weights>(
      SharedBytes{front_.view.substr(header.weight_offset()), front_.owner}, header.weight_checksum,
      source));
}

SavedFile SavedFile::copy_of(std::string_view bytes) {
  SavedFile file(aligned_copy(bytes));
  file.weights_->fetch();
  return file;
}

FileHeader SavedFile::read_front(uint64_t file_bytes) {
  const std::string_view bytes = front_.view;
  const FileHeader header = read_header(bytes, bytes.size());
  uint64_t checksum = 0;
  std::memcpy(&checksum, &bytes[header.checksum_offset()], sizeof(checksum));
  if (checksum != hash_bytes(bytes.substr(0, header.checksum_offset())))
    fail_damaged("a wrong checksum");
  if (header.weight_offset() % FileHeader::kWeightAlignment != 0) fail_damaged("misplaced weights");
  const uint64_t weight_bytes = file_bytes - header.weight_offset();
  if (weight_bytes < header.weight_bytes) fail_damaged("only part of its weights");
  if (weight_bytes > header.weight_bytes) fail_damaged("bytes after its end");

  flatbuffers::Verifier verifier(tables_of(front_), header.table_bytes, kMaxTableDepth,
                                 header.table_bytes);
  if (!fb::VerifyFileBuffer(verifier)) fail_damaged("malformed tables");
  for (const fb::Program* program : *fb::GetFile(tables_of(front_))->programs()) {
    const std::optional<Isa> isa = isa_named(program->isa()->string_view());
    if (!isa) fail_damaged("an unknown instruction set");
    if (std::ranges::count(targets_, *isa) == 0) targets_.push_back(*isa);
  }
  if (targets_.empty()) fail_damaged("no code");
  return header;
}

void SavedFile::set_weights(std::shared_ptr<Weights> weights) {
  weights_ = std::move(weights);
  if (weights_->contents().view.size() <= kSmallWeights) weights_->fetch();
}

void SavedFile::check_weights() const { weights_->check(); }

Program SavedFile::program(DeviceKind device) const {
  std::vector<Isa> own = targets_;
  std::erase_if(own, [&](Isa isa) { return Target::native(isa).device() != device; });
  if (own.empty()) {
    fail(ErrorKind::Unsupported,
         "the saved program has code for {}, but none for the device {}: compile it for {}",
         names_of(targets_), name(device), name(default_isa(device)));
  }
  return program(own[best_for_host(own)]);
}

std::vector<const fb::Program*> SavedFile::stored_for(Isa isa) const {
  std::vector<const fb::Program*> found;
  for (const fb::Program* stored : *fb::GetFile(tables_of(front_))->programs()) {
    if (stored->isa()->string_view() == name(isa)) found.push_back(stored);
  }
  if (found.empty())
    fail("the saved program has code for {}, but not for {}", names_of(targets_), name(isa));
  return found;
}

std::vector<Program> SavedFile::programs(Isa isa) const {
  std::vector<Program> programs;
  for (const fb::Program* stored : stored_for(isa))
    programs.push_back(read_program(*stored, isa, bytes_of(weights_)));
  return programs;
}

Program SavedFile::program(Isa isa) const {
  const std::vector<const fb::Program*> stored = stored_for(isa);
  const auto best = std::find_if(stored.begin(), stored.end() - 1, [](const fb::Program* program) {
    return host_extensions().includes(read_extensions(*program));
  });
  return read_program(**best, isa, bytes_of(weights_));
}

}  // namespace pliant::program
