#pragma once

#include <cstdint>
#include <limits>

#include "runtime/call_error.h"
#include "support/error.h"

/// On every device, a sort and a compaction give i32 indices. These refuse what is too long for
/// them.
namespace pliant::runtime {

inline void check_sort_sizes(int64_t length, int64_t count) {
  internal_check(count <= length, "a sort gives more indices than a row has");
  if (length > std::numeric_limits<int32_t>::max()) {
    fail(ErrorKind::Unsupported, "cannot sort rows of {} elements: their indices have 32 bits",
         length);
  }
}

inline void check_mask_length(int64_t length) {
  if (length > std::numeric_limits<int32_t>::max()) {
    throw CallError(fmt::format("a mask of {} elements is too long for 32-bit indices", length),
                    ErrorKind::Unsupported);
  }
}

}  // namespace pliant::runtime
