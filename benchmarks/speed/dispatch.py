"""What small calls cost under Pliant and under JAX's `cpu` platform.

The tiny function is `2 * x + 1`, and each call waits for its result.
"""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import (
    best_turns,
    blocking,
    in_new_process,
    new_parser,
    print_table,
    ratio,
    require,
    seconds,
    side,
    take_turns,
)

UNARY = """
    abs negative sign ceil floor rint trunc sqrt cbrt square reciprocal exp exp2 expm1 log log2
    log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh sinc deg2rad rad2deg
    isnan isinf isfinite isposinf isneginf signbit logical_not nan_to_num round i0 angle frexp modf
    sum prod mean var std min max ptp argmin argmax all any count_nonzero nansum nanprod nanmean
    nanvar nanstd nanmin nanmax nanargmin nanargmax cumsum cumprod nancumsum nancumprod median
    average sort argsort diff ediff1d gradient unwrap trapezoid transpose ravel flip fliplr flipud
    rot90 tril triu trace diagonal diag diagflat zeros_like ones_like atleast_3d cov corrcoef
"""
BINARY = """
    add subtract multiply divide floor_divide remainder fmod divmod power float_power maximum
    minimum fmax fmin arctan2 hypot logaddexp logaddexp2 copysign nextafter heaviside equal less
    less_equal greater greater_equal not_equal logical_and logical_or logical_xor isclose allclose
    array_equal matmul dot vdot inner outer tensordot vecdot kron append isin
"""
INTEGER_BINARY = """
    bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm add multiply floor_divide
    remainder maximum
"""
BY_AXIS = """
    sum prod mean var std min max argmin argmax all any cumsum cumprod sort argsort flip median diff
"""
OF_LISTS = "concatenate stack hstack dstack column_stack block"


def op_by_op_calls() -> list[jax.Array]:
    rng = np.random.default_rng(0)
    x, y = jnp.asarray(rng.uniform(0.1, 0.9, (2, 12, 12)).astype(np.float32))
    i, j = jnp.asarray(rng.integers(1, 9, (2, 12), np.int32))
    return [
        *(getattr(jnp, name)(x) for name in UNARY.split()),
        *(getattr(jnp, name)(x, y) for name in BINARY.split()),
        *(getattr(jnp, name)(i, j) for name in INTEGER_BINARY.split()),
        *(getattr(jnp, name)(x, axis=0) for name in BY_AXIS.split()),
        *(getattr(jnp, name)([x, y]) for name in OF_LISTS.split()),
        *(x[3], x[:, 2:9], x[::2], x[i], x[i, j], x.at[i].add(1), x.at[2].set(0)),
        *(x.reshape(6, 24), x.astype(jnp.int32), jnp.where(x > y, x, 0), jnp.clip(x, 0.3, 0.6)),
        *(jnp.pad(x, 2), jnp.roll(x, 3, 1), jnp.tile(x, (2, 1)), jnp.repeat(x, 2, 0)),
        *(jnp.arange(12), jnp.linspace(0, 1, 12), jnp.eye(12), jnp.take(x, i, axis=1)),
        *(jnp.einsum("ij,kj->ki", x, y), jnp.searchsorted(i, j), jnp.convolve(x[0], y[0])),
        *(jnp.interp(x, y[0], y[1]), jnp.linalg.norm(x)),
    ]


def cold_seconds() -> float:
    """This includes the start of the platform."""
    cold = seconds(blocking(op_by_op_calls))
    assert len(op_by_op_calls()) == 200
    return cold


def tiny(x: jax.Array) -> jax.Array:
    return 2 * x + 1


def seconds_a_call(function: Callable[[jax.Array], jax.Array], arrays: list[jax.Array]) -> float:
    def call_each() -> None:
        for x in arrays:
            function(x).block_until_ready()

    return seconds(call_each) / len(arrays)


def decode(weights: list[dict[str, jax.Array]], cache: list[jax.Array]) -> list[jax.Array]:
    """Has the leaves of a small language model, and next to no work."""
    total = sum(jax.tree.leaves(weights))
    return [part.at[0].set(total) for part in cache]


def with_many_leaves(jit: Callable[..., Any]) -> Callable[[], float]:
    """Returns a measure of calls with 330 leaves, of which 60 are donated."""
    step = jit(decode, donate_argnums=1)
    weights = [{f"w{k}": jnp.full(8, k, np.float32) for k in range(9)} for _ in range(30)]
    cache = step(weights, [jnp.zeros((4, 8)) for _ in range(60)])

    def call_often() -> None:
        for _ in range(20):
            cache[:] = step(weights, cache)
            cache[0].block_until_ready()

    return lambda: seconds(call_often) / 20


def under_pliant_jit() -> list[float]:
    """The seconds of each of the `measures`."""
    import pliant

    ours, theirs = pliant.jit(tiny), jax.jit(tiny)
    arrays = [jax.device_put(np.ones(n, np.float32)) for n in range(2, 1005)]
    seconds_a_call(ours, arrays[:3])
    seconds_a_call(theirs, arrays[2:3])
    same, unseen = [arrays[2]] * 1000, iter(arrays[3:])
    measures = {
        "cached": lambda: seconds_a_call(ours, same),
        "new size": lambda: seconds_a_call(ours, [next(unseen) for _ in range(50)]),
        "jax.jit": lambda: seconds_a_call(theirs, same),
        "many leaves": with_many_leaves(pliant.jit),
        "many leaves under jax.jit": with_many_leaves(jax.jit),
    }
    return [statistics.median(times) for times in take_turns(measures, 20).values()]


def under_jax_jit() -> float:
    jitted = jax.jit(tiny)
    arrays = [jitted(jnp.ones(4))] * 1000
    return statistics.median(seconds_a_call(jitted, arrays) for _ in range(20))


def main() -> None:
    new_parser(__doc__).parse_args()
    cached, new_size, plain, *many = in_new_process(under_pliant_jit)
    with side("pliant") as plugin, side("cpu") as xla:
        warm = best_turns({ask: partial(ask, under_jax_jit) for ask in (plugin, xla)})
    cold = best_turns(
        {x: partial(in_new_process, cold_seconds, jax_platform=x) for x in ("pliant", "cpu")}
    )
    rows, goals = [], {}
    for name, ours, theirs, goal in [
        ("A cached `pliant.jit` call of a tiny function", cached, plain, 0.9),
        ("Its first call at a new size, against the same cached call", new_size, plain, 1 / 2),
        ("A cached `pliant.jit` call with 330 leaves, of which 60 are donated", *many, 0.9),
        ("A cached `jax.jit` call of the tiny function on the plugin", *warm.values(), 1),
        ("200 different `jax.numpy` calls on the plugin, from a cold start", *cold.values(), 2),
    ]:
        times = (f"{x:.1f} s" if x > 0.1 else f"{1e6 * x:.1f} µs" for x in (ours, theirs))
        rows.append([name, *times, ratio(theirs / ours)])
        goals[f"{name} should reach a ratio of {goal:.2f}"] = theirs >= goal * ours
    print_table(["Small calls", "Pliant", "XLA", "Ratio"], rows)
    require(goals)


if __name__ == "__main__":
    main()
