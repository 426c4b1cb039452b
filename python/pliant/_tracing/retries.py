"""Traces a function again and again, each time with less left open, until a trace works.

Code that works with numbers may fail with symbols. If `x` has the shape `(n,)` and `y` has `(m,)`,
JAX refuses `x + y`, although both sizes are 5 in this call. So after an error, the next attempt
makes the first of these changes that applies:

1. Two sizes that JAX was told differ, on the line of the error, are taken to be equal: `m` is `n`.
2. The last guess about a size that depends on data gets the other answer.
3. A symbol that a guard has found equal to a number or another symbol is replaced by that.
4. `min` and `max` of sizes are decided by guards.
5. The symbols may no longer be 0.
6. The symbols that the error is about are pinned, which means that they become numbers.

Only a trace without symbols may raise, so the user sees the error that `jax.jit` would give.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from pliant._jax import compatibility
from pliant._jax.staging import CapturesError
from pliant._jax.tracing import (
    AssumedUnequal,
    Guard,
    Line,
    Pin,
    RetryHints,
    Session,
    blamed_line,
    depends_on_data,
    line_of,
    question_of,
    text_of,
)
from pliant._tracing.shapes import Signature

_REPORT = "if the function ought to work at every size, please report this"

Result = TypeVar("Result")
# One attempt, which runs the session. It returns None if the session's trace is void.
Job = Callable[[Session, Signature], Result | None]


@dataclass(frozen=True)
class Assumptions:
    """What the attempt that worked has taken for granted."""

    signature: Signature  # without the symbols that were pinned or replaced
    guards: tuple[Guard, ...]
    pins: tuple[Pin, ...]
    hints: RetryHints


class Attempts:
    def __init__(
        self, name: str, signature: Signature, values: Mapping[str, int], hints: RetryHints
    ) -> None:
        """`values` has the number that each symbol stands for in this call."""
        self._name, self._signature, self._values, self._hints = name, signature, values, hints
        self._pins: list[Pin] = []
        self._equalities: list[Guard] = []  # for the symbols that have been replaced
        # While a guess is tried the other way, this has the error and the hints of the first way.
        self._before_flip: tuple[Exception, RetryHints] | None = None

    def pin(self, pins: Iterable[Pin]) -> None:
        for pin in pins:
            if free := pin.symbols & self._signature.symbols():
                self._pins.append(dataclasses.replace(pin, symbols=free))
                self._signature = self._signature.substitute({x: self._values[x] for x in free})

    def run(self, job: Job[Result], is_strict: bool) -> tuple[Result, Assumptions]:
        """Raises what a trace without symbols raises. With `is_strict`, a pin is an error too."""
        while True:
            hints = dataclasses.replace(self._hints, has_pins=True) if self._pins else self._hints
            session = Session(self._signature.rules, self._values, hints)
            result, error = self._attempt(job, session)
            if session.tested_lines:  # The pins may be those of a wrong branch.
                lines = self._hints.tested_lines | session.tested_lines
                self._hints = dataclasses.replace(self._hints, tested_lines=lines)
            elif session.pins:
                self.pin(session.pins)
            elif error is not None:
                self._leave_less_open(error, session)
            else:
                break
        if is_strict and self._pins:
            raise _PinnedError(f"{self._name} is strict, but {self._pins[0]}")
        assert result is not None
        guards = (*self._equalities, *session.guards.values())
        return result, Assumptions(self._signature, guards, tuple(self._pins), self._hints)

    def _attempt(
        self, job: Job[Result], session: Session
    ) -> tuple[Result | None, Exception | None]:
        """An error that begins in Pliant's own code is raised at once, as a pin would hide it."""
        has_symbols = bool(self._signature.symbols())
        try:
            with compatibility.whole_tracebacks(has_symbols):
                return job(session, self._signature), None
        except (CapturesError, _PinnedError):
            raise
        except Exception as error:
            compatibility.check(error)
            if has_symbols and not session.is_void and compatibility.is_fault(error):
                error.add_note(f"This error began in Pliant's own code: {_REPORT}.")
                raise
            return None, error

    def _leave_less_open(self, error: Exception, session: Session) -> None:
        """Prepares the next attempt, or raises the error if no symbol is left."""
        line, guess, before_flip = line_of(error), session.last_guess, self._before_flip
        if self._equate(session.last_unequal, line):
            return
        if before_flip is not None and line_of(before_flip[0]) != line:
            before_flip = None
        if guess and line in (None, guess.line) and guess.question not in dict(self._hints.answers):
            self._before_flip = before_flip or (error, self._hints)
            self._hints = self._hints.with_answer(guess.question, not guess.answer)
            return
        if before_flip is not None:  # Both answers fail on one line, so the guess is not to blame.
            error, self._hints = before_flip
        self._before_flip = None
        if sum(map(self._replace_symbol, session.input_guards())):
            return
        if session.has_extrema and not self._hints.guard_extrema:
            self._hints = dataclasses.replace(self._hints, guard_extrema=True)
        elif self._hints.allow_zero:
            self._hints = RetryHints(answers=self._hints.answers)
        elif self._signature.symbols():
            self._hints = dataclasses.replace(self._hints, guard_extrema=False)
            self.pin([self._pin_for(error, session)])
        else:
            raise error

    def _equate(self, unequal: AssumedUnequal | None, line: Line | None) -> bool:
        """Has the next trace take two sizes to be equal, if the error came where JAX asked."""
        if unequal is None or line not in (None, unequal.location[2]):
            return False
        before = self._hints
        if depends_on_data(unequal.lhs - unequal.rhs):
            self._hints = dataclasses.replace(before, equal_at=before.equal_at | {unequal.location})
        elif self._replace_symbol(Guard(unequal.lhs, "==", unequal.rhs, True, unequal.location[2])):
            return True
        else:
            question = question_of(unequal.lhs, "==", unequal.rhs)
            self._hints = dataclasses.replace(before, equal=before.equal | {question})
        return self._hints != before

    def _replace_symbol(self, guard: Guard) -> bool:
        """Replaces `n` if the guard is `n == 5` or `n == m`, and says whether it has."""
        lhs, rhs = sorted((text_of(guard.lhs), text_of(guard.rhs)))
        free = self._signature.symbols()
        if (guard.relation, guard.answer) != ("==", True) or rhs not in free:
            return False
        if lhs not in free and not lhs.isdigit():
            return False
        self._equalities.append(guard)
        self._signature = self._signature.substitute({rhs: lhs})
        return True

    def _pin_for(self, error: Exception, session: Session) -> Pin:
        """Pins the symbols that the error is about, or all of them if that is not known."""
        free = self._signature.symbols()
        symbols = frozenset(free & session.symbols_behind(error) or free)
        message = str(error).strip().split("\n")[0]
        cause = f"a symbol led to {type(error).__name__} ({message[:200]})"
        return Pin(symbols, blamed_line(error), cause, _REPORT, session.input_guards())


class _PinnedError(TypeError):
    """A strict function needs a pin. The trace of a function that calls it must not retry."""
