"""How `pliant.jit` takes its arguments, and when it traces."""

import collections
import dataclasses
import functools
import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, normal

import pliant


def test_one_trace_and_one_compile_serve_every_size():
    calls = []

    def fun(w, x):
        calls.append(None)
        return jnp.tanh(x @ w)

    f, w = pliant.jit(fun, shapes=(None, "n, _")), normal(4, 5)
    with counting(traces=1, compiles=1):
        f(w, normal(3, 4))
    with counting(traces=0, compiles=0, kernels_generated=0):
        for n in (1, 2, 17, 1000):
            assert_same(f(w, normal(n, 4)), np.tanh(normal(n, 4) @ w))
    assert len(calls) == 1


def test_a_new_size_does_not_reach_jax(caplog):
    f = pliant.jit(lambda x: (x + 1, x.sum()), shapes=("n",))
    f(normal(3))
    with jax.log_compiles():
        f(normal(4))
    assert not caplog.records


def test_decorator_with_and_without_options():
    @pliant.jit
    def double(x):
        """Doubles."""
        return 2 * x

    @pliant.jit(shapes=("n",), static_argnames="factor")
    def scale(x, *, factor):
        return factor * x

    assert (double.__name__, double.__doc__) == ("double", "Doubles.")
    assert_same(double(normal(3)), scale(normal(3), factor=2))


def test_method():
    class Scaler:
        factor = 3

        @functools.partial(pliant.jit, shapes=(None, "n"), static_argnums=0)
        def apply(self, x):
            return self.factor * x

    assert_same(Scaler().apply(normal(5)), 3 * normal(5))


def test_a_placeholder_is_a_fixed_size():
    f = pliant.jit(lambda x: x.sum(1), shapes=("n, ...",))
    with counting(traces=3):
        for shape in [(2, 3), (5, 3), (5, 4), (7, 4), (2, 3, 2), (9, 3)]:
            assert_same(f(normal(*shape)), normal(*shape).sum(1))


def test_one_spec_applies_to_all_arguments():
    f = pliant.jit(lambda x, y: x - y, shapes="n")
    with counting(traces=1):
        for n in (2, 9):
            assert_same(f(normal(n), normal(n, seed=1)), normal(n) - normal(n, seed=1))


def test_pytrees_and_prefixes_of_specs():
    Pair = collections.namedtuple("Pair", "total rows")

    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class State:
        values: jax.Array
        label: str = dataclasses.field(metadata={"static": True})

    def fun(batch, state):
        rows = batch["xs"][0] * batch["xs"][1] + batch["bias"]
        return {"pair": Pair(rows.sum(), rows), "none": None, "state": State(-state.values, "b")}

    f = pliant.jit(fun, shapes=({"xs": "n, _", "bias": None, "unset": None}, "m"))
    with counting(traces=1):
        for n in (1, 6):
            batch = {"xs": [normal(n, 2), normal(n, 2, seed=1)], "bias": normal(2), "unset": None}
            state = State(normal(n + 2), "a")
            assert_same(f(batch, state), jax.jit(fun)(batch, state))


def test_an_argument_keeps_its_spec_when_given_by_keyword():
    f = pliant.jit(lambda x, y=1.0, *, z=0.0: x * y + z, shapes=("n", "n"))
    with counting(traces=1):
        for n in (2, 5):
            x, y = normal(n), normal(n, seed=1)
            assert_same(f(z=np.float32(2), y=y, x=x), x * y + 2)
    assert_same(f(normal(4)), normal(4))


def test_no_arguments_unused_arguments_and_no_results():
    assert_same(pliant.jit(lambda: jnp.arange(3))(), np.arange(3, dtype=np.int32))
    zeros_like = pliant.jit(lambda unused, x: jnp.zeros_like(x), shapes=("m", "n"))
    assert_same(zeros_like(normal(2), normal(5)), np.zeros(5, np.float32))
    assert pliant.jit(lambda x: None)(normal(2)) is None


def test_results_that_are_arguments_constants_or_repeated():
    table = normal(4)
    f = pliant.jit(lambda x: (x, x, table, 1.5, x.shape[0]), shapes=("n",))
    assert_same(f(normal(3)), (normal(3), normal(3), table, np.float32(1.5), np.int32(3)))


