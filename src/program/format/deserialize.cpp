#include "program/format/deserialize.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "program/format/file_header.h"
#include "program/program_generated.h"
#include "program/validate.h"
#include "support/error.h"

namespace pliant::program {
namespace {

DType read_dtype(const flatbuffers::String* text) {
  const std::optional<DType> dtype = dtype_named(text->string_view());
  if (!dtype) fail_damaged("an unknown element type");
  return *dtype;
}

template <class T>
std::vector<T> numbers(const flatbuffers::Vector<T>* values) {
  if (values == nullptr) return {};  // An older format lacks the field.
  // Bytewise, as the verifier aligns only the vector's length.
  std::vector<T> result(values->size());
  std::copy_n(values->Data(), result.size() * sizeof(T), reinterpret_cast<uint8_t*>(result.data()));
  return result;
}

class Reader {
 public:
  explicit Reader(SharedBytes weights) : weights_(std::move(weights)) {}

  Program finish(const fb::Program* program, Isa isa) {
    buffers_ = all(program->buffers());
    Steps steps = all(program->steps());
    return {.name = program->name()->str(),
            .target = {.isa = isa,
                       .vector_bits = program->vector_bits(),
                       .extensions = read_extensions(*program)},
            .signature = {all(program->parameters()), all(program->requirements()),
                          all(program->results())},
            .sizes = all(program->sizes()),
            .buffers = std::move(buffers_),
            .constants = all(program->constants()),
            .kernels = all(program->kernels()),
            .steps = std::move(steps),
            .metadata = program->metadata()->str(),
            .memory_limit = program->memory_limit(),
            .batch_symbol = flatbuffers::GetString(program->batch_symbol())};
  }

 private:
  shape::Size read(const flatbuffers::String* text) {
    const auto [entry, is_new] = sizes_.try_emplace(text);
    if (is_new) entry->second = shape::parse_size(text->string_view());
    return entry->second;
  }
  static Address read(const fb::Address* address) {
    return {address->buffer(), address->byte_offset()};
  }
  static MatmulAxis read(const fb::MatmulAxis* axis) {
    return {axis->extent(), axis->a(), axis->b(), axis->c()};
  }
  static MatmulBorder read(const fb::MatmulBorder* border) {
    return {border->offset(), border->limit(), numbers(border->rows()), numbers(border->k())};
  }
  static Tile read(const fb::Tile* tile) { return {tile->rows(), tile->vectors(), tile->kernel()}; }
  static Chain::Strip read(const fb::Strip* strip) { return {strip->buffer(), strip->row_bytes()}; }
  Cost read(const fb::Cost* cost) {
    return {read(cost->flops()), read(cost->transcendentals()), read(cost->bytes_accessed())};
  }
  static Kernel read(const fb::Kernel* kernel) {
    return {kernel->name()->str(), kernel->code()->str()};
  }
  static ArgSort::Key read(const fb::Key* key) {
    return {read_dtype(key->dtype()), read(key->address())};
  }

  static CustomCall::Array read(const fb::CallArray* array) {
    return {read_dtype(array->dtype()), numbers(array->dims()), read(array->address())};
  }

  static Buffer read(const fb::Buffer* buffer) {
    if (buffer->kind() > fb::BufferKind::MAX) fail_damaged("an unknown kind of buffer");
    return {static_cast<Buffer::Kind>(buffer->kind()), buffer->index(), buffer->bytes()};
  }

  shape::ArrayType read(const fb::ArrayType* type) {
    return {read_dtype(type->dtype()), all(type->shape())};
  }

  shape::Parameter read(const fb::Parameter* parameter) {
    if (parameter->aliasing() > fb::Aliasing::MAX) fail_damaged("an unknown kind of aliasing");
    return {parameter->name()->str(), read(parameter->type()),
            parameter->value() != nullptr ? std::optional(read(parameter->value())) : std::nullopt,
            static_cast<shape::Aliasing>(parameter->aliasing()), parameter->result()};
  }

  static shape::Requirement read(const fb::Requirement* requirement) {
    return {shape::parse_constraint(requirement->constraint()->string_view()),
            requirement->origin()->str()};
  }

  Tensor read(const fb::Constant* constant) {
    Tensor tensor{read_dtype(constant->dtype()), numbers(constant->dims()), nullptr};
    const uint64_t offset = constant->offset();
    if (!tensor.has_byte_count() || offset > weights_.view.size() ||
        tensor.byte_count() > weights_.view.size() - offset ||
        offset % FileHeader::kWeightAlignment != 0) {
      fail_damaged("a constant without its elements");
    }
    char* elements = const_cast<char*>(weights_.view.data()) + offset;
    tensor.data = {weights_.owner, reinterpret_cast<std::byte*>(elements)};
    return tensor;
  }

