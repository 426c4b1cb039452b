"""Patches the steps by which JAX traces an inner function, where they would pin a size."""

import functools
import inspect
import itertools
import sys
from typing import Any

import jax
from jax._src import api_util, config
from jax._src.interpreters import partial_eval as pe

from pliant._jax.tracing import hooks
from pliant._jax.tracing.callers import entry_of
from pliant._jax.tracing.numbers.sizes import has_size


@hooks.instead_of(api_util.fun_sourceinfo)
def _name_without_text(original: Any, fun: Any) -> Any:
    """JAX prints a callable object only to see if it is a built-in, and that may show a size."""
    while isinstance(fun, functools.partial):
        fun = fun.func
    fun = inspect.unwrap(fun)
    return original(fun) if hasattr(fun, "__code__") or inspect.isbuiltin(fun) else "<unknown>"


@hooks.instead_of(pe.DynamicJaxprTrace.process_primitive)
def _stage_beside_a_tracer(original: Any, *args: Any, **options: Any) -> Any:
    """Under `jax.ensure_compile_time_eval`, JAX would evaluate the `n` within `x[-1]` at once.

    There is no need to, as a function of JAX's that the user gives a tracer returns a tracer.
    """
    if config.eager_constant_folding.value and (entry := entry_of(sys._getframe())):
        groups = (x if type(x) in (tuple, list) else [x] for x in entry.f_locals.values())
        arguments = itertools.chain(*groups)
        if has_size(*(x.shape for x in arguments if isinstance(x, jax.core.Tracer))):
            with config.eager_constant_folding(False):
                return original(*args, **options)
    return original(*args, **options)
