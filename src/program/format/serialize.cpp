#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "program/format/file_format.h"
#include "program/format/weights.h"
#include "program/program_generated.h"
#include "support/hash.h"
#include "support/version.h"

namespace pliant::program {
namespace {

using flatbuffers::Offset;
using Text = Offset<flatbuffers::String>;

fb::Address stored(const Address& address) { return {address.buffer, address.byte_offset}; }
fb::MatmulAxis stored(const MatmulAxis& axis) { return {axis.extent, axis.a, axis.b, axis.c}; }
fb::Tile stored(const Tile& tile) { return {tile.rows, tile.vectors, tile.kernel}; }
fb::DoubleBuffer stored(const While::DoubleBuffer& pair) { return {pair.current, pair.next}; }
fb::Strip stored(const Chain::Strip& strip) { return {strip.buffer, strip.row_bytes}; }
fb::Buffer stored(const Buffer& buffer) {
  return {static_cast<fb::BufferKind>(buffer.kind), buffer.index, buffer.bytes};
}

/// Lends a temporary to a call that takes a pointer.
template <class T>
const T* pointer_to(const T& value) {
  return &value;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

uint64_t aligned(uint64_t offset) { return offset + -offset % FileHeader::kWeightAlignment; }

std::string_view elements_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data.get()), tensor.bytes().size()};
}

/// Lays out the elements of constants, and equal ones only once.
struct WeightLayout {
  uint64_t offset_of(std::string_view elements) {
    const auto [entry, is_new] = offsets.try_emplace(elements, aligned(end));
    if (is_new) end = entry->second + elements.size();
    return entry->second;
  }

  std::unordered_map<std::string_view, uint64_t, decltype(&hash_bytes)> offsets{0, hash_bytes};
  uint64_t end = 0;
};

class Writer {
 public:
  explicit Writer(WeightLayout& weights) : weights_(weights) {}

  std::string_view finish(std::span<const Program> programs) {
    std::vector<Offset<fb::Program>> offsets;
    for (const Program& program : programs) offsets.push_back(write(program));
    out_.Finish(fb::CreateFile(out_, out_.CreateVector(offsets)));
    return {reinterpret_cast<const char*>(out_.GetBufferPointer()), out_.GetSize()};
  }

 private:
  Offset<fb::Program> write(const Program& program) {
    const shape::Signature& signature = program.signature;
    return fb::CreateProgram(out_, text(program.name), text(name(program.target.isa)),
                             program.target.vector_bits, tables(signature.parameters),
                             tables(signature.requirements), tables(signature.results),
                             tables(program.sizes), structs(program.buffers),
                             tables(program.constants), tables(program.kernels),
                             tables(program.steps), text(program.metadata), program.memory_limit,
                             text(program.batch_symbol), text(names_of(program.target.extensions)));
  }

  Text text(std::string_view value) { return out_.CreateSharedString(value.data(), value.size()); }

  Text write(const shape::Size& size) { return text(to_string(size)); }

  Offset<fb::ArrayType> write(const shape::ArrayType& type) {
    return fb::CreateArrayType(out_, text(name(type.dtype)), tables(type.shape));
  }

  Offset<fb::Parameter> write(const shape::Parameter& parameter) {
    return fb::CreateParameter(out_, text(parameter.name), write(parameter.type),
                               parameter.value ? write(*parameter.value) : Text(),
                               static_cast<fb::Aliasing>(parameter.aliasing), parameter.result);
  }

  Offset<fb::Requirement> write(const shape::Requirement& requirement) {
    return fb::CreateRequirement(out_, text(to_string(requirement.constraint)),
                                 text(requirement.origin));
  }

  Offset<fb::Constant> write(const Tensor& tensor) {
    if (Weights* saved = weights_of(tensor)) saved->fetch();
    return fb::CreateConstant(out_, text(name(tensor.dtype)), out_.CreateVector(tensor.dims),
                              weights_.offset_of(elements_of(tensor)));
  }

  Offset<fb::Kernel> write(const Kernel& kernel) {
    return fb::CreateKernel(out_, text(kernel.name), text(kernel.code));
  }

  Offset<fb::Cost> write(const Cost& cost) {
    return fb::CreateCost(out_, write(cost.flops), write(cost.transcendentals),
                          write(cost.bytes_accessed));
  }

  Offset<fb::Teams> write(const Teams& teams) {
    return fb::CreateTeams(out_, static_cast<fb::TeamLayout>(teams.layout), teams.length);
  }

