"""The state of one trace: the sizes of the call that caused it, and all that it has assumed.

    session = Session(constraints=(), values={"n": 5}, hints=RetryHints())
    with session.running():
        symbol("n") > 3     # True
    session.guards          # has `n > 3`

A session also keeps its latest uncertain answers. If the trace fails, the caller reads them to
decide what the next attempt should change.
"""

import collections
import contextlib
import dataclasses
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType, MappingProxyType
from typing import Any

import jax

from pliant._jax.tracing import hooks
from pliant._jax.tracing.callers import user_module
from pliant._jax.tracing.expressions import (
    Dim,
    are_identical,
    depends_on_data,
    evaluate,
    is_symbolic,
    symbols_of,
)
from pliant._jax.tracing.guards.assumptions import (
    Guard,
    Location,
    Pin,
    Relation,
    RetryHints,
    answer_at,
    question_of,
)
from pliant._jax.tracing.lines import Line, line_of, user_line

# This is part of the key of all JAX's caches of traces. A cached trace would skip the hooks and
# lose its guards, so each session has values of its own, which plain JAX never has.
_cache_key = jax.make_user_context(0)
_cache_keys = itertools.count(1)
_FOR_A_LIBRARY = "give the library an array of a fixed size, as with `jnp.nonzero(x, size=k)`"


class _Thread(threading.local):
    session: "Session | None" = None


_thread = _Thread()


class Scope(jax.export.SymbolicScope):
    """Leads from a size to its session. It outlives the session, since JAX's caches hold it."""

    session: "Session | None" = None
    values: Mapping[str, int] = MappingProxyType({})  # those of its latest session
    allows_zero = False
    # A trace that ended with a pin is thrown away. Sizes that escaped from it act as plain numbers.
    is_pinned = False

    def __deepcopy__(self, memo: object) -> "Scope":
        return self


@dataclasses.dataclass(frozen=True, eq=False)
class AssumedUnequal:
    """Two sizes that JAX was told differ, although they may be equal."""

    lhs: Dim
    rhs: Dim
    location: Location


@dataclasses.dataclass(frozen=True)
class Guess:
    """An answer about a data-dependent size, which has no value yet."""

    question: str
    answer: bool
    line: Line


@dataclasses.dataclass
class OpenCall:
    """A call into JAX that saw symbols, and might have ended differently with numbers."""

    line: Line
    sizes: list[Dim] = dataclasses.field(default_factory=list)
    unequal: list[tuple[Dim, Dim]] = dataclasses.field(default_factory=list)


