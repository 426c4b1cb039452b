"""JAX's tracing state and settings, and what Pliant reads of a finished trace."""

import os
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import api_util, config, core, effects, source_info_util, util
from jax._src.export import _export

from pliant import _native

# JAX skips this package's frames, and so takes the source line of an op from the user's code.
source_info_util.register_exclusion(os.path.dirname(os.path.dirname(__file__)) + os.sep)

# The values of all settings that can change what a trace gives.
trace_context: Callable[[], tuple[object, ...]] = config.trace_context

# What `jax.export.register_pytree_node_serialization` records, by type and by name.
node_serializers: dict[type, tuple[str, Callable[[Any], bytes]]] = _export.serialization_registry
node_deserializers: dict[str, tuple[type, Callable[[bytes], Any], Callable[..., Any]]] = (
    _export.deserialization_registry
)


_trace_state, _eval_trace = core.trace_state_strong_ref, core.eval_trace
_axis_state, _no_axes = core.axis_env_state, core.top_axis_env
_debug_nans, _debug_infs = config.debug_nans, config.debug_infs

# A plain call is at the top level, and need not look for NaNs and infinities.
_native.use_settings(
    trace_context,
    [
        (_trace_state, _eval_trace),
        (_axis_state, _no_axes),
        (_debug_nans, False),
        (_debug_infs, False),
    ],
)
is_plain_call = _native.is_plain_call


def at_top_level() -> bool:
    """Whether no transformation is under way. `core.trace_state_clean` takes four calls to say."""
    return _trace_state.value is _eval_trace and _axis_state.value is _no_axes


def check_special_values(name: str, results: Iterable[Any]) -> None:
    """Does what `jax_debug_nans` and `jax_debug_infs` ask for."""
    for flag, test, kind in ((_debug_nans, np.isnan, "nan"), (_debug_infs, np.isinf, "inf")):
        for result in results if flag.value else ():
            if jax.dtypes.issubdtype(result.dtype, np.inexact) and test(np.asarray(result)).any():
                raise FloatingPointError(f"invalid value ({kind}) encountered in {name}")


def clear_with_jax(cache: object) -> None:
    """Has `jax.clear_caches` call the `cache_clear` method, for as long as the object lives."""
    util.register_cache(cache, "pliant.jit")


def user_stack_level() -> int:
    """Returns the `stacklevel` with which the caller's warning names the user's line."""
    for level, (frame, _) in enumerate(traceback.walk_stack(sys._getframe(1)), 1):
        if source_info_util.is_user_filename(frame.f_code.co_filename):
            return level
    return 1


def x64_enabled() -> bool:
    return bool(config.enable_x64.value)


def jit_disabled() -> bool:
    return bool(config.disable_jit.value)


def changed_settings(old: tuple[object, ...], new: tuple[object, ...]) -> list[str]:
    """Returns the names of the settings in which two trace contexts differ."""
    names = config.trace_context_names()
    return [name for name, a, b in zip(names, old, new, strict=False) if a != b]


def resolve_arguments(
    fun: Callable[..., Any],
    static_argnums: int | Sequence[int] | None,
    static_argnames: str | Iterable[str] | None,
    donate_argnums: int | Sequence[int] | None,
    donate_argnames: str | Iterable[str] | None,
) -> tuple[tuple[int, ...], tuple[str, ...], tuple[int, ...], tuple[str, ...]]:
    """Validates the four as `jax.jit` does, and completes the positions and names of each kind."""
    if not isinstance(donate_argnames, (str, type(None))):
        donate_argnames = tuple(donate_argnames)  # JAX would go through an iterator twice.
    signature = api_util.fun_signature(fun)
    donated_positions, donated_names, positions, names = api_util.resolve_argnums(
        fun, signature, donate_argnums, donate_argnames, static_argnums, static_argnames
    )
    return positions, names, donated_positions, donated_names


class CapturesError(Exception):
    """A function uses values that a transformation around its call is tracing."""

    def __init__(self, tracers: Sequence[Any]) -> None:
        super().__init__("the function uses a traced value from outside")
        self.tracers = tracers


def donates(traced: jax.stages.Traced) -> bool:
    return any(info.donated for info in jax.tree.leaves(traced.args_info))


def captured_by(traced: jax.stages.Traced) -> list[Any]:
    return [const for const in traced._consts if isinstance(const, core.Tracer)]


def check_closure(traced: jax.stages.Traced) -> None:
    """Raises if the function uses something from outside that is not a constant."""
    if any(isinstance(effect, effects.JaxprInputEffect) for effect in traced.jaxpr.effects):
        raise NotImplementedError(
            f"{traced.fun_name} uses a mutable array from outside, which pliant.jit cannot pass"
        )
    if tracers := captured_by(traced):
        raise CapturesError(tracers)
