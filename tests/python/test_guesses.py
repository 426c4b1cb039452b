"""Python's `if` on sizes that depend on data."""

import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, installed_library
from jax.experimental import checkify

import pliant

pytestmark = pytest.mark.filterwarnings("ignore:.* has been traced")

INPUTS = [np.float32(signs)[:, None] * 2 for signs in itertools.product((1, -1), repeat=3)]


def in_order(x):
    return sum((i * row[row > 0].prod() for i, row in enumerate(x, 1) if row[row > 0].size), 0.0)


def backwards(x):
    """The program checks the guesses in another order than Python made them in."""
    kept = [i * row[row > 0] for i, row in enumerate(x, 1)]
    return sum((row.prod() for row in reversed(kept) if row.size), 0.0)


@pytest.mark.parametrize("fun", [in_order, backwards])
def test_each_restarts_a_call_at_most_once(fun):
    starts = []
    f = pliant.jit(lambda x: fun(jax.pure_callback(lambda x: starts.append(None) or x, x, x)))
    for x in INPUTS * 2:
        starts.clear()
        assert f(x) == fun(x)
        assert len(starts) <= 1 + len(x)
    assert len(f._log) == len(INPUTS)


def test_a_transformation_takes_the_branch_of_its_data():
    def fun(x):
        kept = x[x > 0]
        return {"product": kept.prod()} if kept.size > 1 else {"sum": (x**3).sum()}

    def loss(f):
        return lambda x: sum(f(x).values())

    f = pliant.jit(fun, shapes="n")
    for x in map(jnp.ravel, INPUTS[:4] * 2):
        assert_same(jax.jvp(f, (x,), (x,)), jax.jvp(fun, (x,), (x,)))
        assert_same(jax.vmap(jax.grad(loss(f)))(x[None])[0], jax.grad(loss(fun))(x))


def test_a_call_that_jax_runs_from_a_jaxpr_guesses_again():
    f = pliant.jit(in_order)
    for x in INPUTS[:4]:
        assert checkify.checkify(f, checkify.float_checks)(x)[1] == in_order(x)
        assert jax.checkpoint(f)(x) == in_order(x)


def is_false(x):
    return -x if (x[x > 0].size > 1) is False else x


def is_not_true_later(x):
    is_many = x[x > 0].size > 1
    y = 2 * x
    return -y if is_many is not True else y


def flip(x, is_many):
    return -x if is_many is False else x


def passed(x):
    return flip(x, x[x > 0].size > 1)


def combined_and_passed(x):
    is_some = (x[x > 0].size > 0) & (x[x < 0].size > 0)
    return flip(jnp.where(is_some, x, 2 * x), is_many=is_some)


def returned(x):
    def describe():
        return jnp.abs(x), x[x > 0].size > 1

    return -x if describe()[1] is True else x


def matched_in_a_container(x):
    match {"is_many": x[x > 0].size > 1}:
        case {"is_many": True}:
            return -x
    return x


def of_floats(x):
    return flip(x, x[x > 0].size / x.size > 0.5)


def of_two_comparisons(x):
    return -x if (x[x > 0].size > 1) is (x[x < 0].size > 0) else x


@pytest.mark.parametrize(
    "fun",
    [
        is_false,
        is_not_true_later,
        passed,
        combined_and_passed,
        returned,
        matched_in_a_container,
        of_floats,
        of_two_comparisons,
    ],
)
def test_a_comparison_that_is_tested_by_identity_is_a_guess(fun):
    ours = pliant.jit(fun)
    for x in INPUTS:
        assert_same(ours(x), fun(jnp.asarray(x)))


@jax.tree_util.register_static
class Flipper:
    def apply(self, x, is_many):
        return flip(x, is_many)


@pytest.mark.parametrize(
    ("fun", "argument"),
    [
        (lambda x, given: given(x, x[x > 0].size > 1), flip),
        (lambda x, given: given.apply(x, x[x > 0].size > 1), Flipper()),
    ],
    ids=["function", "method"],
)
def test_so_is_one_that_an_argument_tests(fun, argument):
    ours = pliant.jit(fun)
    for x in INPUTS:
        assert_same(ours(x, argument), passed(jnp.asarray(x)))