  static SizeRange read(const fb::SizeRange* range) {
    return {range->size(), range->low(), range->high()};
  }

  static Teams read(const fb::Teams* teams) {
    if (teams->layout() > fb::TeamLayout::MAX) fail_damaged("an unknown layout of teams");
    return {static_cast<Teams::Layout>(teams->layout()), teams->length()};
  }

  static LaunchSchedule read(const fb::LaunchSchedule* schedule) {
    return {schedule->kernel(), schedule->items(), schedule->item_cycles(),
            schedule->thread_cycles(),
            schedule->teams() != nullptr ? std::optional(read(schedule->teams())) : std::nullopt};
  }

  MatmulSchedule read(const fb::MatmulSchedule* schedule) {
    return {
        all(schedule->tiles()),
        {When{schedule->packing()}, When{schedule->few_rows()}, Blocking::Fetch{schedule->fetch()},
         Blocking::Axis{schedule->split()}, Blocking::Axis{schedule->outer()}, schedule->block_k(),
         schedule->block_bytes(), schedule->block_rows(), schedule->thread_cycles()},
        schedule->pack()};
  }

  std::optional<MatmulFusion> read(const fb::MatmulFusion* fusion) {
    if (fusion == nullptr) return std::nullopt;
    return MatmulFusion{.buffers = all(fusion->buffers()),
                        .sizes = numbers(fusion->sizes()),
                        .k_unit = fusion->k_unit(),
                        .reads_along_k = fusion->reads_along_k(),
                        .sums_groups = fusion->sums_groups(),
                        .streams = all(fusion->streams()),
                        .bytes_read = fusion->bytes_read()};
  }

  static ChainSchedule read(const fb::ChainSchedule* schedule) {
    return {When{schedule->strips()}, schedule->strip_bytes(), schedule->thread_cycles()};
  }

  template <class Table, class Action>
  auto schedules_of(const Action* action) {
    Schedules<decltype(read(std::declval<const Table*>()))> schedules;
    for (const fb::Variant* variant : *action->schedules()) {
      if (variant->schedule_type() != fb::ScheduleTraits<Table>::enum_value) {
        fail_damaged("a schedule for another kind of step");
      }
      schedules.variants.push_back({all(variant->where()),
                                    read(static_cast<const Table*>(variant->schedule())),
                                    variant->name()->str()});
    }
    if (schedules.variants.empty()) fail_damaged("a step without a schedule");
    schedules.usual = std::move(schedules.variants.back().schedule);
    schedules.variants.pop_back();
    return schedules;
  }

  /// In files of Pliant 0.1.0, a launch with `rolling` passes its rows through a buffer that is too
  /// small for all of its result. It gets one of the full size in the same slot, and so becomes an
  /// ordinary launch.
  Launch read(const fb::Launch* stored) {
    Launch launch{schedules_of<fb::LaunchSchedule>(stored),
                  all(stored->buffers()),
                  numbers(stored->sizes()),
                  stored->scratch_bytes(),
                  read(stored->cost()),
                  stored->is_fused_loop()};
    const fb::Rolling* rolling = stored->rolling();
    if (rolling == nullptr) return launch;
    const auto result = std::ranges::find(launch.buffers, rolling->next(), &Address::buffer);
    if (result == launch.buffers.end() ||
        std::max(rolling->current(), rolling->next()) >= buffers_.size()) {
      fail_damaged("rows that cannot roll");
    }
    Buffer whole = buffers_[rolling->next()];
    whole.bytes = buffers_[rolling->current()].bytes;
    result->buffer = enlarged_[{rolling->current(), rolling->next()}] = buffers_.size();
    buffers_.push_back(whole);
    return launch;
  }

  /// These are read after their loop's body, so any launch that enlarges one has been seen.
  While::DoubleBuffer read(const fb::DoubleBuffer* pair) {
    const auto enlarged = enlarged_.extract({pair->current(), pair->next()});
    return {pair->current(), enlarged ? enlarged.mapped() : pair->next()};
  }

  While read(const fb::While* stored) {
    const auto first_enlarged = static_cast<BufferId>(buffers_.size());
    While loop{all(stored->condition()), read(stored->predicate()),
               all(stored->body()),      all(stored->double_buffers()),
               stored->counter(),        numbers(stored->private_buffers())};
    if (stored->estimate() != nullptr) loop.estimate = read(stored->estimate());
    loop.trip_count = stored->trip_count();
    // Each thread of a parallel loop needs its own copy of a buffer that was enlarged within it.
    for (BufferId id = first_enlarged; loop.counter && id < buffers_.size(); ++id)
      loop.private_buffers.push_back(id);
    return loop;
  }

  Step read(const fb::Step* step) { return {read_action(step), step->location()->str()}; }
  Steps read(const fb::Branch* branch) { return all(branch->steps()); }

