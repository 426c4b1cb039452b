"""Finds errors that the user's code caught, and that a symbol may have caused.

    try:
        return x @ jnp.ones(3)  # JAX is told that n is not 3, and raises.
    except TypeError:
        return 0.0  # The trace goes on, and its program would wrongly serve n = 3 too.

Such a trace must pin `n`. `sys.settrace` would show the exception, but it doubles the time of a
trace. Instead, whenever JAX gets an answer that no guard backs, the session keeps the frame of the
JAX function that the user called. A finished frame still shows its last instruction, and so whether
it returned or raised.
"""

import dis
import inspect
from types import FrameType
from typing import Any

from jax._src import core

from pliant._jax.tracing import hooks
from pliant._jax.tracing.callers import entry_of, is_watched, module_of
from pliant._jax.tracing.expressions import Dim, depends_on_data
from pliant._jax.tracing.guards.session import OpenCall, Session, current
from pliant._jax.tracing.lines import user_line

_RETURNS = {code for name, code in dis.opmap.items() if name in ("RETURN_VALUE", "RETURN_CONST")}


def _has_returned(frame: FrameType) -> bool:
    return frame.f_code.co_code[frame.f_lasti] in _RETURNS


def _forget_returned(session: Session) -> None:
    """Drops the calls that ended without an error, since a frame keeps its tracers alive."""
    for frame in [*filter(_has_returned, session.open_calls)]:
        del session.open_calls[frame]


def _call_of(session: Session, frame: FrameType) -> OpenCall | None:
    entry = entry_of(frame)
    if entry is None or entry.f_code.co_flags & inspect.CO_GENERATOR:
        return None
    if entry not in session.open_calls:
        _forget_returned(session)
        session.open_calls[entry] = OpenCall(user_line(entry))
    return session.open_calls[entry]


def note_symbol(session: Session, frame: FrameType, size: Dim) -> None:
    """Records that JAX, in this frame, has seen that `size` is not a number."""
    if call := _call_of(session, frame):
        call.sizes.append(size)


def note_unequal(session: Session, frame: FrameType, a: Dim, b: Dim) -> None:
    """Records that JAX, in this frame, may be told without a guard that two sizes differ."""
    if call := _call_of(session, frame):
        call.unequal.append((a, b))


def pin_for_caught_errors(session: Session) -> None:
    """Call this once the function has returned, when every error must have been caught."""
    # A handler would give its fallback where eager JAX gives a result, so a refusal is raised
    # again. Only Python's own modules, such as `logging`, may catch it.
    for refusal, asker in session.refusals:
        caught_in = refusal.__traceback__  # C code that catches it leaves none.
        if is_watched(asker) or (caught_in and is_watched(module_of(caught_in.tb_frame))):
            raise TypeError(*refusal.args)
    _forget_returned(session)
    for entry, call in [*session.open_calls.items()]:
        is_watched_call = entry.f_back is not None and is_watched(module_of(entry.f_back))
        is_refused = is_watched_call and not any(depends_on_data(a - b) for a, b in call.unequal)
        for a, b in call.unequal:
            if depends_on_data(a - b):
                session.guard_unequal(a, b, call.line)
        for size in (*call.sizes, *(a - b for a, b in call.unequal)):
            if is_refused or not depends_on_data(size):
                cause, advice = "an error is caught", "test the sizes with `if` instead"
                session.pin(size, cause, advice, call.line)


@hooks.instead_of(core.maybe_find_leaked_tracers)
def _hold_no_tracers(original: Any, trace: Any) -> Any:
    """`jax.checking_leaks` would report the tracers in the frames that are kept here."""
    _forget_returned(current())
    return original(trace)
