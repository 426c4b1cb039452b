#include "pjrt/target_config.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "pjrt/proto.h"
#include "pjrt/text_proto.h"

namespace pliant::pjrt {
namespace {

constexpr std::string_view kMessage = "target_config";

/// A field that matters here. Its name is unique among them.
struct Field {
  enum class Type : uint8_t { Message, Integer, String };

  std::string_view parent, name;
  uint32_t number;
  Type type = Type::Integer;
  /// For a limit, what Pliant's kernels need. All GPUs from sm_80 on have as much.
  int64_t least = 0;
};

constexpr std::string_view kDevice = "gpu_device_info";
constexpr std::string_view kCapability = "cuda_compute_capability";
constexpr auto kFields = std::to_array<Field>({
    {"", kDevice, 1, Field::Type::Message},
    {"", "platform_name", 4, Field::Type::String},
    {kDevice, "threads_per_block_limit", 1, Field::Type::Integer, 1024},
    {kDevice, "threads_per_warp", 2},
    {kDevice, "shared_memory_per_block", 3, Field::Type::Integer, 48 << 10},
    {kDevice, "block_dim_limit_x", 8, Field::Type::Integer, (int64_t{1} << 31) - 1},
    {kDevice, "block_dim_limit_y", 9, Field::Type::Integer, 65535},
    {kDevice, "block_dim_limit_z", 10, Field::Type::Integer, 65535},
    {kDevice, "device_memory_size", 14},
    {kDevice, "shared_memory_per_block_optin", 15, Field::Type::Integer, 99 << 10},
    {kDevice, kCapability, 16, Field::Type::Message},
    {kDevice, "rocm_compute_capability", 17, Field::Type::Message},
    {kDevice, "registers_per_block_limit", 19, Field::Type::Integer, 1 << 16},
    {kDevice, "oneapi_compute_capability", 22, Field::Type::Message},
    {kCapability, "major", 1},
    {kCapability, "minor", 2},
});

/// The fields that are set, by name, with their values as text. A message has no value.
using Values = std::map<std::string_view, std::string>;

void read_binary(std::string_view message, std::string_view parent, Values& values) {
  ProtoField::for_each(message, kMessage, [&](const ProtoField& given) {
    for (const Field& field : kFields) {
      if (field.parent != parent || field.number != given.number()) continue;
      std::string& value = values[field.name];
      if (field.type == Field::Type::Message) read_binary(given.bytes(), field.name, values);
      if (field.type == Field::Type::Integer) value = fmt::to_string(given.integer());
      if (field.type == Field::Type::String) value = given.bytes();
    }
  });
}

/// As in protobuf, an integer that is not set is 0.
int64_t integer(const Values& values, std::string_view name) {
  if (!values.contains(name)) return 0;
  const std::string& text = values.at(name);
  int64_t number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0)
    fail("the {} is damaged: {} is {:?}", kMessage, name, text);
  return number;
}

void check_maker(const Values& values) {
  const auto refuse = [](std::string_view what) {
    fail(ErrorKind::Unsupported, "the {} describes {}, but Pliant supports NVIDIA's GPUs only",
         kMessage, what);
  };
  if (values.contains("rocm_compute_capability")) refuse("a GPU of AMD's (ROCm)");
  if (values.contains("oneapi_compute_capability")) refuse("a GPU of Intel's (oneAPI)");
  const auto platform = values.find("platform_name");
  if (platform != values.end() && platform->second != "CUDA" && platform->second != "cuda")
    refuse(fmt::format("the platform {:?}", platform->second));
}

TargetConfig checked(const Values& values) {
  check_maker(values);
  if (!values.contains(kCapability)) fail("the {} has no {}.{}", kMessage, kDevice, kCapability);
  if (const int64_t major = integer(values, "major"); major < 8) {
    fail(ErrorKind::Unsupported, "the {} describes an sm_{}{} GPU, but Pliant needs {} or later",
         kMessage, major, integer(values, "minor"), name(Isa::Sm80));
  }
  if (const int64_t lanes = integer(values, "threads_per_warp"); lanes != 0 && lanes != 32)
    fail(ErrorKind::Unsupported, "the {} has threads_per_warp {}, not 32", kMessage, lanes);
  for (const Field& field : kFields) {
    const int64_t limit = field.least > 0 ? integer(values, field.name) : 0;
    if (limit != 0 && limit < field.least) {
      fail(ErrorKind::Unsupported, "the {} has {} {}, but Pliant's kernels need {}", kMessage,
           field.name, limit, field.least);
    }
  }
  return {.memory_bytes = integer(values, "device_memory_size")};
}

}  // namespace

TargetConfig TargetConfig::parse(std::string_view message) {
  Values values;
  read_binary(message, "", values);
  return checked(values);
}

TargetConfig TargetConfig::parse_text(std::string_view text) {
  Values values;
  for (const TextField& given : read_text_proto(text, kMessage)) {
    for (const Field& field : kFields) {
      if (field.parent == given.parent && field.name == given.name)
        values[field.name] = given.value;
    }
  }
  return checked(values);
}

void TargetConfig::apply(compiler::Options& options) const {
  if (options.device == DeviceKind::Cpu)
    fail("the {} describes a GPU, but the option device is cpu", kMessage);
  options.device = DeviceKind::Cuda;
  int64_t& limit = options.device_memory_size;
  if (memory_bytes > 0 && (limit == 0 || limit > memory_bytes)) limit = memory_bytes;
}

}  // namespace pliant::pjrt
