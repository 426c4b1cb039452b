"""Collectives over an axis of `vmap` whose size is a symbol.

    jax.vmap(lambda x: x / lax.axis_size("batch"), axis_name="batch")

JAX finds the size of an axis as `psum(1, "batch")`, and expects a Python number. Here that number
is the symbol, so it can still be a size in a shape, as `all_gather` and `all_to_all` need.
"""

import math
import operator
from typing import Any

from jax._src import core
from jax._src.lax import parallel

from pliant._jax.tracing import hooks
from pliant._jax.tracing.numbers.arithmetic import operate
from pliant._jax.tracing.numbers.proxy import is_proxy


@hooks.instead_of(parallel._psum)
def _sum_of_a_number(original: Any, x: Any, axis_name: Any, **options: Any) -> Any:
    """The sum of a number is that number times the size of the axis."""
    names = axis_name if isinstance(axis_name, (tuple, list)) else [axis_name]
    environment = core.get_axis_env()
    is_number = type(x) in (int, float, complex) or is_proxy(x)
    is_whole_axis = options["axis_index_groups"] is None
    if is_number and is_whole_axis and all(map(environment.axis_exists, names)):
        size = math.prod(map(environment.axis_size, names))
        if is_proxy(size) or is_proxy(x):
            return operate(operator.mul, size, x)
    return original(x, axis_name, **options)
