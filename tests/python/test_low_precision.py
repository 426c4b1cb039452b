"""Matmuls and convolutions of bf16, 8-bit and 4-bit numbers: their results, memory and files."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from devices import Device
from helpers import ROOT, assert_same, normal
from jax import lax
from marks import slow, slow_but_every
from quantized import DOT_FORMS, FORMS, integers, to_f32, to_i32

import pliant


@pytest.fixture(scope="module")
def devices(tmp_path_factory):
    return functools.cache(lambda name: Device(name, tmp_path_factory.mktemp(name)))


@pytest.mark.parametrize(("k", "n"), [(576, 192), slow(1571, 77)])
@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_what_jax_gives(name, k, n):
    FORMS[name].check(FORMS[name].jit(), k, n)


@pytest.mark.parametrize(
    "options", [{"extensions": "none"}, {"isa": "avx2"}, slow({"isa": "sse2"})]
)
@pytest.mark.parametrize("name", slow_but_every(2, FORMS))
def test_each_form_is_right_with_fewer_instructions(name, options):
    FORMS[name].check(FORMS[name].jit(**options), 291, 77)


@pytest.mark.parametrize("name", FORMS)
def test_a_row_needs_no_copy_of_the_weights(name):
    [(row, weights)] = FORMS[name].calls(1024, 1024, [1])
    weights = jax.device_put(weights)
    compiled = pliant.jit(FORMS[name].__call__).lower(row, weights).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 0.05 * 1024 * 1024 / 2


@pytest.mark.parametrize("options", [{}, {"extensions": "none"}, {"isa": "avx2"}])
@pytest.mark.parametrize(("left", "right"), [(-128, -128), (255, -128), (127, 255), (255, 255)])
def test_sums_of_bytes_never_saturate_and_wrap_around_as_int32_does(left, right, options):
    k = 140_001
    x, w = (
        np.full(shape, value, np.int8 if value < 128 else np.uint8)
        for shape, value in (((7, k), left), ((k, 17), right))
    )
    product = pliant.jit(lambda x, w: to_i32("mk,kn->mn", x, w), compiler_options=options)
    assert_same(product(x, w), np.full((7, 17), left * right * k).astype(np.int32))


@pytest.mark.parametrize("rows", [1, 20])
def test_an_infinity_in_bf16_stays_in_its_own_results(rows):
    x, w = np.ones((rows, 67), jnp.bfloat16), np.ones((67, 35), jnp.bfloat16)
    x[-1, -1] = w[-1, 2] = np.inf
    want = np.full((rows, 35), 67, np.float32)
    want[-1] = want[:, 2] = np.inf
    assert_same(pliant.jit(to_f32, shapes=("m, k", "k, n"))(x, w), want)


def test_an_int4_argument_is_read_anew_when_it_is_another_array_or_has_changed():
    form = FORMS["int4"]
    [(x, (q, scales))] = form.calls(256, 128, [1])
    jitted, reference = form.jit(), jax.jit(form.__call__)
    for shift in range(4):
        # Each of JAX's arrays is freed before the next is made, which may get its address.
        for codes in (q, jnp.array(q)):
            for _ in range(2):
                assert_same(jitted(x, [codes, scales]), reference(x, [q.copy(), scales]))
        q[...] = np.roll(q, shift + 1, 2)


def test_an_int4_constant_is_saved_in_half_a_byte(tmp_path):
    form = FORMS["int4"]
    [(x, weights)] = form.calls(2048, 1024, [2])
    weights = jax.device_put(weights)
    pliant.jit(lambda x: form(x, weights)).compile(x).save(tmp_path / "f.pliant")
    assert (tmp_path / "f.pliant").stat().st_size < 0.6 * weights[0].size + weights[1].nbytes
    assert_same(pliant.load(tmp_path / "f.pliant")(x), form(x, weights))


@pytest.mark.parametrize("channels", [3, 16])
@pytest.mark.parametrize(("dtype", "sums"), [(np.int8, np.int32), (jnp.bfloat16, np.float32)])
def test_convolutions(dtype, sums, channels):
    def convolve(x, w):
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(
            x, w, (2, 1), "SAME", dimension_numbers=layout, preferred_element_type=sums
        )

    jitted = pliant.jit(convolve, shapes=("b, h, w, _", None))
    w = integers(np.int8, 3, 3, channels, 24).astype(dtype)
    for shape in ((2, 9, 11), (1, 1, 1), (1, 20, 3)):
        x = integers(np.int8, *shape, channels).astype(dtype)
        assert_same(jitted(x, w), convolve(x.astype(sums), w.astype(sums)))


def test_the_gradient_of_attention_in_mixed_precision():
    def loss(w, x):
        q, k, v = jnp.einsum("td,cdhe->chte", x.astype(jnp.bfloat16), w.astype(jnp.bfloat16))
        return (to_f32(to_f32(q, k.mT).astype(jnp.bfloat16), v) ** 2).sum()

    # Small whole numbers make each sum exact, so that it rounds to the same bf16 in any order.
    w = np.sign(normal(3, 12, 2, 16)) * (normal(3, 12, 2, 16, seed=1) > 1)
    jitted = pliant.jit(jax.grad(loss), shapes=(None, "t, 12"))
    for tokens in (37, 2):
        x = np.sign(normal(tokens, 12))
        assert_same(jitted(w, x), jax.grad(loss)(w, x))


def test_a_loop_reads_quantized_weights_without_a_wide_copy():
    def decode(x, q, scales):
        return lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x @ (q * scales)), x)

    arguments = normal(1, 512), integers(np.int8, 512, 512), normal(512) / 2000
    compiled = pliant.jit(decode).lower(*arguments).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 0.05 * arguments[1].nbytes
    assert_same(compiled(*arguments), decode(*arguments))


@pytest.mark.parametrize(
    "function",
    [jnp.sin, jnp.cos, jnp.tan, jnp.cbrt, lax.erf, lax.erfc, jnp.exp, jnp.log, jnp.tanh]
    + [functools.partial(f, 1.5) for f in (jnp.arctan2, jnp.power, jnp.fmod)],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_function_may_make_the_weights_or_work_on_the_sums_of_groups(function, dtype):
    def product(x, q, scales):
        sums = jnp.einsum("mgk,gkn->mgn", x, q.astype(dtype))
        return x[:, 0] @ function(q[0].astype(dtype)), function(sums * scales).sum(1)

    q = integers(np.uint8, 2, 32, 48) % 4 + 1
    arguments = np.ones((9, 2, 32), dtype), q, np.full((2, 48), 2**-7, dtype)
    with jax.enable_x64(True):
        assert_same(pliant.jit(product)(*arguments), product(*arguments), scale=1)


def test_an_unknown_extension_is_refused_by_name():
    with pytest.raises(ValueError, match=r'unknown extension "amx".*avx512_vnni'):
        FORMS["bf16"].jit(extensions="amx")(*FORMS["bf16"].calls(64, 64)[0])


def every_dot_form(activations, weights):
    """What tests/formats/4-low-precision.pliant computes, for weights of 67 by 35."""
    return [
        form(*both) for form, *both in zip(DOT_FORMS.values(), activations, weights, strict=True)
    ]


def every_dot_call(k, n, rows):
    calls = [form.calls(k, n, [rows])[0] for form in DOT_FORMS.values()]
    return [x for x, _ in calls], [weights for _, weights in calls]


def check_file(device, path, k, n):
    calls = [every_dot_call(k, n, rows) for rows in (13, 1, 3)]
    wanted = [jax.jit(every_dot_form)(*call) for call in calls]
    for done, want in zip(device.run(path, calls, wanted[0]), wanted, strict=True):
        assert_same(done.outputs, want)


CPUS = [
    ("host", None),
    ("host", "Haswell"),
    slow("aarch64", "cortex-a53"),
    slow("aarch64", "neoverse-n1"),
    slow("aarch64", "max"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "cpu"), CPUS)
def test_one_file_runs_on_cpus_with_and_without_extensions(devices, name, cpu, tmp_path):
    executable = pliant.jit(every_dot_form, shapes=("m, ...", None))
    target = "aarch64" if name == "aarch64" else "x86-64"
    executable.compile(*every_dot_call(291, 77, 13)).save(tmp_path / "f.pliant", target)
    device = devices(name).emulated(cpu) if cpu else devices(name)
    check_file(device, tmp_path / "f.pliant", 291, 77)


@pytest.mark.parametrize(("name", "cpu"), CPUS)
def test_a_file_of_format_4_still_loads(devices, name, cpu):
    device = devices(name).emulated(cpu) if cpu else devices(name)
    check_file(device, ROOT / "tests/formats/4-low-precision.pliant", 67, 35)


def test_a_loaded_file_uses_the_extensions_that_a_compile_would(tmp_path):
    form = FORMS["uint8 by int8"]
    executable = form.jit().compile(*form.calls(64, 64)[0])
    executable.save(tmp_path / "f.pliant", "x86-64, aarch64")
    loaded = pliant.load(tmp_path / "f.pliant")
    targets = [re.search(r" for .*", pliant.explain(each))[0] for each in (executable, loaded)]
    assert targets[0] == targets[1]
