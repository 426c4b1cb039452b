"""One trace of a Python function, and the program that is compiled from it.

A trace runs in a `Session`, which collects its guards, such as `n >= 4` for an `if n >= 4`. The
program requires each guard, so that it refuses a call for which the trace is not valid.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import jax
from jax.tree_util import PyTreeDef

from pliant import _native
from pliant._calls.interface import Interface, leaf_paths
from pliant._jax import staging
from pliant._jax.arrays import Aval, extended_dtype_of
from pliant._jax.lowering.modules import Module, lower
from pliant._jax.tracing import (
    Guard,
    Jaxpr,
    RetryHints,
    Session,
    depends_on_data,
    evaluate,
    has_outer_effects,
    leaks,
)
from pliant._jax.transformations.replaying import resume
from pliant._tracing.shapes import Signature

_AT_LEAST_ONE = "JAX's tracing, which takes every symbolic size to be at least 1"

_count_lock = threading.Lock()
_count = 0

Compiled = tuple[_native.Executable, Interface]
# Traces a function for arguments that are avals. It must keep those that go unused.
Stage = Callable[..., jax.stages.Traced]


def trace_count() -> int:
    return _count


@dataclass(frozen=True, eq=False)
class Trace:
    """The outcome of one run of the Python function. All programs for its sizes come from it."""

    staged: jax.stages.Traced
    signature: Signature
    session: Session  # It has ended, and has the guards.

    @property
    def guards(self) -> tuple[Guard, ...]:
        return tuple(self.session.guards.values())

    def sizes_for(self, given: Sequence[Aval]) -> dict[str, int] | None:
        """Returns the value of each symbol, if the trace is valid for arrays of these types."""
        if not self.signature.has_kinds_of(given):
            return None
        try:
            sizes = self.signature.solve(given)
        except ValueError:
            return None
        return sizes if all(sizes.values()) and hold(self.guards, sizes) else None

    def lower(self, session: Session) -> Module:
        """Lowers in a new session, without running the function again."""
        resume(session, self.session)
        with session.running():
            return lower(self.staged)


def result_types(jaxpr: Jaxpr, sizes: Mapping[str, int]) -> list[jax.ShapeDtypeStruct]:
    """The types of the results at these sizes, with -1 for a size that depends on data."""
    return [
        jax.ShapeDtypeStruct(
            [-1 if depends_on_data(n) else evaluate(n, sizes) for n in aval.shape],
            aval.dtype,
            weak_type=aval.weak_type,
        )
        for aval in jaxpr.out_avals
    ]


def hold(guards: Iterable[Guard], sizes: Mapping[str, int]) -> bool:
    """Skips the guards on data, which only the running program can check."""
    return all(guard.is_on_data or guard.holds(sizes) for guard in guards)


def requirements_of(
    nonzero: Iterable[str], guards: Iterable[Guard]
) -> Iterator[tuple[_native.Constraint, str]]:
    """Yields the constraints that a program must check, each with its origin for the error."""
    for symbol in sorted(nonzero):
        yield _native.Constraint(f"{symbol} >= 1"), _AT_LEAST_ONE
    for guard in guards:
        yield _native.Constraint(guard.constraint()), guard.origin()


@dataclass(frozen=True)
class Function:
    """A function to compile, whatever the types of its arguments.

    The methods that take a session return None if the trace is void, as it is after a pin.
    """

    name: str
    make_stage: Callable[[], Stage]  # Only the stage keeps the user's function alive.
    tree: PyTreeDef  # of `(args, kwargs)`
    options: _native.Options
    # A pinned size is likely to have another value soon, so these let that program reuse kernels.
    pinned_options: _native.Options

    def options_for(self, hints: RetryHints) -> _native.Options:
        return self.pinned_options if hints.has_pins else self.options

    def trace(self, session: Session, signature: Signature) -> Trace | None:
        with session.running():
            return self._trace(session, signature)

    def trace_and_compile(
        self, session: Session, signature: Signature
    ) -> tuple[Trace, Compiled] | None:
        with session.running():
            if (trace := self._trace(session, signature)) is None:
                return None
            module = lower(trace.staged)  # Lowering too may add guards and pins.
        return None if session.is_void else (trace, self.compile_lowered(trace, module, session))

    def compile_trace(self, session: Session, trace: Trace) -> Compiled | None:
        """Compiles an earlier trace, without running the function again."""
        module = trace.lower(session)
        return None if session.is_void else self.compile_lowered(trace, module, session)

    def compile_plainly(self, signature: Signature, platform: str) -> Compiled:
        """Traces with JAX's own symbolic sizes, and so without a session."""
        staged = self._stage(self.make_stage(), signature.avals)
        module = lower(staged, platform)
        return self.compile_module(staged, module, signature, signature.symbols(), (), RetryHints())

    def compile_module(
        self,
        staged: jax.stages.Traced,
        module: Module,
        signature: Signature,
        nonzero: Iterable[str],
        guards: Iterable[Guard],
        hints: RetryHints,
    ) -> Compiled:
        """The program refuses a call that breaks a guard, or has 0 for a symbol in `nonzero`."""
        declarations = signature.declare(self.name)
        for constraint, origin in requirements_of(nonzero, guards):
            declarations.require(constraint, origin)
        declarations.can_run_again = not (
            has_outer_effects(staged.jaxpr) or staging.donates(staged)
        )
        program = module.compile(declarations, self.options_for(hints), self.name)
        return program, self.interface(staged, module)

    def interface(self, staged: jax.stages.Traced, module: Module) -> Interface:
        results = staged.jaxpr.out_avals
        return Interface(
            leaf_paths(*self.tree.unflatten(range(self.tree.num_leaves))),
            staged.out_tree,
            tuple(aval.weak_type for aval in results),
            tuple(map(extended_dtype_of, results)),
            module.callbacks,
            self.tree,
        )

    def _trace(self, session: Session, signature: Signature) -> Trace | None:
        stage, avals = self.make_stage(), signature.avals_in(session.scope)
        with leaks.watching(session, stage, self.tree):
            staged = self._stage(stage, avals)
        leaks.pin_sizes_in_structure(session, staged.out_tree)
        return None if session.is_void else Trace(staged, signature, session)

    def _stage(self, stage: Stage, avals: Sequence[Aval]) -> jax.stages.Traced:
        global _count
        if self.options.drop_donated_results:
            raise ValueError(
                "the option drop_donated_results is for modules: "
                f"{self.name} must give all its results"
            )
        with _count_lock:
            _count += 1
        args, kwargs = self.tree.unflatten(avals)
        # JAX would drop the donations while it looks for NaNs, but the trace outlives that setting.
        with jax.disable_jit(False), jax.debug_nans(False):
            staged = stage(*args, **kwargs)
        staging.check_closure(staged)
        return staged

    def compile_lowered(self, trace: Trace, module: Module, session: Session) -> Compiled:
        signature, guards = trace.signature, session.guards.values()
        nonzero = () if session.scope.allows_zero else signature.symbols()
        hints = trace.session.hints
        return self.compile_module(trace.staged, module, signature, nonzero, guards, hints)
