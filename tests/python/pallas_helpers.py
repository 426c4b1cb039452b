import jax
import jax.numpy as jnp
import numpy as np
from helpers import assert_same, counting, normal
from jax.experimental import pallas as pl

import pliant


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def ints(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def by_rows(kernel, x, rows=8, **options):
    """Runs a kernel with one input and one output over blocks of whole rows."""
    block = pl.BlockSpec((rows, x.shape[1]), lambda i: (i, 0))
    grid = (pl.cdiv(x.shape[0], rows),)
    call = pl.pallas_call(
        kernel, floats(*x.shape), grid=grid, in_specs=[block], out_specs=block, **options
    )
    return call(x)


def run(kernel, out, *args, **options):
    return np.asarray(pliant.jit(pl.pallas_call(kernel, out, **options))(*args))


def assert_at_all_sizes(fun, reference, sizes=((37, 50), (64, 16), (3, 129), (300, 70))):
    """One trace and one compilation serve each matrix."""
    jitted = pliant.jit(fun, shapes=["m, n"])
    with counting(traces=1, compiles=1):
        for shape in sizes:
            x = normal(*shape)
            assert_same(jitted(x), reference(jnp.asarray(x)))
