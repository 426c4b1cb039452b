"""Replaces the lowering rules of JAX that cannot write a symbolic size into the module."""

from typing import Any

import numpy as np
from jax._src import core
from jax._src.interpreters import mlir
from jax._src.lax import lax as lax_internal
from jax._src.lax import linalg
from jax._src.lib import lapack
from jax._src.lib.mlir.dialects import hlo

from pliant._jax.tracing import hooks
from pliant._jax.tracing.numbers.sizes import has_size


@hooks.instead_of(lax_internal._composite_lowering)
def _inline_composite(_: Any, context: Any, *args: Any, **params: Any) -> Any:
    """Inlines `lax.composite`. JAX's rule declares the symbols as arguments, and omits them."""
    jaxpr = params.get("jaxpr") or params["call_jaxpr"]  # renamed in JAX 0.12
    return mlir.lower_fun(core.jaxpr_as_fun(jaxpr))(context, *args)


@hooks.instead_of(lax_internal._rng_uniform_lowering)
def _draw_uniform(original: Any, context: Any, a: Any, b: Any, *, shape: Any) -> Any:
    """JAX makes the op's shape a constant."""
    if not has_size(shape):
        return original(context, a, b, shape=shape)
    result_type = mlir.aval_to_ir_type(context.module_context, context.avals_out[0])
    sizes = mlir.eval_dynamic_shape_as_tensor(context, shape)
    uniform = hlo.RngDistributionAttr.get("UNIFORM")
    return hlo.RngOp(a, b, sizes, uniform, results=[result_type]).results


@hooks.instead_of(linalg._hessenberg_cpu_lowering)
def _reduce_all_rows(original: Any, context: Any, a: Any) -> Any:
    """JAX gives the last row as the attribute `high`. Without it, Pliant's call takes all rows."""
    (aval,) = context.avals_in
    if not has_size(aval.shape[-1:]):
        return original(context, a)
    target = lapack.prepare_lapack_call("gehrd_ffi", aval.dtype)
    avals = [*context.avals_out, core.ShapedArray(aval.shape[:-2], np.int32)]
    rule = linalg._linalg_ffi_lowering(target, avals_out=avals, operand_output_aliases={0: 0})
    # The status is dropped, as this routine only fails for an illegal argument.
    return rule(context, a, low=np.int32(1))[:2]
