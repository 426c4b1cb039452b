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
from pliant._jax.tracing import Guard, Session, has_outer_effects, leaks
from pliant._jax.transformations.replaying import resume
from pliant._tracing.shapes import Signature

_AT_LEAST_ONE = "JAX's tracing, which takes every symbolic size to be at least 1"

_count_lock = threading.Lock()
_count = 0

Compiled = tuple[_native.Executable, Interface]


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
    stage: Callable[..., jax.stages.Traced]  # It must keep the arguments that go unused.
    tree: PyTreeDef  # of `(args, kwargs)`
    options: _native.Options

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
        return None if session.is_void else (trace, self._compile(trace, module, session))

    def compile_trace(self, session: Session, trace: Trace) -> Compiled | None:
        """Compiles an earlier trace, without running the function again."""
        module = self.lower_again(session, trace)
        return None if session.is_void else self._compile(trace, module, session)

    def lower_again(self, session: Session, trace: Trace) -> Module:
        resume(session, trace.session)
        with session.running():
            return lower(trace.staged)

    def compile_plainly(self, signature: Signature, platform: str) -> Compiled:
        """Traces with JAX's own symbolic sizes, and so without a session."""
        staged = self._stage(signature.avals)
        return self.compile_module(staged, lower(staged, platform), signature, signature.symbols())

    def compile_module(
        self,
        staged: jax.stages.Traced,
        module: Module,
        signature: Signature,
        nonzero: Iterable[str],
        guards: Iterable[Guard] = (),
    ) -> Compiled:
        """The program refuses a call that breaks a guard, or has 0 for a symbol in `nonzero`."""
        declarations = signature.declare(self.name)
        for constraint, origin in requirements_of(nonzero, guards):
            declarations.require(constraint, origin)
        declarations.can_run_again = not (
            has_outer_effects(staged.jaxpr) or staging.donates(staged)
        )
        program = module.compile(declarations, self.options, self.name)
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
        avals = signature.avals_in(session.scope)
        with leaks.watching(session, self.stage, self.tree):
            staged = self._stage(avals)
        leaks.pin_sizes_in_structure(session, staged.out_tree)
        return None if session.is_void else Trace(staged, signature, session)

    def _stage(self, avals: Sequence[Aval]) -> jax.stages.Traced:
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
            staged = self.stage(*args, **kwargs)
        staging.check_closure(staged)
        return staged

    def _compile(self, trace: Trace, module: Module, session: Session) -> Compiled:
        signature, guards = trace.signature, session.guards.values()
        nonzero = () if session.scope.allows_zero else signature.symbols()
        return self.compile_module(trace.staged, module, signature, nonzero, guards)
