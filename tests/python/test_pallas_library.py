"""The TPU kernels that come with JAX, unchanged, against their references under XLA."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import normal
from jax.experimental.pallas.ops.tpu import flash_attention, matmul, megablox, paged_attention
from jax.experimental.pallas.ops.tpu import splash_attention as splash
from pallas_helpers import assert_matches, assert_matches_with_gradients, three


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
