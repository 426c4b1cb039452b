"""Runs random JAX programs under `pliant.jit` and under XLA, and shrinks those that differ.

Floats hold small whole numbers, so that every order of a sum gives the same result. A program is a
list of steps, each with a seed from which it draws its op and its operands among the values before
it. So any part of the list is a program too. Exits 1 if one differs.

With `--long`, one axis has thousands of elements or more. Three programs in four are then those of
`random_sums.py`, whose floats are fractions.
"""

import argparse
import functools
import os
import random
import sys
import tempfile
import warnings
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from devices import DEVICES, Device
from helpers import usual_xla
from jax import lax
from random_sums import Sum

import pliant

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
# These are only moved, compared and converted. XLA cannot run the floats of 6 bits.
FLOAT8 = ["e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
NARROW = ["int2", "uint2", "int4", "uint4", "float4_e2m1fn", *(f"float8_{x}" for x in FLOAT8)]
TYPES = [*INTEGERS, *FLOATS, *COMPLEX, *NARROW, "bool", *["float32"] * 11, *["int32"] * 4]
SHAPES = ["n", "n, m", "m, n", "n, 3", "m, 16", "n, m, 2", "4, n, m", "n + 1, 2*m"]
SIZES = [1, 2, 3, 5, 8, 9, 17, 33]
LONG_SIZES = [1025, 4099, 16_384, 65_537, 100_003]
OPS = []


def op(function):
    """It takes a source of choices and two arrays of one type and shape, of rank 1 to 4."""
    OPS.append(function)
    return function


def to_type(x, dtype):
    """Through whole numbers from -3 to 3, or from 0 to 6 if the type has no sign."""
    if jnp.issubdtype(dtype, jnp.complexfloating):
        part = jnp.finfo(dtype).dtype
        return lax.complex(to_type(x.real, part), to_type(x.imag, part))
    whole = (x.real if jnp.iscomplexobj(x) else x).astype(jnp.int32) % 7
    if dtype == jnp.bool_:
        return whole > 3
    return (whole if jnp.issubdtype(dtype, jnp.unsignedinteger) else whole - 3).astype(dtype)


def summable(x):
    if x.dtype.name in (*INTEGERS, *COMPLEX, "float64"):
        return x
    return x.astype(jnp.float32)


def ordered(x):
    return x if x.dtype.name in (*INTEGERS, *FLOATS) else to_type(x, jnp.float32)


def indices(x, length):
    """A vector, partly out of range."""
    return (to_type(x, jnp.int32).ravel() * 5 + jnp.arange(x.size, dtype=jnp.int32) % 11)[:length]


@op
def arithmetic(r, x, y):
    x, y = summable(x), summable(y)
    return r.choice([jnp.add, jnp.subtract, jnp.multiply, lambda x, y: x * y - x**2])(x, y)


@op
def rounding(r, x, y):
    x, y = (to_type(z, jnp.dtype(kind)) for kind in [r.choice(FLOATS)] for z in (x, y))
    return r.choice([jnp.floor, jnp.ceil, jnp.round, lax.round, jnp.sign, jnp.abs])(x * y / 4)


TRIGONOMETRIC = [
    f"{a}{name}{h}" for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")
]
FUNCTIONS = [*TRIGONOMETRIC, "exp", "exp2", "expm1", "log", "log1p", "sqrt", "rsqrt", "logistic"]
REAL_FUNCTIONS = ["erf", "erfc", "erf_inv", "lgamma", "digamma", "cbrt", "bessel_i0e"]


@op
def transcendental(r, x, y):
    """In steps of 1/16, none of whose edges is near a value at these few arguments."""
    kind = jnp.dtype(r.choice(["float32", "float32", "float64", *COMPLEX]))
    x, y = to_type(x, kind) * 0.375 + 0.125, to_type(y, kind) * 0.5
    name = r.choice([*FUNCTIONS, "pow", *([] if kind in COMPLEX else [*REAL_FUNCTIONS, "atan2"])])
    z = getattr(lax, name)(*(x, y)[: 2 if name in ("pow", "atan2") else 1])
    return jnp.floor((z.real + z.imag) * 16 + 0.37)


@op
def precision(r, x, y):
    x, y = (to_type(z, jnp.dtype(kind)) for kind in [r.choice(FLOATS[2:])] for z in (x, y))
    if r.random() < 0.5:
        return lax.reduce_precision(x * 37 + y, r.choice([3, 5, 8]), r.choice([1, 3]))
    return lax.is_finite(x / y) ^ (lax.nextafter(x + 4, y + 4) > x + 4)


@op
def random_bits(r, x, y):
    key = jax.random.fold_in(jax.random.key(r.randrange(99)), indices(y, None)[0])
    return jax.random.bits(key, x.shape, r.choice(["uint8", "uint32", "uint64"]))


@op
def bits(r, x, y):
    if x.dtype.name not in INTEGERS:
        x, y = (to_type(z, jnp.dtype(kind)) for kind in [r.choice(INTEGERS)] for z in (x, y))
    shifts = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
    binary = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lax.div, lax.rem, *shifts]
    return r.choice([lax.bitwise_not, lax.population_count, lax.clz, jnp.asarray])(
        r.choice(binary)(x, y)
    )


