"""Saved programs in the C runtime: here, on the first x86-64 CPU and on a Cortex-A53."""

import filecmp
import functools
import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from devices import Device, RefusalError
from helpers import ROOT, assert_same, normal, run_python
from jax import lax
from jax.experimental import pallas as pl
from marks import slow

import pliant

UNSUPPORTED = 6
DEVICES = ["host", "sse2", slow("aarch64")]
WEIGHTS = normal(40, 72) / 6
FILTER = normal(3, 3, 8, 24) / 8


@pytest.fixture(scope="module")
def devices(tmp_path_factory):
    return functools.cache(lambda name: Device(name, tmp_path_factory.mktemp(name)))


def attention(x):
    y = jax.nn.gelu(jax.nn.standardize(x) @ WEIGHTS)
    return jax.nn.softmax(y @ y.T / 8) @ y, x @ x[0]


def convolution(x):
    layout = ("NHWC", "HWIO", "NHWC")
    y = lax.conv_general_dilated(x.reshape(1, -1, 5, 8), FILTER, (2, 1), "SAME", None, None, layout)
    return jax.nn.relu(y).mean((1, 2))


def recurrence(x):
    def step(state, row):
        state = jnp.tanh(state @ WEIGHTS[:, :40] + jnp.sin(row))
        return state, state.max()

    return lax.scan(step, jnp.zeros(40), x)


def ordering(x):
    flat = jnp.tile(x.ravel(), 4)
    return jnp.cumsum(jnp.sort(jnp.floor(flat))), lax.top_k(flat, 3), x.astype(jnp.float16) * 3


def selection(x):
    return x[x > 0], jnp.unique(jnp.round(x).astype(jnp.int32))


def growth(x):
    def grow(rows):
        return jnp.concatenate([rows, rows[-1:] + 1])

    return lax.while_loop(lambda rows: rows[-1, 0] < 30, grow, x)


def eager_growth(x):
    while x[-1, 0] < 30:
        x = np.concatenate([x, x[-1:] + 1])
    return x


def grid(x):
    def kernel(x_ref, y_ref):
        y_ref[...] = jnp.exp(x_ref[...]) + jnp.tanh(x_ref[...])

    block = pl.BlockSpec((4, 40), lambda i: (i, 0))
    like = jax.ShapeDtypeStruct(x.shape, x.dtype)
    steps = (x.shape[0] + 3) // 4
    return pl.pallas_call(kernel, like, grid=(steps,), in_specs=[block], out_specs=block)(x)


def eager_grid(x):
    return jnp.exp(x) + jnp.tanh(x)


PROGRAMS = [attention, convolution, recurrence, ordering, selection, growth, grid]
REFERENCES = {growth: eager_growth, grid: eager_grid}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_results_are_right_and_later_calls_allocate_nothing(devices, device, program):
    x = normal(700 if device == "host" else 70, 40)
    x[:, 0] = 0
    calls = [(x,), (x,), (x[:33],), (x[:3],), (x[:1],)]
    executable = pliant.jit(program, shapes="n, 40").compile(x)
    done = devices(device).check(executable, REFERENCES.get(program, program), calls)
    assert done[0].allocations > 0
    assert [call.allocations for call in done[1:]] == [0, 0, 0, 0]


@pytest.mark.parametrize("device", DEVICES)
def test_later_fourier_transforms_allocate_nothing_at_any_smaller_length(devices, device):
    def spectra(x):
        plane = jnp.fft.rfft2(x)
        return jnp.abs(plane), lax.fft(plane, "irfft", x.shape), jnp.fft.fft(x).imag

    # A prime length needs more memory than the next power of two.
    x = normal(16, 8192)
    shapes = [(16, 8192), (16, 8192), (13, 8191), (16, 4096), (11, 8186), (2, 3), (16, 8191)]
    calls = [(x[:rows, :length],) for rows, length in shapes]
    done = devices(device).check(pliant.jit(spectra, shapes="m, n").compile(x), spectra, calls)
    assert [call.allocations for call in done[1:]] == [0] * 6


