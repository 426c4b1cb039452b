"""Flax NNX's modules and variables, which a function may share and change in place.

They travel as the pytrees that they are. The objects of a call are numbered in the order in which
they are met, and one that is met again is passed as a `Reference`. The traced function returns the
new contents of those that it has changed, and the caller writes them into the originals:

    step(model, optimizer)  # returns Updates(loss, {1: the new kernel, 7: the new count, ...})
"""

import dataclasses
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.tree_util import PyTreeDef

from pliant._calls.constants import Reference

flatten_tree = jax.tree_util.default_registry.flatten

_OBJECT, _STATE = "object", "state"


def _find_role(kind: type) -> str | None:
    """The variables in a `State` outside any module are plain values, as `nnx.split` intends."""
    nnx = sys.modules.get("flax.nnx")
    if nnx is None or not jax.tree_util.is_tree_node(kind):
        return None
    if issubclass(kind, (nnx.Pytree, nnx.Variable)):
        return _OBJECT
    return _STATE if issubclass(kind, nnx.State) else None


_role_of: Callable[[type], str | None] = functools.lru_cache(1024)(_find_role)


def _is_object(node: object) -> bool:
    return _role_of(type(node)) is _OBJECT


def _has_role(node: object) -> bool:
    return _role_of(type(node)) is not None


def holds_objects(tree: Any) -> bool:
    return "flax.nnx" in sys.modules and any(map(_is_object, flatten_tree(tree, _has_role)[0]))


def flatten(tree: Any, known: Sequence[Any] = ()) -> tuple[list[Any], PyTreeDef, list[Any]]:
    """Flattens a tree with a `Reference` leaf for each object that is repeated or `known`.

    Also returns the objects in the order of their numbers, which starts with the known ones.
    """
    if not (known or holds_objects(tree)):
        leaves, structure = flatten_tree(tree)
        return leaves, structure, []
    return _flatten_with_places(tree, known)[:3]


def _flatten_with_places(
    tree: Any, known: Sequence[Any] = ()
) -> tuple[list[Any], PyTreeDef, list[Any], list[int]]:
    """Also returns the place of each new object among all nodes of the tree, in preorder."""
    objects, numbers = list(known), {id(node): number for number, node in enumerate(known)}
    states = {id(node) for node in flatten_tree(tree, _has_role)[0] if not _is_object(node)}
    places: list[int] = []
    place = end_of_state = -1

    def is_repeat(node: Any) -> bool:
        nonlocal place, end_of_state
        place += 1
        role = None if place < end_of_state else _role_of(type(node))
        if role is _OBJECT:
            if id(node) in numbers:
                return True
            numbers[id(node)] = len(objects)
            objects.append(node)
            places.append(place)
        elif role is _STATE and id(node) in states:
            end_of_state = place + flatten_tree(node)[1].num_nodes
        return False

    leaves, structure = flatten_tree(tree, is_repeat)
    leaves = [Reference(numbers[id(x)]) if _is_object(x) else x for x in leaves]
    return leaves, structure, objects, places


class Flattener:
    """A `flatten` that is as fast as JAX's if a tree nests like the last and repeats no object."""

    _latest: tuple[PyTreeDef, list[int]] | None = None

    def flatten(self, tree: Any) -> tuple[list[Any], PyTreeDef, list[Any]]:
        if (latest := self._latest) is not None:
            nodes: list[Any] = []
            leaves, structure = flatten_tree(tree, nodes.append)
            if structure == latest[0]:
                objects = [nodes[place] for place in latest[1]]
                if len(set(map(id, objects))) == len(objects):
                    return leaves, latest[0], objects
        leaves, structure, objects, places = _flatten_with_places(tree)
        self._latest = None if Reference in map(type, leaves) else (structure, places)
        return leaves, structure, objects


def without_references(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: None if type(leaf) is Reference else leaf, tree)


