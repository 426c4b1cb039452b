"""Arrays on their way into and out of a program.

The native module reads ordinary JAX and NumPy arrays by itself. This module gives it the parts of
JAX that it needs, and converts the other leaves for it: Python numbers, random keys and the like.
"""

import enum
import functools
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax._src import core, xla_bridge
from jax._src.lax import lax
from jax._src.lib import _jax

from pliant import _native
from pliant._jax import donation
from pliant._jax.platforms import is_plugin

Aval = core.ShapedArray

_DTYPES = list(map(jax.numpy.dtype, _native.DTYPE_NAMES))
_SUPPORTED = frozenset(_DTYPES)
# The types that a Python scalar may become, as in JAX's promotion of weak types.
_SCALAR_KINDS = {
    bool: jax.numpy.generic,
    int: jax.numpy.number,
    float: jax.numpy.inexact,
    complex: jax.numpy.complexfloating,
}
# The weak-type tags of extended dtypes. An ordinary array has the tag 0, and a weakly typed one 1.
_tags: dict[object, int] = {}


def aval_of(leaf: object) -> Aval:
    """Returns the type that JAX traces `leaf` as. Raises if Pliant cannot pass such a value."""
    if isinstance(leaf, np.ndarray) and not leaf.dtype.isnative:
        leaf = np.broadcast_to(np.zeros((), leaf.dtype.newbyteorder("=")), leaf.shape)
    try:
        aval = jax.typeof(leaf)
    except OverflowError:
        raise ValueError(f"{leaf} does not fit {jax.dtypes.canonicalize_dtype(int)}") from None
    except TypeError:
        kind = f"an array of {leaf.dtype}" if isinstance(leaf, np.ndarray) else type(leaf).__name__
        raise TypeError(f"expected an array or a number, but got {kind}") from None
    if not isinstance(aval, Aval):
        raise NotImplementedError(f"Pliant takes arrays only, not {aval}")
    if aval.dtype not in _SUPPORTED and extended_dtype_of(aval) is None:
        raise NotImplementedError(f"Pliant does not support the element type {aval.dtype}")
    return aval


def is_value(leaf: object) -> bool:
    """Whether it is an array or a number. A symbolic size is neither, whatever it claims to be."""
    return type(leaf) in _SCALAR_KINDS or isinstance(leaf, (jax.Array, np.ndarray, np.generic))


def stored_shape(aval: Aval) -> tuple[Any, ...]:
    """Returns the shape in memory, where a random key is a row of integers."""
    return tuple(core.physical_aval(aval).shape)


def extended_dtype_of(aval: Aval) -> str | None:
    """Names the dtype if programs store it as another one: "float0", or a kind of random key."""
    if aval.dtype == jax.dtypes.float0:
        return "float0"
    if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key):
        return str(aval.dtype._impl.name)
    return None


def with_extended_dtype(array: jax.Array, name: str) -> Any:
    """Converts a program's result to the dtype that `extended_dtype_of` has named."""
    if name == "float0":
        return np.zeros(array.shape, jax.dtypes.float0)
    return jax.random.wrap_key_data(array, impl=name)


def with_weak_type(array: jax.Array, is_weak: bool) -> jax.Array:
    if array.weak_type == is_weak:
        return array
    with jax.enable_x64(True):  # This keeps a 64-bit result from being narrowed.
        converted: jax.Array = lax._convert_element_type(array, array.dtype, is_weak)
    return converted


def _convert_scalar(number: complex, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    try:
        return np.asarray(number, dtype)
    except OverflowError:
        raise ValueError(f"{number} does not fit {dtype}") from None


def _convert(leaf: Any, wanted: np.dtype[Any] | None) -> tuple[Any, int]:
    """Returns a plain array and its weak-type tag, for a leaf that native code cannot read."""
    kind = _SCALAR_KINDS.get(type(leaf))
    if kind is not None and wanted is not None and jax.dtypes.issubdtype(wanted, kind):
        return _convert_scalar(leaf, wanted), 1
    if isinstance(leaf, np.generic) and wanted is not None and leaf.dtype == wanted:
        return np.asarray(leaf), 0
    # A dispatcher wants no type. It must not take an `IntEnum`, which is static, for a number.
    is_static = wanted is None and isinstance(leaf, enum.Enum)
    if is_static or isinstance(leaf, (jax.core.Tracer, jax.ShapeDtypeStruct)):
        raise TypeError(f"expected an array that holds values, but got {type(leaf).__name__}")
    if isinstance(leaf, jax.Array) and leaf.is_deleted():
        raise ValueError("the array has been deleted or donated")
    aval = aval_of(leaf)
    if aval.dtype in _SUPPORTED:
        return np.asarray(leaf, aval.dtype), int(aval.weak_type)
    tag = _tags.setdefault(aval.dtype, id(aval.dtype))
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(aval.shape, bool), tag
    return leaf._base_array, tag


def _fields_after_shape(
    shape: tuple[int, ...], dtype: np.dtype[Any], is_weak: bool
) -> tuple[object, ...]:
    aval = Aval(shape, dtype, is_weak)
    return tuple(getattr(aval, name) for name in Aval.__slots__[1:] if not name.startswith("_"))


def _make_aval(shape: tuple[int, ...], *fields: object) -> Any:
    """Skips the constructor's microseconds of checks.

    JAX may compare the shape with the symbols of an ended trace. They answer by who asks, so the
    nearest frame must be this one and not the user's.
    """
    return Aval._create(shape, *fields)


def device_for_results() -> Any:
    """Returns the device of the results that are computed on the host, or are copied there."""
    has_cpu = not is_plugin(xla_bridge.get_backend()) and "cpu" in xla_bridge.backends()
    return jax.local_devices(backend="cpu" if has_cpu else None)[0]


@functools.cache
def connect() -> None:
    """Prepares the native module to pass arrays.

    This starts JAX's clients, so it waits for the first program and is not done on import.
    """
    device = device_for_results()
    hooks = SimpleNamespace(
        array_type=_jax.ArrayImpl,
        dtypes=_DTYPES,
        convert=_convert,
        make_aval=_make_aval,
        aval_fields=_fields_after_shape,
        # This adopts memory that is aligned to 64 bytes in a tenth of `jax.device_put`'s time.
        device_put=_jax.batched_device_put,
        device_put_unguarded=jax.transfer_guard_host_to_device("allow")(_jax.batched_device_put),
        sharding=jax.sharding.make_single_device_sharding(device),
        devices=(device,),
        zero_copy=_jax.HostBufferSemantics.ZERO_COPY,
        collect_garbage=_jax.collect_garbage,
        stored_array=donation.stored_array,
        can_take=functools.partial(donation.can_take, device),
        hand_over_for=functools.partial(donation.hand_over_for, device),
    )
    _native.use_jax(hooks)
