"""The places where JAX asks for a number, but would do as well with a symbolic size."""

import bisect
import builtins
import functools
import importlib
import math
import operator
import types
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src import core
from jax._src.lax import lax as lax_internal
from jax._src.numpy import hijax

from pliant._jax.tracing import hooks
from pliant._jax.tracing.expressions import depends_on_data, is_symbolic
from pliant._jax.tracing.sizes import Size, has_size


def _len(value: Any) -> Any:
    if isinstance(value, core.Tracer) and has_size(getattr(value, "shape", ())[:1]):
        return value.shape[0]
    return builtins.len(value)


def _index(value: Any) -> Any:
    return value if type(value) is Size else operator.index(value)


# These use `len` of arrays, and `operator.index` only to validate.
_MODULES_WITH_LEN = ("numpy.lax_numpy", "numpy.polynomial", "numpy.setops", "scipy.signal")
_MODULES_WITH_INDEX = ("lax.convolution", "numpy.fft")

for _name in _MODULES_WITH_LEN:
    hooks.assign(importlib.import_module(f"jax._src.{_name}"), "len", _len)
for _name in _MODULES_WITH_INDEX:
    _operator = types.SimpleNamespace(**{**vars(operator), "index": _index})
    hooks.assign(importlib.import_module(f"jax._src.{_name}"), "operator", _operator)


@hooks.instead_of(core.divide_shape_sizes)
def _divide_by_positive(original: Any, s1: Any, s2: Any) -> Any:
    """For the -1 of `reshape`, whose sign would stay in the quotient's expression."""
    if has_size(s1, s2) and any(not is_symbolic(size) and size == -1 for size in s2):
        return -original(s1, (-math.prod(s2),))
    return original(s1, s2)


@hooks.instead_of(hijax._searchsorted_scan_impl)
def _search(
    original: Any, sorted_arr: Any, query: Any, side: str, dtype: Any, unrolled: bool
) -> Any:
    """JAX computes the number of halvings with NumPy."""
    if not has_size(sorted_arr.shape):
        return original(sorted_arr, query, side, dtype, unrolled)
    is_before = (
        lax_internal._sort_le_comparator if side == "left" else lax_internal._sort_lt_comparator
    )

    def halve(_: Any, bounds: tuple[Any, Any]) -> tuple[Any, Any]:
        low, high = bounds
        middle = low + ((high - low) >> 1)
        goes_left = is_before(query, sorted_arr[middle])
        return lax.select(goes_left, low, middle), lax.select(goes_left, middle, high)

    length = jnp.asarray(sorted_arr.shape[0]).astype(jnp.uint32)
    start = jnp.zeros(query.shape, jnp.uint32), jnp.full(query.shape, length)
    return lax.fori_loop(0, 32 - lax.clz(length).astype(int), halve, start)[1].astype(dtype)


@functools.cache
def _largest_shuffled(rounds: int) -> int:
    """The most elements that JAX shuffles with this many rounds of sorting."""

    def rounds_for(size: int) -> float:
        return float(np.ceil(3 * np.log(size) / np.log(np.iinfo(np.uint32).max)))

    return bisect.bisect_right(range(1, 2**62), rounds, key=rounds_for)


@hooks.instead_of(jax.random.permutation.__globals__["_shuffle"])
def _shuffle(original: Any, key: Any, x: Any, axis: int) -> Any:
    if not has_size(x.shape):
        return original(key, x, axis)
    rounds = 0
    # One element needs no round, but takes no harm from one.
    while rounds == 0 or x.size > _largest_shuffled(rounds):
        key, subkey = jax.random.split(key)
        _, x = lax.sort_key_val(jax.random.bits(subkey, x.shape, jnp.uint32), x, axis)
        rounds += 1
    return x


@hooks.instead_of(lax_internal._check_shapelike)
def _let_window_be_empty(
    original: Any, fun_name: str, arg_name: str, obj: Any, non_zero_shape: bool = False
) -> None:
    """A cumulative sum is a window as long as its array, and the program takes an empty one."""
    is_data = isinstance(obj, (tuple, list)) and depends_on_data(*obj)
    original(fun_name, arg_name, obj, non_zero_shape and not is_data)
