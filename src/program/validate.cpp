#include "program/validate.h"

#include <initializer_list>

#include "shape/epochs.h"
#include "support/nibbles.h"

namespace pliant::program {
namespace {

constexpr size_t kMaxCells = 1 << 20;

class Validator {
 public:
  explicit Validator(const Program& program) : program_(program) {}

  std::optional<std::string> run() {
    const int bits = program_.target.vector_bits;
    require(bits == 128 || bits == 256 || bits == 512, "an unknown vector width");
    for (const shape::Parameter& parameter : program_.signature.parameters) {
      require(!parameter.value || (is_integer(parameter.type.dtype) && parameter.type.rank() == 0),
              "a size for the value of a parameter that is no integer scalar");
      require(!parameter.holds_result() || parameter.aliasing == shape::Aliasing::Updated ||
                  parameter.result < program_.signature.results.size(),
              "an argument that is paired with a result out of range");
    }
    for (const Buffer& buffer : program_.buffers) {
      require(buffer.index < count(buffer.kind), "a buffer whose memory is out of range");
      check_sizes({buffer.bytes});
      if (buffer.kind != Buffer::Kind::Packed || fault_) continue;
      const auto bytes = program_.signature.parameters[buffer.index].type.byte_count().constant();
      require(bytes && *bytes % kNibbleBlock == 0, "a packed argument of no whole blocks");
    }
    require(
        program_.batch_symbol.empty() || program_.signature.is_divided_by(program_.batch_symbol),
        "a batch that does not divide the arguments and results");
    check(program_.steps);
    return fault_;
  }

 private:
  void require(bool holds, const char* fault) {
    if (!holds && !fault_) fault_ = fault;
  }

  size_t count(Buffer::Kind kind) const {
    switch (kind) {
      case Buffer::Kind::Argument:
      case Buffer::Kind::Packed:
        return program_.signature.parameters.size();
      case Buffer::Kind::Result:
        return program_.signature.results.size();
      case Buffer::Kind::Constant:
        return program_.constants.size();
      case Buffer::Kind::Cell:
        return kMaxCells;
      default:
        return program_.buffers.size();
    }
  }

  void check_sizes(std::initializer_list<SizeId> sizes) {
    for (const SizeId size : sizes) require(size < program_.sizes.size(), "a size out of range");
  }
  void check_buffer(BufferId buffer) {
    require(buffer < program_.buffers.size(), "a buffer out of range");
  }
  void check_kernel(KernelId kernel) {
    require(kernel < program_.kernels.size(), "a kernel out of range");
  }

  bool is_for_gpu() const { return program_.target.device() != DeviceKind::Cpu; }
  void check_modules(std::span<const KernelId> modules) {
    for (const KernelId module : modules) check_kernel(module);
  }

  template <class T>
  void check(const std::vector<T>& items) {
    for (const T& item : items) check(item);
  }

  void check(const Step& step) {
    std::visit([&](const auto& action) { check(action); }, step.action);
  }

  void check(const Address& address) {
    check_buffer(address.buffer);
    check_sizes({address.byte_offset});
  }

  template <class Schedule>
  void check(const Schedules<Schedule>& schedules) {
    check(schedules.usual);
    for (const auto& variant : schedules.variants) {
      for (const SizeRange& range : variant.where) check_sizes({range.size});
      check(variant.schedule);
    }
  }

  void check(const LaunchSchedule& schedule) {
    check_kernel(schedule.kernel);
    check_sizes({schedule.items, schedule.item_cycles});
    require(schedule.thread_cycles >= 0, "a negative share of work");
    require(schedule.teams.has_value() == is_for_gpu(), "a schedule for another device");
    if (schedule.teams) check_sizes({schedule.teams->length});
  }

  void check(const Tile& tile) {
    require(tile.rows > 0 && tile.rows <= kMaxTileRows && tile.vectors > 0,
            "a tile of an impossible size");
    check_kernel(tile.kernel);
  }

  void check(const MatmulFusion& fusion) {
    check(fusion.buffers);
    for (const SizeId size : fusion.sizes) check_sizes({size});
    check_sizes({fusion.bytes_read});
    require(fusion.k_unit > 0 && fusion.k_unit <= kMaxKUnit, "an impossible unit along K");
    check(fusion.streams);
  }

  void check(const MatmulSchedule& schedule) {
    require(!schedule.tiles.empty(), "a matmul without tiles");
    check(schedule.tiles);
    if (schedule.pack) check_kernel(*schedule.pack);
    const Blocking& given = schedule.blocking;
    require(
        std::min({given.block_k, given.block_bytes, given.block_rows, given.thread_cycles}) >= 0,
        "a block of a negative size");
  }

  void check(const ChainSchedule& schedule) {
    require(schedule.strip_bytes >= 0 && schedule.thread_cycles >= 0, "a strip of a negative size");
  }

  void check(const Launch& launch) {
    check(launch.schedules);
    check(launch.buffers);
    for (const SizeId size : launch.sizes) check_sizes({size});
    check_sizes({launch.scratch_bytes});
  }

