"""What a pinned size costs, and how its line is named."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, installed_library, line_after, normal

import pliant

LIBRARY = """\
import numpy as np
def positions(x):
    return x + np.arange(len(x))
def head(x):
    return x[:4] if len(x) > 4 else x
"""


def with_positions(x):
    return jax.nn.softmax(x + np.sin(np.arange(len(x)), dtype=np.float32)[:, None], 0).var(1).sum()


def kernels_for_later_sizes(jitted, plain):
    with warnings.catch_warnings(action="ignore"):
        for n in (101, 113, 127):
            jitted(normal(n, 8))
        before = pliant.stats()["kernels_generated"]
        with counting(traces=4):
            for n in (150, 163, 190, 241):
                assert_same(jitted(normal(n, 8)), plain(normal(n, 8)), scale=1e-4)
    return pliant.stats()["kernels_generated"] - before


@pytest.mark.parametrize("transform", [lambda f: f, jax.grad], ids=["plain", "grad"])
def test_a_new_value_costs_a_trace_and_no_kernel(transform):
    f = transform(pliant.jit(with_positions, shapes="n, _"))
    assert kernels_for_later_sizes(f, jax.jit(transform(with_positions))) == 0


def test_the_option_gives_each_value_its_own_kernels():
    f = pliant.jit(with_positions, "n, _", compiler_options={"adaptive_kernels": False})
    assert kernels_for_later_sizes(f, jax.jit(with_positions)) >= 4


def test_the_users_line_comes_before_the_librarys(tmp_path, monkeypatch):
    library = installed_library(LIBRARY, tmp_path, monkeypatch)
    own = line_after()
    f = pliant.jit(lambda x: library.positions(x), shapes="n")
    place = f"`n` is pinned at {own}, inside {library.__file__}:3, where Python needs"
    with pytest.warns(UserWarning, match="traced 10 times") as caught:
        [f(normal(n)) for n in range(2, 12)]
    assert place in str(caught[0].message)
    assert place in pliant.explain(f)
    assert "this is a library's code" in pliant.explain(f)


def test_a_librarys_own_function_is_named_from_the_line_that_calls_it(tmp_path, monkeypatch):
    library = installed_library(LIBRARY, tmp_path, monkeypatch)
    f, own = pliant.jit(library.head, shapes="n"), line_after()
    f(normal(9))
    assert f"at {own}, inside {library.__file__}:5, where the library asks" in pliant.explain(f)


def test_a_loop_over_rows_is_told_what_to_write_instead():
    f = pliant.jit(lambda x: sum(row for row in x), shapes="n")
    f(normal(3))
    assert "over an array's rows: use `lax.scan`" in pliant.explain(f)


def test_a_pin_within_jax_has_a_line_too():
    f, own = pliant.jit(jnp.unstack, shapes="n"), line_after()
    f(normal(3))
    assert f"`n` is pinned at {own}" in pliant.explain(f)
