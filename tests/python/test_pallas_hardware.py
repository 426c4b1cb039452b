"""What the features of TPUs and GPUs mean on a CPU."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, normal
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc
from pallas_helpers import (
    ATOMICS,
    assert_at_all_sizes,
    assert_declares_parallel,
    by_rows,
    double,
    floats,
    ints,
    run,
)

import pliant

ANYWHERE = pl.BlockSpec(memory_space=pl.ANY)
DMA = pltpu.SemaphoreType.DMA


@pytest.mark.parametrize("space", [pl.ANY, pl.HOST, pltpu.HBM, pltpu.VMEM, pltpu.SMEM], ids=str)
def test_every_memory_space_is_main_memory(space):
    spec, x = pl.BlockSpec(memory_space=space), normal(5, 3)
    assert_same(run(double, floats(5, 3), x, in_specs=[spec], out_specs=spec), 2 * x)


@pytest.mark.parametrize(
    "params",
    [
        pltpu.CompilerParams(("parallel",), vmem_limit_bytes=1),
        plgpu.CompilerParams(reduction_scratch_bytes=128),
    ],
    ids=["tpu", "mosaic_gpu"],
)
def test_compiler_params_declare_what_cannot_be_proved_parallel(params):
    assert_declares_parallel(params)


def test_async_copies_with_two_buffers():
    def kernel(x_ref, out_ref, rows_ref, semaphores):
        def fetch(i):
            return pltpu.make_async_copy(x_ref.at[i], rows_ref.at[i % 2], semaphores.at[i % 2])

        fetch(0).start()

        @pl.loop(0, x_ref.shape[0])
        def _(i):
            pl.when(i + 1 < x_ref.shape[0])(lambda: fetch(i + 1).start())
            pl.delay(100)
            fetch(i).wait()
            out_ref[i] = 2 * rows_ref[i % 2]

    def fun(x):
        scratch = [pltpu.VMEM((2, x.shape[1]), jnp.float32), DMA((2,))]
        return pl.pallas_call(kernel, x, in_specs=[ANYWHERE], scratch_shapes=scratch)(x)

    assert_at_all_sizes(fun, lambda x: 2 * x)


def test_a_copy_whose_length_is_data():
    def kernel(length_ref, x_ref, out_ref, semaphore):
        out_ref[...] = jnp.zeros_like(out_ref)
        source, target = x_ref.at[pl.ds(2, length_ref[0])], out_ref.at[pl.ds(1, length_ref[0])]
        pltpu.async_copy(source, target, semaphore).wait()

    x = normal(9)
    got = run(kernel, floats(6), np.int32([3]), x, scratch_shapes=[DMA])
    assert_same(got, np.pad(x[2:5], (1, 2)))


@pytest.mark.parametrize("which", [0, 1])
def test_a_copy_from_a_selected_ref(which):
    def kernel(which_ref, a_ref, b_ref, out_ref, semaphore):
        source = pl.select_ref(which_ref[0], a_ref, b_ref.at[1:])
        pltpu.async_copy(source, out_ref, semaphore).wait()

    a, b = normal(4), normal(5)
    got = run(kernel, floats(4), np.int32([which]), a, b, scratch_shapes=[DMA])
    assert_same(got, [a, b[1:]][which])


def test_semaphores_count():
    def kernel(out_ref, semaphore):
        pl.semaphore_signal(semaphore, 5)
        pl.semaphore_wait(semaphore, 2)
        out_ref[0] = pl.semaphore_read(semaphore)
        pl.semaphore_wait(semaphore, 3)

    assert run(kernel, ints(1), scratch_shapes=[pltpu.SemaphoreType.REGULAR]).tolist() == [3]


def test_a_barrier_semaphore_with_a_collective_id():
    def kernel(x_ref, out_ref):
        pl.semaphore_signal(pltpu.get_barrier_semaphore(), device_id=0)
        pl.semaphore_wait(pltpu.get_barrier_semaphore())
        double(x_ref, out_ref)

    params = pltpu.CompilerParams(collective_id=3)
    assert_at_all_sizes(lambda x: by_rows(kernel, x, compiler_params=params), lambda x: 2 * x)


@pytest.mark.parametrize(
    ("wait", "semaphore"),
    [
        (lambda ref, it: pl.semaphore_wait(it), pltpu.SemaphoreType.REGULAR),
        (lambda ref, it: pltpu.make_async_copy(ref, ref, it).wait(), DMA),
        (lambda ref, it: plgpu.barrier_wait(it), plgpu.Barrier()),
    ],
    ids=["semaphore", "copy", "barrier"],
)
def test_a_wait_for_nothing_is_an_error(wait, semaphore):
    with pytest.raises(ValueError, match=r"test_pallas_hardware.py.*a signal that never comes"):
        run(wait, floats(4), scratch_shapes=[semaphore])


@pytest.mark.parametrize("device", [0, (0,), {"devices": 0}], ids=repr)
def test_a_remote_copy_to_this_device_is_local(device):
    def kernel(x_ref, out_ref, sent, arrived):
        pltpu.async_remote_copy(x_ref, out_ref, sent, arrived, device).wait()

    assert_same(run(kernel, floats(4), normal(4), scratch_shapes=[DMA, DMA]), normal(4))


@pytest.mark.parametrize("buffering", [None, pl.Buffered(3), pl.Buffered(3, use_lookahead=True)])
def test_emit_pipeline(buffering):
    def kernel(x_ref, out_ref):
        source = pl.BlockSpec((8, 128), lambda i, j: (i, j), pipeline_mode=buffering)
        target = pl.BlockSpec((8, 128), lambda i, j: (i, j))
        grid = pl.cdiv(x_ref.shape[0], 8), 2
        pltpu.emit_pipeline(double, grid=grid, in_specs=[source], out_specs=target)(x_ref, out_ref)

    def fun(x):
        return pl.pallas_call(kernel, x, in_specs=[ANYWHERE], out_specs=ANYWHERE)(x)

    jitted = pliant.jit(fun)
    for rows in (32, 40, 21, 3):
        assert_same(np.asarray(jitted(normal(rows, 256))), 2 * normal(rows, 256))


def test_tpu_functions_on_values():
    def kernel(x_ref, out_ref):
        bits = pltpu.bitcast(pltpu.roll(x_ref[...], 1, 1), jnp.int32)
        out_ref.bitcast(jnp.int32)[...] = bits
        pltpu.store(out_ref, pl.reciprocal(x_ref[...]), mask=x_ref[...] > 1)

    x = normal(8, 16)
    assert_same(run(kernel, floats(8, 16), x), np.where(x > 1, 1 / x, np.roll(x, 1, 1)))


def test_a_mosaic_gpu_kernel_with_shared_memory_copies_and_a_barrier():
    def kernel(x_ref, out_ref, shared_ref, barrier):
        rows = pl.ds(8 * lax.axis_index("block"), 8)
        plgpu.copy_gmem_to_smem(x_ref.at[rows], shared_ref, barrier)
        plgpu.barrier_wait(barrier)
        double(shared_ref, shared_ref)
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(shared_ref, out_ref.at[rows])
        plgpu.wait_smem_to_gmem(0)

    def fun(x):
        scratch = [plgpu.SMEM((8, x.shape[1]), jnp.float32), plgpu.Barrier()]
        mesh = {"grid": (pl.cdiv(x.shape[0], 8),), "grid_names": ("block",)}
        return plgpu.kernel(kernel, out_type=floats(*x.shape), scratch_types=scratch, **mesh)(x)

    assert_at_all_sizes(fun, lambda x: 2 * x)


def test_mosaic_gpu_threads_share_memory():
    def kernel(x_ref, out_ref, shared_ref, barrier):
        @pl.when(lax.axis_index("thread") == 0)
        def _():
            double(x_ref, shared_ref)
            plgpu.barrier_arrive(barrier)

        @pl.when(lax.axis_index("thread") == 1)
        def _():
            plgpu.barrier_wait(barrier)
            double(shared_ref, out_ref)

    scratch = [plgpu.SMEM((128,), jnp.float32), plgpu.Barrier()]
    threads = {"num_threads": 2, "thread_name": "thread"}
    fun = plgpu.kernel(kernel, out_type=floats(128), scratch_types=scratch, **threads)
    assert_same(np.asarray(pliant.jit(fun)(normal(128))), 4 * normal(128))


def test_mosaic_gpu_emit_pipeline():
    def kernel(x_ref, out_ref):
        block = [plgpu.BlockSpec((8, 16), lambda i: (i, 0))]
        pipeline = functools.partial(plgpu.emit_pipeline, in_specs=block, out_specs=block)
        pipeline(lambda _, *refs: double(*refs), grid=(5,), max_concurrent_steps=2)(x_ref, out_ref)

    fun = plgpu.kernel(kernel, out_type=floats(40, 16))
    assert_same(np.asarray(pliant.jit(fun)(normal(40, 16))), 2 * normal(40, 16))


@pytest.mark.parametrize("kind", ATOMICS)
def test_mosaic_gpu_atomics(kind):
    def fun(values):
        total = jax.new_ref(jnp.full(128, 77))

        @pl.kernel(mesh=plgpu.Mesh(grid=(len(values),), grid_names=("block",)))
        def kernel(values_ref):
            getattr(plgpu, f"atomic_{kind}")(total, values_ref[lax.axis_index("block")])

        kernel(values)
        return jax.freeze(total)

    values = np.random.default_rng(0).integers(0, 99, (6, 128), np.int32)
    want = ATOMICS[kind].reduce(values, initial=77, dtype=np.int32)
    assert_same(np.asarray(pliant.jit(fun)(values)), want)


def gpu(kernel, *scratch, **mesh):
    return plgpu.kernel(kernel, out_type=floats(64, 64), scratch_types=scratch, **mesh)


def tpu(kernel, *scratch):
    return pl.pallas_call(kernel, floats(64, 64), scratch_shapes=scratch)


def nothing(*_):
    pass


def on_a_sparse_core():
    mesh = tpu_sc.ScalarSubcoreMesh(axis_name="core", num_cores=1)
    return pl.kernel(nothing, out_type=floats(64, 64), mesh=mesh)


REFUSED = {
    "a cluster,": lambda: gpu(nothing, cluster=(2,), cluster_names=("pair",)),
    "a cluster barrier": lambda: gpu(nothing, plgpu.ClusterBarrier(collective_axes=("pair",))),
    "a tensor core's memory": lambda: gpu(nothing, plgpu.ACC((64, 64), jnp.float32)),
    r"a tensor core \(layout_cast": lambda: gpu(
        lambda x, out: out.set(plgpu.layout_cast(x[...], plgpu.Layout.WGMMA))
    ),
    "a SparseCore": on_a_sparse_core,
    "a copy or signal to another device": lambda: tpu(
        lambda *refs: pltpu.async_remote_copy(*refs, device_id=1).wait(), DMA, DMA
    ),
    "a TPU's random bits": lambda: tpu(lambda *_: pltpu.prng_seed(0)),
}


@pytest.mark.parametrize("feature", REFUSED)
def test_what_has_no_meaning_is_refused_by_name(feature):
    with pytest.raises(NotImplementedError, match=f"uses {feature}"):
        pliant.jit(lambda x: REFUSED[feature]()(x))(normal(64, 64))


@pytest.mark.parametrize(
    "target",
    ["tpu_custom_call", "mosaic_gpu_v2", "__gpu$xla.gpu.triton", "triton_kernel_call_ffi"],
)
def test_a_kernel_that_is_compiled_for_another_device_is_refused_by_name(target):
    module = f"""
        func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
          %y = stablehlo.custom_call @"{target}"(%x) : (tensor<4xf32>) -> tensor<4xf32>
          return %y : tensor<4xf32>
        }}
    """
    with pytest.raises(NotImplementedError, match=r"already compiled for a [GT]PU") as error:
        pliant.compile(module)
    assert target in str(error.value)
