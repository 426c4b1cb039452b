"""JAX's arrays on the GPU, which a program reads and gives in place.

This is JAX's half of the bridge, and src/python/bridge.h explains how the streams are ordered. It
serves if JAX's default platform keeps its arrays on Pliant's GPU: that is `cuda`, or `pliant` with
the device `cuda`. Otherwise all arrays pass through the host.
"""

import functools
from typing import Any

import jax
import numpy as np
from jax._src import core
from jax._src.lib import _jax

from pliant import _native
from pliant._jax.platforms import is_plugin

_NOTING_TARGET = "pliant_note_stream"


class Platform:
    """One device of JAX's `cuda` platform.

    `compute_stream` is the stream of XLA's programs, or None in the safe mode.
    """

    def __init__(self, device: Any, compute_stream: int | None) -> None:
        self.devices = (device,)
        self.sharding = jax.sharding.make_single_device_sharding(device)
        self.compute_stream = compute_stream

    def export_array(self, array: Any, can_share: bool) -> object:
        """Returns a DLPack capsule or an address, or None if the array needs a copy."""
        if array.sharding != self.sharding and not self._holds(array):
            return None
        return self._export(array) if can_share and not array.is_deleted() else None

    def import_array(self, capsule: object, aval: core.ShapedArray) -> Any:
        """Returns an array that XLA takes to be ready after the work that Pliant has queued."""
        imported = _jax.dlpack_managed_tensor_to_buffer(
            capsule, self.devices[0], self._stream_for_import(), False
        )
        # The imported array is committed to its device, and has lost a weak type.
        return _jax.ArrayImpl(aval, self.sharding, [imported], committed=False, _skip_checks=True)

    def _holds(self, array: Any) -> bool:
        (own,), devices = self.devices, array.sharding.device_set
        if devices != {own} and any(device.platform == own.platform for device in devices):
            names = ", ".join(map(str, sorted(devices, key=lambda device: device.id)))
            raise ValueError(
                f"the array is on {names}, but Pliant uses only one GPU, {own}: "
                "move it there with jax.device_put"
            )
        return bool(devices == {own} and array.sharding.memory_kind == "device")

    def _export(self, array: Any) -> object:
        """XLA has Pliant's stream wait for the array. Without a stream, the host waits.

        That costs nothing for an array that is ready. One whose program XLA has failed to start
        counts as ready too, and XLA would crash as it made a stream wait for that.
        """
        stream = None if self.compute_stream is None or array.is_ready() else self._own_stream
        return _jax.buffer_to_dlpack_managed_tensor(array, stream=stream)

    def _stream_for_import(self) -> int | None:
        """XLA accepts only one of its own streams here. Without one, the array is ready at once."""
        if self.compute_stream is None:
            return None
        _native.order_streams(self._own_stream, self._ready_stream)
        return self._ready_stream

    @functools.cached_property
    def _own_stream(self) -> int:
        return _native.gpu_stream()

    @functools.cached_property
    def _ready_stream(self) -> int:
        return int(self.devices[0].get_stream_for_external_ready_events())


class _PliantPlatform(Platform):
    """The plugin queues its work in the very stream that `pliant.jit` does, so nothing waits."""

    def __init__(self, device: Any) -> None:
        super().__init__(device, _native.gpu_stream())

    def _export(self, array: Any) -> object:
        """jaxlib exports through DLPack from its own platforms only."""
        is_row_major = array.format.layout.major_to_minor == tuple(range(array.ndim))
        return array.unsafe_buffer_pointer() if is_row_major else None

    def _stream_for_import(self) -> None:
        return None


def _find_compute_stream(device: Any) -> int:
    """Has XLA run an FFI handler, which is the only way to learn its stream."""
    jax.ffi.register_ffi_target(_NOTING_TARGET, _native.stream_noting_handler(), platform="CUDA")
    result = jax.ShapeDtypeStruct((), np.int32)
    note = jax.ffi.ffi_call(_NOTING_TARGET, result, has_side_effect=True)
    with core.eval_context(), jax.default_device(device):
        jax.block_until_ready(note())
    return _native.noted_stream()


def _is_cuda(device: Any) -> bool:
    return bool(device.platform == "gpu" and "cuda" in device.client.platform_version)


@functools.cache
def connect() -> None:
    """Prepares the native module for a GPU's programs, before the first is called."""
    device = jax.local_devices()[0]
    if is_plugin(device.client) and device.device_kind == "cuda":
        _native.use_bridge(_PliantPlatform(device))
    elif _is_cuda(device):
        if device.local_hardware_id != 0:
            raise ValueError(
                f"JAX's first GPU is {device}, but Pliant uses the first that the driver shows: "
                "choose the GPU with CUDA_VISIBLE_DEVICES"
            )
        stream = None if _native.synchronizes() else _find_compute_stream(device)
        _native.use_bridge(Platform(device, stream))
