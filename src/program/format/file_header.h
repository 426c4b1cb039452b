#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace pliant::program {

/// A `.pliant` file is this header, the tables (program.fbs), a checksum of both, and the weights.
/// Those lie outside the tables, which cannot exceed 2 GiB. docs/format.md describes each part.
struct FileHeader {
  static constexpr std::array<char, 8> kMagic = {'\x89', 'P', 'L', 'I', 'A', 'N', 'T', '\n'};
  /// Goes up whenever an older runtime would misread the tables or miscall the kernels.
  static constexpr uint32_t kFormat = 4;
  static constexpr uint64_t kWeightAlignment = 64;

  std::array<char, 8> magic = kMagic;
  uint32_t format = kFormat;
  std::array<char, 28> release{};  ///< of the Pliant that wrote the file, padded with zeros
  uint64_t table_bytes = 0;        ///< padded, so that the weights are aligned
  uint64_t weight_bytes = 0;
  uint64_t weight_checksum = 0;

  uint64_t checksum_offset() const { return sizeof(FileHeader) + table_bytes; }
  uint64_t weight_offset() const { return checksum_offset() + sizeof(uint64_t); }
};

static_assert(sizeof(FileHeader) == 64);

}  // namespace pliant::program
