"""`len`, `round` and the functions of `math` keep a size symbolic, and give what Python gives."""

import math
import pickle
import random
import threading
import warnings
from math import sqrt

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, installed_library, normal
from like_jax import matches_jax

import pliant


def of_size(expression):
    """A function of an array without elements, so that any size is cheap."""
    function = eval(f"lambda n: {expression}")
    return function, pliant.jit(lambda x: function(len(x)), shapes="n, _")


def agree(expression, sizes):
    """Gives the number of programs that the sizes need."""
    function, jitted = of_size(expression)
    with warnings.catch_warnings(action="ignore"), jax.enable_x64(True):
        for n in sizes:
            got, wanted = jitted(np.empty((n, 0))), function(n)
            assert got.item() == pytest.approx(wanted, rel=1e-15, abs=0), (expression, n)
            assert got.dtype == jnp.result_type(wanted)
    return len(jitted._log)


@pytest.mark.parametrize(
    "expression",
    [
        *(f"math.{name}(n)" for name in ("sqrt", "log", "log2", "log10", "log1p", "cbrt")),
        *(f"math.{name}(n)" for name in ("sin", "tanh", "atan", "asinh", "acosh", "degrees")),
        *(
            f"math.{name}(1 / n)"
            for name in ("asin", "acos", "atanh", "sinh", "cosh", "erf", "erfc")
        ),
        "math.hypot(n, 3) + math.atan2(2, n) + math.radians(n) + math.lgamma(n + 1)",
        "sqrt(2 / n) + math.exp(-n / 1000) + math.fabs(3 - n)",
        "math.log(n, 3) * math.pow(n, 0.25)",
        "math.comb(n, 2) + math.perm(n, 3) + math.prod([n, 2])",
        "math.isfinite(n / 3) + math.isnan(math.sqrt(n))",
        "0.5 * n * np.log(2 * np.pi) + np.float64(2) / n",
        "round(n) + round(n, -1) + round(n / 2) + round(n / 7) + round(0.5 * n)",
        "math.floor(0.8 * n) + math.ceil(n / 3 + 1) + math.trunc(n / 5)",
        "math.sqrt(n) > 0",
    ],
)
def test_one_trace_serves_all_sizes(expression):
    assert agree(expression, [*range(2, 130), 1000, 4096, 100_001]) == 1


@pytest.mark.parametrize(
    "expression", ["n / 100 == 1", "1.0 * (n / 100) == 1", "math.log(n) > 4", "bool(n / 2 - 50)"]
)
def test_a_comparison_of_floats_is_a_guard(expression):
    assert agree(expression, [*range(2, 130), 1000, 100_001]) <= 3


@pytest.mark.parametrize(
    "expression", ["math.ceil(math.log2(n))", "int(np.log2(n))", "round(math.log(n))"]
)
def test_a_rounded_logarithm_is_a_guard(expression):
    assert agree(expression, range(2, 129)) <= 7


@pytest.mark.parametrize("asks", ["g is math.exp", "g is exp", "kept[0] is math.exp", "h is len"])
def test_is_sees_the_real_function(asks):
    names = {"math": math, "exp": math.exp, "kept": [math.exp]}
    f = eval(f"lambda x, g, h: exp(len(x)) * ({asks})", names)
    assert_same(pliant.jit(f)(normal(2), math.exp, len), np.float32(math.exp(2)))


def test_an_object_keeps_the_real_function():
    kept = []
    pliant.jit(lambda x: kept.append(math.sqrt) or x / math.sqrt(len(x)), "n", strict=True)(
        normal(2)
    )
    assert kept[0] is math.sqrt


def test_rounding_follows_pythons_floats_where_they_miss_the_ratio():
    assert math.floor(0.7 * 90) == 62
    assert agree("math.floor(0.7 * n)", range(81, 100)) == 2


@pytest.mark.parametrize("seed", range(6))
def test_random_ratios_round_and_compare_as_floats_do(seed):
    rng = random.Random(seed)
    terms = "{f} * n ; n / {k} ; n / {k} + {j} ; {f} * n - {j} ; {k} / n ; (n - {k}) / {j}"
    uses = "round({}) ; math.floor({}) ; math.ceil({}) ; math.trunc({}) ; {} >= {j} ; {} == {j}"
    for use in uses.split(" ; "):
        numbers = {"f": rng.randrange(1, 40) / 20, "k": rng.randint(1, 9), "j": rng.randint(1, 9)}
        term = rng.choice(terms.split(" ; ")).format(**numbers)
        agree(use.format(term, **numbers), rng.sample(range(1, 120), 25))


@pytest.mark.parametrize("use", ["math.log(n - 7)", "math.sqrt(9 - n)", "math.exp(30 * n) > 1"])
def test_pythons_errors_stay(use):
    function, _ = of_size(use)
    matches_jax(lambda x: function(len(x)))


def test_they_stay_symbolic_in_a_library(tmp_path, monkeypatch):
    source = """
        import math
        from math import log as logarithm
        def normalise(x):
            assert len(x) == len(x + 1)
            return x / math.sqrt(len(x)) + logarithm(x.size)"""
    library = installed_library(source, tmp_path, monkeypatch)
    f = pliant.jit(library.normalise, shapes="n", strict=True)
    with counting(traces=1):
        for n in (3, 8, 50):
            assert_same(f(normal(n)), jax.jit(library.normalise)(normal(n)))
    assert library.logarithm is math.log
    assert "len" not in vars(library)


def test_another_thread_sees_what_python_gives():
    seen = []

    def look():
        seen.extend([len([1, 2]), len(np.ones(3)), math.sqrt(4), sqrt(9)])
        seen.append(pickle.loads(pickle.dumps(sqrt))(16))
        with pytest.raises(TypeError, match="has no len"):
            len(3)
        seen.append("raised")

    def f(x):
        (thread := threading.Thread(target=look)).start()
        thread.join()
        return x * len(x)

    pliant.jit(f, shapes="n", strict=True)(normal(3))
    assert seen == [2, 3, 2, 3, 4, "raised"]
    assert list(map(type, seen[:4])) == [int, int, float, float]
