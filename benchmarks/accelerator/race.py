"""Races `pliant.jit` on a GPU against XLA and `torch.compile`, on the programs of workloads.py.

Each engine has a process for each workload. XLA may take seconds for each shape, so the first calls
of all workloads run at the same time: first XLA's and PyTorch's, and then Pliant's. The warm calls
and the new shapes are timed afterwards, one at a time. Every result is compared with XLA's.

With `--small`, Pliant suits the emulator and its rivals run on the CPU, so the times mean nothing.
The exit status is 1 if Pliant fails or gives a wrong result, and a missed aim is only reported.
"""

import importlib.util
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import geometric_mean, median

import jax
import numpy as np
from harness import (
    CORES,
    Ask,
    Call,
    new_parser,
    print_table,
    progress,
    ratio,
    require,
    seconds,
    side,
    steady_seconds,
)
from workloads import WORKLOADS

Sizes = dict[str, int]

NEW_SHAPES = 3
# The workloads that torch_workloads.py has.
IN_TORCH = "mlp", "encoder", "softmax", "n_body", "nearest", "lorenz_curve"
# As a part of the largest element. Both sides round the operands of each matmul to tf32.
MOST_ERROR = 1e-2


class Engine:
    """One engine's copy of a workload. All engines draw the same arrays."""

    def __init__(self, engine: str, name: str, is_small: bool) -> None:
        self.workload, self.calls = WORKLOADS[name], list[Call]()
        self.put, self.finish, self.to_numpy = jax.device_put, jax.block_until_ready, np.asarray
        if engine == "torch":
            from accelerator import torch_workloads

            self.function = torch_workloads.compiled(name)
            self.put = partial(torch_workloads.put, device="cpu" if is_small else "cuda")
            self.finish, self.to_numpy = torch_workloads.finish, torch_workloads.to_numpy
        elif engine == "xla":
            self.function = jax.jit(self.workload.fn)
        else:
            import pliant

            shapes, constraints = (None, *self.workload.shapes), self.workload.constraints
            self.function = pliant.jit(self.workload.fn, shapes, constraints, strict=True)
        self.weights = self.put(self.workload.weights(np.random.default_rng(0)))

    def visit(self, sizes: Sizes) -> tuple[float, list[np.ndarray]]:
        inputs = self.put(self.workload.inputs(np.random.default_rng(1), **sizes))
        arguments, results = self.finish((self.weights, *inputs)), []
        self.calls.append(lambda: self.finish(self.function(*arguments)))
        first = seconds(lambda: results.append(self.calls[-1]()))
        return first, [self.to_numpy(result) for result in jax.tree.leaves(results)]


engine: Engine  # In a side's process, for the three functions below.


def prepare(kind: str, name: str, is_small: bool) -> None:
    global engine
    # No compile may profit from that of another process.
    os.environ.update(CUDA_CACHE_DISABLE="1", PLIANT_DEVICE="cuda")
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TORCHINDUCTOR_COMPILE_THREADS="1")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{os.environ['PLIANT_CACHE_DIR']}/torch"
    engine = Engine(kind, name, is_small)


def visit(sizes: Sizes) -> tuple[float, list[np.ndarray]]:
    return engine.visit(sizes)


def repeat(index: int) -> float:
    return steady_seconds(engine.calls[index], at_least=0.01)


@dataclass
class Entrant:
    """What one engine has done on one workload, with an entry for each shape in each list."""

    ask: Ask
    first: list[float] = field(default_factory=list)
    results: list[list[np.ndarray]] = field(default_factory=list)
    warm: list[float] = field(default_factory=list)
    # Why it has dropped out.
    fault: str = ""


@dataclass
class Race:
    name: str
    shapes: list[Sizes]
    entrants: dict[str, Entrant] = field(default_factory=dict)
    # What a call at a new shape takes beyond a warm one, in seconds.
    new_shape: float = float("nan")

    def speedups(self, rival: str) -> tuple[float, float, float] | None:
        """At the first call, over all shapes with their compiles, and at a warm call."""
        ours, theirs = self.entrants["pliant"], self.entrants.get(rival)
        if theirs is None or theirs.fault or ours.fault:
            return None
        count = len(theirs.first)
        warm = geometric_mean(a / b for a, b in zip(theirs.warm, ours.warm, strict=False))
        return theirs.first[0] / ours.first[0], sum(theirs.first) / sum(ours.first[:count]), warm


def draw_shapes(name: str, count: int, is_small: bool) -> list[Sizes]:
    """They differ from each other. On a GPU the first is the largest, as it suits one best."""
    workload, rng = WORKLOADS[name], np.random.default_rng(0)
    if is_small:
        ranges = {symbol: (low, low + count) for symbol, (low, _) in workload.ranges.items()}
        workload = replace(workload, ranges=ranges)
    shapes = [] if is_small else [workload.largest()]
    while len(shapes) < count:
        if (sizes := workload.draw(rng)) not in shapes:
            shapes.append(sizes)
    return shapes


def attempt(race: Race, kind: str, work: Callable[[], object]) -> None:
    """An engine that fails drops out of this race alone."""
    try:
        work()
    except (RuntimeError, AssertionError) as error:
        race.entrants[kind].fault = " ".join(str(error).split())[-300:]
        progress(f"{kind} fails on {race.name}: {error}")


def first_calls(race: Race, kind: str, count: int, deadline: float, is_small: bool) -> None:
    entrant = race.entrants[kind]
    entrant.ask(prepare, kind, race.name, is_small)
    for sizes in race.shapes[:count]:
        first, results = entrant.ask(visit, sizes)
        entrant.first.append(first)
        entrant.results.append(results)
        if time.monotonic() > deadline:
            break
    progress(f"{kind} on {race.name}, first calls:", *(f"{x:.3g}" for x in entrant.first))