@pytest.mark.parametrize(
    "options",
    [{"static_argnums": 1}, {"static_argnums": (-1,)}, {"static_argnames": ["power"]}],
    ids=str,
)
def test_static_arguments(options):
    f = pliant.jit(lambda x, power: x**power if power > 1 else -x, shapes=("n", None), **options)
    with counting(traces=2):
        for n, power in [(3, 2), (4, 1), (5, 2), (6, 1)]:
            assert_same(f(normal(n), power), normal(n) ** 2 if power > 1 else -normal(n))


def test_static_values_that_are_equal_but_of_other_types():
    f = pliant.jit(lambda k, x: x * k, static_argnums=0)
    assert [f(k, np.int32(2)).dtype for k in (1, 1.0)] == [np.int32, np.float32]


@pytest.mark.parametrize(
    "options",
    [
        {"static_argnums": 2},
        {"static_argnames": "z"},
        {"donate_argnums": 5},
        {"donate_argnames": ("z",)},
        {"static_argnums": 0, "donate_argnums": 0},
        {"donate_argnums": "x"},
    ],
    ids=str,
)
def test_options_are_refused_as_by_jax(options):
    def fun(x, y):
        return x + y

    with pytest.raises((TypeError, ValueError)) as theirs:
        jax.jit(fun, **options)
    with pytest.raises(theirs.type) as ours:
        pliant.jit(fun, **options)
    assert str(ours.value) == str(theirs.value)


@pytest.mark.parametrize(
    "scalar", [True, 3, 2.5, np.float32(2), np.int8(3), np.float64(2)], ids=repr
)
@pytest.mark.parametrize("dtype", [np.int8, jnp.bfloat16])
def test_scalars_promote_as_in_jax(scalar, dtype):
    def fun(x, k):
        return x * k, k

    x = np.arange(4).astype(dtype)
    got, want = pliant.jit(fun, shapes=("n", None))(x, scalar), jax.jit(fun)(x, scalar)
    assert_same(got, want)
    assert [y.weak_type for y in got] == [y.weak_type for y in want]


def test_weak_and_strong_types_are_traced_apart_but_values_are_not():
    f = pliant.jit(lambda k: k * jnp.ones(2, jnp.bfloat16))
    with counting(traces=2):
        dtypes = [f(k).dtype for k in (2.0, np.float32(2), jnp.asarray(3.0), jnp.float32(3), 4.0)]
    assert dtypes == [jnp.bfloat16, np.float32, jnp.bfloat16, np.float32, jnp.bfloat16]


def test_64_bit_types_follow_the_x64_setting():
    f = pliant.jit(lambda x, i, k: (x + k, i + 1, k), shapes=("n", "n", None))
    x, i = normal(5, dtype=np.float64), np.arange(5)
    for _ in range(2):
        assert_same(f(x, i, 0.1), (np.float32(x + 0.1), np.int32(i + 1), np.float32(0.1)))
        with jax.enable_x64(True):
            assert_same(f(x, i + 2**40, 0.1), (x + 0.1, i + 2**40 + 1, np.float64(0.1)))


def test_a_setting_that_changes_the_trace_is_obeyed():
    f = pliant.jit(lambda x, y: x + y)
    f(normal(2, 3), normal(3))
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank_promotion"):
        f(normal(2, 3), normal(3))


def test_random_keys():
    def fun(key, x):
        key, used = jax.random.split(key)
        return key, x + jax.random.uniform(used, x.shape)

    f = pliant.jit(fun, shapes=(None, "n"))
    ours = theirs = jax.random.key(0)
    with counting(traces=1):
        for n in (3, 8):
            (ours, got), (theirs, want) = f(ours, normal(n)), fun(theirs, normal(n))
            assert ours == theirs
            assert_same(got, want)
    raw = jax.random.key_data(ours)
    assert_same(f(raw, normal(3)), fun(raw, normal(3)))


def test_gradient_with_respect_to_integers():
    gradient = jax.grad(lambda x, i: x[i].sum(), argnums=(0, 1), allow_int=True)
    dx, di = pliant.jit(gradient, shapes=("n", "m"))(normal(3), np.array([2, 2]))
    assert_same(dx, np.float32([0, 0, 2]))
    assert (di.dtype, di.shape) == (jax.dtypes.float0, (2,))


def test_a_size_of_zero_is_traced_apart():
    f = pliant.jit(lambda x: (x[:1], x.sum(0)), shapes=("n, m",))
    with counting(traces=3):
        for shape in [(0, 2), (3, 2), (0, 5), (4, 0), (1, 1), (7, 0), (0, 1)]:
            x = normal(*shape)
            assert_same(f(x), (x[:1], x.sum(0)))


