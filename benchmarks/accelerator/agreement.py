"""Checks the programs of workloads.py against XLA on the emulator, at three small sizes each.

Each runs under `pliant.jit`, which must compile once, and under `jax.jit` on the plugin.
"""

import os
from typing import Any

import numpy as np
from accelerator.emulation import use_emulator
from harness import in_new_process, new_parser, progress
from speed.race import check
from workloads import WORKLOADS

# What each call adds to the smallest sizes of the workload.
GROWTHS = 0, 1, 3


def compare(name: str) -> int:
    """Gives the number of launches. JAX must not have started yet."""
    os.environ["PLIANT_DEVICE"] = "cuda"
    use_emulator()
    import jax

    import pliant

    def call(function: Any, *arguments: Any) -> list[np.ndarray]:
        return [np.asarray(result) for result in jax.tree.leaves(function(*arguments))]

    workload, rng = WORKLOADS[name], np.random.default_rng(0)
    weights, static = workload.weights(rng), jax.jit(workload.fn)
    dynamic = pliant.jit(workload.fn, (None, *workload.shapes), workload.constraints)
    compiles = 0
    for growth in GROWTHS:
        sizes = {symbol: low + growth for symbol, (low, _) in workload.ranges.items()}
        arguments = weights, *workload.inputs(rng, **sizes)
        expected = call(static, *jax.device_put(arguments, jax.devices("cpu")[0]))
        for function in dynamic, static:
            before = pliant.stats()
            check(call(function, *arguments), expected)
            after = pliant.stats()
            assert after["gpu_launches"] > before["gpu_launches"], "nothing ran on the GPU"
            compiles += after["compiles"] - before["compiles"] if function is dynamic else 0
    assert compiles == 1, f"pliant.jit compiled {compiles} times"
    return pliant.stats()["gpu_launches"]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("names", nargs="*", help="of workloads; by default all")
    for name in parser.parse_args().names or WORKLOADS:
        launches = in_new_process(compare, name, jax_platform="pliant,cpu")
        progress(f"`{name}` matches XLA at both front doors, in {launches} launches")


if __name__ == "__main__":
    main()
