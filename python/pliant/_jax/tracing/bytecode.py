"""Reads the user's bytecode, to learn what a running function does with a size.

jnp.where(kept.size > 3, x, -x)     # Only JAX sees the result of the comparison.
flip(x, kept.size > 3)              # The result is passed on.
-x if is_many is False else x       # This tests a `bool` by its identity.
"""

import bisect
import dis
import functools
import inspect
from collections.abc import Container, Iterator, Sequence
from types import CodeType, FrameType, ModuleType
from typing import Any

import jax

from pliant._jax.tracing.callers import CACHE

Instructions = Sequence[dis.Instruction]

# The functions of these packages turn a `bool` into an array.
_TAKING_ARRAYS = ("jax.numpy", "jax.lax", "jax._src.numpy", "jax._src.lax")
# These instructions prepare a call, and have the same place in the source as the call.
_BEFORE_A_CALL = ("PRECALL", "KW_NAMES", "LOAD_CONST")
# These only ask whether a value is true.
_BRANCHES = ("POP_JUMP", "TO_BOOL", "UNARY_NOT")
_VARIABLES = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME")
_JITTED = type(jax.jit(lambda: None))


def is_calling_a_cache(frame: FrameType) -> bool:
    """Whether the frame is running `name(...)`, where `name` is a global `functools.cache`."""
    return type(_callee(frame, *_running(frame))) is CACHE


def is_calling_jit(frame: FrameType) -> bool:
    """Whether the frame is running `name(...)`, where `name` is a result of `jax.jit`."""
    return type(_callee(frame, *_running(frame))) is _JITTED


def may_only_call(frame: FrameType) -> bool:
    """Whether `is` cannot meet what the frame is reading of a module, as in `math.exp(x)`."""
    return frame.f_lasti in _reads_to_call(frame.f_code)


@functools.lru_cache(4096)
def _reads_to_call(code: CodeType) -> frozenset[int]:
    steps = [*dis.get_instructions(code)]
    # Python can be told to keep no columns, and then nothing is known to be called.
    calls = {_span(x)[0] for x in steps if x.opname.startswith("CALL") and _span(x)[1][1]}
    return frozenset(
        step.offset
        for step in steps
        if (step.opname in ("LOAD_ATTR", "LOAD_METHOD") and _span(step)[0] in calls)
        or (step.opname == "IMPORT_FROM" and not _has_is(code))
    )


@functools.lru_cache(4096)
def globals_beside_is(code: CodeType) -> frozenset[str]:
    """The globals that a function with an `is` reads and does not call, in nested ones too."""
    steps = dis.get_instructions(code) if _has_is(code) else ()
    # The low bit of the argument says that a call begins here.
    names = (x.argval for x in steps if x.opname == "LOAD_GLOBAL" and not (x.arg or 0) & 1)
    nested = (globals_beside_is(x) for x in code.co_consts if type(x) is CodeType)
    return frozenset(names).union(*nested)


def _has_is(code: CodeType) -> bool:
    return dis.opmap["IS_OP"] in code.co_code[::2]


def is_passed_on(frame: FrameType) -> bool:
    """Whether the result of the frame's current operation may reach code that is not JAX's."""
    return _is_passed_on(frame, *_running(frame))


def has_identity_test(frame: FrameType, conditions: Container[int] = ()) -> bool:
    """Finds `x is False`, `case False`, `x is f()`, and `x is y` if either name has a `bool`.

    `conditions` has the ids of the symbolic ones.
    """

    def may_be_bool(names: list[str] | None) -> bool:
        value = _value_of(frame, *names) if names else False
        return type(value) is bool or id(value) in conditions

    return any(map(may_be_bool, _operands_of_is(frame.f_code)))


