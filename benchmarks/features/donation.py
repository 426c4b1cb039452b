"""The time to update one row of a donated cache, as the cache grows."""

import jax
import jax.numpy as jnp
from harness import in_new_process, new_parser, print_table, steady_seconds

import pliant

WIDTH = 1024
MEBIBYTES = 1, 16, 256


def update(cache: jax.Array, row: jax.Array, index: jax.Array) -> jax.Array:
    return cache.at[index].set(row)


def microseconds(mebibytes: int) -> float:
    if jax.devices() == jax.devices("cpu"):
        jitted = pliant.jit(update, ("n, _", None, None), donate_argnums=0)
    else:
        jitted = jax.jit(update, donate_argnums=0)
    cache = jnp.zeros(((mebibytes << 20) // (4 * WIDTH), WIDTH))
    row, index = jnp.ones(WIDTH), jnp.asarray(3)

    def call() -> None:
        nonlocal cache
        cache = jitted(cache, row, index).block_until_ready()

    call()
    return 1e6 * steady_seconds(call)


def main() -> None:
    new_parser(__doc__).parse_args()
    rows = []
    for size in MEBIBYTES:
        times = (in_new_process(microseconds, size, jax_platform=x) for x in ("cpu", "pliant"))
        rows.append([f"{size} MiB", *map(round, times)])
    print_table(["Size of the cache", "`pliant.jit`, µs", "`jax.jit` on the plugin, µs"], rows)


if __name__ == "__main__":
    main()
