"""The primitive that calls a Pliant program from JAX. Each of its rules derives another program."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import config, core, debugging, mesh
from jax._src.interpreters import ad, batching, mlir

from pliant import _native
from pliant._jax.tracing import jaxprs
from pliant._jax.tracing.expressions import is_symbolic
from pliant._jax.tracing.session import current, is_tracing

Callee = Any  # of `pliant._nesting`

_TARGET = "pliant_call"
_GRADIENT = "the derivative of a `pliant.jit` function"

outside_transformations = core.eval_context


def must_inline(leaves: Sequence[Any]) -> bool:
    """Whether the function has to become part of the trace around its call."""
    types: list[Any] = [leaf.aval for leaf in leaves if isinstance(leaf, core.Tracer)]
    return (
        is_tracing()
        or bool(core.get_axis_env().axis_names())
        or not mesh.get_abstract_mesh().empty
        or config.disable_jit.value
        or not all(isinstance(aval, core.ShapedArray) for aval in types)
        or any(is_symbolic(size) for aval in types for size in aval.shape)
    )


_call_p = core.Primitive(_TARGET)
_call_p.multiple_results = True


def call(callee: Callee, args: Sequence[Any], types: Sequence[Any] | None = None) -> list[Any]:
    """With the `types` of the results, a call that is only transformed further compiles nothing."""
    return list(_call_p.bind(*args, callee=callee, types=None if types is None else tuple(types)))


def _types_of(values: Sequence[Any]) -> list[Any]:
    return [x.aval if ad.is_undefined_primal(x) else jax.typeof(x) for x in values]


def _apply(callee: Callee, *args: Any, is_repeat: bool = False) -> list[Any]:
    """Within the trace of a derived function."""
    jaxpr = callee.stage(_types_of(args)).jaxpr
    return jaxprs.run(jaxprs.repeatable(jaxpr, _GRADIENT) if is_repeat else jaxpr, *args)


@contextlib.contextmanager
def _kept_valid(tracers: Sequence[Any]) -> Iterator[None]:
    """A transpose is traced after their trace has ended, and needs only their types."""
    ended = {tracer._trace for tracer in tracers if not tracer._trace.is_valid()}
    for trace in ended:
        trace._invalidated = False
    try:
        yield
    finally:
        for trace in ended:
            trace.invalidate()


def with_captured(callee: Callee, tracers: Sequence[Any]) -> Callable[..., Any]:
    """The function, with these values from its closure as further arguments."""

    def function(*args: Any) -> Any:
        own, captured = args[: -len(tracers)], args[-len(tracers) :]
        by_id = dict(zip(map(id, tracers), captured, strict=True))
        with _kept_valid(tracers):
            traced = callee.stage(_types_of(own))
        consts = [by_id.get(id(const), const) for const in traced._consts]
        return traced.out_tree.unflatten(jaxprs.run(traced.jaxpr, *consts, *own))

    return function


def _abstract(*given: Any, callee: Callee, types: Any) -> tuple[Sequence[Any], set[Any]]:
    if types is not None:
        return types, set()
    has_effects = callee.version_for(given).outcome.compiled.has_effects
    return callee.result_types(given), {debugging.debug_effect} if has_effects else set()


@functools.cache
def _register() -> None:
    jax.ffi.register_ffi_target(_TARGET, _native.xla_call_handler(), platform="cpu")


def _lower(context: Any, *args: Any, callee: Callee, types: Any) -> Any:
    _register()
    version = callee.version_for(context.avals_in)
    context.module_context.add_keepalive(version)
    rule = jax.ffi.ffi_lowering(_TARGET, has_side_effect=version.outcome.compiled.has_effects)
    return rule(context, *args, id=np.int64(version.executable._program.offer_to_xla()))


def _jvp(primals: Any, tangents: Any, *, callee: Callee, types: Any) -> tuple[Any, Any]:
    results = call(callee, primals, types)
    count, given = len(primals), _types_of(primals)
    varied = tuple(place for place, tangent in enumerate(tangents) if not jaxprs.is_zero(tangent))
    inexact = [place for place, aval in enumerate(_types_of(results)) if jaxprs.is_inexact(aval)]

    def derivative(*args: Any) -> list[Any]:
        def part(*values: Any) -> list[Any]:
            outputs = _apply(callee, *jaxprs.replaced(args[:count], varied, values), is_repeat=True)
            return [outputs[place] for place in inexact]

        return list(jax.jvp(part, tuple(args[place] for place in varied), args[count:])[1])

    def labels() -> Any:
        own = callee.labels(given)
        return (*own, *(own[place] for place in varied))

    tangent_types = [aval.to_tangent_aval() for aval in _types_of(results)]
    changes = call(
        callee.derive(("jvp", varied, *inexact), "the derivative", derivative, labels),
        [*primals, *(tangents[place] for place in varied)],
        [tangent_types[place] for place in inexact],
    )
    return results, jaxprs.replaced(list(map(ad.Zero, tangent_types)), inexact, changes)


def _transpose(cotangents: Any, *args: Any, callee: Callee, types: Any) -> list[Any]:
    count = len(args)
    linear = tuple(place for place, arg in enumerate(args) if ad.is_undefined_primal(arg))
    used = tuple(place for place, value in enumerate(cotangents) if not jaxprs.is_zero(value))
    if not used:
        return [None] * count

    def backward(*values: Any) -> list[Any]:
        def part(*inputs: Any) -> list[Any]:
            outputs = _apply(callee, *jaxprs.replaced(values[:count], linear, inputs))
            return [_fit(outputs[place], x) for place, x in zip(used, values[count:], strict=True)]

        inputs = [values[place] for place in linear]
        return list(jax.linear_transpose(part, *inputs)(list(values[count:])))

    def labels() -> Any:
        own = callee.labels(_types_of(args))
        varies = any(label for row in own for label in row)
        shapes = (jnp.shape(cotangents[place]) for place in used)
        return (*own, *(tuple(f"as {n}" if varies else None for n in shape) for shape in shapes))

    # The arguments that it is linear in are only there for their sizes.
    filled = jaxprs.replaced(args, linear, (ad.zeros_like_aval(args[i].aval) for i in linear))
    gradients = call(
        callee.derive(("transpose", linear, used), "the transpose", backward, labels),
        [*filled, *(cotangents[place] for place in used)],
        [args[place].aval.to_ct_aval() for place in linear],
    )
    return jaxprs.replaced([None] * count, linear, gradients)


def _fit(output: Any, cotangent: Any) -> Any:
    """Their sizes are equal, but may be spelt differently."""
    for ours, theirs in zip(output.shape, cotangent.shape, strict=True):
        current().try_to_equate(ours, theirs)
    return jnp.reshape(output, cotangent.shape)


def _batch(args: Any, dims: Any, *, callee: Callee, types: Any) -> tuple[Any, Any]:
    def labels() -> Any:
        members = [
            aval if dim is None else core.mapped_aval(aval.shape[dim], dim, aval)
            for aval, dim in zip(_types_of(args), dims, strict=True)
        ]
        own = callee.labels(members)
        return tuple(
            row if dim is None else (*row[:dim], "the batch", *row[dim:])
            for row, dim in zip(own, dims, strict=True)
        )

    function = jax.vmap(functools.partial(_apply, callee), tuple(dims))
    size = next(x.shape[dim] for x, dim in zip(args, dims, strict=True) if dim is not None)
    results = call(
        callee.derive(("vmap", *dims), "a batch", function, labels),
        args,
        None if types is None else [core.unmapped_aval(size, 0, aval) for aval in types],
    )
    return results, [0] * len(results)


_call_p.def_impl(lambda *args, callee, types: callee.run(args))
_call_p.def_effectful_abstract_eval(_abstract)
mlir.register_lowering(_call_p, _lower, cacheable=False)
ad.primitive_jvps[_call_p] = _jvp
ad.primitive_transposes[_call_p] = _transpose
batching.primitive_batchers[_call_p] = _batch
