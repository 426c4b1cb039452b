#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The part of PJRT's C interface, version 0.104, that Pliant uses. Only the order and the types of
/// the fields matter, and a struct here ends at the last field that Pliant touches.
namespace pliant::pjrt {

// Opaque to the caller.
struct Error;
struct Event;
struct Client;
struct Device;
struct Memory;
class Buffer;
struct Executable;
struct Topology;

enum class ErrorCode : int {
  Cancelled = 1,
  InvalidArgument = 3,
  ResourceExhausted = 8,
  FailedPrecondition = 9,
  Unimplemented = 12,
  Internal = 13,
};

/// `PJRT_Buffer_Type`; see element_types.h.
enum class BufferType : int {};

/// The start of most structs.
struct Header {
  size_t struct_size = 0;
  const void* extensions = nullptr;
};

/// A pointer and then a count. It owns nothing.
template <class T>
struct List {
  const T* data = nullptr;
  size_t size = 0;

  std::span<const T> span() const { return {data, size}; }
  std::vector<T> vector() const { return {data, data + size}; }
};

template <class Range>
auto list_of(const Range& range) {
  return List<typename Range::value_type>{range.data(), range.size()};
}

using Text = List<char>;

/// Optional text is left out by a null pointer, whatever its size says.
inline std::string_view view(Text text) {
  return text.data == nullptr ? "" : std::string_view(text.data, text.size);
}

/// A count and then a pointer.
template <class T>
struct CountedList {
  size_t size = 0;
  const T* data = nullptr;
};

/// Bytes that live until the caller passes `owner` to `deleter`.
struct OwnedText {
  Text text;
  std::string* owner = nullptr;
  void (*deleter)(std::string*) = nullptr;
};

inline OwnedText hand_over(std::string bytes) {
  auto* owner = new std::string(std::move(bytes));
  return {list_of(*owner), owner, [](std::string* done) { delete done; }};
}

struct NamedValue {
  enum class Type : int { String, Integer, Integers, Float, Bool };

  Header header{sizeof(NamedValue)};
  Text name;
  Type type = Type::String;
  union {
    int64_t integer = 0;
    const int64_t* integers;
    float real;
    const char* text;
  };
  size_t count = 1;
};

/// The arguments of a function that takes one object and gives nothing.
template <class Subject>
struct Command {
  Header header;
  Subject* subject;
};

/// The arguments of a function that takes one object and gives what `Answer` has fields for.
template <class Subject, class Answer>
struct Query {
  Header header;
  Subject* subject;
  Answer answer;
};

/// The arguments of a function that takes one object and one value.
template <class Subject, class Operand, class Answer>
struct QueryWith {
  Header header;
  Subject* subject;
  Operand operand;
  Answer answer;
};

struct OnReadyArgs {
  Header header;
  Event* event;
  void (*callback)(Error* error, void* user_data);
  void* user_data;
};

struct PluginAttributesArgs {
  Header header;
  List<NamedValue> attributes;
};

/// The function with which the caller's callbacks make an error that the plugin can read.
using MakeError = Error* (*)(ErrorCode code, const char* message, size_t size);

struct StoreGetArgs {
  Header header{sizeof(StoreGetArgs)};
  Text key;
  int timeout_ms = 0;
  MakeError* make_error = nullptr;
  void* user_data = nullptr;
  Text value;
  void (*deleter)(const char* value) = nullptr;
};

struct StorePutArgs {
  Header header{sizeof(StorePutArgs)};
  Text key, value;
  MakeError* make_error = nullptr;
  void* user_data = nullptr;
};

/// The coordinator's keys and values. In a lone process these are garbage.
struct Store {
  Error* (*get)(StoreGetArgs*);
  void* get_data;
  Error* (*put)(StorePutArgs*);
  void* put_data;
};

struct CreateClientArgs {
  Header header;
  List<NamedValue> options;
  Store store;
  Client* client;
};

struct CreateTopologyArgs {
  Header header;
  Text name;
  List<NamedValue> options;
  Topology* topology;
};

struct DefaultAssignmentArgs {
  Header header;
  Client* client;
  int replicas;
  int partitions;
  size_t capacity;
  int* devices;
};

struct DeviceAttributes {
  List<NamedValue> attributes;
  void* owner = nullptr;
  void (*deleter)(void*) = nullptr;
};

struct OptionalCount {
  int64_t value = 0;
  bool is_set = false;
};

struct DeviceMemoryStats {
  int64_t in_use = 0;
  OptionalCount peak_in_use, allocations, largest_allocation, limit;
  OptionalCount reserved, peak_reserved, reservable_limit, largest_free_block;
  OptionalCount pooled, peak_pooled;
};

struct MemoryDescriptions {
  List<Memory*> memories;
  size_t default_index = 0;
};

struct MemoryKind {
  Text name;
  int id = 0;
};

struct MemoryLayout {
  enum class Type : int { Tiled, Strides };

