"""`pliant.jit`: traces when it must, and otherwise goes straight to the compiled program.

A call takes one of three ways:

- A call like an earlier one is only flattened, and follows its route to a native dispatcher.
- Any other plain call is taken apart into a `Call`. `Versions` finds or compiles its program.
- A call under a transformation or inside another trace goes through `nesting`.
"""

import dataclasses
import functools
import types
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack, overload

import jax

from pliant._calls import objects
from pliant._calls.call import Call, as_pure_function, take_apart
from pliant._calls.interface import assemble
from pliant._calls.objects import flatten_tree
from pliant._calls.parameters import Args, Arguments, Kwargs, Parameters, Statics, merge
from pliant._dispatch import nesting
from pliant._dispatch.routes import NO_ROUTE, Form, Route, Routes, route_to
from pliant._dispatch.versions import Shared, Version, Versions
from pliant._executables.compiling import parse_options
from pliant._executables.executable import Executable
from pliant._jax import compatibility, staging
from pliant._jax.arrays import is_value
from pliant._jax.staging import is_plain_call, trace_context
from pliant._jax.tracing import is_tracing
from pliant._jax.transformations.primitive import must_inline, outside_transformations
from pliant._native import are_arrays, sleep_through_exit
from pliant._tracing.function import Function
from pliant._tracing.shapes import check_constraints

# A function that has been traced this often starts afresh, so that its memory is bounded.
_MOST_TRACES = 2048


