"""Follows references from a function, to find the objects and the code that it may use.

From a function, the search goes on to its closure, its defaults and the globals that it names, and
from any other object to its attributes and items. It leaves out JAX's own objects, which keep sizes
in their caches. Only `near` goes on into installed libraries, and only a short way.
"""

import functools
import gc
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import jax
from jax._src import core

from pliant._jax.tracing.callers import CACHE, is_own, is_watched, module_of_function
from pliant._jax.tracing.numbers.proxy import Proxy

# The search is breadth first and stops at this many objects, since it may meet a whole data set.
_MOST_OBJECTS = 20_000
# All that a Flax layer leads to would take 50 ms to search. This many objects take under 1 ms.
_MOST_IN_LIBRARIES = 300
# These types of JAX's are searched after all, because users keep sizes in them.
_SEARCHED = (core.ShapedArray, jax.ShapeDtypeStruct, jax.tree_util.PyTreeDef, jax.tree_util.Partial)
_SKIPPED = (types.FrameType, types.TracebackType, types.CodeType, Proxy)


@functools.lru_cache(4096)
def names_in(code: types.CodeType) -> frozenset[str]:
    """The globals, attributes and modules that the code names, in nested functions too."""
    nested = (names_in(x) for x in code.co_consts if type(x) is types.CodeType)
    return frozenset(code.co_names).union(*nested)


def _parts_of(value: Any, in_libraries: bool) -> Iterable[Any]:
    """The objects that the search goes on to from this one."""
    kind, is_searched = type(value), is_watched if in_libraries else is_own
    if kind is types.FunctionType:
        state = value.__closure__, value.__defaults__, value.__kwdefaults__, value.__dict__
        if not is_searched(module_of_function(value)):
            return state
        return (*state, *_named_by(value))
    if issubclass(kind, type):
        is_open = is_searched(str(value.__module__))
        return (*vars(value).values(), *value.__bases__) if is_open else ()
    if issubclass(kind, types.ModuleType):
        is_open = kind is types.ModuleType and is_own(value.__name__)
        return [x for name, x in vars(value).items() if name[:2] != "__"] if is_open else ()
    if issubclass(kind, _SKIPPED):
        return ()
    if kind is CACHE:
        # Its results may be functions. Its keys may hold sizes, but those only make it miss.
        return gc.get_referents(value) if in_libraries else (vars(value).get("__wrapped__"),)
    package = str(kind.__module__).partition(".")[0]
    if package in ("jax", "jaxlib", "pliant") and not issubclass(kind, _SEARCHED):
        # A transformed function leads to the user's, and a static leaf to its value.
        attributes = getattr(value, "__dict__", {})
        return attributes.get("__wrapped__"), attributes.get("value")
    return gc.get_referents(value)


def _named_by(function: types.FunctionType) -> list[Any]:
    """The globals that a function names, and the attributes that it names of modules.

    A library is too large to be searched as a whole, as a module of the user's own is.
    """
    names = sorted(names_in(function.__code__))
    named = [*map(function.__globals__.get, names), *gc.get_referents(*function.__closure__ or ())]
    imported = (sys.modules.get(name) for name in names if name not in function.__globals__)
    modules = [x for x in (*named, *imported) if type(x) is types.ModuleType]
    for module in modules:
        if is_watched(module.__name__):
            named += (attributes := [*map(vars(module).get, names)])
            modules += (x for x in attributes if type(x) is types.ModuleType and x not in modules)
    return named


def reachable_from(*roots: object, in_libraries: bool = False) -> Iterator[Any]:
    most = len(roots) + _MOST_IN_LIBRARIES if in_libraries else _MOST_OBJECTS
    found = {id(root): root for root in roots}
    queue = [*found.values()]
    for value in queue:
        yield value
        parts = _parts_of(value, in_libraries) if len(queue) < most else ()
        # The collector does not track a table of plain values, but a function may name one.
        for part in parts if type(value) is types.FunctionType else filter(gc.is_tracked, parts):
            if len(queue) >= most:
                break
            if id(part) not in found:
                found[id(part)] = part
                queue.append(part)


def near(*roots: object) -> list[Any]:
    """The objects that `roots` lead to, and the nearest of those in libraries."""
    found = [*reachable_from(*roots)]
    return [*found, *reachable_from(*filter(_is_entry_of_library, found), in_libraries=True)]


def _is_entry_of_library(value: Any) -> bool:
    if type(value) is types.FunctionType:
        module = module_of_function(value)
    elif issubclass(type(value), type):
        module = str(value.__module__)
    else:
        return type(value) is CACHE
    return is_watched(module) and not is_own(module)