  Header header;
  Header tiled_header;
  List<int64_t> minor_to_major;
  const int64_t* tile_dims;
  const size_t* tile_ranks;
  size_t tile_count;
  Type type;
};

enum class HostSemantics : int {
  ImmutableDuringCall,
  ImmutableUntilTransferred,
  ImmutableZeroCopy,
  MutableZeroCopy,
};

struct FromHostArgs {
  Header header;
  Client* client;
  const std::byte* data;
  BufferType type;
  List<int64_t> dims;
  List<int64_t> byte_strides;  ///< empty for row-major
  HostSemantics semantics;
  Device* device;
  Memory* memory;              ///< null for the device's default
  const MemoryLayout* layout;  ///< null for row-major
  Event* done_with_host;
  Buffer* buffer;
};

struct UninitializedBufferArgs {
  Header header;
  Client* client;
  List<int64_t> dims;
  BufferType type;
  const MemoryLayout* layout;
  Device* device;
  Memory* memory;
  Buffer* buffer;
};

struct ViewArgs {
  Header header;
  Client* client;
  std::byte* data;
  List<int64_t> dims;
  BufferType type;
  const MemoryLayout* layout;
  Device* device;
  void (*release)(void* data, void* user_data);  ///< may be null
  void* user_data;
  void* stream;  ///< unless null, it holds the work that computes the array
  Buffer* buffer;
  Memory* memory;
};

struct BitcastArgs {
  Header header;
  Buffer* buffer;
  BufferType type;
  List<int64_t> dims;
  const MemoryLayout* layout;  ///< null for row-major
  Buffer* result;
};

struct ToHostArgs {
  Header header;
  Buffer* buffer;
  const MemoryLayout* layout;  ///< null for the buffer's own
  std::byte* destination;      ///< null to ask for `size`
  size_t size;
  Event* event;
};

struct RawToHostArgs {
  Header header;
  Buffer* buffer;
  std::byte* destination;
  int64_t offset;
  int64_t size;
  Event* event;
};

struct Source {
  Header header;
  Text code;
  Text format;
};

struct CompileArgs {
  Header header;
  Client* client;
  const Source* source;
  Text options;
  Executable* executable;
};

struct CompileAheadArgs {
  Header header;
  const Topology* topology;
  const Source* source;
  Text options;
  Client* client;  ///< may be null
  Executable* executable;
};

struct LoadArgs {
  Header header;
  Client* client;
  Executable* executable;
  Text options;
  Executable* loaded;
};

struct DeserializeArgs {
  Header header;
  Client* client;
  Text bytes;
  Executable* executable;
  Text options;  ///< empty to keep those that were saved
};

struct ExecuteOptions {
  Header header;
  void* send_and_receive_callbacks[2];
  size_t send_count;
  size_t receive_count;
  int launch_id;
  List<int64_t> non_donatable_arguments;
};

struct ExecuteArgs {
  Header header;
  Executable* executable;
  const ExecuteOptions* options;    ///< may be null
  Buffer* const* const* arguments;  ///< a list for each device; may be null if they are empty
  size_t device_count;
  size_t argument_count;
  Buffer** const* results;  ///< likewise
  Event** done;             ///< may be null
  Device* device;           ///< unless null, the one to run on
};

struct LogicalDevice {
  int replica = 0;
  int partition = 0;
};

struct ResultDimensions {
  size_t result_count = 0;
  const int64_t* dims = nullptr;  ///< of all results in a row
  const size_t* ranks = nullptr;
};

/// Memory kinds, or serialised `OpSharding`s.
struct Strings {
  size_t count = 0;
  const char* const* starts = nullptr;
  const size_t* sizes = nullptr;
};

struct MemoryStats {
  struct Bytes {
    int64_t code = 0, arguments = 0, results = 0, aliased = 0, temporaries = 0;
  };

  Bytes device, host;
  int64_t peak = 0;
  int64_t total = 0;
  int64_t total_allocated = 0;
  int64_t indefinitely_allocated = 0;
  int64_t peak_unpadded_heap = 0;
};

/// The layouts extension hands out a layout as its text, such as "{1,0}".
using LayoutText = std::string;

struct DefaultLayoutArgs {
  Header header;
  const void* client_or_topology;
  BufferType type;
  List<int64_t> dims;
  LayoutText* layout;
};

}  // namespace pliant::pjrt
