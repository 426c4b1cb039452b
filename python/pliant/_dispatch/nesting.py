"""A call of a `pliant.jit` function under `jax.jit`, `jax.grad`, `jax.vmap` or `checkify`.

The call binds a primitive, whose parameter is a `Callee`. Each rule of that primitive asks the
callee to derive further jaxprs, and binds the primitive again with those. For `jax.grad(f)`:

    f ── the derivative of f ─┬─ forward part
                              └─ linear part ── the transpose of the derivative of f

The Python function is traced once, and only the jaxprs that JAX goes on to run are compiled, here
the forward part and the transpose. The tree is kept, so a second gradient compiles nothing.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.tree_util import PyTreeDef

from pliant._calls.interface import assemble
from pliant._dispatch.versions import Shared, Versions, accepts, warn_of_traces
from pliant._executables.executable import Executable
from pliant._jax import staging
from pliant._jax.arrays import Aval, aval_of
from pliant._jax.tracing import Guard, Jaxpr, has_size, jaxprs
from pliant._jax.transformations import derivatives, primitive
from pliant._jax.transformations.primitive import outside_transformations
from pliant._jax.transformations.replaying import with_sizes
from pliant._native import BrokenGuard
from pliant._tracing.function import Stage, Trace, hold, result_types
from pliant._tracing.guesses import Answers, Candidate, agree, guesses_in, until_right
from pliant._tracing.replays import KeptJaxpr, Sizes, Transform, size_argument
from pliant._tracing.retries import Assumptions

_RECENT_SHAPES = 64

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class _Program:
    guards: Sequence[Guard]  # beyond those of its jaxpr
    executable: Executable
    extra_symbols: Sequence[str]  # It takes each as a further argument.


@dataclass(frozen=True, eq=False)
class _Derivation:
    guards: Sequence[Guard]  # beyond those of the jaxpr that it is derived from
    parts: Sequence["_Node"]
    layout: Any  # as the `Transform` has returned it


@dataclass(frozen=True, eq=False)
class _Node:
    """A jaxpr, with the programs and derivations that have been made of it."""

    kept: KeptJaxpr
    versions: Versions
    trace: Trace | None = None  # if the jaxpr can share the program of a plain call
    made: dict[Hashable, list[Any]] = field(default_factory=dict)

    def find(
        self,
        key: Hashable,
        sizes: Sizes,
        answers: Answers,
        make: Callable[[], tuple[Candidate, Assumptions]],
    ) -> Candidate:
        """Returns what has been made for `key` and is valid at these sizes, or makes it."""
        with self.versions.shared.lock, outside_transformations():
            known: list[Candidate] = self.made.setdefault(key, [])
            for item in known:
                if hold(item.guards, sizes) and agree(item.guards, answers):
                    return item
            item, assumptions = make()
            known.append(item)
            warn_of_traces(self.kept.name, len(known), assumptions, "a guard did not hold")
            return item


@dataclass(frozen=True, eq=False)
class Callee:
    """A jaxpr at the sizes of one call. It is the parameter of the primitive that JAX binds."""

    node: _Node
    sizes: Sizes
    is_joint: bool = False  # whether it computes values and their tangents together
    # The function's own callee has its trace and the types of the arguments. A derived one has not.
    origin: tuple[Trace, Sequence[Aval]] | None = None
    # After a wrong guess the function is traced again, so this keeps it alive for such a call.
    stage: Stage | None = None

    @property
    def name(self) -> str:
        return self.node.kept.name

    @property
    def jaxpr(self) -> Jaxpr:
        return self.node.kept.jaxpr

    def __repr__(self) -> str:
        return self.name

    def as_joint(self) -> "Callee":
        return dataclasses.replace(self, is_joint=True)

    def derive(
        self,
        purpose: str,
        use: Callable[[Sequence["Callee"], Any], Result],
        transform: Transform,
        *settings: Hashable,
        **further: Sequence[int],
    ) -> Result:
        """Calls `use` with what `transform(jaxpr, *settings, *further sizes)` returns.

        The further sizes become symbols that are named after their keyword, unless they are 0.
        """
        return self._with_right_guesses(
            lambda callee: callee._derive(purpose, use, transform, settings, further)
        )

    def run(self, arrays: Sequence[Any]) -> list[Any]:
        return self._with_right_guesses(lambda callee: callee.run_with_details(arrays)[0])

    def run_with_details(self, arrays: Sequence[Any]) -> tuple[list[Any], Executable, list[Any]]:
        """Returns the results, the executable that has computed them, and its arguments."""

        def run(program: _Program) -> tuple[list[Any], Executable, list[Any]]:
            leaves = [*arrays, *self._size_arguments(program)]
            return program.executable._run_flat(leaves), program.executable, leaves

        given = list(map(aval_of, arrays))
        with outside_transformations():
            return until_right(self.name, functools.partial(self._program_for, given), run)

    def offer_to_xla(self, given: Sequence[Aval]) -> tuple[int, Executable, list[Any]]:
        """Returns the id of a program, what keeps it alive, and its arguments after the jaxpr's."""
        program = self._program_for(given, {})
        executable = program.executable
        return executable._program.offer_to_xla(), executable, self._size_arguments(program)

    def _with_right_guesses(self, use: Callable[["Callee"], Result]) -> Result:
        """After a wrong guess about data, goes on with a trace whose results have the same types.

        `call` handles wrong guesses too. But JAX may run the primitive from a jaxpr, as `checkify`
        does, when `call` has long returned.
        """
        if self.origin is None:
            return use(self)
        trace, given = self.origin

        def instead(other: Trace, callee: Callee) -> list[Result]:
            ours, theirs = (result_types(x.jaxpr, x.sizes) for x in (self, callee))
            is_alike = other.staged.out_tree == trace.staged.out_tree and ours == theirs
            return [use(callee)] if is_alike else []

        try:
            return use(self)
        except BrokenGuard as error:
            if error.origin not in map(Guard.origin, guesses_in(trace.guards)):
                raise
            if found := _with_callee(self.node.versions, given, instead, [(trace, error.origin)]):
                return found[0]
            raise

    def _derive(
        self,
        purpose: str,
        use: Callable[[Sequence["Callee"], Any], Result],
        transform: Transform,
        settings: tuple[Hashable, ...],
        further: Mapping[str, Sequence[int]],
    ) -> Result:
        kept = self.node.kept
        name, sizes, new_sizes = f"{purpose} of {self.name}", dict(self.sizes), list[int | str]()
        for stem, values in further.items():
            for value in values:
                names = (f"{stem}_{number}" for number in range(len(sizes) + 1))
                symbol = next(x for x in names if x not in sizes)
                sizes[symbol] = value
                new_sizes.append(symbol if value else 0)

        def apply(jaxpr: Jaxpr, *dims: Any) -> Any:
            return transform(jaxpr, *settings, *dims)

        def make(answers: Answers) -> tuple[_Derivation, Assumptions]:
            (parts, layout), assumptions = kept.derive(name, apply, new_sizes, sizes, answers)
            nodes = [_Node(part, self.node.versions) for part in parts]
            return _Derivation(kept.added_guards(assumptions), nodes, layout), assumptions

        def find(answers: Answers) -> _Derivation:
            key = (transform, settings, tuple(new_sizes))
            return self.node.find(key, sizes, answers, functools.partial(make, answers))

        def run(derived: _Derivation) -> Result:
            parts = [Callee(node, sizes, self.is_joint) for node in derived.parts]
            return use(parts, derived.layout)

        return until_right(name, find, run)

    def _size_arguments(self, program: _Program) -> list[Any]:
        return [size_argument(self.sizes[name]) for name in program.extra_symbols]

    def _program_for(self, given: Sequence[Aval], answers: Answers) -> _Program:
        node, versions, sizes = self.node, self.node.versions, self.sizes
        if node.trace is not None:
            with outside_transformations():
                version = versions.compiled_from(node.trace, sizes, given)
            if version is not None and agree(version.guards, answers):
                return _Program(node.kept.added_guards(version.assumptions), version.executable, ())

        def make(kept: KeptJaxpr) -> tuple[_Program, Assumptions]:
            (compiled, extra), assumptions = kept.compile(sizes, answers, versions.function)
            version = versions.shared.add(compiled, assumptions, f"JAX asks for {self.name}")
            return _Program(kept.added_guards(assumptions), version.executable, extra), assumptions

        program = node.find("general", sizes, answers, lambda: make(node.kept))
        types = [*given, *map(aval_of, self._size_arguments(program))]
        if accepts(program.executable._program, types):
            return program
        # The jaxpr takes something for granted that is false at these sizes.
        return node.find("fixed", sizes, answers, lambda: make(node.kept.at(sizes)))


