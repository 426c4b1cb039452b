"""Finds the lines of source that a guard, a pin or an error comes from.

The line that asks about a size is often a library's, which the user can neither place nor change.
So a message first names the user's own line that led there:

    train.py:12, inside site-packages/flax/linen/recurrent.py:830
"""

import itertools
import sys
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import FrameType, FunctionType

from jax._src import source_info_util
from jax._src.interpreters import mlir

from pliant._jax.tracing.callers import (
    is_installed,
    is_own,
    is_users,
    module_of,
    module_of_function,
)

# A file and a line number, and whether that is in the user's own code.
Place = tuple[str, bool]
Stack = Iterable[tuple[FrameType, int]]  # from the innermost frame outwards, with line numbers


@dataclass(frozen=True)
class Line:
    """Two of these are equal if their innermost lines are."""

    innermost: str  # of those outside JAX
    own: str | None = field(compare=False)  # None if no code of the user's own is running

    @property
    def is_in_library(self) -> bool:
        return self.innermost != self.own

    def __str__(self) -> str:
        has_two = self.own is not None and self.is_in_library
        return f"{self.own}, inside {self.innermost}" if has_two else self.innermost


def _line_among(places: Iterable[Place]) -> Line | None:
    """Takes the first of the places, and the first that is the user's own."""
    innermost = None
    for place, is_own_place in places:
        innermost = innermost or place
        if is_own_place:
            return Line(innermost, place)
    return Line(innermost, None) if innermost else None


def _text(frame: FrameType, number: int) -> str:
    return f"{frame.f_code.co_filename}:{number}"


def _places(stack: Stack) -> Iterator[Place]:
    """During lowering, the places of the current op come before those of the frames around it."""
    for frame, number in stack:
        if is_users(module := module_of(frame)):
            yield _text(frame, number), is_own(module)
        elif frame.f_code is mlir.jaxpr_subcomp.__code__ and (op := frame.f_locals.get("eqn")):
            for origin in source_info_util.user_frames(op.source_info.traceback):
                yield f"{origin.file_name}:{origin.start_line}", not is_installed(origin.file_name)


def user_line(frame: FrameType | None = None) -> Line:
    """The line that is running, as seen from this frame or else from the caller's."""
    frame = frame or sys._getframe(1)
    line = _line_among(_places(traceback.walk_stack(frame)))
    return line or Line(_text(frame, frame.f_lineno), None)


def line_of_first(functions: Iterable[FunctionType]) -> Line:
    """Where the first of these functions outside JAX begins, or else the line that is running."""
    places = (
        (f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}", is_own(module))
        for function in functions
        if is_users(module := module_of_function(function))
    )
    running = _places(traceback.walk_stack(sys._getframe()))
    return _line_among(itertools.chain(places, running)) or user_line()


def _stack_of(error: BaseException) -> list[tuple[FrameType, int]]:
    return [*traceback.walk_tb(error.__traceback__)][::-1]


def line_of(error: BaseException) -> Line | None:
    """The line that an error comes from, or None if its traceback has only JAX's code."""
    stack = [(frame, number) for frame, number in _stack_of(error) if is_users(module_of(frame))]
    running = traceback.walk_stack(sys._getframe())
    return _line_among(_places(itertools.chain(stack, running))) if stack else None


def blamed_line(error: BaseException) -> Line:
    """As `line_of`, but JAX's own line is named if there is no other, as for `jit(jnp.poly)`."""
    stack = _stack_of(error)
    if line := line_of(error) or _line_among(_places(stack)):
        return line
    in_jax = (place for place in stack if module_of(place[0]).startswith("jax."))
    return Line(_text(*next(in_jax, stack[0])), user_line().own)
