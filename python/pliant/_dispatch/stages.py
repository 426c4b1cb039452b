"""The steps ahead of a call, as `jax.jit` has them: `f.trace(x).lower().compile()`.

The first two show the function at the sizes of `x`, since code that was written for JAX reads
numbers from them. They are JAX's own stages, except for the way on to the next step. The last is
Pliant's program, which also takes every other size that its symbols allow.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax

from pliant._executables.executable import Executable
from pliant._jax.arrays import Aval, stored_shape
from pliant._jax.placement import Placement
from pliant._jax.tracing import Session
from pliant._tracing.function import Trace

# Compiles the function with these options beside its own.
Compiler = Callable[[Mapping[str, object]], Executable]


class MemoryStats(NamedTuple):
    """The bytes of one call, under JAX's names. A figure that depends on data is None."""

    generated_code_size_in_bytes: int
    argument_size_in_bytes: int
    output_size_in_bytes: int | None
    alias_size_in_bytes: int
    temp_size_in_bytes: int | None
    peak_memory_in_bytes: int | None


class Request(NamedTuple):
    """What the last step needs to know of the first."""

    compiler: Compiler
    given: Sequence[Aval]
    placement: Placement | None


class Traced(jax.stages.Traced):
    def __init__(self, trace: Trace, request: Request) -> None:
        self._trace, self._request = trace, request

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_trace").staged, name)

    def lower(self, **options: Any) -> Any:
        """A lowering for named platforms is JAX's own, which `jax.export` asks for."""
        if any(value is not None for value in options.values()):
            return self._trace.staged.lower(**options)
        session = Session(self._trace.signature.rules, {}, self._trace.session.hints)
        return Lowered(self._trace.lower(session).lowered, self._request)


class Lowered(jax.stages.Lowered):
    def __init__(self, lowered: jax.stages.Lowered, request: Request) -> None:
        self._lowered, self._request = lowered, request

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_lowered"), name)

    def compile(self, compiler_options: Mapping[str, object] | None = None) -> "Compiled":  # type: ignore[override]
        return Compiled(
            self._request.compiler(compiler_options or {}), self._lowered, self._request
        )


class Compiled(Executable):
    """An Executable with the reports of `jax.stages.Compiled`, for the sizes that were lowered."""

    def __init__(
        self, executable: Executable, lowered: jax.stages.Lowered, request: Request
    ) -> None:
        vars(self).update(vars(executable))
        self._shapes = [stored_shape(aval) for aval in request.given]
        self._placement = request.placement
        self.args_info, self.out_info = lowered.args_info, lowered.out_info
        self.in_tree, self.out_tree = lowered.in_tree, lowered.out_tree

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
