"""Shadows `type`, `print`, `len` and the functions of `math` during a trace.

`type(x.shape[0]) is int` calls no method of the size, so only `type` itself can see the question.
`print(x.shape)` shows `(n,)` without a pin, but text that is printed to a file can be read again,
so only `print` can tell whether a pin is needed. `len(x)` and `math.sqrt(n)` would pin the size,
and their shadows in `numbers.functions` do not.

`print` is replaced in the table of built-ins. JAX's core and Python's own modules must keep the
real `type` and `len`, which they call very often. So the other shadows go to each place where the
rest of the code finds them:

    type(n)                     the globals of each module, and of the functions that are found
    sqrt(n)                     the globals that a module has imported from `math`
    kind_of(n)                  for `type`, the variables, tables and attributes that are found
    math.sqrt(n)                the attributes of the modules `builtins` and `math`
    eval("type(n)", {"n": n})   the globals that `eval` and `exec` are given

For any other argument a shadow does what the built-in does, so it is safe for all threads to see.
Only `is` can tell it apart, so `len` and `math` are left as they are where the code may ask that.
"""

import __future__

import builtins
import contextlib
import functools
import gc
import inspect
import io
import math
import sys
import threading
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pliant._jax.tracing import hooks
from pliant._jax.tracing.bytecode import globals_beside_is, may_only_call
from pliant._jax.tracing.callers import (
    computes_on_arrays,
    is_watched,
    module_of,
    module_of_function,
)
from pliant._jax.tracing.guards.session import is_tracing
from pliant._jax.tracing.leaks.search import names_in, near
from pliant._jax.tracing.numbers.functions import SHADOWS, Shadow
from pliant._jax.tracing.numbers.proxy import Proxy


class _LikeType(type):
    """The metaclass of the shadow of `type`, which code also subclasses, indexes and compares."""

    def __new__(cls, name: str, bases: tuple[type, ...], body: Any, **options: Any) -> Any:
        """A metaclass that is defined during a trace derives from the real `type`."""
        bases = tuple(type if base is _type else base for base in bases)
        return type(name, bases, body, **options)

    def __call__(cls, /, *args: Any, **options: Any) -> Any:
        if len(args) == 3 and isinstance(args[2], dict):
            body = {"__module__": sys._getframe(1).f_globals.get("__name__"), **args[2]}
            return type(*args[:2], body, **options)
        kind = type(*args, **options)
        if issubclass(kind, Proxy):
            return type(args[0]._example)
        return cls if kind is type else kind

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, type)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, type)

    def __getitem__(cls, parameter: Any) -> Any:
        return types.GenericAlias(type, parameter)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is type

    def __hash__(cls) -> int:
        return hash(type)


_type = type.__new__(_LikeType, "type", (type,), {"__module__": "builtins"})
_SHADOWS: dict[int, Any] = {id(type): _type, **SHADOWS}  # by the id of what each stands for
_AS_GLOBALS = {"type": type, "len": len}
_NAMES = {shadow.__name__ for shadow in _SHADOWS.values()}


def _print(original: Any, /, *values: object, **options: Any) -> None:
    """Prints a size as its symbol on the standard streams. For a file or a `StringIO` it pins."""
    file = sys.stdout if options.get("file") is None else options["file"]
    is_shown = file in (sys.stdout, sys.stderr) and type(file) is not io.StringIO
    with contextlib.nullcontext() if is_shown else Proxy.text_as_numbers():
        original(*values, **options)


