"""What code that was written for `jax.jit` does with a jitted function."""

import copy
import dataclasses
import enum
import functools
import gc
import inspect
import operator
import pickle
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, normal, run_python
from jax.experimental import checkify

import pliant


def affine(w, x, scale=2):
    """Multiplies."""
    return {"y": scale * (x @ w), "rows": x.sum(1)}


@pliant.jit(shapes="n")
def decorated(x):
    return -x


W = normal(3, 4)


@pytest.mark.parametrize("shapes", [None, (None, "n, _", None)])
def test_the_stages_show_the_sizes_of_their_arguments(shapes):
    ours, theirs = pliant.jit(affine, shapes, static_argnums=2), jax.jit(affine, static_argnums=2)
    for n in (5, 7, 2):
        args = W, jax.ShapeDtypeStruct((n, 3), np.float32), 3
        assert ours.eval_shape(*args) == theirs.eval_shape(*args)
        traced, lowered = ours.trace(*args), ours.lower(*args)
        assert isinstance(traced, jax.stages.Traced)
        assert isinstance(lowered, jax.stages.Lowered)
        assert str(traced.jaxpr) == str(theirs.trace(*args).jaxpr)
        assert traced.out_info["y"].shape == lowered.out_info["y"].shape == (n, 4)
        assert f"tensor<{n}x3xf32>" in lowered.as_text()
        assert lowered.cost_analysis()["flops"] == theirs.lower(*args).cost_analysis()["flops"]


def test_what_is_compiled_ahead_runs_on_pliant_at_every_size(tmp_path):
    f = pliant.jit(affine, (None, "n, _", None), static_argnums=2)
    compiled = f.lower(W, normal(5, 3), 3).compile()
    with counting(traces=0, compiles=0):
        for n in (5, 9):
            assert_same(compiled(W, normal(n, 3)), affine(W, normal(n, 3), 3))
            assert_same(f(W, normal(n, 3), 3), affine(W, normal(n, 3), 3))
    assert compiled.as_text() == pliant.explain(compiled)
    assert compiled.out_info["y"].shape == (5, 4)
    assert compiled.output_shardings["y"] == compiled(W, normal(5, 3))["y"].sharding
    compiled.save(tmp_path / "f.pliant")
    assert_same(pliant.load(tmp_path / "f.pliant")(W, normal(2, 3)), affine(W, normal(2, 3), 3))


def test_costs_are_those_of_the_lowered_sizes():
    compiled = (
        pliant.jit(jnp.matmul, ("n, _", None)).lower(normal(50, 64), normal(64, 32)).compile()
    )
    assert compiled.cost_analysis()["flops"] == 2 * 50 * 64 * 32
    memory = compiled.memory_analysis()
    assert memory.argument_size_in_bytes == 4 * (50 * 64 + 64 * 32)
    assert memory.output_size_in_bytes == 4 * 50 * 32


def test_the_stages_take_sizes_that_depend_on_data():
    f, x = pliant.jit(lambda x: (x[x > 0], x[x > 0].sum()), "n"), np.float32([1, -2, 3])
    assert [result.shape for result in f.eval_shape(x)] == [(-1,), ()]
    compiled = f.lower(x).compile()
    assert compiled(x)[0].tolist() == [1, 3]
    assert compiled.memory_analysis().output_size_in_bytes is None


def test_compile_takes_further_options():
    lowered = pliant.jit(jnp.sin).lower(normal(1000))
    with pytest.raises(MemoryError, match="device_memory_size is 100"):
        lowered.compile({"device_memory_size": 100})
    assert_same(lowered.compile()(normal(1000)), np.sin(normal(1000)))


@pytest.mark.parametrize("options", [None, {"optimization_level": "O0"}], ids=str)
@pytest.mark.parametrize("shapes", [None, "n"])
def test_what_is_compiled_is_what_was_lowered(shapes, options):
    with jax.enable_x64(True):
        wide = pliant.jit(lambda x: x / 3, shapes).lower(np.ones(2))
    lowered = [pliant.jit(lambda x: k * x, shapes).lower(np.ones(2)) for k in (1, 2)]  # noqa: B023
    with counting(traces=0):
        assert [each.compile(options)(np.ones(2))[0] for each in lowered] == [1, 2]
        assert wide.compile(options)(np.ones(2)).tolist() == [1 / 3] * 2


