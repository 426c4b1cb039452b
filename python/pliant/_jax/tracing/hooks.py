"""Patches JAX while some thread traces for Pliant, in a way that other threads do not notice.

A hook takes the original function as its first argument:

    @hooks.instead_of(lax.top_k)
    def _take_as_count(original, operand, k, **options):
        return original(operand, as_size(k), **options)

The decorator only registers the hook, and checks it against `manifest.txt`. All hooks go in when
the first thread starts to trace, and come out when the last one stops. In between, a hooked
function calls the original on each thread that is not tracing.
"""

import contextlib
import gc
import inspect
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pliant._jax import manifest

Hook = TypeVar("Hook", bound=Callable[..., Any])

_ABSENT = object()
# Each change is an object, the name of one of its attributes, and the value to give it.
_changes: list[tuple[Any, str, object]] = []
_originals: list[object] = []
_lock = threading.Lock()
_tracing_threads = 0
_was_collecting = False


class _Thread(threading.local):
    is_hooked = False


_thread = _Thread()


def assign(owner: object, name: str, value: object) -> None:
    """Sets an attribute for all threads, so `value` must do no harm to plain JAX."""
    manifest.check_attribute(owner, name)
    _add(owner, name, value)


def shadow(module: types.ModuleType, name: str, value: object) -> None:
    """As `assign`, for a built-in. It relies on nothing of JAX's, so no manifest lists it."""
    if name not in vars(module):
        _add(module, name, value)


def _add(owner: object, name: str, value: object) -> None:
    with _lock:
        _changes.append((owner, name, value))
        if _tracing_threads > 0:  # A module was imported in the middle of a trace.
            _apply(owner, name, value)


def _switch(hook: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs) if _thread.is_hooked else original(*args, **kwargs)

    return call


def _trampoline(*args: Any, **kwargs: Any) -> Any:
    """The code of every hooked function. `_code_that_calls` replaces the string."""
    target: Any = "the target"
    return target(*args, **kwargs)


def _code_that_calls(target: Callable[..., Any]) -> types.CodeType:
    code = _trampoline.__code__
    constants = tuple(target if isinstance(value, str) else value for value in code.co_consts)
    return code.replace(co_consts=constants)


def instead_of(function: Callable[..., Any]) -> Callable[[Hook], Hook]:
    """Sends calls of `function` to the decorated hook.

    Setting the module's attribute would not do, because callers hold the function itself, in
    imports and in tables of rules. So this swaps the function's code.
    """
    inner: Any = inspect.unwrap(function)
    if not inner.__module__.startswith("numpy"):  # Only NumPy's public API is hooked.
        manifest.check_function(inner)
    original = types.FunctionType(
        inner.__code__, inner.__globals__, inner.__name__, inner.__defaults__, inner.__closure__
    )
    original.__kwdefaults__ = inner.__kwdefaults__

    def decorate(hook: Hook) -> Hook:
        _add(inner, "__code__", _code_that_calls(_switch(hook, original)))
        return hook

    return decorate


def instead_of_local(function: Callable[..., Any], name: str) -> Callable[[Hook], Hook]:
    """As `instead_of`, for a function without a closure that is defined within `function`."""
    outer: Any = inspect.unwrap(function)
    constants = list(outer.__code__.co_consts)
    place = manifest.find_local(outer, name)
    original = types.FunctionType(constants[place], outer.__globals__)
    manifest.check_function(original)

    def decorate(hook: Hook) -> Hook:
        constants[place] = _code_that_calls(_switch(hook, original))
        _add(outer, "__code__", outer.__code__.replace(co_consts=tuple(constants)))
        return hook

    return decorate


def instead_of_binding(primitive: Any) -> Callable[[Hook], Hook]:
    """As `instead_of`, for the `bind` of one primitive."""
    manifest.check_listed(f"bind {primitive.name}")

    def decorate(hook: Hook) -> Hook:
        _add(primitive, "bind", _switch(hook, primitive.bind))
        return hook

    return decorate


def _apply(owner: object, name: str, value: object) -> None:
    is_own = name in ("__code__", "__class__") or name in vars(owner)
    _originals.append(getattr(owner, name) if is_own else _ABSENT)
    setattr(owner, name, value)


def _remove() -> None:
    for owner, name, _ in reversed(_changes):
        original = _originals.pop()
        if original is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


@contextlib.contextmanager
def installed() -> Iterator[None]:
    """Turns the hooks on for this thread.

    It also pauses the garbage collector, because a trace makes many objects and frees few of them.
    """
    global _tracing_threads, _was_collecting
    with _lock:
        if _tracing_threads == 0:
            _was_collecting = gc.isenabled()
            gc.disable()
            for change in _changes:
                _apply(*change)
        _tracing_threads += 1
    was_hooked, _thread.is_hooked = _thread.is_hooked, True
    try:
        yield
    finally:
        _thread.is_hooked = was_hooked
        with _lock:
            _tracing_threads -= 1
            if _tracing_threads == 0:
                _remove()
                if _was_collecting:
                    gc.enable()
