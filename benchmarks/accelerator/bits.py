"""Runs each elementwise op and each kind of kernel on the GPU and on the emulator, and compares.

All other tests of the back end trust the emulator, and this is what tests that trust. The results
must have the same bits, but that any NaN equals any other. That is not defined for a call that
launches a kernel with an `.approx` instruction, or with `mma` on another GPU than the one that the
emulator imitates. Such a call must agree to some units in the last place.
"""

import ctypes
import itertools
import pickle
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from accelerator.driver import ATTRIBUTES, Driver
from accelerator.emulation import Trace, only, use_emulator
from harness import Ask, new_parser, progress, require, side
from jax import lax

import pliant

FLOATS = "float16", "bfloat16", "float32", "float64"
INTEGERS = "int8", "uint16", "int32", "uint32", "int64", "uint64"
NARROW = "bool", "int4", "float8_e4m3fn", "float8_e5m2"
# The names of ops in `lax`, by their operands' types and number.
OPS = {
    (FLOATS, 1): "neg abs sign floor ceil round is_finite sqrt rsqrt cbrt exp expm1 log log1p"
    " logistic tanh sin cos tan erf",
    (FLOATS, 2): "add sub mul div rem max min pow atan2 eq lt",
    (INTEGERS, 1): "neg bitwise_not population_count clz",
    (INTEGERS, 2): "add sub mul div rem max min lt bitwise_xor shift_left shift_right_logical"
    " shift_right_arithmetic",
    (("complex64",), 1): "abs sqrt exp log",
    (("complex64",), 2): "mul div",
}
# In units of the type's epsilon.
INEXACT_ERROR = 64
IMITATED_CAPABILITY = 9


@dataclass(frozen=True)
class Case:
    function: Callable[..., Any]
    arguments: Callable[[np.random.Generator], list[np.ndarray]]


