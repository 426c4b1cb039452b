"""All that `pliant.jit` has traced and compiled of one function with the same settings.

As under `jax.jit`, the traces belong to the function and not to its wrapper:

    pliant.jit(double)(x)  # traces and compiles
    pliant.jit(double)(x)  # does neither, although the first wrapper is gone

They last as long as the function does, so they refer to it only weakly.
"""

import dataclasses
import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import jax

from pliant._calls.call import Call
from pliant._calls.constants import contents_of
from pliant._calls.parameters import Parameters, Statics, merge
from pliant._dispatch.routes import Form, Router
from pliant._dispatch.settings import Settings
from pliant._dispatch.versions import Shared, Version, Versions
from pliant._executables.compiling import parse_options
from pliant._jax import staging
from pliant._native import SizeProfile, sleep_through_exit
from pliant._tracing.function import Function, Stage

# A function that has been traced this often starts afresh, so that its memory is bounded.
_MOST_TRACES = 2048

# Gives the user's function, to a caller that keeps it alive.
Source = Callable[[], Any]


class Traces:
    def __init__(
        self, source: Source, parameters: Parameters, settings: Settings, device: str
    ) -> None:
        self.name: str = getattr(source(), "__name__", type(source()).__name__)
        self._source, self._parameters, self._settings = source, parameters, settings
        options = {**settings.compiler_options, "device": device}
        self._options = parse_options(options)
        self._pinned_options = parse_options({"adaptive_kernels": True} | options)
        self.shared = Shared(settings.constraints, settings.strict)
        self.router = Router()
        self.versions: dict[Form, Versions] = {}
        staging.clear_with_jax(self)

    def cache_clear(self) -> None:
        with self.shared.lock:
            self.shared = dataclasses.replace(self.shared, log=[], kept_traces=0)
            self.versions = {}
            self.router.clear()

    def record_in(self, profile: SizeProfile | None) -> None:
        with self.shared.lock:
            self.shared.profile = profile
            for version in self.shared.log:
                version.executable._program.record_in(profile)

    def runs(self, version: Version) -> bool:
        """Whether a plain call may run the version."""
        with self.shared.lock:
            return any(version in versions for versions in self.versions.values())

    def versions_for(self, call: Call) -> Versions:
        sleep_through_exit()
        form = Form(call.tree, call.statics, staging.trace_context())
        with self.shared.lock:
            shared = self.shared
            if max(len(shared.log), len(self.versions), shared.kept_traces) >= _MOST_TRACES:
                self.cache_clear()
            if form not in self.versions:
                stager = _stager(self._source, self._parameters, self._settings, call.statics)
                self.versions[form] = Versions(
                    Function(self.name, stager, call.tree, self._options, self._pinned_options),
                    self.shared,
                    self._parameters.leaf_names(call.arguments, call.statics),
                    self._parameters.leaf_specs(call.arguments, call.statics),
                    self._difference(form),
                )
            return self.versions[form]

    def _difference(self, form: Form) -> str:
        """Says how a new form differs from the one before it."""
        last = next(reversed(self.versions), None)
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


def _stager(
    source: Source, parameters: Parameters, settings: Settings, statics: Statics
) -> Callable[[], Stage]:
    def make_stage() -> Stage:
        staged = settings.staged(source(), parameters)

        def stage(*args: Any, **kwargs: Any) -> jax.stages.Traced:
            args, kwargs = merge((args, kwargs), statics)
            return staged.trace(*args, **kwargs)  # type: ignore[no-any-return]

        return stage

    return make_stage


@dataclasses.dataclass(frozen=True)
class _Entry:
    key: tuple[object, ...]
    contents: object  # of the callable, when its traces began
    traces: Traces


# By the id of a callable, until that is freed. As under `jax.jit`, each `model.apply` is a new one.
_entries: dict[int, list[_Entry]] = {}
_lock = threading.RLock()


def traces_of(fun: Callable[..., Any], parameters: Parameters, settings: Settings) -> Traces:
    """A callable whose state has changed, or might have changed unseen, gets new traces."""
    # All programs are for one device, whatever becomes of `PLIANT_DEVICE` from now on.
    device = parse_options(settings.compiler_options).device()
    try:
        contents = contents_of(fun)
        # `weakref.finalize` would stop as Python exits, and leave the id to another function.
        source = weakref.ref(fun, functools.partial(_entries.pop, id(fun)))
    except (TypeError, RecursionError):
        return Traces(lambda: fun, parameters, settings, device)
    # Another cache has other tuning results.
    key = (settings, device, os.environ.get("PLIANT_CACHE_DIR"))
    with _lock:
        entries = _entries.setdefault(id(fun), [])
        entry = next((x for x in entries if x.key == key), None)
        if entry is None or entry.contents != contents:
            entry = _Entry(key, contents, Traces(source, parameters, settings, device))
            entries[:] = [entry, *(x for x in entries if x.key != key)]
        return entry.traces


def stop_sharing() -> None:
    """Has later wrappers compile again, as they must to use new tuning results."""
    with _lock:
        _entries.clear()