class _Callees:
    """Finds the callee for the types of a call, among the traces of one form of a function."""

    def __init__(self, versions: Versions) -> None:
        self._versions = versions
        self._nodes: dict[Trace, _Node] = {}
        # Solving for the symbols takes longer than a small call does.
        self.find = functools.lru_cache(_RECENT_SHAPES)(self._find)

    def _find(
        self, given: Sequence[Aval], answers: Sequence[tuple[str, bool]]
    ) -> tuple[Trace, Callee]:
        versions = self._versions
        with versions.shared.lock, outside_transformations():
            trace, sizes = versions.find_trace(given, dict(answers))
            if trace not in self._nodes:
                kept = KeptJaxpr.of(versions.function.name, trace, versions.shared.is_strict)
                # A transformation may need the arguments again, so its programs must not donate.
                own = None if staging.donates(trace.staged) else trace
                self._nodes[trace] = _Node(kept, versions, own)
        return trace, Callee(self._nodes[trace], sizes, origin=(trace, given))


def _with_callee(
    versions: Versions,
    given: Sequence[Aval],
    use: Callable[[Trace, Callee], Result],
    broken: Sequence[tuple[Trace, str]] = (),
) -> Result:
    """Calls `use` with each trace in turn, until one has guessed right about the data."""
    with versions.shared.lock:
        known: _Callees = versions.callees or _Callees(versions)
        versions.callees = known
    callees: dict[Trace, Callee] = {}

    def find(answers: Answers) -> Trace:
        trace, callees[trace] = known.find(tuple(given), tuple(answers.items()))
        return trace

    name = versions.function.name
    return until_right(name, find, lambda trace: use(trace, callees[trace]), broken)


