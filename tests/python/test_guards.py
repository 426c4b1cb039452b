"""What Python and JAX ask about sizes while a function is traced."""

import dataclasses
import functools
import math
import re
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, line_after, normal
from jax import lax
from like_jax import SIZES, matches_jax

import pliant

GUARDED = {
    "equal": lambda n: 1 if n == 12 else 2,
    "unequal": lambda n: 1 if n != 12 else 2,
    "ordered": lambda n: 1 if 8 < n <= 20 else 2,
    "member": lambda n: 1 if n in (7, 20) else 2,
    "parity": lambda n: 1 if n % 2 else 2,
    "truth": lambda n: 1 if n - 1 else 2,
    "positive": lambda n: 1 if n > 0 else 2,
    "shapes": lambda n: 1 if (n, 3) == (7, 3) else 2,
    "float": lambda n: 1 if n > 9.5 else 2,
    "min": lambda n: min(n, 11),
    "is_int": lambda n: 1 if isinstance(n, int) else 2,
    "abs": lambda n: abs(n - 11),
    "shifts": lambda n: (n << 2) + (n >> 1),
    "power": lambda n: n**-0.5 + n**2,
    "quotient": lambda n: 1 / n,
    "float_in_64_bits": lambda n: ((n + 1e-9) - n) * 1e9,
    "ceil": lambda n: math.ceil(n / 4),
    "numpy_sqrt": lambda n: np.sqrt(n),
    "numpy_prod": lambda n: np.prod((n, 3)),
}
PINNED = {
    "range": lambda n: sum(range(n)),
    "key": lambda n: {7: 2, 20: 3}.get(n, 1),
    "text": lambda n: len(f"{n}"),
    "math": lambda n: math.isqrt(n + 1),
    "int_of_float": lambda n: int(n * 0.8),
    "numpy": lambda n: np.arange(n).sum(),
    "list": lambda n: len([0] * n),
    "bits": lambda n: n & 3,
    "cached": functools.cache(lambda n: n + 1),
}


@pytest.mark.parametrize("name", GUARDED)
def test_a_question_is_guarded(name):
    assert "pin:" not in matches_jax(lambda x: (x + 1) * GUARDED[name](x.shape[0]))


@pytest.mark.parametrize("name", PINNED)
def test_a_number_is_pinned(name):
    assert "pin:" in matches_jax(lambda x: (x + 1) * PINNED[name](x.shape[0]), sizes=SIZES[:6])


def test_both_versions_are_kept_and_explained():
    line = line_after()
    f = pliant.jit(lambda x: x if x.shape[0] > 15 else -x, shapes="n")
    with counting(traces=2):
        for n in (10, 20, 3, 16, 15, 99):
            assert_same(f(normal(n)), normal(n) if n > 15 else -normal(n))
    assert f"guard: `n <= 15` at {line}, where Python asks: choose with" in pliant.explain(f)
    assert f"trace 2 of 2: the guard `n <= 15` at {line} does not hold" in pliant.explain(f)


def test_only_the_size_that_is_needed_is_pinned():
    line = line_after()
    f = pliant.jit(lambda x: x / len(range(len(x))), shapes="n, m")
    with counting(traces=3):  # The first finds the pin.
        for shape in [(3, 4), (3, 9), (5, 2), (5, 7), (3, 1)]:
            assert_same(f(normal(*shape)), normal(*shape) / shape[0])
    assert f"pin: `n` is pinned at {line}" in pliant.explain(f)
    assert "`lax.fori_loop` for a loop" in pliant.explain(f)


def test_a_pin_holds_only_in_its_branch():
    f = pliant.jit(lambda x: x * sum(range(len(x))) if x.shape[0] < 4 else x, shapes="n")
    f(normal(3))
    with counting(traces=1):
        for n in (5, 6, 7):
            assert_same(f(normal(n)), normal(n))


