#pragma once

#include <nanobind/nanobind.h>

/// The first step of each call of a `pliant.jit` function. In Python it would take a sixth of a
/// small call.
///
/// `Shortcut` is the base class of `Jitted`. If the latest call had only positional arrays, as
/// `f(w, x)` has, and this one has as many under the same settings of JAX's, it goes straight to
/// that call's dispatcher. `Jitted._call` serves all others.
namespace pliant::python {

void bind_shortcut(nanobind::module_& module);

}  // namespace pliant::python