def call(versions: Versions, leaves: list[Any]) -> Any:
    """Binds the primitive for one call of the function. Nothing is donated."""

    def use(trace: Trace, callee: Callee) -> Any:
        if guesses_in(trace.guards):
            callee = dataclasses.replace(callee, stage=versions.function.make_stage())
        return assemble(trace.staged.out_tree, primitive.call(callee, leaves))

    try:
        return _with_callee(versions, versions.types_of(leaves), use)
    except staging.CapturesError as error:
        tracers = error.tracers
    return call(_closure_converted(versions, tracers), [*leaves, *tracers])


def inline(versions: Versions, leaves: list[Any]) -> tuple[list[Any], PyTreeDef] | None:
    """Copies an existing trace into the trace of another function. Returns None if none fits."""
    given = list(map(jax.typeof, leaves))
    if has_size(*(aval.shape for aval in given)) or not (found := versions.known_trace(given, {})):
        return None
    trace, sizes = found
    jaxpr = trace.staged.jaxpr
    # Sizes that depend on data, and the symbols in custom rules, belong to the trace's session.
    if trace.session.data_lines or (sizes and derivatives.has_custom_rules(jaxpr)):
        return None
    return jaxprs.run(with_sizes(jaxpr, sizes), *map(jnp.asarray, leaves)), trace.staged.out_tree


def program_for(versions: Versions, leaves: list[Any]) -> tuple[Executable, list[Any]]:
    """Runs the call without donation, as only a run shows which guards on data hold."""
    given = versions.types_of(leaves)
    return _with_callee(versions, given, lambda _, callee: callee.run_with_details(leaves)[1:])


def _closure_converted(versions: Versions, tracers: Sequence[Any]) -> Versions:
    """Returns the function with these tracers from its closure as further arguments.

    The result serves one call, since the next has other tracers.
    """
    function, shared = versions.function, versions.shared
    own_stage = function.make_stage()

    def with_captured(*values: Any) -> Any:
        own, captured = values[: -len(tracers)], values[-len(tracers) :]
        by_id = dict(zip(map(id, tracers), captured, strict=True))
        args, kwargs = function.tree.unflatten(map(jax.typeof, own))
        staged = own_stage(*args, **kwargs)
        consts = [by_id.get(id(const), const) for const in staging.captured_by(staged)]
        return staged.out_tree.unflatten(jaxprs.run(staged.jaxpr, *consts, *own))

    names = [*versions.names, *(f"captured[{place}]" for place in range(len(tracers)))]
    tree = jax.tree.structure((tuple(names), {}))
    stage = jax.jit(with_captured, keep_unused=True).trace
    name = f"a closure of {function.name}"
    return Versions(
        dataclasses.replace(function, name=name, make_stage=lambda: stage, tree=tree),
        Shared((), shared.is_strict, shared.log, shared.lock),
        names,
        None,
        "it uses a traced value from outside",
    )
