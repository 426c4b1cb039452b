"""The lowering rules that `pliant.jit` overrides, and how any rule can tell who a module is for."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax._src import ffi
from jax._src.interpreters import mlir
from jax._src.lib.mlir.dialects import hlo
from jax.extend.core import primitives

from pliant._jax.lowering import accuracy, ragged_dot
from pliant._jax.platforms import PLATFORM


def _lower_fft(context: Any, x: Any, *, fft_type: Any, fft_lengths: Sequence[Any]) -> Any:
    """StableHLO's own op needs fixed lengths, but Pliant's takes them from the arrays."""
    inverse = fft_type.name.startswith("I")
    rule = ffi.ffi_lowering("pliant.fft")
    return rule(context, x, inverse=np.bool_(inverse), rank=np.int64(len(fft_lengths)))


def _lower_erfc(context: Any, x: Any, **_: Any) -> Any:
    """jaxlib would expand it to three polynomials, twice the work of Pliant's one."""
    return hlo.CustomCallOp([x.type], [x], "pliant.erfc").results


def _reduction_rule(primitive: Any, reduce: Any) -> tuple[Any, Any]:
    """`vmap` turns a collective into one over array axes, where JAX's rule needs fixed sizes."""
    across_devices = mlir._lowerings[primitive].rule

    def rule(context: Any, x: Any, *, axes: Any, **params: Any) -> Any:
        if not all(isinstance(axis, int) for axis in axes):
            return across_devices(context, x, axes=axes, **params)
        return mlir.lower_fun(lambda x: reduce(x, axes), multiple_results=False)(context, x)

    return primitive, rule


# The rules that `cpu` has for these work around XLA: it refuses most dot algorithms, and rolls
# Threefry into a loop, which Pliant would rather fuse into one kernel.
WITH_GENERIC_RULES = (primitives.dot_general_p, primitives.threefry2x32_p)

# The plugin has these too.
SHARED_RULES: dict[Any, Any] = accuracy.RULES | ragged_dot.RULES

LOWERING_RULES: Any = (
    (jax.lax.fft_p, _lower_fft),
    (jax.lax.erfc_p, _lower_erfc),
    _reduction_rule(jax.lax.psum_p, jax.lax.reduce_sum),
    _reduction_rule(jax.lax.pmax_p, jax.lax.reduce_max),
    _reduction_rule(jax.lax.pmin_p, jax.lax.reduce_min),
    *((primitive, mlir._lowerings[primitive].rule) for primitive in WITH_GENERIC_RULES),
    *SHARED_RULES.items(),
)


def is_for_pliant(context: Any) -> bool:
    """Whether a lowering rule is writing a module for `pliant.jit` or for the plugin."""
    module = context.module_context
    return (
        tuple(module.platforms) == (PLATFORM,)
        or module.lowering_parameters.override_lowering_rules is LOWERING_RULES
    )
