"""Callbacks, FFI handlers, LAPACK and FFT under `jax.jit` on the plugin."""

import gc

import ffi_handlers
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from ffi_handlers import like
from helpers import assert_same, normal
from jax.experimental import io_callback, serialize_executable
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from platforms import platforms_of

import pliant


def test_prints_keep_their_order_between_calls(capsys):
    @jax.jit
    def f(x):
        def step(total, x):
            jax.debug.print("{}", total, ordered=True)
            return total + x, None

        return jax.lax.scan(step, 0, x)[0]

    assert [f(jnp.arange(1, 4)), f(jnp.arange(5, 8))] == [6, 18]
    jax.debug.print("done")
    jax.effects_barrier()
    assert capsys.readouterr().out.split() == ["0", "1", "3", "0", "5", "11", "done"]


def test_a_compiled_function_keeps_its_callback():
    x = normal(3)
    f = jax.jit(lambda x: jax.pure_callback(lambda x: np.sin(x), like(x), x) * 2).lower(x).compile()
    jax.clear_caches()
    gc.collect()
    assert platforms_of(f(x)) == {"pliant"}
    assert_same(f(x), 2 * np.sin(x))
    with pytest.raises(Exception, match="callback"):
        serialize_executable.serialize(f)
    client = jax.devices()[0].client
    saved = client.serialize_executable(f.runtime_executable())
    with pytest.raises(jax.errors.JaxRuntimeError, match="host callback"):
        client.deserialize_executable(saved, jax.devices()[:1], None)


def test_an_exception_in_a_callback_reaches_the_caller():
    f = jax.jit(lambda x: io_callback(lambda x: np.int32(6 // int(x)), like(x), x))
    with pytest.raises(jax.errors.JaxRuntimeError, match="ZeroDivisionError"):
        f(0)
    assert f(2) == 3


@pytest.fixture(scope="module")
def handlers(tmp_path_factory):
    ffi_handlers.register(tmp_path_factory.mktemp("ffi"), "pliant")


@pytest.mark.usefixtures("handlers")
@pytest.mark.parametrize("wrap", [lambda f: f, pliant.jit], ids=["directly", "in_pliant_jit"])
def test_a_handler_sees_its_device_and_its_run(wrap):
    report = wrap(ffi_handlers.report)
    ids = [5, 2, 7]
    mesh = Mesh(np.array(jax.devices())[ids], ("x",))
    twice = jax.shard_map(
        lambda x: (report(x), report(x[1:])),
        mesh=mesh,
        in_specs=P("x"),
        out_specs=P("x"),
        check_vma=False,
    )
    twice = jax.jit(twice)
    (first, second), (later, _) = twice(normal(6)), twice(normal(6))
    fields = first.ordinal, *first[-4:], second.misalignment
    assert np.array(fields).tolist() == [ids, [0] * 3, [0, 1, 2], [1] * 3, [3] * 3, [0] * 3]
    assert first.runs() == second.runs()
    assert len(first.runs()) == len(later.runs() - first.runs()) == 1

    alone = jax.jit(report)(jax.device_put(normal(2), jax.devices()[3]))
    assert np.ravel([alone.ordinal, *alone[-4:]]).tolist() == [3, 0, 0, 1, 1]
    assert alone.runs().isdisjoint(first.runs() | later.runs())


@pytest.mark.usefixtures("handlers")
def test_a_handler_sees_its_replica():
    module = """func.func @main(%x: tensor<1xf32>) -> tensor<10xi32> {
      %0 = stablehlo.custom_call @report(%x) {api_version = 4 : i32, backend_config = {}}
          : (tensor<1xf32>) -> tensor<10xi32>
      return %0 : tensor<10xi32>
    }"""
    backend, devices = jax.extend.backend.get_backend(), jax.devices()[:6]
    options = jax.extend.backend.get_compile_options(2, 3, np.arange(6).reshape(2, 3))
    options.executable_build_options.use_spmd_partitioning = False
    x = jax.device_put(normal(6), NamedSharding(Mesh(np.array(devices), ("x",)), P("x")))
    results = backend.compile_and_load(module, devices, options).execute_sharded([x])
    (reports,) = results.disassemble_into_single_device_arrays()
    assert np.array(reports)[:, -4:].tolist() == [[r, p, 2, 3] for r in range(2) for p in range(3)]


@pytest.mark.usefixtures("handlers")
def test_handlers_registered_for_pliant():
    x = normal(4, 2)
    assert_same(jax.jit(ffi_handlers.affine)(x), ffi_handlers.expected_affine(x))
    count = jax.jit(ffi_handlers.count)
    assert [count(), count()] == [1, 2]


def test_an_unknown_target_is_named_with_its_line():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r'"nobodys" at test_plugin_calls\.py:\d+'):
        jax.jit(lambda x: jax.ffi.ffi_call("nobodys", like(x))(x))(normal(2))


def test_gradients_through_lapack_and_fft_agree_with_cpu():
    def loss(a):
        gram = a @ a.T + jnp.eye(5)
        spectrum = jnp.abs(jnp.fft.rfft(jnp.linalg.solve(gram, a[:, 0])))
        return jnp.linalg.slogdet(gram)[1] + jnp.linalg.eigvalsh(gram)[0] + spectrum.sum()

    a = normal(5, 6)
    gradient = jax.jit(jax.grad(loss))
    assert platforms_of(gradient(a)) == {"pliant"}
    assert_same(gradient(a), gradient(jax.device_put(a, jax.devices("cpu")[0])))
