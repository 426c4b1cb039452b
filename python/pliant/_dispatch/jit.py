"""`pliant.jit`: traces when it must, and otherwise goes straight to the compiled program.

A call takes one of three ways:

- A call like an earlier one is at most flattened, and follows its route to a native dispatcher.
- Any other plain call is taken apart into a `Call`. `Versions` finds or compiles its program.
- A call under a transformation or inside another trace goes through `nesting`.
"""

import functools
import operator
import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack, overload

import jax

from pliant._calls import objects
from pliant._calls.call import Call, take_apart
from pliant._calls.interface import assemble
from pliant._calls.objects import flatten_tree
from pliant._calls.parameters import Args, Arguments, Kwargs, Statics
from pliant._dispatch import nesting, stages
from pliant._dispatch.routes import NO_ROUTE, Form, Router
from pliant._dispatch.settings import Settings
from pliant._dispatch.traces import Traces, traces_of
from pliant._dispatch.versions import Version
from pliant._executables.compiling import option_texts, parse_options
from pliant._executables.executable import Executable
from pliant._jax import compatibility, staging
from pliant._jax.arrays import is_value
from pliant._jax.placement import placement_of
from pliant._jax.staging import is_plain_call, trace_context
from pliant._jax.tracing import is_symbolic, is_tracing
from pliant._jax.transformations.primitive import must_inline, outside_transformations
from pliant._native import Shortcut, are_arrays
from pliant._tracing.function import result_types
from pliant._tracing.shapes import check_constraints

_NO_ROUTER = Router()


