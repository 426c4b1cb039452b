"""Times matmuls of each precision against Pliant's own f32 ones, and against the memory's speed.

A large product has 1,024 rows, terms and columns. A single row meets 64 matrices of 1,536 by 4,096
in turn, so that none stays in the cache. The training step is the gradient of an MLP.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import Call, blocking, new_parser, print_table, race, ratio

import pliant

GROUP, SIZE, MATRICES, DEPTH, WIDTH = 32, 1024, 64, 1536, 4096
INSTRUCTIONS: list[dict[str, Any]] = [{}, {"extensions": "none"}]
RNG = np.random.default_rng(0)


def array(dtype: Any, *shape: int) -> jax.Array:
    return jnp.asarray(RNG.integers(0, 8, shape, np.int8)).astype(dtype)


def plain(x: jax.Array, w: jax.Array) -> jax.Array:
    return jnp.matmul(x, w, preferred_element_type="i4" if x.dtype == jnp.int8 else "f4")


def scaled(x: jax.Array, codes: jax.Array, scales: jax.Array) -> jax.Array:
    return x @ (codes.astype(x.dtype) * scales).reshape(x.shape[1], -1)


def grouped(dtype: Any, k: int, n: int) -> list[jax.Array]:
    return [array(dtype, k // GROUP, GROUP, n), array("f4", k // GROUP, 1, n)]


# The product, the type of its rows, and its weights for K by N.
FORMS: dict[str, tuple[Callable[..., jax.Array], Any, Callable[[int, int], list[jax.Array]]]] = {
    "f32": (plain, "f4", lambda k, n: [array("f4", k, n)]),
    "bf16": (plain, jnp.bfloat16, lambda k, n: [array(jnp.bfloat16, k, n)]),
    "int8": (plain, "i1", lambda k, n: [array("i1", k, n)]),
    "f32 by int8 with scales": (scaled, "f4", partial(grouped, jnp.int8)),
    "f32 by int4 with scales": (scaled, "f4", partial(grouped, jnp.int4)),
}


def large_product(name: str, options: dict[str, Any]) -> Call:
    product, dtype, weights = FORMS[name]
    jitted = pliant.jit(product, compiler_options=options)
    return blocking(jitted, array(dtype, SIZE, SIZE), *weights(SIZE, SIZE))


def training_step(dtype: Any, options: dict[str, Any]) -> Call:
    def loss(layers: list[jax.Array], x: jax.Array) -> jax.Array:
        for w in layers:
            x = jax.nn.relu(x.astype(dtype) @ w.astype(dtype))
        return x.astype("f4").mean()

    layers = [array("f4", SIZE, SIZE) / SIZE for _ in range(4)]
    jitted = pliant.jit(jax.grad(loss), compiler_options=options)
    return blocking(jitted, layers, array("f4", SIZE // 2, SIZE))


def share_of_memory_speed(name: str) -> str:
    """The limit is the speed of an integer sum over as many bytes."""
    product, dtype, weights = FORMS[name]
    one = weights(DEPTH, WIDTH)
    matrices = [[part.copy() for part in one] for _ in range(MATRICES)]
    bits = sum(part.size * jax.dtypes.itemsize_bits(part.dtype) for part in one)
    words = jnp.ones(MATRICES * bits // 32, jnp.int32)
    products = pliant.jit(lambda x, matrices: [product(x, *w) for w in matrices])
    times = race(
        {
            "products": blocking(products, array(dtype, 1, DEPTH), matrices),
            "sum": blocking(pliant.jit(jnp.sum), words),
        }
    )
    return f"{times['sum'] / times['products']:.0%}"


def over_f32(f32: Callable[..., Call], other: Callable[..., Call]) -> list[str]:
    races = (race({"f32": f32(options), "other": other(options)}) for options in INSTRUCTIONS)
    return [ratio(times["f32"] / times["other"]) for times in races]


def main() -> None:
    new_parser(__doc__).parse_args()
    rows = [["f32", "", "", share_of_memory_speed("f32")]]
    for name in list(FORMS)[1:]:
        ratios = over_f32(partial(large_product, "f32"), partial(large_product, name))
        rows.append([name, *ratios, share_of_memory_speed(name)])
    steps = over_f32(partial(training_step, "f4"), partial(training_step, jnp.bfloat16))
    rows.append(["A training step in bf16", *steps, ""])
    header = ["Speed-up over f32", "Large", "Without extensions", "One row, of the memory's speed"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