class _Shadowed(types.ModuleType):
    """The class of `builtins` and `math`. Python looks plain names up without asking it."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if id(value) not in _SHADOWS or not is_tracing():
            return value
        frame = sys._getframe(1)
        if value is type:
            return _type if is_watched(module_of(frame)) else value
        # The body of a module or a class would keep a shadow that it imports for good.
        is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
        return _SHADOWS[id(value)] if is_function and may_only_call(frame) else value


hooks.assign(builtins, "__class__", _Shadowed)
hooks.assign(math, "__class__", _Shadowed)


def _eval(original: Any, source: Any, /, globals: Any = None, locals: Any = None) -> Any:
    return original(source, *_namespaces(sys._getframe(1), globals, locals))


def _exec(
    original: Any, source: Any, /, globals: Any = None, locals: Any = None, **options: Any
) -> None:
    caller = sys._getframe(1)
    if isinstance(source, (str, bytes)):  # Text inherits the caller's `from __future__`.
        future = caller.f_code.co_flags & __future__.annotations.compiler_flag
        source = compile(source, "<string>", "exec", future)
    original(source, *_namespaces(caller, globals, locals), **options)
    # A new module gets the shadows once its own code has run, as that could keep them for good.
    if "importlib" in module_of(caller) and globals:
        _shadow_for_run(globals)


def _namespaces(caller: types.FrameType, globals: Any, locals: Any) -> tuple[Any, Any]:
    """Completes the arguments of `eval` or `exec`, and passes the shadows on to them.

    New globals get them as built-ins, since the caller may go on to list what `exec` has defined.
    """
    if globals is None:
        own = caller.f_locals
        # From Python 3.13 on, `f_locals` writes through to the variables, which `exec` must not.
        if type(own).__name__ == "FrameLocalsProxy":
            own = dict(own)
        return caller.f_globals, own if locals is None else locals
    if isinstance(globals, dict):
        inherited = caller.f_builtins
        is_shadowed = is_tracing() and is_watched(module_of(caller))
        if "__builtins__" not in globals:
            shadows = _shadows_for(inherited) if is_shadowed else {}
            globals["__builtins__"] = inherited | shadows if shadows else inherited
        if is_shadowed:
            _shadow_for_run(globals, locals)
    return globals, locals


_WRAPPERS: dict[str, Any] = {"print": _print, "eval": _eval, "exec": _exec}
_BUILTINS, _MATH = vars(builtins), vars(math)
_ABSENT = object()
# Most loaded modules are unwatched. Skipping those by one set difference halves the time to scan.
_unwatched: set[str] = set()
# The names under which each watched module has imported a function that has a shadow.
_imported: dict[str, set[str]] = {}
_lock = threading.RLock()
_traces = 0
# These record each change with its place, its new value and its old value.
_changed_items: list[tuple[dict[str, Any], str, object, object]] = []
_changed_attributes: list[tuple[object, str, object, object]] = []


def _set_item(table: dict[str, Any], name: str, value: object) -> None:
    _changed_items.append((table, name, value, table[name]))
    table[name] = value


def _set_attribute(owner: object, name: str, value: object) -> None:
    _changed_attributes.append((owner, name, value, getattr(owner, name)))
    setattr(owner, name, value)


def _restore() -> None:
    """Takes each change back, unless the traced code has put something else in its place."""
    while _changed_items:
        table, name, value, old = _changed_items.pop()
        if table.get(name) is not value:
            continue
        if old is _ABSENT:
            del table[name]
        else:
            table[name] = old
    while _changed_attributes:
        owner, name, value, old = _changed_attributes.pop()
        with contextlib.suppress(ValueError):  # The variable of a cell may have been deleted.
            if getattr(owner, name) is value:
                setattr(owner, name, old)


def _shadows_for(table: object) -> dict[str, Any]:
    """The shadows of these built-ins, without those that a sandbox lacks or has replaced."""
    table = _BUILTINS if table is builtins else table if isinstance(table, dict) else {}
    return {name: _SHADOWS[id(x)] for name, x in _AS_GLOBALS.items() if table.get(name) is x}


_USUAL_SHADOWS = _shadows_for(builtins)


def _shadow_in(namespace: dict[str, Any]) -> None:
    """Shadows the built-ins for these globals."""
    table = namespace.get("__builtins__")
    for name, shadow in (_USUAL_SHADOWS if table is _BUILTINS else _shadows_for(table)).items():
        if name not in namespace:
            namespace[name] = shadow
            _changed_items.append((namespace, name, shadow, _ABSENT))


def _shadow_aliases(table: dict[str, Any], names: Iterable[str]) -> None:
    for name in names:
        shadow = _SHADOWS.get(id(table.get(name)))
        if shadow is not None and table is not _BUILTINS and table is not _MATH:
            _set_item(table, name, shadow)


def _shadow_for_run(globals: dict[str, Any], locals: object = None) -> None:
    with _lock:
        if _traces == 0:
            return
        if is_watched(name := str(globals.get("__name__"))):
            _shadow_in(globals)
            for table in (globals, locals):
                if isinstance(table, dict):
                    _shadow_aliases(table, _NAMES)
        elif name in sys.modules:
            _shadow_module(name)


def _shadow_module(name: str) -> None:
    module: Any = sys.modules.get(name)
    if not is_watched(name):
        # JAX runs these while it lowers and differentiates too, so they get `len` as a hook.
        if name not in _unwatched and computes_on_arrays(name):
            hooks.shadow(module, "len", _SHADOWS[id(len)])
        _unwatched.add(name)
    elif type(module) is types.ModuleType:
        namespace = vars(module)
        if name not in _imported:
            _imported[name] = namespace.keys() & _NAMES
        _shadow_in(namespace)
        _shadow_aliases(namespace, _imported[name])


def _has_type(values: Iterable[object]) -> bool:
    return id(type) in map(id, values)


def _shadow_held_by(holder: Any) -> None:
    """Puts the shadow of `type` wherever this object holds that, if the place can be changed."""
    kind = type(holder)
    if kind is types.FunctionType:
        if is_watched(module_of_function(holder)):
            _shadow_for_function(holder)
    elif kind is dict:
        _shadow_aliases(holder, _names_of_type(holder))
    elif issubclass(kind, type):
        # A metaclass may refuse the change, as that of an enum does.
        if kind.__setattr__ is type.__setattr__ and is_watched(str(holder.__module__)):
            for name in _names_of_type(vars(holder)):
                _set_attribute(holder, name, _type)
    elif is_watched(str(kind.__module__)) and _has_type(gc.get_referents(holder)):
        _shadow_held_by(getattr(holder, "__dict__", None))


def _shadow_for_function(function: types.FunctionType) -> None:
    _shadow_in(function.__globals__)  # They are no module's, if `exec` has defined the function.
    _shadow_aliases(function.__globals__, names_in(function.__code__))
    _shadow_held_by(function.__kwdefaults__)
    if _has_type(defaults := function.__defaults__ or ()):
        _set_attribute(function, "__defaults__", tuple(_type if x is type else x for x in defaults))
    for cell in function.__closure__ or ():
        if _has_type(gc.get_referents(cell)):
            _set_attribute(cell, "cell_contents", _type)


def _names_of_type(table: Mapping[Any, object]) -> list[str]:
    """Leaves out special names, such as the `__origin__` that `typing` compares with `type`."""
    items = [*table.items()] if _has_type([*table.values()]) else []
    return [name for name, x in items if x is type and type(name) is str and name[:2] != "__"]


def _unshadow_for_is(function: types.FunctionType) -> None:
    """`measure is len` needs the real `len`, even though that pins the sizes of its module."""
    for name in globals_beside_is(function.__code__):
        if type(shadow := function.__globals__.get(name)) is Shadow:
            _set_item(function.__globals__, name, shadow.original)


@contextlib.contextmanager
def installed(*roots: object) -> Iterator[None]:
    """Shadows the built-ins in all watched modules, and in the objects that `roots` lead to."""
    global _traces
    holders = near(*roots)
    try:
        with _lock:
            _traces += 1
            if _traces == 1:
                for name, wrapper in _WRAPPERS.items():
                    _set_item(_BUILTINS, name, functools.partial(wrapper, _BUILTINS[name]))
            for name in sys.modules.keys() - _unwatched:
                _shadow_module(name)
            for holder in holders:
                _shadow_held_by(holder)
            for holder in holders:
                if type(holder) is types.FunctionType:
                    _unshadow_for_is(holder)
        yield
    finally:
        with _lock:
            _traces -= 1
            if _traces == 0:
                _restore()
