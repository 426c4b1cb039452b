"""Counts what the programs of workloads.py ask of a GPU, on the emulator.

Each is compiled once by `pliant.jit`, called at its smallest size, and then counted at a round size
and at an odd one. The arguments and results stay on the device. `ptxas` assembles every kernel that
the program holds, whether or not these sizes launch it.

The goals are that no call waits for the device, that no kernel spills or is refused, and that in
each call the contiguous accesses touch at most 1.2 times the sectors that they need. sectors.py
says which accesses those are.
"""

import os
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from accelerator.assembler import Assembly, assemble
from accelerator.emulation import Event, Trace, only, use_emulator
from accelerator.sectors import Access, Sectors, accesses_of, contiguous_total, total
from harness import in_new_process, new_parser, print_table, progress, require
from workloads import WORKLOADS

MOST_SECTORS = 1.2
# Each in the order of the workload's `ranges`. The emulator takes seconds for one.
SIZES = {
    "mlp": [(64,), (37,)],
    "encoder": [(1, 32), (2, 9)],
    "decode_step": [(64,), (37,)],
    "train_step": [(2, 16), (1, 37)],
    "lstm": [(16, 4), (11, 3)],
    "lstm_grad": [(16, 4), (11, 3)],
    "resnet": [(1, 64, 64), (1, 49, 53)],
    "graph_net": [(128, 512), (101, 333)],
    "softmax": [(256, 1024), (301, 777)],
    "hmm": [(128,), (77,)],
    "n_body": [(512,), (333,)],
    "heat": [(128, 256), (101, 203)],
    "nearest": [(16, 2048), (7, 5003)],
    "lorenz_curve": [(65536,), (50021,)],
}


@dataclass
class Call:
    sizes: dict[str, int]
    waits: int
    launches: list[tuple[Event, list[Access]]]

    @property
    def accesses(self) -> list[Access]:
        return [access for _, accesses in self.launches for access in accesses]


def count_calls(name: str, folder: Path) -> tuple[list[Call], set[Path]]:
    """Gives the counted calls, and the modules of the program. JAX must not have started yet."""
    os.environ["PLIANT_DEVICE"] = "cuda"
    use_emulator()
    trace = Trace(folder)
    import jax

    import pliant

    workload, rng = WORKLOADS[name], np.random.default_rng(0)
    function = pliant.jit(workload.fn, (None, *workload.shapes), workload.constraints)
    weights = jax.device_put(workload.weights(rng))
    calls, modules = [], set()
    for values in [low for low, _ in workload.ranges.values()], *SIZES[name]:
        sizes = dict(zip(workload.ranges, values, strict=True))
        arguments = jax.block_until_ready((weights, *jax.device_put(workload.inputs(rng, **sizes))))
        trace.take()
        before = pliant.stats()["gpu_launches"]
        results = function(*arguments)
        within = trace.take()
        # The emulator runs the kernels only when somebody waits for them.
        jax.tree.map(np.asarray, results)
        launches = only("launch", within + trace.take())
        assert 0 < pliant.stats()["gpu_launches"] - before == len(launches)
        modules |= {folder / load["module"] for load in only("load", within)}
        described = [(launch, accesses_of(launch, folder)) for launch in launches]
        calls.append(Call(sizes, len(only("wait", within)), described))
    (folder / f"{name}.txt").write_text(pliant.explain(function))
    return calls[1:], modules


def report_waste(call: Call, count: int = 4) -> None:
    """Names the kernels that touch the most sectors without need, for whoever tunes them."""
    places: dict[str, Sectors] = defaultdict(Sectors)
    for launch, accesses in call.launches:
        place = "`{kernel}` of {module}, {grid} by {block}".format_map(launch)
        for access in accesses:
            kind = "contiguous" if access.is_contiguous else "other"
            places[f"{place}, {kind} accesses"] += access.sectors
    for place in sorted(places, key=lambda x: places[x].needed - places[x].touched)[:count]:
        if (sectors := places[place]).touched > sectors.needed:
            progress(f"  {place}: {sectors.touched} sectors for {sectors.needed}")


def row_of_call(name: str, call: Call) -> list[object]:
    everything, contiguous = total(call.accesses), contiguous_total(call.accesses)
    return [
        f"`{name}`",
        ", ".join(f"{symbol}={size}" for symbol, size in call.sizes.items()),
        len(call.launches),
        call.waits,
        f"{everything.touched:,}",
        f"{everything.needed:,}",
        f"{everything.ratio:.2f}",
        f"{contiguous.needed / everything.needed:.0%}",
        f"{contiguous.ratio:.2f}",
    ]


def row_of_kernels(name: str, assemblies: list[Assembly]) -> list[object]:
    kernels = [kernel for assembly in assemblies for kernel in assembly.kernels]
    return [
        f"`{name}`",
        len(assemblies),
        sum(len({kernel.name for kernel in assembly.kernels}) for assembly in assemblies),
        max((kernel.registers for kernel in kernels), default=0),
        sum(kernel.spilled_bytes for kernel in kernels),
    ]


def goals_of(name: str, calls: list[Call], assemblies: dict[Path, Assembly]) -> dict[str, bool]:
    goals = {
        f"`{name}` should never wait": not any(call.waits for call in calls),
        f"`{name}` should touch at most {MOST_SECTORS} times its contiguous sectors": all(
            contiguous_total(call.accesses).ratio <= MOST_SECTORS for call in calls
        ),
    }
    for module, assembly in assemblies.items():
        goals |= {f"ptxas should accept {refusal}": False for refusal in assembly.refusals}
        for kernel in assembly.kernels:
            place = f"`{kernel.name}` of {module.name} for {kernel.architecture}"
            goals[f"{place} should not spill"] = kernel.spilled_bytes == 0
    return goals


def measure(names: list[str], folder: Path) -> None:
    call_rows, kernel_rows, goals, assemblies = [], [], {}, {}
    for name in names:
        calls, modules = in_new_process(count_calls, name, folder, jax_platform="pliant")
        for call in calls:
            call_rows.append(row_of_call(name, call))
            progress(*call_rows[-1])
            report_waste(call)
        assemblies |= assemble(modules - assemblies.keys())
        own = {module: assemblies[module] for module in modules}
        kernel_rows.append(row_of_kernels(name, list(own.values())))
        goals |= goals_of(name, calls, own)

    header = ["One call on a GPU", "Sizes", "Launches", "Waits", "Sectors touched", "Needed"]
    print_table([*header, "Ratio", "Contiguous part", "Its ratio"], call_rows)
    header = ["Kernels for a GPU", "Modules", "Kernels", "Most registers", "Spilled bytes"]
    print_table(header, kernel_rows)
    require(goals)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("names", nargs="*", help="of workloads; by default all")
    parser.add_argument("--keep", type=Path, help="a folder for the trace, the PTX and the plans")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(options.names or list(WORKLOADS), (options.keep or Path(folder)).resolve())


if __name__ == "__main__":
    main()
