"""Leaves that are no arrays, such as the functions and flags in an Equinox module."""

import functools
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.tree_util import PyTreeDef


@jax.tree_util.register_static
@dataclass(frozen=True)
class Constant:
    """Makes a leaf part of the structure of its pytree, so that a trace sees its value."""

    kind: type  # tells 1 from 1.0 and True
    value: Any


def _is_constant(node: object) -> bool:
    return type(node) is Constant


def _is_module(node: object) -> bool:
    equinox = sys.modules.get("equinox")
    return equinox is not None and isinstance(node, equinox.Module)


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, (jax.Array, np.ndarray, np.generic, jax.ShapeDtypeStruct))


def constant_places(tree: Any) -> tuple[int, ...]:
    """Which leaves are functions, or what `equinox.filter_jit` would keep from a trace."""
    marks: list[bool] = []
    for node in jax.tree.leaves(tree, is_leaf=_is_module):
        if _is_module(node):
            marks += (not _is_array(leaf) for leaf in jax.tree.leaves(node))
        else:
            marks.append(callable(node) and not _is_array(node))
    return tuple(place for place, is_constant in enumerate(marks) if is_constant)


def conceal(tree: Any) -> Any:
    places = constant_places(tree)
    if not places:
        return tree
    leaves, structure = jax.tree.flatten(tree)
    for place in places:
        leaves[place] = Constant(type(leaves[place]), leaves[place])
    return jax.tree.unflatten(structure, leaves)


def holds_constants(structure: PyTreeDef) -> bool:
    node = structure.node_data()
    return node is not None and (
        node[0] is Constant or any(map(holds_constants, structure.children()))
    )


def reveal(tree: Any) -> Any:
    """Undoes `conceal`."""
    return jax.tree.map(
        lambda node: node.value if _is_constant(node) else node, tree, is_leaf=_is_constant
    )


def through_constants(fun: Callable[..., Any]) -> Callable[..., Any]:
    """`fun`, for concealed arguments and with concealed results."""

    def restored(argument: Any) -> Any:
        # A static argument must stay the very object that it is.
        has_constants = any(map(_is_constant, jax.tree.leaves(argument, is_leaf=_is_constant)))
        return reveal(argument) if has_constants else argument

    def call(*args: Any, **kwargs: Any) -> Any:
        keywords = {name: restored(argument) for name, argument in kwargs.items()}
        return conceal(fun(*map(restored, args), **keywords))

    return functools.update_wrapper(call, fun, updated=())
