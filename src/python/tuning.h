#pragma once

#include <nanobind/nanobind.h>

namespace pliant::python {

void bind_tuning(nanobind::module_& module);

}  // namespace pliant::python
