"""Rules for the primitives that would lose accuracy on their way to the compiler.

JAX writes `logistic`, `exp2` and the complex `sin` and `cos` as formulas of other ops, for which a
tolerance is dropped or bounds only one step. These rules write one op that carries it, so that the
compiler can meet it or refuse it. So `lax.logistic(x, accuracy=lax.Tolerance(ulps=1))` becomes one
`stablehlo.logistic`, and not `1 / (1 + exp(-x))`.

As jaxlib converts a module to bytecode, it expands the complex `sqrt`, `log`, `log1p` and `exp` to
as many as 100 real ops, which go wrong where denormals are flushed. These rules hide them from it
in custom calls such as `pliant.sqrt`, so that they get Pliant's own formulas.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax
from jax._src.interpreters import mlir
from jax._src.lax.lax import accuracy_attr
from jax._src.lib.mlir.dialects import hlo
from jax.extend.core import Primitive


def _exp2(x: Any, *, result_accuracy: Any) -> Any:
    """JAX 0.10.2 has no such op."""
    call = hlo.CustomCallOp([x.type], [x], "pliant.exp2")
    call.attributes["result_accuracy"] = result_accuracy
    return call.result


def _lower(primitive: Primitive, op: Callable[..., Any], context: Any, x: Any, **rest: Any) -> Any:
    if _asks_for_accuracy(rest):
        return [op(x, result_accuracy=accuracy_attr(rest["accuracy"]))]
    return usual_rule(primitive)(context, x, **rest)


def _lower_complex(primitive: Primitive, context: Any, x: Any, **rest: Any) -> Any:
    is_complex = np.dtype(context.avals_in[0].dtype).kind == "c"
    if is_complex and not _asks_for_accuracy(rest) and comes_as_bytecode(context.module_context):
        return hlo.CustomCallOp([x.type], [x], f"pliant.{primitive.name}").results
    return usual_rule(primitive)(context, x, **rest)


def _asks_for_accuracy(parameters: dict[str, Any]) -> bool:
    return parameters.get("accuracy") not in (None, lax.AccuracyMode.DEFAULT)


def comes_as_bytecode(module: Any) -> bool:
    """An exported module may go to any compiler, and one for several devices comes as text."""
    axes = module.axis_context
    devices = axes.mesh.size if hasattr(axes, "mesh") else axes.num_devices
    return devices == 1 and not module.lowering_parameters.for_export


def usual_rule(primitive: Primitive) -> Any:
    entry = mlir._platform_specific_lowerings["cpu"].get(primitive) or mlir._lowerings[primitive]
    return entry.rule


_OPS: dict[Primitive, Callable[..., Any]] = {
    lax.cos_p: hlo.cosine,
    lax.exp2_p: _exp2,
    lax.logistic_p: hlo.logistic,
    lax.sin_p: hlo.sine,
}
RULES = {primitive: functools.partial(_lower, primitive, op) for primitive, op in _OPS.items()}
RULES |= {
    primitive: functools.partial(_lower_complex, primitive)
    for primitive in (lax.exp_p, lax.log_p, lax.log1p_p, lax.sqrt_p)
}
