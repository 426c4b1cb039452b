"""Generated kernels, and how many launches and waits a program's control flow costs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, normal
from jax import lax
from jax.experimental import pallas as pl
from pallas_helpers import by_rows, double, floats

import pliant


@pytest.mark.parametrize(
    "shift", [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
)
def test_a_shift_reads_all_64_bits_of_its_count(shift):
    counts = np.array([0, 1, 63, 64, 65, 2**32, 2**32 + 1, 2**62, -(2**63), -(2**32), -1])
    x = np.full_like(counts, -5)
    with jax.enable_x64():
        assert_same(pliant.jit(shift)(x, counts), shift(x, counts))


def test_random_numbers_are_one_kernel():
    def noisy(key, x):
        return x + jax.random.uniform(key, x.shape)

    key, x = jax.random.key(0), normal(37)
    with counting(gpu_launches=1):
        got = pliant.jit(noisy, shapes=[None, "n"])(key, x)
    assert_same(got, noisy(key, x))


@pytest.mark.parametrize(("width", "waits"), [(70, 0), (100_000, 1)])
def test_only_a_branch_with_large_steps_waits(width, waits, take_counters):
    def choose(index, x):
        branches = [lambda: (x[::-1], x[0]), lambda: (x, x.max()), lambda: (x - x.max(), x[1])]
        return lax.switch(index, branches)

    jitted, x = pliant.jit(choose), normal(width)
    for index in np.int32([1] if waits else [-1, 0, 1, 2, 3]):
        take_counters()
        got = jitted(index, x)
        assert take_counters().waits == waits + 1
        assert_same(got, choose(index, x))


def test_a_sequential_grid_clears_its_sums_without_a_wait(take_counters):
    def kernel(x_ref, out_ref):
        @pl.when(pl.program_id(0) == 0)
        def _():
            out_ref[...] = jnp.zeros_like(out_ref)

        out_ref[...] += jnp.sort(x_ref[...])

    def sum_sorted_rows(x):
        row = pl.BlockSpec((None, 40), lambda i: (i, 0))
        return pl.pallas_call(kernel, floats(40), grid=x.shape[:1], in_specs=[row])(x)

    x = normal(5, 40)
    got = pliant.jit(sum_sorted_rows, shapes="n, 40")(x)
    assert take_counters().waits == 1  # for the results
    assert_same(got, np.sort(x).sum(0))


def test_a_parallel_grid_is_one_launch_at_any_size():
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...] - x_ref[...].max(1, keepdims=True)

    jitted = pliant.jit(lambda x: by_rows(kernel, x), shapes="n, m")
    for shape in (3, 5), (70, 33):
        x = normal(*shape)
        with counting(gpu_launches=2):  # The other sets the loop's counter.
            assert_same(jitted(x), x - x.max(1, keepdims=True))


def test_a_grid_within_a_scan_keeps_a_block_for_each_step():
    def layers(x):
        return lax.scan(lambda x, _: (by_rows(double, x, rows=2), None), x, length=3)[0]

    jitted, x = pliant.jit(layers), normal(40, 5)
    assert_same(jitted(x), 8 * x)
    assert "20 items, each for a block" in pliant.explain(jitted)


@pytest.mark.parametrize(("width", "is_one_launch"), [(4000, True), (100_000, False)])
def test_a_short_grid_is_one_launch_unless_its_steps_can_fill_the_gpu(width, is_one_launch):
    compiled = pliant.jit(lambda x: by_rows(double, x)).compile(floats(80, width))
    assert ("steps of a grid" in pliant.explain(compiled)) == is_one_launch
