"""Answers the comparisons of sizes that their bounds do not settle.

The answer depends on who asks, and on whether the size depends on data. With `n` = 5:

    asked by     comparison   answer
    anyone       n > 3        True, with a guard
    the user     n == 5       True, with a guard
    JAX's core   n == 5       False, with no guard, which sends JAX down its general path
    the user     $1 > 3       a `Question`, which stays symbolic until an `if` needs a guess

If JAX's False ends in an error, the session's `last_unequal` says which sizes were compared, and
the function is traced again with the true answer.
"""

import math
import operator
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from jax._src import core
from jax._src.export import shape_poly
from jax._src.lax import lax

from pliant._jax.tracing import hooks
from pliant._jax.tracing.callers import Caller, module_of, outside
from pliant._jax.tracing.expressions import (
    Dim,
    allows_zero,
    depends_on_data,
    evaluate,
    has_remainder,
    is_linear,
    is_symbolic,
    symbols_of,
)
from pliant._jax.tracing.guards import caught_errors
from pliant._jax.tracing.guards.assumptions import Relation, answer_at, question_of
from pliant._jax.tracing.guards.bounds import LARGEST, TOO_LARGE, is_within
from pliant._jax.tracing.guards.session import AssumedUnequal, Guess, Session, current
from pliant._jax.tracing.lines import user_line

Test = Callable[[Any, Any], Any]

# JAX's functions with these names only validate sizes, and the compiled op checks the same when it
# runs. `argmin` and `argmax` are the exception.
_CHECKED_BY_THE_PROGRAM = ("_shape_rule", "_top_k_abstract_eval")
_CHECKING_MODULES = ("jax._src.lax.slicing", "jax._src.lax.lax")
_UNCHECKED = "_argminmax_shape_rule"
# This looks an array type up in a table, which now and then compares it with an unrelated one whose
# hash is alike in a few bits. Such a chance question must leave no guard or hint.
_INTERNING = core.ShapedArray.__new__.__code__


class Question(NamedTuple):
    """A comparison whose answer depends on data."""

    lhs: Dim
    relation: Relation
    rhs: Dim
    is_negated: bool = False


def compare(
    session: Session, test: Test, lhs: Dim, rhs: Dim, caller: Caller, frame: FrameType
) -> Any:
    """Gives `test(lhs, rhs)` as a bool, or as a `Question` if it stays open."""
    if not is_symbolic(rhs) and abs(rhs) > LARGEST:  # A guard could not hold so large a number.
        is_apart = is_within(lhs, -LARGEST, LARGEST)
        return test(0 if is_apart else session.pin(lhs, *TOO_LARGE), rhs)
    relation: Relation = "==" if test in (operator.eq, operator.ne) else ">="
    a, b = (rhs, lhs) if test in (operator.le, operator.gt) else (lhs, rhs)
    is_negated = test in (operator.ne, operator.lt, operator.gt)
    difference = a - b
    if not is_symbolic(difference):
        return test(lhs - rhs, 0)
    if relation == "==" and caller is not Caller.USER:
        return _equal_for_jax(session, a, b, caller, frame) != is_negated
    if (settled := _settle(difference, relation)) is not None:
        return settled != is_negated
    if depends_on_data(difference):
        if caller is Caller.USER:
            # It stays open for `lax.cond` and `jnp.where`. Only `if` has to guess.
            return Question(a, relation, b, is_negated)
        if _is_checked_by_the_program(frame):
            return _passing_answer(session, a, b) != is_negated
    elif (
        caller is not Caller.USER and allows_zero(difference) and _is_checked_by_the_program(frame)
    ):
        # No guard is needed, and the program's check is the finer one: it allows an empty gather
        # from an empty array.
        return answer_at(difference, relation, session.values) != is_negated
    return session.answer(a, relation, b, caller is Caller.USER) != is_negated


def compare_with_float(
    session: Session, test: Test, size: Dim, number: float, caller: Caller, frame: FrameType
) -> Any:
    if not math.isfinite(number) or (test in (operator.eq, operator.ne) and number % 1):
        return test(0, number)
    bound = math.ceil(number) if test in (operator.lt, operator.ge) else math.floor(number)
    return compare(session, test, size, bound, caller, frame)


def is_nonzero(session: Session, size: Dim, caller: Caller) -> bool:
    """The answer to `if size:`."""
    # JAX's general path also suits empty arrays, so it need not know that a size is 0.
    if caller is not Caller.USER and allows_zero(size) and not has_remainder(size):
        return True
    return _settle(size, "==") is False or not session.answer(size, "==", 0, caller is Caller.USER)


def is_zero(size: Dim) -> bool:
    """Gives the true answer whoever asks, and guards it."""
    if not is_symbolic(size):
        return bool(size == 0)
    session: Session = size.scope.session
    return _settle(size, "==") is not False and session.answer(size, "==", 0, is_users=True)