def test_strict_makes_a_pin_an_error():
    line = line_after()
    f = pliant.jit(lambda x: x / len(range(len(x))), shapes="n", strict=True)
    with pytest.raises(TypeError, match=f"`n` is pinned at {re.escape(line)}"):
        f(normal(3))
    g = pliant.jit(lambda x: x if x.shape[0] > 3 else -x, shapes="n", strict=True)
    for n in (0, 1, 5):
        assert_same(g(normal(n)), normal(n) if n > 3 else -normal(n))


def test_repeated_retracing_warns_once():
    f = pliant.jit(lambda x: x / len(range(len(x))), shapes="n")
    with pytest.warns(UserWarning, match="`n` is pinned") as caught:
        [f(normal(n)) for n in range(2, 25)]
    assert [warning.filename for warning in caught] == [__file__]


def test_sizes_that_happen_to_fit():
    f = pliant.jit(jnp.add, shapes=("n", "m"))
    for n, m in [(3, 3), (1, 4), (4, 1), (5, 5), (1, 1), (0, 1), (1, 7)]:
        assert_same(f(normal(n), normal(m)), normal(n) + normal(m))
    assert "pin:" not in pliant.explain(f)
    with pytest.raises(TypeError, match=r"\(2,\), \(3,\)"):
        f(normal(2), normal(3))


DECIDED_BY_JAX = {
    "squeeze": jnp.squeeze,
    "unstack": jnp.unstack,
    "array_split": lambda x: jnp.array_split(x, 3),
    "resize": lambda x: jnp.resize(x, (x.shape[0] + 1, 2)),
    "linspace": lambda x: jnp.linspace(jnp.zeros(2), 7, x.shape[0], dtype=float, axis=1),
    "linspace_open": lambda x: jnp.linspace(0, 5, x.shape[0], endpoint=False),
    "prod_grad": jax.grad(jnp.prod),
    "first": lambda x: x[:1],
    "update_of_rest": lambda x: x[7:].at[0].set(1),
    "max_of_rest": lambda x: x[1:].max(),
    "reshape": lambda x: x.reshape(3, 4),
    "rfftfreq": lambda x: jnp.fft.rfftfreq(x.shape[0]),
    "equal_ends": lambda x: jnp.array_equal(x[:7], x[-7:]),
    "equal_shapes": lambda x: jnp.array_equal(0 * x, jnp.zeros(12)),
    "irfft_grad": jax.grad(lambda x: jnp.fft.irfft(jnp.fft.rfft(x), x.shape[0]).var()),
}


@pytest.mark.parametrize("name", DECIDED_BY_JAX)
def test_what_jax_decides_by_size(name):
    matches_jax(DECIDED_BY_JAX[name])


def test_a_size_in_the_structure_of_a_result_is_a_number():
    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class Batch:
        values: jax.Array
        count: int = dataclasses.field(metadata={"static": True})

    f = pliant.jit(lambda x: Batch(x, x.shape[0]), shapes="n")
    assert [(type(count), count) for count in (f(normal(n)).count for n in (3, 4))] == [
        (int, 3),
        (int, 4),
    ]


def test_an_error_is_that_of_plain_jax():
    def f(x):
        raise KeyError(x.shape)

    with pytest.raises(KeyError, match=r"\(5,\)") as caught:
        pliant.jit(f, shapes="n")(normal(5))
    assert caught.value.__context__ is None


def test_without_shapes_the_sizes_that_change_become_symbols():
    f = pliant.jit(lambda w, x, y: x @ w + y)
    with counting(traces=2):
        for n in (4, 7, 9, 4, 100, 1):
            args = normal(4, 3), normal(n, 4), normal(n, 3)
            assert_same(f(*args), args[1] @ args[0] + args[2])
    assert "w: f32[4, 3]\n  x: f32[x_0, 4]\n  y: f32[x_0, 3]" in pliant.explain(f)