def operands(dtype: str, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """All combinations of the special values, then ordinary numbers, and then random bits."""
    kind = jnp.dtype(dtype)
    if jnp.issubdtype(kind, jnp.inexact):
        limits = jnp.finfo(kind)
        edges = [0, 0.5, 1, 2.5, limits.max, limits.tiny, limits.smallest_subnormal, np.inf, np.nan]
        special = np.array([sign * float(edge) for edge in edges for sign in (1, -1)])
    else:
        special = np.array([0, 1, -1, 2, 7, 8, 31, 32, 64, *(2**n for n in (7, 15, 31)), -(2**63)])
    arrays = []
    for combined in np.meshgrid(*[special] * count):
        ordinary = 4 * rng.standard_normal(1000)
        if kind.kind == "c":
            ordinary = ordinary + 4j * rng.standard_normal(1000)
        noise = np.frombuffer(
            rng.bytes(1001 * kind.itemsize), np.uint8 if dtype in NARROW else kind
        )
        with np.errstate(invalid="ignore", over="ignore"):
            parts = [part.astype(kind) for part in (combined.ravel(), ordinary, noise)]
        arrays.append(np.concatenate(parts))
    return arrays


def elementwise_cases() -> Iterator[tuple[str, Case]]:
    for (dtypes, count), names in OPS.items():
        for name, dtype in itertools.product(names.split(), dtypes):
            yield f"op/{name}/{dtype}", Case(getattr(lax, name), partial(operands, dtype, count))
    dtypes = *FLOATS, *INTEGERS, *NARROW
    for dtype in dtypes:
        conversions = Case(lambda x: [x.astype(to) for to in dtypes], partial(operands, dtype, 1))
        yield f"op/convert/{dtype}", conversions


def kernel_cases() -> Iterator[tuple[str, Case]]:
    """The floats are fractions, so that another order of a sum would give other bits."""

    def case(
        function: Callable[..., Any], *shapes: tuple[int, ...], dtype: str = "float32"
    ) -> Case:
        return Case(function, lambda rng: [rng.standard_normal(x).astype(dtype) for x in shapes])

    def rows(x: jax.Array) -> jax.Array:
        return (jnp.abs(x[:, 0]) * 20).astype(np.int32)

    def convolve(x: jax.Array, w: jax.Array) -> jax.Array:
        return lax.conv_general_dilated(x, w, (2, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"))

    exact_product = partial(jnp.matmul, precision="highest")
    cases = {
        "row_sums": case(lambda x: x.sum(1), (37, 1001)),
        "short_row_sums": case(lambda x: x.sum(1), (1001, 6)),
        "column_sums": case(lambda x: x.sum(0), (1001, 37)),
        "long_sum": case(jnp.sum, (100_003,)),
        "softmax": case(jax.nn.softmax, (33, 520)),
        "argmax": case(lambda x: x.argmax(1), (5, 4099)),
        "transpose": case(lambda x: x.T, (67, 131)),
        "gather": case(lambda x: x[rows(x)], (300, 17)),
        "scatter": case(lambda x: jax.ops.segment_sum(x, rows(x), 40), (1001, 17)),
        "cumulative_rows": case(lambda x: x.cumsum(1), (300, 45)),
        "long_cumulative": case(jnp.cumsum, (50_021,)),
        "short_sorts": case(jnp.argsort, (9, 301)),
        "long_sort": case(jnp.sort, (9001,)),
        "top_k": case(lambda x: lax.top_k(x, 8), (3, 5003)),
        "compaction": case(lambda x: x[x > 0], (20_011,)),
        "small_loop": case(
            lambda x: lax.scan(lambda s, y: (s[::-1] / 2 + y, s), x[0], x), (50, 16)
        ),
        "random_bits": case(lambda x: jax.random.bits(jax.random.key(0), x.shape), (1001,)),
        "few_rows": case(exact_product, (3, 515), (515, 70)),
        "exact_product": case(exact_product, (70, 67), (67, 131)),
        "convolution": case(convolve, (2, 13, 11, 8), (3, 3, 8, 24)),
    }
    for dtype in FLOATS:
        cases[f"product/{dtype}"] = case(jnp.matmul, (70, 72), (72, 136), dtype=dtype)
    return ((f"kernel/{name}", each) for name, each in cases.items())


CASES = dict(itertools.chain(kernel_cases(), elementwise_cases()))


def arguments_of(name: str) -> list[np.ndarray]:
    return CASES[name].arguments(np.random.default_rng(0))


def run(name: str) -> tuple[list[np.ndarray], pliant.Executable]:
    jax.config.update("jax_enable_x64", True)
    arguments = arguments_of(name)
    function = pliant.jit(
        lambda *xs: CASES[name].function(*xs), compiler_options={"device": "cuda"}
    )
    executable, before = function.compile(*arguments), pliant.stats()["gpu_launches"]
    results = [np.asarray(result) for result in jax.tree.leaves(executable(*arguments))]
    assert pliant.stats()["gpu_launches"] > before, "it has launched no kernel"
    return results, executable


trace: Trace  # In the emulator's process, for the two functions below.


def start_emulator(folder: Path) -> None:
    global trace
    use_emulator()
    trace = Trace(folder)


def run_emulated(name: str) -> tuple[list[np.ndarray], set[str]]:
    """Also gives the files of the modules that it has launched."""
    trace.take()
    results, _ = run(name)
    return results, {launch["module"] for launch in only("launch", trace.take())}


def differing(got: np.ndarray, want: np.ndarray, is_defined: bool) -> np.ndarray:
    """The flat indices at which two arrays of one type and shape disagree."""
    got, want = got.ravel(), want.ravel()
    if not jnp.issubdtype(want.dtype, jnp.inexact):
        return np.flatnonzero(got != want)
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    limits = jnp.finfo(want.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        got, want = got.astype(wide), want.astype(wide)
        same_bits = (got.view(np.uint64) == want.view(np.uint64)).reshape(got.size, -1).all(1)
        agrees = same_bits | (np.isnan(got) & np.isnan(want))
        if not is_defined:
            # A sum that comes out near 0 has the error of the sums around it.
            typical = min(np.median(np.abs(want[np.isfinite(want)])), 1)
            error = min(INEXACT_ERROR * float(limits.eps), 2e-2)
            agrees |= np.isclose(got, want, error, error * typical)
    return np.flatnonzero(~agrees)


def compare(got: list[np.ndarray], want: list[np.ndarray], is_defined: bool) -> str:
    """Describes the first result that disagrees, or gives nothing."""
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"result {index} is {jax.typeof(ours)}, and on the emulator {jax.typeof(theirs)}"
        if (wrong := differing(ours, theirs, is_defined)).size:
            some = wrong[:4]
            return (
                f"{wrong.size} of {ours.size} elements of result {index} ({ours.dtype}) differ: at "
                f"{some} the GPU gives {ours.flat[some]} and the emulator {theirs.flat[some]}"
            )
    return ""


def undefined_instructions() -> re.Pattern[str]:
    major = ctypes.c_int()
    Driver()(
        "cuDeviceGetAttribute", ctypes.byref(major), ATTRIBUTES["Compute capability, major"], 0
    )
    return re.compile(
        r"\.approx|div\.full" + ("" if major.value == IMITATED_CAPABILITY else "|mma")
    )


def check(name: str, ask: Ask, undefined: re.Pattern[str], folder: Path, keep: Path | None) -> str:
    """Gives "same", "close" or "different". What differs is left in a folder under `keep`."""
    want, modules = ask(run_emulated, name)
    is_defined = not any(undefined.search((folder / file).read_text()) for file in modules)
    got, executable = run(name)
    if not compare(got, want, is_defined=True):
        return "same"
    if not (difference := compare(got, want, is_defined)):
        return "close"
    progress(f"{name}: {difference}")
    if keep:
        (own := keep / name.replace("/", "-")).mkdir(parents=True, exist_ok=True)
        executable.save(own / "program.pliant")
        arrays = {"arguments": arguments_of(name), "gpu": got, "emulator": want}
        (own / "arrays.pickle").write_bytes(pickle.dumps(arrays))
        for file in modules:
            shutil.copy(folder / file, own)
    return "different"


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression on names")
    parser.add_argument("--part", type=int, nargs=2, default=(0, 1), metavar=("INDEX", "COUNT"))
    parser.add_argument("--keep", type=Path, help="a folder for the programs that differ")
    options = parser.parse_args()
    index, count = options.part
    names = [name for name in CASES if re.search(options.pattern, name)][index::count]

    verdicts, undefined = Counter[str](), undefined_instructions()
    with tempfile.TemporaryDirectory() as folder, side() as ask:
        ask(start_emulator, Path(folder))
        for name in names:
            progress(name)  # If the process dies, this tells where.
            verdicts[check(name, ask, undefined, Path(folder), options.keep)] += 1
    print(f"Of {len(names)} cases, " + ", ".join(f"{n} are {x}" for x, n in verdicts.items()))
    different = verdicts["different"]
    require({"there should be a case": bool(names), f"{different} should agree": not different})


if __name__ == "__main__":
    main()