def _link(tree: Any, known: Sequence[Any] = ()) -> tuple[Any, list[Any]]:
    """Replaces each reference with its object. It works in place, as objects may form a cycle."""

    def linked(leaves: list[Any]) -> list[Any]:
        return [objects[leaf.number] if type(leaf) is Reference else leaf for leaf in leaves]

    leaves, _, objects = flatten(tree, known)
    if not any(type(leaf) is Reference for leaf in leaves):
        return tree, objects
    for node in objects[len(known) :]:
        parts, structure = _contents(node)
        if any(type(part) is Reference for part in parts):
            _assign(node, structure.unflatten(linked(parts)))
    parts, structure = flatten_tree(tree, _is_object)
    return structure.unflatten(linked(parts)), objects


def _contents(node: Any) -> tuple[list[Any], PyTreeDef]:
    """Flattens an object, with the objects that it holds as leaves."""
    is_inside = False

    def is_other(part: object) -> bool:
        nonlocal is_inside
        was_inside, is_inside = is_inside, True
        return was_inside and _is_object(part)

    return flatten_tree(node, is_other)  # type: ignore[no-any-return]


def _assign(node: Any, source: Any) -> None:
    if isinstance(node, sys.modules["flax.nnx"].Variable):
        node.update_from_state(source)
    else:
        vars(node).clear()
        vars(node).update(vars(source))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Contents:
    """What one object holds after the function has run."""

    parts: list[Any]
    number: int = dataclasses.field(metadata={"static": True})
    structure: PyTreeDef = dataclasses.field(metadata={"static": True})
    # An object that has not changed is returned only because its arrays were donated.
    has_changed: bool = dataclasses.field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Updates:
    """The results of a function that changes or returns objects that it was given."""

    contents: list[_Contents]
    results: Any
    count: int = dataclasses.field(metadata={"static": True})  # of the call's objects

    def apply(self, objects: Sequence[Any], were_donated: bool = True) -> Any:
        """Changes the call's objects as the function did its copies, and returns the results."""
        if len(objects) != self.count:
            raise TypeError(f"expected {self.count} Flax NNX objects, but got {len(objects)}")
        (contents, results), _ = _link((self.contents, self.results), objects)
        for new in contents:
            if new.has_changed or were_donated:
                _assign(objects[new.number], new.structure.unflatten(new.parts))
        return results


def are_updates(structure: PyTreeDef) -> bool:
    node = structure.node_data()
    return node is not None and node[0] is Updates


def finish(results: Any, objects: Sequence[Any], were_donated: bool = True) -> Any:
    """Applies the results to the call's objects, if they are `Updates`."""
    return results.apply(objects, were_donated) if type(results) is Updates else results


def results_of(results: Any, objects: Sequence[Any]) -> Any:
    """As `finish`, but it leaves the objects as they are."""
    if type(results) is not Updates:
        return results
    return _link((results.contents, results.results), objects)[0][1]


class Watcher:
    """Within a trace, finds out what the function does to the objects in its arguments."""

    def __init__(self, arguments: Any, donors: Sequence[Any]) -> None:
        """`arguments` have references, and `donors` are those of them that are donated."""
        # An object is donated with the argument in which it is met first, as its arrays are there.
        self._donated = {id(node) for donor in donors for node in flatten(donor)[2]}
        self.arguments, self._objects = _link(arguments)
        self._before = list(map(_contents, self._objects))

    def with_updates(self, results: Any) -> Any:
        """Returns `Updates` if the function has changed or returned an object, else `results`."""
        objects, contents = self._objects, []
        for number, (node, before) in enumerate(zip(objects, self._before, strict=True)):
            parts, structure = _contents(node)
            has_changed = structure != before[1] or any(map(operator.is_not, parts, before[0]))
            if has_changed or (id(node) in self._donated and not all(map(_is_object, parts))):
                contents.append(_Contents(parts, number, structure, has_changed))
        leaves, _, with_new = flatten(results, objects)
        if len(with_new) > len(objects) and not any(new.has_changed for new in contents):
            contents = []  # Like a pure function, it returns new objects for the donated ones.
        if not contents and not any(type(leaf) is Reference for leaf in leaves):
            return results
        leaves, structure, _ = flatten((contents, results), objects)
        contents, results = structure.unflatten(leaves)
        return Updates(contents, results, len(objects))
