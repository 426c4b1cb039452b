#include "pjrt/compiled.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "compiler/compiler.h"
#include "compiler/report/explain.h"
#include "import/import.h"
#include "import/mlir/bytecode/reader.h"
#include "ir/matmuls/precision.h"
#include "ir/rewrite.h"
#include "library/targets.h"
#include "pjrt/element_types.h"
#include "pjrt/proto.h"
#include "program/format/file_format.h"
#include "support/exchange_call.h"
#include "support/hash.h"
#include "tune/generate.h"

namespace pliant::pjrt {
namespace {

/// The fields of the message that is an `ExecutableAndOptionsProto`'s `serialized_executable`.
enum class SavedField : uint32_t {
  Program = 1,
  Argument = 2,
  Result = 3,
  Fingerprint = 4,
  ArgumentSharding = 5,
  ResultSharding = 6
};
enum class PlacementField : uint32_t { Layout = 1, MemoryKind = 2 };

using Types = std::vector<shape::ArrayType>;

Types parameter_types(std::span<const shape::Parameter> parameters) {
  Types types;
  for (const shape::Parameter& parameter : parameters) types.push_back(parameter.type);
  return types;
}

/// The attribute of `main` in which a module may carry the text of the one that it stands for; see
/// python/pliant/_jax/plugin/envelope.py.
constexpr std::string_view kEnclosedText = "pliant.module_text";

ir::Function import_enclosed(std::string_view source, const importer::Declarations& declarations,
                             importer::Interface& interface) {
  namespace mlir = importer::mlir;
  if (importer::bytecode::has_magic(source) && source.find(kEnclosedText) != source.npos) {
    mlir::Module envelope;
    importer::bytecode::read(source, "<module>", envelope);
    for (const mlir::Operation& op : envelope.body.operations) {
      const auto* text = mlir::get_if<std::string_view>(find(op.attributes, kEnclosedText));
      if (text == nullptr) continue;
      ir::Function function = importer::import_module(*text, declarations, &interface);
      interface.module_name = envelope.name;
      return function;
    }
  }
  return importer::import_module(source, declarations, &interface);
}

/// A matmul or a convolution keeps tf32 only if the program asks for that by name.
void raise_default_precisions(ir::Function& function) {
  ir::walk(function.body, [](ir::Op& op) {
    if (op.code != ir::OpCode::Dot && op.code != ir::OpCode::Convolution) return;
    if (op.text("precision") != ir::kDefaultPrecision) return;
    op.attributes[&op.attribute("precision") - op.attributes.data()] = std::string();
  });
}

/// Reads the module's attributes for these arrays. An array that has none is row-major, in the
/// default memory.
std::vector<Placement> read_placements(std::span<const importer::Placement> annotations,
                                       const Types& types) {
  std::vector<Placement> placements(types.size());
  if (annotations.size() != types.size()) return placements;
  for (size_t i = 0; i < types.size(); ++i) {
    placements[i] = {Layout::parse(annotations[i].layout, types[i].rank()),
                     memory_kind_named(annotations[i].memory_kind)};
  }
  return placements;
}

bool describes(const ShapeWithLayout& shape, const shape::ArrayType& type) {
  if (shape.primitive_type == kToken.primitive_type) {
    return type == shape::ArrayType{kToken.dtype, {0}};
  }
  return shape.primitive_type == element_type(type.dtype).primitive_type &&
         std::ranges::equal(shape.dims, type.shape, [](int64_t dim, const shape::Size& size) {
           return size.constant().value_or(dim) == dim;
         });
}

/// A layout in the options wins over one in the module.
void apply_option(std::string_view option,
                  const std::optional<std::vector<ShapeWithLayout>>& shapes, const Types& types,
                  std::vector<Placement>& placements) {
  if (!shapes) return;
  if (shapes->size() != types.size()) {
    fail("the option {} has {} arrays, but the program has {}", option, shapes->size(),
         types.size());
  }
  for (size_t i = 0; i < types.size(); ++i) {
    const ShapeWithLayout& shape = (*shapes)[i];
    if (!describes(shape, types[i])) {
      fail("array {} of the option {} does not have the program's type, {}", i, option,
           to_string(types[i]));
    }
    if (shape.minor_to_major && shape.primitive_type != kToken.primitive_type) {
      placements[i].layout = Layout::from_minor_to_major(*shape.minor_to_major, types[i].rank());
    }
  }
}

std::vector<Layout> layouts_of(std::span<const Placement> placements) {
  std::vector<Layout> layouts;
  for (const Placement& placement : placements) layouts.push_back(placement.layout);
  return layouts;
}

void write_placements(protozero::pbf_writer& writer, SavedField field,
                      std::span<const Placement> placements, const Types& types) {
  for (size_t i = 0; i < types.size(); ++i) {
    protozero::pbf_writer part(writer, static_cast<uint32_t>(field));
    add_bytes(part, PlacementField::Layout, placements[i].layout.text(types[i].rank()));
    add_bytes(part, PlacementField::MemoryKind, kMemoryKinds[placements[i].memory_kind]);
  }
}

importer::Placement read_placement(std::string_view message) {
  importer::Placement annotations;
  ProtoField::for_each(message, "serialised executable", [&](const ProtoField& field) {
    const PlacementField number{field.number()};
    if (number == PlacementField::Layout) annotations.layout = field.bytes();
    if (number == PlacementField::MemoryKind) annotations.memory_kind = field.bytes();
  });
  return annotations;
}

}  // namespace

Compiled::Compiled(program::Program program, Description description)
    : executable_(std::move(program)), description_(std::move(description)) {
  const shape::Signature& signature = this->program().signature;
  internal_check(signature.parameters.size() == description_.arguments.size() &&
                     signature.results.size() == description_.results.size(),
                 "compiling changed the number of arguments or results");
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    if (signature.parameters[i].is_overwritten()) donors_.push_back(i);
  }
  walk(this->program().steps, [&](const program::Step& step) {
    const auto* call = std::get_if<program::CustomCall>(&step.action);
    if (call == nullptr || call->target != kExchangeTarget) return;
    collectives_ += fmt::format("{} #{:04x}\n", compiler::describe_exchange(*call, this->program()),
                                hash_bytes(call->config) % 0x10000);
  });
  // Refuses now what PJRT has no number for, since jaxlib aborts if it cannot describe a buffer.
  for (const shape::ArrayType& result : signature.results) element_type(result.dtype);
}

