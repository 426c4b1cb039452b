"""How resident memory grows in a server that sees ever new shapes.

Under `pliant.jit`, 100,000 calls over 10,000 shapes may add 5 MiB. Under `jax.jit`, JAX keeps an
executable for each shape, and compiling and running one on the plugin may add 0.1 MiB. Exits 1 if
either is more.
"""

import ctypes
import gc
import sys

import jax
import numpy as np
from memory import in_new_process, mebibytes

import pliant

SIDE, ROUNDS, NEW_SHAPES = 100, 10, 400
MOST_IN_ALL, MOST_FOR_A_SHAPE = 5, 0.1


def attend(q, k):
    return jax.nn.softmax(jax.nn.standardize(q) @ k.T / 4) @ k


def shapes():
    rows = np.ones((SIDE + 1, 16), np.float32)
    return [(rows[: 2 + i // SIDE], rows[: 2 + i % SIDE]) for i in range(SIDE * SIDE)]


def resident():
    """Without what `malloc` has free, which would hide what one shape adds."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return mebibytes("VmRSS")


def growth_under_pliant_jit():
    jitted, calls = pliant.jit(attend), shapes()
    for args in calls[::101]:
        jitted(*args)
    before = mebibytes("VmRSS")
    for _ in range(ROUNDS):
        for args in calls:
            jitted(*args)
    return mebibytes("VmRSS") - before


def growth_for_a_shape(platform):
    """What JAX adds as it lowers, and what the platform then adds."""
    jax.config.update("jax_platforms", platform)
    jitted, calls = jax.jit(attend), shapes()[::23][: NEW_SHAPES + 20]
    for args in calls[:20]:
        jitted(*args)
    start = resident()
    lowered = [jitted.lower(*args) for args in calls[20:]]
    middle = resident()
    compiled = [module.compile() for module in lowered]
    for executable, args in zip(compiled, calls[20:], strict=True):
        executable(*args).block_until_ready()
    return (middle - start) / NEW_SHAPES, (resident() - middle) / NEW_SHAPES


if __name__ == "__main__":
    growth = in_new_process(growth_under_pliant_jit)
    print(f"pliant.jit: {ROUNDS * SIDE**2:,} calls over {SIDE**2:,} shapes add {growth:.2f} MiB")
    each = {name: in_new_process(growth_for_a_shape, name) for name in ("pliant", "cpu")}
    for name, (lowering, compiling) in each.items():
        print(
            f"{name}: a shape adds {lowering:.3f} MiB to lower, {compiling:.3f} to compile and run"
        )
    sys.exit(growth >= MOST_IN_ALL or each["pliant"][1] > MOST_FOR_A_SHAPE)
