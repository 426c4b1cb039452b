"""How the time of a Pallas kernel grows with its grid. Exits 1 unless it grows linearly."""

import functools
import sys

import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from timing import race

import pliant

STEPS = (1_000, 10_000, 100_000)
BLOCK = pl.BlockSpec((1, 16), lambda i: (i, 0))
# The largest arrays leave the cache.
SLACK = 2


def independent(x):
    def kernel(x_ref, out_ref):
        out_ref[...] = jnp.tanh(x_ref[...])

    return pl.pallas_call(kernel, x, grid=x.shape[:1], in_specs=[BLOCK], out_specs=BLOCK)(x)


def carried(x):
    def kernel(x_ref, out_ref, state_ref):
        state = jnp.where(pl.program_id(0) == 0, 0, state_ref[...])
        out_ref[...] = state_ref[...] = jnp.tanh(state + x_ref[...])

    scratch = [pltpu.VMEM(BLOCK.block_shape, x.dtype)]
    return pl.pallas_call(
        kernel, x, grid=x.shape[:1], in_specs=[BLOCK], out_specs=BLOCK, scratch_shapes=scratch
    )(x)


def whole_refs(x):
    def kernel(x_ref, out_ref):
        out_ref[pl.program_id(0)] = jnp.tanh(x_ref[x.shape[0] - 1 - pl.program_id(0)])

    return pl.pallas_call(kernel, x, grid=x.shape[:1])(x)


def main():
    print(f"{'ns a step':14}", *(f"{steps:9}" for steps in STEPS))
    is_linear = True
    for kernel in independent, carried, whole_refs:
        jitted = pliant.jit(kernel, shapes=["n, _"])
        seconds = race({n: functools.partial(jitted, jnp.ones((n, 16))) for n in STEPS})
        each = [1e9 * seconds[steps] / steps for steps in STEPS]
        print(f"{kernel.__name__:14}", *(f"{nanoseconds:9.1f}" for nanoseconds in each))
        is_linear &= each[-1] <= SLACK * min(each)
    return 0 if is_linear else 1


if __name__ == "__main__":
    sys.exit(main())
