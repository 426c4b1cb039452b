"""Requests for accuracy, and complex numbers of extreme sizes, on the plugin."""

import complex_extremes
import jax
import numpy as np
import pytest
from accuracy import ONE_ULP, errors
from helpers import assert_same
from jax import lax
from platforms import on_cpu
from quantized import FORMS


def jitted(f, *_):
    return jax.jit(f)


def test_an_accuracy_is_met_or_refused():
    assert max(errors(jitted, ONE_ULP).values()) <= 0.501
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"UNIMPLEMENTED.*cannot be met"):
        errors(jitted, lax.Tolerance(rtol=1e-9), names=["logistic"])


def test_complex_numbers_do_not_overflow_early():
    complex_extremes.check(jax.jit, np.complex64)


def test_complex_infinities_and_nans_give_what_xla_gives():
    complex_extremes.check_special_values(jax.jit, on_cpu)


@pytest.mark.parametrize("name", FORMS)
def test_quantized_products_give_what_xla_gives(name):
    form = FORMS[name]
    for call in form.calls(291, 77):
        assert_same(jax.jit(form.__call__)(*call), on_cpu(jax.jit(form.__call__), *call))