@functools.lru_cache(4096)
def _operands_of_is(code: CodeType) -> list[list[str] | None]:
    """The dotted names that `is` compares with each other, and None for what may be any `bool`."""

    def start_of_name(steps: Instructions, end: int) -> int | None:
        first = next(i for i in reversed(range(end)) if steps[i].opname != "LOAD_ATTR")
        return first if steps[first].opname.startswith(_VARIABLES) else None

    def operands(steps: Instructions, place: int) -> Iterator[list[str] | None]:
        left = (step for step in steps[:place] if _span(step)[0] == _span(steps[place])[0])
        constants = (x.argval for x in (*left, *steps[place - 2 : place]) if "CONST" in x.opname)
        right = start_of_name(steps, place)
        if bool in map(type, constants) or (
            right is None and "CONST" not in steps[place - 1].opname
        ):
            yield None
        if right is None:
            return
        yield [_names(step)[-1] for step in steps[right:place]]
        if len(_names(steps[right])) == 2:
            yield [_names(steps[right])[0]]
        elif (first := start_of_name(steps, right)) is not None:
            yield [_names(step)[-1] for step in steps[first:right]]

    steps = _instructions(code) if dis.opmap["IS_OP"] in code.co_code[::2] else []
    return [x for i, step in enumerate(steps) if step.opname == "IS_OP" for x in operands(steps, i)]


def _value_of(frame: FrameType, variable: str, *attributes: str) -> object:
    """What a dotted name holds now, found without running any property."""
    value = frame.f_locals.get(variable, frame.f_globals.get(variable))
    for name in attributes:
        value = inspect.getattr_static(value, name, None)
    return value


@functools.lru_cache(256)
def _instructions(code: CodeType) -> Instructions:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _running(frame: FrameType) -> tuple[Instructions, int]:
    """Returns the frame's instructions, and the place of the current one."""
    steps = _instructions(frame.f_code)
    return steps, bisect.bisect(steps, frame.f_lasti, key=lambda step: step.offset) - 1


def _is_passed_on(frame: FrameType, steps: Instructions, place: int) -> bool:
    """False only if the result of this instruction surely ends in a branch, `~` or a call of JAX.

    On the way there, it may go through local variables and operators such as `&`.
    """
    if steps[place + 1].opname.startswith(_BRANCHES) and len(_names(steps[place])) == 1:
        return False
    if (store := steps[place + 1]).opname == "STORE_FAST" and "LOAD" not in steps[place].opname:
        return any(
            i < place or _names(step)[0] != store.argval or _is_passed_on(frame, steps, i)
            for i, step in enumerate(steps)
            if "LOAD_FAST" in step.opname and store.argval in _names(step)
        )
    # The instruction that reads a value is the next one whose source encloses that of the value.
    start, end = _span(steps[place])
    for i, step in enumerate(steps[place:], place):
        first, last = span = _span(step)
        if first <= start and end <= last and span != (start, end):
            if step.opname == "BINARY_OP":
                return _is_passed_on(frame, steps, i)
            if step.opname not in _BEFORE_A_CALL:
                module = str(getattr(_callee(frame, steps, i), "__module__", None))
                return step.opname != "UNARY_INVERT" and not module.startswith(_TAKING_ARRAYS)
    return True


def _callee(frame: FrameType, steps: Instructions, place: int) -> object:
    """What this instruction calls, if that is a variable or an attribute of a module. Else None."""
    found = None
    for step in steps[:place] if "CALL" in steps[place].opname else ():
        if _span(step)[0] == _span(steps[place])[0]:
            if step.opname == "LOAD_GLOBAL":
                found = frame.f_globals.get(step.argval)
            elif step.opname.startswith(_VARIABLES):
                found = _value_of(frame, _names(step)[0])
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                found = vars(found).get(step.argval) if type(found) is ModuleType else None
    return found


def _span(step: Any) -> tuple[tuple[int, int], tuple[int, int]]:
    """The line and the column at which an instruction's source starts, and those of its end."""
    line, end_line, column, end_column = (number or 0 for number in step.positions)
    return (line, column), (end_line, end_column)


def _names(step: dis.Instruction) -> tuple[Any, ...]:
    """From Python 3.13 on, one instruction may load two variables."""
    return step.argval if type(step.argval) is tuple else (step.argval,)