@op
def choice(r, x, y):
    comparisons = [lax.eq, lax.ne] if jnp.iscomplexobj(x) else [lax.lt, lax.le, lax.ne, lax.ge]
    return lax.select(r.choice(comparisons)(x, y), x[::-1], y)


@op
def extremes(r, x, y):
    return r.choice([lax.min, lax.max, lambda x, y: lax.clamp(y, x, y[::-1])])(
        ordered(x), ordered(y)
    )


@op
def conversion(r, x, _):
    return to_type(x, jnp.dtype(r.choice(TYPES)))


@op
def bitcast(r, x, _):
    x = x if x.dtype.name in INTEGERS else to_type(x, jnp.int32)
    return lax.bitcast_convert_type(x, r.choice(["uint8", "int8", x.dtype]))


@op
def layout(r, x, _):
    order = r.sample(range(x.ndim), x.ndim)
    return r.choice([lambda x: x, jnp.ravel, lambda x: x.reshape(x.shape[0], -1)])(
        x.transpose(order)
    )


@op
def slicing(r, x, _):
    parts = [slice(None), slice(None, None, 2), slice(None, None, -1), slice(-3, None), slice(5)]
    return x[tuple(r.choice(parts) for _ in x.shape)]


@op
def padding(r, x, y):
    widths = [(r.randrange(3), r.randrange(3), r.choice([0, 0, 0, 1])) for _ in x.shape]
    return lax.pad(x, r.choice([y.ravel()[0], jnp.zeros((), x.dtype)]), widths)


@op
def joining(r, x, y):
    return r.choice([jnp.concatenate, jnp.stack])([x, y], r.randrange(x.ndim))


@op
def dynamic_window(r, x, y):
    starts = [indices(y, None)[-1]] + [jnp.int32(0)] * (x.ndim - 1)
    if r.random() < 0.5:
        return lax.dynamic_slice(x, starts, (1, *x.shape[1:]))
    return lax.dynamic_update_slice(x, y[:1], starts)


@op
def gather(r, x, y):
    return jnp.take(x, indices(y, 6), r.randrange(x.ndim), mode=r.choice(["clip", "wrap"]))


@op
def scatter(r, x, y):
    x, y, at = ordered(summable(x)), ordered(summable(y)), indices(y, x.shape[0])
    return getattr(x.at[at], r.choice(["add", "min", "max"]))(y, mode=r.choice(["drop", "clip"]))


