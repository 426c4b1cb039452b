"""How the flat arguments and results of a program look from Python, and how that is saved.

If `f({"w": w}, x)` returns `{"y": y}`, its program takes two arrays and gives one. The interface
adds that the arguments lie at `args[0]['w']` and `args[1]`, and that the result goes into a dict.
A file holds that tree as `["dict", ["leaf"], ["y"]]`.
"""

import base64
import collections
import json
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.tree_util import PyTreeDef

from pliant._calls.constants import holds_constants, unwrap_constants
from pliant._calls.objects import Updates
from pliant._calls.parameters import leaf_names
from pliant._jax.arrays import with_extended_dtype, with_weak_type
from pliant._jax.staging import node_deserializers, node_serializers

# Axes of the arguments, each as the leaf's place and the axis. If all of them are empty, the flags
# say which results have weak types.
WeakCase = tuple[Sequence[Sequence[int]], Sequence[bool]]


@dataclass(frozen=True)
class Interface:
    """What a program that was traced from Python knows beyond the types of its arrays."""

    argument_paths: tuple[str, ...]  # from `leaf_paths`
    result_tree: PyTreeDef
    weak_results: tuple[bool, ...]
    extended_dtypes: tuple[str | None, ...]  # for each result, from `extended_dtype_of`
    # These two are not saved. The host callbacks are here only to keep them alive.
    callbacks: tuple[object, ...] = ()
    argument_tree: PyTreeDef | None = None  # with its constants
    # `x.mean() if x.size else 0.0` has a weak type only for an empty `x`. The last match counts.
    weak_cases: Sequence[WeakCase] = ()

    def result_builder(self) -> Callable[[list[jax.Array]], Any]:
        """Returns the quickest way from the program's results to the function's."""
        tree = self.result_tree
        if holds_constants(tree):
            return lambda arrays: assemble(tree, self.restore_dtypes(arrays))
        if any(self.extended_dtypes):
            return lambda arrays: tree.unflatten(self.restore_dtypes(arrays))
        if jax.tree_util.treedef_is_leaf(tree) and tree.num_leaves == 1:
            return operator.itemgetter(0)
        unflatten: Callable[[list[jax.Array]], Any] = tree.unflatten
        return unflatten

    def restore_dtypes(self, arrays: Sequence[jax.Array]) -> list[Any]:
        return [
            with_extended_dtype(array, name) if name else array
            for array, name in zip(arrays, self.extended_dtypes, strict=True)
        ]

    def restore_weak_types(self, leaves: Sequence[Any], arrays: list[jax.Array]) -> list[jax.Array]:
        for axes, flags in reversed(self.weak_cases):
            if all(leaves[place].shape[axis] == 0 for place, axis in axes):
                return list(map(with_weak_type, arrays, flags))
        return arrays

    def to_json(self) -> str:
        return json.dumps(
            {
                "argument_paths": self.argument_paths,
                "result_tree": _encode(self.result_tree),
                "weak_results": self.weak_results,
                "disguises": self.extended_dtypes,
            }
            | ({"weak_cases": self.weak_cases} if self.weak_cases else {})
        )

    @staticmethod
    def from_json(text: str) -> "Interface":
        fields = json.loads(text)
        return Interface(
            tuple(fields["argument_paths"]),
            jax.tree.structure(_decode(fields["result_tree"])),
            tuple(fields["weak_results"]),
            tuple(fields["disguises"]),
            weak_cases=fields.get("weak_cases", ()),
        )


def assemble(tree: PyTreeDef, leaves: Sequence[Any]) -> Any:
    """Returns the results of a traced function, with its constants among them."""
    return unwrap_constants(tree.unflatten(leaves))


def leaf_paths(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[str, ...]:
    """Says where each leaf lies, such as `args[0]['w']`, whatever the types of the containers."""
    return (*leaf_names("args", tuple(args)), *leaf_names("kwargs", kwargs))


def _encode(tree: PyTreeDef) -> Any:
    node = tree.node_data()
    if node is None:
        return "leaf"
    kind, data = node
    if kind is Updates:
        raise TypeError(
            "cannot save a function that updates or returns the Flax NNX objects that it is given: "
            "pass and return their state, with `nnx.split` and `nnx.merge`"
        )
    children = [_encode(child) for child in tree.children()]
    if kind is type(None):
        return None
    if kind in (tuple, list):
        return [kind.__name__, children]
    if kind is dict and all(type(key) in (str, int) for key in data):
        return ["dict", children, data]
    if kind in node_serializers:
        name, serialize = node_serializers[kind]
        return ["registered", children, name, base64.b64encode(serialize(data)).decode()]
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return ["namedtuple", children, kind.__name__, kind._fields]
    if kind is dict:
        raise TypeError(f"cannot save a result whose keys are not strings or integers: {data}")
    raise TypeError(
        f"cannot save a result of the type {kind.__qualname__}: "
        "register it with jax.export.register_pytree_node_serialization"
    )


def _decode(encoded: Any) -> Any:
    """Returns a pytree with 0 for each leaf."""
    match encoded:
        case None:
            return None
        case "leaf":
            return 0
        case ["tuple", children]:
            return tuple(map(_decode, children))
        case ["list", children]:
            return list(map(_decode, children))
        case ["dict", children, keys]:
            return dict(zip(keys, map(_decode, children), strict=True))
        case ["namedtuple", children, name, fields]:
            return collections.namedtuple(name, fields, rename=True)(*map(_decode, children))
        case ["registered", children, name, data]:
            if name not in node_deserializers:
                raise ValueError(
                    f"the results hold a {name}: register that name with "
                    "jax.export.register_pytree_node_serialization before loading"
                )
            _, deserialize, build = node_deserializers[name]
            return build(deserialize(base64.b64decode(data)), list(map(_decode, children)))
    raise ValueError(f"the results hold a node of an unknown kind: {encoded!r}")
