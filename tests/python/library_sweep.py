"""Runs JAX's library functions and their gradients under `pliant.jit`, against plain JAX.

Prints those that are wrong or do not stay dynamic, and the share that does.
"""

import argparse
import multiprocessing
import re
import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from library_calls import functions

import pliant

ORDINARY = [(7, 5), (10, 6), (13, 17), (12, 12), (20, 9), (6, 8)]
COMPARED = [(7, 5), (12, 12), (1, 1), (0, 3)]
EMPTY = [(0, 5), (7, 0)]
SHAPES = {"v": "n", "w": "n", "i": "n", "j": "n", "u": "m", "t": "n, m, 2", "q": "n, n"}
SHAPES |= dict.fromkeys("abprc", "n, m")
# These have a program for each size. docs/dynamic-shapes.md says why.
PINNED = {"numpy.unstack", "lax.unstack"}
# An Executable of these refuses n = 0, where JAX gives a result of another rank or element type.
OTHER_TYPE_IF_EMPTY = {"numpy.poly", "scipy.signal.stft", "scipy.stats.mode"}

FUNCTIONS = {name: (function, calls) for name, function, calls in functions()}


def make_array(name, n, m):
    rng = np.random.default_rng([ord(name), n, m])
    shape = eval(f"({SHAPES[name]},)", {"n": n, "m": m})
    if name in "ij":
        return rng.integers(5, size=shape, dtype=np.int32)
    if name in "pr":
        return rng.uniform(0.1, 0.9, shape).astype(np.float32)
    x = rng.standard_normal(shape, np.float32)
    if name == "q":
        return x @ x.T / max(n, 1) + np.eye(n, dtype=np.float32)
    return x + 1j * x[::-1] if name == "c" else x


def as_function(function, call):
    """Gives a function of arrays, and their names. The first two have the sizes `n` and `m`."""
    names = ["v", "u", *sorted(set(re.findall(r"\b[a-z]\b", call)) & set(SHAPES) - {"v", "u"})]

    def apply(*arrays):
        known = {"f": function, "jax": jax, "jnp": jnp, "lax": jax.lax, "key": jax.random.key(0)}
        known |= {"n": arrays[0].shape[0], "m": arrays[1].shape[0]}
        return eval(call, known | dict(zip(names, arrays, strict=True)))

    return apply, names


def plain_result(apply, arrays):
    """Gives None where the call has no meaning."""
    try:
        try:
            return jax.tree.leaves(jax.jit(apply)(*arrays))
        except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError):
            return jax.tree.leaves(apply(*map(jnp.asarray, arrays)))
    except Exception:
        return None


def with_gradient(apply):
    def total(*arrays):
        results = jax.tree.leaves(apply(*arrays))
        floats = [x for x in results if jnp.issubdtype(jnp.result_type(x), jnp.inexact)]
        return sum((x.real * (1 + x.real) + x.imag).sum() for x in floats)

    def both(*arrays):
        varied = [place for place, x in enumerate(arrays) if x.dtype.kind != "i"]
        return apply(*arrays), jax.grad(total, varied)(*arrays)

    return both


def choose_call(name):
    function, calls = FUNCTIONS[name]
    for call in calls:
        apply, names = as_function(function, call)
        for candidate in (with_gradient(apply), apply):
            if plain_result(candidate, [make_array(x, *ORDINARY[0]) for x in names]) is not None:
                return candidate, names
    raise AssertionError("plain JAX takes none of its calls")


def compare(results, wanted, sizes):
    for got, want in zip(jax.tree.leaves(results), wanted, strict=True):
        got, want = np.asarray(got), np.asarray(want)
        bound = 1e-3 * np.abs(want[np.isfinite(want)]).max(initial=0.01)
        bound = bound if want.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got, want, 0, bound, err_msg=f"at {sizes}", strict=True)


def check_executable(name, apply, names):
    """Raises if it refuses empty arrays that plain JAX takes, or if a result is wrong."""
    ours = pliant.jit(apply, shapes=[SHAPES[x] for x in names])
    executable = ours.compile(*(make_array(x, *COMPARED[0]) for x in names))
    for sizes in (COMPARED[0], *EMPTY):
        arrays = [make_array(x, *sizes) for x in names]
        if name in OTHER_TYPE_IF_EMPTY and sizes[0] == 0:
            with np.testing.assert_raises_regex(ValueError, "is required by the guard"):
                executable(*arrays)
        elif (wanted := plain_result(apply, arrays)) is not None:
            compare(executable(*arrays), wanted, sizes)


def check(name):
    """Raises if a result is wrong. Gives what keeps the function from being dynamic, if any."""
    apply, names = choose_call(name)
    ours = pliant.jit(apply, shapes=[SHAPES[x] for x in names])
    obstacle = None
    for sizes in dict.fromkeys(ORDINARY + COMPARED):
        arrays = [make_array(x, *sizes) for x in names]
        wanted = plain_result(apply, arrays) if sizes in COMPARED else []
        if wanted is None:
            continue
        results = ours(*arrays)
        if sizes in COMPARED:
            compare(results, wanted, sizes)
        if sizes == ORDINARY[-1]:
            lines = re.findall(r"^(?:trace|pin).*", pliant.explain(ours), re.MULTILINE)
            if len(lines) > 3:
                obstacle = next((line for line in lines if line.startswith("pin")), lines[-1])
    if obstacle is None:
        check_executable(name, apply, names)
    return obstacle


def _try(name):
    warnings.simplefilter("ignore")
    jax.config.update(
        "jax_disable_most_optimizations", True
    )  # XLA's compiles take most of the time.
    try:
        return name, None, check(name)
    except Exception as error:
        return name, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}", None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression on names")
    names = list(filter(re.compile(parser.parse_args().pattern).search, FUNCTIONS))
    wrong, pinned = set(), set()
    with multiprocessing.get_context("spawn").Pool(2, maxtasksperchild=100) as pool:
        for name, fault, obstacle in pool.imap_unordered(_try, names):
            if fault or obstacle:
                (wrong if fault else pinned).add(name)
                print("WRONG" if fault else "PINNED", name, fault or obstacle, flush=True)
    dynamic = len(names) - len(wrong | pinned)
    print(f"right {len(names) - len(wrong)}/{len(names)}, dynamic {dynamic}/{len(names)}")
    return int(bool(wrong) or pinned != PINNED & set(names))


if __name__ == "__main__":
    sys.exit(main())
