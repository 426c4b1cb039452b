"""JAX's matmuls and convolutions on the GPU: their precision, their gradients and their kernels."""

import os
import re
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ROOT
from jax import lax
from marks import slow_but_every
from quantized import FORMS

import pliant


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def tiles(function, *arguments, shapes):
    """The types for which the program has the tiled kernel."""
    report = pliant.explain(pliant.jit(function, shapes=shapes).compile(*arguments))
    return set(re.findall(r"product \w+ tiles (\w+)", report))


def convolve(x, w, layout=("NHWC", "HWIO", "NHWC"), **options):
    return lax.conv_general_dilated(x, w, (2, 1), "SAME", dimension_numbers=layout, **options)


@pytest.mark.parametrize(
    ("precision", "types"),
    [
        (None, {"f32", "tf32"}),
        ("high", {"f32", "tf32"}),
        ("highest", {"f32"}),
        ("F32_F32_F32", {"f32"}),
        ("TF32_TF32_F32_X3", {"f32"}),
        ("TF32_TF32_F32", {"tf32"}),
    ],
)
def test_a_matmul_has_the_kernels_that_its_precision_allows(precision, types):
    def product(a, b):
        return jnp.matmul(a, b, precision=precision)

    assert tiles(product, normal(20, 30), normal(30, 40), shapes=("n, k", "k, m")) == types


@pytest.mark.parametrize(("precision", "types"), [(None, {"f32", "tf32"}), ("highest", {"f32"})])
def test_rewrites_keep_the_precision(precision, types):
    def in_a_scan(w, xs):
        def step(h, x):
            return jnp.tanh(jnp.matmul(h + x, w, precision=precision)), None

        return lax.scan(step, xs[0], xs)[0].sum()

    def of_a_table(table, rows, w):
        return jnp.matmul(table[rows], w, precision=precision)

    def image(x, w):
        return convolve(x, w, precision=precision)

    scan = normal(32, 32), normal(5, 2, 32)
    table = normal(9, 32), np.arange(40) % 9, normal(32, 32)
    images = normal(1, 6, 6, 8), normal(3, 3, 8, 16)
    assert tiles(jax.grad(in_a_scan), *scan, shapes=("k, k", "t, _, k")) == types
    assert tiles(of_a_table, *table, shapes=("v, _", "n", None)) == types
    assert tiles(image, *images, shapes=("b, h, w, _", None)) == types


@pytest.mark.parametrize("result", [jnp.bfloat16, jnp.float32])
def test_halves_reach_the_tensor_cores_in_one_launch(result, take_counters):
    def product(a, b):
        return jnp.matmul(a, b.T, preferred_element_type=result)

    def image(x, w):
        return convolve(x, w, preferred_element_type=result)

    for function, shapes in (product, [(20, 48), (30, 48)]), (image, [(2, 9, 7, 8), (3, 3, 8, 16)]):
        arguments = [np.round(2 * normal(*shape)).astype(jnp.bfloat16) for shape in shapes]
        actual = np.asarray(pliant.jit(function)(*arguments))
        assert take_counters().launches == 1
        np.testing.assert_array_equal(actual, jax.jit(function)(*arguments), strict=True)


@pytest.mark.parametrize(
    ("layout", "x", "w"),
    [
        (("NHWC", "HWIO", "NHWC"), (2, 9, 7, 8), (3, 3, 8, 16)),
        (("NCHW", "OIHW", "NCHW"), (2, 8, 9, 7), (16, 8, 3, 3)),
    ],
)
def test_the_gradients_of_a_convolution_match_xla(layout, x, w):
    gradients = jax.grad(lambda x, w: jnp.square(convolve(x, w, layout)).sum(), (0, 1))
    arguments = np.round(normal(*x)), np.round(normal(*w))
    actual = pliant.jit(gradients)(*arguments)
    jax.tree.map(np.testing.assert_array_equal, actual, jax.jit(gradients)(*arguments))


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.toolkit
def test_ptxas_assembles_each_prebuilt_kernel_without_spills(architecture):
    (ptxas,) = ROOT.glob(".venv/lib/python*/site-packages/nvidia/cu13/bin/ptxas")
    modules = list((ROOT / "build" / "src" / "compiler").glob("*.ptx"))
    assert modules
    strict = "--warn-on-spills", "--warn-on-local-memory-usage", "--warning-as-error"
    for module in modules:
        command = [ptxas, *strict, f"--gpu-name={architecture}", module, "-o", os.devnull]
        subprocess.run(command, check=True)


@pytest.mark.parametrize("name", slow_but_every(3, FORMS))
def test_quantized_products_are_right(name):
    FORMS[name].check(FORMS[name].jit(), 67, 35)
