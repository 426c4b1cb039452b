"""What happens between a program's kernels, and saved programs in the C runtime."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import test_devices
from devices import Device, RefusalError
from helpers import ROOT, assert_same, normal
from jax import lax
from test_devices import PROGRAMS, REFERENCES, UNSUPPORTED, every_kind_of_step

import pliant


@pytest.fixture(scope="module")
def c_runtime(tmp_path_factory):
    return Device("host", tmp_path_factory.mktemp("c_runtime"))


def scan(x):
    return lax.scan(lambda total, row: (total[::-1] + row, total), x[0], x, reverse=True)


def fori_loop(x):
    return lax.fori_loop(2, x.shape[0], lambda i, total: total[::-1] + x[i], x[0])


def gradient_of_a_scan(x):
    def loss(w):
        last, _ = lax.scan(
            lambda h, row: (jnp.tanh(jnp.dot(h, w, precision="highest") + row), None), x[0], x
        )
        return last.sum()

    return jax.grad(loss)(jnp.eye(40))


@pytest.mark.parametrize("fun", [scan, fori_loop, gradient_of_a_scan, test_devices.grid])
def test_a_loop_over_a_size_never_waits(fun, take_counters):
    jitted, x = pliant.jit(fun, shapes="n, 40"), normal(9, 40)
    for rows in (9, 1):
        take_counters()
        got = jitted(x[:rows])
        assert take_counters().waits == 1  # for the results
        assert_same(got, REFERENCES.get(fun, fun)(jnp.asarray(x[:rows])))


def test_custom_calls_run_on_the_host():
    seen = []

    def fun(x):
        jax.debug.callback(lambda total: seen.append(float(total)), x.sum())
        doubled = jax.pure_callback(lambda x: 2 * x, x, x + 1)
        return jnp.fft.fft(doubled).real, jnp.linalg.inv(x + 9 * jnp.eye(len(x))) * 3

    x = np.arange(9, dtype=np.float32).reshape(3, 3)
    got = pliant.jit(fun)(x)
    assert seen == [36]
    assert_same(got, fun(x))


def test_the_c_runtime_follows_the_variable(c_runtime, tmp_path, monkeypatch):
    def fun(x):
        return scan(x), x[x > 0], jnp.abs(jnp.fft.fft(x))

    x, path = normal(5, 8), tmp_path / "f.pliant"
    pliant.jit(fun, shapes="n, 8").compile(x).save(path, "cuda, sse2")
    for device, target in (("cuda", "sm_80"), ("", "sse2")):
        monkeypatch.setenv("PLIANT_DEVICE", device)
        for call, given in zip(c_runtime.run(path, [x, x[:2]], fun(x)), (x, x[:2]), strict=True):
            assert call.target == target
            assert_same(call.outputs, jax.tree.leaves(fun(given)))


@pytest.mark.usefixtures("emulator")
def test_the_c_runtime_refuses_an_old_gpu_as_it_loads(c_runtime, tmp_path, monkeypatch):
    pliant.jit(jnp.exp).compile(normal(3)).save(tmp_path / "f.pliant", "cuda")
    monkeypatch.setenv("PLIANT_EMULATOR_CAPABILITY", "7.0")
    with pytest.raises(RefusalError, match=r"code for sm_80; .* capability 7\.0") as refusal:
        c_runtime.run(tmp_path / "f.pliant", [])
    assert refusal.value.args[0] == UNSUPPORTED


def test_a_file_of_format_3_still_runs(c_runtime):
    path, x = ROOT / "tests" / "formats" / "3.pliant", normal(21, 40)
    want = every_kind_of_step(x, [REFERENCES.get(program, program) for program in PROGRAMS])
    [call] = c_runtime.run(path, [x], like=want)
    assert call.target == "sm_80"
    assert_same(call.outputs, jax.tree.leaves(want))