def _settle(difference: Dim, relation: Relation) -> bool | None:
    """Whether `difference >= 0` or `difference == 0`, or None if its bounds do not say."""
    precision = shape_poly.BoundsPrecision
    low, high = shape_poly._bounds_decision(
        difference, precision.BEST if relation == "==" else precision.FOR_GEQ0_OR_LT0
    )
    if high < 0 or (relation == "==" and low > 0):
        return False
    return True if low >= 0 and (relation == ">=" or high == 0) else None


def _is_checked_by_the_program(frame: FrameType) -> bool:
    frame = outside(frame, "jax._src.core")
    while frame.f_code.co_name.startswith("<") and frame.f_back is not None:
        frame = frame.f_back
    name = frame.f_code.co_name
    return (
        module_of(frame) in _CHECKING_MODULES
        and name.endswith(_CHECKED_BY_THE_PROGRAM)
        and name != _UNCHECKED
    )


def _passing_answer(session: Session, a: Dim, b: Dim) -> bool:
    """Guesses the answer to `a >= b` that passes JAX's validation, and records no guard.

    If JAX raises after all, the function is traced again with the other answer.
    """
    question = question_of(a, ">=", b)
    answer = session.known_answers.get(question, answer_at(a - b, ">=", session.values))
    session.last_guess = Guess(question, answer, user_line())
    session.last_unequal = None
    return answer


def _equal_for_jax(session: Session, a: Dim, b: Dim, caller: Caller, frame: FrameType) -> bool:
    """Answers `a == b` for JAX's code: False without a guard, unless that could do harm."""
    if frame.f_code is _INTERNING:
        return False
    difference = a - b
    if (known := session.recall(a, "==", b)) is not None:
        return known
    is_data = depends_on_data(difference)
    is_about_empty = not is_symbolic(b) and b == 0
    if is_data and session.known_answers and question_of(a, "==", b) in session.known_answers:
        return session.answer(a, "==", b)
    # JAX tests a remainder to choose between results, and its libraries may do so with any test.
    needs_the_truth = has_remainder(difference) or (
        caller is Caller.JAX_LIBRARY and not (is_about_empty and allows_zero(a))
    )
    if needs_the_truth and (not is_data or not is_symbolic(b)):
        settled = _settle(difference, "==")
        return session.answer(a, "==", b) if settled is None else settled
    caught_errors.note_unequal(session, frame, a, b)
    if not is_data and session.value_of(difference) != 0:
        return False
    # The sizes are or may be equal in this call. Say so only where False is likely to be an error.
    place = outside(frame, "jax._src.core", "jax._src.util")
    location = (place.f_code.co_filename, place.f_lineno, user_line())
    if is_data:
        if location in session.hints.equal_at and _settle(difference, "==") is not False:
            return session.try_to_equate(a, b)
        if caller is Caller.JAX_LIBRARY and not is_about_empty:
            return session.answer(a, "==", b)
    elif question_of(a, "==", b) in session.hints.equal or (
        is_symbolic(b) and _validates(place) and _is_equal_nearby(difference, session)
    ):
        return session.answer(a, "==", b)
    if not is_about_empty:
        session.last_unequal = AssumedUnequal(a, b, location)
    return False


def _validates(frame: FrameType) -> bool:
    """Whether False would likely be an error in this frame, and not just skip a short cut."""
    words = ("_rule", "check", "abstract_eval", "_unbroadcast")
    return any(word in frame.f_code.co_qualname for word in words)


def _is_equal_nearby(difference: Dim, session: Session) -> bool:
    """Whether two sizes seem to be one that is spelt in two ways, rather than equal by chance."""
    if is_linear(difference):
        return False
    for factor, step in ((1, 1), (2, 0), (1, -1)):
        values = {
            name: max(factor * session.values[name] + step, 1) for name in symbols_of(difference)
        }
        try:
            if evaluate(difference, values) == 0:
                return True
        except ZeroDivisionError:
            continue
    return False


@hooks.instead_of(lax._try_broadcast_shapes)
def _equate_broadcast_sizes(original: Any, *shapes: Any, name: str) -> Any:
    """Guards that broadcast sizes are equal, which saves the trace that would fail first."""
    session = current()
    for sizes in zip(*shapes, strict=False):
        long = [size for size in sizes if is_symbolic(size) or size != 1]
        for size in long[1:]:
            if any(
                getattr(x, "scope", session.scope) is not session.scope for x in (long[0], size)
            ):
                continue
            if depends_on_data(long[0] - size) or session.value_of(long[0] - size) == 0:
                session.try_to_equate(long[0], size)
    return original(*shapes, name=name)