  void check(const Copy& copy) {
    check(copy.from);
    check(copy.to);
    check_sizes({copy.bytes});
  }

  void check(const MatmulAxis& axis) { check_sizes({axis.extent, axis.a, axis.b, axis.c}); }

  void check(const Matmul& matmul) {
    for (const Address& address : {matmul.a, matmul.b, matmul.c}) check(address);
    for (const auto* axes : {&matmul.batch, &matmul.rows, &matmul.k}) check(*axes);
    check(matmul.columns);
    check_modules(matmul.modules);
    const std::optional<KernelId> dots = matmul.kernels.dots;
    if (dots) check_kernel(*dots);
    require(!dots || matmul.k.size() == 1, "dot products along several axes");
    require(matmul.borders.size() <= (dots ? 0 : kMaxBorders), "too many borders");
    for (const auto& [offset, limit, rows, k] : matmul.borders) {
      require(rows.size() == matmul.rows.size() && k.size() == matmul.k.size(),
              "a border with other axes than its matmul");
      check_sizes({offset, limit});
      for (const auto* strides : {&rows, &k}) {
        for (const SizeId size : *strides) check_sizes({size});
      }
    }
    if (is_for_gpu()) return;
    check_kernel(matmul.kernels.pack);
    require(matmul.kernels.lanes > 0, "a matmul without lanes");
    check(matmul.schedules);
    if (matmul.fusion) check(*matmul.fusion);
  }

  void check(const ArgSort& sort) {
    require(!sort.keys.empty(), "a sort without keys");
    for (const ArgSort::Key& key : sort.keys) {
      require(sort.comparator || is_signed(key.dtype), "a sort key that is no signed integer");
      check(key.address);
    }
    if (sort.comparator) check_kernel(*sort.comparator);
    for (const SizeId size : sort.comparator_sizes) check_sizes({size});
    check(sort.indices);
    check_sizes({sort.rows, sort.length, sort.count});
    check_modules(sort.modules);
  }

  void check(const CustomCall::Array& array) {
    for (const SizeId size : array.dims) check_sizes({size});
    check(array.address);
  }

  void check(const CustomCall& call) {
    check(call.operands);
    check(call.results);
  }

  void check(const DefineSize& definition) {
    check_sizes({definition.symbol});
    check(definition.count);
    require(is_integer(definition.dtype), "a size that is no integer");
    require(definition.arena < program_.sizes.size(), "an arena out of range");
    if (fault_) return;
    const shape::Size& symbol = program_.sizes[definition.symbol];
    const shape::Epoch epoch = shape::epoch_of(symbol);
    require(epoch > 0 && symbol == shape::data_symbol(epoch),
            "a definition of no data-dependent symbol");
  }

  void check(const CheckSize& condition) { check_sizes({condition.lhs, condition.rhs}); }

  void check(const Compact& compact) {
    check(compact.mask);
    check(compact.indices);
    check_sizes({compact.length, compact.count});
    check_modules(compact.modules);
  }

  void check(const Put& put) {
    check(put.from);
    check_sizes({put.bytes});
    require(put.cell < kMaxCells, "a cell out of range");
  }

  void check(const Assert& assertion) {
    require(!assertion.operands.empty(), "an assertion without a condition");
    check(assertion.operands);
  }

  void check(const Get& get) {
    check_buffer(get.buffer);
    require(fault_ || program_.buffers[get.buffer].kind == Buffer::Kind::Cell, "a view of no cell");
  }

  void check(const Chain& chain) {
    check_sizes({chain.rows, chain.rows_held, chain.row_bytes_in_place});
    check(chain.steps);
    check(chain.schedules);
    for (const Step& step : chain.steps) {
      require(std::holds_alternative<Launch>(step.action) ||
                  std::holds_alternative<Matmul>(step.action),
              "a chain with a step that has no rows");
    }
    for (const auto& [buffer, row_bytes] : chain.strips) {
      check_buffer(buffer);
      check_sizes({row_bytes});
    }
  }

  void check(const While& loop) {
    check(loop.condition);
    check(loop.predicate);
    check(loop.body);
    if (loop.trip_count) check_sizes({*loop.trip_count});
    for (const BufferId buffer : loop.private_buffers) check_buffer(buffer);
    require(!loop.counter || std::ranges::count(loop.private_buffers, *loop.counter) > 0,
            "a counter that threads share");
    for (const auto& [current, next] : loop.double_buffers) {
      check_buffer(current);
      check_buffer(next);
    }
  }

  void check(const Case& choice) {
    require(!choice.branches.empty(), "a case without branches");
    check(choice.index);
    if (choice.known_index) check_sizes({*choice.known_index});
    check(choice.branches);
  }

  const Program& program_;
  std::optional<std::string> fault_;
};

}  // namespace

std::optional<std::string> find_fault(const Program& program) { return Validator(program).run(); }

}  // namespace pliant::program
