"""JAX's functions that scan, fold or scatter give on the GPU what they give under XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pliant


def max_pool(x):
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (3, 2), (2, 1), "SAME")


def in_a_small_loop(x, i):
    def step(state, _):
        counts, sums = state
        return (counts.at[i[:20]].add(1), jnp.cumsum(sums, 1).at[i[:3]].add(1) % 7), None

    return jax.lax.scan(step, (jnp.zeros(9, int), x[:8]), length=3)[0]


FUNCTIONS = {
    "cumsum": lambda x, i: jnp.cumsum(x),
    "cumprod": lambda x, i: jnp.cumprod(1 + x / 1024, 0),
    "cumlogsumexp": lambda x, i: jax.lax.cumlogsumexp(x[:, 0], reverse=True),
    "argmax": lambda x, i: (jnp.argmax(x), jnp.argmin(x, 0), jnp.argmax(x > 3, 1)),
    "complex_product": lambda x, i: jnp.prod(1 + 1j * x / 1024, 0),
    "segment_sum": lambda x, i: jax.ops.segment_sum(x, i, 7),
    "bincount": lambda x, i: jnp.bincount(i, length=7),
    "set": lambda x, i: x.at[i].set(-x, mode="drop"),
    "apply": lambda x, i: x.at[i].apply(lambda y: (3 * y + 1) % 11),
    "gather_gradient": lambda x, i: jax.grad(lambda y: (y[i] * x).sum())(x),
    "pooling_gradient": lambda x, i: jax.grad(lambda y: max_pool(y).sum())(x),
    "in_a_small_loop": in_a_small_loop,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_matches_xla(name):
    function = FUNCTIONS[name]
    compiled = pliant.jit(function, shapes=("n, 6", "n"))
    for length in (21, 700):
        random = np.random.default_rng(length)
        x = random.integers(-4, 5, (length, 6)).astype(np.float32)
        i = random.integers(0, 9, length, np.int32)
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5),
            compiled(x, i),
            jax.jit(function)(x, i),
        )
