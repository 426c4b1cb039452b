"""The tables that lead a call of `pliant.jit` straight to a native dispatcher.

A call finds its dispatcher by its `Form`. The dispatcher picks a program by the types and sizes of
the leaves, runs it, and returns the results with the program's place in the function's log.

So `f(x)` has one route, whether `x` is `f32[5]` or `i32[8]`, and `f([x])` has another. The calls
`f(x, relu)` and `f(x, gelu)` share a route, on which the function picks one of two dispatchers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax.tree_util import PyTreeDef

from pliant import _native
from pliant._calls.call import Call
from pliant._calls.constants import key_of
from pliant._calls.objects import Flattener
from pliant._calls.parameters import Statics
from pliant._dispatch.versions import Version
from pliant._jax.staging import trace_context


class Form(NamedTuple):
    """All that a trace depends on but the types of the leaves."""

    tree: PyTreeDef
    statics: Statics
    context: tuple[object, ...]  # JAX's settings


class _ByConstants:
    """Stands in for a dispatcher where some leaves are constants, whose values pick a real one."""

    def __init__(self, places: tuple[int, ...], count: int) -> None:
        self.places = places
        self._others = [place for place in range(count) if place not in places]
        self._dispatchers: dict[tuple[object, ...], _native.Dispatcher] = {}

    def _key(self, leaves: list[Any]) -> tuple[object, ...]:
        return tuple([key_of(leaves[place]) for place in self.places])

    def add(self, leaves: list[Any], dispatcher: _native.Dispatcher) -> None:
        self._dispatchers[self._key(leaves)] = dispatcher

    def call(self, leaves: list[Any]) -> tuple[int | None, list[Any]]:
        try:
            dispatcher = self._dispatchers[self._key(leaves)]
        except (KeyError, TypeError):
            return None, []
        return dispatcher.call([leaves[place] for place in self._others])


# A route has its own log, since another thread may clear the function's cache during a call.
Route = tuple[_native.Dispatcher | _ByConstants, list[Version]]
# The key is a `Form`, or the equal plain tuple, which is quicker to make.
Routes = dict[tuple[object, ...], Route]

NO_ROUTE: Route = (_ByConstants((), 0), [])


class Shortcut(NamedTuple):
    """The route of calls with only positional arrays. src/python/shortcut.cpp reads it by place."""

    array_count: int
    context: tuple[object, ...]
    dispatch: Callable[[list[Any]], tuple[int | None, list[Any]]]
    log: list[Version]


class Router:
    """The routes of one function."""

    def __init__(self) -> None:
        # The search for Flax NNX objects takes time, so it stops once a call has had none.
        self.may_take_objects = True
        self.flattener = Flattener()
        self.clear()

    def clear(self) -> None:
        self.plain: Routes = {}
        # These are apart, so that no call can run such a program and not update its objects.
        self.with_objects: Routes = {}
        # Hashing would be much of a small call, so the latest form is tried first.
        self.latest: tuple[Form | None, Route] = (None, NO_ROUTE)
        self.shortcut: Shortcut | None = None

    def remember(self, form: Form, route: Route, array_count: int | None) -> None:
        """`array_count` is the number of the call's arguments, if all are positional arrays."""
        self.latest = (form, route)
        dispatcher, log = route
        if array_count is not None:
            self.shortcut = Shortcut(array_count, form.context, dispatcher.call, log)

    def add(
        self,
        call: Call,
        dispatcher: _native.Dispatcher,
        log: list[Version],
        array_count: int | None,
    ) -> None:
        """Leads later calls like this one to the dispatcher."""
        form = Form(call.leaf_tree, call.statics, trace_context())
        self.may_take_objects = bool(call.objects or self.with_objects)
        routes = self.with_objects if self.may_take_objects else self.plain
        routes[form] = _route_to(dispatcher, log, call, routes.get(form, NO_ROUTE))
        if not call.objects:
            self.remember(form, routes[form], array_count)


def _route_to(dispatcher: _native.Dispatcher, log: list[Version], call: Call, old: Route) -> Route:
    """Returns the route for calls like `call`, whose form has had the route `old` so far."""
    if not call.constant_places:
        return dispatcher, log
    table = old[0]
    if not isinstance(table, _ByConstants) or table.places != call.constant_places:
        table = _ByConstants(call.constant_places, len(call.leaves))
    table.add(call.leaves, dispatcher)
    return table, log
