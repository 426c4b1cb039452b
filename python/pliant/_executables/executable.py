"""Compiled programs: calling, saving and loading them."""

import itertools
import os
import warnings
from collections.abc import Iterable
from typing import Any

import jax
from jax.tree_util import PyTreeDef

from pliant import _native
from pliant._calls import objects
from pliant._calls.call import take_apart
from pliant._calls.interface import Interface, leaf_paths
from pliant._calls.objects import flatten_tree
from pliant._calls.parameters import Parameters
from pliant._jax import arrays, bridge
from pliant._jax.staging import at_top_level, check_special_values, is_plain_call, x64_enabled


class Executable:
    """A program that runs at every size. Any number of threads may call it at once.

    It comes from `pliant.compile`, `pliant.load` or the `compile` method of a jitted function.
    """

    def __init__(self, program: _native.Executable, interface: Interface | None = None) -> None:
        arrays.connect()
        if program.device == "cuda":
            bridge.connect()
        self._program = program
        self._interface = interface
        self._build_result = _bare_or_tuple if interface is None else interface.result_builder()
        self._updates_objects = interface is not None and objects.are_updates(interface.result_tree)
        self._is_direct = not self._updates_objects and not (interface and interface.weak_cases)
        self._accepted_tree: PyTreeDef | None = None
        if interface is not None:
            program.set_weak_results(interface.weak_results)
        if unused := program.unused_donations():
            warnings.warn(
                f"Some donated buffers were not usable: {', '.join(unused)}. "
                f"No result of {program.name} with the same type is left.",
                stacklevel=3,
            )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes JAX or NumPy arrays and Python numbers, and returns `jax.Array`s.

        A traced program takes its function's arguments, less the static ones, and returns the same
        pytree. A module takes one array for each argument of `main`, and returns a single result
        as it is and several as a tuple.
        """
        if is_plain_call() and self._is_direct:
            leaves = self._leaves_of(args, kwargs)
            return self._build_result(self._program.call(leaves, x64_enabled()))
        if not at_top_level():
            raise TypeError(
                f"{self._program.name} is compiled, so JAX cannot transform it: "
                "call it outside jax.jit, jax.grad and jax.vmap"
            )
        found: list[Any] = []
        if self._updates_objects:
            leaves, tree, found = objects.flatten((args, kwargs))
            args, kwargs = tree.unflatten(leaves)
        results = self._build_result(self._checked_call(self._leaves_of(args, kwargs)))
        return objects.finish(results, found)

    def save(self, path: str | os.PathLike[str], target: str | Iterable[str] | None = None) -> None:
        """Writes a `.pliant` file for `pliant.load`, `pliant run` and the C runtime.

        `target` names the machines to compile for, such as `"aarch64"` or `["x86-64", "cuda"]`.
        """
        metadata = "" if self._interface is None else self._interface.to_json()
        targets = None if target is None else [target] if isinstance(target, str) else list(target)
        self._program.save(os.fspath(path), metadata, targets)

    def __repr__(self) -> str:
        return f"<pliant.Executable {self._program.name}>"

    def _leaves_of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Checks how the arguments nest, and returns those that the program takes."""
        if self._interface is None:
            if kwargs:
                raise TypeError(f"{self._program.name} takes no keywords, but got `{min(kwargs)}`")
            return list(args)
        leaves, tree = flatten_tree((args, kwargs))
        if self._accepted_tree is None or tree != self._accepted_tree:
            call = take_apart(Parameters(), args, kwargs)
            traced = self._interface.argument_tree
            if len(call.arrays) < len(leaves) and traced is not None and call.tree == traced:
                return call.arrays
            wanted = self._interface.argument_paths
            # A file has no constants, so only the paths tell that its objects were shared alike.
            unshared = objects.without_references(call.leaf_tree.unflatten(call.leaves))
            if leaf_paths(*unshared) == wanted and len(wanted) < len(leaves):
                return jax.tree.leaves(unshared)
            hint = ": a static leaf must be the example's" if call.constant_places else ""
            self._check_paths(wanted, leaf_paths(args, kwargs), hint)
            self._accepted_tree = tree
        return list(leaves)

    def _run_flat(self, leaves: list[Any]) -> list[Any]:
        """Returns the leaves of the results."""
        results = self._checked_call(leaves)
        return results if self._interface is None else self._interface.restore_dtypes(results)

    def _checked_call(self, leaves: list[Any]) -> list[jax.Array]:
        results = self._program.call(leaves, x64_enabled())
        check_special_values(self._program.name, results)
        interface = self._interface
        return results if interface is None else interface.restore_weak_types(leaves, results)

    def _check_paths(self, wanted: tuple[str, ...], given: tuple[str, ...], hint: str) -> None:
        for want, got in itertools.zip_longest(wanted, given, fillvalue="nothing"):
            if want != got:
                raise TypeError(
                    f"{self._program.name} takes {len(wanted)} arrays and was given {len(given)}, "
                    f"with {got} where it expects {want}{hint}"
                )


def _bare_or_tuple(results: list[jax.Array]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def load(
    path: str | os.PathLike[str], *, check_weights: bool = False, device: str | None = None
) -> Executable:
    """Loads a `.pliant` file. It holds machine code: load only what you would link against.

    Weights of more than 1 MiB are read and compared with their checksum by the first call, or at
    once if `check_weights` is set. Nothing that happens to the file after that changes a result.

    `device` is `"cpu"` or `"cuda"`, and the file must have code for it. Without it, a file that has
    code for both runs on the one that `PLIANT_DEVICE` names, or else on the CPU.
    """
    os.stat(path)  # This raises the usual errors, such as FileNotFoundError.
    program = _native.load(os.fspath(path), check_weights, device)
    return Executable(program, Interface.from_json(program.metadata) if program.metadata else None)
