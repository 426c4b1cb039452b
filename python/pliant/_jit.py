"""`pliant.jit`: traces when it must, and otherwise goes straight to the compiled program."""

import dataclasses
import functools
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack, overload

import jax
from jax.tree_util import PyTreeDef

from pliant import _nesting
from pliant._arguments import Args, Kwargs, Parameters, Statics
from pliant._constants import conceal, constant_places, through_constants
from pliant._executable import Executable, parse_options
from pliant._jax import compatibility, staging
from pliant._jax.staging import at_top_level, trace_context
from pliant._native import SizeProfile, are_arrays, sleep_through_exit
from pliant._shapes import check_constraints
from pliant._tracing import Job
from pliant._versions import Shared, Version, Versions

_flatten = jax.tree_util.default_registry.flatten
# A function that has been traced this often starts afresh, so that its memory is bounded.
_MOST_TRACES = 2048


class _Form(NamedTuple):
    """All that a trace depends on but the types of the leaves."""

    tree: PyTreeDef
    statics: Statics
    context: tuple[object, ...]


# A dispatcher, and the log that its labels are places in.
_Route = tuple[Any, list[Version]]
_NO_ROUTE: _Route = (None, [])


class _ByConstants:
    """In place of a dispatcher, for a form some of whose leaves are no arrays."""

    def __init__(self, places: tuple[int, ...], count: int) -> None:
        self.places = places
        self._others = [place for place in range(count) if place not in places]
        self._dispatchers: dict[tuple[object, ...], Any] = {}

    def _key(self, leaves: list[Any]) -> tuple[object, ...]:
        return tuple((type(leaves[place]), leaves[place]) for place in self.places)

    def add(self, leaves: list[Any], versions: Versions) -> None:
        self._dispatchers[self._key(leaves)] = versions.dispatcher

    def call(self, leaves: list[Any]) -> Any:
        try:
            dispatcher = self._dispatchers[self._key(leaves)]
        except (KeyError, TypeError):
            return None
        return dispatcher.call([leaves[place] for place in self._others])