std::shared_ptr<const Compiled> Compiled::compile(std::string_view module, std::string_view options,
                                                  const DefaultTarget& target) {
  const CompileOptions parsed = CompileOptions::parse(options);
  const compiler::Options settled = parsed.for_target(target);
  if (parsed.compiler.drop_donated_results) {
    fail(ErrorKind::Unsupported,
         "the option drop_donated_results cannot be set: PJRT returns every result");
  }
  importer::Interface interface;
  const Distribution& distribution = parsed.distribution;
  const bool is_partitioned = distribution.partitions_the_program();
  ir::Function function = import_enclosed(
      module, {.devices = distribution.devices, .reads_shardings = is_partitioned}, interface);
  if (!interface.module_name.empty()) function.name = interface.module_name;
  if (parsed.wants_highest_precision) raise_default_precisions(function);
  ShardingMessages shardings;
  if (is_partitioned) shardings = distribute(function, interface, distribution);

  const Types arguments = parameter_types(function.parameters);
  Types results;
  for (const ir::Value* result : function.body.results) results.push_back(result->type);
  Description description{
      .arguments = read_placements(interface.arguments, arguments),
      .results = read_placements(interface.results, results),
      .options = std::string(options),
      .fingerprint = digest(fmt::format("{}{}{} {}", digest(module), options,
                                        settled.target().name(), settled.device_memory_size)),
      .distribution = distribution,
      .shardings = std::move(shardings),
      .is_portable = parsed.is_portable,
      .chose_its_device = parsed.choose_a_device(),
  };
  apply_option("argument_layouts", parsed.argument_layouts, arguments, description.arguments);
  apply_option("result_layout", parsed.result_layout, results, description.results);
  apply_layouts(function, layouts_of(description.arguments), layouts_of(description.results));
  program::Program program = tune::generate({std::move(function), settled});
  return std::make_shared<const Compiled>(std::move(program), std::move(description));
}

std::string Compiled::serialize() const {
  const shape::Signature& signature = program().signature;
  const std::string code = program::serialize(program());
  if (code.size() > std::numeric_limits<int32_t>::max()) {
    fail(ErrorKind::Unsupported, "an executable of {} bytes does not fit a protobuf", code.size());
  }
  std::string message;
  protozero::pbf_writer writer(message);
  add_bytes(writer, SavedField::Program, code);
  write_placements(writer, SavedField::Argument, description_.arguments,
                   parameter_types(signature.parameters));
  write_placements(writer, SavedField::Result, description_.results, signature.results);
  add_bytes(writer, SavedField::Fingerprint, description_.fingerprint);
  for (const std::string& sharding : description_.shardings.arguments)
    add_bytes(writer, SavedField::ArgumentSharding, sharding);
  for (const std::string& sharding : description_.shardings.results)
    add_bytes(writer, SavedField::ResultSharding, sharding);
  return ExecutableAndOptions{message, description_.options}.serialize();
}

