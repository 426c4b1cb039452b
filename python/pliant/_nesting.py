"""A call of a `pliant.jit` function under `jax.jit`, `jax.grad` or `jax.vmap`."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax

from pliant._history import Labels
from pliant._jax import transformations
from pliant._jax.arrays import Aval
from pliant._jax.staging import CapturesError
from pliant._jax.tracing.expressions import depends_on_data, evaluate, is_symbolic, text_of
from pliant._jax.transformations import must_inline, outside_transformations
from pliant._tracing import Job
from pliant._versions import Shared, Version, Versions

__all__ = ["call", "must_inline", "outside_transformations"]


class Callee:
    """The versions of a function, as a flat function that others can be derived from."""

    def __init__(self, versions: Versions) -> None:
        self._versions = versions
        self._derived: dict[Hashable, Callee] = {}
        self.name = versions.job.name

    def version_for(self, given: Sequence[Aval]) -> Version:
        with outside_transformations():
            return self._versions.find(given)

    def run(self, arrays: Sequence[Any]) -> list[Any]:
        with outside_transformations():
            version, results = self._versions.call(list(arrays))
            return version.outcome.compiled.interface.undisguised(results)

    def stage(self, avals: Sequence[Aval]) -> jax.stages.Traced:
        job = self._versions.job
        args, kwargs = job.tree.unflatten(
            jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type) for aval in avals
        )
        return job.trace(*args, **kwargs)

    def result_types(self, given: Sequence[Aval]) -> list[Aval]:
        version = self.version_for(given)
        results = version.outcome.compiled.results
        if depends_on_data(*(size for aval in results for size in aval.shape)):
            raise TypeError(
                f"a result of {self.name} has a size that depends on data, which `jax.jit` and "
                "JAX's control flow cannot hold: use `pliant.jit` for the outer function too"
            )
        values = version.outcome.signature.solve(given)
        return [
            Aval(tuple(evaluate(size, values) for size in aval.shape), aval.dtype, aval.weak_type)
            for aval in results
        ]

    def labels(self, given: Sequence[Aval]) -> Labels:
        """Of the arguments. A derived function need not be compiled to give them."""
        return self._versions.hints or _labels_of(self.version_for(given).outcome.signature.avals)

    def derive(
        self,
        key: Hashable,
        purpose: str,
        function: Callable[..., Any],
        labels: Callable[[], Labels],
    ) -> "Callee":
        """Gives the one callee for `key`. It starts with the sizes in `labels` as symbols."""
        if key not in self._derived:
            self._derived[key] = self.derive_once(purpose, function, labels())
        return self._derived[key]

    def derive_once(self, purpose: str, function: Callable[..., Any], labels: Labels) -> "Callee":
        versions = self._versions
        names = [f"args[{place}]" for place in range(len(labels))]
        tree = jax.tree.structure((tuple(names), {}))
        name = f"{purpose} of {self.name}"
        job = Job(name, jax.jit(function, keep_unused=True).trace, tree, versions.job.options)
        shared = Shared((), versions.shared.is_strict, versions.shared.log, versions.shared.lock)
        return Callee(Versions(job, shared, names, None, f"JAX asks for {name}", labels))


def _labels_of(avals: Sequence[Aval]) -> Labels:
    return tuple(
        tuple(text_of(size) if is_symbolic(size) else None for size in aval.shape) for aval in avals
    )


def call(versions: Versions, leaves: list[Any]) -> Any:
    if versions.callee is None:
        versions.callee = Callee(versions)
    callee, given = versions.callee, versions.types_of(leaves)
    try:
        version = callee.version_for(given)
    except CapturesError as error:
        # The captured values become arguments, of a function that lives as long as they do.
        function = transformations.with_captured(callee, error.tracers)
        leaves, given = [*leaves, *error.tracers], [*given, *map(jax.typeof, error.tracers)]
        callee = callee.derive_once("a closure", function, _labels_of(given))
        version = callee.version_for(given)
    results = transformations.call(callee, leaves)
    return version.outcome.compiled.interface.assemble(results)
