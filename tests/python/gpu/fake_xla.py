"""A double for what the bridge uses of XLA's client for GPUs, on the emulator's memory and streams.

It queues its work as XLA does, and waits for nothing that XLA would not. The emulator runs a stream
only when it must, and so reports each wait that the bridge leaves out. A `jax.Array` on the CPU
stands for each array, whose 32-bit elements are only on the GPU.
"""

import ctypes as c
import types
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from pliant import _native
from pliant._jax import bridge

NON_BLOCKING, CUDA, FLOAT = 1, 2, 2


class ManagedTensor(c.Structure):
    """DLPack's `DLManagedTensor`."""

    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
        ("owner", c.c_void_p),
        ("deleter", c.CFUNCTYPE(None, c.c_void_p)),
    )


def python_api(name, result, *parameters):
    return c.PYFUNCTYPE(result, *parameters)((name, c.pythonapi))


new_capsule = python_api("PyCapsule_New", c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
open_capsule = python_api("PyCapsule_GetPointer", c.c_void_p, c.py_object, c.c_char_p)
rename_capsule = python_api("PyCapsule_SetName", c.c_int, c.py_object, c.c_char_p)
UNUSED, USED = b"dltensor", b"used_dltensor"


@dataclass
class Buffer:
    handle: jax.Array
    tensor: ManagedTensor
    ready: Any  # the event after which its elements are there, or None


class Xla:
    def __init__(self, driver):
        self._driver, self._buffers = driver, {}
        self._call("cuInit", 0)
        self._call("cuCtxSetCurrent", self._make("cuDevicePrimaryCtxRetain", 0))
        self.compute, self.upload, self.download, self.external = (
            self._make("cuStreamCreate", NON_BLOCKING) for _ in range(4)
        )

    def connect(self, patch, compute_stream):
        """Makes this the bridge's platform."""
        jaxlib = types.SimpleNamespace(
            ArrayImpl=bridge._jax.ArrayImpl,
            buffer_to_dlpack_managed_tensor=self._export,
            dlpack_managed_tensor_to_buffer=self._import,
        )
        patch.setattr(bridge, "_jax", jaxlib)
        patch.setattr(jaxlib.ArrayImpl, "is_ready", lambda _: False)
        platform = bridge.Platform(jax.devices()[0], compute_stream)
        platform._ready_stream = self.external.value
        _native.use_bridge(platform)

    def full(self, size, value):
        """As `jax.device_put`, which has a stream of its own."""
        address = self._make("cuMemAlloc_v2", c.c_size_t(4 * size))
        tensor = ManagedTensor(address, (CUDA, 0), 1, FLOAT, 32, 1, (c.c_int64 * 1)(size))
        self._fill(tensor, value, self.upload)
        return self._add(tensor, self._record(self.upload))

    def overwrite(self, array, value):
        """As a program to which the array is donated, or which reuses its memory."""
        self._fill(self._tensor_on(self.compute, array), value, self.compute)

    def copy(self, array):
        """As a program that reads the array."""
        copy = self.full(array.size, np.nan)
        to, source = (c.c_void_p(self._tensor_on(self.compute, x).data) for x in (copy, array))
        self._call("cuMemcpyDtoDAsync_v2", to, source, c.c_size_t(array.nbytes), self.compute)
        self._buffer(copy).ready = self._record(self.compute)
        return copy

    def read(self, array):
        values, source = np.empty(array.shape, np.float32), self._tensor_on(self.download, array)
        addresses = map(c.c_void_p, (values.ctypes.data, source.data))
        self._call("cuMemcpyDtoHAsync_v2", *addresses, c.c_size_t(values.nbytes), self.download)
        self._call("cuStreamSynchronize", self.download)
        return values

    def drop(self, array):
        """XLA gives memory back as soon as its last use is queued."""
        tensor = self._buffers.pop(array.unsafe_buffer_pointer()).tensor
        tensor.deleter(c.addressof(tensor))

    def finish(self):
        self._call("cuCtxSynchronize")

    def _export(self, array, stream):
        buffer = self._buffer(array)
        if stream is not None:
            self._tensor_on(c.c_void_p(stream), array)
        elif buffer.ready is not None:
            self._call("cuEventSynchronize", buffer.ready)
        return new_capsule(c.addressof(buffer.tensor), UNUSED, None)

    def _import(self, capsule, device, stream, copy):
        assert stream in (None, self.external.value), "XLA accepts only its own streams"
        tensor = ManagedTensor.from_address(open_capsule(capsule, UNUSED))
        rename_capsule(capsule, USED)
        assert (*tensor.device, tensor.code, tensor.bits, tensor.lanes) == (CUDA, 0, FLOAT, 32, 1)
        return self._add(tensor, stream and self._record(self.external))

    def _add(self, tensor, ready):
        handle = jax.device_put(np.full(tensor.shape[: tensor.ndim], np.nan, np.float32))
        self._buffers[handle.unsafe_buffer_pointer()] = Buffer(handle, tensor, ready)
        return handle

    def _buffer(self, array):
        return self._buffers[array.unsafe_buffer_pointer()]

    def _tensor_on(self, stream, array):
        buffer = self._buffer(array)
        if buffer.ready is not None:
            self._call("cuStreamWaitEvent", stream, buffer.ready, 0)
        return buffer.tensor

    def _fill(self, tensor, value, stream):
        bits, size = c.c_uint32(np.float32(value).view(np.uint32)), c.c_size_t(tensor.shape[0])
        self._call("cuMemsetD32Async", c.c_void_p(tensor.data), bits, size, stream)

    def _record(self, stream):
        event = self._make("cuEventCreate", 0)
        self._call("cuEventRecord", event, stream)
        return event

    def _make(self, name, *args):
        made = c.c_void_p()
        self._call(name, c.byref(made), *args)
        return made

    def _call(self, name, *args):
        if code := getattr(self._driver, name)(*args):
            text = c.c_char_p()
            self._driver.cuGetErrorString(code, c.byref(text))
            raise RuntimeError(text.value.decode())
