"""Arrays in the GPU's memory, and the events of the work that computes them."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, normal
from platforms import placed, platforms_of
from test_buffers import with_order

import pliant

increment = jax.jit(lambda x: x + 1)


def test_there_is_one_gpu_whatever_the_number_of_cpu_devices():
    (device,) = jax.devices()
    assert (device.platform, device.device_kind) == ("pliant", "cuda")
    assert jax.default_backend() == device.default_memory().platform == "pliant"
    assert len(jax.devices("cpu")) == 8


def test_a_chain_of_calls_stays_on_the_gpu_and_never_waits(take_counters):
    scale = jax.jit(lambda x, factor: x * factor, donate_argnums=0)
    x = scale(increment(np.zeros(100, np.float32)), np.float32(1)).block_until_ready()
    take_counters()
    with counting(gpu_launches=40):
        for _ in range(20):
            x = scale(increment(x), np.float32(1))
    assert take_counters().waits == 0
    np.testing.assert_array_equal(x, np.full(100, 21))


def test_pliant_jit_and_an_export_take_part_in_such_a_chain(take_counters):
    negate = pliant.jit(jnp.negative, shapes="n", donate_argnums=0)
    specs = jax.export.symbolic_args_specs((normal(2),), ("n",))
    exported = jax.export.export(increment)(*specs)

    def step(x):
        return exported.call(negate(negate(increment(x))))

    x = step(jnp.zeros(100)).block_until_ready()
    take_counters()
    with counting(gpu_launches=20):
        for _ in range(5):
            x = step(x)
    assert take_counters().waits == 0
    np.testing.assert_array_equal(x, np.full(100, 12))


def test_a_call_returns_before_its_work_and_block_until_ready_waits(take_counters):
    work = jax.jit(lambda x: jnp.sin(x).sum(axis=1))
    x = jax.device_put(normal(64, 1024))
    work(x).block_until_ready()
    take_counters()
    result = work(x)
    early = take_counters()
    result.block_until_ready()
    assert early.waits == 0 < early.launches
    assert early.thread_instructions + take_counters().thread_instructions > x.size
    assert result.is_ready()


def test_work_ends_although_nobody_waits_for_it():
    result = increment(normal(10))
    deadline = time.monotonic() + 60
    while not result.is_ready():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_the_host_may_reuse_even_aligned_memory_at_once():
    values = placed(normal(100), 0)
    array = jax.device_put(values)
    values[:] = 0
    np.testing.assert_array_equal(array, normal(100))


def test_an_array_may_be_deleted_or_donated_while_its_readers_are_queued():
    donating = jax.jit(lambda x: x * 2, donate_argnums=0)
    deleted, donated = increment(normal(100)), increment(normal(100))
    reads = increment(deleted), increment(donated)
    donated.copy_to_host_async()
    deleted.delete()
    assert_same((*reads, donating(donated)), (*[normal(100) + 2] * 2, 2 * normal(100) + 2))
    with pytest.raises(RuntimeError, match="deleted"):
        np.asarray(deleted)


def test_an_array_that_numpy_has_read_is_still_updated_in_place():
    array = increment(normal(100))
    values, address = np.asarray(array), array.unsafe_buffer_pointer()
    assert values.ctypes.data != address
    result = jax.jit(jnp.negative, donate_argnums=0)(array)
    assert result.unsafe_buffer_pointer() == address
    assert_same((values, result), (normal(100) + 1, -1 - normal(100)))


def test_a_copy_outlives_the_donation_of_its_original(take_counters):
    negate = jax.jit(jnp.negative, donate_argnums=0)
    array = negate(jax.device_put(normal(100)))
    take_counters()
    copy = jax.device_put(array, may_alias=False)
    result = negate(array)
    assert take_counters().waits == 0
    assert_same((copy, result), (-normal(100), normal(100)))


@pytest.mark.parametrize("kind", ["pinned_host", "unpinned_host"])
def test_an_array_in_host_memory_is_where_numpy_can_view_it(kind):
    array = increment(normal(4))
    elsewhere = array.sharding.with_memory_kind(kind)
    for moved in (
        jax.device_put(array, elsewhere),
        jax.jit(jnp.copy, out_shardings=elsewhere)(array),
    ):
        assert np.asarray(moved).ctypes.data == moved.unsafe_buffer_pointer()
        assert_same(jax.device_put(moved, array.sharding), normal(4) + 1)


def test_memory_stats_follow_an_array():
    (device,) = jax.devices()
    array = increment(normal(1 << 14)).block_until_ready()
    held = device.memory_stats()
    array.delete()
    increment(normal(1)).block_until_ready()
    freed = device.memory_stats()
    assert held["bytes_in_use"] - freed["bytes_in_use"] >= 4 << 14
    assert held["bytes_in_use"] <= freed["peak_bytes_in_use"] < freed["bytes_limit"]
    assert held["bytes_in_use"] <= held["pool_bytes"]


def test_layouts_leave_the_values():
    values = normal(2, 3, 4)
    array = jax.device_put(values, with_order(2, 0, 1))
    assert array.format.layout.major_to_minor == (2, 0, 1)
    assert_same(array, values)
    assert_same(jax.jit(jnp.negative, out_shardings=with_order(1, 2, 0))(array), -values)

    row_major = increment.lower(values).compile().runtime_executable()
    ((result,),) = row_major.execute_sharded([array]).disassemble_into_single_device_arrays()
    assert_same(result, values + 1)


def test_dlpack_copies_through_the_host():
    array = increment(normal(6))
    assert_same(np.from_dlpack(array), normal(6) + 1)
    for imported in jnp.from_dlpack(array), jnp.from_dlpack(normal(6) + 1):
        assert platforms_of(imported) == {"pliant"}
        assert_same(imported, normal(6) + 1)
    with pytest.raises(BufferError, match="GPU is exported as a copy, but copy=False"):
        np.from_dlpack(array, copy=False)
    with pytest.raises(ValueError, match="GPU as a copy, but copy=False"):
        jnp.from_dlpack(placed(normal(6), 0), copy=False)


def test_a_program_for_the_cpu_takes_and_gives_arrays_of_the_gpu():
    array = increment(normal(100))
    with counting(gpu_launches=0):
        result = jax.jit(jnp.negative, compiler_options={"device": "cpu"}, donate_argnums=0)(array)
    assert array.is_deleted()
    assert np.asarray(result).ctypes.data != result.unsafe_buffer_pointer()
    assert_same(increment(result), -normal(100))
