"""The primitive through which JAX calls a Pliant program.

Each rule for a transformation derives further jaxprs and binds the primitive again with them. Under
`jax.jit` the primitive lowers to an FFI call, so that XLA runs the program that Pliant compiled:

    stablehlo.custom_call @pliant_call(%x) {id = 7}
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax._src import checkify, config, core, effects, mesh
from jax._src.interpreters import ad, batching, mlir
from jax._src.interpreters import partial_eval as pe

from pliant import _native
from pliant._jax.tracing import Defines, Uses, depends_on_data, evaluate, is_symbolic, jaxprs
from pliant._jax.transformations import checks, derivatives
from pliant._jax.transformations.packed_types import pack, unpack, unpacked_type
from pliant._jax.transformations.replaying import with_sizes

Callee = Any  # It is a `pliant._dispatch.nesting.Callee`, from a layer above.

_TARGET = "pliant_call"
# These effects end inside the program, so JAX is not told of them.
_INNER_EFFECTS = (Defines, Uses, core.InternalMutableArrayEffect)

outside_transformations = core.eval_context


def must_inline(leaves: Sequence[Any]) -> bool:
    """Whether the function has to become part of a trace of plain JAX's around its call."""
    types: list[Any] = [leaf.aval for leaf in leaves if isinstance(leaf, core.Tracer)]
    return (
        bool(core.get_axis_env().axis_names())
        or not mesh.get_abstract_mesh().empty
        or config.disable_jit.value
        or not all(isinstance(aval, core.ShapedArray) for aval in types)
        or any(is_symbolic(size) for aval in types for size in aval.shape)
    )


_call_p = core.Primitive(_TARGET)
_call_p.multiple_results = True


def call(callee: Callee, args: Sequence[Any], types: Sequence[Any] = ()) -> list[Any]:
    """`types` are those of the first results. JAX must be told them where data decides a size."""
    return list(_call_p.bind(*args, callee=callee, types=tuple(types)))


def _abstract(*_: Any, callee: Callee, types: Any) -> tuple[Sequence[Any], set[Any]]:
    others = callee.jaxpr.out_avals[len(types) :]
    if depends_on_data(*(size for aval in others for size in aval.shape)):
        raise TypeError(
            f"a result of {callee.name} has a size that depends on data, which `jax.jit` and "
            "JAX's control flow cannot hold: use `pliant.jit` for the outer function too"
        )
    shapes = (tuple(evaluate(size, callee.sizes) for size in aval.shape) for aval in others)
    results = [aval.update(shape=shape) for aval, shape in zip(others, shapes, strict=True)]
    return [*types, *results], _outer_effects(callee)


def _outer_effects(callee: Callee) -> set[Any]:
    """The call has the function's own effects, so that JAX applies its rules for each kind."""
    own = (effect for effect in callee.jaxpr.effects if not isinstance(effect, _INNER_EFFECTS))
    return {with_sizes(effect, callee.sizes) for effect in own}


@functools.cache
def _register() -> None:
    for platform, device in (("cpu", "cpu"), ("CUDA", "cuda")):
        jax.ffi.register_ffi_target(_TARGET, _native.xla_call_handler(device), platform=platform)


def _lower(context: Any, *args: Any, callee: Callee, types: Any) -> Any:
    """A token for each ordered effect passes through the call, as through a callback of JAX's."""
    _register()
    number, executable, sizes = callee.offer_to_xla(context.avals_in)
    context.module_context.add_keepalive(executable)
    outer = _outer_effects(callee)
    ordered = list(effects.ordered_effects.filter_in(outer))
    tokens = [core.abstract_token] * len(ordered)
    with_tokens = dataclasses.replace(
        context,
        avals_in=[*tokens, *map(unpacked_type, context.avals_in), *map(jax.typeof, sizes)],
        avals_out=[*tokens, *map(unpacked_type, context.avals_out)],
    )
    results = jax.ffi.ffi_lowering(_TARGET, has_side_effect=bool(outer))(
        with_tokens,
        *(context.tokens_in.get(effect) for effect in ordered),
        *map(unpack, args, context.avals_in),
        *map(mlir.ir_constant, sizes),
        id=np.int64(number),
    )
    results = list(results)
    if ordered:
        passed = mlir.TokenSet(dict(zip(ordered, results, strict=False)))
        context.set_tokens_out(context.tokens_in.update_tokens(passed))
    return [*map(pack, results[len(ordered) :], context.avals_out)]


