"""The Triton dialect, and the kernels in it that come with JAX. JAX 0.12 has neither."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, normal
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton as pltriton
from jax.experimental.pallas.ops.gpu import (
    attention,
    decode_attention,
    layer_norm,
    rms_norm,
    softmax,
)
from pallas_helpers import (
    ATOMICS,
    assert_at_all_sizes,
    assert_declares_parallel,
    assert_matches,
    assert_matches_with_gradients,
    by_rows,
    ints,
    run,
    three,
)

import pliant


def test_masked_loads_and_stores():
    def kernel(x_ref, out_ref):
        row, columns = pl.program_id(0), 16 * pl.program_id(1) + jnp.arange(16)
        x = pltriton.load(x_ref.at[row, columns + 1], mask=columns + 1 < x_ref.shape[1], other=7.0)
        pltriton.store(out_ref.at[row, columns], x, mask=columns < x_ref.shape[1])

    def fun(x):
        grid, params = (x.shape[0], pl.cdiv(x.shape[1], 16)), pltriton.CompilerParams()
        return pl.pallas_call(kernel, x, grid=grid, compiler_params=params)(x)

    assert_at_all_sizes(fun, lambda x: jnp.pad(x[:, 1:], ((0, 0), (0, 1)), constant_values=7))


@pytest.mark.parametrize("kind", ATOMICS)
def test_triton_atomics_on_places_that_repeat(kind):
    def kernel(places_ref, values_ref, _, out_ref):
        i = pl.program_id(0)
        getattr(pltriton, f"atomic_{kind}")(out_ref, places_ref[i], values_ref[i])

    places, values = np.random.default_rng(0).integers(0, [[[5]], [[99]]], (2, 40, 8), np.int32)
    want = np.full(5, 77, np.int32)
    options = {"input_output_aliases": {2: 0}, "compiler_params": pltriton.CompilerParams()}
    got = run(kernel, ints(5), places, values, want.copy(), grid=(40,), **options)
    ATOMICS[kind].at(want, places, values)
    assert_same(got, want)


def test_a_lock_of_compare_and_swap():
    def kernel(_, __, lock_ref, count_ref):
        lax.while_loop(lambda _: pltriton.atomic_cas(lock_ref, 0, 1) == 1, lambda x: x, 0)
        count_ref[...] += 1
        pltriton.atomic_xchg(lock_ref, (), 0)

    options = {"input_output_aliases": {0: 0, 1: 1}, "compiler_params": pltriton.CompilerParams()}
    assert run(kernel, [ints(), ints()], 0, 0, grid=(1000,), **options).tolist() == [0, 1000]


def test_every_axis_is_parallel():
    assert_declares_parallel(pltriton.CompilerParams(num_warps=8))


def test_the_checking_mode_passes_a_masked_load_beyond_the_edge():
    def kernel(x_ref, out_ref):
        columns = jnp.arange(1000)
        total = pltriton.load(x_ref.at[:, columns], mask=columns < x_ref.shape[1], other=0.0)
        out_ref[...] = x_ref[...] + total.sum(1, keepdims=True)

    with pliant.check_kernels():
        assert_at_all_sizes(lambda x: by_rows(kernel, x), lambda x: x + x.sum(1)[:, None])


def test_gpu_softmax():
    assert_matches(softmax.softmax, jax.nn.softmax, normal(3, 5, 100))


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (layer_norm.layer_norm, layer_norm.layer_norm_reference),
        (rms_norm.rms_norm, rms_norm.rms_norm_reference),
    ],
)
def test_gpu_norms(kernel, reference):
    assert_matches_with_gradients(kernel, reference, normal(2, 24, 192), *three(192)[:2])


@pytest.mark.parametrize("causal", [False, True])
def test_gpu_attention(causal):
    options = {"segment_ids": None, "causal": causal, "sm_scale": 0.2}
    funs = (functools.partial(fun, **options) for fun in (attention.mha, attention.mha_reference))
    assert_matches_with_gradients(*funs, *three(1, 256, 2, 32))


def test_gpu_decode_attention():
    q, (k, v, _) = normal(2, 4, 32), three(2, 512, 2, 32)
    assert_matches(
        functools.partial(decode_attention.gqa, block_k=64, k_splits=4),
        decode_attention.gqa_reference,
        q,
        k,
        v,
    )
