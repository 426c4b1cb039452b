"""The kernels that come with JAX, unchanged, against their references under XLA."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, normal
from jax.experimental.pallas.ops.gpu import (
    attention,
    decode_attention,
    layer_norm,
    rms_norm,
    softmax,
)
from jax.experimental.pallas.ops.tpu import flash_attention, matmul, megablox, paged_attention
from jax.experimental.pallas.ops.tpu import splash_attention as splash

import pliant


def assert_matches(kernel, reference, *args):
    assert_same(pliant.jit(kernel)(*args), jax.jit(reference)(*args))


def assert_matches_with_gradients(kernel, reference, *args):
    def with_gradients(fun, *args):
        result, pull_back = jax.vjp(fun, *args)
        return result, pull_back(normal(*result.shape, seed=9))

    assert_matches(*(functools.partial(with_gradients, fun) for fun in (kernel, reference)), *args)


def three(*shape):
    return [normal(*shape, seed=seed) for seed in range(3)]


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


def test_tpu_matmul():
    kernel = functools.partial(matmul.matmul, block_shape=(128, 128), block_k=128)
    assert_matches(kernel, jnp.matmul, normal(256, 384), normal(384, 256))


def test_tpu_grouped_matmul():
    sizes = jnp.int32([100, 0, 200, 84])
    funs = (lambda a, b, f=f: f(a, b, sizes) for f in (megablox.gmm, jax.lax.ragged_dot))
    assert_matches_with_gradients(*funs, normal(384, 160), normal(4, 160, 256))


@pytest.mark.parametrize("causal", [False, True])
def test_tpu_flash_attention(causal):
    options = {"causal": causal, "sm_scale": 0.2}
    assert_matches_with_gradients(
        functools.partial(flash_attention.flash_attention, **options),
        functools.partial(flash_attention.mha_reference_no_custom_vjp, **options),
        *three(1, 2, 256, 32),
    )


def test_tpu_splash_attention():
    mask = splash.MultiHeadMask(
        [splash.CausalMask((256, 256)), splash.LocalMask((256, 256), (40, 3), 0)]
    )
    kernel = splash.make_splash_mha_single_device(mask)
    reference = splash.make_masked_mha_reference(mask, backward_impl="vanilla")
    q, k, v = three(2, 256, 128)
    assert_matches_with_gradients(lambda *x: kernel(*x), reference, q / 8, k, v)


def test_tpu_paged_attention():
    def reference(q, k_pages, v_pages, lengths, pages):
        k, v = (x[:, pages].reshape(2, 3, 64, 128) for x in (k_pages, v_pages))
        scores = jnp.einsum("bhgd,hbtd->bhgt", q.reshape(3, 2, 8, 128), k)
        weights = jax.nn.softmax(scores, where=jnp.arange(64) < lengths[:, None, None, None])
        return jnp.einsum("bhgt,hbtd->bhgd", weights, v).reshape(q.shape)

    pages = np.random.default_rng(0).permutation(12).astype(np.int32).reshape(3, 4)
    kernel = functools.partial(paged_attention.paged_attention, pages_per_compute_block=2)
    q, (k, v, _) = normal(3, 16, 128) / 8, three(2, 12, 16, 128)
    k, v = (x.astype(jnp.bfloat16).astype(np.float32) for x in (k, v))  # as the kernel rounds them
    assert_matches(kernel, reference, q, k, v, np.int32([64, 5, 40]), pages)
