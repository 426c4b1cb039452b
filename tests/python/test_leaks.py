"""The ways in which Python could tell a symbol from a number, other than by computing with it."""

import abc
import builtins
import contextlib
import copy
import functools
import importlib.util
import io
import json
import numbers
import pickle
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same, counting, installed_library, line_after, normal
from like_jax import matches_jax

import pliant
from pliant._jax.tracing.guards import comparisons

SIZES = [5, 4, 3, 6]


def spec(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def kind_of(value):
    match value:
        case bool():
            return 0
        case int():
            return 1
        case float():
            return 2
    return 3


@functools.cache
def rank_of(struct):
    return struct.ndim


def printed(value):
    print(value, file=(text := io.StringIO()))
    return text.getvalue()


def redirected(value):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        print(value)
    return text.getvalue()


def by_exec(source, n, **namespace):
    exec(source, namespace)
    return namespace["check"](n)


IS_INT = "def check(n): return type(n) is int"

WITHOUT_A_PIN = {
    "isinstance": lambda x: isinstance(x.size**-0.5, float) + 2 * isinstance(x.size, numbers.Real),
    "numpy_instance": lambda x: isinstance(np.prod(x.shape), np.int64),
    "isscalar": lambda x: np.isscalar(1 / x.size) + np.ndim(x.size),
    "match": lambda x: kind_of(x.size) + 4 * kind_of(x.size / 2),
    "type": lambda x: (type(x.size) is int) + 2 * (type(np.sqrt(x.size)) is np.float64),
    "mapped_type": lambda x: set(map(type, x.shape)) == {int},
    "type_by_exec": eval("lambda x: type(x.shape[0]) is int", {}),
    "type_in_a_copy_of_globals": eval("lambda x: type(x.shape[0]) is int", dict(globals())),
    "type_in_exec": lambda x: by_exec(IS_INT, x.size),
    "type_in_exec_with_builtins": lambda x: by_exec(IS_INT, x.size, __builtins__=builtins),
    "type_in_nested_exec": lambda x: by_exec(
        f"exec({IS_INT!r}, g := {{}}); globals().update(g)", x.size
    ),
    "type_in_eval": lambda x: eval("type(n) is int", {"n": x.size}) + eval("type(x.size) is int"),
    "alias_of_type": lambda x, kind_of=type: kind_of(x.size) is int,
    "type_of_builtins": lambda x: builtins.type(x.size) is int,
    "attributes": lambda x: hasattr(x.size, "dtype") + 2 * hasattr(x.size, "astype"),
    "avals": lambda x: jax.typeof(x) == jax.typeof(jnp.zeros(3)),
    "unequal_avals": lambda x: jax.typeof(x) != jax.typeof(jnp.zeros(3)),
    "specs": lambda x: spec(x) == spec(np.ones(3, "f")),
    "cached_spec": lambda x: rank_of(spec(x)) + rank_of(jax.typeof(x)),
    "copy": lambda x: copy.deepcopy(x.shape)[0] + copy.copy(x.size),
}
PINNED = {
    "asarray": lambda x: np.asarray(x.shape).dtype.kind == "i",
    "shape_as_text": lambda x: f"{x.shape}" == "(3,)",
    "percent": lambda x: "%s" % (x.size,) == "3",  # noqa: UP031
    "float_as_text": lambda x: repr(x.size / 2) == "1.5",
    "aval_as_text": lambda x: str(jax.typeof(x)) == "float32[3]",
    "spec_as_text": lambda x: "(3,)" in repr(spec(x)),
    "tracer_as_text": lambda x: "[3]" in repr(x),
    "printed_to_a_file": lambda x: printed(x.shape) == "(3,)\n",
    "redirected": lambda x: redirected(x.shape) == "(3,)\n",
    "json": lambda x: json.dumps(x.shape) == "[3]",
    "pickle": lambda x: pickle.loads(pickle.dumps(x.size)),
    "aval_as_key": lambda x: {jax.typeof(jnp.zeros(3)): 2}.get(jax.typeof(x), 1),
    "spec_as_key": lambda x: spec(x) in {spec(np.ones(3, "f"))},
    "method": lambda x: x.size.bit_count() + x.size.numerator,
}


@pytest.mark.parametrize("name", WITHOUT_A_PIN)
def test_python_gets_the_numbers_answer(name):
    assert "pin:" not in matches_jax(WITHOUT_A_PIN[name], sizes=SIZES)


@pytest.mark.parametrize("name", PINNED)
def test_python_gets_the_number(name):
    assert "pin:" in matches_jax(PINNED[name], sizes=SIZES)


# Each is the source of a library whose `check` says whether its argument is an `int`.
LIBRARIES = {
    "eval": "def check(n): return eval('type(n) is int', {'n': n})",
    "exec": f"def check(n): exec({IS_INT!r}, space := {{}}); return space['check'](n)",
    "exec_of_builtins": f"""
        import builtins
        def check(n):
            builtins.exec(compile({IS_INT!r}, "made", "exec"), space := {{}})
            return space["check"](n)""",
    "sandbox": """
        ALLOWED = {"type": type, "int": int}
        def check(n): return eval("type(n) is int", {"__builtins__": ALLOWED}, {"n": n})""",
    "sandbox_with_globals": """
        ALLOWED = {"type": type, "int": int, "__builtins__": {}}
        def check(n): return eval("type(n) is int", ALLOWED, {"n": n})""",
    "made_on_import": f"exec({IS_INT!r}, space := {{}}); check = space['check']",
    "made_on_first_use": f"""
        MADE = {{}}
        def check(n):
            if not MADE:
                exec({IS_INT!r}, MADE)
            return MADE["check"](n)""",
    "made_and_cached": f"""
        import functools
        @functools.cache
        def make():
            exec({IS_INT!r}, space := {{}})
            return space["check"]
        def check(n): return make()(n)""",
    "made_as_a_method": f"""
        exec({IS_INT!r}, space := {{}})
        class Checker:
            run = staticmethod(space.pop("check"))
        def check(n): return Checker.run(n)""",
    "global_alias": "kind_of = type\ndef check(n): return kind_of(n) is int",
    "imported": "from builtins import type\ndef check(n): return type(n) is int",
    "default": "def check(n, type=type): return type(n) is int",
    "keyword_default": "def check(n, *, type=type): return type(n) is int",
    "closure": "check = (lambda kind_of: lambda n: kind_of(n) is int)(type)",
    "table": "KNOWN = {'kind': type}\ndef check(n): return KNOWN['kind'](n) is int",
    "attribute_of_a_class": """
        class Rules:
            kind_of = type
        def check(n): return Rules.kind_of(n) is int""",
    "attribute": """
        class Rules:
            def __init__(self): self.kind_of = type
        RULES = Rules()
        def check(n): return RULES.kind_of(n) is int""",
    "builtins": "def check(n): import builtins; return builtins.type(n) is int",
}


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library_gets_the_type_of_the_number(name, tmp_path, monkeypatch):
    library = installed_library(LIBRARIES[name], tmp_path, monkeypatch)
    assert "pin:" not in matches_jax(lambda x: library.check(x.size), sizes=SIZES[:2])
    assert pliant.jit(lambda x: library.check(x[x > 0].size))(normal(3))


def test_a_trace_takes_its_shadows_back():
    alias, before = type, dict(vars(builtins))

    def f(x, first=type, *, second=type):
        return [kind_of(x.size) is int for kind_of in (alias, first, second)]

    assert all(pliant.jit(f, "n", strict=True)(normal(3)))
    assert all(x is type for x in (alias, *f.__defaults__, *f.__kwdefaults__.values()))
    assert vars(builtins) == before
    assert type(builtins) is types.ModuleType


def test_printing_a_shape_pins_nothing(capsys):
    pliant.jit(lambda x: print("shapes", x.shape, x[x > 0].shape), "n", strict=True)(normal(3))
    assert capsys.readouterr().out == "shapes (n,) ($1,)\n"


def test_type_does_all_else_that_the_built_in_does():
    def f(x):
        real = int.__class__

        class Meta(type):
            pass

        made = type("Made", (), {})
        assert (Meta.__bases__, made.__module__) == ((real,), __name__)
        assert type(int) is type
        assert type(abc.ABC) is abc.ABCMeta
        assert type[int] == real[int]
        assert isinstance(int, type)
        assert issubclass(Meta, type)
        assert not isinstance(3, type)
        return x

    pliant.jit(f, "n", strict=True)(normal(3))
    assert not {"type", "print"} & globals().keys()


def test_exec_does_all_else_that_the_built_in_does():
    def f(x):
        seen = []
        exec("seen.append(x.ndim)")
        exec("y = 1", defined := {})
        assert (seen, defined.keys()) == ([1], {"__builtins__", "y"})
        exec("from __future__ import annotations\nexec('z: Undefined = 2')", defined)
        assert defined["__annotations__"] == {"z": "Undefined"}
        with pytest.raises(NameError):
            exec("type(1)", {"__builtins__": {}})
        return x

    pliant.jit(f, "n", strict=True)(normal(3))
    assert isinstance(exec, types.BuiltinFunctionType)


FAILING = {
    "product": lambda x: x @ jnp.ones(3),
    "shapes": lambda x: len(jnp.broadcast_shapes(x.shape, (3,))),
    "nested": lambda x: jax.vmap(lambda y: y @ jnp.ones(3))(x[None])[0],
    "reshape": lambda x: x.reshape(3, 1).sum(),
    "numpy": lambda x: np.log(x.size),
    "needs_a_constant": lambda x: jax.scipy.linalg.hilbert(x.size).sum(),
    "division": lambda x: 1 / (x.size - 3),
}


@pytest.mark.parametrize("name", FAILING)
def test_an_error_that_is_caught(name):
    def f(x):
        with contextlib.suppress(Exception):
            return FAILING[name](x)
        return -1.0

    matches_jax(f, sizes=SIZES)


def test_a_caught_error_is_explained_and_a_mere_try_is_free():
    line = line_after(4)

    def f(x, y):
        try:
            return x @ y
        except TypeError:
            return 0.0

    ours = pliant.jit(f, ("n", "m"))
    ours(normal(3), normal(4))
    assert f"is pinned at {line}, where an error is caught" in pliant.explain(ours)
    with jax.checking_leaks():
        pliant.jit(f, "n", strict=True)(normal(3), normal(3))


def test_a_caught_error_about_a_size_from_data():
    def f(x):
        try:
            return x[x > 0] @ jnp.ones(2)
        except TypeError:
            return jnp.float32(-1)

    ours = pliant.jit(f, "n")
    for x in ([1, 2, 3], [1, 2, -3], [1, -2, -3]):
        assert_same(ours(np.float32(x)), f(jnp.float32(x)))


@pytest.mark.parametrize("use", [lambda y: range(y.size), jnp.unstack], ids=["own", "jax"])
def test_the_refusal_of_a_size_from_data_is_not_lost_to_a_handler(use):
    def f(x):
        try:
            return use(x[x > 0])
        except Exception:
            return 0

    with pytest.raises(TypeError, match="depends on data"):
        pliant.jit(f)(np.ones(3))


@pytest.mark.parametrize("use", ["range(len(y))", "jax.numpy.unstack(y)"])
def test_nor_is_it_lost_to_a_handler_in_a_library(use, tmp_path, monkeypatch):
    source = f"""
        import jax
        def measure(y):
            try:
                return {use}
            except Exception:
                return 0"""
    library = installed_library(source, tmp_path, monkeypatch)
    with pytest.raises(TypeError, match="depends on data"):
        pliant.jit(lambda x: library.measure(x[x > 0]))(np.ones(3))


def test_a_size_from_data_may_be_a_static_argument_of_jax():
    f = pliant.jit(lambda x: jax.scipy.linalg.hilbert(x[x > 0].size))
    for x in ([1, 2, 3], [1, -2, 3]):
        assert_same(f(np.float32(x)), jax.scipy.linalg.hilbert(sum(value > 0 for value in x)))


class Opaque:
    """Its text does not show what it holds."""

    def __init__(self, length):
        self.length = length


def test_a_size_in_the_static_data_of_a_result_is_a_number():
    class Padded(Opaque):
        pass

    jax.tree_util.register_pytree_node(
        Padded, lambda node: ((), Opaque(node.length)), lambda data, _: Padded(data.length)
    )
    f = pliant.jit(lambda x: Padded(x.shape[0] / 2), "n")
    assert [(type(x), x) for x in (f(normal(n)).length for n in (3, 4))] == [
        (float, 1.5),
        (float, 2),
    ]


LAST = {}


def remember(x):
    LAST["spec"] = spec(x)


def test_a_size_that_is_kept_is_that_of_the_latest_trace():
    class Model:
        def __call__(self, x):
            self.shape = x.shape

    model, log, box = Model(), [], types.SimpleNamespace()
    keepers = {
        model: lambda: model.shape[0],
        remember: lambda: LAST["spec"].shape[0],
        lambda x: log.append(x.size): lambda: log[-1],
        lambda x: setattr(box, "half", x.size / 2): lambda: int(2 * box.half),
    }
    for keep, read in keepers.items():
        f = pliant.jit(keep, "n")
        for n in SIZES:
            f(normal(n))
            assert (type(read()), read()) == (int, n)
        assert f"is pinned at {__file__}:" in pliant.explain(f)


def test_what_an_abandoned_trace_has_kept_acts_as_its_number():
    seen = []

    def f(x):
        seen.append(x.size)
        return x * seen[0] + jnp.zeros(seen[0]).sum() + (x.size > seen[0])

    ours = pliant.jit(f, "n")
    assert_same(ours(normal(3)), 3 * normal(3))
    assert_same(ours(normal(5)), 3 * normal(5) + 1)
    assert (f"{seen[0]}", seen[0] + 1, {3: True}[seen[0]]) == ("3", 4, True)


def test_a_callback_that_holds_a_size_has_that_of_its_call():
    def f(x):
        n = x.shape[0]
        return jax.pure_callback(lambda y: y * np.float32(n), x, x)

    assert "where a callback holds the size" in matches_jax(f, sizes=SIZES)


def test_a_size_that_is_kept_unseen_is_refused_when_it_is_used():
    pliant.jit(lambda x: setattr(json, "kept", x.size), "n", strict=True)(normal(3))
    with pytest.raises(TypeError, match="`n` is used after the trace"):
        vars(json).pop("kept") + 1


def test_a_fault_in_a_hook_is_no_pin(monkeypatch):
    monkeypatch.setattr(comparisons, "_settle", lambda: None)
    with pytest.raises(TypeError, match="positional argument") as caught, counting(traces=1):
        pliant.jit(lambda x: x if x.size > 3 else -x, "n")(normal(5))
    assert "began in Pliant's own code" in caught.value.__notes__[-1]


def test_type_in_a_module_that_the_trace_imports(tmp_path, monkeypatch):
    (tmp_path / "imported_in_a_trace.py").write_text("def is_int(n): return type(n) is int")
    monkeypatch.syspath_prepend(tmp_path)

    def f(x):
        import imported_in_a_trace

        return imported_in_a_trace.is_int(x.size)

    assert pliant.jit(f, "n", strict=True)(normal(3))
    assert "type" not in vars(sys.modules.pop("imported_in_a_trace"))


def test_type_in_a_file_that_the_trace_loads(tmp_path):
    (tmp_path / "loaded.py").write_text(f"kept = type\n{IS_INT}")
    found = importlib.util.spec_from_file_location("loaded", tmp_path / "loaded.py")
    module = importlib.util.module_from_spec(found)

    def f(x):
        found.loader.exec_module(module)
        return module.check(x.size)

    assert pliant.jit(f, "n", strict=True)(normal(3))
    assert module.kept is type
