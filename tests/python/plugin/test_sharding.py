"""Several devices in one process, against JAX's `cpu` platform."""

import contextlib
import re

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, normal, run_python
from jax import lax
from jax.experimental import serialize_executable
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from marks import slow
from sharded import (
    COLLECTIVES,
    PARALLELISMS,
    check_collective,
    check_training,
    compare,
    prepare_training,
    put,
)

import pliant


@pytest.fixture(params=["shardy", "gspmd"])
def annotations(request):
    with using_shardy(request.param == "shardy"):
        yield


@contextlib.contextmanager
def using_shardy(value):
    before = jax.config.jax_use_shardy_partitioner
    jax.config.update("jax_use_shardy_partitioner", value)
    try:
        yield
    finally:
        jax.config.update("jax_use_shardy_partitioner", before)


def mesh_of(*shape):
    devices = np.array(jax.devices()[: np.prod(shape)])
    return Mesh(devices.reshape(shape), tuple("xyz"[: len(shape)]))


@pytest.mark.parametrize("count", [2, 4, 8])
@pytest.mark.parametrize("name", COLLECTIVES)
def test_a_collective(name, count, annotations):
    check_collective(name, count)


@pytest.mark.parametrize("count", [slow(2), 4, slow(8)])
@pytest.mark.parametrize("name", PARALLELISMS)
def test_training(name, count, annotations):
    check_training(name, count)


@pytest.mark.parametrize("name", PARALLELISMS)
def test_the_work_and_the_memory_are_divided(name, annotations):
    def cost(name, count):
        step, state, batch = prepare_training(name, np.array(jax.devices()[:count]), width=128)
        compiled = step.lower(state, batch(32, 64)).compile()
        memory = compiled.memory_analysis()
        flops = compiled.cost_analysis()["flops"]
        return np.array([flops, memory.temp_size_in_bytes, memory.argument_size_in_bytes])

    flops, temporaries, arguments = cost(name, 4) / cost("data", 1)
    assert flops < 0.35
    assert temporaries < 0.6
    assert arguments < (1.01 if name == "data" else 0.3)


def test_batches_of_new_sizes_reuse_their_kernels():
    step, state, batch = prepare_training("fully_sharded", np.array(jax.devices()[:2]))
    for shape in ((12, 20), (20, 34), (14, 27)):
        state, _ = step(state, batch(*shape))
    with counting(kernels_generated=0, compiles=2):
        for shape in ((18, 23), (26, 41)):
            state, _ = step(state, batch(*shape))


def convolve(x):
    def loss(w):
        layout = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(x.reshape(8, 4, 2, 2), w, (1, 1), "SAME", None, None, layout)
        return (
            lax.reduce_window(y, -jnp.inf, lax.max, (1, 2, 1, 1), (1, 2, 1, 1), "VALID") ** 2
        ).sum()

    return jax.grad(loss)(normal(3, 3, 2, 4))


def index_of(x):
    return (jnp.abs(x[:, 0]) * 5).astype(jnp.int32) % 8


OPS = {
    "reductions": lambda x: (x.sum(0), x.max(1), (1 + x / 16).prod(), (x > 2).any(0), x.argmax(0)),
    "a_seed": lambda x: (lax.reduce(x, 0.0, lax.max, (0,)), x.at[index_of(x)].add(x)),
    "orders": lambda x: (jnp.sort(x, 0), jnp.cumsum(x, 1), lax.top_k(x, 3), x[::-1]),
    "reshapes": lambda x: (x.reshape(-1) * 2, x.reshape(2, 4, 4, 4).sum(2), x.T.reshape(32, 4) + 1),
    "slices": lambda x: (x[1:6], x[:, 3:], jnp.pad(x, ((0, 0), (1, 2))), jnp.concatenate([x, x])),
    "indexing": lambda x: (x[index_of(x)], x.at[index_of(x)].max(x), x.at[3].set(x[0])),
    "products": lambda x: (x @ x.T, x.T @ x, jnp.einsum("ij,ij->i", x, x * 1j).imag),
    "control": lambda x: (
        lax.cond(x.sum() > 0, jnp.sin, lambda y: y[::-1], x),
        lax.scan(lambda total, row: (total + row, total), jnp.zeros(16), x),
        lax.while_loop(lambda y: y.max() < 9, lambda y: y + jnp.abs(x), jnp.zeros_like(x)),
    ),
    "calls": lambda x: (jnp.abs(jnp.fft.fft(x)), jnp.linalg.inv(x[:, :8] + 9 * jnp.eye(8))),
    "random": lambda x: x + jax.random.uniform(jax.random.key(0), x.shape),
    "convolution": convolve,
}
SPECS = [P("x"), P("y", "x"), P(("y", "x")), P(None, ("x", "y")), P("x", "y"), P()]


