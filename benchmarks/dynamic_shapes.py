"""What sizes that depend on data gain, and what a call of `pliant.jit` costs.

filter       keeps 1% of a million rows and runs a small network on them
neighbours   lists the pairs of particles within a cut-off, and gives their energy's gradient
cached       a repeated call of a tiny function
new size     the first call of that function at each of many sizes

Exits 1 if a goal is missed.
"""

import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from timing import race

import pliant

CUT_OFF = 1.5


def network(weights, rows):
    return jnp.tanh(jnp.tanh(rows @ weights[0]) @ weights[1])


def filtered(weights, rows, scores):
    return network(weights, rows[scores > 0.99]).sum(0)


def masked(weights, rows, scores):
    return jnp.where(scores[:, None] > 0.99, network(weights, rows), 0).sum(0)


def race_filter():
    rng = np.random.default_rng(0)
    weights = [jnp.asarray(rng.normal(0, 0.2, shape), float) for shape in [(32, 64), (64, 16)]]
    rows = jnp.asarray(rng.standard_normal((10**6, 32), np.float32))
    args = weights, rows, jnp.asarray(rng.random(10**6, np.float32))
    ours, theirs = pliant.jit(filtered, shapes=(None, "n, _", "n")), jax.jit(masked)
    np.testing.assert_allclose(ours(*args), theirs(*args), atol=1e-2)
    return race({"pliant.jit": lambda: ours(*args), "masked jax.jit": lambda: theirs(*args)})


def neighbours(xp, positions):
    squares = ((positions[:, None] - positions) ** 2).sum(-1)
    places = xp.arange(positions.shape[0])
    return xp.nonzero((squares < CUT_OFF**2) & (places[:, None] < places))


def energy(positions):
    i, j = neighbours(jnp, positions)
    return jnp.exp(-((positions[i] - positions[j]) ** 2).sum(-1)).sum()


def energy_and_gradient_in_numpy(positions):
    i, j = neighbours(np, positions)
    gaps = positions[i] - positions[j]
    terms = np.exp(-(gaps**2).sum(-1))
    pulls, count = -2 * terms[:, None] * gaps, len(positions)
    gradient = [np.bincount(i, pull, count) - np.bincount(j, pull, count) for pull in pulls.T]
    return terms.sum(), np.stack(gradient, 1)


def race_neighbours():
    positions = np.random.default_rng(0).uniform(0, 12, (2000, 3)).astype(np.float32)
    array, eager = jnp.asarray(positions), jax.value_and_grad(energy)
    ours = pliant.jit(eager, shapes="n, 3")
    for rival in (eager(array), energy_and_gradient_in_numpy(positions)):
        for got, want in zip(ours(array), rival, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
    return race(
        {
            "pliant.jit": lambda: ours(array),
            "NumPy": lambda: energy_and_gradient_in_numpy(positions),
            # The same positions each time, so eager JAX has compiled each op for these sizes.
            "eager JAX": lambda: eager(array),
        }
    )


def race_calls():
    def tiny(x):
        return 2 * x + 1

    def seconds(function, arrays):
        start = time.perf_counter()
        for x in arrays:
            function(x).block_until_ready()
        return (time.perf_counter() - start) / len(arrays)

    ours, theirs = pliant.jit(tiny), jax.jit(tiny)
    arrays = [jax.device_put(np.ones(n, np.float32)) for n in range(2, 1005)]
    seconds(ours, arrays[:3]), seconds(theirs, arrays[2:3])
    same = [arrays[2]] * 50
    turns = [
        (seconds(ours, same), seconds(ours, arrays[first : first + 50]), seconds(theirs, same))
        for first in range(3, len(arrays), 50)
    ]
    cached, new, plain = map(statistics.median, zip(*turns, strict=True))
    return [{"pliant.jit": time, "cached jax.jit": plain} for time in (cached, new)]


def main():
    cached, new_size = race_calls()
    is_short = False
    for name, times, goal in [
        ("filter", race_filter(), 10),
        ("neighbours", race_neighbours(), 1),
        ("cached", cached, 1 / 1.5),
        ("new size", new_size, 1 / 2),
    ]:
        ours = times.pop("pliant.jit")
        for rival, theirs in times.items():
            print(
                f"{name:11} pliant.jit {1e6 * ours:8.1f} us   {rival:15} {1e6 * theirs:8.1f} us   "
                f"speed-up {theirs / ours:5.2f}   goal {goal:.2f}"
            )
            is_short |= theirs < goal * ours
    return int(is_short)


if __name__ == "__main__":
    sys.exit(main())