class Session:
    def __init__(
        self, constraints: Sequence[str], values: Mapping[str, int], hints: RetryHints
    ) -> None:
        self.scope = Scope(constraints)
        self.scope.allows_zero = hints.allow_zero
        self.values = dict(values)  # It gains a guess for each data-dependent size.
        self.hints = hints
        self.known_answers = dict(hints.answers)
        self.guards: dict[str, Guard] = {}  # by question
        self.pins: list[Pin] = []
        self.last_unequal: AssumedUnequal | None = None
        self.last_guess: Guess | None = None
        # The last size that JAX wanted as a number and did not get, and the user's line.
        self.last_refusal: tuple[Dim, Line] | None = None
        # The symbols that JAX has put into text, as it does for an error, by the user's line.
        self.printed: dict[Line, set[str]] = collections.defaultdict(set)
        self.has_extrema = False  # whether a `min` or `max` of sizes stayed open
        self.data_lines: dict[str, Line] = {}  # the line that defines each data-dependent size
        # For `caught_errors`, by the frame of the JAX function that the user's code called.
        self.open_calls: dict[FrameType, OpenCall] = {}
        # The errors raised for pins of data-dependent sizes, each with the module that asked.
        self.refusals: list[tuple[TypeError, str]] = []
        # The lines whose symbolic `bool`s may have met `is True` or `is False`.
        self.tested_lines: set[Line] = set()
        self.notes: dict[object, Any] = {}  # Hooks keep their own state here.
        self._contexts = contextlib.ExitStack()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Makes this the thread's current session, with the hooks installed."""
        outer, _thread.session = _thread.session, self
        self.scope.session, self.scope.values, self.scope.is_pinned = self, self.values, False
        try:
            with hooks.installed(), self._contexts:
                self.forget_traces()
                yield
        finally:
            _thread.session = outer
            self.scope.session, self.scope.is_pinned = None, bool(self.pins)
            self.notes.clear()
            self.open_calls.clear()
            self.refusals.clear()

    @property
    def is_void(self) -> bool:
        """Whether the trace must be thrown away, and the function traced again."""
        return bool(self.pins or self.tested_lines)

    def forget_traces(self) -> None:
        """Makes JAX's caches miss on every function that it has traced so far."""
        self._contexts.enter_context(_cache_key(next(_cache_keys)))

    def new_data_symbol(self, guess: int) -> str:
        """Names a new data-dependent size. `guess` answers questions about it while tracing."""
        name = f"${len(self.data_lines) + 1}"
        self.values[name] = guess
        self.data_lines[name] = user_line()
        # A function that is called again must not give its sizes the same names again.
        self.forget_traces()
        return name

    def value_of(self, size: Dim) -> int:
        return evaluate(size, self.values)

    def recall(self, lhs: Dim, relation: Relation, rhs: Dim) -> bool | None:
        """The answer, if a guard already has it."""
        guard = self.guards.get(question_of(lhs, relation, rhs)) if self.guards else None
        return None if guard is None else guard.answer

    def answer(self, lhs: Dim, relation: Relation, rhs: Dim, is_users: bool = False) -> bool:
        """Answers from this call's sizes, and guards the answer."""
        question = question_of(lhs, relation, rhs)
        if question not in self.guards:
            answer = self.known_answers.get(question)
            if answer is None:
                answer = answer_at(lhs - rhs, relation, self.values)
            self.guards[question] = Guard(lhs, relation, rhs, answer, user_line(), is_users)
            if depends_on_data(lhs - rhs):
                self.last_guess, self.last_unequal = Guess(question, answer, user_line()), None
        return self.guards[question].answer

    def answer_limit(self, lhs: Dim, rhs: Dim) -> bool:
        """As `answer` for `lhs >= rhs`, where one side is the limit of an integer type.

        A data-dependent size is guessed to be within the limit.
        """
        question = question_of(lhs, ">=", rhs)
        if question not in self.guards:
            guess = depends_on_data(lhs - rhs) or answer_at(lhs - rhs, ">=", self.values)
            answer = self.known_answers.get(question, guess)
            self.guards[question] = Guard(lhs, ">=", rhs, answer, user_line(), is_limit=True)
        return self.guards[question].answer

    def guard_unequal(self, a: Dim, b: Dim, line: Line) -> None:
        guard = Guard(a, "==", b, False, line)
        self.guards.setdefault(guard.question, guard)

    def try_to_equate(self, a: Dim, b: Dim) -> bool:
        """Answers whether two sizes that have to be equal are, and guards the answer.

        Data-dependent sizes are taken to be equal, and the program checks that as it runs.
        """
        if not is_symbolic(a - b):
            return are_identical(a, b)
        if not depends_on_data(a - b):
            return self.answer(a, "==", b)
        guard = Guard(a, "==", b, True, user_line(), is_needed=True)
        return self.guards.setdefault(guard.question, guard).answer

    def pin(self, size: Dim, cause: str, advice: str, line: Line | None = None) -> int:
        """Gives the size's value, and records that its symbols must be fixed.

        The trace will be thrown away, but it goes on, since it may find further pins.
        """
        line = line or user_line()
        if depends_on_data(size):
            advice = _FOR_A_LIBRARY if line.is_in_library else advice
            refusal = TypeError(
                f"{cause} at {line}, but this size depends on data, so it has no "
                f"value while the function is traced: {advice}"
            )
            self.refusals.append((refusal, user_module()))
            raise refusal
        symbols = frozenset(symbols_of(size))
        if not any(symbols <= pin.symbols for pin in self.pins):
            self.pins.append(Pin(symbols, line, cause, advice, self.input_guards()))
        return self.value_of(size)

    def symbols_behind(self, error: Exception) -> set[str]:
        """The symbols that may have caused an error of this trace. It is empty if none is known.

        An error of Pliant's carries them. One of JAX's is traced to what happened on its line.
        """
        line = line_of(error)
        if self.last_refusal is not None and line in (None, self.last_refusal[1]):
            return symbols_of(self.last_refusal[0])
        printed = self.printed.values() if line is None else [self.printed[line]]
        return set(vars(error).get("pliant_symbols") or set().union(*printed))

    def input_guards(self) -> tuple[Guard, ...]:
        """The guards that the sizes of the arguments decide."""
        return tuple(guard for guard in self.guards.values() if not guard.is_on_data)


def is_tracing() -> bool:
    """Whether this thread is tracing a function for Pliant."""
    return _thread.session is not None


def current() -> Session:
    if _thread.session is None:
        raise RuntimeError("a size from a trace of pliant.jit is used after that trace has ended")
    return _thread.session
