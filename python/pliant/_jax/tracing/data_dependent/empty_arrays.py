"""Patches the functions of JAX that need to know whether an array is empty.

A data-dependent size may be 0, and so may any symbol of an `Executable`. JAX is told that such a
size is not 0, because its general code nearly always suits empty arrays too. These functions are
the exceptions: `jnp.roll(x[x > 0], 1)`, for one, would divide by the length.
"""

import inspect
import math
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax._src import core
from jax._src.lax import lax as lax_internal
from jax._src.numpy import lax_numpy, linalg
from jax._src.scipy.stats import _core as stats

from pliant._jax.tracing import hooks
from pliant._jax.tracing.expressions import Dim, allows_zero, depends_on_data, is_at_most
from pliant._jax.tracing.guards.session import current
from pliant._jax.tracing.jaxprs import replaced, resized
from pliant._jax.tracing.numbers.sizes import has_size


@hooks.instead_of(lax_internal._check_shapelike)
def _let_window_be_empty(
    original: Any, fun_name: str, arg_name: str, obj: Any, non_zero_shape: bool = False
) -> None:
    """A cumulative sum is a window as long as its array, and the program takes an empty one."""
    may_be_empty = isinstance(obj, (tuple, list)) and allows_zero(*obj)
    original(fun_name, arg_name, obj, non_zero_shape and not may_be_empty)


@hooks.instead_of(lax_numpy._roll_static)
def _roll_what_may_be_empty(original: Any, a: Any, shift: Any, axis: Any) -> Any:
    """JAX divides by the length unless it is 0. Its code for a traced shift allows for that."""
    if not allows_zero(*(a.shape[x] for x in axis)):
        return original(a, shift, axis)
    return lax_numpy._roll_dynamic(a, jnp.asarray(shift), axis)


@hooks.instead_of(lax.gather)
def _gather_nothing(
    original: Any, operand: Any, start_indices: Any, dimension_numbers: Any, *args: Any, **more: Any
) -> Any:
    """Lets `x[1:][::-1]` be empty. JAX skips an empty gather only if it sees the plain number 0.

    The gather then wants an element on each axis that it indexes, so it is given one.
    """
    session, shape = current(), jnp.shape(operand)
    count: Any = math.prod(jnp.shape(start_indices)[:-1])
    if has_size([count]) and count.session is session and not depends_on_data(count, *shape):
        indexed = dimension_numbers.collapsed_slice_dims
        empty = [x for x in range(len(shape)) if x in indexed and session.value_of(shape[x]) == 0]
        if empty and session.answer(count, "==", 0):
            longer = [core.max_dim(shape[axis], 1) for axis in empty]
            operand = resized(operand, replaced(shape, empty, longer))
    return original(operand, start_indices, dimension_numbers, *args, **more)


def with_emptiness_known(array: Any) -> Any:
    """Guards whether each axis is empty, and gives an empty one the plain size 0.

    For a data-dependent size this is a guess. If it is wrong, the call runs again with another
    trace.
    """
    shape = getattr(array, "shape", ())
    if not allows_zero(*shape):
        return array

    def is_empty(size: Dim) -> bool:
        is_open = allows_zero(size) and not is_at_most(1, size)
        return is_open and current().answer(size, "==", 0)

    return resized(array, [0 if is_empty(size) else size for size in shape])


def _hook_case_of_empty(function: Any, *names: str) -> None:
    signature = inspect.signature(function)

    @hooks.instead_of(function)
    def _tell_whether_empty(original: Any, *args: Any, **options: Any) -> Any:
        given = signature.bind(*args, **options)
        for name in filter(given.arguments.__contains__, names):
            given.arguments[name] = with_emptiness_known(given.arguments[name])
        return original(*given.args, **given.kwargs)


# For an empty array in these arguments, JAX's general code fails or gives another value.
_hook_case_of_empty(jnp.cov, "m", "y")
_hook_case_of_empty(jnp.digitize, "bins")
_hook_case_of_empty(jnp.unwrap, "p")
_hook_case_of_empty(linalg._lstsq, "a", "b")
_hook_case_of_empty(stats.mode, "a")