def test_a_compiled_function_names_a_static_leaf_that_differs():
    compiled = pliant.jit(lambda x, how: getattr(x, how)()).lower(normal(3), "max").compile()
    assert compiled(normal(3), "max") == normal(3).max()
    with pytest.raises(TypeError, match=r"args\[1\].* static leaf must be the example's"):
        compiled(normal(3), "min")


def test_a_stage_does_not_keep_its_arguments():
    x = jnp.ones(3)
    lowered, alive = pliant.jit(jnp.sin).lower(x), weakref.ref(x)
    del x
    assert alive() is None
    assert lowered.compile()(np.zeros(3)).tolist() == [0, 0, 0]


def test_a_lowering_within_a_transformation_is_not_left_to_xla():
    f, lowered = pliant.jit(jnp.sin), []
    jax.eval_shape(lambda x: lowered.append(f.lower(x)), normal(3))
    assert "stablehlo.sine" in lowered[0].as_text()
    with pytest.raises(NotImplementedError, match="lower it at the top level"):
        lowered[0].compile()


def test_eval_shape_shares_the_trace_and_works_within_others():
    f = pliant.jit(lambda x: (jnp.tile(x, 2), 1.5), "n")
    f(normal(3))
    with counting(traces=0):
        doubled, number = f.eval_shape(normal(8))
    assert (doubled.shape, number.weak_type) == ((16,), True)
    for outer in jax.jit, functools.partial(pliant.jit, shapes="m"):
        assert outer(lambda x: jnp.ones(f.eval_shape(x)[0].shape))(normal(5)).shape == (10,)


def test_eval_shape_leaves_a_flax_module_as_it_is():
    from flax import nnx

    norm = nnx.BatchNorm(3, rngs=nnx.Rngs(0))
    assert pliant.jit(lambda norm, x: norm(x)).eval_shape(norm, normal(5, 3)).shape == (5, 3)
    assert norm.mean[...].tolist() == [0, 0, 0]


@pytest.mark.parametrize("shape", ["5, 3", "n, 3"])
def test_jax_exports_a_function(shape):
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float32)
    exported = jax.export.export(pliant.jit(affine, (None, "n, _")))(W, x)
    assert_same(exported.call(W, normal(5, 3)), affine(W, normal(5, 3)))


def test_clear_cache_reaches_every_wrapper_of_the_function():
    factor = 2

    def scale(x):
        return factor * x

    first, second, x = pliant.jit(scale), pliant.jit(scale), jnp.ones(2)
    assert [first(x)[0], second(x)[0], second(x)[0], first._cache_size()] == [2, 2, 2, 1]
    factor = 3
    first.clear_cache()
    assert [second(x)[0], first(x)[0]] == [3, 3]


@dataclasses.dataclass(frozen=True)
class Frozen:
    factors: list

    def __call__(self, x):
        return self.factors[0] * x


class Changing:
    def __init__(self, factors):
        self.factors = factors

    __call__ = Frozen.__call__


def test_wrapping_a_function_again_shares_its_traces():
    frozen = Frozen([2])
    for fun in jnp.sin, jnp.negative, jax.nn.relu, functools.partial(jnp.add, 2), frozen:
        with counting(traces=2):
            for n in range(2, 6):
                assert_same(pliant.jit(fun)(normal(n)), fun(normal(n)))


def test_each_mention_of_a_method_is_a_new_function_as_under_jax():
    @dataclasses.dataclass(frozen=True)
    class Layer:
        def apply(self, x):
            return factor * x

    layer, factor = Layer(), 2
    assert pliant.jit(layer.apply)(1) == 2
    factor = 3
    assert pliant.jit(layer.apply)(1) == 3


