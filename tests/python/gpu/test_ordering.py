"""JAX's functions that sort or compact give on the GPU what they give under XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pliant

FUNCTIONS = {
    "sort": jnp.sort,
    "argsort_descending": lambda x: jnp.argsort(x, descending=True),
    "sort_columns": lambda x: jnp.sort(x, axis=0),
    "lexsort": lambda x: jnp.lexsort((x[0], x[1].astype(jnp.bfloat16), x[2] > 0)),
    "top_k": lambda x: jax.lax.top_k(x, 5),
    "nonzero": lambda x: jnp.nonzero(x[0] > 0, size=20),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_matches_xla_with_ties_and_special_values(name):
    function = FUNCTIONS[name]
    compiled = pliant.jit(function)
    values = np.float32([-np.inf, -2.5, -1, -0.0, 0, 1, 1.001, 7, np.inf, np.nan])
    for length in (17, 5000):
        x = np.random.default_rng(length).choice(values, (3, length))
        jax.tree.map(np.testing.assert_array_equal, compiled(x), jax.jit(function)(x))