class Jitted(Shortcut):
    """A function under `pliant.jit`. Any number of threads may call it at once."""

    # The dictionary is left to the function's own attributes.
    __slots__ = (
        "__dict__",
        "__weakref__",
        "_found",
        "_fun",
        "_has_statics",
        "_parameters",
        "_placement",
        "_router",
        "_settings",
        "_staged",
    )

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
        in_shardings: Any = None,
        out_shardings: Any = None,
        device: Any = None,
        backend: str | None = None,
        keep_unused: bool = False,
        inline: bool = False,
    ) -> None:
        if not callable(fun):
            raise TypeError(f"`fun` must be callable, but is {type(fun).__name__}")
        attributes = getattr(fun, "__dict__", {})
        vars(self).update({name: x for name, x in attributes.items() if not hasattr(Jitted, name)})
        functools.update_wrapper(self, fun, updated=())
        self._placement = placement_of(in_shardings, out_shardings, device, backend)
        options = option_texts(compiler_options)
        if self._placement is not None and self._placement.is_on_gpu:
            options.setdefault("device", "cuda")
        parse_options(options)  # A bad option is reported here, and not by the first call.
        self._settings = settings = Settings(
            shapes,
            check_constraints(constraints),
            strict,
            *staging.resolve_arguments(
                fun, static_argnums, static_argnames, donate_argnums, donate_argnames
            ),
            options,
        )
        self._fun = fun
        self._parameters = settings.parameters_of(fun)
        self._staged = settings.staged(fun, self._parameters)
        self._has_statics = bool(settings.static_argnums or settings.static_argnames)
        self._found: Traces | None = None
        self._router = _NO_ROUTER

    @property
    def _traces(self) -> Traces:
        """They are looked up at the first use, which decides the device."""
        if self._found is None:
            found = traces_of(self._fun, self._parameters, self._settings)
            self._found = self._found or found  # Another thread may have been quicker.
        return self._found

    @property
    def _log(self) -> list[Version]:
        return self._traces.shared.log

    def compile(self, /, *args: Any, **kwargs: Any) -> Executable:
        """Returns the program for all calls like this one, at every value of the symbolic sizes.

        Each argument may be a `jax.ShapeDtypeStruct`. Its sizes decide the guards and the pins.
        """
        call = take_apart(self._parameters, args, kwargs)
        versions = self._traces.versions_for(call)
        return versions.executable_for(versions.types_of(call.arrays))

    def trace(self, /, *args: Any, **kwargs: Any) -> jax.stages.Traced:
        """Traces at the sizes of these arguments. `.lower().compile()` gives an Executable."""
        call = take_apart(self._parameters, args, kwargs)
        if _is_for_jax(call):
            return stages.TracedForJax(call.apply(self._staged.trace))
        versions = self._traces.versions_for(call)
        return stages.trace(versions, versions.types_of(call.arrays), self._placement)

    def lower(self, /, *args: Any, **kwargs: Any) -> jax.stages.Lowered:
        """The same as `.trace(*args, **kwargs).lower()`."""
        lowered: jax.stages.Lowered = self.trace(*args, **kwargs).lower()
        return lowered

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        """Gives the results as `jax.ShapeDtypeStruct`s, with -1 for a size that data decides."""
        call = take_apart(self._parameters, args, kwargs)
        if _is_for_jax(call):
            leaves, tree = flatten_tree(call.apply(self._staged.eval_shape))
        else:
            versions = self._traces.versions_for(call)
            trace, sizes = versions.find_trace(versions.types_of(call.arrays), {})
            leaves, tree = result_types(trace.staged.jaxpr, sizes), trace.staged.out_tree
        return objects.results_of(assemble(tree, leaves), call.objects)

    def clear_cache(self) -> None:
        """Drops the function's traces and programs. An Executable that was made of one stays."""
        self._traces.cache_clear()
        self._staged.clear_cache()

    def _cache_size(self) -> int:
        """Tests that were written for `jax.jit` count its compiles with this."""
        return len(self._log)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function of a module goes by its name, which no longer leads to `fun`."""
        module, name = self.__module__, getattr(self, "__qualname__", "")
        if module != "__main__" and _attribute(sys.modules.get(module), name) is self:
            return name
        keywords = {name: value for name, value in vars(self._settings).items() if value != ()}
        keywords["shapes"] = self._settings.shapes
        if self._placement is not None:
            keywords |= self._placement.keywords
        attributes = {name: x for name, x in vars(self).items() if name[:2] != "__"}
        return _rebuild, (self._fun, keywords), attributes

    def __repr__(self) -> str:
        return f"<pliant.jit of {self._fun!r}>"

    def _program_for(self, args: Args, kwargs: Kwargs) -> tuple[Executable, list[Any]]:
        """Returns the program of this call, but without donation, and its arguments."""
        call = take_apart(self._parameters, args, kwargs)
        return nesting.program_for(self._traces.versions_for(call), call.arrays)

    def _call(self, args: Args, kwargs: Kwargs) -> Any:
        """Serves each call that the base class does not."""
        way = self._call_by_route if is_plain_call() else self._call_nested
        if self._placement is None:
            return way(args, kwargs)
        return self._placement.call(way, args, kwargs)

    def _call_by_route(self, args: Args, kwargs: Kwargs) -> Any:
        router = self._traces.router
        if self._placement is None:
            self._router = router
        arguments: Arguments = (args, kwargs)
        statics: Statics = ()
        if self._has_statics:
            arguments, statics = self._parameters.split(args, kwargs)
        if router.may_take_objects:
            if router.with_objects or objects.holds_objects(arguments):
                leaves, tree, nodes = router.flattener.flatten(arguments)
                dispatcher, log = router.with_objects.get(
                    (tree, statics, trace_context()), NO_ROUTE
                )
                results = self._finish(args, kwargs, log, *dispatcher.call(leaves))
                return objects.finish(results, nodes)
            router.may_take_objects = False
        leaves, tree = flatten_tree(arguments)
        form, (dispatcher, log) = router.latest
        if (fields := (tree, statics, trace_context())) != form:
            dispatcher, log = route = router.plain.get(fields, NO_ROUTE)
            router.remember(Form(*fields), route, self._array_count(args, kwargs))
        return self._finish(args, kwargs, log, *dispatcher.call(leaves))

    def _array_count(self, args: Args, kwargs: Kwargs) -> int | None:
        return len(args) if not (self._has_statics or kwargs) and are_arrays(args) else None

    def _finish(
        self, args: Args, kwargs: Kwargs, log: list[Version], label: int | None, found: list[Any]
    ) -> Any:
        """Goes on from what a dispatcher has returned."""
        if label is None:
            return self._call_first_time(args, kwargs, log, found)
        return log[label].executable._build_result(found)

    @compatibility.checked()
    def _call_first_time(
        self, args: Args, kwargs: Kwargs, log: list[Version], broken: Sequence[tuple[int, str]]
    ) -> Any:
        """Serves a call that no dispatcher took. `broken` has the guards that it has broken."""
        if staging.jit_disabled():
            return self._fun(*args, **kwargs)
        call, traces = take_apart(self._parameters, args, kwargs), self._traces
        with traces.shared.lock:
            versions = traces.versions_for(call)
            count = self._array_count(args, kwargs)
            traces.router.add(call, versions.dispatcher, traces.shared.log, count)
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
                versions = self._traces.versions_for(call)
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
        for form, versions in list(self._found.versions.items()) if self._found else ():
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
            call.apply(self._staged.__wrapped__)
        except FloatingPointError as error:
            raise error from None
        except (TypeError, ValueError, IndexError):
            pass  # Plain JAX cannot run all that Pliant does, such as a loop whose carry grows.


def _is_for_jax(call: Call) -> bool:
    """Whether a trace around the call, or `jax.export` with its own symbols, asks for the types."""
    shapes = (getattr(leaf, "shape", ()) for leaf in call.arrays)
    return not staging.at_top_level() or any(is_symbolic(n) for shape in shapes for n in shape)


def _attribute(module: object, name: str) -> object:
    try:
        return operator.attrgetter(name)(module)
    except AttributeError:
        return None


def _rebuild(fun: Callable[..., Any], keywords: dict[str, Any]) -> Jitted:
    return Jitted(fun, **keywords)


class _JitOptions(TypedDict, total=False):
    strict: bool
    static_argnums: int | Sequence[int] | None
    static_argnames: str | Iterable[str] | None
    donate_argnums: int | Sequence[int] | None
    donate_argnames: str | Iterable[str] | None
    compiler_options: Mapping[str, object] | None
    in_shardings: Any
    out_shardings: Any
    device: Any
    backend: str | None
    keep_unused: bool
    inline: bool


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
            The others are those of `jax.jit`, but a sharding must be over one device.
    """
    if fun is None:
        return lambda fun: Jitted(fun, shapes, constraints, **options)
    return Jitted(fun, shapes, constraints, **options)