@pytest.mark.parametrize("spec", SPECS[:4], ids=str)
@pytest.mark.parametrize("name", OPS)
def test_ops_on_sharded_arrays(name, spec, annotations):
    x = normal(8, 16)
    with jax.default_device(jax.devices("cpu")[0]):
        want = jax.jit(OPS[name])(x)
    assert_same(jax.jit(OPS[name])(put(x, mesh_of(2, 4), spec)), want)


@pytest.mark.parametrize("source", SPECS, ids=str)
def test_from_each_sharding_to_each_other(source, annotations):
    def run(devices):
        mesh = Mesh(devices[::-1].reshape(4, 2), ("x", "y"))
        shardings = [NamedSharding(mesh, spec) for spec in SPECS]

        def spread(x):
            uneven = lax.with_sharding_constraint(x[1:], shardings[0]).sum()
            return [
                lax.with_sharding_constraint(y, to) + uneven for y in (x, x @ x) for to in shardings
            ]

        return jax.jit(spread, out_shardings=2 * shardings)(put(normal(8, 8), mesh, source))

    compare(run, 8)


def test_an_explicit_mesh():
    def run(devices):
        mesh = Mesh(devices.reshape(2, 2), ("x", "y"), axis_types=(AxisType.Explicit,) * 2)
        x, w = put((normal(8, 4), normal(4, 6)), mesh, (P("x", "y"), P("y")))
        with jax.set_mesh(mesh):
            y = jnp.tanh(jnp.dot(x, w, out_sharding=P("x", "y")))
            return y, jax.jit(lambda y: jax.reshard(y, P("y")).sum(1))(y)

    compare(run, 4)


@pytest.mark.parametrize("axes", [("z", "x"), ("x", "y"), "y"])
def test_a_collective_along_some_axes_of_a_mesh(axes):
    def run(devices):
        mesh, spec = Mesh(devices[::-1].reshape(2, 2, 2), ("x", "y", "z")), P(("x", "y", "z"))
        mapped = jax.shard_map(
            lambda x: lax.all_gather(x, axes, tiled=True), mesh=mesh, in_specs=spec, out_specs=spec
        )
        return jax.jit(mapped)(put(normal(8, 3), mesh, spec))

    compare(run, 8)


def test_a_shard_map_over_some_axes_and_one_within_it():
    def run(devices):
        mesh = Mesh(devices.reshape(2, 4), ("x", "y"))

        def outer(x):
            inner = jax.shard_map(
                lambda z: z * lax.psum(z, "y"), in_specs=P("y"), out_specs=P("y"), axis_names={"y"}
            )
            return jnp.cumsum(inner(x), 0) @ lax.psum(x, "x").T

        mapped = jax.shard_map(
            outer, mesh=mesh, in_specs=P("x"), out_specs=P("x"), axis_names={"x"}
        )
        whole = NamedSharding(mesh, P())
        return jax.jit(mapped, out_shardings=whole)(put(normal(8, 8), mesh, P("x", "y")))

    compare(run, 8)


def test_pmap():
    def run(devices):
        return jax.pmap(lambda x: x / lax.pmean(x * x, "i"), "i", devices=list(devices))(
            normal(4, 5)
        )

    compare(run, 4)


def test_shardings_propagate_to_results_and_to_arguments():
    mesh = mesh_of(4)
    x = put(normal(8, 3), mesh, P("x"))
    compiled = jax.jit(jnp.add).lower(x, normal(8, 3)).compile()
    assert compiled.input_shardings[0][1].is_equivalent_to(x.sharding, 2)
    assert compiled(x, normal(8, 3)).sharding.is_equivalent_to(x.sharding, 2)


def test_a_program_runs_on_the_device_of_its_argument():
    device = jax.devices()[5]
    assert (jax.device_put(normal(3), device) + 1).device == device