def compare_with_xla(race: Race, kind: str) -> None:
    visits = zip(
        race.shapes, race.entrants[kind].results, race.entrants["xla"].results, strict=False
    )
    for sizes, ours, theirs in visits:
        for got, want in zip(ours, theirs, strict=True):
            error = np.abs(got - want).max() / np.abs(want).max()
            assert got.shape == want.shape, f"{got.shape} is not XLA's {want.shape}, at {sizes}"
            assert error <= MOST_ERROR, f"it differs from XLA by {error:.2g} at {sizes}"


def time_warm_calls(race: Race, kind: str, is_small: bool) -> None:
    entrant = race.entrants[kind]
    for index in range(1 if is_small else len(entrant.first)):
        entrant.warm.append(entrant.ask(repeat, index))


def time_new_shapes(race: Race, count: int) -> None:
    ask, extras = race.entrants["pliant"].ask, []
    for sizes in race.shapes[count:]:
        extras.append(ask(visit, sizes)[0] - ask(repeat, -1))
    race.new_shape = median(extras)


def run_races(races: list[Race], count: int, patience: float, is_small: bool) -> None:
    def start(race: Race, kind: str, deadline: float) -> None:
        gpu = "pliant" if kind == "pliant" else "cpu"
        platform = "cpu" if kind == "torch" else gpu if is_small else "cuda,cpu"
        race.entrants[kind] = Entrant(stack.enter_context(side(platform, 2 * patience)))
        attempt(race, kind, partial(first_calls, race, kind, count, deadline, is_small))

    rivals = [(race, "xla") for race in races]
    if importlib.util.find_spec("torch"):
        rivals += [(race, "torch") for race in races if race.name in IN_TORCH]
    # A side ends with the thread that has started it, so the threads must outlive the sides.
    with ThreadPoolExecutor(len(rivals)) as pool, ExitStack() as stack:
        for group, allowed in (rivals, patience), ([(x, "pliant") for x in races], float("inf")):
            deadline = time.monotonic() + allowed
            for job in [pool.submit(start, race, kind, deadline) for race, kind in group]:
                job.result()
        for race in races:
            for kind, entrant in race.entrants.items():
                for step in compare_with_xla, partial(time_warm_calls, is_small=is_small):
                    if not entrant.fault:
                        attempt(race, kind, partial(step, race, kind))
            if not race.entrants["pliant"].fault:
                attempt(race, "pliant", partial(time_new_shapes, race, count))
            progress(*row_of(race))


def row_of(race: Race) -> list[object]:
    ours, cells = race.entrants["pliant"], list[object]()
    for rival in "xla", "torch":
        cells += map(ratio, speedups) if (speedups := race.speedups(rival)) else [""] * 3
    times = [""] * 3
    if not ours.fault:
        times = [f"{1e3 * x:.3g}" for x in (ours.first[0], median(ours.warm), race.new_shape)]
    return [f"`{race.name}`", *times, len(race.entrants["xla"].first), *cells]


def print_aims(races: list[Race], count: int, is_small: bool) -> None:
    if not (timed := [race for race in races if race.speedups("xla")]):
        return
    _, all_shapes, warm = map(geometric_mean, zip(*(x.speedups("xla") for x in timed), strict=True))
    new_shape = 1e3 * max(race.new_shape for race in timed)
    aims = [
        ("The worst new shape takes under 1 ms more", f"{new_shape:.2f}", new_shape < 1),
        (f"{count} shapes with their compiles, 5 times XLA", ratio(all_shapes), all_shapes >= 5),
        ("A warm call, 0.8 of XLA", ratio(warm), warm >= 0.8),
    ]
    verdicts = ["not judged at small sizes"] * 2 if is_small else ["missed", "met"]
    rows = [[aim, value, verdicts[is_met]] for aim, value, is_met in aims]
    if not any(race.speedups("torch") for race in races):
        why = "it has failed" if importlib.util.find_spec("torch") else "it is not installed"
        rows.append(["Beside PyTorch", "", f"not run: {why}"])
    print_table([f"Aim, over {len(timed)} workloads", "Measured", "Verdict"], rows)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("names", nargs="*", help="of workloads; by default all")
    parser.add_argument("--small", action="store_true", help="use sizes that suit the emulator")
    parser.add_argument("--jobs", type=int, default=CORES, help="the workloads that run at once")
    parser.add_argument(
        "--patience", type=float, default=70, help="seconds after which a rival starts no new shape"
    )
    options = parser.parse_args()
    count, new = (2, 1) if options.small else (8, NEW_SHAPES)
    names = options.names or WORKLOADS
    races = [Race(name, draw_shapes(name, count + new, options.small)) for name in names]
    for start in range(0, len(races), options.jobs):
        run_races(races[start : start + options.jobs], count, options.patience, options.small)

    header = ["On a GPU", "First call, ms", "Warm, ms", "New shape, ms more", "XLA's shapes"]
    header += [f"{x} {y}" for x in ("XLA,", "PyTorch,") for y in ("first", "all shapes", "warm")]
    print_table(header, map(row_of, races))
    print_aims(races, count, options.small)
    needed = [
        (race, kind, race.entrants[kind].fault) for race in races for kind in ("pliant", "xla")
    ]
    require({f"{kind} on {race.name}: {fault}": not fault for race, kind, fault in needed})


if __name__ == "__main__":
    main()