class _Cache:
    """Lets `jax.clear_caches` reach a function without keeping that function alive."""

    def __init__(self, function: "Jitted") -> None:
        self._function = weakref.ref(function)
        staging.clear_with_jax(self)

    def cache_clear(self) -> None:
        if (function := self._function()) is not None:
            function._start_afresh()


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
        positions, names, donated = staging.resolve_arguments(
            fun, static_argnums, static_argnames, donate_argnums, donate_argnames
        )
        self._fun = fun
        self._name: str = getattr(fun, "__name__", type(fun).__name__)
        self._parameters = Parameters(fun, shapes, positions, names)
        self._pure = as_pure_function(fun, self._parameters, donated)
        self._staged = jax.jit(
            self._pure,
            static_argnums=positions,
            static_argnames=names,
            donate_argnums=donate_argnums,
            donate_argnames=donate_argnames,
            keep_unused=True,
        )
        self._has_statics = bool(positions or names)
        # The search for Flax NNX objects takes time, so it stops once a call has had none.
        self._may_take_objects = True
        self._flattener = objects.Flattener()
        self._options = parse_options(compiler_options)
        self._shared = Shared(check_constraints(constraints), strict)
        self._start_afresh()
        self._cache = _Cache(self)

    def _start_afresh(self) -> None:
        with self._shared.lock:
            self._shared = dataclasses.replace(self._shared, log=[], kept_traces=0)
            self._log = self._shared.log
            self._versions: dict[Form, Versions] = {}
            self._routes: Routes = {}
            # These are apart, so that no call can run such a program and not update its objects.
            self._routes_with_objects: Routes = {}
            # The latest form, its route, and its number of arguments if all are positional arrays.
            self._latest: tuple[Any, Route, int | None] = (None, NO_ROUTE, None)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not is_plain_call():
            return self._call_nested(args, kwargs)
        # Flattening and hashing would be much of a small call, so the latest form is tried first.
        form, (dispatcher, log), array_count = self._latest
        if (
            len(args) == array_count
            and not kwargs
            and trace_context() == form.context
            and are_arrays(args)
        ):
            leaves = [*args]
        else:
            arguments: Arguments = (args, kwargs)
            statics: Statics = ()
            if self._has_statics:
                arguments, statics = self._parameters.split(args, kwargs)
            if self._may_take_objects:
                if self._routes_with_objects or objects.holds_objects(arguments):
                    return self._call_with_objects(args, kwargs, arguments, statics)
                self._may_take_objects = False
            leaves, tree = flatten_tree(arguments)
            if (fields := (tree, statics, trace_context())) != form:
                dispatcher, log = route = self._routes.get(fields, NO_ROUTE)
                self._remember(Form(*fields), route, args, kwargs)
        label, found = dispatcher.call(leaves)
        if label is None:
            return self._call_first_time(args, kwargs, log, found)
        return log[label].executable._build_result(found)

    def compile(self, /, *args: Any, **kwargs: Any) -> Executable:
        """Returns the program for all calls like this one, at every value of the symbolic sizes.

        Each argument may be a `jax.ShapeDtypeStruct`. Its sizes decide the guards and the pins.
        """
        call = take_apart(self._parameters, args, kwargs)
        versions = self._versions_for(call)
        return versions.executable_for(versions.types_of(call.arrays))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<pliant.jit of {self._fun!r}>"

    def _remember(self, form: Form, route: Route, args: Args, kwargs: Kwargs) -> None:
        is_flat = not (self._has_statics or kwargs) and are_arrays(args)
        self._latest = (form, route, len(args) if is_flat else None)

    def _runs(self, version: Version) -> bool:
        """Whether a plain call may run the version."""
        with self._shared.lock:
            return any(version in versions for versions in self._versions.values())

    def _program_for(self, args: Args, kwargs: Kwargs) -> tuple[Executable, list[Any]]:
        """Returns the program of this call, but without donation, and its arguments."""
        call = take_apart(self._parameters, args, kwargs)
        return nesting.program_for(self._versions_for(call), call.arrays)

    def _call_with_objects(
        self, args: Args, kwargs: Kwargs, arguments: Arguments, statics: Statics
    ) -> Any:
        leaves, tree, nodes = self._flattener.flatten(arguments)
        dispatcher, log = self._routes_with_objects.get((tree, statics, trace_context()), NO_ROUTE)
        label, found = dispatcher.call(leaves)
        if label is None:
            return self._call_first_time(args, kwargs, log, found)
        return objects.finish(log[label].executable._build_result(found), nodes)

    @compatibility.checked()
    def _call_first_time(
        self, args: Args, kwargs: Kwargs, log: list[Version], broken: Sequence[tuple[int, str]]
    ) -> Any:
        """Serves a call that no dispatcher took. `broken` has the guards that it has broken."""
        if staging.jit_disabled():
            return self._fun(*args, **kwargs)
        call = take_apart(self._parameters, args, kwargs)
        form = Form(call.leaf_tree, call.statics, trace_context())
        with self._shared.lock:
            versions = self._versions_for(call)
            self._may_take_objects = bool(call.objects or self._routes_with_objects)
            routes = self._routes_with_objects if self._may_take_objects else self._routes
            old = routes.get(form, NO_ROUTE)
            routes[form] = route_to(versions.dispatcher, self._log, call, old)
            if not call.objects:
                self._remember(form, routes[form], args, kwargs)
        tried = [(log[label], origin) for label, origin in broken]
        return objects.finish(versions.call_first_time(call.arrays, tried), call.objects)

    def _call_nested(self, args: Args, kwargs: Kwargs) -> Any:
        """Also serves a call that looks for NaNs, for which `jax.jit` donates nothing either."""
        with compatibility.checked():
            if is_tracing() and not staging.jit_disabled():
                return self._call_inline(args, kwargs)
            if must_inline(objects.flatten((args, kwargs))[0]):
                return self._fun(*args, **kwargs)
            with outside_transformations():
                call = take_apart(self._parameters, args, kwargs)
                versions = self._versions_for(call)
            try:
                results = nesting.call(versions, call.arrays)
            except FloatingPointError:
                self._find_invalid_value(call)
                raise
            return objects.finish(results, call.objects, were_donated=False)

    def _call_inline(self, args: Args, kwargs: Kwargs) -> Any:
        """Serves a call inside the trace of another `pliant.jit` function."""
        call = take_apart(self._parameters, args, kwargs)
        if not all(map(is_value, call.arrays)):
            return self._fun(*args, **kwargs)  # `jax.jit` would turn a symbolic size into an array.
        for form, versions in list(self._versions.items()):
            # One setting always differs: the one that keeps the outer trace apart from all others.
            is_alike = len(staging.changed_settings(form.context, trace_context())) == 1
            is_alike = is_alike and (form.tree, form.statics) == (call.tree, call.statics)
            if is_alike and (found := nesting.inline(versions, call.arrays)):
                break
        else:
            found = flatten_tree(call.apply(self._staged))
        return objects.finish(assemble(found[1], found[0]), call.objects, were_donated=False)

    def _find_invalid_value(self, call: Call) -> None:
        """Runs the function op by op, as `jax.jit` does, so that JAX names the op and its line."""
        try:
            call.apply(self._pure)
        except FloatingPointError as error:
            raise error from None
        except (TypeError, ValueError, IndexError):
            pass  # Plain JAX cannot run all that Pliant does, such as a loop whose carry grows.

    def _versions_for(self, call: Call) -> Versions:
        staged, statics = self._staged, call.statics  # The closure must not keep the arrays alive.

        def stage(*args: Any, **kwargs: Any) -> jax.stages.Traced:
            args, kwargs = merge((args, kwargs), statics)
            return staged.trace(*args, **kwargs)

        sleep_through_exit()
        form = Form(call.tree, statics, trace_context())
        with self._shared.lock:
            if max(len(self._log), len(self._versions), self._shared.kept_traces) >= _MOST_TRACES:
                self._start_afresh()
            if form not in self._versions:
                # All programs are for one device, whatever becomes of `PLIANT_DEVICE` from now on.
                self._options.settle_device()
                self._versions[form] = Versions(
                    Function(self._name, stage, call.tree, self._options),
                    self._shared,
                    self._parameters.leaf_names(call.arguments, statics),
                    self._parameters.leaf_specs(call.arguments, statics),
                    self._difference(form),
                )
            return self._versions[form]

    def _difference(self, form: Form) -> str:
        """Says how a new form differs from the one before it."""
        last = next(reversed(self._versions), None)
        if last is None:
            return "the first call"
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
        fun: The function. Without it, `jit` returns a decorator.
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
