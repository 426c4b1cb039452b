"""DLPack for arrays on the `pliant` platform, which go through arrays on `cpu`.

On a CPU the two share their memory. An array on a GPU is copied to or from the host, since jaxlib
exchanges a GPU's memory for its own platforms only.
"""

from typing import Any

import jax
import numpy as np
from jax._src import core, dlpack
from jax._src.interpreters import pxla
from jax._src.lib import _jax

from pliant._jax import manifest
from pliant._jax.platforms import is_plugin


def install() -> None:
    manifest.wrap(_jax.ArrayImpl, "__dlpack__", _export)
    manifest.wrap(_jax.ArrayImpl, "__dlpack_device__", _device_of)
    manifest.wrap(dlpack, "_check_device", _check_device)
    manifest.wrap(dlpack, "_place_array", _place)


def _is_ours(array: Any) -> bool:
    return is_plugin(next(iter(array.sharding.device_set)).client)


def _is_on_gpu(array: Any) -> bool:
    (device, *_), memory = array.sharding.device_set, array.sharding.memory_kind
    return bool(device.device_kind != "cpu" and memory == "device")


def _share_with(device: Any, array: jax.Array) -> jax.Array:
    """Returns the array on another device of this process, without a copy if it can."""
    view = np.asarray(array)
    shared: jax.Array = _jax.batched_device_put(
        core.ShapedArray(view.shape, view.dtype),
        jax.sharding.make_single_device_sharding(device),
        [view],
        [device],
        committed=True,
        host_buffer_semantics=_jax.HostBufferSemantics.ZERO_COPY,
        enable_x64=True,
    )
    return shared


def _is_row_major(array: Any) -> bool:
    return bool(array.format.layout.major_to_minor == tuple(range(array.ndim)))


def _export(original: Any, array: jax.Array, **options: Any) -> Any:
    """jaxlib exports from its own platforms only, so an array goes through `cpu`."""
    if _is_ours(array):
        if options.get("copy") is False and _is_on_gpu(array):
            raise BufferError("an array on Pliant's GPU is exported as a copy, but copy=False")
        if options.get("copy") is False and not _is_row_major(array):
            raise BufferError("an array that is not row-major needs a copy, but copy=False")
        array = _share_with(jax.local_devices(backend="cpu")[0], array)
    return original(array, **options)


def _device_of(original: Any, array: jax.Array) -> Any:
    if _is_ours(array):
        return dlpack.DLDeviceType.kDLCPU, 0
    return original(array)


def _pliant_device(device: Any, source: Any) -> Any:
    wanted = device or pxla.get_default_device()
    return wanted if source.platform == "cpu" and is_plugin(wanted.client) else None


def _check_device(original: Any, device: Any, source: Any, copy: bool | None) -> None:
    target = _pliant_device(device, source)
    if target is None:
        original(device, source, copy)
    elif copy is False and target.device_kind != "cpu":
        raise ValueError("host memory is imported to Pliant's GPU as a copy, but copy=False")


def _place(original: Any, array: jax.Array, device: Any, source: Any, *options: Any) -> Any:
    """JAX commits imported host memory to `cpu`, where XLA would run all that depends on it."""
    target = _pliant_device(device, source)
    if target is not None and not isinstance(array, core.Tracer):
        array, source = _share_with(target, array), target
    return original(array, device, source, *options)
