"""What users are told if the private parts of their JAX are not where Pliant knows them."""

import contextlib
import traceback
import types
from collections.abc import Iterator
from pathlib import Path

import jax

# pyproject.toml has the same bounds.
OLDEST, NEWEST = "0.10.2", "0.12.2"

_JAX, _PRIVATE = Path(jax.__file__).parent, Path(__file__).parent


class UnsupportedJaxError(ImportError):
    pass


def check(error: Exception) -> None:
    """Raises if `error` is Pliant's own code missing a part of JAX."""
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
        raise UnsupportedJaxError(
            f"Pliant uses private parts of JAX that have moved in JAX {jax.__version__} ({error}). "
            f"It is tested with JAX {OLDEST} to {NEWEST}: install one of those, or a newer Pliant"
        ) from error


@contextlib.contextmanager
def checked() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        check(error)
        raise
