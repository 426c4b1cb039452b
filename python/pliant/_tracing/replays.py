"""Derives further jaxprs from a kept one, and compiles them, without running Python again.

The Python function of `pliant.jit` runs once. When JAX asks for its derivative, transpose or batch,
the jaxpr of that run is replayed in a new session with the same symbols. Like a trace, a replay may
add guards and pins, and is retried if it fails.

For `jax.grad` of `x.sum()` with `x: f32[n]`, one replay derives the linear jaxpr and another its
transpose, from `f32[]` to `f32[n]`. No argument of that has the size `n`, so its program takes a
further, empty one of `bool[0, n]`.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from pliant._jax.arrays import Aval
from pliant._jax.lowering.modules import lower
from pliant._jax.tracing import Dim, Guard, Jaxpr, Session, jaxprs, leaks, symbol, text_of
from pliant._jax.transformations.replaying import replace_symbols, resume, with_sizes
from pliant._tracing.function import Compiled, Function, Trace
from pliant._tracing.guesses import Answers
from pliant._tracing.retries import Assumptions, Attempts
from pliant._tracing.shapes import Signature

Sizes = Mapping[str, int]
# Takes a jaxpr, and returns the derived ones with a layout that tells its caller how to use them.
Transform = Callable[..., tuple[Sequence[Jaxpr], Any]]


@dataclass(frozen=True, eq=False)
class KeptJaxpr:
    """A jaxpr, with the ended session that its symbols and guards are from."""

    name: str
    jaxpr: Jaxpr
    session: Session
    # This has a vector for each symbol, named after it. Its size is that symbol, or whatever an
    # attempt has put in the symbol's place.
    symbols: Signature
    is_strict: bool

    @staticmethod
    def of(name: str, trace: Trace, is_strict: bool) -> "KeptJaxpr":
        bare = dataclasses.replace(trace.signature, names=(), avals=())
        symbols = _with_symbols(bare, sorted(trace.signature.symbols()))
        return KeptJaxpr(name, trace.staged.jaxpr, trace.session, symbols, is_strict)

    def at(self, sizes: Sizes) -> "KeptJaxpr":
        """Returns a copy whose replays have numbers for all symbols."""
        return dataclasses.replace(self, symbols=self.symbols.substitute(sizes))

    def derive(
        self,
        name: str,
        transform: Transform,
        new_sizes: Sequence[int | str],
        sizes: Sizes,
        answers: Answers,
    ) -> tuple[tuple[list["KeptJaxpr"], Any], Assumptions]:
        """Calls `transform` with the jaxpr and `new_sizes`, where a string names a new symbol."""

        def job(session: Session, symbols: Signature) -> tuple[list[KeptJaxpr], Any] | None:
            with self._replay(session, symbols) as (jaxpr, replacements):
                dims = [symbol(size) if isinstance(size, str) else size for size in new_sizes]
                derived, layout = transform(jaxpr, *with_sizes(dims, replacements))
            kept = [KeptJaxpr(name, jaxpr, session, symbols, self.is_strict) for jaxpr in derived]
            return None if session.is_void else (kept, layout)

        symbols = _with_symbols(self.symbols, [x for x in new_sizes if isinstance(x, str)])
        return self._attempts(name, symbols, sizes, answers).run(job, self.is_strict)

    def compile(
        self, sizes: Sizes, answers: Answers, original: Function
    ) -> tuple[tuple[Compiled, list[str]], Assumptions]:
        """Also returns the symbols that are not a size of any argument of the jaxpr.

        The program learns each of these from a further argument, which `size_argument` makes.
        """

        def job(session: Session, symbols: Signature) -> tuple[Compiled, list[str]] | None:
            with self._replay(session, symbols) as (jaxpr, _):
                count = len(jaxpr.in_avals)
                seen = {text_of(size) for aval in jaxpr.in_avals for size in aval.shape}
                extra = [name for name in symbols.names if name not in seen]
                avals = (*jaxpr.in_avals, *(Aval((0, symbol(x)), np.bool_) for x in extra))
                jitted = jax.jit(lambda *args: jaxprs.run(jaxpr, *args[:count]), keep_unused=True)
                staged = jitted.trace(*avals)
                module = lower(staged)
            if session.is_void:
                return None
            names = tuple(f"args[{place}]" for place in range(len(avals)))
            tree = jax.tree.structure((names, {}))
            function = dataclasses.replace(original, name=self.name, tree=tree)
            signature = Signature(names, avals, symbols.constraints)
            compiled = function.compile_module(
                staged, module, signature, symbols.names, session.guards.values(), session.hints
            )
            return compiled, extra

        return self._attempts(self.name, self.symbols, sizes, answers).run(job, self.is_strict)

    def added_guards(self, assumptions: Assumptions) -> tuple[Guard, ...]:
        """Returns the guards that a replay has beyond those of this jaxpr."""
        return tuple(x for x in assumptions.guards if x.question not in self.session.guards)

    def _attempts(self, name: str, symbols: Signature, sizes: Sizes, answers: Answers) -> Attempts:
        hints = dataclasses.replace(self.session.hints, answers=tuple(answers.items()))
        return Attempts(name, symbols, sizes, hints)

    @contextlib.contextmanager
    def _replay(
        self, session: Session, symbols: Signature
    ) -> Iterator[tuple[Jaxpr, dict[str, Dim]]]:
        """Runs the session. Yields the jaxpr without the symbols that earlier attempts gave up."""
        resume(session, self.session)
        free = symbols.symbols()
        with session.running(), jax.disable_jit(False):
            vectors = zip(symbols.names, symbols.avals_in(session.scope), strict=True)
            replacements = {name: aval.shape[0] for name, aval in vectors if name not in free}
            replace_symbols(replacements)
            try:
                with leaks.watching(session, None):  # Custom rules are the user's code.
                    yield with_sizes(self.jaxpr, replacements), replacements
            finally:
                # A custom rule may still hold a symbol that has been replaced, and pin it again.
                session.pins = [pin for pin in session.pins if pin.symbols & free]


def _with_symbols(symbols: Signature, names: Sequence[str]) -> Signature:
    avals = (Aval(jax.export.symbolic_shape(name), np.bool_) for name in names)
    return dataclasses.replace(
        symbols, names=(*symbols.names, *names), avals=(*symbols.avals, *avals)
    )


def size_argument(size: int) -> np.ndarray[Any, Any]:
    """Returns an array without elements, whose shape tells a program this size."""
    return np.empty((0, size), bool)
