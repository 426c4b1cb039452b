"""Checks each hook against `manifest.txt`, so that one that no longer fits JAX is an error.

With the line `jax._src.callback.emit_python_callback(ctx, callback, ...)`, that function may gain
further parameters. If its first two are renamed or change places, installing its hook raises.
"""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pliant._jax import compatibility


def _read() -> dict[str, list[str]]:
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    entries = (line.partition("#")[0].strip().removesuffix(")").partition("(") for line in lines)
    return {name: rest.replace(",", " ").split() for name, _, rest in entries if name}


# The parameters of each entry, by what comes before them on its line.
EXPECTED = _read()
# The entries that have been checked, which tests compare with all of them.
installed: set[str] = set()


def check_listed(name: str) -> list[str]:
    if name not in EXPECTED:
        raise compatibility.moved(f"{name} is not in the manifest of hooks")
    installed.add(name)
    return EXPECTED[name]


def check_attribute(owner: Any, name: str) -> None:
    check_listed(f"set {owner.__name__}.{name}")
    if not hasattr(owner, name):
        raise compatibility.moved(f"{owner.__name__} has no {name}")


def check_function(function: Callable[..., Any]) -> None:
    """Raises unless the function has the parameters that its hook expects."""
    inner: Any = inspect.unwrap(function)
    name = f"{inner.__globals__['__name__']}.{inner.__code__.co_qualname}"
    expected, actual = check_listed(name), [*inspect.signature(inner).parameters]
    if expected not in (actual, [*actual[: len(expected) - 1], "..."]):
        raise compatibility.moved(
            f"{name} takes ({', '.join(actual)}), not ({', '.join(expected)})"
        )


def find_local(function: Any, name: str) -> int:
    """The place among a function's constants of the code of its local function `name`."""
    for place, constant in enumerate(function.__code__.co_consts):
        if inspect.iscode(constant) and constant.co_name == name and not constant.co_freevars:
            return place
    raise compatibility.moved(f"{function.__name__} has no local function {name} without a closure")


def wrap(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    """Sends all later calls of `owner.name` to `hook`, whose first argument is the original.

    Unlike the hooks of `tracing.hooks`, this one applies to every thread and is never removed.
    """
    original = getattr(owner, name)
    check_function(original)

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    setattr(owner, name, call)
