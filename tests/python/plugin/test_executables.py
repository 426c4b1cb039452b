import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, normal
from jax.experimental import serialize_executable
from jax.experimental.compilation_cache import compilation_cache
from jax.experimental.layout import Format, Layout, with_layout_constraint
from platforms import on_cpu, on_pliant, platforms_of

import pliant


def layer(x, w):
    return jnp.tanh(x @ w).sum(axis=0)


def test_stats_count_the_plugins_compiles():
    f = jax.jit(lambda x: x * 17.5 - 3)
    before = pliant.stats()["kernels_generated"]
    with counting(compiles=1, traces=0):
        f(normal(5))
        f(normal(5))
    assert pliant.stats()["kernels_generated"] == before + 1


def test_pliant_jit_gives_arrays_on_the_default_platform():
    f = pliant.jit(layer, shapes=("n, _", None))
    x, w = jax.device_put((normal(5, 8), normal(8, 3)))
    assert_same(on_pliant(f, x, w), on_cpu(layer, normal(5, 8), normal(8, 3)))


def test_programs_without_arguments_results_or_elements():
    assert jax.jit(lambda: 3)() == 3
    assert jax.jit(lambda x: None, keep_unused=True)(1.0) is None
    assert jax.jit(lambda x: x + 1)(np.zeros((0, 3))).shape == (0, 3)


def test_random_bits_are_those_of_cpu():
    def draw():
        return jax.random.bits(jax.random.fold_in(jax.random.key(7), 3), (5, 9))

    assert_same(on_pliant(draw), on_cpu(draw))


def test_sharding_annotations_on_one_device_change_nothing():
    mesh = jax.make_mesh((1,), ("rows",), axis_types=(jax.sharding.AxisType.Auto,))
    sharding = jax.NamedSharding(mesh, jax.P("rows"))
    f = jax.jit(lambda x: jax.lax.with_sharding_constraint(x + 1, sharding))
    np.testing.assert_array_equal(f(jax.device_put(normal(4), sharding)), normal(4) + 1)


