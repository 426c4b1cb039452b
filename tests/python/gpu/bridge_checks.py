"""Checks that `pliant.jit` shares the GPU's arrays with JAX's default platform in the right order.

    JAX_PLATFORMS=cuda,cpu python bridge_checks.py [--small] [NAME...]
    JAX_PLATFORMS=cuda,cpu PLIANT_SYNCHRONIZE=1 python bridge_checks.py    # the safe mode
    JAX_PLATFORMS=pliant PLIANT_DEVICE=cuda python bridge_checks.py

It needs only JAX and Pliant, prints a line for each check, and exits with 1 if one has failed. On
hardware, a missing wait gives wrong numbers, because each side's work takes milliseconds. The
emulator reports one as a fault at any size, so `--small` is for that.
"""

import argparse
import functools
import gc
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

import pliant

jit = functools.partial(pliant.jit, compiler_options={"device": "cuda"})
SIZE, STEPS, ROUNDS = 1 << 24, 100, 8


def count_up(x):
    """Adds STEPS, slowly: each step is a kernel that reads and writes the whole array."""
    return jax.lax.fori_loop(0, STEPS, lambda _, x: jnp.roll(x, 1) + 1, x)


def read_late(x):
    """The same, but it reads `x` only in its last kernel."""
    return count_up(jnp.zeros_like(x)) + x


slow_in_xla, late_in_xla, double_in_xla = map(jax.jit, (count_up, read_late, lambda x: 2 * x))
slow, late, double = (jit(f, shapes="n") for f in (count_up, read_late, lambda x: 2 * x))


def filled(value):
    """An array that XLA has allocated."""
    return double_in_xla(jax.device_put(np.full(SIZE, value / 2, np.float32)))


def assert_filled(array, value):
    least, most = np.asarray(array).min(), np.asarray(array).max()
    assert least == most == value, f"the elements are from {least} to {most}, and not {value}"


def assert_raises(kind, text, function, *args):
    try:
        jax.block_until_ready(function(*args))
    except kind as error:
        if text not in str(error):
            raise
    else:
        raise AssertionError(f"no {kind.__name__} with {text!r}")


def check_results_are_ordinary_arrays_on_the_gpu():
    before = pliant.stats()["gpu_launches"]
    strong, weak = jit(lambda x, y: (x + 1, y * 2))(filled(1), 3.0)
    assert pliant.stats()["gpu_launches"] > before
    assert strong.devices() == weak.devices() == {jax.local_devices()[0]}
    assert (strong.committed, strong.weak_type, weak.weak_type) == (False, False, True)
    assert_filled(strong, 2)
    assert_filled(weak, 6)


def check_every_type_crosses_in_both_directions():
    names = "bool int8 uint16 int32 uint64 float16 bfloat16 float32 float64 complex64 complex128"
    narrow = "int4 uint2 float4_e2m1fn float8_e3m4 float8_e4m3fn float8_e5m2 float8_e8m0fnu"
    with jax.enable_x64(True):
        for name in f"{names} {narrow}".split():
            x = np.array([[1, 2, 1], [2, 2, 1]]).astype(jnp.dtype(name))
            got = jit(lambda x: x[::-1])(jax.device_put(x))
            assert got.devices() == {jax.local_devices()[0]}
            np.testing.assert_array_equal(np.asarray(got), x[::-1], name, strict=True)


def check_empty_arrays_keys_and_host_arrays():
    empty = double(jax.device_put(np.zeros(0, np.float32)))
    assert np.asarray(double(empty)).shape == np.asarray(double_in_xla(empty)).shape == (0,)
    key = jax.random.wrap_key_data(jax.device_put(np.array([7, 9], np.uint32)))
    np.testing.assert_array_equal(jit(jax.random.key_data)(key), [7, 9])
    assert_filled(jit(jnp.add)(filled(1), np.ones(SIZE, np.float32)), 2)


def check_sizes_that_depend_on_data():
    x = jax.device_put(np.array([3, -1, 4, -1, 5], np.float32))
    positive = jit(lambda x: x[x > 0], shapes="n")
    np.testing.assert_array_equal(double_in_xla(positive(x)), [6, 8, 10])


def check_a_call_waits_for_long_xla_work():
    results = [double(slow_in_xla(filled(round))) for round in range(ROUNDS)]
    for round, result in enumerate(results):
        assert_filled(result, 2 * (round + STEPS))


def check_xla_waits_for_a_long_call():
    for round in range(ROUNDS):
        assert_filled(double_in_xla(slow(filled(round))), 2 * (round + STEPS))
        assert_filled(slow(filled(round)), round + STEPS)


def check_xla_reuses_a_dropped_argument_only_after_the_call():
    others = [filled(-1) for _ in range(2)]
    for round in range(ROUNDS):
        result = late(filled(round))
        gc.collect()
        others = [double_in_xla(other) for other in others]
        assert_filled(result, round + STEPS)


def check_xla_overwrites_an_argument_only_after_the_call():
    overwrite = jax.jit(jnp.negative, donate_argnums=0)
    for round in range(ROUNDS):
        x = filled(round)
        result = late(x)
        assert_filled(overwrite(x), -round)
        assert x.is_deleted()
        assert_filled(result, round + STEPS)


