"""Checks and times large matmuls on the GPU, through cuBLASLt and through Pliant's own kernel.

Each has a process of its own. The operands are small whole numbers, so that every order of a sum
gives the same result, and both must give exactly what NumPy does.
"""

import itertools
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import blocking, new_parser, print_table, progress, require, side, steady_seconds

import pliant

# The element type and the precision.
ARITHMETICS = {
    "bf16": ("bfloat16", "default"),
    "f16": ("float16", "default"),
    "tf32": ("float32", "default"),
    "f32": ("float32", "highest"),
    "f64": ("float64", "highest"),
}
FORMULAS = "nk,km->nm", "kn,km->nm", "nk,mk->nm", "kn,mk->nm", "bnk,bkm->bnm"
# Each has the sizes b, n, k and m. The library needs aligned rows for its fastest kernels.
SHAPES = [(3, 512, 256, 384), (2, 301, 517, 263), (2, 1001, 264, 520)]
SMALL_SHAPE = (2, 264, 256, 256)
TIMED_SIZE = 4096


def start(uses_library: bool) -> None:
    os.environ.update(PLIANT_DEVICE="cuda", PLIANT_CUBLAS=str(int(uses_library)))
    jax.config.update("jax_enable_x64", True)


def compiled(arithmetic: str, formula: str) -> Callable[..., Any]:
    shapes = tuple(", ".join(labels) for labels in formula.partition("->")[0].split(","))
    return pliant.jit(partial(jnp.einsum, formula, precision=ARITHMETICS[arithmetic][1]), shapes)


def check(arithmetic: str, formula: str, shapes: list[tuple[int, ...]]) -> tuple[list[str], int]:
    """Gives what was wrong, and the number of products that launched no kernel of Pliant's."""
    function, rng = compiled(arithmetic, formula), np.random.default_rng(0)
    dtype, faults, taken = ARITHMETICS[arithmetic][0], [], 0
    for shape in shapes:
        sizes = dict(zip("bnkm", shape, strict=True))
        axes = formula.partition("->")[0].split(",")
        operands = [rng.integers(-2, 3, [sizes[x] for x in each]).astype(float) for each in axes]
        want = np.einsum(formula, *operands, optimize=True).astype(dtype)
        before = pliant.stats()["gpu_launches"]
        got = np.asarray(function(*(operand.astype(dtype) for operand in operands)))
        taken += pliant.stats()["gpu_launches"] == before
        if wrong := np.count_nonzero(got != want):
            faults.append(f"{arithmetic} {formula} at {sizes}: {wrong} of {want.size} are wrong")
    return faults, taken


def teraflops(arithmetic: str, size: int) -> float:
    """A GPU multiplies zeros faster, since they take less power, so these are fractions."""
    values = np.random.default_rng(0).standard_normal((size, size), np.float32)
    x = jax.device_put(values.astype(ARITHMETICS[arithmetic][0]))
    return 2 * size**3 / steady_seconds(blocking(compiled(arithmetic, FORMULAS[0]), x, x)) / 1e12


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("arithmetics", nargs="*", help=f"any of {', '.join(ARITHMETICS)}")
    parser.add_argument("--small", action="store_true", help="use sizes that suit the emulator")
    options = parser.parse_args()
    formulas, shapes, size = FORMULAS, SHAPES, TIMED_SIZE
    if options.small:
        formulas, shapes, size = FORMULAS[2:3], [SMALL_SHAPE], 64

    rows, faults, library_products = [], [], 0
    with side("pliant") as library, side("pliant") as own:
        library(start, True)
        own(start, False)
        for arithmetic in options.arithmetics or ARITHMETICS:
            taken = {library: 0, own: 0}
            for ask, formula in itertools.product(taken, formulas):
                found, count = ask(check, arithmetic, formula, shapes)
                faults += [f"{'cuBLASLt' if ask is library else 'Pliant'}, {x}" for x in found]
                taken[ask] += count
            assert taken[own] == 0, "PLIANT_CUBLAS=0 has not kept cuBLASLt out"
            library_products += taken[library]
            speeds = [f"{ask(teraflops, arithmetic, size):.3g}" for ask in taken]
            rows.append([arithmetic, f"{taken[library]} of {len(formulas) * len(shapes)}", *speeds])
            progress(*rows[-1])
    header = [f"Matmul of {size} cubed", "Checks that cuBLASLt took", "Its TFLOP/s", "Pliant's own"]
    print_table(header, rows)
    require(dict.fromkeys(faults, False))
    if library_products == 0:
        sys.exit("Pliant's own kernel is right, but cuBLASLt took none: is it installed?")


if __name__ == "__main__":
    main()
