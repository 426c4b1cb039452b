"""What a running program may call in this process: callbacks, `jax.ffi` handlers and LAPACK.

The hooks change what JAX does only while it lowers for Pliant.
"""

import dataclasses
import functools
import importlib
import itertools
import secrets
import weakref
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax._src import callback, ffi
from jax._src.interpreters.mlir import set_sharding
from jax._src.lib import _jax, xla_client
from jax.interpreters import mlir

from pliant import _native
from pliant._jax import manifest
from pliant._jax.lowering.rules import is_for_pliant
from pliant._jax.platforms import PLATFORM

_CPU_NAMES = ("cpu", "Host")

# A module names a callback by a number. Its program keeps the callback alive, and the random start
# keeps a module from another process from calling one of this process by accident.
_callbacks: weakref.WeakValueDictionary[int, Callable[..., Any]] = weakref.WeakValueDictionary()
_callback_ids = itertools.count(secrets.randbits(62))

# The FFI handlers by platform and name. Each is a capsule, or a dict with one for each stage.
_handlers: dict[tuple[str, str], Any] = {}


def _emit_callback(
    context: Any,
    function: Callable[..., Any],
    token: Any,
    operands: Sequence[Any],
    operand_avals: Sequence[Any],
    result_avals: Sequence[Any],
    *,
    has_side_effect: bool,
    partitioned: bool = False,
    sharding: Any = None,
    **_others: Any,
) -> tuple[Any, Any, Any]:
    """Pliant runs effects in order, so the token is only passed on. Sizes may be symbolic."""
    if partitioned and result_avals:
        raise ValueError("a partitioned callback cannot give results")
    follows_xla = token is not None and PLATFORM not in context.module_context.platforms

    def run(*arrays: Any) -> Any:
        if follows_xla:
            jax.effects_barrier()  # XLA may not have come to the earlier ordered effects yet.
        return function(*arrays)

    number = next(_callback_ids)
    _callbacks[number] = run
    context.module_context.add_host_callback(run)
    context = dataclasses.replace(context, avals_in=operand_avals, avals_out=result_avals)
    build = ffi.build_ffi_lowering_function("pliant.callback", has_side_effect=has_side_effect)
    marks = {"pliant.on_tiles": np.True_} if partitioned else {}
    call = build(context, *operands, id=np.int64(number), **marks)
    devices = getattr(context.module_context.axis_context, "num_devices", 1)
    if sharding is not None and devices > 1 and not partitioned:
        set_sharding(context.module_context, call, sharding)  # It names the device that calls.
    return list(call.results), token, run


def _call_back(
    number: int,
    operands: Sequence[tuple[bytes, str, list[int]]],
    results: Sequence[tuple[str, list[int]]],
) -> list[bytes]:
    """Runs a callback, and returns the bytes of its results, whose types must be `results`."""
    function = _callbacks.get(number)
    if function is None:
        raise ValueError("the program's host callback is gone, or belongs to another process")
    values = function(
        *(
            np.frombuffer(data, jax.numpy.dtype(dtype)).reshape(shape)
            for data, dtype, shape in operands
        )
    )
    if len(values) != len(results):
        raise TypeError(f"a callback gave {len(values)} results, but declares {len(results)}")
    return [
        _checked_result(index, np.asarray(value), jax.numpy.dtype(dtype), tuple(shape)).tobytes()
        for index, (value, (dtype, shape)) in enumerate(zip(values, results, strict=True))
    ]


def _checked_result(
    index: int, value: np.ndarray[Any, Any], dtype: np.dtype[Any], shape: tuple[int, ...]
) -> np.ndarray[Any, Any]:
    if value.shape != shape:
        raise ValueError(f"result {index} of a callback has the shape {value.shape}, not {shape}")
    if value.dtype == jax.dtypes.float0:
        value = np.zeros(shape, bool)
    if value.dtype != dtype and jax.dtypes.canonicalize_dtype(value.dtype) != dtype:
        raise TypeError(f"result {index} of a callback is of {value.dtype}, not of {dtype}")
    return value.astype(dtype, copy=False)


def _find_handlers(target: bytes) -> tuple[object, object] | None:
    """Returns the capsules of the stages `instantiate`, which may be None, and `execute`."""
    name = target.decode(errors="replace")
    found = _handlers.get((PLATFORM, name)) or _handlers.get(("cpu", name))
    if found is None and not name.startswith("xla_"):  # Those need XLA's own context.
        # XLA's list has the handlers from before `install`, but not their `instantiate` stage.
        listed = _jax.custom_call_targets("cpu").get(name)
        found = listed if isinstance(listed, dict) else None
    if isinstance(found, dict):
        return found.get("instantiate"), found.get("execute")
    return None if found is None else (None, found)


def _find_lapack_routine(name: str) -> object:
    """Returns a capsule from SciPy, whose LAPACK is the one that jaxlib 0.10.2 uses."""
    module = "cython_blas" if name.endswith("trsm") else "cython_lapack"
    return importlib.import_module(f"scipy.linalg.{module}").__pyx_capi__.get(name)


def _note_handler(
    name: str | bytes, fn: Any, platform: str = "cpu", api_version: int = 0, traits: Any = None
) -> None:
    if api_version == 1:
        text = name.decode() if isinstance(name, bytes) else name
        _handlers["cpu" if platform in _CPU_NAMES else platform, text] = fn


def _note_type(type_name: str, type_id: Any, platform: str = "cpu") -> None:
    if isinstance(type_id, dict) and platform in (*_CPU_NAMES, PLATFORM):
        _native.register_ffi_type(
            type_id["type_id"], type_id.get("type_info"), platform == PLATFORM
        )


def _observe(name: str, observer: Callable[..., None]) -> None:
    def register_and_note(register: Any, *args: Any, **kwargs: Any) -> None:
        register(*args, **kwargs)
        observer(*args, **kwargs)

    manifest.wrap(xla_client, name, register_and_note)


def _observe_registrations() -> None:
    _observe("register_custom_call_target", _note_handler)
    _observe("register_custom_type", _note_type)
    # JAX holds these back until their platform has a client.
    for platform, targets in list(xla_client._custom_callback.items()):
        for name, fn, api_version, _ in targets:
            _note_handler(name, fn, platform, api_version)
    for platform, types in list(xla_client._custom_type_id.items()):
        for name, registration in types:
            _note_type(name, registration, platform)


def _emit_any_callback(original: Any, ctx: Any, callback: Any, *args: Any, **kwargs: Any) -> Any:
    emit = _emit_callback if is_for_pliant(ctx) else original
    return emit(ctx, callback, *args, **kwargs)


@functools.cache
def install() -> None:
    """Serves both `pliant.jit` and the plugin. It starts no client and loads no library."""
    hooks = SimpleNamespace(
        call_back=_call_back,
        find_handlers=_find_handlers,
        find_lapack_routine=_find_lapack_routine,
    )
    _native.use_host(hooks)
    _observe_registrations()
    manifest.wrap(callback, "emit_python_callback", _emit_any_callback)
    mlir.emit_python_callback = callback.emit_python_callback