def test_a_symbol_can_be_zero_where_no_axis_is():
    f = pliant.jit(lambda x: x[1:][:1], shapes=("n + 1",))
    for size in (4, 1, 2, 1):
        assert_same(f(normal(size)), normal(size)[1:][:1])


@pytest.mark.parametrize(
    ("shapes", "constraints"),
    [
        (("2*m", "m"), ()),
        (("n", "m"), ("n == 2*m",)),
        (("n", "m"), ("n >= 2", "n == 2*m", "m <= 100")),
    ],
)
def test_sizes_that_are_tied_together(shapes, constraints):
    f = pliant.jit(lambda x, y: x.reshape(-1, 2).sum(1) + y, shapes, constraints)
    with counting(traces=1):
        for m in (1, 5):
            x, y = normal(2 * m), normal(m)
            assert_same(f(x, y), x.reshape(-1, 2).sum(1) + y)
    with pytest.raises(ValueError, match="`x"):
        f(normal(7), normal(3))


def test_disable_jit_runs_the_function_as_it_is():
    seen = []
    f = pliant.jit(lambda x: seen.append(x) or x)
    f(1.0)
    with jax.disable_jit():
        f(2.0)
    assert seen[1] == 2.0


def test_compile_shares_its_work_with_calls():
    f = pliant.jit(lambda x, k: x * k, shapes=("n", None), static_argnums=1)
    with counting(traces=1, compiles=1):
        executable = f.compile(jax.ShapeDtypeStruct((3,), np.float32), 2)
        assert_same(executable(normal(8)), f(normal(8), 2))
        assert f.compile(normal(0), 2) is executable


@pytest.mark.parametrize("bits", [128, 256, 512])
def test_compiler_options(bits):
    f = pliant.jit(jnp.exp, shapes=("n",), compiler_options={"vector_bits": bits})
    assert_same(f(normal(37)), np.exp(normal(37)))
    assert str(bits) in pliant.explain(f)


def test_explain_says_why_it_traced_again():
    f = pliant.jit(lambda x, k: jax.tree.leaves(x)[0] * k, ("n, _", None), static_argnums=1)
    assert "has not been traced" in pliant.explain(f)
    f(normal(2, 3), 1)
    f(normal(2, 4), 1)
    f(normal(2, 4), 2)
    with jax.enable_x64(True):
        f(normal(2, 4), 2)
    f([normal(2, 4)], 2)
    f(normal(0, 4), 2)
    report = pliant.explain(f)
    for line in [
        "trace 1 of 6: the first call",
        "trace 2 of 6: `x` is float32[n, 4], not float32[n, 3]",
        "trace 3 of 6: the static `k` is now 2",
        "trace 4 of 6: the setting jax_enable_x64 changed",
        "trace 5 of 6: the arguments nest as",
        "trace 6 of 6: n=0",
        "f32[n, 3]",
    ]:
        assert line in report


def test_a_function_keeps_a_bounded_number_of_traces(monkeypatch):
    monkeypatch.setattr(pliant._dispatch.traces, "_MOST_TRACES", 3)
    f = pliant.jit(lambda x: {len(x): x * len(x)}, shapes="n")
    first = weakref.ref(f.compile(normal(2)))
    with pliant.record_sizes(f) as profile:
        for n in (2, 3, 4, 5, 5, 2, 3, 3):
            assert_same(f(normal(n)), {n: normal(n) * n})
            assert len(f._log) <= 3
    f(normal(3))
    gc.collect()
    assert (first(), profile.calls) == (None, 8)


def test_a_line_is_named_in_any_file():
    path = '/a "b" \\ é {c}.py'
    jitted = pliant.jit(eval(compile("lambda x: x + 1", path, "eval")), shapes=("n",))
    jitted(normal(4))
    assert " é {c}.py:1" in str(pliant.explain(jitted))


@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_shardings_over_one_device_change_nothing(kind):
    mesh = jax.make_mesh((1,), ("x",), (kind,), devices=jax.devices()[:1])
    rows = jax.NamedSharding(mesh, jax.P("x"))
    is_auto = kind == jax.sharding.AxisType.Auto
    place = jax.lax.with_sharding_constraint if is_auto else jax.sharding.reshard

    @functools.partial(jax.shard_map, mesh=mesh, in_specs=rows.spec, out_specs=rows.spec)
    def centre(x):
        return x - jax.lax.pmean(x.mean(), "x")

    f = pliant.jit(lambda x: centre(place(x, rows)), "n", strict=True)
    for x in normal(3), normal(8):
        assert_same(f(x), x - x.mean())
