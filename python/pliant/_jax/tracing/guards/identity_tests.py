"""Decides whether a comparison of data-dependent sizes must give a real `bool`.

`is False` calls no method, so a symbolic `bool` cannot answer it. A real one costs a guess:

    def flip(x, is_many):
        return -x if is_many is False else x

    flip(x, kept.size > 3)              # `flip` has such a test, so this is a guess.
    jnp.where(kept.size > 3, x, -x)     # Only JAX sees the result, so it stays symbolic.

No search could find all the code that a trace will run. So while a symbolic `bool` that has been
passed on is alive, a profile function looks at the code that does run. If that has such a test, the
trace is thrown away, and the next one guesses. Other traces have no profile function.
"""

import operator
import sys
import weakref
from types import FrameType

from pliant._jax.tracing.bytecode import has_identity_test, is_passed_on
from pliant._jax.tracing.callers import is_watched, module_of
from pliant._jax.tracing.guards.session import Session
from pliant._jax.tracing.lines import Line, user_line


class _Profile:
    """The profile function. It removes itself once its conditions or its trace are gone."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.lines: dict[int, Line] = {}  # of the conditions that are alive, by their ids

    def watch(self, condition: object, line: Line) -> None:
        self.lines[id(condition)] = line
        weakref.finalize(condition, self.lines.pop, id(condition))

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        if not self.lines or self.session.scope.session is None:
            sys.setprofile(None)
            return
        running = frame.f_back if event == "return" else frame
        if running is None or not is_watched(module_of(running)):
            return
        if event.startswith("c_"):
            is_tested = argument is operator.is_ or argument is operator.is_not
        else:
            is_tested = has_identity_test(running, self.lines)
        if is_tested:
            self.session.tested_lines.update([*self.lines.values()])


def must_be_guessed(session: Session, condition: object, frame: FrameType) -> bool:
    """Whether the result of the frame's current operation must be real. If not, it is watched."""
    if not is_passed_on(frame):
        return False
    line, profile = user_line(), sys.getprofile() or _Profile(session)
    if line in session.hints.tested_lines or has_identity_test(frame):
        return True
    # A thread has one profile function. If a profiler holds that place, only a guess is safe.
    if not isinstance(profile, _Profile) or profile.session is not session:
        return True
    profile.watch(condition, line)
    sys.setprofile(profile)
    return False