@pytest.mark.parametrize("device", DEVICES)
def test_each_cpu_takes_its_best_code_from_one_file(devices, device, tmp_path):
    x, weights = normal(5, 40), normal(40, 8192)
    executable = pliant.jit(lambda x: x @ weights, shapes="n, 40").compile(x)
    executable.save(tmp_path / "all.pliant", ["x86-64", "aarch64"])
    assert (tmp_path / "all.pliant").stat().st_size < 1.1 * weights.nbytes
    here = re.search(r"for (\w+) with", pliant.explain(executable))[1]
    [call] = devices(device).run(tmp_path / "all.pliant", [x], like=x)
    assert call.target == {"host": here, "sse2": "sse2", "aarch64": "neon"}[device]
    assert_same(call.outputs, [x @ weights])
    pliant.load(tmp_path / "all.pliant").save(tmp_path / "again.pliant")
    assert (tmp_path / "again.pliant").read_bytes() == (tmp_path / "all.pliant").read_bytes()


@pytest.mark.parametrize(
    ("device", "target", "text"),
    [("sse2", "avx2,avx512", "avx2, avx512"), slow("aarch64", "sse2", "compile it for neon")],
)
def test_a_file_for_another_cpu_is_refused(devices, device, target, text, tmp_path):
    pliant.jit(jnp.exp).compile(normal(3)).save(tmp_path / "f.pliant", target)
    with pytest.raises(RefusalError, match=text) as refusal:
        devices(device).run(tmp_path / "f.pliant", [])
    assert refusal.value.args[0] == UNSUPPORTED


def test_lapack_is_refused_by_name(devices, tmp_path):
    pliant.jit(jnp.linalg.inv).compile(normal(3, 3)).save(tmp_path / "f.pliant")
    with pytest.raises(RefusalError, match=r"lapack_sgetrf_ffi.*no LAPACK"):
        devices("host").run(tmp_path / "f.pliant", [])


def test_tuned_variants_are_saved_beside_other_targets(devices, tmp_path, monkeypatch):
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path))
    naive = {"naive_schedules": True}
    jitted = pliant.jit(jnp.matmul, shapes=("m, 256", None), compiler_options=naive)
    x, w = normal(200, 256), normal(256, 256)
    tuned = pliant.tune(jitted.compile(x, w), {"m": (1, 256)}, seconds=2)
    tuned.save(tmp_path / "f.pliant", "host, aarch64")
    assert pliant.explain(tuned) == pliant.explain(pliant.load(tmp_path / "f.pliant"))
    assert pliant.explain(tuned) != pliant.explain(jitted.compile(x, w))
    devices("host").check(tuned, jnp.matmul, [(x[:rows], w) for rows in (200, 30, 1)])


@pytest.mark.parametrize("vendor", ["HygonGenuine", "CentaurHauls"])
@pytest.mark.parametrize(
    ("lacks", "target"), [("", "avx2"), (",-fma", "sse2"), (",-bmi2", "sse2"), (",-xsave", "sse2")]
)
def test_the_cpus_features_choose_the_target_whoever_made_it(devices, vendor, lacks, target):
    path, x = ROOT / "tests" / "formats" / "2.pliant", normal(21, 40)
    device = devices("host").emulated(f"Haswell,vendor={vendor}{lacks}")
    assert device.run(path, [x])[0].target == target


def test_targets_that_cannot_be_saved(tmp_path):
    executable, path = pliant.jit(jnp.exp).compile(normal(3)), tmp_path / "f.pliant"
    for target in ("mips", "", []):
        with pytest.raises(ValueError, match="unknown target"):
            executable.save(path, target)
    executable.save(path, "ARM64")
    with pytest.raises(ValueError, match="has code for neon, but not for avx2"):
        pliant.load(path).save(path, "avx2")


