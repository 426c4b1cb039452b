#include "pjrt/compile_options.h"

#include <fmt/ranges.h>

#include <array>
#include <map>
#include <utility>

#include "pjrt/client.h"
#include "pjrt/proto.h"

namespace pliant::pjrt {
namespace {

// The numbers of the fields. Those that change nothing here are left out, and are skipped as
// unknown ones are.

enum class CompileField : uint32_t {
  ArgumentLayouts = 1,
  BuildOptions = 3,
  Portable = 4,
  ProfileVersion = 5,
  MultiSliceConfig = 6,
  Overrides = 7,
  TargetConfig = 8,
  OperandPrecision = 10,
  CompilerVariant = 11,
};

enum class BuildField : uint32_t {
  DeviceOrdinal = 1,
  ResultLayout = 2,
  DebugOptions = 3,
  Replicas = 4,
  Partitions = 5,
  Spmd = 6,
  AutoPartitioning = 7,
  Deduplicate = 8,
  DeviceAssignment = 9,
  AliasPassthrough = 10,
  BackendOnly = 11,
  MayShardResults = 12,
  Environments = 13,
  FdoProfile = 14,
  MemorySize = 15,
  MeshShape = 16,
  MeshIds = 17,
  MayShardArguments = 18,
  OptimizationEffort = 20,
  FittingEffort = 21,
  OptimizationLevel = 24,
  FittingLevel = 25,
};

enum class OverrideField : uint32_t { String = 1, Bool = 2, Integer = 3, Double = 4 };
enum class ShapeField : uint32_t { ElementType = 2, Dims = 3, TupleShapes = 4, Layout = 5 };
enum class LayoutField : uint32_t { MinorToMajor = 1, Tiles = 6 };
enum class ExecutableAndOptionsField : uint32_t { Executable = 1, Options = 2, ClientName = 3 };

/// The dump options are consecutive fields of `DebugOptions`, from this number on. XLA has removed
/// field 117.
constexpr uint32_t kFirstDumpField = 109;
constexpr auto kDumpFields = std::to_array<std::string_view>(
    {"xla_dump_to", "xla_dump_hlo_module_re", "xla_dump_hlo_pass_re", "xla_dump_hlo_as_text",
     "xla_dump_hlo_as_proto", "xla_dump_hlo_as_dot", "xla_dump_hlo_as_url", "xla_dump_hlo_as_html",
     "", "xla_dump_hlo_snapshots"});

constexpr int kTuplePrimitiveType = 13;
constexpr int kMaxTupleDepth = 32;
constexpr int64_t kLevelO2 = 29;
constexpr int64_t kHighestPrecision = 2;

void refuse_if(bool is_set, std::string_view field, std::string_view reason) {
  if (is_set) fail(ErrorKind::Unsupported, "the option {} cannot be set: {}", field, reason);
}

void require_at_most(int64_t most, std::string_view field, int64_t value, std::string_view reason) {
  if (value < -1 || value > most) {
    fail(ErrorKind::Unsupported, "the option {} cannot be {}: {}", field, value, reason);
  }
}

void read_shape(std::string_view message, std::string_view option,
                std::vector<ShapeWithLayout>& arrays, int depth = 0) {
  if (depth > kMaxTupleDepth) fail("the tuples of the option {} nest too deeply", option);
  ShapeWithLayout array;
  ProtoField::for_each(message, "ShapeProto", [&](const ProtoField& field) {
    switch (ShapeField{field.number()}) {
      case ShapeField::ElementType:
        array.primitive_type = static_cast<int>(field.integer());
        return;
      case ShapeField::Dims:
        return field.append_to(array.dims);
      case ShapeField::TupleShapes:
        return read_shape(field.bytes(), option, arrays, depth + 1);
      case ShapeField::Layout:
        array.minor_to_major.emplace();
        return ProtoField::for_each(field.bytes(), "LayoutProto", [&](const ProtoField& part) {
          const LayoutField number{part.number()};
          if (number == LayoutField::MinorToMajor) part.append_to(*array.minor_to_major);
          if (number == LayoutField::Tiles) {
            fail(ErrorKind::Unsupported, "the option {} has tiles, which are not supported",
                 option);
          }
        });
    }
  });
  if (array.primitive_type != kTuplePrimitiveType) arrays.push_back(std::move(array));
}

void read_debug_options(std::string_view message, compiler::Options& options) {
  ProtoField::for_each(message, "DebugOptions", [&](const ProtoField& field) {
    const uint32_t index = field.number() - kFirstDumpField;
    if (index >= kDumpFields.size() || kDumpFields[index].empty()) return;
    const std::string_view name = kDumpFields[index];
    if (name == "xla_dump_to" || name.ends_with("_re")) {
      if (!field.bytes().empty()) options.set(name, field.bytes());
    } else if (field.flag()) {
      options.set(name, "true");
    }
  });
}

/// An option that JAX sends in two forms: as an effort from -1 to 1, and in later versions as a
/// level.
struct Effort {
  std::string_view effort_name, level_name;
  float effort = 0;
  int64_t level = 0;

