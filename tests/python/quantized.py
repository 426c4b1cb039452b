"""Products of low precision as people write them, for every front door and device to try."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from helpers import assert_same, normal

import pliant

GROUP = 32
TABLE = np.linspace(-1, 1, 16, dtype=np.float32) ** 3


def integers(dtype, *shape):
    """They cover the type's whole range, and a tenth of them lie at each of its ends."""
    info, rng = jnp.iinfo(dtype), np.random.default_rng([jnp.iinfo(dtype).max, *shape])
    spread = (info.max - info.min) // 8
    drawn = rng.integers(info.min - spread, info.max + spread + 1, shape)
    return drawn.clip(info.min, info.max).astype(dtype)


def halves(q, axis):
    return jnp.concatenate([q & 15, q >> 4], axis)


def signed_halves(q, axis):
    return halves(q, axis).astype(jnp.int8) - 8


def neighbours(q):
    return jnp.stack([q & 15, q >> 4], -1).reshape(len(q), -1, GROUP)


def eighths(q, axis):
    """The eight nibbles of each int32, along a new axis after `axis`."""
    return jnp.moveaxis((q[..., None] >> 4 * jnp.arange(8)) & 15, -1, axis + 1)


def rows(weights):
    return weights.reshape(-1, weights.shape[-1])


def columns(weights):
    return weights.reshape(len(weights), -1).T


to_f32 = functools.partial(jnp.matmul, preferred_element_type=jnp.float32)
to_i32 = functools.partial(jnp.einsum, preferred_element_type=jnp.int32)


@dataclass
class Form:
    """A product, with makers of its weights for `k` by `n` and its activations for `m` rows."""

    function: Callable
    weights: Callable
    activations: Callable = lambda m, k: [normal(m, k)]

    def __call__(self, activations, weights):
        return self.function(*activations, *weights)

    def calls(self, k, n, row_counts=(53, 1, 3)):
        weights = self.weights(k, n)
        return [(self.activations(m, k), weights) for m in row_counts]

    def jit(self, **options):
        return pliant.jit(self.__call__, shapes=("m, ...", None), compiler_options=options)

    def check(self, jitted, k, n):
        for call in self.calls(k, n):
            assert_same(jitted(*call), jax.jit(self.__call__)(*call))


def of_bytes(left, right):
    return Form(
        lambda x, w: to_i32("mk,kn->mn", x, w),
        lambda k, n: [integers(right, k, n)],
        lambda m, k: [integers(left, m, k)],
    )


def grouped(dtype, per_group):
    return lambda k, n: [integers(dtype, k // GROUP, per_group, n), normal(k // GROUP, 1, n)]


def grouped_by_column(k, n):
    return [integers(np.uint8, n, k // GROUP, GROUP // 2), normal(n, k // GROUP, 1)]


def grouped_floats(m, k):
    return [normal(m, k // GROUP * GROUP)]


def grouped_bytes(m, k):
    return [integers(np.int8, m, k // GROUP, GROUP), normal(m, k // GROUP, 1)]


def bf16(*shape):
    return [normal(*shape, dtype=jnp.bfloat16)]


# These have instructions of their own on some CPUs.
DOT_FORMS = {
    "bf16": Form(to_f32, bf16, bf16),
    "bf16 transposed": Form(lambda x, w: to_f32(x, w.T), lambda k, n: bf16(n, k), bf16),
    "int8 by int8": of_bytes(np.int8, np.int8),
    "int8 by uint8": of_bytes(np.int8, np.uint8),
    "uint8 by int8": of_bytes(np.uint8, np.int8),
    "uint8 by uint8": of_bytes(np.uint8, np.uint8),
    "int8 transposed": Form(
        lambda x, w: to_i32("mk,nk->mn", x, w),
        lambda k, n: [integers(np.int8, n, k)],
        lambda m, k: [integers(np.int8, m, k)],
    ),
    "zero points": Form(
        lambda x, w, z: (x.astype(jnp.int32) - 3) @ (w.astype(jnp.int32) - z),
        lambda k, n: [integers(np.uint8, k, n), integers(np.uint8, n)],
        lambda m, k: [integers(np.uint8, m, k)],
    ),
    "sums of groups": Form(
        lambda x, xs, q, s: (to_i32("mgk,gkn->mgn", x, signed_halves(q, 1)) * xs * s[:, 0]).sum(1),
        grouped(np.uint8, GROUP // 2),
        grouped_bytes,
    ),
    "sums of groups transposed": Form(
        lambda x, xs, q, s: (to_i32("mgk,ngk->mgn", x, signed_halves(q, 2)) * xs * s.T).sum(1),
        grouped_by_column,
        grouped_bytes,
    ),
}

FORMS = DOT_FORMS | {
    "f16 weights": Form(jnp.matmul, lambda k, n: [normal(k, n, dtype=np.float16)]),
    "f8 weights": Form(
        lambda x, w: x @ w.astype(x.dtype), lambda k, n: [normal(k, n, dtype=jnp.float8_e4m3fn)]
    ),
    "scaled bytes": Form(
        lambda x, q, s: x @ (q * s), lambda k, n: [integers(np.int8, k, n), normal(n)]
    ),
    "scaled bytes on the left": Form(
        lambda x, q, s: (q * s) @ x.T, lambda k, n: [integers(np.int8, n, k), normal(n, 1)]
    ),
    "int4": Form(
        lambda x, q, s: x @ rows(q.astype(x.dtype) * s), grouped(jnp.int4, GROUP), grouped_floats
    ),
    "nibbles": Form(
        lambda x, q, s: x @ rows(signed_halves(q, 1) * s),
        grouped(np.uint8, GROUP // 2),
        grouped_floats,
    ),
    "nibbles transposed": Form(
        lambda x, q, s: x @ columns(signed_halves(q, 2) * s), grouped_by_column, grouped_floats
    ),
    "neighbouring nibbles": Form(
        lambda x, q, s: x @ columns(neighbours(q) * s), grouped_by_column, grouped_floats
    ),
    "nibbles in int32": Form(
        lambda x, q, s: x @ rows(eighths(q, 1).reshape(len(q), GROUP, -1) * s),
        grouped(np.int32, GROUP // 8),
        grouped_floats,
    ),
    "table": Form(
        lambda x, q, s: x @ rows(jnp.asarray(TABLE)[halves(q, 1)] * s),
        grouped(np.uint8, GROUP // 2),
        grouped_floats,
    ),
}