  Offset<fb::LaunchSchedule> write(const LaunchSchedule& schedule) {
    return fb::CreateLaunchSchedule(out_, schedule.kernel, schedule.items, schedule.item_cycles,
                                    schedule.thread_cycles,
                                    schedule.teams ? write(*schedule.teams) : Offset<fb::Teams>());
  }

  Offset<fb::MatmulSchedule> write(const MatmulSchedule& schedule) {
    const Blocking& given = schedule.blocking;
    return fb::CreateMatmulSchedule(out_, structs(schedule.tiles), fmt::underlying(given.packing),
                                    fmt::underlying(given.few_rows), fmt::underlying(given.fetch),
                                    fmt::underlying(given.split), fmt::underlying(given.outer),
                                    given.block_k, given.block_bytes, given.block_rows,
                                    given.thread_cycles, schedule.pack);
  }

  Offset<fb::MatmulFusion> write(const MatmulFusion& fusion) {
    return fb::CreateMatmulFusion(out_, structs(fusion.buffers), out_.CreateVector(fusion.sizes),
                                  fusion.k_unit, fusion.reads_along_k, fusion.sums_groups,
                                  structs(fusion.streams), fusion.bytes_read);
  }

  Offset<fb::ChainSchedule> write(const ChainSchedule& schedule) {
    return fb::CreateChainSchedule(out_, fmt::underlying(schedule.strips), schedule.strip_bytes,
                                   schedule.thread_cycles);
  }

  Offset<fb::SizeRange> write(const SizeRange& range) {
    return fb::CreateSizeRange(out_, range.size, range.low, range.high);
  }

  template <class Schedule>
  Offset<flatbuffers::Vector<Offset<fb::Variant>>> write(const Schedules<Schedule>& schedules) {
    auto variants = schedules.variants;
    variants.push_back({.schedule = schedules.usual});
    std::vector<Offset<fb::Variant>> offsets;
    for (const auto& variant : variants) {
      const auto with_schedule = [&]<class Table>(Offset<Table> schedule) {
        return fb::CreateVariant(out_, tables(variant.where), fb::ScheduleTraits<Table>::enum_value,
                                 schedule.Union(), text(variant.name));
      };
      offsets.push_back(with_schedule(write(variant.schedule)));
    }
    return out_.CreateVector(offsets);
  }

  Offset<fb::Launch> write(const Launch& launch) {
    return fb::CreateLaunch(out_, write(launch.schedules), structs(launch.buffers),
                            out_.CreateVector(launch.sizes), launch.scratch_bytes,
                            write(launch.cost), launch.is_fused_loop);
  }

  Offset<fb::Copy> write(const Copy& copy) {
    return fb::CreateCopy(out_, pointer_to(stored(copy.from)), pointer_to(stored(copy.to)),
                          copy.bytes);
  }

  Offset<fb::MatmulBorder> write(const MatmulBorder& border) {
    return fb::CreateMatmulBorder(out_, border.offset, border.limit, out_.CreateVector(border.rows),
                                  out_.CreateVector(border.k));
  }

  Offset<fb::Matmul> write(const Matmul& matmul) {
    return fb::CreateMatmul(
        out_, text(name(matmul.dtype)), pointer_to(stored(matmul.a)), pointer_to(stored(matmul.b)),
        pointer_to(stored(matmul.c)), structs(matmul.batch), structs(matmul.rows),
        structs(matmul.k), pointer_to(stored(matmul.columns)), matmul.kernels.lanes,
        write(matmul.schedules), matmul.kernels.pack, matmul.kernels.dots,
        text(name(matmul.b_dtype)), tables(matmul.borders), out_.CreateVector(matmul.modules),
        matmul.a_dtype ? text(name(*matmul.a_dtype)) : Text(), matmul.may_use_tf32,
        matmul.fusion ? write(*matmul.fusion) : Offset<fb::MatmulFusion>());
  }

  Offset<fb::Key> write(const ArgSort::Key& key) {
    return fb::CreateKey(out_, text(name(key.dtype)), pointer_to(stored(key.address)));
  }

  Offset<fb::ArgSort> write(const ArgSort& sort) {
    return fb::CreateArgSort(out_, tables(sort.keys), sort.comparator,
                             out_.CreateVector(sort.comparator_sizes),
                             pointer_to(stored(sort.indices)), sort.rows, sort.length, sort.count,
                             out_.CreateVector(sort.modules));
  }

  Offset<fb::CallArray> write(const CustomCall::Array& array) {
    return fb::CreateCallArray(out_, text(name(array.dtype)), out_.CreateVector(array.dims),
                               pointer_to(stored(array.address)));
  }

