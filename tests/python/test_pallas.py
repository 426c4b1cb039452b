"""Pallas's own language: grids, blocks, refs and control flow."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, normal, run_python
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from pallas_helpers import assert_at_all_sizes, by_rows, double, floats, ints, run, tensor_cores

import pliant

SHARED = "loop whose steps threads share"


def plan_of(fun, *args):
    jitted = pliant.jit(fun)
    jitted(*args)
    return pliant.explain(jitted)


def test_partial_blocks_along_both_axes():
    def fun(x):
        block = pl.BlockSpec((5, 7), lambda i, j: (i, j))
        grid = pl.cdiv(x.shape[0], 5), pl.cdiv(x.shape[1], 7)
        return pl.pallas_call(double, x, grid=grid, in_specs=[block], out_specs=block)(x)

    assert_at_all_sizes(fun, lambda x: 2 * x)


def test_a_block_with_a_symbolic_axis():
    def kernel(x_ref, out_ref):
        out_ref[...] = jax.nn.softmax(x_ref[...])

    assert_at_all_sizes(functools.partial(by_rows, kernel), jax.nn.softmax)


def test_sizes_become_symbols_unasked():
    jitted = pliant.jit(functools.partial(by_rows, double))
    for rows in (20, 31):
        jitted(normal(rows, 4))
    traces = pliant.stats()["traces"]
    assert_same(jitted(normal(77, 4)), 2 * normal(77, 4))
    assert pliant.stats()["traces"] == traces


def test_a_squeezed_axis_and_a_block_of_one_dimension():
    def kernel(x_ref, out_ref):
        out_ref[0] = x_ref[...].sum() * pl.num_programs(0) + pl.program_id(0)

    def fun(x):
        m, n = x.shape
        row, one = pl.BlockSpec((None, n), lambda i: (i, 0)), pl.BlockSpec((1,), lambda i: (i,))
        return pl.pallas_call(kernel, floats(m), grid=(m,), in_specs=[row], out_specs=one)(x)

    assert_at_all_sizes(fun, lambda x: x.sum(1) * len(x) + jnp.arange(len(x)))


def test_element_blocks_overlap_and_have_padding():
    def kernel(x_ref, out_ref):
        is_first = lax.broadcasted_iota(jnp.int32, out_ref.shape, 0) + pl.program_id(0) == 0
        out_ref[...] = x_ref[1:] - jnp.where(is_first, 0, x_ref[:-1])

    def fun(x):
        m, n = x.shape
        window = pl.BlockSpec((pl.Element(9, (1, 8)), pl.Element(n)), lambda i: (8 * i, 0))
        block = pl.BlockSpec((8, n), lambda i: (i, 0))
        grid = (pl.cdiv(m, 8),)
        return pl.pallas_call(kernel, x, grid=grid, in_specs=[window], out_specs=block)(x)

    assert_at_all_sizes(fun, lambda x: jnp.diff(x, axis=0, prepend=0))


def test_a_bounded_slice_has_a_length_that_is_data():
    def kernel(_, x_ref, out_ref):
        out_ref[...] = x_ref[...] + pl.program_id(0)

    def part(i, ends_ref):
        return pl.ds(ends_ref[i], ends_ref[i + 1] - ends_ref[i]), 0

    block = pl.BlockSpec((pl.BoundedSlice(8), 3), part)
    spec = pltpu.PrefetchScalarGridSpec(1, (3,), [block], block)
    ends, x = np.int32([0, 2, 10, 13]), normal(13, 3)
    want = x + np.repeat(np.float32([0, 1, 2]), np.diff(ends))[:, None]
    assert_same(run(kernel, floats(13, 3), ends, x, grid_spec=spec), want)


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_a_grid_bound_that_is_data(steps):
    def kernel(_, out_ref):
        out_ref[...] += pl.program_id(0) + 1

    def fun(steps, x):
        return pl.pallas_call(kernel, x, grid=(steps,), input_output_aliases={0: 0})(x)

    assert_same(pliant.jit(fun)(steps, normal(4)), normal(4) + steps * (steps + 1) // 2)


def test_steps_that_revisit_a_block_keep_their_order():
    def kernel(x_ref, out_ref):
        @pl.when(pl.program_id(1) == 0)
        def _():
            out_ref[...] = jnp.zeros_like(out_ref)

        out_ref[...] = 0.5 * out_ref[...] + x_ref[...]

    def fun(x):
        m, n = x.shape
        part, total = (
            pl.BlockSpec((None, 4), lambda j, i: (i, j)),
            pl.BlockSpec((4,), lambda j, i: j),
        )
        grid = pl.cdiv(n, 4), m
        return pl.pallas_call(kernel, floats(n), grid=grid, in_specs=[part], out_specs=total)(x)

    def reference(x):
        return lax.scan(lambda total, row: (0.5 * total + row, None), 0 * x[0], x)[0]

    assert_at_all_sizes(fun, reference)
    assert SHARED in plan_of(fun, normal(9, 40))


@pytest.mark.parametrize("aliases", [{}, {0: 0}], ids=["new", "aliased"])
def test_a_block_keeps_what_is_written_beyond_the_edge(aliases):
    def kernel(_, out_ref):
        out_ref[...] = jnp.ones_like(out_ref)
        out_ref[...] *= out_ref[...].sum(0)

    assert_at_all_sizes(
        lambda x: by_rows(kernel, x, input_output_aliases=aliases), lambda x: jnp.full_like(x, 8)
    )


def test_scratch_that_is_carried_keeps_the_steps_in_order():
    def kernel(x_ref, out_ref, total_ref):
        @pl.when(pl.program_id(0) == 0)
        def _():
            total_ref[...] = jnp.zeros_like(total_ref)

        total_ref[...] += x_ref[...]
        out_ref[...] = total_ref[...]

    def fun(x):
        return by_rows(kernel, x, 1, scratch_shapes=[pltpu.VMEM((1, x.shape[1]), jnp.float32)])

    assert_at_all_sizes(fun, lambda x: x.cumsum(0))
    assert SHARED not in plan_of(fun, normal(9, 40))


def test_scratch_shapes_as_a_tree_by_position_and_by_name():
    def by_position(x_ref, out_ref, pair):
        pair[0][...], pair[1]["b"][...] = x_ref[...], x_ref[...] + 1
        out_ref[...] = pair[0][...] * pair[1]["b"][...]

    def by_name(x_ref, out_ref, *, a, b):
        by_position(x_ref, out_ref, (a, {"b": b}))

    x, one = normal(6), pltpu.VMEM((6,), jnp.float32)
    for kernel, scratch in (by_position, [(one, {"b": one})]), (by_name, {"a": one, "b": one}):
        assert_same(run(kernel, floats(6), x, scratch_shapes=scratch), x * (x + 1))


INDICES = {
    "slices": lambda i: np.s_[1:5, 2:],
    "strides": lambda i: np.s_[::2, 1::3],
    "a scalar": lambda i: np.s_[i[0], :],
    "a negative scalar": lambda i: np.s_[-1, 2],
    "an array": lambda i: np.s_[i, :],
    "two arrays": lambda i: np.s_[i, i + 1],
    "an outer product": lambda i: np.s_[i[:, None], i[None, :]],
    "counting arrays": lambda i: np.s_[jnp.arange(3)[:, None] + i[0], jnp.arange(4)[None, :]],
    "counting across": lambda i: np.s_[jnp.arange(3)[None, :], jnp.arange(4)[:, None] + 1],
}


@pytest.mark.parametrize("name", INDICES)
def test_indices_read_write_and_add_as_numpy_does(name):
    def kernel(i_ref, x_ref, out_ref):
        index = INDICES[name](i_ref[...])
        out_ref[...] = x_ref[...]
        out_ref[index] = 3 * x_ref[index]
        jax.ref.addupdate(out_ref, index, x_ref[index])

    i, x = jnp.int32([4, 0, 2]), jnp.asarray(normal(7, 8))
    assert_same(run(kernel, floats(7, 8), i, x), np.asarray(x.at[INDICES[name](i)].multiply(4)))


def test_views_of_views():
    def kernel(start_ref, x_ref, out_ref):
        part = x_ref.at[pl.ds(start_ref[0], 4)].at[1:3, pl.ds(1, 3, 2)]
        out_ref.reshape(3, 2)[...] = part[...].T

    x = normal(9, 8)
    assert_same(run(kernel, floats(6), np.int32([2]), x), x[3:5, 1:7:2].T.ravel())


def test_loops_and_branches_carry_refs():
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...]

        @pl.loop(1, x_ref.shape[1])
        def _(j):
            @pl.when(j % 2 == 1)
            def _():
                out_ref[:, j] += out_ref[:, j - 1]

        def halve(count):
            out_ref[...] /= 2
            return count + 1

        lax.while_loop(lambda count: count < 3, halve, 0)

    def reference(x):
        return x.at[:, 1::2].add(x[:, :-1:2]) / 8

    assert_at_all_sizes(functools.partial(by_rows, kernel), reference)


def test_run_scoped():
    def kernel(x_ref, out_ref):
        def square(temporary_ref):
            temporary_ref[...] = x_ref[...] ** 2
            return temporary_ref[...].sum(1, keepdims=True)

        out_ref[...] = x_ref[...] / pl.run_scoped(square, pl.ANY(x_ref.shape, jnp.float32))

    assert_at_all_sizes(functools.partial(by_rows, kernel), lambda x: x / (x * x).sum(1)[:, None])


def test_prefetched_scalars_pick_blocks_and_an_alias_keeps_the_others():
    chosen = pl.BlockSpec((None, 5), lambda i, rows_ref: (rows_ref[i], 0))
    spec = pltpu.PrefetchScalarGridSpec(1, (3,), [chosen], chosen)
    rows, x = np.int32([7, 2, 4]), jnp.asarray(normal(9, 5))
    options = {"grid_spec": spec, "input_output_aliases": {1: 0}}
    got = run(lambda _, *refs: double(*refs), floats(9, 5), rows, x, **options)
    assert_same(got, np.asarray(x.at[rows].multiply(2)))
    assert_same(np.asarray(x), normal(9, 5))


def test_an_aliased_input_keeps_its_values_while_the_output_is_written():
    def kernel(x_ref, out_ref):
        out_ref[...] = jnp.ones_like(out_ref)
        out_ref[...] += x_ref[...]

    assert_at_all_sizes(lambda x: by_rows(kernel, x, input_output_aliases={0: 0}), lambda x: x + 1)


def test_pl_kernel_with_out_type_scratch_types_and_refs():
    def fun(x):
        written, read = jax.new_ref(x), jax.new_ref(x + 1)
        mesh = tensor_cores(2)
        scratch = [pltpu.VMEM(x.shape[1:], jnp.float32)]

        @pl.kernel(out_type=floats(2), mesh=mesh, scratch_types=scratch)
        def kernel(written_ref, out_ref, row_ref):
            core = lax.axis_index("core")
            pltpu.touch(read)
            pltpu.sync_copy(read.at[core], row_ref)
            pltpu.sync_copy(row_ref, written_ref.at[core])
            out_ref[core] = row_ref[...].sum()

        return kernel(written), jax.freeze(written), jax.freeze(read)

    assert_at_all_sizes(fun, lambda x: ((x[:2] + 1).sum(1), x.at[:2].add(1), x + 1))


def test_pl_kernel_does_not_copy_a_ref_that_it_only_reads():
    def fun(x):
        read = jax.new_ref(x)

        @pl.kernel(out_type=floats(4), mesh=tensor_cores(1))
        def kernel(out_ref):
            pltpu.sync_copy(read.at[:4], out_ref)

        return kernel()

    assert int(re.search(r"arena: (\d+)", plan_of(fun, normal(1 << 20)))[1]) < 100


def test_core_map():
    def fun(x):
        ref = jax.new_ref(x)

        @pl.core_map(tensor_cores(2))
        def _():
            ref[lax.axis_index("core")] += 1

        return jax.freeze(ref)

    assert_at_all_sizes(fun, lambda x: x.at[:2].add(1))


def test_vmap_adds_an_axis_that_program_id_does_not_count():
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...] + pl.program_id(0)

    def fun(x):
        return jax.vmap(functools.partial(by_rows, kernel))(jnp.stack([x, -x]))

    assert_at_all_sizes(fun, lambda x: jnp.stack([x, -x]) + jnp.arange(len(x))[:, None] // 8)


def test_custom_vjp():
    def apply(function, x):
        return by_rows(lambda x_ref, out_ref: out_ref.set(function(x_ref[...])), x)

    sine = jax.custom_vjp(functools.partial(apply, jnp.sin))
    sine.defvjp(lambda x: (sine(x), x), lambda x, pulled: (pulled * apply(jnp.cos, x),))
    assert_at_all_sizes(jax.grad(lambda x: (sine(x) ** 2).sum()), lambda x: jnp.sin(2 * x))


@pytest.mark.parametrize("preset", ["F32_F32_F32", "BF16_BF16_F32_X3", "TF32_TF32_F32"])
def test_a_dot_algorithm_gets_at_least_its_precision(preset):
    def kernel(x_ref, out_ref):
        out_ref[...] = jnp.dot(x_ref[...], x_ref[...], precision=lax.DotAlgorithmPreset[preset])

    x = normal(33, 33)
    assert_same(run(kernel, floats(33, 33), x), x @ x)


def test_erf_inv_and_arithmetic_shifts():
    def kernel(x_ref, out_ref):
        out_ref[...] = (1000 * lax.erf_inv(x_ref[...])).astype(jnp.int32) >> 4

    assert run(kernel, ints(3), np.float32([-0.5, 0, 0.9])).tolist() == [-30, 0, 72]


def test_a_cost_estimate_is_explained():
    cost = pl.estimate_cost(jnp.dot, floats(8, 16), floats(16, 4))
    plan = plan_of(lambda x: by_rows(double, x, cost_estimate=cost), normal(40, 4))
    assert "estimated at 1024 flops" in plan


def test_a_kernel_is_saved_with_its_program(tmp_path):
    jitted = pliant.jit(functools.partial(by_rows, double), shapes=["m, 3"])
    jitted.compile(normal(9, 3)).save(tmp_path / "k.pliant")
    assert_same(np.asarray(pliant.load(tmp_path / "k.pliant")(normal(21, 3))), 2 * normal(21, 3))


def test_a_constant_that_is_closed_over_is_refused_by_jax():
    constant = jnp.arange(4.0)
    with pytest.raises(ValueError, match="captures constants"):
        run(lambda out_ref: out_ref.set(constant), floats(4))


def test_plain_jit_still_has_no_back_end_for_the_cpu():
    assert_same(run(double, floats(3), normal(3)), 2 * normal(3))
    with pytest.raises(ValueError, match="Only interpret mode is supported on CPU"):
        jax.jit(pl.pallas_call(double, floats(3)))(normal(3))


def test_importing_pliant_does_not_import_pallas():
    script = "import pliant, sys; print('jax.experimental.pallas' in sys.modules)"
    assert run_python(script) == "False\n"


def test_pallas_may_be_imported_before_pliant():
    script = """
        from jax.experimental import pallas as pl
        import jax.numpy as jnp, pliant
        x = jnp.ones(2)
        print(pliant.jit(pl.pallas_call(lambda x, out: out.set(x[...] + 1), x))(x))
    """
    assert run_python(script) == "[2. 2.]\n"
