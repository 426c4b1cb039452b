#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "pjrt/abi.h"
#include "pjrt/layout.h"
#include "pjrt/watcher.h"
#include "support/tensor.h"

namespace pliant::pjrt {

/// An array in one of a device's memories. Any thread may use it. Its memory lives for as long as
/// the buffer, a running call or an external reference holds it. A GPU does all its work in order,
/// so a call may read an array, or free it, while the work that computes it is still queued.
class Buffer {
 public:
  using Data = std::shared_ptr<std::byte>;

  /// `stored` holds the elements in the order of `layout`: it is the array's stored form
  /// (layout.h). It is in the memory of `memory.owner()`, and is complete once `work` is done.
  Buffer(Tensor stored, Layout layout, Memory& memory, Work work = {});

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& dims() const { return dims_; }
  const Layout& layout() const { return layout_; }
  Memory& memory() const { return memory_; }
  const Work& work() const { return work_; }
  int64_t byte_count() const;

  bool is_deleted() const;
  /// Null once the buffer is deleted.
  Data data() const;
  /// Lets go of the memory.
  void mark_deleted();

  /// The array's stored form under `layout`, which is a copy on the host if that is not the
  /// buffer's own. Its data is null once the buffer is deleted.
  Tensor stored_form(const Layout& layout) const;

  /// An external reference, such as a NumPy view, keeps the memory of a deleted buffer as it is.
  void add_external_reference();
  void drop_external_reference();
  /// Null if the memory is gone.
  std::byte* address() const;

 private:
  const DType dtype_;
  const Layout layout_;
  const std::vector<int64_t> dims_;
  Memory& memory_;
  const Work work_;

  mutable std::mutex mutex_;
  Data data_;
  Data referenced_;
  int64_t external_references_ = 0;
};

/// The same elements in the memory of `owner`, which is no copy if they are there already.
Tensor moved_to(DeviceKind owner, Tensor tensor);

/// Whether a donation may overwrite this memory: no other buffer, call or view holds it, and it is
/// not borrowed.
bool is_exclusive(const Buffer::Data& data);

}  // namespace pliant::pjrt
