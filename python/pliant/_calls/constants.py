"""Leaves that are not arrays, such as the functions and flags in an Equinox module.

A trace must see the value of such a leaf, and is valid only for that value. So the leaf is wrapped
in a `Constant`, which makes it part of the structure of its pytree:

    Linear(weight=w, activation=relu)  # two leaves
    Linear(weight=w, activation=Constant(relu))  # one leaf, and `relu` is in the structure
"""

import dataclasses
import enum
import functools
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.tree_util import PyTreeDef

_PLAIN = frozenset((bool, int, float, complex, str, bytes, object, types.NoneType, np.ufunc))
_WITHOUT_STATE = (type, enum.Enum, types.ModuleType, types.EllipsisType, np.dtype, np.generic)
_INEXACT = (float, complex, np.inexact)
_WRAPPING_PACKAGES = ("jax", "jaxlib", "pliant")


@jax.tree_util.register_static
@dataclass(frozen=True)
class Constant:
    value: Any = dataclasses.field(compare=False)
    key: Hashable = dataclasses.field(repr=False)  # from `key_of`


@dataclass(frozen=True)
class Reference:
    """A leaf that stands for a repeated Flax NNX object, by the number that `objects` gives it."""

    number: int


_NAMES = (str, bytes, enum.Enum, Reference)


class _Identity:
    """Compares an object by its identity, and keeps it alive so that its `id` is not reused."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self._value is other._value

    def __hash__(self) -> int:
        return id(self._value)


def key_of(leaf: Any) -> Hashable:
    """Returns a key that is equal for leaves that a trace cannot tell apart.

    Raises a TypeError if the leaf could change between calls without its key changing.
    """
    state = _state_of(leaf)
    try:
        hash(leaf)
    except TypeError:
        return _Identity(leaf), state
    return leaf, state


@functools.lru_cache(256)
def _is_wrapped_function(kind: type) -> bool:
    """Whether it is the type of `jax.nn.relu`, of a jitted function, or of the like."""
    is_cached = kind is type(_is_wrapped_function)
    return is_cached or (
        kind.__module__.partition(".")[0] in _WRAPPING_PACKAGES
        and not issubclass(kind, (jax.Array, functools.partial))
        and issubclass(kind, Hashable)
    )


def contents_of(fun: Callable[..., Any]) -> Hashable:
    """A snapshot of what a callable holds, which does not keep the callable itself alive.

    Raises a TypeError if it could change without its snapshot changing.
    """
    state = _state_of(getattr(fun, "__wrapped__", None) if _is_function(type(fun)) else fun)
    if isinstance(state, tuple) and any(part is fun for part in state):
        raise TypeError(f"a {type(fun).__name__} is its own snapshot")
    return state


def _is_function(kind: type) -> bool:
    return kind is types.FunctionType or _is_wrapped_function(kind)


def _state_of(value: Any) -> Hashable:
    """Returns a snapshot of what the value holds. Each call takes a new one.

    As under `jax.jit`, a trace keeps whatever a function or a class reads from its surroundings.
    """
    kind: Any = type(value)  # It tells 1 from 1.0 and True.
    if _is_function(kind):
        # `jax.vmap(model)` is a function, but it has the state of `model`.
        wrapped = getattr(value, "__wrapped__", None)
        return kind, value, None if wrapped is None else _state_of(wrapped)
    if kind in _PLAIN or isinstance(value, _WITHOUT_STATE):
        # 0.0 and -0.0 compare equal, so a zero goes by its text.
        return kind, repr(value) if isinstance(value, _INEXACT) and value == 0 else value
    if isinstance(value, jax.Array):
        return _Identity(value)
    if isinstance(value, (types.MethodType, types.BuiltinMethodType)):
        return getattr(value, "__func__", value.__name__), _state_of(value.__self__)
    if kind in (functools.partial, jax.tree_util.Partial):
        return _state_of((value.func, value.args, value.keywords))
    if kind is dict:
        return _state_of(list(value.items()))
    if kind in (list, set, frozenset) or isinstance(value, tuple):
        return kind, *map(_state_of, value)
    is_compared_by_value = kind.__hash__ not in (None, object.__hash__)
    if dataclasses.is_dataclass(kind) and (is_compared_by_value or _is_frozen(kind)):
        return _state_of((kind, *(getattr(value, name, None) for name in _attributes_of(value))))
    if is_compared_by_value and not hasattr(value, "__dict__"):
        return kind, value, hash(value)
    raise TypeError(
        f"a {kind.__name__} can change between calls, so it cannot be a constant of a trace: make "
        "it a pytree or a frozen dataclass, or pass it as a static argument"
    )


def _attributes_of(value: Any) -> list[str]:
    """The fields of a dataclass, and the public attributes that its methods have added."""
    names = [field.name for field in dataclasses.fields(value)]
    added = (name for name in getattr(value, "__dict__", ()) if name[0] != "_")
    # A `cached_property` follows from the others.
    return names + [name for name in added if name not in names and not hasattr(type(value), name)]


def _is_frozen(kind: Any) -> bool:
    return bool(kind.__dataclass_params__.frozen)


def _is_constant(node: object) -> bool:
    return type(node) is Constant


def _is_module(node: object) -> bool:
    equinox = sys.modules.get("equinox")
    return equinox is not None and isinstance(node, equinox.Module)


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, (jax.Array, np.ndarray, np.generic, jax.ShapeDtypeStruct))


def _constant_places(tree: Any) -> tuple[int, ...]:
    """Within an Equinox module, numbers are constants too, as under `equinox.filter_jit`."""
    marks: list[bool] = []
    for node in jax.tree.leaves(tree, is_leaf=_is_module):
        if _is_module(node):
            marks += (not _is_array(leaf) for leaf in jax.tree.leaves(node))
        else:
            marks.append(isinstance(node, _NAMES) or (callable(node) and not _is_array(node)))
    return tuple(place for place, is_constant in enumerate(marks) if is_constant)


def wrap_constants(
    tree: Any, name_leaves: Callable[[Any], Sequence[str]]
) -> tuple[Any, tuple[int, ...]]:
    """Also returns the places of the leaves that it has wrapped. `name_leaves` is for errors."""
    places = _constant_places(tree)
    if not places:
        return tree, ()
    leaves, structure = jax.tree.flatten(tree)
    for place in places:
        try:
            leaves[place] = Constant(leaves[place], key_of(leaves[place]))
        except TypeError as error:
            raise TypeError(f"`{name_leaves(tree)[place]}`: {error}") from None
    return jax.tree.unflatten(structure, leaves), places


def unwrap_constants(tree: Any) -> Any:
    """Returns a tree without constants as it is, since a static argument must not be copied."""
    leaves, structure = jax.tree.flatten(tree, is_leaf=_is_constant)
    if not any(map(_is_constant, leaves)):
        return tree
    return jax.tree.unflatten(structure, (x.value if _is_constant(x) else x for x in leaves))


def holds_constants(structure: PyTreeDef) -> bool:
    node = structure.node_data()
    return node is not None and (
        node[0] is Constant or any(map(holds_constants, structure.children()))
    )
