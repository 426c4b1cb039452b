"""`pliant.stats` and `pliant.explain`: what has been traced and compiled, and why."""

from collections.abc import Iterator
from typing import Any, TypedDict, cast

import jax

from pliant import _native
from pliant._dispatch.jit import Jitted
from pliant._executables.executable import Executable
from pliant._tools.arguments import NOT_TRACED, check_subject
from pliant._tracing.function import trace_count
from pliant._tracing.retries import Assumptions


class Stats(TypedDict):
    """Counts since the process started."""

    traces: int
    compiles: int
    kernels_generated: int
    memory_cache_hits: int
    disk_cache_hits: int
    gpu_launches: int


def stats() -> Stats:
    """Counts traces, compiles, generated and cached kernels, and the launches on a GPU."""
    return cast(Stats, {"traces": trace_count(), **_native.stats()})


def explain(subject: Jitted | Executable | jax.stages.Compiled) -> str:
    """Describes sizes, requirements, kernels and memory, and why a function was traced again.

    Of what `jax.jit` has compiled for the `pliant` platform, it describes each device's program.
    """
    if isinstance(subject, jax.stages.Compiled):
        executable: Any = subject.runtime_executable()
        return _native.explain_serialized(executable.client.serialize_executable(executable))
    check_subject(subject, "explain")
    if isinstance(subject, Executable):
        return subject._program.explain()
    traces = subject._log
    if not traces:
        return f"{subject._traces.name} {NOT_TRACED}\n"
    return "\n".join(
        f"trace {number} of {len(traces)}: {trace.reason}\n"
        + "".join(f"{line}\n" for line in _describe(trace.assumptions))
        + explain(trace.executable)
        for number, trace in enumerate(traces, 1)
    )


def _describe(assumptions: Assumptions) -> Iterator[str]:
    for guard in assumptions.guards:
        if guard.is_needed:
            yield f"check: `{guard}` at {guard.line}, whose operands must fit each other"
        elif guard.is_limit:
            if not guard.answer:
                yield f"guard: `{guard}` at {guard.line}, where a number outgrows its type"
        elif guard.is_users and not guard.line.is_in_library:
            yield (
                f"guard: `{guard}` at {guard.line}, where Python asks: choose with `jnp.where` or "
                "`lax.cond`, or state it in `constraints`"
            )
        else:
            asker = "the library" if guard.is_users else "JAX"
            yield (
                f"guard: `{guard}` at {guard.line}, where {asker} asks: if it always holds, state "
                "it in `shapes` or `constraints`"
            )
    for pin in assumptions.pins:
        yield f"pin: {pin}"
