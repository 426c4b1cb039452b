"""Finds out from the Python stack whose code is asking about a size.

The same question needs different answers. When the user writes `n == 3`, the answer must be true
for this call, and costs a guard. When JAX's `reshape` asks it, it is only looking for a short cut,
and False leads to code that suits all sizes. So each method of a size first looks at the module of
its caller. Frames that only forward a question, such as those of `functools`, are skipped.
"""

import enum
import functools
import sys
import traceback
from collections.abc import Iterator
from types import FrameType, FunctionType

from pliant._jax import compatibility
from pliant._jax.tracing import hooks


class Caller(enum.Enum):
    # Everything but JAX and Pliant, so Flax and other libraries too.
    USER = enum.auto()
    # `jax.numpy` and its like, which may give another result where two sizes are equal.
    JAX_LIBRARY = enum.auto()
    # JAX's primitives and transformations, which test equality to validate or to take a short cut.
    JAX_CORE = enum.auto()


_JAX = ("jax", "jaxlib", "opt_einsum", "pliant")
_LIBRARIES = ("numpy", "scipy", "nn", "random", "image", "ops", "third_party")
_PUBLIC_LIBRARIES = ("jax.experimental.sparse", "jax.example_libraries")
# This part of `jax.numpy` was written with symbols in mind, so it counts as JAX's core.
_AWARE_OF_SYMBOLS = ("jax._src.numpy.indexing",)
# These packages only forward their caller's question.
_FORWARDERS = (
    "abc",
    "collections",
    "contextlib",
    "copy",
    "dataclasses",
    "functools",
    "numpy",
    "reprlib",
    "typing",
)
_OWN_FORWARDERS = (hooks.__name__, compatibility.__name__, "pliant._jax.tracing.numbers.functions")
# So do these methods of the array types in these modules.
_PROTOCOLS = ("__eq__", "__ne__", "__hash__")
_TYPE_MODULES = ("jax._src.core", "pliant._jax.tracing.numbers.avals")
CACHE = type(functools.cache(id))
# Every trace starts in this package, so the frames further out are not part of it.
_TRACE_ROOT = "pliant._tracing."


@functools.cache
def _classify(module: str) -> Caller | None:
    """Gives None for a module that only forwards questions."""
    package, *path = module.split(".")
    if package in _FORWARDERS or module in _OWN_FORWARDERS:
        return None
    if package not in _JAX:
        return Caller.USER
    is_library = path[:1] == ["_src"] and len(path) > 1 and path[1] in _LIBRARIES
    is_library = (is_library and module not in _AWARE_OF_SYMBOLS) or module.startswith(
        _PUBLIC_LIBRARIES
    )
    return Caller.JAX_LIBRARY if is_library else Caller.JAX_CORE


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def module_of_function(function: FunctionType) -> str:
    """Goes by the globals, since a wrapper's `__module__` is that of the function that it wraps."""
    return str(function.__globals__.get("__name__"))


def is_users(module: str) -> bool:
    return _classify(module) is Caller.USER


@functools.cache
def is_watched(module: str) -> bool:
    """Whether the module is part of the user's program or of a library, and not of Python."""
    return is_users(module) and module.partition(".")[0] not in sys.stdlib_module_names


@functools.cache
def computes_on_arrays(module: str) -> bool:
    """Whether the module is one of JAX's that are written, as a library is, on top of its core."""
    is_listed = module.startswith((*_AWARE_OF_SYMBOLS, "jax.experimental."))
    return is_listed or _classify(module) is Caller.JAX_LIBRARY


def is_installed(path: str) -> bool:
    return "-packages" in path


@functools.cache
def is_own(module: str) -> bool:
    """Whether the module is part of the user's program, and not of Python or a library."""
    path = str(getattr(sys.modules.get(module), "__file__", ""))
    return is_watched(module) and not is_installed(path)


def find_caller() -> tuple[Caller, FrameType]:
    """Says who called the function that calls this, and from which frame.

    C code has no frames, so the question of `range(n)` counts as that of whoever called `range`.
    """
    return caller_from(sys._getframe(2))


def caller_from(frame: FrameType) -> tuple[Caller, FrameType]:
    """As `find_caller`, starting at this frame."""
    while True:
        module = module_of(frame)
        caller = _classify(module)
        is_forwarder = caller is None or (
            module in _TYPE_MODULES and frame.f_code.co_name in _PROTOCOLS
        )
        if not is_forwarder or frame.f_back is None:
            return caller or Caller.USER, frame
        frame = frame.f_back


def entry_of(frame: FrameType) -> FrameType | None:
    """The function that the user's code called on the way to `frame`, if within this trace."""
    while (outer := frame.f_back) is not None:
        module = module_of(outer)
        if module.startswith(_TRACE_ROOT):
            break
        if is_users(module):
            return frame
        frame = outer
    return None


def outside(frame: FrameType, *modules: str) -> FrameType:
    """The nearest frame, from this one outwards, that is in none of these modules."""
    while module_of(frame).startswith(modules) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def _frames() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))


def user_module() -> str:
    return next(filter(is_users, map(module_of, _frames())), "")


def is_in_control_flow() -> bool:
    return any(module_of(frame).startswith("jax._src.lax.control_flow") for frame in _frames())