def test_explain_names_an_op_that_cannot_be_divided(annotations):
    x = put(normal(8, 3), mesh_of(4), P("x"))
    text = pliant.explain(jax.jit(lambda x: lax.cumsum(x, 0)).lower(x).compile())
    assert re.search(
        r"exchange f32\[1, 2, 3\] for f32\[4, 2, 3\]: all-gather, since \w+ cannot", text
    )
    assert "exchange" not in pliant.explain(jax.jit(lambda x: lax.cumsum(x, 1)).lower(x).compile())


def test_a_sharded_executable_survives_serialisation():
    x = put(normal(8, 3), mesh_of(8), P("x"))
    compiled = jax.jit(lambda x: x - x.mean(0)).lower(x).compile()
    loaded = serialize_executable.deserialize_and_load(*serialize_executable.serialize(compiled))
    assert_same(loaded(x), x - x.mean(0))


def test_a_callback_runs_once_or_once_for_each_shard(annotations):
    mesh, shapes = mesh_of(4), []

    def call(x):
        return jax.pure_callback(lambda y: shapes.append(y.shape) or 2 * np.asarray(y), x, x)

    x = put(normal(8, 3), mesh, P("x"))
    assert_same(jax.jit(call)(x), 2 * x)
    assert_same(
        jax.jit(jax.shard_map(call, mesh=mesh, in_specs=P("x"), out_specs=P("x")))(x), 2 * x
    )
    assert shapes == [(8, 3)] + 4 * [(2, 3)]


def test_a_partitioned_callback_runs_on_each_device(annotations):
    seen = []
    call = jax.jit(lambda x: jax.debug.callback(seen.append, 2 * x, partitioned=True))
    call(put(np.arange(4), mesh_of(2), P("x")))
    assert sorted(part.tolist() for part in seen) == [[0, 2], [4, 6]]


def test_inspecting_a_sharding_needs_shardy(annotations):
    seen, x = [], put(normal(4), mesh_of(2), P("x"))
    inspect = jax.jit(lambda x: jax.debug.inspect_array_sharding(x, callback=seen.append))
    # The newest JAX uses Shardy whatever the setting says.
    if jax.extend.backend.get_compile_options(1, 1).executable_build_options.use_shardy_partitioner:
        inspect(x)
        assert seen == [x.sharding]
    else:
        with pytest.raises(NotImplementedError, match="needs Shardy"):
            inspect(x)