class Jitted:
    """A function under `pliant.jit`. Any number of threads may call it at once."""

    @compatibility.checked()
    def __init__(
        self,
        fun: Callable[..., Any],
        shapes: Any = None,
        constraints: Iterable[str] = (),
        *,
        strict: bool = False,
        static_argnums: int | Sequence[int] | None = None,
        static_argnames: str | Iterable[str] | None = None,
        donate_argnums: int | Sequence[int] | None = None,
        donate_argnames: str | Iterable[str] | None = None,
        compiler_options: Mapping[str, object] | None = None,
    ) -> None:
        if not callable(fun):
            raise TypeError(f"`fun` must be callable, but is {type(fun).__name__}")
        functools.update_wrapper(self, fun, updated=())
        if not isinstance(donate_argnames, (str, type(None))):
            donate_argnames = tuple(donate_argnames)
        positions, names = staging.resolve_static_arguments(
            fun, static_argnums, static_argnames, donate_argnums, donate_argnames
        )
        self._fun = fun
        self._name: str = getattr(fun, "__name__", type(fun).__name__)
        stage = functools.partial(
            jax.jit,
            through_constants(fun),
            static_argnums=positions,
            static_argnames=names,
            keep_unused=True,
        )
        self._keeping = self._donating = stage()
        if donate_argnums is not None or donate_argnames is not None:
            self._donating = stage(donate_argnums=donate_argnums, donate_argnames=donate_argnames)
        self._parameters = Parameters(fun, shapes, positions, names)
        self._has_statics = bool(positions or names)
        self._options = parse_options(compiler_options)

        self._start_afresh(Shared(check_constraints(constraints), strict))

    def _start_afresh(self, shared: Shared) -> None:
        self._shared, self._log = shared, shared.log
        self._versions: dict[tuple[_Form, object], Versions] = {}  # by the staged function too
        self._routes: dict[tuple[object, ...], _Route] = {}  # by `_Form`
        # A form, its route, and how many arguments it has if all are arrays by position.
        self._latest: tuple[Any, _Route, int | None] = (None, _NO_ROUTE, None)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not at_top_level():
            with compatibility.checked():
                return self._call_nested(args, kwargs)
        statics: Statics = ()
        # Flattening and hashing would be much of a small call, so the latest form goes first.
        form, (dispatcher, log), array_count = self._latest
        if (
            len(args) == array_count
            and not kwargs
            and trace_context() == form.context
            and are_arrays(args)
        ):
            leaves = [*args]
        else:
            if self._has_statics:
                args, kwargs, statics = self._parameters.split(args, kwargs)
            leaves, tree = _flatten((args, kwargs))
            if (fields := (tree, statics, trace_context())) != form:
                form = _Form(*fields)
                dispatcher, log = route = self._routes.get(form, _NO_ROUTE)
                self._remember(form, route, args, kwargs)
        if dispatcher is not None and (found := dispatcher.call(leaves)) is not None:
            return log[found[0]].executable._build_result(found[1])
        if staging.jit_disabled():
            args, kwargs = Parameters.merge(args, kwargs, statics)
            return self._fun(*args, **kwargs)
        with compatibility.checked():
            return self._call_first_time(form, leaves, args, kwargs)

    def compile(self, /, *args: Any, **kwargs: Any) -> Executable:
        """Gives the program for all calls like this one, at every value of the symbolic sizes.

        Each argument may be a `jax.ShapeDtypeStruct`. Its sizes decide the guards and the pins.
        """
        versions, leaves = self._versions_for(*self._parameters.split(args, kwargs), self._donating)
        return versions.find_general(versions.types_of(leaves)).executable

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<pliant.jit of {self._fun!r}>"

    def _remember(self, form: _Form, route: _Route, args: Args, kwargs: Kwargs) -> None:
        is_flat = not (self._has_statics or kwargs) and are_arrays(tuple(args))
        self._latest = (form, route, len(args) if is_flat else None)

    def _record_in(self, profile: SizeProfile | None) -> None:
        with self._shared.lock:
            self._shared.record_in(profile)

    def _runs(self, version: Version) -> bool:
        """Whether a plain call may run it."""
        with self._shared.lock:
            own = [
                found for (_, staged), found in self._versions.items() if staged is self._donating
            ]
        return any(version in versions for versions in own)

    def _program_for(self, args: Args, kwargs: Kwargs) -> tuple[Executable, list[Any]]:
        """Runs the call without donation, as that alone shows which guards on data hold."""
        versions, leaves = self._versions_for(*self._parameters.split(args, kwargs), self._keeping)
        return versions.call(leaves)[0].executable, leaves

    def _call_first_time(self, form: _Form, leaves: list[Any], args: Args, kwargs: Kwargs) -> Any:
        with self._shared.lock:
            versions, arrays = self._versions_for(args, kwargs, form.statics, self._donating)
            dispatcher: Any = versions.dispatcher
            if len(arrays) < len(leaves):
                places = constant_places((args, kwargs))
                dispatcher, _ = self._routes.get(form, _NO_ROUTE)
                if getattr(dispatcher, "places", None) != places:
                    dispatcher = _ByConstants(places, len(leaves))
                dispatcher.add(leaves, versions)
            self._routes[form] = route = (dispatcher, self._log)
            self._remember(form, route, args, kwargs)
        version, results = versions.call_first_time(arrays)
        return version.executable._build_result(results)

    def _call_nested(self, args: Args, kwargs: Kwargs) -> Any:
        if _nesting.must_inline(jax.tree.leaves((args, kwargs))):
            return self._fun(*args, **kwargs)
        # A transformation may need the arguments again, so none is donated.
        with _nesting.outside_transformations():
            found = self._versions_for(*self._parameters.split(args, kwargs), self._keeping)
        return _nesting.call(*found)

    def _versions_for(
        self, args: Args, kwargs: Kwargs, statics: Statics, staged: Any
    ) -> tuple[Versions, list[Any]]:
        """Also gives the leaves that they take."""

        def trace(*args: Any, **kwargs: Any) -> jax.stages.Traced:
            args, kwargs = Parameters.merge(args, kwargs, statics)
            return staged.trace(*args, **kwargs)  # type: ignore[no-any-return]

        sleep_through_exit()
        args, kwargs = conceal((args, kwargs))
        leaves, tree = _flatten((args, kwargs))
        form = _Form(tree, statics, trace_context())
        with self._shared.lock:
            if max(len(self._log), len(self._versions)) >= _MOST_TRACES:
                self._start_afresh(dataclasses.replace(self._shared, log=[]))
            if (form, staged) not in self._versions:
                described = list(self._parameters.describe_leaves(args, kwargs, statics))
                last = next(reversed(self._versions), (None, None))[0]
                self._versions[form, staged] = Versions(
                    Job(self._name, trace, tree, self._options),
                    self._shared,
                    [name for name, _ in described],
                    [spec for _, spec in described] if self._parameters.has_shapes else None,
                    self._difference(form, last),
                )
            return self._versions[form, staged], leaves

    def _difference(self, form: _Form, last: _Form | None) -> str:
        if last is None:
            return "the first call"
        if form == last:
            return "a call under a transformation donates nothing"
        if form.tree != last.tree:
            return f"the arguments nest as {form.tree}, not as {last.tree}"
        changes = [
            f"the static `{self._parameters.name(static[0])}` is now {static[2]!r}"
            for static in form.statics
            if static not in last.statics
        ]
        changes += [
            f"the setting {name} changed"
            for name in staging.changed_settings(last.context, form.context)
        ]
        return "; ".join(changes) or "a static argument is left out"


