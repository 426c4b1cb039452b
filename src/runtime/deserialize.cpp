#include <algorithm>
#include <cstring>

#include "runtime/file_format.h"
#include "runtime/file_header.h"
#include "runtime/memory.h"
#include "runtime/program_generated.h"
#include "runtime/validate.h"
#include "support/error.h"
#include "support/version.h"

namespace pliant::runtime {
namespace {

/// Each level of control flow nests up to three tables.
constexpr uint32_t kMaxTableDepth = 1024;

[[noreturn]] void fail_damaged(std::string_view fault) {
  fail("the saved program is damaged: it has {}", fault);
}

std::string_view view(const flatbuffers::String* text) { return {text->c_str(), text->size()}; }

DType read_dtype(const flatbuffers::String* text) {
  const std::optional<DType> dtype = dtype_named(view(text));
  if (!dtype) fail_damaged("an unknown element type");
  return *dtype;
}

template <class T>
std::vector<T> numbers(const flatbuffers::Vector<T>* values) {
  // Bytewise, as the verifier aligns only the vector's length.
  std::vector<T> result(values->size());
  std::copy_n(values->Data(), result.size() * sizeof(T), reinterpret_cast<uint8_t*>(result.data()));
  return result;
}

class Reader {
 public:
  explicit Reader(std::string_view elements) : elements_(elements) {}

  Program finish(const fb::Program* program) {
    const std::optional<Isa> isa = isa_named(view(program->isa()));
    if (!isa) fail_damaged("an unknown instruction set");
    Program result{.name = program->name()->str(),
                   .target = {*isa, program->vector_bits()},
                   .signature = {all(program->parameters()), all(program->requirements()),
                                 all(program->results())},
                   .sizes = all(program->sizes()),
                   .buffers = all(program->buffers()),
                   .constants = all(program->constants()),
                   .kernels = all(program->kernels()),
                   .steps = all(program->steps()),
                   .metadata = program->metadata()->str(),
                   .memory_limit = program->memory_limit()};
    if (!elements_.empty()) fail_damaged("bytes after its end");
    return result;
  }

 private:
  static shape::Size read(const flatbuffers::String* text) { return shape::parse_size(view(text)); }
  static Address read(const fb::Address* address) {
    return {address->buffer(), address->byte_offset()};
  }
  static ProductAxis read(const fb::ProductAxis* axis) {
    return {axis->extent(), axis->a(), axis->b(), axis->c()};
  }
  static Tile read(const fb::Tile* tile) { return {tile->rows(), tile->vectors(), tile->kernel()}; }
  static While::Swap read(const fb::Swap* swap) { return {swap->current(), swap->next()}; }
  static Chain::Strip read(const fb::Strip* strip) { return {strip->buffer(), strip->row_bytes()}; }
  static Cost read(const fb::Cost* cost) {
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
    return {shape::parse_constraint(view(requirement->constraint())), requirement->origin()->str()};
  }

  Tensor read(const fb::Constant* constant) {
    Tensor tensor{read_dtype(constant->dtype()), numbers(constant->dims()), nullptr};
    if (!tensor.has_byte_count() || tensor.byte_count() > std::ssize(elements_)) {
      fail_damaged("a constant without its elements");
    }
    const int64_t bytes = tensor.byte_count();
    tensor.data = allocate(bytes, Lifetime::Open);
    if (!tensor.data) fail(ErrorKind::Memory, "cannot allocate {} bytes for a constant", bytes);
    std::memcpy(tensor.data.get(), elements_.data(), bytes);
    elements_.remove_prefix(bytes);
    return tensor;
  }

  static SizeRange read(const fb::SizeRange* range) {
    return {range->size(), range->low(), range->high()};
  }

  static LaunchSchedule read(const fb::LaunchSchedule* schedule) {
    return {schedule->kernel(), schedule->items(), schedule->item_cycles(),
            schedule->thread_cycles()};
  }

