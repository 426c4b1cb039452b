"""`pliant.tune`: the best schedules for ranges of sizes."""

import operator
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pliant import _native
from pliant._dispatch.jit import Jitted
from pliant._dispatch.traces import stop_sharing
from pliant._executables.executable import Executable
from pliant._tools.arguments import NOT_TRACED, check_subject, parse_file
from pliant._tools.size_profile import SizeProfile

Subject = TypeVar("Subject", Jitted, Executable)
# A size, a range with both ends, a list of those, or a dict from those to weights.
Values = int | tuple[int, int] | range | Sequence[Any] | Mapping[Any, float]
Sample = Mapping[str, Values]
Sizes = Sample | Iterable[Sample | tuple[Sample, float]] | SizeProfile | str | os.PathLike[str]


def tune(
    subject: Subject,
    sizes: Sizes | None = None,
    seconds: float = 60,
    seed: int = 0,
    *,
    plot: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    random_search: bool = False,
) -> Subject:
    """Searches for the fastest schedules over `sizes`, and keeps them in the cache.

    Args:
        subject: An Executable, for which a new one is returned; or a function from `pliant.jit`
            that has been called or compiled, which is tuned in place and returned.
        sizes: `{"batch": (1, 64), "seq": 128}`; a list of such dicts or of `(dict, weight)`; or a
            SizeProfile or its file. A size that is left out has the range 1 to 4096.
        seconds: How long to search.
        seed: Decides which sizes and schedules are tried.
        plot: An SVG file for the speeds before and after.
        quiet: Whether to leave out the progress bar and the table.
        random_search: Whether to do without the cost model, for comparisons.
    """
    check_subject(subject, "tune")
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"`seed` must be from 0 to 2**64 - 1, not {seed}")
    if plot is not None and not Path(plot).parent.is_dir():
        raise FileNotFoundError(f"there is no folder for the plot {os.fspath(plot)}")
    if isinstance(sizes, (str, os.PathLike)):
        sizes = SizeProfile.load(sizes)
    if isinstance(sizes, SizeProfile):
        executable = _program_of(subject, ())
        workload = sizes._counts.workload_for(executable._program)
    else:
        samples = _weighted_samples({} if sizes is None else sizes)
        executable = _program_of(subject, [name for sample, _ in samples for name in sample])
        workload = [
            _native.Calls({name: _spans(name, x) for name, x in sample.items()}, weight)
            for sample, weight in samples
        ]

    progress = None if quiet else sys.stderr
    program, table, image = _native.tune(
        executable._program, workload, float(seconds), int(seed), not random_search, progress
    )
    stop_sharing()
    if not quiet:
        print(table.decode(errors="backslashreplace"), end="")
    if plot is not None:
        _native.write_file(os.fspath(plot), image.encode())
    if isinstance(subject, Jitted):
        executable._program.adopt(program)
        return subject
    return Executable(program, subject._interface)


def _program_of(subject: Jitted | Executable, names: Iterable[str]) -> Executable:
    """Picks the program with the most of these symbols, then the most symbols, then the newest."""
    if isinstance(subject, Executable):
        return subject
    if not subject._log:
        raise ValueError(f"{subject._traces.name} {NOT_TRACED}")

    def fit(executable: Executable) -> tuple[int, int]:
        symbols = set(executable._program.symbols())
        return len(symbols.intersection(names)), len(symbols)

    # The log also has copies without donation, and what transformations have derived.
    log = [version for version in subject._log if subject._traces.runs(version)] or subject._log
    return max((version.executable for version in reversed(log)), key=fit)


def _weighted_samples(sizes: Any) -> list[tuple[Sample, float]]:
    items = sizes if isinstance(sizes, Iterable) and not isinstance(sizes, Mapping) else [sizes]
    samples = []
    for item in items:
        sample, weight = item if isinstance(item, tuple) and len(item) == 2 else (item, 1)
        if not isinstance(sample, Mapping) or not all(isinstance(name, str) for name in sample):
            raise TypeError(
                f"`sizes` takes dicts by the sizes' names, such as {{'n': (1, 100)}}, not {item!r}"
            )
        samples.append((sample, float(weight)))
    return samples


def _spans(name: str, values: Any) -> list[_native.Span]:
    if isinstance(values, range) and values.step == 1:
        values = (values.start, values.stop - 1)
    if isinstance(values, Mapping):
        weighted = list(values.items())
    elif isinstance(values, Iterable) and not isinstance(values, (tuple, str)):
        weighted = [(value, 1) for value in values]
    else:
        weighted = [(values, 1)]
    spans = []
    for value, weight in weighted:
        try:
            low, high = map(operator.index, value if isinstance(value, tuple) else (value, value))
            spans.append(_native.Span(low, high, float(weight)))
        except (TypeError, ValueError):
            raise TypeError(
                f"the size `{name}` takes a 64-bit integer, a (low, high) pair, a list of those or "
                f"a dict from those to weights, not {values!r}"
            ) from None
    return spans


def export_tunings(path: str | os.PathLike[str]) -> None:
    """Writes all tuning results in the cache to a JSON file."""
    _native.write_file(os.fspath(path), _native.export_tunings().encode())


def import_tunings(path: str | os.PathLike[str]) -> int:
    """Adds exported results to the cache. Returns how many kernels they have for this CPU."""
    stop_sharing()
    return parse_file(path, _native.import_tunings)