@op
def reduction(r, x, _):
    axis = r.randrange(x.ndim)
    kind = r.choice([jnp.sum, jnp.max, jnp.min, jnp.argmax, jnp.any])
    return kind(summable(x) if kind is jnp.sum else ordered(x), axis, keepdims=r.random() < 0.5)


@op
def cumulative(r, x, _):
    kind = r.choice([lax.cumsum, lax.cummax, lax.cummin])
    return kind(ordered(summable(x)), r.randrange(x.ndim), reverse=r.random() < 0.3)


@op
def pooling(r, x, y):
    return pooled(r, to_type(x, jnp.float32), y)


def pooled(r, x, _):
    start, kind = r.choice([(0.0, lax.add), (-np.inf, lax.max)])
    window, strides = ([r.choice([1, 2, most]) for _ in x.shape] for most in (3, 1))
    return lax.reduce_window(x, np.float32(start), kind, window, strides, "SAME")


@op
def sorting(r, x, y):
    if r.random() < 0.3:
        return lax.top_k(to_type(x, jnp.float32), 1)[r.randrange(2)]
    return lax.sort((ordered(x), ordered(y)), r.randrange(x.ndim), num_keys=r.choice([1, 2]))[1]


@op
def product(r, x, y):
    x, y = (summable(z).reshape(z.shape[0], -1) for z in (x, y))
    weights = np.arange(48, dtype=np.int8).reshape(3, 16) % 5
    return r.choice(
        [
            lambda: x @ y[:9].T,
            lambda: x[:, :20].T @ y,
            lambda: jnp.einsum("ij,ij->i", x, y),
            lambda: jnp.stack([x, y, x], -1) @ weights.astype(x.dtype),
        ]
    )()


@op
def convolution(r, x, y):
    return convolved(r, to_type(x, jnp.float32), to_type(y, jnp.float32))


