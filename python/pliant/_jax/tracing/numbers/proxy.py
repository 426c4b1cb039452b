"""The base class of sizes and of the numbers that are computed from them.

A proxy stands for the number that the function would see under `jax.jit`. It has an *example*, a
number of the same type: 1 for `n`, and `np.float64(1)` for `np.sqrt(n)`. A question about the type
is answered from the example, and one about the value pins the symbols:

    isinstance(n, int)   True, with no pin
    f"{n}"               "5", and pins `n`

Only the user's code is given these answers. JAX's own code sees the proxy for what it is.
"""

import contextlib
import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import jax
import numpy as np

from pliant._jax.tracing.bytecode import is_calling_a_cache, is_calling_jit
from pliant._jax.tracing.callers import (
    Caller,
    caller_from,
    entry_of,
    find_caller,
    module_of,
)
from pliant._jax.tracing.expressions import (
    Dim,
    depends_on_data,
    evaluate,
    is_symbolic,
    symbols_of,
    text_of,
)
from pliant._jax.tracing.guards import caught_errors
from pliant._jax.tracing.guards.session import current, is_tracing
from pliant._jax.tracing.lines import user_line

# The reason for a pin is its cause and a piece of advice, which `pliant.explain` shows.
AS_NUMBER = (
    "Python needs the size as a number",
    "use `jax.numpy` for NumPy, `//` for `int`, and `lax.scan` or `lax.fori_loop` for a loop",
)
_AS_KEY = (
    "the size is a key or a static argument",
    "compare it with `==` or `<`, and pass it to a jitted function as it is",
)
_AS_TEXT = ("the size is turned into text", "use `print(x.shape)` or `jax.debug.print`")
# The methods of JAX's objects that give their text to the user's code.
_TEXT_METHODS = ("__repr__", "__str__", "__format__", "str_short", "pretty_print")
_TEXT_WRAPPERS = ("dataclasses", "reprlib")  # around the `__repr__` of a dataclass
_LAYOUT = ("dtype", "ndim", "shape", "size")


def value_of(size: Dim, reason: tuple[str, str] = AS_NUMBER) -> int:
    """Gives the size's value, and pins it if its trace is still running.

    After the trace it has a value only if that trace ended with a pin, and so gave no program.
    """
    if size.scope.session is not None:
        return size.scope.session.pin(size, *reason)  # type: ignore[no-any-return]
    if depends_on_data(size) or not size.scope.is_pinned:
        raise TypeError(
            f"the size `{text_of(size)}` is used after the trace of pliant.jit that made it, which "
            "serves many sizes: pass it as an argument, or return it"
        )
    return evaluate(size, size.scope.values)


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self._value(), *args)