  Offset<fb::CustomCall> write(const CustomCall& call) {
    return fb::CreateCustomCall(out_, text(call.target), text(call.config), tables(call.operands),
                                tables(call.results));
  }

  Offset<fb::DefineSize> write(const DefineSize& definition) {
    return fb::CreateDefineSize(out_, definition.symbol, text(name(definition.dtype)),
                                pointer_to(stored(definition.count)), definition.arena);
  }

  Offset<fb::CheckSize> write(const CheckSize& check) {
    return fb::CreateCheckSize(out_, check.lhs, static_cast<fb::Relation>(check.relation),
                               check.rhs, text(check.origin), check.is_guard);
  }

  Offset<fb::Compact> write(const Compact& compact) {
    return fb::CreateCompact(out_, pointer_to(stored(compact.mask)),
                             pointer_to(stored(compact.indices)), compact.length, compact.count,
                             out_.CreateVector(compact.modules));
  }

  Offset<fb::Put> write(const Put& put) {
    return fb::CreatePut(out_, pointer_to(stored(put.from)), put.bytes, put.cell, put.appends);
  }

  Offset<fb::Assert> write(const Assert& check) {
    return fb::CreateAssert(out_, structs(check.operands), text(check.message));
  }

  Offset<fb::Get> write(const Get& get) { return fb::CreateGet(out_, get.buffer); }

  Offset<fb::Chain> write(const Chain& chain) {
    return fb::CreateChain(out_, chain.rows, chain.rows_held, tables(chain.steps),
                           structs(chain.strips), write(chain.schedules), chain.row_bytes_in_place);
  }

  Offset<fb::While> write(const While& loop) {
    return fb::CreateWhile(
        out_, tables(loop.condition), pointer_to(stored(loop.predicate)), tables(loop.body),
        structs(loop.double_buffers), loop.counter, out_.CreateVector(loop.private_buffers),
        loop.estimate ? write(*loop.estimate) : Offset<fb::Cost>(), loop.trip_count);
  }

  Offset<fb::Branch> write(const Steps& steps) { return fb::CreateBranch(out_, tables(steps)); }

  Offset<fb::Case> write(const Case& choice) {
    return fb::CreateCase(out_, pointer_to(stored(choice.index)), tables(choice.branches),
                          choice.known_index);
  }

  Offset<fb::Step> write(const Step& step) {
    const auto with_action = [&]<class Table>(Offset<Table> action) {
      return fb::CreateStep(out_, fb::ActionTraits<Table>::enum_value, action.Union(),
                            text(step.location));
    };
    return std::visit([&](const auto& action) { return with_action(write(action)); }, step.action);
  }

  template <class T>
  auto tables(const std::vector<T>& items)
      -> Offset<flatbuffers::Vector<decltype(this->write(items[0]))>> {
    std::vector<decltype(write(items[0]))> offsets;
    for (const T& item : items) offsets.push_back(write(item));
    return out_.CreateVector(offsets);
  }

  template <class T, class Stored = decltype(stored(T()))>
  Offset<flatbuffers::Vector<const Stored*>> structs(const std::vector<T>& items) {
    std::vector<Stored> values;
    for (const T& item : items) values.push_back(stored(item));
    return out_.CreateVectorOfStructs(values);
  }

  WeightLayout& weights_;
  flatbuffers::FlatBufferBuilder out_;
};

}  // namespace

std::string serialize(std::span<const Program> programs) {
  WeightLayout weights;
  Writer writer(weights);
  const std::string_view tables = writer.finish(programs);
  FileHeader header{.table_bytes = aligned(tables.size() + sizeof(uint64_t)) - sizeof(uint64_t),
                    .weight_bytes = weights.end};
  std::ranges::copy(version().substr(0, header.release.size()), header.release.begin());

  std::string file(header.weight_offset() + header.weight_bytes, '\0');
  for (const auto& [elements, offset] : weights.offsets)
    std::ranges::copy(elements, &file[header.weight_offset() + offset]);
  header.weight_checksum = hash_bytes(std::string_view(file).substr(header.weight_offset()));
  std::memcpy(file.data(), &header, sizeof(header));
  std::ranges::copy(tables, &file[sizeof(header)]);
  const uint64_t checksum = hash_bytes({file.data(), header.checksum_offset()});
  std::memcpy(&file[header.checksum_offset()], &checksum, sizeof(checksum));
  return file;
}

}  // namespace pliant::program