  decltype(Step::action) read_action(const fb::Step* step) {
    if (const fb::Launch* launch = step->action_as_Launch()) return read(launch);
    if (const fb::Copy* copy = step->action_as_Copy()) {
      return Copy{read(copy->from()), read(copy->to()), copy->bytes()};
    }
    if (const fb::Matmul* matmul = step->action_as_Matmul()) {
      return Matmul{.dtype = read_dtype(matmul->dtype()),
                    .b_dtype = read_dtype(matmul->b_dtype()),
                    .a = read(matmul->a()),
                    .b = read(matmul->b()),
                    .c = read(matmul->c()),
                    .batch = all(matmul->batch()),
                    .rows = all(matmul->rows()),
                    .k = all(matmul->k()),
                    .columns = read(matmul->columns()),
                    .borders = matmul->borders() != nullptr ? all(matmul->borders())
                                                            : std::vector<MatmulBorder>(),
                    .kernels = {matmul->lanes(), matmul->pack(), matmul->dots()},
                    .schedules = schedules_of<fb::MatmulSchedule>(matmul),
                    .modules = numbers(matmul->modules()),
                    .a_dtype = matmul->a_dtype() != nullptr
                                   ? std::optional(read_dtype(matmul->a_dtype()))
                                   : std::nullopt,
                    .may_use_tf32 = matmul->may_use_tf32(),
                    .fusion = read(matmul->fusion())};
    }
    if (const fb::ArgSort* sort = step->action_as_ArgSort()) {
      return ArgSort{all(sort->keys()),
                     sort->comparator(),
                     numbers(sort->comparator_sizes()),
                     read(sort->indices()),
                     sort->rows(),
                     sort->length(),
                     sort->count(),
                     numbers(sort->modules())};
    }
    if (const fb::Chain* chain = step->action_as_Chain()) {
      return Chain{chain->rows(),
                   chain->rows_held(),
                   all(chain->steps()),
                   all(chain->strips()),
                   schedules_of<fb::ChainSchedule>(chain),
                   chain->row_bytes_in_place()};
    }
    if (const fb::While* loop = step->action_as_While()) return read(loop);
    if (const fb::Case* choice = step->action_as_Case()) {
      return Case{read(choice->index()), all(choice->branches()), choice->known_index()};
    }
    if (const fb::CustomCall* call = step->action_as_CustomCall()) {
      return CustomCall{call->target()->str(), call->config()->str(), all(call->operands()),
                        all(call->results())};
    }
    if (const fb::DefineSize* definition = step->action_as_DefineSize()) {
      return DefineSize{definition->symbol(), read_dtype(definition->dtype()),
                        read(definition->count()), definition->arena()};
    }
    if (const fb::CheckSize* check = step->action_as_CheckSize()) {
      if (check->relation() > fb::Relation::MAX) fail_damaged("an unknown relation");
      return CheckSize{check->lhs(), static_cast<shape::Constraint::Relation>(check->relation()),
                       check->rhs(), check->origin()->str(), check->is_guard()};
    }
    if (const fb::Compact* compact = step->action_as_Compact()) {
      return Compact{read(compact->mask()), read(compact->indices()), compact->length(),
                     compact->count(), numbers(compact->modules())};
    }
    if (const fb::Put* put = step->action_as_Put()) {
      return Put{read(put->from()), put->bytes(), put->cell(), put->appends()};
    }
    if (const fb::Assert* check = step->action_as_Assert())
      return Assert{all(check->operands()), check->message()->str()};
    if (const fb::Get* get = step->action_as_Get()) return Get{get->buffer()};
    fail_damaged("an unknown kind of step");
  }

  template <class T>
  auto all(const flatbuffers::Vector<T>* items)
      -> std::vector<decltype(this->read(items->Get(0)))> {
    std::vector<decltype(read(items->Get(0)))> result;
    result.reserve(items->size());
    for (const auto* item : *items) result.push_back(read(item));
    return result;
  }

  SharedBytes weights_;
  std::vector<Buffer> buffers_;
  /// For the two buffers of a launch that rolled, the one that replaces the second.
  std::map<std::pair<BufferId, BufferId>, BufferId> enlarged_;
  /// Equal texts are stored once.
  std::unordered_map<const flatbuffers::String*, shape::Size> sizes_;
};

}  // namespace

Program read_program(const fb::Program& stored, Isa isa, SharedBytes weights) {
  Program program = Reader(std::move(weights)).finish(&stored, isa);
  if (const std::optional<std::string> fault = find_fault(program)) fail_damaged(*fault);
  return program;
}

Extensions read_extensions(const fb::Program& stored) {
  return stored.extensions() != nullptr ? parse_extensions(stored.extensions()->string_view())
                                        : Extensions();
}

void fail_damaged(std::string_view fault) {
  fail("the saved program is damaged: it has {}", fault);
}

}  // namespace pliant::program