class Proxy:
    __slots__ = ()
    __array_priority__ = 1000  # as for JAX's tracers

    _example: Any

    def _sizes(self) -> list[Dim]:
        """The sizes that it is computed from."""
        raise NotImplementedError

    def _value(self, reason: tuple[str, str] = AS_NUMBER) -> Any:
        """The number that it stands for. This pins its sizes."""
        raise NotImplementedError

    def _astype(self, dtype: Any) -> Any:
        raise NotImplementedError

    def __jax_array__(self) -> jax.Array:
        raise NotImplementedError

    def _is_live(self) -> bool:
        """Whether its trace is still running."""
        return all(size.scope.session is not None for size in self._sizes())

    def _has_value(self) -> bool:
        """Whether `_value` gives a number, or raises the running trace's error for data."""
        is_left_over = all(size.scope.is_pinned for size in self._sizes())
        return self._is_live() or (is_left_over and not self._is_on_data())

    def _is_on_data(self) -> bool:
        return depends_on_data(*self._sizes())

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` and `match` read this if the real type does not fit."""
        return type(self._example if find_caller()[0] is Caller.USER else self)

    def __getattr__(self, name: str) -> Any:
        """The user sees the example's attributes, and JAX sees those that it needs."""
        if name[0] != "_":
            is_users, example = find_caller()[0] is Caller.USER, self._example
            is_array = type(example) not in (int, float, complex)
            # `np.ndim` and its like try the attribute first.
            is_numpys = module_of(sys._getframe(1)).startswith("numpy.")
            if name in _LAYOUT and (is_array or is_numpys):
                return getattr(np.asarray(example), name)
            if name == "astype" and (is_array or not is_users):
                return self._astype
            if is_users and is_array and self._is_on_data():
                return getattr(self.__jax_array__(), name)
            if is_users and hasattr(example, name):
                return getattr(self._value(), name)
            if not is_users and type(example) is not int and name in ("aval", "dtype"):
                aval = jax.typeof(example)
                return aval if name == "aval" else aval.dtype
        raise AttributeError(f"'{type(self._example).__name__}' object has no attribute '{name}'")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if find_caller()[0] is Caller.USER or not is_symbolic(self):
            return np.asarray(self._value(), dtype)
        # JAX computes with shapes in arrays of objects.
        holder = np.empty((), object)
        holder[()] = self._sizes()[0]
        return holder

    __complex__ = _on_value(complex)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle holds the plain number."""
        return operator.getitem, ((self._value(),), 0)

    def __copy__(self) -> "Proxy":
        return self

    def __deepcopy__(self, memo: object) -> "Proxy":
        return self

    def _key(self, frame: FrameType) -> Any:
        """The value to hash, which pins. None if JAX or a cache asks, where a miss does no harm."""
        is_in_a_type = frame.f_code.co_name == "__hash__"  # such as a `ShapeDtypeStruct`
        caller, frame = caller_from(frame)
        while caller is Caller.USER and frame.f_code.co_name == "__hash__" and frame.f_back:
            caller, frame = caller_from(frame.f_back)
        if caller is not Caller.USER or (is_in_a_type and is_calling_a_cache(frame)):
            return None
        if self._is_live() and is_calling_jit(frame):  # It is a static argument.
            return None
        return self._value(_AS_KEY) if self._has_value() else None

    @staticmethod
    @contextlib.contextmanager
    def text_as_numbers() -> Iterator[None]:
        """Within this, the text of a size is its value, even if JAX's code asks for it."""
        notes = current().notes if is_tracing() else {}
        notes[_AS_TEXT] = True
        try:
            yield
        finally:
            notes.pop(_AS_TEXT, None)  # The file's `write` may have printed too.

    def _text(self, write: Callable[[Any], str], asker: tuple[Caller, FrameType]) -> str:
        """Gives the value's text, with a pin, if the user's code may read it; else the symbols."""
        caller, frame = asker
        if caller is Caller.USER:
            is_read = self._has_value()
        elif not self._is_live() or module_of(frame) == "jax._src.export.shape_poly":
            is_read = False
        else:
            session, entry = self._sizes()[0].scope.session, entry_of(frame)
            is_read = _AS_TEXT in session.notes or (
                entry is not None
                and (entry.f_code.co_name in _TEXT_METHODS or module_of(entry) in _TEXT_WRAPPERS)
            )
            is_read = is_read and not self._is_on_data()
            for size in self._sizes():  # It may be part of an error's message.
                caught_errors.note_symbol(session, frame, size)
                session.printed[user_line()] |= symbols_of(size)
        return write(self._value(_AS_TEXT)) if is_read else self._spelling()

    def _spelling(self) -> str:
        return f"<{type(self._example).__name__} of {', '.join(map(text_of, self._sizes()))}>"

    def __format__(self, spec: str) -> str:
        return self._text(lambda value: format(value, spec), find_caller())

    def __str__(self) -> str:
        return self._text(str, find_caller())

    def __repr__(self) -> str:
        return self._text(repr, find_caller())


def is_proxy(value: object) -> bool:
    """Whether it is a size, or a number that is computed from sizes."""
    return issubclass(type(value), Proxy)


def concrete(value: Any) -> Any:
    """The number that a proxy stands for, which pins it. Any other value stays as it is."""
    return value._value() if is_proxy(value) else value