  void apply(compiler::Options& options) const {
    if (effort != 0) options.set(effort_name, fmt::to_string(effort));
    // JAX sends O2, the default, also when the user has chosen an effort instead.
    if (level != 0 && level != kLevelO2) options.set(level_name, fmt::to_string(level));
  }
};

void read_build_options(std::string_view message, CompileOptions& options) {
  Effort speed{"exec_time_optimization_effort", "optimization_level"};
  Effort fitting{"memory_fitting_effort", "memory_fitting_level"};
  Distribution& distribution = options.distribution;
  ProtoField::for_each(message, "ExecutableBuildOptionsProto", [&](const ProtoField& field) {
    const auto set_flag = [&](std::string_view name) {
      options.compiler.set(name, field.flag() ? "true" : "false");
    };
    switch (BuildField{field.number()}) {
      case BuildField::DeviceOrdinal:
        distribution.ordinal = field.integer();
        return;
      case BuildField::ResultLayout:
        return read_shape(field.bytes(), "result_layout", options.result_layout.emplace());
      case BuildField::DebugOptions:
        return read_debug_options(field.bytes(), options.compiler);
      case BuildField::Replicas:
        distribution.devices.replicas = field.integer();
        return;
      case BuildField::Partitions:
        distribution.devices.partitions = field.integer();
        return;
      case BuildField::Spmd:
        distribution.uses_spmd = field.flag();
        return;
      case BuildField::AutoPartitioning:
        distribution.is_automatic = field.flag();
        return;
      case BuildField::Deduplicate:
        return set_flag("deduplicate_hlo");
      case BuildField::DeviceAssignment:
        return distribution.read_assignment(field.bytes());
      case BuildField::AliasPassthrough:
        return set_flag("alias_passthrough_params");
      case BuildField::BackendOnly:
        return set_flag("run_backend_only");
      case BuildField::Environments:
        return refuse_if(!field.bytes().empty(), "comp_envs", "Pliant has no such environments");
      case BuildField::FdoProfile:
        return options.compiler.set("fdo_profile", field.bytes());
      case BuildField::MemorySize:
        return options.compiler.set("device_memory_size", fmt::to_string(field.integer()));
      case BuildField::MeshShape:
        return field.append_to(distribution.mesh_shape);
      case BuildField::MeshIds:
        return field.append_to(distribution.mesh_ids);
      case BuildField::MayShardArguments:
        return field.append_to(distribution.may_shard_arguments);
      case BuildField::MayShardResults:
        return field.append_to(distribution.may_shard_results);
      case BuildField::OptimizationEffort:
        speed.effort = field.single();
        return;
      case BuildField::FittingEffort:
        fitting.effort = field.single();
        return;
      case BuildField::OptimizationLevel:
        speed.level = field.integer();
        return;
      case BuildField::FittingLevel:
        fitting.level = field.integer();
        return;
    }
  });
  speed.apply(options.compiler);
  fitting.apply(options.compiler);
}

/// An `OptionOverrideProto` as `compiler::Options::set` takes it.
std::string read_override(std::string_view message) {
  std::string text;
  ProtoField::for_each(message, "OptionOverrideProto", [&](const ProtoField& field) {
    const OverrideField number{field.number()};
    if (number == OverrideField::String) text = field.bytes();
    if (number == OverrideField::Bool) text = fmt::to_string(field.flag());
    if (number == OverrideField::Integer) text = fmt::to_string(field.integer());
    if (number == OverrideField::Double) text = fmt::to_string(field.real());
  });
  return text;
}

using Override = std::pair<std::string_view, std::string>;

Override read_override_entry(std::string_view message) {
  Override entry;
  ProtoField::for_each(message, "map env_option_overrides", [&](const ProtoField& field) {
    if (field.number() == 1) entry.first = field.bytes();
    if (field.number() == 2) entry.second = read_override(field.bytes());
  });
  return entry;
}

}  // namespace

CompileOptions CompileOptions::parse(std::string_view message) {
  CompileOptions options;
  options.compiler.adaptive_kernels = true;
  // Sorted, since the entries come in any order and two names may set one option.
  std::map<std::string_view, std::string> overrides;
  ProtoField::for_each(message, "CompileOptionsProto", [&](const ProtoField& field) {
    switch (CompileField{field.number()}) {
      case CompileField::ArgumentLayouts:
        if (!options.argument_layouts) options.argument_layouts.emplace();
        return read_shape(field.bytes(), "argument_layouts", *options.argument_layouts);
      case CompileField::BuildOptions:
        return read_build_options(field.bytes(), options);
      case CompileField::Portable:
        options.is_portable = field.flag();
        return;
      case CompileField::ProfileVersion:
        return require_at_most(0, "profile_version", field.integer(),
                               "a profile of Pliant's states its own version");
      case CompileField::MultiSliceConfig:
        return refuse_if(!field.bytes().empty(), "serialized_multi_slice_config",
                         "only TPUs form slices");
      case CompileField::Overrides:
        overrides.insert(read_override_entry(field.bytes()));
        return;
      case CompileField::TargetConfig:
        options.target_config = TargetConfig::parse(field.bytes());
        return;
      case CompileField::OperandPrecision:
        options.wants_highest_precision = field.integer() == kHighestPrecision;
        return;
      case CompileField::CompilerVariant:
        return refuse_if(!field.bytes().empty(), "compiler_variant", "Pliant has one compiler");
    }
  });
  options.distribution.check();
  if (options.is_portable && options.distribution.devices.count() > 1)
    fail("the option compile_portable_executable is for one replica of one partition");
  if (options.is_portable && !options.distribution.assignment.empty()) {
    fail("the options compile_portable_executable and device_assignment exclude each other");
  }
  for (const auto& [name, value] : overrides) options.compiler.set(name, value);
  return options;
}

compiler::Options CompileOptions::for_target(const DefaultTarget& target) const {
  compiler::Options options = compiler;
  if (const auto& config = target_config ? target_config : target.config) config->apply(options);
  if (!choose_a_device()) options.device = target.device;
  if (const int64_t count = distribution.devices.count();
      count > 1 && options.target().device() != DeviceKind::Cpu) {
    fail(ErrorKind::Unsupported,
         "the program is for {} devices, but Pliant cannot use several GPUs in one program", count);
  }
  return options;
}

ExecutableAndOptions ExecutableAndOptions::parse(std::string_view message) {
  ExecutableAndOptions saved;
  std::string_view client;
  ProtoField::for_each(message, "serialised executable", [&](const ProtoField& field) {
    const ExecutableAndOptionsField number{field.number()};
    if (number == ExecutableAndOptionsField::Executable) saved.executable = field.bytes();
    if (number == ExecutableAndOptionsField::Options) saved.options = field.bytes();
    if (number == ExecutableAndOptionsField::ClientName) client = field.bytes();
  });
  if (client != kPlatformName) {
    fail("the serialised executable is not Pliant's: its pjrt_client_name is {:?}",
         client.substr(0, 100));
  }
  return saved;
}

std::string ExecutableAndOptions::serialize() const {
  std::string message;
  protozero::pbf_writer writer(message);
  add_bytes(writer, ExecutableAndOptionsField::Executable, executable);
  add_bytes(writer, ExecutableAndOptionsField::Options, options);
  add_bytes(writer, ExecutableAndOptionsField::ClientName, kPlatformName);
  return message;
}

}  // namespace pliant::pjrt
