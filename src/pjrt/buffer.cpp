#include "pjrt/buffer.h"

#include <fmt/ranges.h>

#include <utility>

#include "pjrt/api.h"
#include "pjrt/client.h"
#include "pjrt/element_types.h"
#include "pjrt/event.h"
#include "runtime/memory/memory.h"

namespace pliant::pjrt {
namespace {

/// The deleter of memory that is borrowed without a copy. It tells the owner that the memory is
/// free again.
struct ReturnToOwner {
  std::shared_ptr<void> pending;

  void operator()(std::byte* /*memory*/) { pending.reset(); }
};

Tensor allocate_tensor(DType dtype, std::vector<int64_t> dims) {
  Tensor tensor{dtype, std::move(dims)};
  tensor.check_byte_count();
  tensor.data = runtime::allocate(tensor.byte_count(), runtime::Lifetime::Open);
  if (tensor.data == nullptr) {
    fail(ErrorKind::Memory, "cannot allocate {} bytes of memory for an array", tensor.byte_count());
  }
  return tensor;
}

Tensor copy_of(const StridedView& view, const Layout& layout) {
  Tensor stored = allocate_tensor(view.dtype, layout.to_stored(view.dims));
  view.copy_to(stored.data.get(), layout);
  return stored;
}

/// Views an array whose stored form is in the host's memory.
StridedView view_of(const Tensor& stored, const Layout& layout) {
  std::vector<int64_t> dims = layout.from_stored(stored.dims);
  std::vector<int64_t> strides = layout.byte_strides(dims, stored.dtype);
  return {stored.dtype, std::move(dims), std::move(strides), stored.data.get()};
}

/// Gives a buffer in `memory` for a stored form that may be anywhere.
Buffer* place(Tensor stored, const Layout& layout, Memory& memory) {
  stored = moved_to(memory.owner(), std::move(stored));
  return new Buffer(std::move(stored), layout, memory,
                    runtime::device_for(memory.owner()).record());
}

Layout read_layout(const MemoryLayout* layout, size_t rank) {
  if (layout == nullptr) return {};
  if (layout->type != MemoryLayout::Type::Tiled || layout->tile_count > 0) {
    fail(ErrorKind::Unsupported, "a layout must be an order of the axes, without tiles or strides");
  }
  return Layout::from_minor_to_major(layout->minor_to_major.span(), rank);
}

Tensor live_stored_form(const Buffer& buffer) {
  Tensor stored = buffer.stored_form(buffer.layout());
  if (stored.data == nullptr) fail("the array has been deleted or donated");
  return stored;
}

Buffer* new_buffer(BufferType type, List<int64_t> dims, const MemoryLayout* order, Memory& memory) {
  if (type == BufferType{kToken.buffer_type}) {
    return place(allocate_tensor(kToken.dtype, {0}), {}, memory);
  }
  const Layout layout = read_layout(order, dims.size);
  return place(allocate_tensor(dtype_of(type), layout.to_stored(dims.vector())), layout, memory);
}

void buffer_from_host(FromHostArgs& args) {
  Memory& memory = args.client->memory(args.memory, args.device);
  args.done_with_host = ready_event();
  if (args.type == BufferType{kToken.buffer_type}) {
    args.buffer = new_buffer(args.type, {}, nullptr, memory);
    return;
  }
  const Layout layout = read_layout(args.layout, args.dims.size);
  StridedView host{dtype_of(args.type), args.dims.vector(), args.byte_strides.vector(), args.data};
  if (host.byte_strides.empty()) host.byte_strides = Layout().byte_strides(host.dims, host.dtype);
  if (host.byte_strides.size() != host.dims.size()) {
    fail("an array of rank {} has {} strides", host.dims.size(), host.byte_strides.size());
  }

  if (memory.owner() != DeviceKind::Cpu && host.has_layout(layout)) {
    const Tensor stored = Tensor::borrow(host.dtype, layout.to_stored(host.dims), args.data);
    stored.check_byte_count();
    args.buffer = place(stored, layout, memory);
    return;
  }
  // Kernels need less alignment than this. But JAX's `cpu` copies all other memory, and programs
  // that fill one NumPy array again and again rely on that.
  const bool can_borrow = args.semantics == HostSemantics::ImmutableZeroCopy &&
                          args.data != nullptr && !is_narrow(host.dtype) &&
                          reinterpret_cast<uintptr_t>(args.data) % runtime::kAlignment == 0 &&
                          host.has_layout(layout);
  if (!can_borrow) {
    args.buffer = place(copy_of(host, layout), layout, memory);
    return;
  }
  auto [event, pending] = pending_event();
  Buffer::Data data(const_cast<std::byte*>(args.data), ReturnToOwner{std::move(pending)});
  args.buffer = new Buffer({host.dtype, layout.to_stored(std::move(host.dims)), std::move(data)},
                           layout, memory);
  args.done_with_host = event;
}

/// `pliant.jit` hands its results on a GPU to JAX in this way. The owner must free the memory in
/// the order of Pliant's stream, where work that reads it may still be queued.
Buffer* view_buffer(const ViewArgs& args) {
  Memory& memory = args.client->memory(args.memory, args.device);
  const Layout layout = read_layout(args.layout, args.dims.size);
  Tensor stored{dtype_of(args.type), layout.to_stored(args.dims.vector()), {}, memory.owner()};
  stored.check_byte_count();
  if (reinterpret_cast<uintptr_t>(args.data) % byte_width(stored.dtype) != 0)
    fail("the memory of a view is not aligned to its elements");
  const runtime::Device& owner = runtime::device_for(memory.owner());
  if (args.stream != nullptr) owner.order_streams(args.stream, owner.stream());
  const Work work = owner.record();

  std::shared_ptr<void> pending(nullptr, [args](void*) {
    if (args.release != nullptr) args.release(args.data, args.user_data);
  });
  stored.data = Buffer::Data(args.data, ReturnToOwner{std::move(pending)});
  return new Buffer(std::move(stored), layout, memory, work);
}

/// Calls `read` with the stored form in the host's memory, and gives the event of that. For an
/// array on a GPU it does so on another thread, so that the caller never waits for the device.
template <class Read>
Event* read_on_host(const Buffer& buffer, Read read) {
  Tensor stored = live_stored_form(buffer);
  if (stored.device == DeviceKind::Cpu) {
    read(stored);
    return ready_event();
  }
  return event_after(buffer.work(), [stored = std::move(stored), read = std::move(read)] {
    read(moved_to(DeviceKind::Cpu, stored));
  });
}

void buffer_to_host(ToHostArgs& args) {
  const Buffer& buffer = *args.buffer;
  const auto bytes = static_cast<size_t>(buffer.byte_count());
  if (args.destination == nullptr) {
    args.size = bytes;
    args.event = ready_event();
    return;
  }
  if (args.size < bytes) fail("an array of {} bytes does not fit into {}", bytes, args.size);
  const Layout wanted = args.layout == nullptr || bytes == 0
                            ? buffer.layout()
                            : read_layout(args.layout, buffer.dims().size());
  args.event =
      read_on_host(buffer, [own = buffer.layout(), wanted, to = args.destination](
                               const Tensor& stored) { view_of(stored, own).copy_to(to, wanted); });
}

void bytes_to_host(RawToHostArgs& args) {
  const int64_t bytes = args.buffer->byte_count();
  if (args.offset < 0 || args.size < 0 || args.size > bytes - args.offset) {
    fail("{} bytes at offset {} are outside an array of {}", args.size, args.offset, bytes);
  }
  args.event = read_on_host(*args.buffer, [args](const Tensor& stored) {
    std::copy_n(stored.data.get() + args.offset, args.size, args.destination);
  });
}

Buffer* copy_buffer(const Buffer& buffer, Memory& memory) {
  Tensor stored = live_stored_form(buffer);
  // Within a GPU the two share their memory. No call overwrites that, since it is not exclusive.
  if (stored.device == DeviceKind::Cpu && memory.owner() == DeviceKind::Cpu)
    stored = copy_of(view_of(stored, buffer.layout()), buffer.layout());
  return place(std::move(stored), buffer.layout(), memory);
}

/// Gives the same memory another type and shape. No call overwrites it while both buffers live.
Buffer* bitcast_buffer(const BitcastArgs& args) {
  const Tensor source = live_stored_form(*args.buffer);
  const Layout layout = read_layout(args.layout, args.dims.size);
  Tensor stored{dtype_of(args.type), layout.to_stored(args.dims.vector()), source.data,
                source.device};
  stored.check_byte_count();
  if (is_narrow(source.dtype) || is_narrow(stored.dtype) || stored.dtype == DType::Bool) {
    fail(ErrorKind::Unsupported, "a buffer's bitcast from {} to {} is not supported",
         name(source.dtype), name(stored.dtype));
  }
  if (stored.byte_count() != source.byte_count())
    fail("a bitcast cannot turn {} bytes into {}", source.byte_count(), stored.byte_count());
  if (reinterpret_cast<uintptr_t>(stored.data.get()) % byte_width(stored.dtype) != 0)
    fail("the memory of the buffer is not aligned to elements of {}", name(stored.dtype));
  return new Buffer(std::move(stored), layout, args.buffer->memory(), args.buffer->work());
}

std::byte* live_address(const Buffer& buffer) {
  std::byte* address = buffer.address();
  if (address == nullptr) fail("the array has been deleted or donated");
  return address;
}

void define_transfer_functions(FunctionTable& table) {
  table.define("Client_BufferFromHostBuffer", [](FromHostArgs& args) { buffer_from_host(args); });
  table.define("Client_CreateUninitializedBuffer", [](UninitializedBufferArgs& args) {
    args.buffer = new_buffer(args.type, args.dims, args.layout,
                             args.client->memory(args.memory, args.device));
  });
  table.define("Client_CreateViewOfDeviceBuffer",
               [](ViewArgs& args) { args.buffer = view_buffer(args); });
  table.define("Buffer_ToHostBuffer", [](ToHostArgs& args) { buffer_to_host(args); });
  table.define("Buffer_CopyRawToHost", [](RawToHostArgs& args) { bytes_to_host(args); });
  table.define("Buffer_CopyToMemory", [](QueryWith<Buffer, Memory*, Buffer*>& args) {
    args.answer = copy_buffer(*args.subject, *args.operand);
  });
  table.define("Buffer_CopyToDevice", [](QueryWith<Buffer, Device*, Buffer*>& args) {
    args.answer = copy_buffer(*args.subject, args.operand->memories[0]);
  });

  table.define("Buffer_Bitcast", [](BitcastArgs& args) { args.result = bitcast_buffer(args); });

  const auto address = [](Buffer& buffer) -> std::byte* { return live_address(buffer); };
  table.method("Buffer_UnsafePointer", address);
  table.method("Buffer_OpaqueDeviceMemoryDataPointer", address);
  table.method("Buffer_IncreaseExternalReferenceCount",
               [](Buffer& buffer) { buffer.add_external_reference(); });
  table.method("Buffer_DecreaseExternalReferenceCount",
               [](Buffer& buffer) { buffer.drop_external_reference(); });
}

void define_layout_functions(FunctionTable& table) {
  table.destructor<LayoutText>("Layouts_MemoryLayout_Destroy");
  table.method("Layouts_MemoryLayout_Serialize",
               [](LayoutText& layout) -> OwnedText { return hand_over(layout); });
  const auto row_major = [](DefaultLayoutArgs& args) {
    args.layout = new LayoutText(Layout().text(args.dims.size));
  };
  table.define("Layouts_Client_GetDefaultLayout", row_major);
  table.define("Layouts_Topology_GetDefaultLayout", row_major);
  table.method("Layouts_Buffer_MemoryLayout", [](Buffer& buffer) -> LayoutText* {
    return new LayoutText(buffer.layout().text(buffer.dims().size()));
  });
}

}  // namespace

Buffer::Buffer(Tensor stored, Layout layout, Memory& memory, Work work)
    : dtype_(stored.dtype),
      layout_(std::move(layout)),
      dims_(layout_.from_stored(std::move(stored.dims))),
      memory_(memory),
      work_(std::move(work)),
      data_(std::move(stored.data)) {
  // Null means deleted, so an empty array needs an address too.
  if (data_ == nullptr) data_ = allocate_tensor(dtype_, {0}).data;
}

int64_t Buffer::byte_count() const { return Tensor{dtype_, dims_}.byte_count(); }

bool Buffer::is_deleted() const {
  const std::scoped_lock lock(mutex_);
  return data_ == nullptr;
}

Buffer::Data Buffer::data() const {
  const std::scoped_lock lock(mutex_);
  return data_;
}

void Buffer::mark_deleted() {
  Data dropped;  // Its deleter may call the host, which must not find the mutex locked.
  const std::scoped_lock lock(mutex_);
  dropped = std::move(data_);
}

Tensor Buffer::stored_form(const Layout& layout) const {
  Tensor stored{dtype_, layout_.to_stored(dims_), data(), memory_.owner()};
  if (stored.data == nullptr || layout == layout_) return stored;
  const Tensor on_host = moved_to(DeviceKind::Cpu, std::move(stored));
  return copy_of(view_of(on_host, layout_), layout);
}

void Buffer::add_external_reference() {
  const std::scoped_lock lock(mutex_);
  if (data_ == nullptr) fail("the array has been deleted or donated");
  if (external_references_++ == 0) referenced_ = data_;
}

void Buffer::drop_external_reference() {
  Data dropped;
  const std::scoped_lock lock(mutex_);
  if (external_references_ == 0) fail("the array has no external reference");
  if (--external_references_ == 0) dropped = std::move(referenced_);
}

std::byte* Buffer::address() const {
  const std::scoped_lock lock(mutex_);
  return data_ != nullptr ? data_.get() : referenced_.get();
}

Tensor moved_to(DeviceKind owner, Tensor tensor) {
  if (tensor.device == owner) return tensor;
  return runtime::device_for(owner).to_device(runtime::device_for(tensor.device).to_host(tensor));
}

bool is_exclusive(const Buffer::Data& data) {
  return data.use_count() == 1 && std::get_deleter<ReturnToOwner>(data) == nullptr;
}

void define_buffer_functions(FunctionTable& table) {
  define_transfer_functions(table);
  define_layout_functions(table);

  table.destructor<Buffer>("Buffer_Destroy");
  table.method("Buffer_ElementType",
               [](Buffer& buffer) { return BufferType{element_type(buffer.dtype()).buffer_type}; });
  const auto dims = [](Buffer& buffer) -> List<int64_t> { return list_of(buffer.dims()); };
  table.method("Buffer_Dimensions", dims);
  table.method("Buffer_UnpaddedDimensions", dims);
  table.method("Buffer_DynamicDimensionIndices", [](Buffer&) { return List<size_t>(); });
  table.method("Buffer_OnDeviceSizeInBytes",
               [](Buffer& buffer) -> size_t { return buffer.byte_count(); });
  table.method("Buffer_Device", [](Buffer& buffer) -> Device* { return buffer.memory().device; });
  table.method("Buffer_Memory", [](Buffer& buffer) -> Memory* { return &buffer.memory(); });
  table.method("Buffer_IsOnCpu",
               [](Buffer& buffer) -> bool { return buffer.memory().owner() == DeviceKind::Cpu; });
  table.method("Buffer_ReadyEvent",
               [](Buffer& buffer) -> Event* { return event_of(buffer.work(), Urgency::Now); });
  table.method("Buffer_Delete", [](Buffer& buffer) { buffer.mark_deleted(); });
  table.method("Buffer_IsDeleted", [](Buffer& buffer) -> bool { return buffer.is_deleted(); });
}

}  // namespace pliant::pjrt
