"""Has NVIDIA's `ptxas` assemble each .ptx file in some folders, such as the emulator's traces.

The exit status is 1 if it refuses one, or if there is none.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from harness import CORES, ROOT, new_parser, progress, require

ARCHITECTURES = "sm_80", "sm_90"
KERNEL = re.compile(
    r"Compiling entry function '(\S+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers", re.DOTALL
)


@dataclass(frozen=True)
class Kernel:
    name: str
    architecture: str
    registers: int
    spilled_bytes: int


@dataclass
class Assembly:
    """What `ptxas` says of one module, for all architectures."""

    kernels: list[Kernel] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


def find_ptxas() -> str:
    """Prefers the one that `make gpu-emulator` installs."""
    own = ROOT.glob(".venv/lib/python*/site-packages/nvidia/cu13/bin/ptxas")
    if found := next(own, shutil.which("ptxas")):
        return str(found)
    raise FileNotFoundError("there is no ptxas: run `make gpu-emulator`")


def assemble(modules: Iterable[Path]) -> dict[Path, Assembly]:
    ptxas = find_ptxas()

    def run(module: Path, architecture: str) -> None:
        command = [ptxas, "--verbose", f"--gpu-name={architecture}", module, "-o", os.devnull]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        kernels = KERNEL.findall(done.stderr)
        if done.returncode != 0 or not kernels:
            assemblies[module].refusals.append(f"{module} for {architecture}: {done.stderr}")
        assemblies[module].kernels += [
            Kernel(name, architecture, int(registers), int(spilled))
            for name, spilled, registers in kernels
        ]

    assemblies = {module: Assembly() for module in modules}
    with ThreadPoolExecutor(CORES) as pool:
        for job in [pool.submit(run, *each) for each in product(assemblies, ARCHITECTURES)]:
            job.result()
    return assemblies


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    modules = [module for folder in parser.parse_args().folders for module in folder.glob("*.ptx")]
    refused = [each for each in assemble(modules).values() if each.refusals]
    for each in refused:
        progress(*each.refusals)
    print(f"ptxas accepts {len(modules) - len(refused)} of {len(modules)} modules")
    require({"there should be a module": bool(modules), "ptxas should accept all": not refused})


if __name__ == "__main__":
    main()
