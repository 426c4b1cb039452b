#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "support/tensor.h"

/// Shares arrays in the GPU's memory with JAX, through DLPack and without copies.
///
/// XLA and Pliant each queue their work in a stream of their own. XLA also reuses an array's memory
/// as soon as its last use is queued, so the two streams must act as one. For `g(f(h(x)))`, where
/// only `f` is Pliant's:
///
///     XLA's stream       h ──┐         ┌── g ──┐
///     Pliant's stream        └── f ────┘       └── free the result of f
///
/// Each bend is an event, for which only the GPU waits. `pliant._jax.bridge` is the other half.
namespace pliant::python {

namespace nb = nanobind;

/// Whether `PLIANT_SYNCHRONIZE=1` asks for the safe mode. That assumes nothing about XLA's streams,
/// and has the host wait for the whole GPU at each bend.
bool synchronizes();

/// Puts what Pliant queues during its life between the earlier and the later work of one of XLA's
/// streams. A null stream selects the safe mode. It needs no GIL.
class Turn {
 public:
  explicit Turn(void* xla_stream);
  /// Also after a failed call, since what that has queued may still read XLA's memory.
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  void* xla_stream_;
};

/// JAX's platform on Pliant's GPU. `pliant._jax.bridge.Platform` describes the members. All of this
/// needs the GIL.
class Bridge {
 public:
  /// Null unless `use` was given a platform.
  static const Bridge* current();
  static void use(nb::handle platform);

  /// Views a JAX array until that is deleted or donated. It gives nothing for an array that must be
  /// copied through the host, and throws for one on another GPU.
  std::optional<Tensor> borrow(nb::handle array, DType dtype) const;
  /// Whether `give` takes it. XLA packs the types of less than a byte, and Pliant does not.
  static bool can_give(const Tensor& tensor);
  /// Returns a JAX array that owns the tensor's memory.
  nb::object give(Tensor tensor, nb::handle aval) const;

  const nb::object sharding, devices;
  void* const xla_stream;

 private:
  explicit Bridge(nb::handle platform);

  const nb::object export_, import_;
};

}  // namespace pliant::python
