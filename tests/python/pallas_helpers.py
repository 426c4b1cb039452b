import functools

import jax
import jax.numpy as jnp
import numpy as np
from helpers import assert_same, counting, normal
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import pliant

ATOMICS = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def ints(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def tensor_cores(count):
    if hasattr(pltpu, "TensorCoreMesh"):
        return pltpu.TensorCoreMesh(axis_name="core", num_cores=count)
    return pltpu.create_tensorcore_mesh("core", num_cores=count)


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


def assert_declares_parallel(params):
    def kernel(x_ref, out_ref):
        out_ref[pl.program_id(0)] = 2 * x_ref[pl.program_id(0)]

    for given in (params, None):
        x = normal(9, 9000)
        jitted = pliant.jit(pl.pallas_call(kernel, x, grid=(9,), compiler_params=given))
        assert_same(np.asarray(jitted(x)), 2 * x)
        assert ("threads share" in pliant.explain(jitted)) == (given is not None)


def assert_matches(kernel, reference, *args):
    assert_same(pliant.jit(kernel)(*args), jax.jit(reference)(*args))


def assert_matches_with_gradients(kernel, reference, *args):
    def with_gradients(fun, *args):
        result, pull_back = jax.vjp(fun, *args)
        return result, pull_back(normal(*result.shape, seed=9))

    assert_matches(*(functools.partial(with_gradients, fun) for fun in (kernel, reference)), *args)


def three(*shape):
    return [normal(*shape, seed=seed) for seed in range(3)]


def double(x_ref, out_ref):
    out_ref[...] = 2 * x_ref[...]
