"""Prints, checks, poison and the checking mode, and what a wrong kernel can do without them."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, line_after, normal
from jax.experimental import checkify
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from pallas_helpers import assert_at_all_sizes, by_rows, floats, ints, run

import pliant

PARALLEL = pltpu.CompilerParams(("parallel",))
EACH = pl.BlockSpec((1,), lambda i: i)


@pytest.mark.parametrize("show", [pl.debug_print, jax.debug.print], ids=["pl", "jax"])
def test_prints_come_in_grid_order(show, capsys):
    def kernel(out_ref):
        out_ref[0] = pl.program_id(0)
        show("step {}", out_ref[...])

    run(kernel, ints(50), grid=(50,), out_specs=EACH, compiler_params=PARALLEL)
    assert capsys.readouterr().out.splitlines() == [f"step [{i}]" for i in range(50)]


def checked_by(check):
    def kernel(x_ref, out_ref):
        check(x_ref[0] > 0, "is positive")
        out_ref[...] = x_ref[...]

    return pl.pallas_call(kernel, floats(3), grid=(3,), in_specs=[EACH], out_specs=EACH)


def test_debug_check_runs_only_when_enabled():
    x = np.float32([1, 2, -3])
    assert_same(np.asarray(pliant.jit(checked_by(pl.debug_check))(x)), x)
    with pl.enable_debug_checks(True):
        jitted = pliant.jit(checked_by(pl.debug_check))
        assert_same(np.asarray(jitted(abs(x))), abs(x))
        with pytest.raises(ValueError, match=r"check `is positive` at the grid index \(2\)"):
            jitted(x)


@pytest.mark.parametrize("wrap", [checkify.checkify, lambda fun: fun], ids=["checkify", "plain"])
def test_checkify_check_raises(wrap):
    jitted = pliant.jit(wrap(checked_by(checkify.check)))
    jitted(np.float32([1, 2, 3]))
    with pytest.raises(ValueError, match=r"check `is positive` at the grid index \(1\)"):
        jitted(np.float32([1, -2, 3]))


@pytest.mark.parametrize(
    ("dtype", "poison"), [(jnp.float32, np.nan), (jnp.int32, -(2**31)), (jnp.bool, True)]
)
def test_poison_buffers(dtype, poison):
    out, scratch = jax.ShapeDtypeStruct((3,), dtype), [pltpu.VMEM((3,), dtype)]
    with pl.enable_poison_buffers(True):
        got = run(lambda out_ref, ref: out_ref.set(ref[...]), out, scratch_shapes=scratch)
    np.testing.assert_array_equal(got, np.full(3, poison, dtype))


def fault_of(kernel, out, *args, **options):
    with pliant.check_kernels(), pytest.raises(ValueError, match="the kernel `kernel`") as error:
        run(kernel, out, *args, **options)
    return str(error.value)


@pytest.mark.parametrize(
    "index",
    [lambda i: i + 2, lambda i: pl.ds(i, 3), lambda i: jnp.arange(2) * (i + 2)],
    ids=["scalar", "slice", "array"],
)
def test_the_checking_mode_reports_a_read_out_of_bounds(index):
    line = line_after(3)

    def kernel(x_ref, out_ref):
        out_ref[0] = x_ref[index(pl.program_id(0))].sum()

    fault = fault_of(kernel, floats(4), normal(4), grid=(4,), out_specs=EACH)
    assert fault.startswith(Path(line).name)
    assert "reads outside `x_ref` at the grid index (2)" in fault


def test_the_checking_mode_reports_a_write_outside_the_block():
    line = line_after(3)

    def kernel(out_ref):
        out_ref[pl.program_id(0)] = 1.0

    fault = fault_of(kernel, floats(4), grid=(4,), out_specs=EACH)
    assert fault.startswith(Path(line).name)
    assert "writes outside `out_ref` at the grid index (1)" in fault


def test_the_checking_mode_reports_a_block_outside_the_array():
    def kernel(out_ref):
        out_ref[0] = 1.0

    fault = fault_of(kernel, floats(4), grid=(5,), out_specs=EACH)
    assert "has a block outside `out_ref` at the grid index (4)" in fault


def test_the_checking_mode_reports_a_read_of_unwritten_memory():
    line = line_after(4)

    def kernel(out_ref, scratch_ref):
        scratch_ref[pl.program_id(1)] = 1.0
        out_ref[0] = scratch_ref[2 * pl.program_id(1)]

    fault = fault_of(kernel, floats(1), grid=(1, 2), scratch_shapes=[pltpu.VMEM((4,), jnp.float32)])
    assert fault.startswith(Path(line).name)
    assert "memory of `scratch_ref` that is not yet written at the grid index (0, 1)" in fault


def test_the_checking_mode_reports_parallel_steps_that_write_one_place():
    line = line_after(3)

    def kernel(out_ref):
        out_ref[pl.program_id(0) % 3] = 1.0

    fault = fault_of(kernel, floats(3), grid=(4,), compiler_params=PARALLEL)
    assert fault.startswith(Path(line).name)
    assert "`out_ref` that a parallel step has written, at the grid index (3)" in fault


def test_the_checking_mode_passes_right_kernels():
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...]
        out_ref[...] += x_ref[...].sum(1, keepdims=True)

    with pliant.check_kernels():
        assert_at_all_sizes(
            lambda x: by_rows(kernel, x, compiler_params=PARALLEL), lambda x: x + x.sum(1)[:, None]
        )


def test_a_function_is_compiled_again_when_the_mode_changes():
    jitted = pliant.jit(pl.pallas_call(lambda out_ref: out_ref.set(0 * out_ref[...]), ints(1)))
    assert jitted() == 0
    with pliant.check_kernels(), pytest.raises(ValueError, match="not yet written"):
        jitted()
    assert jitted() == 0


@pytest.mark.parametrize("far", [-(2**31), -(10**6), -5, 9, 10**6, 2**31 - 1])
def test_no_index_leaves_its_buffer_or_its_block(far):
    """The results are unspecified, but for the blocks that no step visits."""

    def kernel(far_ref, x_ref, out_ref):
        far = far_ref[0]
        for index in far, pl.ds(far, 3), pl.ds(far, 2, 2), far * jnp.arange(3), far + jnp.arange(3):
            out_ref[index] = x_ref[index] + 1

    source = pl.BlockSpec((pl.Element(4),), lambda i, far_ref: far_ref[0])
    target = pl.BlockSpec((4,), lambda i, _: 1)
    spec, x = pltpu.PrefetchScalarGridSpec(1, (2,), [source], target), normal(12)
    got = run(kernel, floats(12), np.int32([far]), x, grid_spec=spec, input_output_aliases={1: 0})
    assert_same((got[:4], got[8:]), (x[:4], x[8:]))