def test_sizes_stop_sharing_a_symbol_when_they_differ():
    f = pliant.jit(jnp.outer)
    with counting(traces=3):
        for n, m in [(2, 2), (3, 3), (4, 4), (4, 5), (6, 2), (7, 7)]:
            assert_same(f(normal(n), normal(m)), np.outer(normal(n), normal(m)))


def test_an_executable_names_the_guard_that_a_call_breaks():
    program = pliant.jit(lambda x: x if x.shape[0] > 3 else -x, shapes="n").compile(normal(5))
    assert_same(program(normal(9)), normal(9))
    with pytest.raises(ValueError, match="the guard `n > 3`"):
        program(normal(2))


def plain_jax_behaves_as_ever():
    x = jnp.arange(4.0)
    with pytest.raises(jax.errors.NonConcreteBooleanIndexError):
        positives(x)
    with pytest.raises(jax.errors.ConcretizationTypeError):
        jax.jit(jnp.unique)(x)
    with pytest.raises(TypeError):
        jax.jit(jnp.zeros)(3)
    with pytest.raises(ValueError, match="Reverse-mode"):
        jax.grad(lambda x: lax.while_loop(lambda x: x < 9, lambda x: 2 * x, x))(1.0)
    (n,) = jax.export.symbolic_shape("n")
    assert (n == 12, isinstance(n, int), f"{n}") == (False, False, "n")
    with pytest.raises(jax.errors.InconclusiveDimensionOperation):
        _ = n > 3


@jax.jit
def positives(x):
    return x[x > 0]


def test_plain_jax_is_unchanged_afterwards_and_on_other_threads():
    faults = []

    def elsewhere():
        try:
            plain_jax_behaves_as_ever()
        except BaseException as fault:
            faults.append(fault)

    def f(x):
        results = positives(x)
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        return results

    assert_same(pliant.jit(f)(jnp.arange(4.0)), jnp.arange(1.0, 4))
    assert not faults
    plain_jax_behaves_as_ever()


def test_many_static_values_warn_too():
    f = pliant.jit(lambda x, k: x * k, static_argnums=1)
    with pytest.warns(UserWarning, match="traced 10 times.*static `k`"):
        [f(normal(2), k) for k in range(12)]


def test_jax_interning_its_types_leaves_no_guard():
    """Among so many types, JAX's table compares some of `n` with some of `max(n, 1)`."""

    def check(x):
        sizes = x.shape[0], jax.core.max_dim(x.shape[0], 1)
        types = [jax.core.ShapedArray((n, i), x.dtype) for i in range(1000) for n in sizes]
        return x * len(types)

    executable = pliant.jit(check, shapes="n").compile(normal(5))
    assert "the guard" not in pliant.explain(executable)
    assert executable(normal(0)).shape == (0,)


def threefry_bits(x):
    key, algorithm = np.uint32([1, 2, 3, 4]), lax.RandomAlgorithm.RNG_THREE_FRY
    return lax.rng_bit_generator(key, (x.shape[0], 4), np.uint32, algorithm)


def row_sums(x):
    """The newest JAX's error shows the whole shape of what is unstacked, so that has only `n`."""
    return jnp.unstack(x.sum(1))


@pytest.mark.parametrize("fun", [row_sums, threefry_bits], ids=["jax", "compiler"])
def test_an_error_pins_its_own_symbol_and_no_word_of_its_message(fun):
    f = pliant.jit(fun, shapes="n, the")
    assert_same(f(normal(3, 2)), jax.jit(fun)(normal(3, 2)))
    assert "pin: `n` is pinned" in pliant.explain(f)
    with counting(traces=0):
        f(normal(3, 5))


def test_a_constraint_stays_exact_when_a_symbol_becomes_zero():
    f = pliant.jit(jnp.append, shapes=("n", "m"), constraints=("m <= 5*max(n, 1)",))
    assert_same(f(normal(0), normal(5)), normal(5))
    with pytest.raises(ValueError, match="m <= 5"):
        f(normal(0), normal(6))
