#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "compiler/memory/tasks.h"
#include "program/program.h"

namespace pliant::compiler {

/// A kernel that is still to be found in a cache or generated.
struct KernelRequest {
  std::string name;  ///< for people
  /// Equal keys mean equal code, for one target and one build of Pliant.
  std::string key;
  std::function<std::string()> generate;  ///< It may run on any thread.
};

/// Is given each kernel that a program needs, in the order of their ids.
using KernelSink = std::function<void(const KernelRequest&)>;

/// Steps name sizes, buffers and kernels by their positions in a Program's tables. This fills those
/// tables, with each distinct entry once.
class ProgramTables {
 public:
  ProgramTables(std::span<const Storage> storages, const KernelSink& sink)
      : storages_(storages), sink_(sink) {}

  program::SizeId size(const shape::Size& size);
  std::vector<program::SizeId> sizes(std::span<const shape::Size> sizes);
  program::BufferId buffer(StorageId storage);
  program::Address address(const Place& place);
  program::Address address(StorageId storage) { return address(Place{storage, 0}); }
  std::vector<program::Address> addresses(std::span<const Place> places);
  program::KernelId kernel(const KernelRequest& request);
  /// Notes that one of the kernels needs these.
  void require(Extensions extensions) { extensions_ |= extensions; }

  const std::vector<shape::Size>& all_sizes() const { return sizes_; }
  const std::vector<program::Buffer>& all_buffers() const { return buffers_; }
  Extensions all_extensions() const { return extensions_; }

 private:
  std::span<const Storage> storages_;
  const KernelSink& sink_;
  Extensions extensions_;
  std::vector<shape::Size> sizes_;
  std::vector<program::Buffer> buffers_;
  std::unordered_map<shape::Size, program::SizeId> size_ids_;
  std::map<std::tuple<program::Buffer::Kind, uint32_t, program::SizeId>, program::BufferId>
      buffer_ids_;
  std::unordered_map<std::string, program::KernelId> kernel_ids_;
};

}  // namespace pliant::compiler
