import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from pallas_helpers import double, tensor_cores
from platforms import on_cpu, on_pliant

import pliant

BLOCK = pl.BlockSpec((8, 128), lambda i: (i, 0))


def doubled(x, **options):
    grid = (pl.cdiv(len(x), 8),)
    return pl.pallas_call(double, x, grid=grid, in_specs=[BLOCK], out_specs=BLOCK, **options)(x)


def rows(count):
    return np.arange(count * 128, dtype=np.float32).reshape(count, 128)


@pytest.mark.parametrize("wrap", [jax.jit, lambda fun: fun], ids=["jit", "eager"])
def test_a_kernel_runs_without_the_interpreter(wrap):
    for count in (5, 16, 100):
        got = on_pliant(wrap(doubled), jnp.asarray(rows(count)))
        np.testing.assert_array_equal(got, 2 * rows(count))


def test_the_cpu_platform_still_has_no_back_end():
    with pytest.raises(ValueError, match="Only interpret mode is supported on CPU"):
        on_cpu(jax.jit(doubled), rows(8))


def test_pl_kernel_with_emit_pipeline():
    mesh = tensor_cores(1)

    @pl.kernel(out_type=jax.ShapeDtypeStruct((24, 128), jnp.float32), mesh=mesh)
    def kernel(x_ref, out_ref):
        pltpu.emit_pipeline(double, grid=(3,), in_specs=[BLOCK], out_specs=BLOCK)(x_ref, out_ref)

    np.testing.assert_array_equal(on_pliant(jax.jit(kernel), rows(24)), 2 * rows(24))


def test_cost_analysis_has_the_estimate():
    cost = pl.CostEstimate(flops=1234, transcendentals=56, bytes_accessed=789)
    compiled = jax.jit(lambda x: doubled(x, cost_estimate=cost)).lower(rows(16)).compile()
    analysis = compiled.cost_analysis()
    assert (analysis["flops"], analysis["transcendentals"]) == (1234, 56)


def test_the_checking_mode():
    def kernel(x_ref, out_ref):
        out_ref[...] += x_ref[...]

    jitted = jax.jit(pl.pallas_call(kernel, rows(2)))
    jitted(rows(2))
    with pliant.check_kernels(), pytest.raises(Exception, match=r"`out_ref` that is not yet"):
        jitted(rows(2)).block_until_ready()
