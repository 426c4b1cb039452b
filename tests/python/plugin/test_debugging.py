"""`jax.debug` on several devices, against JAX's `cpu` platform, and `explain` with callbacks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, normal
from jax import lax
from jax.sharding import AxisType, Mesh
from jax.sharding import PartitionSpec as P
from sharded import put

import pliant


def mesh_on(platform, kind=AxisType.Auto):
    devices = np.array(jax.devices(platform)).reshape(4, 2)
    return Mesh(devices, ("x", "y"), axis_types=(kind, kind))


def in_a_loop(look, x):
    return lax.fori_loop(0, 2, lambda _, y: look(y) or y + 1, x)


def in_a_shard_map(look, x):
    specs = {"in_specs": P("x"), "out_specs": P("x")}
    return jax.shard_map(lambda y: look(y) or y, **specs)(x)


# Each takes a function that looks at an array, and an array of 8 by 4.
PLACES = {
    "argument": lambda look, x: look(x) or x,
    "transposed": lambda look, x: look(2 * x.T) or x,
    "partial_sum": lambda look, x: look(x.sum(0)) or x,
    "scalar": lambda look, x: look(x.sum()) or x,
    "constrained": lambda look, x: look(lax.with_sharding_constraint(x, P("y", "x")) + 1) or x,
    "nested": lambda look, x: jax.jit(lambda y: look(y + 1) or y)(x),
    "gradient": lambda look, x: jax.grad(lambda y: look(y) or jnp.sin(y).sum())(x),
    "loop": in_a_loop,
    "shard_map": in_a_shard_map,
}
SPECS = [P("x", "y"), P(("y", "x")), P(None, "y")]


def observe(platform, place, spec, look, kind=AxisType.Auto):
    """Returns all that `look(array, note)` has noted."""
    mesh, seen = mesh_on(platform, kind), []
    x = put(np.arange(32, dtype=np.float32).reshape(8, 4), mesh, spec)
    with jax.set_mesh(mesh):
        jax.block_until_ready(jax.jit(lambda x: place(lambda y: look(y, seen.append), x))(x))
    jax.effects_barrier()
    return seen


def look_at_parts(x, note):
    jax.debug.callback(lambda y: note(y.tolist()), x, partitioned=True)


def look_at_sharding(x, note):
    jax.debug.inspect_array_sharding(x, callback=lambda sharding: note(sharding.spec))


@pytest.mark.parametrize("spec", SPECS, ids=str)
@pytest.mark.parametrize("name", PLACES)
def test_a_partitioned_callback_gets_each_devices_part(name, spec):
    got, want = (observe(x, PLACES[name], spec, look_at_parts) for x in ("pliant", "cpu"))
    assert len(got) >= 8
    assert sorted(got) == sorted(want)


@pytest.mark.parametrize("spec", SPECS, ids=str)
@pytest.mark.parametrize("name", PLACES)
def test_an_inspected_sharding_is_that_of_xla(name, spec):
    got, want = (observe(x, PLACES[name], spec, look_at_sharding) for x in ("pliant", "cpu"))
    assert got == want != []


def test_both_work_with_explicit_axes():
    arguments = "pliant", PLACES["transposed"], P("x")
    assert observe(*arguments, look_at_sharding, AxisType.Explicit) == [P(None, "x")]
    parts = observe(*arguments, look_at_parts, AxisType.Explicit)
    assert np.shape(parts) == (8, 4, 2)


def test_a_sharding_along_a_part_of_a_meshs_axis():
    """JAX has no `PartitionSpec` for it, and its error shows the tiles that it was given."""
    for platform in "pliant", "cpu":
        x = put(normal(16), mesh_on(platform), P("x"))
        with pytest.raises(Exception, match=r"shape=\[2, 2, 2\] is incompatible"):
            jax.jit(lambda x: look_at_sharding(x.reshape(2, 8), print) or x)(x)


def test_a_sharding_is_drawn_within_jit(capsys):
    x = put(normal(8, 4), mesh_on("pliant"), P("x", "y"))
    jax.debug.visualize_array_sharding(x)
    outside = capsys.readouterr().out
    assert_same(jax.jit(lambda x: jax.debug.visualize_array_sharding(-x) or -x)(x), -x)
    assert capsys.readouterr().out == outside
    assert "CPU 7" in outside


@pytest.mark.parametrize("dtype", ["complex64", "int4", "bool"])
def test_parts_keep_their_element_type(dtype):
    values, seen = (np.arange(8) % 3).astype(jnp.dtype(dtype)), []
    call = jax.jit(lambda x: jax.debug.callback(seen.append, x, partitioned=True))
    call(put(values, mesh_on("pliant"), P("y")))
    assert {part.dtype for part in seen} == {values.dtype}
    assert {tuple(part.tolist()) for part in seen} == set(map(tuple, values.reshape(2, 4).tolist()))


def test_on_one_device_both_see_the_whole_array():
    seen = []
    jax.jit(lambda x: look_at_parts(x, seen.append))(np.arange(2))
    jax.jit(lambda x: jax.debug.inspect_array_sharding(x, callback=seen.append))(np.arange(2))
    assert (seen[0], seen[1].device_set) == ([0, 1], {jax.devices()[0]})


def test_explain_shows_a_callback():
    compiled = jax.jit(lambda x: jax.debug.print("{}", x) or x + 1).lower(1.0).compile()
    assert "pliant.callback" in pliant.explain(compiled)


def test_an_ordered_callback_may_be_partitioned_on_one_device():
    seen = []
    jax.jit(lambda x: jax.debug.callback(seen.append, x, ordered=True, partitioned=True))(3)
    assert seen == [3]


def test_a_partitioned_callback_needs_no_exchange():
    x = put(normal(8, 4), mesh_on("pliant"), P("x"))
    plan = pliant.explain(jax.jit(lambda x: look_at_parts(x, print)).lower(x).compile())
    assert "pliant.callback" in plan
    assert "exchange" not in plan