def convolved(r, x, y):
    image = jnp.stack([x, y, x[::-1], y], -1).reshape(1, x.shape[0], -1, 4)
    groups, taps = r.choice([1, 1, 1, 2, 4]), (r.choice([1, 2, 3]), r.choice([1, 3]))
    shape = (*taps, 4 // groups, r.choice([4, 8, 20]))
    weights = np.random.default_rng(r.randrange(99)).integers(-2, 3, shape).astype(np.float32)
    strides, gaps, dilations = ([r.choice([1, 1, 1, 2]) for _ in taps] for _ in range(3))
    padding = [
        (low, (t - 1) * d + r.randrange(2))
        for t, d in zip(taps, dilations, strict=True)
        for low in [r.randrange(3)]
    ]
    names = r.choice(["NHWC", "NHWC", "NCHW"])
    image = image.transpose(["NHWC".index(name) for name in names])
    return lax.conv_general_dilated(
        image, weights, strides, padding, gaps, dilations, (names, "HWIO", names), groups
    )[0]


@op
def circular_convolution(r, x, y):
    x, y = to_type(x, jnp.float64), to_type(y, jnp.float64)
    if r.random() < 0.5:
        return jnp.round(jnp.fft.irfft(jnp.fft.rfft(x) * jnp.fft.rfft(y), x.shape[-1]))
    return jnp.round(jnp.fft.ifftn(jnp.fft.fftn(x) * jnp.fft.fftn(y)).real)


@op
def gradient(r, x, y):
    kind = r.choice([layout, slicing, padding, dynamic_window, gather, product, pooled, convolved])
    x, y, seed = to_type(x, jnp.float32), to_type(y, jnp.float32), r.random()
    z, pull_back = jax.vjp(lambda x: kind(random.Random(seed), x, y), x)
    return pull_back(to_type(z, jnp.float32))[0]


def mixed(r, x, y):
    return to_type(r.choice([arithmetic, bits, choice, extremes, cumulative])(r, x, y), x.dtype)


def repeatable(r):
    """JAX may trace a body more than once."""
    seed = r.random()
    return lambda x, y: mixed(random.Random(seed), x, y)


@op
def branch(r, x, y):
    return lax.switch(indices(y, None)[0] % 4, [repeatable(r), repeatable(r), lambda x, _: x], x, y)


@op
def loop(r, x, y):
    step, count = repeatable(r), r.choice([3, indices(y, None)[0] % 4])
    return lax.fori_loop(0, count, lambda _, pair: (step(*pair), pair[0]), (x, y))[r.randrange(2)]


@op
def scan(r, x, y):
    step, x, y = repeatable(r), x[..., None], y[..., None]
    return lax.scan(lambda state, row: (step(state, row),) * 2, y[0], x, reverse=r.random() < 0.3)[
        1
    ][..., 0]


def grown(x, mask):
    """The reference is NumPy: XLA compiles no such loop, and aborts on joining arrays of int2."""
    is_traced = isinstance(x, jax.core.Tracer)
    join = jnp.concatenate if is_traced else np.concatenate
    with jax.disable_jit(not is_traced):
        return lax.fori_loop(0, mask.sum() % 4, lambda _, y: join([y[-2:], y]), x)


def selection(r, x):
    """Its size depends on data."""
    mask = to_type(x, jnp.int32) > r.randrange(-3, 4)
    return r.choice(
        [
            lambda: x[mask],
            lambda: grown(x, mask),
            lambda: jnp.nonzero(mask)[-1],
            lambda: jnp.unique(to_type(x, jnp.int32)),
            lambda: summable(x)[mask.reshape(mask.shape[0], -1)[:, 0]].sum(0),
        ]
    )()


@dataclass(frozen=True)
class Program:
    seed: int
    steps: tuple[int, ...]
    selects: bool
    is_long: bool = False

    def __call__(self, *arguments, log=None):
        values = list(arguments)
        for seed in self.steps:
            r = random.Random(seed)
            kind, x, y = r.choice(OPS), r.choice(values[-3:]), r.choice(values)
            # By chance, since sizes that are symbols and those that are numbers must choose alike.
            y = y.ravel()[0] if r.random() < 0.3 else x[::-1] if r.random() < 0.5 else x[..., :1]
            y = jnp.broadcast_to(y if y.dtype == x.dtype else to_type(y, x.dtype), x.shape)
            z = kind(r, x, y)
            z = z.reshape(z.shape[0], -1) if z.ndim > 3 else jnp.atleast_1d(z)
            values.append(to_type(z, z.dtype) if jnp.issubdtype(z.dtype, jnp.inexact) else z)
            if log:  # The text of a type would pin its sizes.
                log(f"{kind.__name__} ({seed}): {jax.typeof(x)} -> {jax.typeof(values[-1])}")
        return values[-1], values[len(values) // 2]

    def finish(self, results):
        return (
            (*results, selection(random.Random(self.seed), results[0])) if self.selects else results
        )


def draw(seed, is_long=False):
    r = random.Random(seed)
    steps = tuple(r.getrandbits(32) for _ in range(r.choice([1, 2, 3, 4, 6])))
    return Program(seed, steps[:2] if is_long else steps, r.random() < 0.15, is_long)


def inputs(program):
    """The shapes, and the arguments of a call in either order of axes."""
    r, rng = random.Random(~program.seed), np.random.default_rng(program.seed)
    shapes, sizes = r.choices(SHAPES, k=r.choice([1, 2])), {name: r.choice(SIZES) for name in "nm"}
    if program.is_long:
        sizes = {"n": r.choice(LONG_SIZES), "m": r.choice(SIZES[:4])}
    arrays = []
    for shape in shapes:
        dtype, dims = jnp.dtype(r.choice(TYPES)), eval(f"({shape},)", {}, sizes)
        low, high = (-(2**62), 2**62) if dtype.name in INTEGERS and r.random() < 0.5 else (0, 4)
        arrays.append(rng.integers(low, high, dims).astype(dtype, order=r.choice("CCF")))
    return shapes, arrays


@functools.cache
def instruction_sets():
    order = ["sse2", "avx2", "avx512"]
    best = pliant.explain(pliant.jit(jnp.negative).compile(1.0)).split("for ")[1].split()[0]
    return order[: order.index(best) + 1] if best in order else [best]


def run_on(device, jitted, arrays, like):
    jitted.compile(*arrays).save(path := device.folder / "random.pliant", device.name)
    return device.run(path, [arrays], like)[0].outputs


def options_from(r):
    if os.environ.get("PLIANT_DEVICE") == "cuda":
        return {}  # An instruction set would choose the CPU.
    return {"isa": r.choice(instruction_sets()), "vector_bits": r.choice([128, 256, 512])}


def difference(program, device):
    """None if there is none."""
    r, (shapes, arrays) = random.Random(program.seed), inputs(program)
    options = options_from(r)
    donated = (0,) if r.random() < 0.3 else ()
    want = program.finish(usual_xla(program, xla_backend_optimization_level=0)(*arrays))
    ours = pliant.jit(
        lambda *xs: program.finish(program(*xs)),
        tuple(shapes),
        strict=True,
        donate_argnums=donated,
        compiler_options=options,
    )
    try:
        if device:
            got = run_on(device, ours, arrays, want)
        else:
            got = ours(jnp.array(arrays[0]) if donated else arrays[0], *arrays[1:])
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    for a, b in zip(got, want, strict=True):
        if (a.dtype, a.shape) != (b.dtype, b.shape) or not np.array_equal(a, b, equal_nan=True):
            return f"with {options}, Pliant gives\n{a!r}\nbut XLA\n{b!r}"
    return None


def shrink(program, device):
    fewer = [
        replace(program, steps=program.steps[:i] + program.steps[i + 1 :])
        for i in range(len(program.steps))
    ]
    fewer += [replace(program, selects=False)] if program.selects else []
    smaller = next((other for other in fewer if difference(other, device)), None)
    return program if smaller is None else shrink(smaller, device)


def excess_error(program, device):
    """For a `Sum`. None if Pliant is about as exact as XLA."""
    x, options = program.argument(), options_from(random.Random(program.seed))
    want = usual_xla(program)(x)
    ours = pliant.jit(
        program, program.shape if program.is_symbolic else None, compiler_options=options
    )
    got = run_on(device, ours, [x], [want])[0] if device else ours(x)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), program
    error, theirs = program.errors(x, got, want)
    if error <= 4 * theirs + 8:
        return None
    return f"seed {program.seed}: {program}, {options}: {error:.1f} eps, and XLA {theirs:.1f}"


def check(seed, device=None, is_long=False):
    """Gives a report, or None. With a device, Pliant's program is saved and runs there."""
    with jax.enable_x64(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some donated buffers")
        if is_long and seed % 4 != 0:
            return excess_error(Sum(seed), device)
        if difference(program := draw(seed, is_long), device) is None:
            return None
        program, lines = shrink(program, device), []
        jax.eval_shape(functools.partial(program, log=lines.append), *inputs(program)[1])
        return "\n".join(
            [f"seed {seed}: {inputs(program)[0]}, {program}", *lines, difference(program, device)]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--long", action="store_true", help="gives each program a long axis")
    parser.add_argument("--device", choices=DEVICES, help="runs saved programs there")
    arguments, failures, folder = parser.parse_args(), 0, tempfile.TemporaryDirectory()
    device = arguments.device and Device(arguments.device, folder.name)
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        if report := check(seed, device, arguments.long):
            failures += 1
            print(report, end="\n\n", flush=True)
        if seed % 100 == 0:
            jax.clear_caches()
    print(f"{arguments.count - failures} of {arguments.count} programs match XLA")
    if launches := pliant.stats()["gpu_launches"]:
        print(f"They launched {launches} kernels on the GPU")
    sys.exit(1 if failures else 0)
