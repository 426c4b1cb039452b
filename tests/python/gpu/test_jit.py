"""`pliant.jit` and `Executable` for the GPU, with arrays on the host."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ADD, assert_same, counting, normal, run_python
from jax.experimental import pallas as pl

import pliant

CPU, CUDA = {"device": "cpu"}, {"device": "cuda"}


def normalize(x):
    return x / jnp.exp(x).sum(-1, keepdims=True)


def launches_of(function, *args):
    before = pliant.stats()["gpu_launches"]
    assert_same(function(*args), normalize(*args))
    return pliant.stats()["gpu_launches"] - before


def test_one_compile_serves_every_size():
    f = pliant.jit(normalize, shapes="n, m")
    with counting(compiles=1, gpu_launches=3):
        results = [f(normal(*shape)) for shape in ((3, 5), (1, 64), (40, 7))]
    assert all(isinstance(result, jax.Array) for result in results)
    assert_same(results, [normalize(normal(*result.shape)) for result in results])


def test_the_option_overrides_the_variable(monkeypatch):
    assert launches_of(pliant.jit(normalize, compiler_options=CPU), normal(3, 5)) == 0
    monkeypatch.delenv("PLIANT_DEVICE")
    assert launches_of(pliant.jit(normalize, compiler_options=CUDA), normal(3, 5)) == 1
    assert launches_of(pliant.jit(normalize), normal(3, 5)) == 0


def test_a_function_keeps_the_device_of_its_first_call(monkeypatch):
    f = pliant.jit(normalize)
    assert launches_of(f, normal(3, 5)) == 1
    monkeypatch.setenv("PLIANT_DEVICE", "cpu")
    assert launches_of(f, normal(2, 3, 5)) == 1


def test_an_unknown_device_is_refused(monkeypatch, tmp_path):
    with pytest.raises(ValueError, match='the option device is cpu or cuda, not "tpu"'):
        pliant.jit(normalize, compiler_options={"device": "tpu"})
    with pytest.raises(ValueError, match="isa=avx2 is not for device=cuda"):
        pliant.compile(ADD, compiler_options=CUDA | {"isa": "avx2"})
    with pytest.raises(ValueError, match='`device` is cpu or cuda, not "gpu"'):
        pliant.load(tmp_path, device="gpu")
    f = pliant.jit(normalize, shapes="n, m")
    monkeypatch.setenv("PLIANT_DEVICE", "gpu")
    with (
        counting(traces=0),
        pytest.raises(ValueError, match='PLIANT_DEVICE is cpu or cuda, not "gpu"'),
    ):
        f(normal(3, 5))
    monkeypatch.setenv("PLIANT_DEVICE", "cuda")
    assert launches_of(f, normal(3, 5)) == 1


@pytest.mark.parametrize(
    "transform",
    [jax.jit, jax.vmap, lambda f: jax.grad(lambda x: (f(x) ** 2).sum())],
    ids=["jit", "vmap", "grad"],
)
def test_a_transformed_function_runs_on_the_gpu(transform, monkeypatch):
    monkeypatch.delenv("PLIANT_DEVICE")
    f, x = pliant.jit(normalize, compiler_options=CUDA), normal(3, 5)
    assert_same(transform(f)(x), transform(normalize)(x))
    assert set(
        re.findall(r", for (\w+)", "".join(re.findall(r"trace \d.*\n(.*)", pliant.explain(f))))
    ) == {"cuda"}


def test_donation_deletes_the_array_and_spares_one_of_numpy():
    step = pliant.jit(lambda x, i: x.at[i].add(1), shapes=("n", None), donate_argnums=0)
    zeros = np.zeros(6, np.float32)
    arrays = [step(zeros, 0), jnp.zeros(6)]
    assert_same(step(arrays[0], 1) + step(arrays[1], 1), np.float32([1, 2, 0, 0, 0, 0]))
    assert all(array.is_deleted() for array in arrays)
    assert not zeros.any()


def test_sizes_that_depend_on_data_and_a_guard_on_them():
    def largest_or_nothing(x):
        positive = x[x > 0]
        return positive.max() if positive.size > 2 else positive

    f = pliant.jit(largest_or_nothing, shapes="n")
    for x in np.float32([[1, -2, 3, 4], [1, -2, -3, 4], [-1, -2, -3, -4]]):
        assert_same(f(x), largest_or_nothing(x))


def test_a_pallas_kernel():
    def kernel(x, out):
        out[...] = normalize(x[...])

    def rows(x):
        block = pl.BlockSpec((1, 8), lambda i: (i, 0))
        shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
        return pl.pallas_call(kernel, shape, grid=x.shape[0], in_specs=[block], out_specs=block)(x)

    assert launches_of(pliant.jit(rows, shapes="n, _"), normal(5, 8)) > 0


def test_a_callback_may_call_another_program_on_the_gpu():
    inner = pliant.jit(normalize, shapes="n, m")
    f = pliant.jit(lambda x: jax.pure_callback(inner, x, 2 * x) + 1, shapes="n, m")
    assert_same(f(normal(3, 5)), normalize(2 * normal(3, 5)) + 1)


@pytest.mark.parametrize("compiled_for", [CPU, CUDA], ids=["cpu", "cuda"])
def test_a_file_holds_code_for_both_devices(compiled_for, tmp_path, monkeypatch):
    x, path = normal(3, 5), tmp_path / "both.pliant"
    f = pliant.jit(normalize, shapes="n, m", compiler_options=compiled_for)
    f.compile(x).save(path, ["host", "cuda"])
    assert launches_of(pliant.load(path), x) == 1
    assert launches_of(pliant.load(path, device="cpu"), x) == 0
    monkeypatch.delenv("PLIANT_DEVICE")
    assert launches_of(pliant.load(path), x) == 0
    assert launches_of(pliant.load(path, device="cuda"), x) == 1


def test_a_file_is_the_same_whichever_device_its_executable_was_for(tmp_path):
    w = normal(64, 32)
    for options in (CPU, CUDA):
        f = pliant.jit(lambda x: normalize(x @ w).sum(0), "n, _", compiler_options=options)
        f.compile(normal(3, 64)).save(tmp_path / options["device"], ["aarch64", "cuda"])
    contents = (tmp_path / "cpu").read_bytes()
    assert contents == (tmp_path / "cuda").read_bytes()
    assert contents.count(w.tobytes()) == 1


def test_a_file_without_code_for_the_device_is_refused(tmp_path):
    pliant.compile(ADD).save(tmp_path / "gpu.pliant")
    with pytest.raises(NotImplementedError, match=r"gpu\.pliant: .* none for the device cpu"):
        pliant.load(tmp_path / "gpu.pliant", device="cpu")


def test_tuning_is_refused_and_its_options_change_nothing():
    f = pliant.jit(normalize, shapes="n, m", compiler_options={"exec_time_optimization_effort": 1})
    with counting(compiles=1):
        assert launches_of(f, normal(3, 5)) == 1
    with pytest.raises(NotImplementedError, match=r"only programs for the device cpu .* for cuda"):
        pliant.tune(f, seconds=1)


def errors_of_a_call(tmp_path, **environment):
    """Compiles, explains and saves, calls twice, and last calls a function for the CPU."""
    script = f"""
        import numpy as np, pliant
        f, x = pliant.jit(lambda x: x + 1, shapes="n"), np.zeros(1 << 20, np.float32)
        f.compile(x).save({str(tmp_path / "f.pliant")!r})
        assert "bytes of PTX" in pliant.explain(f)
        for argument in (x, x[:5]):
            try:
                print(f(argument))
            except (NotImplementedError, MemoryError) as error:
                print(type(error).__name__, error)
        assert pliant.jit(abs, compiler_options={CPU})(-1) == 1
    """
    return run_python(script, **environment).splitlines()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("LD_LIBRARY_PATH", "", "libcuda.so.1"),
        ("PLIANT_EMULATOR_DEVICES", "0", "the NVIDIA driver finds none"),
        ("PLIANT_EMULATOR_CAPABILITY", "7.5", "compute capability 7.5"),
    ],
)
def test_only_a_call_needs_a_gpu(emulator, tmp_path, variable, value, cause):
    first, second = errors_of_a_call(tmp_path, **{variable: value})
    assert first == second
    assert re.fullmatch(f"NotImplementedError .*{cause}.*", first)


@pytest.mark.slow
def test_a_call_works_after_one_with_too_little_memory(emulator, tmp_path):
    first, second = errors_of_a_call(tmp_path, PLIANT_EMULATOR_MEMORY=str(6 << 20))
    assert re.fullmatch("MemoryError .*n=1048576.*XLA_PYTHON_CLIENT_PREALLOCATE=false.*", first)
    assert second == "[1. 1. 1. 1. 1.]"
