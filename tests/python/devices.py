"""Runs `.pliant` files in a C program that has only the runtime, on this CPU or under QEMU.

As a script, it checks each of the WORKLOADS of a file on one device, at three sizes.
"""

import argparse
import copy
import io
import runpy
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from helpers import ROOT, assert_same

import pliant

SOURCES = sorted((ROOT / "tests" / "capi" / "device").glob("*.c"))
# For each device: the build of its runtime, the compiler's flags, and what runs its programs.
DEVICES = {
    "host": ("build", [], []),
    # The first x86-64 CPU, which has nothing beyond SSE2.
    "sse2": ("build", [], ["qemu-x86_64", "-cpu", "Opteron_G1"]),
    "aarch64": (
        "build-aarch64",
        ["--target=aarch64-linux-gnu"],
        ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"],
    ),
}


class RefusalError(Exception):
    pass


@dataclass
class Call:
    outputs: list
    allocations: int
    target: str


class Device:
    def __init__(self, name, folder):
        build, flags, emulator = DEVICES[name]
        self.name, self.folder = name, Path(folder)
        self._command = [*emulator, self.folder / f"run_on_{name}"]
        # The archive of `make gpu-bundle` has the program, since its machine may have no Clang.
        if (packed := ROOT / "bin" / f"run_on_{name}").exists():
            self._command[-1] = packed
            return
        library = ROOT / build / "lib" / "libpliant_runtime.a"
        line = ["clang-22", *flags, "-fuse-ld=lld-22", f"-I{ROOT / 'include'}", *SOURCES, library]
        subprocess.run([*line, "-lstdc++", "-lm", "-o", self._command[-1]], check=True)

    def emulated(self, cpu):
        """The same program on another of QEMU's CPUs. Of two `-cpu` flags, the later counts."""
        device = copy.copy(self)
        *emulator, program = self._command
        device._command = [*(emulator or ["qemu-x86_64"]), "-cpu", cpu, program]
        return device

    def run(self, path, calls, like=()):
        """`calls` are pytrees of inputs. The outputs have the types and ranks of `like`."""
        stream = b"".join(
            np.array(np.shape(leaf), np.int64).tobytes() + np.asarray(leaf).tobytes()
            for leaf in jax.tree.leaves(calls)
        )
        done = subprocess.run(
            [*self._command, path], input=stream, capture_output=True, timeout=900, check=False
        )
        if done.returncode != 0:
            raise RefusalError(done.returncode, done.stderr.decode())
        answer = io.BytesIO(done.stdout)
        target = answer.readline().decode().strip()

        def read(dtype, *shape):
            size = np.dtype(dtype).itemsize * int(np.prod(shape))
            return np.frombuffer(answer.read(size), dtype).reshape(shape)

        def read_call():
            allocations = int(read(np.int64))
            outputs = [read(x.dtype, *read(np.int64, x.ndim)) for x in jax.tree.leaves(like)]
            return Call(outputs, allocations, target)

        return [read_call() for _ in calls]

    def check(self, executable, reference, calls, compare=assert_same):
        """Saves the executable for this device, and compares each call with the reference."""
        path = self.folder / "model.pliant"
        executable.save(path, self.name)
        wanted = [jax.tree.leaves(reference(*args)) for args in calls]
        done = self.run(path, calls, wanted[0])
        for call, want in zip(done, wanted, strict=True):
            compare(call.outputs, want)
        return done


def check_workloads(path, name, reach):
    """The sizes lie at `reach` of each range, on a scale of logarithms, and twice below that."""
    with tempfile.TemporaryDirectory() as folder:
        device = Device(name, folder)
        for title, workload in runpy.run_path(path)["WORKLOADS"].items():
            start, rng = time.perf_counter(), np.random.default_rng(0)
            sizes = [
                {
                    key: round(low * (high / low) ** part)
                    for key, (low, high) in workload.ranges.items()
                }
                for part in (reach, reach / 2, 0)
            ]
            weights = workload.weights(rng)
            calls = [(weights, *workload.inputs(rng, **at)) for at in sizes]
            jitted = pliant.jit(workload.fn, (None, *workload.shapes), workload.constraints)
            done = device.check(jitted.compile(*calls[0]), jax.jit(workload.fn), calls)
            assert [call.allocations for call in done[1:]] == [0, 0], title
            print(f"{title:14} right at {sizes} in {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads")
    parser.add_argument("device", choices=DEVICES)
    parser.add_argument("--reach", type=float, default=0.5, help="from 0 to 1")
    options = parser.parse_args()
    check_workloads(options.workloads, options.device, options.reach)