def test_another_test_by_identity_makes_no_guess():
    def f(x, is_flipped=False):
        is_many = x[x > 0].size > 1
        y = jax.lax.cond(~is_many | (x[x < 0].size > 2), jnp.sin, jnp.cos, operand=x)
        return flip(jnp.where(is_many, y, -y) if is_flipped is False else y, True)

    ours = pliant.jit(f)
    ours(INPUTS[0])
    assert "guard" not in pliant.explain(ours)


# Each is the source of a library whose `is_off` says whether its argument is `False`.
LIBRARIES = {
    "argument": "def is_off(flag): return flag is False",
    "reversed": "def is_off(flag): return False is [flag][0]",
    "match": """
        def is_off(flag):
            match flag:
                case False:
                    return True
            return False""",
    "attribute": """
        class Switch:
            def __init__(self, flag): self.flag = flag
            def is_off(self): return self.flag is not True
        def is_off(flag): return Switch(flag).is_off()""",
    "global": "OFF = False\ndef is_off(flag): return flag is OFF",
    "variable": "def is_off(flag, off=False): return flag is off",
    "left": "OFF = False\ndef is_off(flag): return OFF is flag",
    "call": "def off(): return False\ndef is_off(flag): return flag is off()",
    "call on the left": "def off(): return False\ndef is_off(flag): return off() is flag",
    "table": "STATES = {'off': False}\ndef is_off(flag): return flag is STATES['off']",
    "operator": "import operator\ndef is_off(flag): return operator.is_(flag, False)",
    "eval": "def is_off(flag): return eval('flag is False', {'flag': flag})",
    "combined": "def test(flag): return flag is False\ndef is_off(flag): return test(flag & flag)",
}


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_comparison_that_a_library_tests_is_a_guess(name, tmp_path, monkeypatch):
    library = installed_library(LIBRARIES[name], tmp_path, monkeypatch)
    ours = pliant.jit(lambda x: -x if library.is_off(x[x > 0].size > 1) else x)
    for x in (INPUTS[0], INPUTS[-1]):
        assert_same(ours(x), passed(jnp.asarray(x)))
    assert sys.getprofile() is None


def test_so_is_one_that_a_library_makes_itself(tmp_path, monkeypatch):
    source = """
        def is_many(x): return x[x > 0].size > 1
        def flip(x): return -x if is_many(x) is False else x"""
    ours = pliant.jit(installed_library(source, tmp_path, monkeypatch).flip)
    for x in (INPUTS[0], INPUTS[-1]):
        assert_same(ours(x), passed(jnp.asarray(x)))


def test_a_test_that_runs_while_no_comparison_is_alive_makes_no_guess():
    def choose(is_many, x):
        return jax.lax.cond(is_many, jnp.sin, jnp.cos, x)

    def f(x):
        y = choose(x[x > 0].size > 1, x)
        y = jax.lax.while_loop(lambda y: y[y < 9].size > 0, lambda y: flip(y, True) + 4, y)
        return flip(y, True), x[x > 0].size > 2

    ours = pliant.jit(f)
    with counting(traces=1):
        for x in INPUTS:
            assert ours(x)[0].min() >= 9
    assert "guard" not in pliant.explain(ours)
    assert sys.getprofile() is None


def test_a_profiler_keeps_its_place():
    def profile(*_):
        pass

    ours = pliant.jit(passed)
    sys.setprofile(profile)
    try:
        assert_same(ours(INPUTS[-1]), -INPUTS[-1])
        assert sys.getprofile() is profile
    finally:
        sys.setprofile(None)


def test_a_comparison_of_floats_is_a_bool_too():
    def f(x):
        share = x[x > 0].size / x.size
        kinds = isinstance(share > 0.5, bool), type(np.sqrt(share) > 0.5) is np.bool_
        return x if share > 0.5 else -x, (share > 0.2) + (share > 0.4), kinds

    ours = pliant.jit(f)
    for x in INPUTS[:4]:
        assert_same(ours(x), jax.tree.map(jnp.asarray, f(jnp.asarray(x))))