def check_subject(subject: object, caller: str) -> None:
    if not isinstance(subject, (Jitted, Executable)):
        raise TypeError(
            f"pliant.{caller} takes a function from pliant.jit or an Executable, "
            f"not {type(subject).__name__}"
        )


class _JitOptions(TypedDict, total=False):
    strict: bool
    static_argnums: int | Sequence[int] | None
    static_argnames: str | Iterable[str] | None
    donate_argnums: int | Sequence[int] | None
    donate_argnames: str | Iterable[str] | None
    compiler_options: Mapping[str, object] | None


@overload
def jit(
    fun: Callable[..., Any],
    shapes: Any = None,
    constraints: Iterable[str] = (),
    **options: Unpack[_JitOptions],
) -> Jitted: ...


@overload
def jit(
    *, shapes: Any = None, constraints: Iterable[str] = (), **options: Unpack[_JitOptions]
) -> Callable[[Callable[..., Any]], Jitted]: ...


def jit(
    fun: Callable[..., Any] | None = None,
    shapes: Any = None,
    constraints: Iterable[str] = (),
    **options: Unpack[_JitOptions],
) -> Jitted | Callable[[Callable[..., Any]], Jitted]:
    """Like `jax.jit`, but one trace and compile serve every size, even one that depends on data.

    Args:
        fun: The function. Without it, `jit` gives a decorator.
        shapes: An entry for each positional argument, as in `jax.export.symbolic_args_specs`: a
            string such as `"batch, seq, _"`, a pytree prefix of such, or None for fixed sizes.
            Without `shapes`, the sizes that change from call to call become symbols.
        constraints: What the sizes must satisfy, as in `jax.export`: `("seq <= 512",)`.
        **options: `strict=True` makes it an error that Python needs a symbolic size as a number.
            `static_argnums`, `static_argnames`, `donate_argnums`, `donate_argnames` and
            `compiler_options` are as for `jax.jit`.
    """
    if fun is None:
        return lambda fun: Jitted(fun, shapes, constraints, **options)
    return Jitted(fun, shapes, constraints, **options)
