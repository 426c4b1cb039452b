#pragma once

#include <optional>

#include "pliant/pliant.h"
#include "support/dtype.h"

namespace pliant::capi {

// Programs are built against these numbers, so DType may only grow at its end.
static_assert(PLIANT_U8 == static_cast<int>(DType::U8) &&
              PLIANT_F64 == static_cast<int>(DType::F64) &&
              PLIANT_C128 == static_cast<int>(DType::C128));

inline pliant_dtype to_c(DType dtype) { return static_cast<pliant_dtype>(dtype); }

inline std::optional<DType> from_c(pliant_dtype dtype) {
  if (dtype < 0 || dtype > PLIANT_C128) return std::nullopt;
  return static_cast<DType>(dtype);
}

}  // namespace pliant::capi
