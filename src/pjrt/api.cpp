#include "pjrt/api.h"

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <utility>

#include "library/targets.h"

namespace pliant::pjrt {

struct Error {
  const void* functions = nullptr;  ///< later versions of the interface look for a table here
  ErrorCode code = ErrorCode::Internal;
  std::string message;
};

namespace {

/// The slots in order, each name followed by a space.
constexpr std::string_view kCoreSlots =
    "Error_Destroy Error_Message Error_GetCode Plugin_Initialize Plugin_Attributes Event_Destroy "
    "Event_IsReady Event_Error Event_Await Event_OnReady Client_Create Client_Destroy "
    "Client_PlatformName Client_ProcessIndex Client_PlatformVersion Client_Devices "
    "Client_AddressableDevices Client_LookupDevice Client_LookupAddressableDevice "
    "Client_AddressableMemories Client_Compile Client_DefaultDeviceAssignment "
    "Client_BufferFromHostBuffer DeviceDescription_Id DeviceDescription_ProcessIndex "
    "DeviceDescription_Attributes DeviceDescription_Kind DeviceDescription_DebugString "
    "DeviceDescription_ToString Device_GetDescription Device_IsAddressable Device_LocalHardwareId "
    "Device_AddressableMemories Device_DefaultMemory Device_MemoryStats Memory_Id Memory_Kind "
    "Memory_DebugString Memory_ToString Memory_AddressableByDevices Executable_Destroy "
    "Executable_Name Executable_NumReplicas Executable_NumPartitions Executable_NumOutputs "
    "Executable_SizeOfGeneratedCodeInBytes Executable_GetCostAnalysis "
    "Executable_OutputMemoryKinds Executable_OptimizedProgram Executable_Serialize "
    "LoadedExecutable_Destroy LoadedExecutable_GetExecutable LoadedExecutable_AddressableDevices "
    "LoadedExecutable_Delete LoadedExecutable_IsDeleted LoadedExecutable_Execute "
    "Executable_DeserializeAndLoad LoadedExecutable_Fingerprint Buffer_Destroy Buffer_ElementType "
    "Buffer_Dimensions Buffer_UnpaddedDimensions Buffer_DynamicDimensionIndices "
    "Buffer_GetMemoryLayout Buffer_OnDeviceSizeInBytes Buffer_Device Buffer_Memory Buffer_Delete "
    "Buffer_IsDeleted Buffer_CopyToDevice Buffer_ToHostBuffer Buffer_IsOnCpu Buffer_ReadyEvent "
    "Buffer_UnsafePointer Buffer_IncreaseExternalReferenceCount "
    "Buffer_DecreaseExternalReferenceCount Buffer_OpaqueDeviceMemoryDataPointer "
    "CopyToDeviceStream_Destroy CopyToDeviceStream_AddChunk CopyToDeviceStream_TotalBytes "
    "CopyToDeviceStream_GranuleSize CopyToDeviceStream_CurrentBytes TopologyDescription_Create "
    "TopologyDescription_Destroy TopologyDescription_PlatformName "
    "TopologyDescription_PlatformVersion TopologyDescription_GetDeviceDescriptions "
    "TopologyDescription_Serialize TopologyDescription_Attributes Compile "
    "Executable_OutputElementTypes Executable_OutputDimensions Buffer_CopyToMemory "
    "Client_CreateViewOfDeviceBuffer Executable_Fingerprint Client_TopologyDescription "
    "Executable_GetCompiledMemoryStats Memory_Kind_Id ExecuteContext_Create "
    "ExecuteContext_Destroy Buffer_CopyRawToHost AsyncHostToDeviceTransferManager_Destroy "
    "AsyncHostToDeviceTransferManager_TransferData Client_CreateBuffersForAsyncHostToDevice "
    "AsyncHostToDeviceTransferManager_RetrieveBuffer AsyncHostToDeviceTransferManager_Device "
    "AsyncHostToDeviceTransferManager_BufferCount AsyncHostToDeviceTransferManager_BufferSize "
    "AsyncHostToDeviceTransferManager_SetBufferError AsyncHostToDeviceTransferManager_AddMetadata "
    "Client_DmaMap Client_DmaUnmap Client_CreateUninitializedBuffer "
    "Client_UpdateGlobalProcessInfo TopologyDescription_Deserialize Client_CreateAliasBuffer "
    "Client_FulfillAliasBuffer LoadedExecutable_GetDeviceAssignment Client_CreateErrorBuffer "
    "AsyncHostToDeviceTransferManager_TransferLiteral Buffer_CopyRawToHostFuture "
    "Device_PoisonExecution Device_CreateAsyncTrackingEvent AsyncTrackingEvent_Destroy "
    "Executable_GetCompileOptions Buffer_DonateWithControlDependency Event_Create Event_Set "
    "Device_GetAttributes Client_Load LoadedExecutable_AddressableDeviceLogicalIds Buffer_Bitcast "
    "Error_ForEachPayload TopologyDescription_Fingerprint Executable_ParameterMemoryKinds ";
constexpr std::string_view kLayoutSlots =
    "Layouts_MemoryLayout_Destroy Layouts_MemoryLayout_Serialize Layouts_Client_GetDefaultLayout "
    "Layouts_Buffer_MemoryLayout Layouts_Topology_GetDefaultLayout "
    "Layouts_Executable_GetOutputLayouts Layouts_Executable_GetParameterLayouts ";
constexpr auto kShardingNames = std::to_array<std::string_view>(
    {"Shardings_Executable_ParameterShardings", "Shardings_Executable_OutputShardings"});
constexpr auto kMemoryDescriptionNames = std::to_array<std::string_view>(
    {"DeviceDescription_MemoryDescriptions", "MemoryDescription_Kind"});

template <size_t Count>
constexpr std::array<std::string_view, Count> split(std::string_view names) {
  std::array<std::string_view, Count> list;
  for (std::string_view& name : list) {
    name = names.substr(0, names.find(' '));
    names.remove_prefix(name.size() + 1);
  }
  return list;
}

constexpr auto kCoreNames = split<std::ranges::count(kCoreSlots, ' ')>(kCoreSlots);
constexpr auto kLayoutNames = split<std::ranges::count(kLayoutSlots, ' ')>(kLayoutSlots);

using Slot = FunctionTable::Slot;

template <int kType, size_t kSlots>
struct Extension {
  size_t struct_size = sizeof(Extension);
  int type = kType;
  const void* next = nullptr;
  std::array<Slot, kSlots> slots{};
};

struct Api {
  Header header{sizeof(Api)};
  Header version_header{sizeof(Header) + 2 * sizeof(int)};
  int major_version = 0;
  int minor_version = 104;
  std::array<Slot, kCoreNames.size()> slots{};
};

/// Stands in when there is no memory for another error, and is never deleted.
Error out_of_memory{.code = ErrorCode::ResourceExhausted, .message = "out of memory"};

Error* make_error(ErrorCode code, std::string_view message, std::string_view more = {}) noexcept {
  try {
    return new Error{.code = code, .message = std::string(message).append(more)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

ErrorCode error_code(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Unsupported:
      return ErrorCode::Unimplemented;
    case ErrorKind::Memory:
      return ErrorCode::ResourceExhausted;
    case ErrorKind::File:
      return ErrorCode::FailedPrecondition;
    default:
      return ErrorCode::InvalidArgument;
  }
}

template <const auto& Names, size_t Index>
Error* unimplemented(void* /*args*/) noexcept {
  return make_error(ErrorCode::Unimplemented, "Pliant does not implement PJRT_", Names[Index]);
}

template <const auto& Names, size_t... Index>
std::array<Slot, Names.size()> unimplemented_slots(std::index_sequence<Index...> /*all*/) {
  return {reinterpret_cast<Slot>(&unimplemented<Names, Index>)...};
}

void define_error_functions(FunctionTable& table) {
  table.define("Error_Destroy", [](Command<Error>& args) {
    if (args.subject != &out_of_memory) delete args.subject;
  });
  table.method("Error_Message", [](Error& error) -> Text { return list_of(error.message); });
  table.method("Error_GetCode", [](Error& error) -> ErrorCode { return error.code; });
  table.method("Error_ForEachPayload", [](Error&) {});
}

/// Pliant makes no such objects, but a caller may always destroy a null one.
void define_idle_destructors(FunctionTable& table) {
  for (const std::string_view name : {"AsyncHostToDeviceTransferManager_Destroy",
                                      "CopyToDeviceStream_Destroy", "ExecuteContext_Destroy"}) {
    table.define(name, [](Command<void>&) {});
  }
}

const Api* make_api() {
  static Api api;
  static Extension<6, kMemoryDescriptionNames.size()> memories;
  static Extension<19, kShardingNames.size()> shardings{.next = &memories};
  static Extension<4, kLayoutNames.size()> layouts{.next = &shardings};
  api.header.extensions = &layouts;
  api.slots = unimplemented_slots<kCoreNames>(std::make_index_sequence<kCoreNames.size()>());
  layouts.slots =
      unimplemented_slots<kLayoutNames>(std::make_index_sequence<kLayoutNames.size()>());

  FunctionTable table([](std::string_view name, Slot slot) {
    const auto set_among = [&](const auto& names, auto& slots) {
      const auto* found = std::ranges::find(names, name);
      if (found != names.end()) slots[found - names.begin()] = slot;
      return found != names.end();
    };
    internal_check(set_among(kCoreNames, api.slots) || set_among(kLayoutNames, layouts.slots) ||
                       set_among(kShardingNames, shardings.slots) ||
                       set_among(kMemoryDescriptionNames, memories.slots),
                   "a function has no slot");
  });
  define_error_functions(table);
  define_event_functions(table);
  define_idle_destructors(table);
  define_client_functions(table);
  define_topology_functions(table);
  define_buffer_functions(table);
  define_executable_functions(table);
  return &api;
}

}  // namespace

Error* error_from(const std::exception_ptr& failure) noexcept {
  try {
    std::rethrow_exception(failure);
  } catch (const UserError& error) {
    return make_error(error_code(error.kind()), error.what());
  } catch (const library::Interrupted& error) {
    return make_error(ErrorCode::Cancelled, error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return make_error(ErrorCode::Internal, error.what());
  } catch (...) {
    return make_error(ErrorCode::Internal, "an exception of an unknown type");
  }
}

Error* error_for_caller(ErrorCode code, const char* message, size_t size) noexcept {
  return make_error(code, {message, size});
}

void throw_if_error(Error* error, std::string_view action) {
  if (error == nullptr) return;
  const std::unique_ptr<Error> owned(error == &out_of_memory ? nullptr : error);
  fail("cannot {}: {}", action, error->message);
}

void FunctionTable::refuse_old_caller() {
  fail(ErrorKind::Unsupported, "the caller speaks a version of PJRT before 0.104");
}

}  // namespace pliant::pjrt

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const void* GetPjrtApi() noexcept {
  static const void* const api = pliant::pjrt::make_api();
  return api;
}
