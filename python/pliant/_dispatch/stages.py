"""The steps ahead of a call, as `jax.jit` has them: `f.trace(x).lower().compile()`.

The first two show the function at the sizes of `x`, since code that was written for JAX reads
numbers from them. They are JAX's own stages, except for the way on to the next step. The last is
Pliant's program. Only the first step runs the function, which may read other globals later.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import jax

from pliant._dispatch.versions import Versions
from pliant._executables.compiling import parse_options
from pliant._executables.executable import Executable
from pliant._jax.arrays import Aval, device_for_results, stored_shape
from pliant._jax.lowering.modules import Module
from pliant._jax.placement import Placement
from pliant._jax.staging import trace_context
from pliant._jax.tracing import Session
from pliant._tracing.function import Trace


class MemoryStats(NamedTuple):
    """The bytes of one call, under JAX's names. A figure that depends on data is None."""

    generated_code_size_in_bytes: int
    argument_size_in_bytes: int
    output_size_in_bytes: int | None
    alias_size_in_bytes: int
    temp_size_in_bytes: int | None
    peak_memory_in_bytes: int | None


class _Request(NamedTuple):
    """What the later steps need to know of the first."""

    versions: Versions
    given: Sequence[Aval]
    placement: Placement | None
    context: tuple[object, ...]  # JAX's settings
    general: Trace  # which a plain call would use
    sizes: Mapping[str, int]  # of its symbols
    fixed: Trace


def trace(versions: Versions, given: Sequence[Aval], placement: Placement | None) -> "Traced":
    general, sizes = versions.find_trace(given, {})
    fixed = versions.fixed_trace(given) if sizes else general
    return Traced(_Request(versions, given, placement, trace_context(), general, sizes, fixed))


class Traced(jax.stages.Traced):
    def __init__(self, request: _Request) -> None:
        self._request = request

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_request").fixed.staged, name)

    def lower(self, **options: Any) -> Any:
        """A lowering for named platforms is JAX's own, which `jax.export` asks for."""
        fixed = self._request.fixed
        if any(value is not None for value in options.values()):
            return fixed.staged.lower(**options)
        session = Session(fixed.signature.rules, {}, fixed.session.hints)
        return Lowered(self._request, fixed.lower(session), session)


class Lowered(jax.stages.Lowered):
    def __init__(self, request: _Request, module: Module, session: Session) -> None:
        self._request, self._module, self._session = request, module, session

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_module").lowered, name)

    def compile(self, compiler_options: Mapping[str, object] | None = None) -> "Compiled":  # type: ignore[override]
        """Gives the program of a plain call, or where that would differ, this module's."""
        versions, given, _, context, general, sizes, fixed = request = self._request
        is_as_traced = not compiler_options and trace_context() == context
        if is_as_traced and (version := versions.compiled_from(general, sizes, given)):
            return Compiled(version.executable, self._module.lowered, request)
        options = parse_options(compiler_options, versions.function.options)
        function = dataclasses.replace(versions.function, options=options, pinned_options=options)
        compiled = function.compile_lowered(fixed, self._module, self._session)
        return Compiled(Executable(*compiled), self._module.lowered, request)


class TracedForJax(jax.stages.Traced):
    """JAX's own trace, for a transformation or for `jax.export`. XLA would compile it."""

    def __init__(self, staged: jax.stages.Traced) -> None:
        self._staged = staged

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_staged"), name)

    def lower(self, **options: Any) -> Any:
        return _LoweredForJax(self._staged.lower(**options))


class _LoweredForJax(jax.stages.Lowered):
    def __init__(self, lowered: jax.stages.Lowered) -> None:
        self._lowered = lowered

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_lowered"), name)

    def compile(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            "a pliant.jit function that was lowered inside a transformation, or for JAX's symbolic "
            "shapes, cannot be compiled: lower it at the top level, and give symbols as `shapes`"
        )


class Compiled(Executable):
    """An Executable with the reports of `jax.stages.Compiled`, for the sizes that were lowered."""

    def __init__(
        self, executable: Executable, lowered: jax.stages.Lowered, request: _Request
    ) -> None:
        vars(self).update(vars(executable))
        self._shapes = [stored_shape(aval) for aval in request.given]
        self._placement = request.placement
        for name in ("args_info", "out_info", "in_tree", "out_tree", "in_avals", "donate_argnums"):
            setattr(self, name, getattr(lowered, name))
        place = jax.sharding.make_single_device_sharding(device_for_results())
        self.input_shardings = jax.tree.map(lambda _: place, lowered.args_info)
        self.output_shardings = jax.tree.map(lambda _: place, lowered.out_info)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._placement is None:
            return super().__call__(*args, **kwargs)
        return self._placement.call(super().__call__, *args, **kwargs)

    def as_text(self) -> str:
        return self._program.explain()

    def cost_analysis(self) -> dict[str, float]:
        """Leaves out a figure that depends on data."""
        figures = self._program.figures(self._shapes)
        names = ("flops", "transcendentals", "bytes accessed")
        return {name: float(figures[name]) for name in names if name in figures}

    def memory_analysis(self) -> MemoryStats:
        figures: Any = self._program.figures(self._shapes)
        names = ("code", "arguments", "results", "aliased", "arena", "total")
        return MemoryStats(*map(figures.get, names))