def check_a_dropped_result_is_reused_only_after_xla_has_read_it():
    other = filled(-1)
    for round in range(ROUNDS):
        result = late_in_xla(double(filled(round)))
        gc.collect()
        assert_filled(double(other), -2)
        assert_filled(result, 2 * round + STEPS)


def check_xla_takes_a_donated_result():
    overwrite = jax.jit(jnp.negative, donate_argnums=0)
    assert_filled(double(overwrite(slow(filled(1)))), -2 * (1 + STEPS))


def check_donated_arrays():
    step = jit(lambda x: x + 1, shapes="n", donate_argnums=0)
    x = slow_in_xla(filled(0))
    first = step(x)
    assert x.is_deleted()
    assert_raises(ValueError, "deleted or donated", step, x)
    # From here on the memory is Pliant's, and is overwritten once nothing else uses it.
    first.block_until_ready()
    address = first.unsafe_buffer_pointer()
    second = step(first)
    assert first.is_deleted()
    assert second.unsafe_buffer_pointer() == address
    reader = late_in_xla(second)
    assert_filled(step(second), STEPS + 3)
    assert_filled(reader, 2 * STEPS + 2)


def check_an_argument_that_is_deleted_during_the_call_is_an_error():
    x = filled(1)

    def sum_and_delete(y):
        jax.debug.callback(lambda _: x.delete(), y.sum())

    assert_raises(ValueError, "`y` was deleted or donated while", jit(sum_and_delete), x)


def check_two_threads():
    def work(start):
        x = filled(start)
        for _ in range(ROUNDS):
            x = late(late_in_xla(x))
        return x

    with ThreadPoolExecutor(2) as pool:
        for start, result in zip((0, 1000), pool.map(work, (0, 1000)), strict=True):
            assert_filled(result, start + 2 * ROUNDS * STEPS)


def check_within_jax_jit():
    on_cpu = pliant.jit(jnp.negative, shapes="n", compiler_options={"device": "cpu"})
    both = jax.jit(lambda x: 2 * on_cpu(slow(count_up(x))))
    assert_filled(both(filled(1)), -2 * (1 + 2 * STEPS))
    nibbles = np.array([1, -2, 3], jnp.int4)
    reverse = jit(lambda x: x[::-1])
    np.testing.assert_array_equal(jax.jit(reverse)(nibbles), nibbles[::-1], strict=True)


def check_transformations():
    square = jit(lambda x: (x * x).sum(), shapes="n")
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for transformed in (jax.vmap(jax.grad(square)), jax.jit(jax.vmap(jax.grad(square)))):
        np.testing.assert_array_equal(transformed(jax.device_put(x)), 2 * x)


def check_a_failed_call_leaves_its_arguments_and_the_next_call_intact():
    def refuse(x):
        raise KeyError("refused")

    x = filled(1)
    failing = jit(lambda x: jax.pure_callback(refuse, x[0], count_up(x)[0]), shapes="n")
    assert_raises(Exception, "refused", failing, x)
    assert_filled(double(x), 2)


def check_an_argument_that_xla_could_not_compute_gives_its_error():
    lost = jax.jit(lambda x: jax.ffi.ffi_call("pliant_call", jax.typeof(x))(x, id=np.int64(0)))
    jax.jit(double).lower(filled(1))  # This registers that target, for which no id is 0.
    assert_raises(Exception, "program is gone", lambda: double(double_in_xla(lost(filled(1)))))
    assert_filled(double(filled(1)), 2)


def check_other_gpus_are_refused():
    first, *others = jax.local_devices()
    x = np.ones(2, np.float32)
    for other in others[:1]:
        mesh = jax.sharding.Mesh(np.array([first, other]), ("x",))
        for place in (other, jax.NamedSharding(mesh, jax.P("x"))):
            text = f"{other}, but Pliant uses only one GPU"
            assert_raises(ValueError, text, double, jax.device_put(x, place))
    assert_filled(double(x), 2)


CHECKS = {name[6:]: value for name, value in globals().items() if name.startswith("check_")}


def use_small_sizes():
    global SIZE, STEPS, ROUNDS
    SIZE, STEPS, ROUNDS = 64, 2, 2


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="the checks to run, if not all")
    parser.add_argument("--small", action="store_true", help="use sizes that suit the emulator")
    options = parser.parse_args()
    if options.small:
        use_small_sizes()
    if jax.local_devices()[0].device_kind == "cpu":
        sys.exit(f"JAX's default platform, {jax.default_backend()}, has no GPU")
    failures = 0
    for name in options.names or CHECKS:
        start, outcome = time.perf_counter(), "ok"
        try:
            CHECKS[name]()
        except Exception:
            traceback.print_exc()
            failures, outcome = failures + 1, "FAILED"
        print(f"{outcome:6} {time.perf_counter() - start:6.2f} s  {name}", flush=True)
    sys.exit(int(failures > 0))


if __name__ == "__main__":
    main()
