#pragma once

#include <cstddef>
#include <cstdint>

/// The part of XLA's foreign function interface, version 0.6, that Pliant uses. Only the order and
/// the types of the fields matter.
///
/// jaxlib's header would tie a build to the jaxlib that was there: XLA refuses a handler of a later
/// version, and a later handler asks for functions that an earlier table lacks. From 0.3 (JAX
/// 0.10.2) to 0.6 (JAX 0.12.2) structs have only grown at their ends, so these serve for all, and
/// `struct_size` tells which fields the other side has.
namespace pliant::python::ffi {

inline constexpr int kMinorVersion = 6;

// Each is opaque to a handler.
struct Error;
struct Future;
struct Context;

enum class ErrorCode : int {
  InvalidArgument = 3,
  ResourceExhausted = 8,
  FailedPrecondition = 9,
  Unimplemented = 12,
};

/// The numbers are those of XLA's `PrimitiveType`, which pjrt/element_types.h lists in full.
enum class DataType : int { I64 = 5, Token = 17 };

enum class Stage : int { Instantiate = 0, Execute = 3 };
enum class ValueKind : int { Buffer = 1 };
enum class AttributeKind : int { Array = 1, Dictionary = 2, Scalar = 3, String = 4 };
enum class ExtensionKind : int { Metadata = 1 };

struct Extension {
  size_t struct_size;
  ExtensionKind kind;
  Extension* next;
};

/// The start of most structs. The size leaves out any padding after the last field.
struct Header {
  size_t struct_size = 0;
  Extension* extensions = nullptr;
};

/// Whether the side that made a struct knows one of its fields.
template <class Struct, class Field>
bool has_field(const Struct& whole, const Field& field) {
  const auto end = reinterpret_cast<const char*>(&field + 1);
  return end <= reinterpret_cast<const char*>(&whole) + whole.header.struct_size;
}

struct Version {
  Header header{sizeof(Version)};
  int major = 0;
  int minor = kMinorVersion;
};

struct Buffer {
  Header header{sizeof(Buffer)};
  DataType dtype = DataType::Token;
  void* data = nullptr;
  int64_t rank = 0;
  const int64_t* dims = nullptr;
};

/// The operands of a call, or its results.
struct Buffers {
  Header header{sizeof(Buffers)};
  int64_t size = 0;
  const ValueKind* kinds = nullptr;
  const Buffer* const* buffers = nullptr;
};

struct Text {
  const char* data;
  size_t size;
};

struct Scalar {
  DataType dtype;
  const void* value;
};

struct Array {
  DataType dtype;
  size_t size;
  const void* data;
};

/// It is sorted by name.
struct Dictionary {
  Header header{sizeof(Dictionary)};
  int64_t size = 0;
  const AttributeKind* kinds = nullptr;
  const Text* const* names = nullptr;
  const void* const* values = nullptr;
};

using TypeId = int64_t;

struct TypeInfo {
  Header header;
  void (*deleter)(void*);
};

struct CreateErrorArgs {
  Header header;
  const char* message;
  ErrorCode code;
};

struct ErrorArgs {
  Header header;
  Error* error;
};

struct ErrorDetailsArgs {
  Header header;
  Error* error;
  const char* message;
  ErrorCode code;  ///< Version 0.3 lacks it.
};

struct FutureArgs {
  Header header;
  Future* future;
};

struct FailFutureArgs {
  Header header;
  Future* future;
  Error* error;
};

/// The arguments of a function that takes the context, and whatever `Rest` has fields for.
template <class Rest>
struct Query {
  Header header;
  Context* context;
  Rest rest;
};

struct State {
  Stage stage;
  const TypeId* type;
  void* state;
};

struct Task {
  void (*function)(void*);
  void* data;
};

struct ExtensionLookup {
  int64_t type;
  const void* found;
};

struct LogicalDevice {
  int32_t replica, partition, replicas, partitions;
};

/// What a runtime offers its handlers.
struct Api {
  Header header{sizeof(Api)};
  Version version;
  const void* internal = nullptr;

  Error* (*create_error)(CreateErrorArgs*) = nullptr;
  void (*describe_error)(ErrorDetailsArgs*) = nullptr;
  void (*destroy_error)(ErrorArgs*) = nullptr;
  Error* (*register_handler)(void*) = nullptr;
  Error* (*get_stream)(Query<void*>*) = nullptr;
  Error* (*register_type)(void*) = nullptr;
  Error* (*get_user_data)(void*) = nullptr;
  Error* (*set_state)(Query<State>*) = nullptr;
  Error* (*get_state)(Query<State>*) = nullptr;
  Error* (*allocate)(void*) = nullptr;
  Error* (*free)(void*) = nullptr;
  Error* (*schedule)(Query<Task>*) = nullptr;
  Error* (*count_threads)(Query<int64_t*>*) = nullptr;
  Error* (*create_future)(FutureArgs*) = nullptr;
  Error* (*finish_future)(FutureArgs*) = nullptr;
  Error* (*fail_future)(FailFutureArgs*) = nullptr;
  Error* (*get_run_id)(Query<int64_t>*) = nullptr;
  Error* (*get_device_ordinal)(Query<int32_t>*) = nullptr;
  // Version 0.3 lacks the rest.
  Error* (*find_extension)(Query<ExtensionLookup>*) = nullptr;
  Error* (*get_custom_options)(Query<const Dictionary*>*) = nullptr;
  Error* (*get_logical_device)(Query<LogicalDevice>*) = nullptr;
};

struct CallFrame {
  /// Handlers insist on this very size, which leaves out `future`.
  Header header{sizeof(CallFrame) - sizeof(Future*)};
  const Api* api = nullptr;
  Context* context = nullptr;
  Stage stage = Stage::Execute;
  Buffers operands, results;
  Dictionary attributes;
  Future* future = nullptr;  ///< A handler that finishes later sets it.
};

using Handler = Error* (*)(CallFrame*);

/// What a handler says of itself.
struct Metadata {
  size_t struct_size;
  Version version;
  uint32_t traits;
  TypeId state_type;
};

/// In a frame, it asks the handler for its metadata instead of a call.
struct MetadataExtension {
  Extension extension;
  Metadata* metadata;
};

}  // namespace pliant::python::ffi