std::shared_ptr<const Compiled> Compiled::deserialize(std::string_view bytes,
                                                      std::string_view options) {
  const ExecutableAndOptions saved = ExecutableAndOptions::parse(bytes);
  Description description{.options = std::string(options.empty() ? saved.options : options)};
  const CompileOptions parsed = CompileOptions::parse(description.options);
  description.is_portable = parsed.is_portable;
  description.distribution = parsed.distribution;
  const CompileOptions original = CompileOptions::parse(saved.options);
  description.chose_its_device = original.choose_a_device();
  if (parsed.distribution.devices != original.distribution.devices)
    fail("the executable was compiled with other values of num_replicas and num_partitions");

  std::string_view code;
  importer::Interface interface;
  ProtoField::for_each(saved.executable, "serialised executable", [&](const ProtoField& field) {
    const SavedField number{field.number()};
    if (number == SavedField::Program) code = field.bytes();
    if (number == SavedField::Argument)
      interface.arguments.push_back(read_placement(field.bytes()));
    if (number == SavedField::Result) interface.results.push_back(read_placement(field.bytes()));
    if (number == SavedField::Fingerprint) description.fingerprint = field.bytes();
    if (number == SavedField::ArgumentSharding)
      description.shardings.arguments.emplace_back(field.bytes());
    if (number == SavedField::ResultSharding)
      description.shardings.results.emplace_back(field.bytes());
  });
  program::Program program = program::deserialize(code);
  library::check_can_be_saved(program);
  const shape::Signature& signature = program.signature;
  if (interface.arguments.size() != signature.parameters.size() ||
      interface.results.size() != signature.results.size()) {
    fail("the serialised executable is damaged: its layouts do not match its arrays");
  }
  description.arguments =
      read_placements(interface.arguments, parameter_types(signature.parameters));
  description.results = read_placements(interface.results, signature.results);
  return std::make_shared<const Compiled>(std::move(program), std::move(description));
}

std::vector<size_t> Compiled::donations(std::span<Buffer* const> arguments,
                                        std::span<const int64_t> kept) const {
  std::vector<size_t> donated = donors_;
  std::erase_if(donated, [&](size_t index) { return std::ranges::count(kept, index) > 0; });
  if (donated.empty()) return donated;

  std::vector<Buffer*> sorted(arguments.begin(), arguments.end());
  std::ranges::sort(sorted);
  for (const size_t index : donated) {
    if (std::ranges::equal_range(sorted, arguments[index]).size() == 1) continue;
    size_t other = 0;
    while (other == index || arguments[other] != arguments[index]) ++other;
    fail("argument {} of {} is donated, but the same array is also argument {}", index,
         program().name, other);
  }
  return donated;
}

Compiled::Results Compiled::run(std::span<Buffer* const> arguments, std::span<const int64_t> kept,
                                Device& device, const runtime::Run& run) const {
  if (arguments.size() != description_.arguments.size()) {
    fail("{} takes {} arguments but got {}", program().name, description_.arguments.size(),
         arguments.size());
  }
  std::vector<Tensor> tensors;
  tensors.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == nullptr) fail("argument {} of {} is null", i, program().name);
    const Layout& layout = description_.arguments[i].layout;
    if (const size_t rank = arguments[i]->dims().size(); !layout.suits_rank(rank)) {
      fail("argument {} of {} cannot have rank {}", i, program().name, rank);
    }
    if (tensors.emplace_back(arguments[i]->stored_form(layout)).data == nullptr) {
      fail("argument {} of {} has been deleted or donated", i, program().name);
    }
  }

  const std::vector<size_t> donated = donations(arguments, kept);
  // A GPU's program takes arguments in either memory, but a CPU's does not.
  if (device.kind != DeviceKind::Cpu && program().target.device() == DeviceKind::Cpu) {
    for (Tensor& tensor : tensors) tensor = moved_to(DeviceKind::Cpu, std::move(tensor));
  }
  runtime::CallContext context{.check_interrupt = run.check_interrupt,
                               .run = run,
                               .keeps_results_on_device = device.kind != DeviceKind::Cpu};
  if (!donated.empty()) {
    context.claim = [&] {
      std::vector<Buffer::Data> claimed(arguments.size());
      for (const size_t index : donated) {
        arguments[index]->mark_deleted();
        if (is_exclusive(tensors[index].data)) claimed[index] = tensors[index].data;
      }
      return claimed;
    };
  }
  std::vector<Tensor> stored = executable_.run(tensors, {}, context);
  for (size_t i = 0; i < stored.size(); ++i) {
    const DeviceKind owner = memory_of_result(i, device).owner();
    if (stored[i].device != owner) stored[i] = moved_to(owner, stored[i]);
  }
  return as_results(std::move(stored), device, runtime::device_for(device.kind).record());
}

Compiled::Results Compiled::lost_results(Device& device) const {
  std::vector<Tensor> stored;
  for (const shape::ArrayType& type : program().signature.results) {
    std::vector<int64_t>& dims = stored.emplace_back(Tensor{type.dtype}).dims;
    for (const shape::Size& size : type.shape) dims.push_back(size.constant().value_or(0));
  }
  Results results = as_results(std::move(stored), device, {});
  for (const auto& result : results.buffers) result->mark_deleted();
  return results;
}

Memory& Compiled::memory_of_result(size_t index, Device& device) const {
  return device.memories[description_.results[index].memory_kind];
}

Compiled::Results Compiled::as_results(std::vector<Tensor> stored, Device& device,
                                       const Work& work) const {
  std::vector<std::unique_ptr<Buffer>> buffers(stored.size());
  for (size_t i = 0; i < stored.size(); ++i) {
    buffers[i] = std::make_unique<Buffer>(std::move(stored[i]), description_.results[i].layout,
                                          memory_of_result(i, device), work);
  }
  return {std::move(buffers), work};
}

}  // namespace pliant::pjrt