def test_an_error_on_one_device_stops_the_others():
    mesh = mesh_of(4)
    x = put(np.arange(4, dtype=np.float32), mesh, P("x"))

    def run(body):
        mapped = jax.shard_map(body, mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
        return jax.jit(mapped)(x)

    def check(y):
        if y[0] == 2:
            raise ValueError("the third is bad")
        return y

    with pytest.raises(jax.errors.JaxRuntimeError, match="the third is bad"):
        run(lambda y: lax.psum(jax.pure_callback(check, y, y), "x"))
    with pytest.raises(jax.errors.JaxRuntimeError, match="disagree about a collective"):
        run(lambda y: lax.cond(y[0] > 0, lambda: lax.psum(y, "x"), lambda: y))
    assert run(lambda y: lax.psum(y, "x")).tolist() == [6] * 4


def test_devices_start_no_workers_beyond_the_cores():
    script = """
        import pathlib, jax, numpy as np
        jax.pmap(lambda x: jax.lax.psum(x @ x, "i"), "i")(np.ones((2, 500, 500), np.float32))
        names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
        print(jax.device_count(), names.count("pliant-device\\n"), names.count("pliant-worker\\n"))
    """
    assert run_python(script, JAX_NUM_CPU_DEVICES="2", PLIANT_NUM_THREADS="2") == "2 2 0\n"


def compile_module(module, replicas=1, partitions=1, ids=None, **fields):
    backend = jax.extend.backend.get_backend()
    ids = np.arange(replicas * partitions) if ids is None else np.array(ids)
    options = jax.extend.backend.get_compile_options(
        replicas, partitions, ids.reshape(replicas, -1)
    )
    for name, value in fields.items():
        setattr(options.executable_build_options, name, value)
    return backend.compile_and_load(module, [backend.devices()[i] for i in ids], options)


def run_on_each(executable, rows):
    devices = executable.local_devices()
    sharding = NamedSharding(Mesh(np.array(devices), ("x",)), P("x"))
    results = executable.execute_sharded([jax.device_put(np.concatenate(rows), sharding)])
    return [
        [np.asarray(x) for x in shards]
        for shards in results.disassemble_into_single_device_arrays()
    ]


GROUPS = "replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>"
CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"
SUBTRACT = """({^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.subtract %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>})"""
PAIRS = "source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>"
EVERYONE = "replica_groups = dense<[[0, 3, 2], [1, -1, -1]]> : tensor<2x3xi64>"


@pytest.mark.parametrize(
    ("op", "want"),
    [
        (f'all_gather"(%x) {{all_gather_dim = 0, {GROUPS}}}', [[3, 1], [4, 2]] * 2),
        (f'all_gather"(%x) {{all_gather_dim = 0, {GROUPS}, {CHANNEL}}}', [[3, 1, 4, 2]] * 4),
        (f'collective_broadcast"(%x) {{{GROUPS}}}', [[3], [4], [3], [4]]),
        (f'collective_broadcast"(%x) {{{GROUPS}, {CHANNEL}}}', [[2], [2], [4], [4]]),
        (f'collective_permute"(%x) {{{PAIRS}}}', [[0], [0], [1], [2]]),
        (f'collective_permute"(%x) {{{PAIRS}, {CHANNEL}}}', [[0], [1], [0], [3]]),
        (f'all_reduce"(%x) {SUBTRACT} {{{GROUPS}}}', [[2]] * 4),
        (
            f'all_reduce"(%x) {SUBTRACT} {{{EVERYONE}, {CHANNEL}, use_global_device_ids}}',
            [[-6], [2], [-6], [-6]],
        ),
    ],
)
def test_two_replicas_of_two_partitions(op, want):
    """The values follow from StableHLO's rules for process groups."""
    module = f"""func.func @main(%x: tensor<1xi32>) -> tensor<{len(want[0])}xi32> {{
      %y = "stablehlo.{op} : (tensor<1xi32>) -> tensor<{len(want[0])}xi32>
      return %y : tensor<{len(want[0])}xi32> }}"""
    executable = compile_module(module, 2, 2, [6, 1, 4, 3], use_spmd_partitioning=False)
    assert [device.id for device in executable.local_devices()] == [6, 1, 4, 3]
    [got] = run_on_each(executable, np.int32([[1], [2], [3], [4]]))
    assert np.array(got).tolist() == want


NEGATE = """func.func @main(%x: tensor<3x4x6xf32> ARGUMENT) -> tensor<3x4x6xf32> {
  %y = stablehlo.negate %x : tensor<3x4x6xf32>
  return %y : tensor<3x4x6xf32> }"""


@pytest.mark.parametrize("may_shard_results", [False, True])
def test_the_automatic_rule(may_shard_results):
    executable = compile_module(
        NEGATE.replace("ARGUMENT", ""),
        partitions=4,
        use_auto_spmd_partitioning=True,
        auto_spmd_partitioning_mesh_shape=[2, 2],
        auto_spmd_partitioning_mesh_ids=[3, 1, 2, 0],
        allow_spmd_sharding_propagation_to_parameters=[True],
        allow_spmd_sharding_propagation_to_output=[may_shard_results],
    )
    [argument], [result] = executable.get_parameter_shardings(), executable.get_output_shardings()
    assert argument.tile_assignment_dimensions == [1, 2, 2]
    assert argument.tile_assignment_devices == [3, 1, 2, 0]
    assert result.tile_assignment_dimensions == ([1, 2, 2] if may_shard_results else [])


@pytest.mark.parametrize(
    ("sharding", "options", "text"),
    [
        ("devices=[1,2,1]<=[2]", {}, r"mesh of \[2\] devices does not fit 4 partitions"),
        ("devices=[1,4,1]0,1,1,2", {}, "not each of 4 partitions once"),
        ("devices=[4,1,1]<=[4]", {}, r"f32\[3, 4, 6\], cannot be cut into \[4, 1, 1\]"),
        ("replicated", {"auto_spmd_partitioning_mesh_shape": [3]}, r"mesh_shape is \[3\]"),
    ],
)
def test_what_does_not_fit_the_devices(sharding, options, text):
    module = NEGATE.replace("ARGUMENT", f'{{mhlo.sharding = "{{{sharding}}}"}}')
    with pytest.raises(jax.errors.JaxRuntimeError, match=text):
        compile_module(module, partitions=4, use_shardy_partitioner=False, **options)
