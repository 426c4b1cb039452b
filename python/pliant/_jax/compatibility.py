"""Tells the user's mistakes from Pliant's own, and from private parts of JAX that have moved."""

import contextlib
import dis
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
from jax._src import config

# pyproject.toml has the same bounds.
OLDEST, NEWEST = "0.10.2", "0.12.2"

_JAX, _PRIVATE = Path(jax.__file__).parent, Path(__file__).parent


class UnsupportedJaxError(ImportError):
    pass


def moved(detail: str) -> UnsupportedJaxError:
    return UnsupportedJaxError(
        f"Pliant uses private parts of JAX that have moved in JAX {jax.__version__} ({detail}). "
        f"It is tested with JAX {OLDEST} to {NEWEST}: install one of those, or a newer Pliant"
    )


def check(error: Exception) -> None:
    """Raises an UnsupportedJaxError if Pliant's own code has failed to find a part of JAX."""
    if isinstance(error, UnsupportedJaxError):
        raise error
    if isinstance(error, AttributeError) and isinstance(error.obj, types.ModuleType):
        owner = error.obj.__name__
    elif isinstance(error, ImportError):
        owner = error.name or ""
    else:
        return
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    innermost = next(file for file in reversed(files) if not file.is_relative_to(_JAX))
    if owner.partition(".")[0] in ("jax", "jaxlib") and innermost.is_relative_to(_PRIVATE):
        raise moved(str(error)) from error


def forward(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Makes a call on behalf of the user's code, so that an error from it is not Pliant's."""
    return function(*args, **options)


def is_fault(error: Exception) -> bool:
    """Whether the error began in Pliant's own code, and is no refusal of the user's program."""
    last: Any = error.__traceback__
    while last.tb_next is not None:
        last = last.tb_next
    code = last.tb_frame.f_code
    if code is forward.__code__ or not Path(code.co_filename).is_relative_to(_PRIVATE.parent):
        return False
    if isinstance(error, (ArithmeticError, MemoryError, OSError)):
        return False
    if code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]:
        return isinstance(error, AssertionError) or type(error) is RuntimeError
    # The compiler raises these for a module that it refuses.
    return not (code.co_name == "compile" and isinstance(error, (ValueError, NotImplementedError)))


def whole_tracebacks(is_wanted: bool) -> contextlib.AbstractContextManager[object]:
    """Keeps JAX from dropping its frames from an error, which would seem to begin in a hook."""
    return config.traceback_filtering("off") if is_wanted else contextlib.nullcontext()


@contextlib.contextmanager
def checked() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        check(error)
        raise
