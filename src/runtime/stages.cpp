#include "runtime/stages.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace pliant::runtime {

using shape::Size;

Stages::Stages(const Program& program, std::vector<Size> sizes)
    : program_(program), early_sizes_(std::move(sizes)) {
  for (const Size& size : early_sizes_) stage_of_size_.push_back(shape::stage_of(size));
  plan_sizes();
  plan_memory();
}

void Stages::plan_sizes() {
  std::unordered_map<Size, SizeId> symbols;
  for (SizeId id = 0; id < stage_of_size_.size(); ++id) {
    if (early_sizes_[id].as_atom() != nullptr) symbols.try_emplace(early_sizes_[id], id);
  }
  for (SizeId id = 0; id < stage_of_size_.size(); ++id) {
    if (!is_late(id)) continue;
    Stage& stage = stages_[stage_of_size_[id]];
    const Size size = std::exchange(early_sizes_[id], 0);
    for (const std::string& name : size.symbols()) {
      if (stage.code.is_declared(name)) continue;
      const auto [symbol, is_new] = symbols.try_emplace(Size::symbol(name), early_sizes_.size());
      if (is_new) early_sizes_.push_back(symbol->first);
      stage.inputs.push_back({symbol->second, stage.code.declare(name)});
    }
    stage.outputs.push_back({id, stage.code.add(size)});
  }
}

void Stages::plan_memory() {
  for (BufferId id = 0; id < program_.buffers.size(); ++id) {
    const auto [kind, index, bytes] = program_.buffers[id];
    if (kind == Buffer::Kind::Cell) cells_[index].push_back(id);
    if (!is_late(bytes)) continue;
    Stage& stage = stages_[stage_of_size_[bytes]];
    if (kind == Buffer::Kind::Arena) stage.slots[index].push_back(id);
    if (kind == Buffer::Kind::Result) stage.result_buffers.push_back(id);
  }
  auto bytes = static_cast<SizeId>(program_.sizes.size());
  for (uint32_t index = 0; index < program_.signature.results.size(); ++index, ++bytes) {
    bytes += program_.signature.results[index].rank();
    if (is_late(bytes)) stages_[stage_of_size_[bytes]].results.push_back({index, bytes});
  }
}

bool Stages::is_late(const Address& address) const {
  const Buffer& buffer = program_.buffers[address.buffer];
  return buffer.kind == Buffer::Kind::Cell || is_late(buffer.bytes) || is_late(address.byte_offset);
}

std::span<const BufferId> Stages::buffers_in_cell(uint32_t cell) const {
  const auto found = cells_.find(cell);
  return found == cells_.end() ? std::span<const BufferId>() : found->second;
}

}  // namespace pliant::runtime