def test_pmap_and_shard_map_over_one_device():
    def share(x):
        return x / jax.lax.psum(x.sum(), "i") + jax.lax.axis_index("i")

    x = np.arange(4, dtype=np.float32)[None]
    mesh = jax.make_mesh((1,), ("i",))
    mapped = jax.shard_map(share, mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i"))
    assert_same(jax.jit(mapped)(jax.device_put(x, jax.NamedSharding(mesh, jax.P("i")))), x / 6)
    assert_same(jax.pmap(share, "i")(x), x / 6)


def test_a_layout_constraint_inside_a_program_changes_no_value():
    f = jax.jit(lambda x: with_layout_constraint(x + 1, Layout((1, 0))) * 2)
    assert_same(f(normal(2, 3)), (normal(2, 3) + 1) * 2)


def test_a_ref_is_updated_in_its_memory():
    @jax.jit
    def bump(counts):
        counts[1] += 2

    counts = jax.new_ref(jnp.zeros(3))
    address = counts.unsafe_buffer_pointer()
    bump(counts)
    bump(counts)
    assert (counts[...].tolist(), counts.unsafe_buffer_pointer()) == ([0, 4, 0], address)


def test_platform_dependent_takes_the_branch_for_pliant_or_else_for_cpu():
    def choose(**branches):
        branches = {name: lambda x, add=add: x + add for name, add in branches.items()}
        return int(jax.jit(lambda x: jax.lax.platform_dependent(x, **branches))(0))

    assert choose(tpu=1, cpu=2, default=3) == 2
    assert choose(cpu=2, pliant=4) == 4
    assert choose(tpu=1, default=3) == 3


def test_an_unknown_custom_call_names_itself_and_its_line():
    line = inspect.currentframe().f_lineno + 3

    def f(x):
        return jax.ffi.ffi_call("no_such_target", jax.ShapeDtypeStruct((3,), np.float32))(x)

    with pytest.raises((RuntimeError, ValueError), match="no_such_target") as caught:
        jax.jit(f)(normal(3))
    assert f"test_executables.py:{line}" in str(caught.value)


def test_memory_that_cannot_be_had_is_an_error():
    with pytest.raises((RuntimeError, ValueError), match="RESOURCE_EXHAUSTED: cannot allocate"):
        jnp.zeros((1 << 25, 1 << 25)).block_until_ready()


def test_cost_and_memory_analysis():
    f = jax.jit(lambda x, w: jnp.exp(x @ w), donate_argnums=0)
    compiled = f.lower(normal(64, 32), normal(32, 32)).compile()
    costs = compiled.cost_analysis()
    assert costs["flops"] == 2 * 64 * 32 * 32
    assert costs["transcendentals"] == 64 * 32
    assert costs["bytes accessed"] >= 4 * (2 * 64 * 32 + 32 * 32)
    memory = compiled.memory_analysis()
    assert memory.argument_size_in_bytes == 4 * (64 * 32 + 32 * 32)
    assert memory.output_size_in_bytes == memory.alias_size_in_bytes == 4 * 64 * 32
    assert memory.temp_size_in_bytes == 4 * 64 * 32
    assert memory.generated_code_size_in_bytes > 0


def test_serialisation_keeps_layouts_memory_kinds_and_donation():
    x = jax.device_put(normal(4, 6)) + 0
    columns = Format(Layout((1, 0)), x.sharding)
    host = x.sharding.with_memory_kind("pinned_host")
    f = jax.jit(lambda x: (x + 1, x.T, x[0]), donate_argnums=0, out_shardings=(None, columns, host))
    saved = serialize_executable.serialize(f.lower(x).compile())
    address = x.unsafe_buffer_pointer()
    with counting(compiles=0):
        loaded = serialize_executable.deserialize_and_load(*saved, execution_devices=[x.device])
        same, transposed, row = loaded(x)
    assert (x.is_deleted(), same.unsafe_buffer_pointer()) == (True, address)
    assert transposed.format.layout.major_to_minor == (1, 0)
    assert row.sharding.memory_kind == "pinned_host"
    assert_same((same, transposed, row), (normal(4, 6) + 1, normal(4, 6).T, normal(4, 6)[0]))


@pytest.fixture
def persistent_cache(tmp_path):
    seconds = jax.config.jax_persistent_cache_min_compile_time_secs
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    compilation_cache.set_cache_dir(str(tmp_path))
    compilation_cache.reset_cache()
    yield tmp_path
    jax.config.update("jax_persistent_cache_min_compile_time_secs", seconds)
    compilation_cache.set_cache_dir(None)
    compilation_cache.reset_cache()


def test_the_persistent_cache_spares_a_compile(persistent_cache):
    def run(**options):
        return jax.jit(lambda x, w: layer(x, w), **options)(normal(5, 8), normal(8, 3))

    with counting(compiles=1):
        first = run()
    assert list(persistent_cache.iterdir())
    with counting(compiles=0):
        assert_same(run(), first)
    with counting(compiles=1):
        assert_same(run(compiler_options={"vector_bits": 128}), first)


def export_layer(**options):
    specs = jax.export.symbolic_args_specs((normal(2, 8), normal(8, 3)), ("n, _", None))
    return jax.export.deserialize(jax.export.export(jax.jit(layer), **options)(*specs).serialize())


@pytest.mark.parametrize("platforms", [None, ["cpu"], ["tpu", "cpu"]])
def test_a_polymorphic_export_is_compiled_once(platforms):
    exported = export_layer(platforms=platforms)
    w = normal(8, 3)
    with counting(compiles=1):
        for n in (5, 1, 2, 300):
            result = exported.call(normal(n, 8), w)
            assert platforms_of(result) == {"pliant"}
            assert_same(result, np.tanh(normal(n, 8) @ w).sum(axis=0))
    with pytest.raises(ValueError, match="must have size 8"):
        exported.call(normal(4, 7), w)


def test_a_polymorphic_export_can_be_differentiated():
    specs = jax.export.symbolic_args_specs((normal(2),), ("n",))
    exported = jax.export.export(jax.jit(lambda x: jnp.sin(x).sum()))(*specs)
    assert_same(on_pliant(jax.grad(exported.call), normal(5)), np.cos(normal(5)))


def test_a_polymorphic_export_under_jit_soon_needs_no_new_kernel():
    f = jax.jit(export_layer(platforms=["cpu"]).call)
    w = normal(8, 3)
    for n in (50, 61, 72):
        f(normal(n, 8), w)
    with counting(kernels_generated=0):
        for n in (83, 94, 105):
            assert_same(f(normal(n, 8), w), np.tanh(normal(n, 8) @ w).sum(axis=0))


def test_an_export_for_another_platform_is_still_refused():
    with pytest.raises(ValueError, match="was exported for platforms"):
        export_layer(platforms=["tpu"]).call(normal(2, 8), normal(8, 3))


def attention(x, w):
    x = (x - x.mean(axis=-1, keepdims=True)) * jax.lax.rsqrt(x.var(axis=-1, keepdims=True) + 1e-5)
    q = x @ w
    return x + jax.nn.softmax(q @ x.mT / 32) @ x


def recurrence(x, w):
    def step(state, row):
        return jnp.tanh(state @ w / 6 + row), state.sum()

    return jax.lax.scan(step, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1))


def gradient(x, w):
    return jax.grad(lambda w: (jax.nn.gelu(x @ w) ** 2).mean())(w)


@pytest.mark.parametrize("fun", [attention, recurrence, gradient])
def test_after_the_third_shape_nine_in_ten_generate_no_kernel(fun):
    f, w = jax.jit(fun), normal(32, 32)
    rng = np.random.default_rng(0)
    shapes = zip(rng.integers(2, 17, 23), rng.permutation(np.arange(8, 200))[:23], strict=True)
    generating = []
    for batch, length in shapes:
        before = pliant.stats()["kernels_generated"]
        x = normal(batch, length, 32)
        result = f(x, w)
        generating.append(pliant.stats()["kernels_generated"] > before)
        if generating[-1] or len(generating) % 4 == 3:
            assert_same(result, on_cpu(f, x, w))
    assert sum(generating[3:]) <= 2, generating
