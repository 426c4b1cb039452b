"""Lowers `lax.ragged_dot` and its gradients so that they cost what their rows cost.

JAX masks a copy of all rows for each group, and multiplies those. This rule writes the custom call
`pliant.ragged_dot`, which the compiler turns into a loop over the groups.
"""

from typing import Any

import jax.numpy as jnp
from jax import lax
from jax._src.interpreters import mlir
from jax._src.lax.lax import precision_attr, ragged_dot_general_p
from jax._src.lib.mlir.dialects import hlo

from pliant._jax.lowering.accuracy import comes_as_bytecode, usual_rule


def _axis_orders(avals: Any, numbers: Any) -> tuple[list[int], list[int]] | None:
    """Orders the operands as [rows, k] and [groups, k, n], or as [rows, k] and [rows, n]."""
    lhs, rhs, sizes = avals
    (lhs_summed, rhs_summed), (batch, _) = numbers.dot_dimension_numbers
    groups, (ragged,) = list(numbers.rhs_group_dimensions), numbers.lhs_ragged_dimensions
    is_plain = (lhs.ndim, sizes.ndim, len(lhs_summed), rhs.ndim - len(groups)) == (2, 1, 1, 2)
    if batch or not is_plain:
        return None
    leading = [*groups, *rhs_summed]
    return [ragged, 1 - ragged], leading + [axis for axis in range(rhs.ndim) if axis not in leading]


def _lower(context: Any, *operands: Any, **params: Any) -> Any:
    orders = _axis_orders(context.avals_in, params["ragged_dot_dimension_numbers"])
    has_algorithm = not isinstance(params["precision"], (tuple, type(None)))
    is_usual = orders is None or has_algorithm or params["group_offset"] is not None
    if is_usual or not comes_as_bytecode(context.module_context):
        return usual_rule(ragged_dot_general_p)(context, *operands, **params)

    def prepare(lhs: Any, rhs: Any, sizes: Any) -> list[Any]:
        """Rows beyond the last group give zeros, and groups end with the last row."""
        lhs, rhs = map(lax.transpose, (lhs, rhs), orders or ())
        ends = jnp.minimum(jnp.cumsum(jnp.maximum(sizes, 0).astype(int)), lhs.shape[0])
        starts = jnp.concatenate([jnp.zeros(1, ends.dtype), ends])[:-1]
        return [lhs, rhs, starts, ends - starts]

    prepared = mlir.lower_fun(prepare)(context.replace(avals_out=None), *operands)
    result = mlir.aval_to_ir_type(context.module_context, context.avals_out[0])
    call = hlo.CustomCallOp([result], list(prepared), "pliant.ragged_dot")
    call.attributes["precision_config"] = precision_attr(params["precision"])
    return call.results


RULES = {ragged_dot_general_p: _lower}