def test_an_attribute_that_is_no_field_tells_two_objects_apart():
    @dataclasses.dataclass(frozen=True)
    class Scale:
        given: dataclasses.InitVar[int]

        def __post_init__(self, given):
            object.__setattr__(self, "factor", given)

        def __call__(self, x):
            return self.factor * x

    f = pliant.jit(lambda scale, x: scale(x))
    assert [f(Scale(2), 1), f(Scale(3), 1)] == [2, 3]


def test_a_callable_that_is_compared_by_value_is_freed():
    class Slotted:
        __slots__ = ("__weakref__",)
        __hash__, __call__ = lambda self: 0, lambda self, x: x

    fun = Slotted()
    pliant.jit(fun)(1)
    alive = weakref.ref(fun)
    del fun
    gc.collect()
    assert alive() is None


def test_other_settings_have_other_traces():
    settings = [{}, {"shapes": "n"}, {"strict": True}, {"compiler_options": {"vector_bits": 128}}]
    with counting(traces=4):
        for options in 2 * settings:
            pliant.jit(jnp.sin, **options)(normal(3))


@pytest.mark.parametrize("kind", [Frozen, Changing])
@pytest.mark.parametrize("wrap", [lambda x: x, operator.attrgetter("__call__"), jax.vmap])
def test_a_new_wrapper_sees_what_has_changed_in_an_object(kind, wrap):
    factors = [2]
    fun, x = wrap(kind(factors)), np.ones(1)
    assert pliant.jit(fun)(x) == 2
    factors[0] = 3
    assert pliant.jit(fun)(x) == 3


@pytest.mark.parametrize("use", [lambda f: f, jax.jit, jax.grad])
def test_the_traces_go_with_their_function(use):
    def make():
        weights = normal(3)
        return lambda x: (x * weights).sum()

    fun = make()
    use(pliant.jit(fun))(normal(3))
    gone = weakref.ref(fun), weakref.ref(pliant.jit(fun)._traces)
    assert gone[1]() is not None
    del fun
    gc.collect()
    assert [each() for each in gone] == [None, None]


def test_a_wrong_guess_is_mended_after_the_function_is_dropped():
    def outer(x):
        return pliant.jit(lambda x: x.sum() if x[x > 0].size > 1 else -x.sum())(x)

    for x, wanted in ([1, 2], 3), ([1, -2], 1):
        assert checkify.checkify(outer)(np.float32(x))[1] == wanted


def test_the_function_keeps_its_attributes():
    def fun(x):
        return x

    fun.units, fun._note, fun.lower = "m", 3, "a clash"
    f = pliant.jit(fun)
    assert (f.units, f._note, f.__wrapped__) == ("m", 3, fun)
    assert callable(f.lower)
    f = pliant.jit(affine)
    assert (f.__name__, f.__doc__, f.__module__) == ("affine", "Multiplies.", __name__)
    assert inspect.signature(f) == inspect.signature(affine)


def through_a_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, through_a_pickle])
def test_a_copy_has_the_same_settings(duplicate):
    f = pliant.jit(affine, (None, "n, _"), ["n <= 9"], static_argnames=iter(["scale"]))
    f.label = "mine"
    other = duplicate(f)
    assert other.label == "mine"
    assert_same(other(W, normal(5, 3), scale=3), affine(W, normal(5, 3), 3))
    with pytest.raises(ValueError, match="n <= 9"):
        other(W, normal(10, 3))
    assert duplicate(decorated) is decorated


def test_a_deep_copy_of_an_object_has_its_own_jitted_method():
    original = Changing([2])
    original.jitted = pliant.jit(original.__call__)
    assert original.jitted(1) == 2
    other = copy.deepcopy(original)
    other.factors[0] = 3
    assert other.jitted(1) == 3


def test_keywords_that_name_no_place_change_nothing():
    options = {"in_shardings": (None,), "out_shardings": None, "device": None, "backend": None}
    y = pliant.jit(jnp.sin, keep_unused=True, inline=True, **options)(normal(3))
    assert_same(y, np.sin(normal(3)))
    assert not y.committed


