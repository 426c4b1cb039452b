"""Fuzzes each parser, from seeds that JAX, NumPy and Pliant write. Exits 1 on a finding.

Inputs that reach new code stay in BUILD/corpus for the next run, and findings in BUILD/findings.
"""

import argparse
import hashlib
import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.backend import get_compile_options

import pliant

TESTS = Path(__file__).parents[1]
sys.path += [str(TESTS / "python"), str(TESTS / "python" / "plugin")]
jax.config.update("jax_num_cpu_devices", 4)

import sharded  # noqa: E402
import test_devices  # noqa: E402
import test_programs  # noqa: E402

LONGEST_INPUT = 20_000
TYPE_ALIASES = """!f = tensor<f32> !v = tensor<?xf32> !m = tensor<?x?xf32> !b = tensor<i1>
!i = tensor<i32> !i1 = tensor<1xi32> !i2 = tensor<2xi32>"""


def exports():
    for fun, shapes in test_programs.PROGRAMS.values():
        symbols = set(re.findall(r"\b[nm]\b", str(shapes)))
        scope = jax.export.SymbolicScope([f"{symbol} >= 8" for symbol in symbols])
        likes = [
            jax.ShapeDtypeStruct(jax.export.symbolic_shape(spec, scope=scope), dtype or "float32")
            for dtype, _, spec in (shape.rpartition(": ") for shape in shapes)
        ]
        try:
            yield jax.export.export(jax.jit(fun))(*likes)
        except Exception:
            print(f"jax.export refuses {fun.__name__}")
    mesh, rows = jax.sharding.Mesh(jax.devices(), ("x",)), jax.P("x")
    for fun in sharded.COLLECTIVES.values():
        mapped = jax.shard_map(fun, mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
        yield jax.export.export(jax.jit(mapped))(jnp.ones((8, 8)))


def raw_strings(*folders):
    """The modules in the C++ tests."""
    for folder in folders:
        for path in (TESTS / folder).glob("*_test.cpp"):
            yield from re.findall(r'R"\((.*?)\)"', path.read_text(), re.DOTALL)


def mlir_seeds():
    for text in raw_strings("import"):
        yield f"{TYPE_ALIASES} func.func @main{text}" if text.startswith("(") else text
    yield (TESTS / "import" / "sample.mlir").read_text()
    for exported in exports():
        yield re.sub(r"\s*loc\(#loc\d*\)|#loc\d* = .*\n", "", exported.mlir_module())


def bytecode_seeds():
    yield (TESTS / "import" / "sample.mlirbc").read_bytes()
    for exported in exports():
        yield bytes(exported.mlir_module_serialized)


def ir_seeds():
    for text in raw_strings("ir", "passes", "compiler"):
        yield f"func @main{text}" if text.startswith("(") else text


def options_seeds():
    yield from ("xla_dump_hlo_pass_re=(a|b)*c", "optimization_level=O1", "device_memory_size=4096")
    overrides = {"deduplicate_hlo": True, "vector_bits": 256, "isa": "avx2", "effort": 0.5}
    for replicas, partitions in [(1, 1), (2, 2)]:
        devices = np.arange(replicas * partitions).reshape(replicas, partitions)
        for options in ({}, overrides):
            message = get_compile_options(replicas, partitions, devices, options)
            yield message.SerializeAsString()


def saved_seeds():
    x = jnp.ones((3, 40))
    with tempfile.NamedTemporaryFile() as file:
        for fun in [*test_devices.PROGRAMS, jnp.fft.fft, jnp.negative]:
            pliant.jit(fun, shapes="n, 40").compile(x).save(file.name, "sse2")
            yield Path(file.name).read_bytes()


def shapes_seeds():
    yield from ("2*n + floordiv(m, 3) - 1", "max(a, mod(b^2, 7)) // (c % 4)", "min(n, 3) >= 2*m")
    yield from ("n == 4*k", "m=1:4096", "m=1*9,16:64*0.5")


def npy_seeds():
    for dtype in ("?", "<i2", ">u4", "<f2", ">f8", ">c8"):
        for array in (np.ones((), dtype), np.ones((2, 0), dtype), np.ones((2, 3, 2), dtype, "F")):
            for version in (1, 2, 3):
                np.lib.format.write_array(file := io.BytesIO(), array, (version, 0))
                yield file.getvalue()


def profiles_seeds():
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PLIANT_CACHE_DIR"] = cache
        naive, x = {"naive_schedules": True}, jnp.ones((300, 3))
        f = pliant.jit(lambda x: jnp.tanh(x @ x.T).sum(0), "n, 3", compiler_options=naive).compile(
            x
        )
        with pliant.record_sizes(f) as profile:
            f(x), f(x[:5])
        yield bytes(profile)
        pliant.tune(f, {"n": (1, 512)}, seconds=3)
        pliant.export_tunings(path := Path(cache) / "tunings.json")
        yield path.read_bytes()


PARSERS = {
    "mlir": mlir_seeds,
    "bytecode": bytecode_seeds,
    "ir": ir_seeds,
    "options": options_seeds,
    "saved": saved_seeds,
    "shapes": shapes_seeds,
    "npy": npy_seeds,
    "profiles": profiles_seeds,
}


def fuzz(parser, build, seconds):
    corpus, findings = build / "corpus" / parser, build / "findings"
    findings.mkdir(exist_ok=True)
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in (seed.encode() if isinstance(seed, str) else seed for seed in PARSERS[parser]()):
        if len(seed) <= LONGEST_INPUT:
            (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    flags = [f"-max_total_time={seconds}", f"-max_len={LONGEST_INPUT}", "-timeout=20"]
    command = [build / "tests" / "fuzz" / "fuzz", f"--parser={parser}", *flags, corpus]
    command.append(f"-artifact_prefix={findings}/{parser}-")
    run = subprocess.run(command, stderr=subprocess.PIPE, check=False)
    lines = run.stderr.decode(errors="replace").splitlines()
    print(parser, *lines[-2 if run.returncode == 0 else -60 :], sep="\n  ", flush=True)
    return run.returncode == 0


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("build", type=Path)
    arguments.add_argument("parsers", nargs="*", help=", ".join(PARSERS))
    arguments.add_argument("--seconds", type=int, default=900, help="for each parser")
    options = arguments.parse_args()
    passed = [fuzz(name, options.build, options.seconds) for name in options.parsers or PARSERS]
    sys.exit(0 if all(passed) else 1)
