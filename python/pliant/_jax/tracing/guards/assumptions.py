"""The records of what a trace has assumed about sizes.

With `n` = 5, each of these lines leaves one:

    if n > 3: ...   a `Guard`, `n > 3`. The program serves only calls in which it holds.
    range(n)        a `Pin` of `n`. The function must be traced again, with `n` fixed at 5.

`RetryHints` go the other way: they tell a trace what an earlier one, which failed, found out.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pliant._jax.tracing.expressions import Dim, depends_on_data, evaluate, is_symbolic, text_of
from pliant._jax.tracing.lines import Line

Relation = Literal[">=", "=="]
# Where JAX compared two sizes: its own file and line number, and the user's line.
Location = tuple[str, int, Line]
_FOR_A_LIBRARY = "this is a library's code, so give it few distinct sizes, or use another function"


@dataclass(frozen=True, eq=False)
class Guard:
    """The answer to `lhs >= rhs` or `lhs == rhs`. A program serves the calls that agree with it."""

    lhs: Dim
    relation: Relation
    rhs: Dim
    answer: bool
    line: Line
    is_users: bool = False  # whether the user's own code asked
    is_needed: bool = False  # whether the other answer is an error
    is_limit: bool = False  # whether it only keeps a number from overflowing

    @property
    def question(self) -> str:
        """The comparison without its answer, spelt the same in each trace that asks it."""
        return question_of(self.lhs, self.relation, self.rhs)

    @property
    def is_on_data(self) -> bool:
        return depends_on_data(self.lhs - self.rhs)

    def holds(self, values: Mapping[str, int]) -> bool:
        try:
            return answer_at(self.lhs - self.rhs, self.relation, values) == self.answer
        except ZeroDivisionError:  # Then an earlier guard, on the divisor, does not hold.
            return False

    def constraint(self) -> str:
        """The guard as text for the compiler, which knows only `==`, `>=` and `<=`."""
        lhs, rhs = text_of(self.lhs), text_of(self.rhs)
        if self.answer:
            return f"{lhs} {self.relation} {rhs}"
        if self.relation == ">=":
            return f"{lhs} <= {text_of(self.rhs - 1)}"
        return f"max({text_of(self.lhs - self.rhs)}, {text_of(self.rhs - self.lhs)}) >= 1"

    def origin(self) -> str:
        """Names the guard in the error of a call that breaks it."""
        return (
            f"the operands at {self.line}"
            if self.is_needed
            else f"the guard `{self}` at {self.line}"
        )

    def __str__(self) -> str:
        lhs, rhs = self.lhs, self.rhs
        relation = self.relation if self.answer else {">=": "<", "==": "!="}[self.relation]
        if not is_symbolic(lhs):
            lhs, rhs, relation = rhs, lhs, {">=": "<=", "<": ">"}.get(relation, relation)
        return f"{text_of(lhs)} {relation} {text_of(rhs)}"


def question_of(lhs: Dim, relation: Relation, rhs: Dim) -> str:
    """A canonical text for the comparison: `n >= 4` and `n - 1 >= 3` are both `n - 4 >= 0`."""
    text = text_of(lhs - rhs)
    return f"{text if relation == '>=' else max(text, text_of(rhs - lhs))} {relation} 0"


def answer_at(difference: Dim, relation: Relation, values: Mapping[str, int]) -> bool:
    value = evaluate(difference, values)
    return value >= 0 if relation == ">=" else value == 0


@dataclass(frozen=True)
class Pin:
    """Symbols that a trace must have as plain integers."""

    symbols: frozenset[str]
    line: Line
    cause: str
    advice: str  # for a line that the user can change
    guards: tuple[Guard, ...] = ()  # The pin is needed only in calls where these hold.

    def __str__(self) -> str:
        names = ", ".join(f"`{name}`" for name in sorted(self.symbols))
        verb = "is" if len(self.symbols) == 1 else "are"
        advice = _FOR_A_LIBRARY if self.line.is_in_library else self.advice
        return f"{names} {verb} pinned at {self.line}, where {self.cause}: {advice}"


@dataclass(frozen=True)
class RetryHints:
    """What earlier traces have shown that the next one should do differently."""

    # JAX is usually told that two sizes differ. It gets the true answer to these questions.
    equal: frozenset[str] = frozenset()
    # At these locations it is told that data-dependent sizes are equal, and the program checks.
    equal_at: frozenset[Location] = frozenset()
    # On these lines, a comparison of data-dependent sizes gives a real `bool`, which is a guess.
    tested_lines: frozenset[Line] = frozenset()
    guard_extrema: bool = False  # whether to guard `min` and `max` rather than keep them symbolic
    allow_zero: bool = False  # whether the symbols may be 0, for a program that cannot trace again
    has_pins: bool = False  # whether some of the numbers in the trace are pinned sizes
    answers: tuple[tuple[str, bool], ...] = ()  # to questions about data-dependent sizes

    def with_answer(self, question: str, answer: bool) -> "RetryHints":
        return dataclasses.replace(self, answers=(*self.answers, (question, answer)))