@pytest.mark.parametrize("keyword", ["in_shardings", "out_shardings", "device"])
def test_results_go_to_the_one_device_that_is_named(keyword):
    device = jax.devices()[1]
    place = device if keyword == "device" else jax.sharding.make_single_device_sharding(device)
    pliant.jit(jnp.sin)(x := jnp.ones(3))
    f = pliant.jit(jnp.sin, **{keyword: place})
    for y in f(x), f(x), f.lower(x).compile()(x), copy.copy(f)(x):
        assert (y.devices(), y.committed) == ({device}, True)
        assert_same(y, jnp.sin(x))


def test_each_result_may_have_its_own_sharding():
    mesh = jax.make_mesh((1,), "i", axis_types=(jax.sharding.AxisType.Auto,))
    rows = jax.NamedSharding(mesh, jax.P("i"))
    results = pliant.jit(affine, out_shardings={"y": rows, "rows": None})(W, normal(5, 3))
    assert results["y"].sharding == rows
    assert_same(results, affine(W, normal(5, 3)))


@pytest.mark.parametrize("keyword", ["in_shardings", "out_shardings"])
def test_several_devices_are_refused_with_the_way_to_the_plugin(keyword):
    mesh = jax.make_mesh((2,), "i", axis_types=(jax.sharding.AxisType.Auto,))
    message = f"{keyword} names 2 devices.*JAX_PLATFORMS=pliant"
    with pytest.raises(NotImplementedError, match=message):
        pliant.jit(jnp.sin, **{keyword: jax.NamedSharding(mesh, jax.P("i"))})
    f = pliant.jit(jnp.sin, **{keyword: jax.P("i")})
    with jax.set_mesh(mesh), pytest.raises(NotImplementedError, match=message):
        f(normal(4))
    with pytest.raises(TypeError, match=f"`{keyword}` takes shardings or None, not str"):
        pliant.jit(jnp.sin, **{keyword: "rows"})


class Mode(enum.Enum):
    SUM, MAX = "sum", "max"


class Level(enum.IntEnum):
    LOW = 1


def test_strings_and_enums_are_static():
    def reduce(x, how):
        name = how["name"]
        return getattr(x, name.value if isinstance(name, Mode) else name)(), name

    f, x = pliant.jit(reduce, ("n", None)), np.float32([1, 5, 2])
    with counting(traces=4):
        for name, wanted in 2 * [("sum", 8), ("min", 1), (Mode.SUM, 8), (Mode.MAX, 5)]:
            assert f(x, {"name": name}) == (wanted, name)
    assert jax.grad(lambda x: f(x, {"name": "max"})[0])(x).tolist() == [0, 1, 0]


def test_an_integer_enum_is_not_taken_for_the_number_before_it():
    f = pliant.jit(lambda level: 10 if level is Level.LOW else level)
    assert [f(1), f(Level.LOW), f(1), f(Level.LOW)] == [1, 10, 1, 10]


def test_a_transfer_guard_does_not_see_the_results():
    f, x = pliant.jit(jnp.sin), jnp.ones(3)
    f(x)
    with jax.transfer_guard("disallow"):
        y = f(x)
    assert_same(y, jnp.sin(x))


def test_jaxs_persistent_cache_hits_around_a_call(tmp_path):
    def entries_after(function):
        script = f"""
            import jax, pliant
            inner = pliant.jit(jax.numpy.{function})
            print(jax.jit(lambda x: inner(x) + 1)(0.0))
        """
        settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        printed = run_python(script, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0", **settings)
        return float(printed), len([*tmp_path.glob("*cache")])

    assert [entries_after(name) for name in ("sin", "sin", "cos")] == [(1, 1), (1, 1), (2, 2)]


def test_functions_that_are_wrapped_as_python_exits_keep_apart():
    script = """
        import atexit
        atexit.register(lambda: print(*(pliant.jit(lambda x: k * x)(1) for k in range(6))))
        import pliant
        pliant.jit(lambda x: x)(1)
    """
    assert run_python(script) == "0 1 2 3 4 5\n"


def test_a_callable_without_a_signature():
    class Opaque:
        __signature__ = "none that inspect takes"

        def __call__(self, x):
            return -x

    f = pliant.jit(Opaque(), donate_argnums=0)
    assert [f(jnp.ones(())), copy.copy(f)(jnp.ones(()))] == [-1, -1]
