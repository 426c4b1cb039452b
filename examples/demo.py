"""A small transformer over many sequence lengths, under `pliant.jit` and under `jax.jit`."""

import argparse
import os
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import pliant

VOCABULARY, WIDTH, HEADS, LAYERS = 1000, 128, 4, 2
TOLERANCE = 1e-3


def make_weights(rng: np.random.Generator) -> dict:
    def matrix(rows: int, columns: int) -> jax.Array:
        return jax.device_put(rng.normal(0, rows**-0.5, (rows, columns)).astype(np.float32))

    return {
        "embedding": matrix(VOCABULARY, WIDTH),
        "layers": [
            {
                "qkv": matrix(WIDTH, 3 * WIDTH),
                "out": matrix(WIDTH, WIDTH),
                "up": matrix(WIDTH, 4 * WIDTH),
                "down": matrix(4 * WIDTH, WIDTH),
            }
            for _ in range(LAYERS)
        ],
    }


def transformer(weights: dict, tokens: jax.Array) -> jax.Array:
    """Gives the logits of the next token at each position."""
    (length,) = tokens.shape
    x = weights["embedding"][tokens]
    for layer in weights["layers"]:
        qkv = jax.nn.standardize(x) @ layer["qkv"]
        q, k, v = jnp.unstack(qkv.reshape(length, 3, HEADS, WIDTH // HEADS), axis=1)
        scores = jnp.einsum("qhd,khd->hqk", q, k) * (WIDTH // HEADS) ** -0.5
        attention = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -jnp.inf))
        x += jnp.einsum("hqk,khd->qhd", attention, v).reshape(length, WIDTH) @ layer["out"]
        x += jax.nn.gelu(jax.nn.standardize(x) @ layer["up"]) @ layer["down"]
    return jax.nn.standardize(x) @ weights["embedding"].T


def seconds(function: Callable, *args: object) -> float:
    start = time.perf_counter()
    function(*args).block_until_ready()
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, default=24, help="how many lengths to try")
    options = parser.parse_args()
    os.environ["PLIANT_CACHE_DIR"] = ""  # XLA has no cache on disk here either.

    rng = np.random.default_rng(0)
    weights = make_weights(rng)
    lengths = np.unique(np.geomspace(3, 500, options.lengths).astype(int))
    sides = [pliant.jit(transformer, shapes=(None, "length")), jax.jit(transformer)]

    xla_compiles = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, _, **__: xla_compiles.append(event.endswith("backend_compile_duration"))
    )

    row = "{:>8}{:>14}{:>10}{:>16}{:>10}".format
    print(f"{'':8}{'first call, ms':>24}{'later calls, ms':>26}")
    print(row("length", "pliant.jit", "jax.jit", "pliant.jit", "jax.jit"))
    totals, error = np.zeros(4), 0.0
    for length in lengths:
        tokens = jax.device_put(rng.integers(VOCABULARY, size=length, dtype=np.int32))
        first = [seconds(side, weights, tokens) for side in sides]
        later = [min(seconds(side, weights, tokens) for _ in range(20)) for side in sides]
        times = 1e3 * np.array(first + later)
        totals += times
        print(row(length, *(f"{ms:.2f}" for ms in times)), flush=True)
        ours, theirs = (np.asarray(side(weights, tokens)) for side in sides)
        error = np.maximum(error, np.abs(ours - theirs).max())

    print(row("total", *(f"{ms:.2f}" for ms in totals)))
    print(row("compiles", pliant.stats()["compiles"], sum(xla_compiles), "", "").rstrip())
    print(f"largest difference between the results: {error:.1e}")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