  ProductSchedule read(const fb::ProductSchedule* schedule) {
    return {all(schedule->tiles()),
            {When{schedule->packing()}, When{schedule->few_rows()},
             Blocking::Fetch{schedule->fetch()}, Blocking::Axis{schedule->split()},
             Blocking::Axis{schedule->outer()}, schedule->block_depth(), schedule->block_bytes(),
             schedule->block_rows(), schedule->thread_cycles()}};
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

  Step read(const fb::Step* step) { return {read_action(step), step->location()->str()}; }
  Steps read(const fb::Branch* branch) { return all(branch->steps()); }

  decltype(Step::action) read_action(const fb::Step* step) {
    if (const fb::Launch* launch = step->action_as_Launch()) {
      return Launch{schedules_of<fb::LaunchSchedule>(launch),
                    all(launch->buffers()),
                    numbers(launch->sizes()),
                    launch->scratch_bytes(),
                    read(launch->cost()),
                    launch->has_rounds()};
    }
    if (const fb::Copy* copy = step->action_as_Copy()) {
      return Copy{read(copy->from()), read(copy->to()), copy->bytes()};
    }
    if (const fb::Product* product = step->action_as_Product()) {
      return Product{.dtype = read_dtype(product->dtype()),
                     .b_dtype = read_dtype(product->b_dtype()),
                     .a = read(product->a()),
                     .b = read(product->b()),
                     .c = read(product->c()),
                     .batch = all(product->batch()),
                     .rows = all(product->rows()),
                     .depth = all(product->depth()),
                     .columns = read(product->columns()),
                     .lanes = product->lanes(),
                     .schedules = schedules_of<fb::ProductSchedule>(product),
                     .pack = product->pack(),
                     .dots = product->dots()};
    }
    if (const fb::ArgSort* sort = step->action_as_ArgSort()) {
      return ArgSort{all(sort->keys()),     sort->comparator(), numbers(sort->comparator_sizes()),
                     read(sort->indices()), sort->rows(),       sort->length(),
                     sort->count()};
    }
    if (const fb::Chain* chain = step->action_as_Chain()) {
      return Chain{chain->rows(), chain->rows_held(), all(chain->steps()), all(chain->strips()),
                   schedules_of<fb::ChainSchedule>(chain)};
    }
    if (const fb::While* loop = step->action_as_While()) {
      return While{
          all(loop->condition()),
          read(loop->predicate()),
          all(loop->body()),
          all(loop->swaps()),
          loop->counter(),
          numbers(loop->private_buffers()),
          loop->estimate() != nullptr ? std::optional(read(loop->estimate())) : std::nullopt};
    }
    if (const fb::Case* choice = step->action_as_Case()) {
      return Case{read(choice->index()), all(choice->branches())};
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
                     compact->count()};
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

  std::string_view elements_;  ///< of the constants that are still to be read
};

FileHeader read_header(std::string_view bytes) {
  if (!is_serialized_program(bytes)) fail("this is not a saved Pliant program");
  FileHeader header;
  if (bytes.size() < sizeof(header)) fail_damaged("only part of its header");
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (header.format != FileHeader::kFormat) {
    const auto* end =
        std::ranges::find_if(header.release, [](char c) { return c < '!' || c > '~'; });
    fail(ErrorKind::Unsupported,
         "the program was saved by Pliant {} in format {}, but Pliant {} reads only format {}",
         std::string_view(header.release.data(), end), header.format, version(),
         FileHeader::kFormat);
  }
  if (header.checksum != FileHeader::checksum_of(bytes)) fail_damaged("a wrong checksum");
  if (header.table_bytes >
      std::min<uint64_t>(bytes.size() - sizeof(header), FLATBUFFERS_MAX_BUFFER_SIZE - 1)) {
    fail_damaged("only part of its tables");
  }
  return header;
}

}  // namespace

bool is_serialized_program(std::string_view bytes) {
  return bytes.starts_with(std::string_view(FileHeader::kMagic.data(), FileHeader::kMagic.size()));
}

Program deserialize(std::string_view bytes) {
  const FileHeader header = read_header(bytes);
  bytes.remove_prefix(sizeof(header));
  // A copy, to align it.
  const std::vector<uint8_t> tables(bytes.begin(), bytes.begin() + header.table_bytes);
  flatbuffers::Verifier verifier(tables.data(), tables.size(), kMaxTableDepth, tables.size());
  if (!fb::VerifyProgramBuffer(verifier)) fail_damaged("malformed tables");
  Program program = Reader(bytes.substr(tables.size())).finish(fb::GetProgram(tables.data()));
  if (const std::optional<std::string> fault = find_fault(program)) fail_damaged(*fault);
  return program;
}

}  // namespace pliant::runtime
