"""Each mistake raises an exception that names its cause, and the next call works."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ADD, assert_same, counting, normal

import pliant


def scale(x, y):
    return x * y[:, None]


@pytest.fixture(params=["first call", "later call", "executable"])
def f(request):
    jitted = pliant.jit(scale, shapes=("n, 3", "n"), constraints=("n <= 100",))
    if request.param == "later call":
        jitted(normal(2, 3), normal(2))
    f = jitted.compile(normal(2, 3), normal(2)) if request.param == "executable" else jitted
    yield f
    assert_same(f(normal(4, 3), normal(4)), scale(normal(4, 3), normal(4)))


@contextlib.contextmanager
def raises(kind, *parts):
    """Expects a message of one line with all of `parts` in it."""
    with pytest.raises(kind) as caught:
        yield
    message = str(caught.value)
    assert "\n" not in message
    assert [part for part in parts if part not in message] == [], message


def test_sizes_that_disagree(f):
    with raises(ValueError, "`x: (n, 3)` has n=5 but `y: (n,)` has n=6"), counting(traces=0):
        f(normal(5, 3), normal(6))


def test_a_wrong_fixed_size(f):
    with raises(ValueError, "`x", "3", "4"):
        f(normal(5, 4), normal(5))


@pytest.mark.parametrize("shape", [(), (5,), (5, 3, 1)], ids=str)
def test_a_wrong_rank(f, shape):
    with raises((ValueError, TypeError), "`x"):
        f(normal(*shape), normal(5))


def test_a_broken_constraint(f):
    with raises(ValueError, "n <= 100", "101"), counting(traces=0):
        f(normal(101, 3), normal(101))


def test_a_wrong_count_of_arguments(f):
    with raises(TypeError, "scale"):
        f(normal(2, 3))
    with raises(TypeError, "3"):
        f(normal(2, 3), normal(2), normal(2))


@pytest.mark.parametrize("value", [range(2), object(), np.array(["a", "b"])], ids=type)
def test_something_that_is_not_an_array(f, value):
    with raises(TypeError, "`y`", "expected an array"):
        f(normal(2, 3), value)


def test_an_element_type_that_is_not_supported(f):
    with raises((NotImplementedError, TypeError), "`y`", "datetime64"):
        f(normal(2, 3), np.zeros(2, "datetime64[s]"))


def test_a_deleted_array(f):
    y = jnp.ones(2)
    y.delete()
    with raises(ValueError, "`y`", "deleted"):
        f(normal(2, 3), y)


def test_an_array_without_values(f):
    with raises(TypeError, "`y`", "ShapeDtypeStruct"):
        f(normal(2, 3), jax.ShapeDtypeStruct((2,), np.float32))


def test_zero_breaks_a_constraint_as_any_size_does():
    with raises(ValueError, "n >= 8"):
        pliant.jit(lambda x: x[:8], ("n",), ("n >= 8",))(normal(0))


def test_an_executable_refuses_zero_by_name_where_the_function_does(tmp_path):
    executable = pliant.jit(lambda x: x.max(), shapes=("rows",)).compile(normal(2))
    executable.save(tmp_path / "f.pliant")
    for f in (executable, pliant.load(tmp_path / "f.pliant")):
        with raises(ValueError, "rows >= 1", "test_bad_input.py"):
            f(normal(0))


def test_a_leaf_is_named_by_its_path():
    f = pliant.jit(lambda batch: batch["a"] + batch["b"][0], shapes=("n",))
    with raises(ValueError, "batch['a']", "batch['b'][0]"):
        f({"a": normal(2), "b": [normal(3)]})
    executable = f.compile({"a": normal(2), "b": [normal(2)]})
    with raises(TypeError, "args[0]['c'][0] where it expects args[0]['b'][0]"):
        executable({"a": normal(2), "c": [normal(2)]})


def test_a_module_with_wrong_arguments():
    add = pliant.compile(ADD)
    with raises(TypeError, "takes 2 arrays", "given 1"):
        add(normal(2, 3))
    with raises(TypeError, "keywords", "`y`"):
        add(normal(2, 3), y=normal(2, 3))
    with raises(TypeError, "float32", "int32"):
        add(normal(2, 3), normal(2, 3, dtype=np.int32))
    with raises(ValueError, "arg0_0=2", "arg1_0=5"):
        add(normal(2, 3), normal(5, 3))
    with raises(TypeError, "cannot transform"):
        jax.vmap(add)(normal(4, 2, 3), normal(4, 2, 3))


def test_an_integer_that_does_not_fit():
    f = pliant.jit(lambda k: k + 1)
    for call in (f, f.compile(1), f):
        with raises(ValueError, "`k`", str(2**40), "int32"):
            call(2**40)
        assert call(1) == 2


@pytest.mark.parametrize(
    ("size", "kind", "text"), [(2**16, ValueError, "overflow"), (2**14, MemoryError, "bytes")]
)
def test_a_result_that_is_too_large(size, kind, text):
    f = pliant.jit(lambda x: jnp.broadcast_to(x, x.shape * 4), shapes=("n",))
    with raises(kind, text):
        f(normal(size))
    assert f(normal(2)).shape == (2, 2, 2, 2)


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"shapes": 3}, TypeError, "`shapes`"),
        ({"shapes": ("n", "m")}, TypeError, "one entry for each"),
        ({"shapes": ()}, TypeError, "one entry for each"),
        ({"shapes": (4,)}, TypeError, "for `x` must be a string"),
        ({"shapes": ({"a": "n"},)}, ValueError, "for `x`"),
        ({"shapes": ("n +",)}, ValueError, "'n +'"),
        ({"shapes": ("(n",)}, ValueError, "'(n'"),
        ({"shapes": ("n*n",)}, ValueError, "cannot solve for `n`"),
        ({"shapes": ("n",), "constraints": "n >= 2"}, TypeError, "`constraints`"),
        ({"shapes": ("n",), "constraints": ("n > 2",)}, ValueError, "'n > 2'"),
        ({"shapes": ("n",), "constraints": ("m >= 2",)}, ValueError, "`m`"),
        ({"shapes": ("n",), "constraints": None}, TypeError, "`constraints`"),
        ({"shapes": ("n",), "constraints": ("n == 5",)}, ValueError, "size 5 where n == 5"),
        ({"shapes": ("n, 3",)}, ValueError, "its rank is only 1"),
        ({"static_argnums": 0}, ValueError, "`x` is static, so it must be hashable"),
        ({"compiler_options": {"speed": 11}}, ValueError, "speed"),
        ({"compiler_options": {"isa": "mips"}}, ValueError, "mips"),
    ],
    ids=str,
)
def test_bad_options(options, kind, text):
    with raises(kind, text):
        pliant.jit(lambda x: x, **options)(normal(4))


def test_an_error_in_the_function_reaches_the_caller():
    f = pliant.jit(lambda x: 1 / 0 if x.ndim == 2 else x)
    with pytest.raises(ZeroDivisionError):
        f(normal(2, 2))
    assert_same(f(normal(2)), normal(2))


def test_a_mutable_array_from_outside_is_refused():
    total = jax.new_ref(0.0)
    f = pliant.jit(lambda x: jax.ref.addupdate(total, (), x.sum()), shapes=("n",))
    with raises(NotImplementedError, "mutable array"):
        f(normal(2))


def test_an_unsupported_op_is_named_with_its_line_of_python():
    f = pliant.jit(lambda x: jax.ffi.ffi_call("unheard_of", x)(x))
    with raises(NotImplementedError, "unheard_of", "test_bad_input.py:"):
        f(np.eye(2))


def test_the_line_of_an_op_is_never_in_pliant_itself():
    call = jax.ffi.ffi_call("unheard_of", jax.ShapeDtypeStruct((), np.float32))
    with raises(NotImplementedError, "unheard_of", "test_bad_input.py:"):
        pliant.jit(call, shapes=("n",))(normal(2))


def test_an_unknown_op_is_named_with_its_line():
    with raises((ValueError, NotImplementedError), "stablehlo.frobnicate", ":3"):
        pliant.compile(ADD.replace("stablehlo.add", "stablehlo.frobnicate"))


@pytest.mark.parametrize(
    "source", ["", "module {}", "func.func @main( {", b"\xff\x00\xfe"], ids=repr
)
def test_a_malformed_module(source):
    with raises(ValueError, "<module>"):
        pliant.compile(source)


def test_every_truncation_of_a_module():
    exported = jax.export.export(jax.jit(jnp.sin))(normal(3))
    for whole in (ADD.strip().encode(), bytes(exported.mlir_module_serialized)):
        for length in range(len(whole)):
            # The name of an op that is cut short reads as an unknown op.
            with raises((ValueError, NotImplementedError), "<module>"):
                pliant.compile(whole[:length])


def test_a_source_of_another_kind():
    with raises(ValueError, "serialized Exported", "jax.export.deserialize"):
        pliant.compile(jax.export.export(jax.jit(jnp.sin))(normal(3)).serialize())
    with raises(TypeError, "`source`", "int"):
        pliant.compile(3)
    with raises(TypeError, "pliant.jit", "function"):
        pliant.explain(scale)


def test_files_that_are_missing_or_damaged(tmp_path):
    path = tmp_path / "missing" / "add.pliant"
    add = pliant.compile(ADD)
    for use in (pliant.compile, pliant.load):
        with raises(FileNotFoundError, str(path)):
            use(path)
    with raises(OSError, str(path)):
        add.save(path)
    path = tmp_path / "add.pliant"
    add.save(path)
    with raises(ValueError, str(path), "pliant.load"):
        pliant.compile(path)
    whole = path.read_bytes()
    for damaged in (b"", ADD.encode(), whole[: len(whole) // 2], whole[:-1]):
        path.write_bytes(damaged)
        with raises(ValueError, str(path)):
            pliant.load(path)