def test_the_same_input_gives_the_same_bytes(tmp_path):
    script = f"""
        import sys; sys.path.append({str(ROOT / "tests" / "python")!r})
        import os, pliant, test_devices as t
        f = pliant.jit(t.every_kind_of_step, shapes="n, 40").compile(t.normal(2, 40))
        f.save(os.environ["OUT"], "x86-64, aarch64")
    """
    for name, threads in (("cold", "1"), ("cached", "2")):
        out = str(tmp_path / name)
        run_python(script, OUT=out, PLIANT_CACHE_DIR=str(tmp_path), PLIANT_NUM_THREADS=threads)
    cold, cached = (pliant.explain(pliant.load(tmp_path / name)) for name in ("cold", "cached"))
    assert cold == cached
    assert filecmp.cmp(tmp_path / "cold", tmp_path / "cached", shallow=False)


def every_kind_of_step(x, programs=PROGRAMS):
    """What the files in tests/formats compute. Neither it nor its parts may change."""
    branch = lax.cond(x[0, 1] > 0, jnp.sum, jnp.max, x)
    return [program(x) for program in programs], branch, jnp.abs(jnp.fft.fft(x)), x


@pytest.mark.parametrize("version", [1, 2, 3, 4])
@pytest.mark.parametrize("device", DEVICES)
def test_a_file_of_each_format_still_loads(devices, device, version):
    path, x = ROOT / "tests" / "formats" / f"{version}.pliant", normal(21, 40)
    want = every_kind_of_step(x, [REFERENCES.get(program, program) for program in PROGRAMS])
    assert_same(pliant.load(path, check_weights=True)(x), want)
    assert_same(devices(device).run(path, [x], like=want)[0].outputs, jax.tree.leaves(want))


def heat(u, steps):
    """What tests/formats/2-rolling.pliant computes. It rolled the rows of an array over 8 MiB."""
    for _ in range(steps):
        p = np.pad(u, 1)
        u = u + 0.2 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * u)
    return u


@pytest.mark.parametrize(("shape", "steps"), [((7, 9), 3), ((1501, 1403), 3), ((3001, 1500), 2)])
def test_a_file_with_a_rolling_stencil_still_runs(devices, tmp_path, shape, steps):
    path, arguments = ROOT / "tests/formats/2-rolling.pliant", [normal(*shape), np.int32(steps)]
    want = heat(*arguments)
    pliant.load(path).save(tmp_path / "again.pliant")
    for file in (path, tmp_path / "again.pliant"):
        assert_same(pliant.load(file)(*arguments), want)
    assert_same(devices("host").run(path, [arguments], like=want)[0].outputs, [want])


def test_a_rolling_stencil_in_a_parallel_loop_has_a_buffer_for_each_thread():
    """The file is a Pallas grid over the first axis, whose kernel takes five steps of `heat`."""
    plates = normal(4, 2100, 1024)
    saved = pliant.load(ROOT / "tests/formats/2-rolling-in-grid.pliant")
    assert_same(saved(plates), np.stack([heat(plate, 5) for plate in plates]))


@pytest.mark.parametrize("build", ["build", slow("build-aarch64")])
def test_the_runtime_is_small_and_needs_only_standard_libraries(build, tmp_path):
    stripped = tmp_path / "runtime.so"
    library = ROOT / build / "lib" / "libpliant_runtime.so"
    subprocess.run(["llvm-strip-22", library, "-o", stripped], check=True)
    assert stripped.stat().st_size < 1_500_000
    dynamic = subprocess.check_output(["llvm-readelf-22", "--dynamic", stripped], text=True)
    needed = set(re.findall(r"NEEDED.*\[([\w+]+)", dynamic))
    assert {"libc"} <= needed <= {"libc", "libm", "libstdc++", "libgcc_s", "ld"}
