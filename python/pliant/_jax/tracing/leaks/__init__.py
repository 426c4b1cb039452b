"""Finds the uses of a symbol that call none of its methods, and would otherwise go unguarded.

type(n) is int       `shadowing` gives the answer that a number would
self.length = n      `stored_sizes` finds the size afterwards, and pins it
except TypeError:    `guards.caught_errors` pins the sizes that may have caused the error
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
from jax.experimental import io_callback

from pliant._jax.tracing import hooks
from pliant._jax.tracing.guards import caught_errors
from pliant._jax.tracing.guards.session import Session, current
from pliant._jax.tracing.leaks import shadowing, stored_sizes

_CALLBACKS = "the functions that the program will call"


@contextlib.contextmanager
def watching(session: Session, function: object, arguments: Any = None) -> Iterator[None]:
    """Wraps the tracing of `function`, given the `PyTreeDef` of its arguments."""
    # The arguments may bring functions, and classes with methods.
    nodes = () if arguments is None else _nodes_of(arguments)
    try:
        with shadowing.installed(function, *nodes):
            yield
        caught_errors.pin_for_caught_errors(session)
        callbacks = session.notes.pop(_CALLBACKS, [])
        stored_sizes.pin_stored_sizes(session, callbacks, "a callback holds the size")
    finally:
        # This runs after an error too, since the next attempt will meet what this one has stored.
        # Only the symbols of arguments can be pinned, so without any there is nothing to find.
        if len(session.values) > len(session.data_lines):
            stored_sizes.pin_stored_sizes(session, function, "the size is kept after the trace")


def _nodes_of(structure: Any) -> Iterator[object]:
    """Gives the class and the static data of each node of a pytree."""
    yield from structure.node_data() or ()
    for child in structure.children():
        yield from _nodes_of(child)


def pin_sizes_in_structure(session: Session, structure: object) -> None:
    """Pins the sizes in the static data of the results' pytree."""
    stored_sizes.pin_stored_sizes(session, structure, "the size is in the structure of the results")


def _note_callback(original: Any, *args: Any, **options: Any) -> Any:
    """A callback runs after the trace, so it is searched for sizes too."""
    current().notes.setdefault(_CALLBACKS, []).append(args[0] if args else options.get("callback"))
    return original(*args, **options)


for _function in (jax.pure_callback, io_callback, jax.debug.callback):
    hooks.instead_of(_function)(_note_callback)