def _jvp(primals: Any, tangents: Any, *, callee: Callee, types: Any) -> Any:
    is_varied = tuple(not jaxprs.is_zero(tangent) for tangent in tangents)
    varied = [tangent for tangent in tangents if not jaxprs.is_zero(tangent)]
    count = len(callee.jaxpr.out_avals)

    def run(parts: Sequence[Callee], layout: derivatives.Linearization) -> tuple[Any, Any]:
        places = [place for place in range(count) if layout.has_tangent[place]]
        if layout.residuals is None:
            outputs = call(parts[0].as_joint(), [*primals, *varied], types)
        else:
            outputs = call(parts[0], primals, types)
        results = outputs[:count]
        zeros = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
        if layout.residuals is None:
            return results, jaxprs.replaced(zeros, places, outputs[count:])
        residuals = [(*primals, *outputs)[place] for place in layout.residuals]
        changes = call(parts[1], [*residuals, *varied], [zeros[place].aval for place in places])
        return results, jaxprs.replaced(zeros, places, changes)

    return callee.derive("the derivative", run, derivatives.linearized, is_varied)


def _evaluate_partly(trace: Any, *tracers: Any, callee: Callee, types: Any) -> Any:
    if callee.is_joint and not all(tracer.is_known() for tracer in tracers):
        raise NotImplementedError(
            f"{callee.name} runs a `while_loop` twice in reverse mode, so the loop cannot call "
            "`io_callback` or `rng_uniform`: call it outside the loop, or use `lax.scan`"
        )
    return trace.default_process_primitive(_call_p, tracers, {"callee": callee, "types": types})


def _transpose(cotangents: Any, *args: Any, callee: Callee, types: Any) -> Any:
    is_linear = tuple(map(ad.is_undefined_primal, args))
    is_used = tuple(not jaxprs.is_zero(cotangent) for cotangent in cotangents)
    if not any(is_used):
        return [None] * len(args)
    linear = [place for place, flag in enumerate(is_linear) if flag]
    used = [place for place, flag in enumerate(is_used) if flag]
    data_sizes = [
        size
        for place in used
        for size, traced in zip(
            np.shape(cotangents[place]), callee.jaxpr.out_avals[place].shape, strict=True
        )
        if depends_on_data(traced)
    ]

    def run(parts: Sequence[Callee], _: None) -> list[Any]:
        known = [arg for arg in args if not ad.is_undefined_primal(arg)]
        gradients = call(parts[0], [*known, *(cotangents[place] for place in used)])
        return jaxprs.replaced([None] * len(args), linear, gradients)

    return callee.derive(
        "the transpose", run, derivatives.transposed, is_linear, is_used, size=data_sizes
    )


def _batch(args: Any, dims: Any, *, callee: Callee, types: Any) -> Any:
    size = next(x.shape[dim] for x, dim in zip(args, dims, strict=True) if dim is not None)

    def run(parts: Sequence[Callee], axes: Sequence[int | None]) -> tuple[Any, Any]:
        known = [core.unmapped_aval(size, *pair) for pair in zip(axes, types, strict=False)]
        return call(parts[0], args, known), axes

    return callee.derive("a batch", run, derivatives.batched, tuple(dims), batch=[size])


def _check(*operands: Any, callee: Callee, types: Any) -> Any:
    """The arguments come after JAX's state, which ends with the kinds of error to look for."""
    start, count = len(operands) - len(callee.jaxpr.in_avals), len(callee.jaxpr.out_avals)
    state, args = operands[:start], operands[start:]

    def run(parts: Sequence[Callee], tree: Any) -> tuple[Any, list[Any]]:
        outputs = call(parts[0], args, types)
        error, _ = checkify.error_checks[checkify.check_p](
            *state, *outputs[count:], err_tree=with_sizes(tree, callee.sizes), debug=False
        )
        return error, outputs[:count]

    return callee.derive("the checks", run, checks.checked, frozenset(state[-1]))


_call_p.def_impl(lambda *args, callee, types: callee.run(args))
_call_p.def_effectful_abstract_eval(_abstract)
mlir.register_lowering(_call_p, _lower, cacheable=False)
ad.primitive_jvps[_call_p] = _jvp
pe.custom_partial_eval_rules[_call_p] = _evaluate_partly
ad.primitive_transposes[_call_p] = _transpose
batching.primitive_batchers[_call_p] = _batch
checkify.error_checks[_call_p] = _check
