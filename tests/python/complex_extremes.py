"""Complex functions near and beyond the ends of their types' ranges, for both front doors."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def square(z):
    return (z.real - z.imag) * (z.real + z.imag) + 2j * z.real * z.imag


# For each name: the function, and how to compute it in `long double`, whose range is far wider.
FUNCTIONS = {
    "square": (jnp.square, square),
    "own_product": (lambda z: z * z, square),
    "integer_power": (lambda z: z**2, square),
    "float_power": (lambda z: z**2.0, square),
    "root_by_power": (lambda z: z**0.5, np.sqrt),
    "reciprocal": (jnp.reciprocal, np.reciprocal),
    "quotient": (lambda z: z / z[::-1, None], lambda z: z / z[::-1, None]),
    "sign": (jnp.sign, lambda z: z / abs(z)),
    "rsqrt": (lax.rsqrt, lambda z: 1 / np.sqrt(z)),
    **{
        name: (getattr(jnp, name), getattr(np, name))
        for name in ("abs", "sqrt", "log", "exp", "tanh")
    },
}


def extremes(dtype):
    info = np.finfo(dtype)
    most, least = float(info.max), float(info.tiny)
    sizes = [1.5 * least, 40 * least, least**0.5 / 8, 0.3, 1.7, np.log(most) + 0.2]
    sizes += [most**0.5 * 1.1, most**0.5 * 1.15, most / 40, most * 0.6, most * 0.99]
    parts = np.array([0, *sizes, *np.negative(sizes)], info.dtype)
    return (parts[:, None] + 1j * parts).ravel()


def check(jit, dtype):
    """Each part is near the exact one, in the magnitude, and is infinite only if that is."""
    z, info = extremes(dtype), np.finfo(dtype)
    with jax.enable_x64():
        results = jit(lambda z: {name: f(z) for name, (f, _) in FUNCTIONS.items()})(z)
    for name, (_, reference) in FUNCTIONS.items():
        with np.errstate(all="ignore"):
            exact = reference(z.astype(np.clongdouble))
            allowed = 200 * info.eps * abs(exact) + 4 * info.tiny
            for part in (np.real, np.imag):
                got, rounded = part(np.asarray(results[name])), part(exact).astype(info.dtype)
                is_near = np.isfinite(rounded) & (abs(got - part(exact)) <= allowed)
                is_wrong = np.isfinite(exact) & (got != rounded) & ~is_near
                assert not is_wrong.any(), (name, got[is_wrong][:3], rounded[is_wrong][:3])


def check_special_values(jit, on_xla):
    """Infinities and NaNs give what they give under XLA, which differs from C and NumPy."""
    parts = [-np.inf, -100, 0, 1, np.inf, np.nan]
    z = np.array([complex(re, im) for re in parts for im in parts], np.complex64)
    z = z[~np.isfinite(z)]

    def functions(z):
        names = "abs sqrt exp expm1 exp2 log log1p sin cos tan sinh cosh tanh"
        return {name: getattr(jnp, name)(z) for name in names.split()}

    results, expected = jit(functions)(z), on_xla(functions, z)
    # Here the `exp` of later versions of XLA gives C's results, where that of JAX 0.10.2 gives NaN.
    is_disputed = np.isinf(z.real) & ~np.isfinite(z.imag)
    for name in ("exp", "exp2", "sinh", "cosh"):
        expected[name] = np.where(is_disputed, complex(np.nan, np.nan), expected[name])
    for name, result in results.items():
        for part in (np.real, np.imag):
            got, wanted = part(np.asarray(result)), part(np.asarray(expected[name]))
            np.testing.assert_allclose(got, wanted, 1e-6, err_msg=name)
