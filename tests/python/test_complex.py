import complex_extremes
import jax
import numpy as np
import pytest

import pliant


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_nothing_overflows_or_underflows_early(dtype):
    complex_extremes.check(pliant.jit, dtype)


def test_infinities_and_nans_give_what_xla_gives():
    complex_extremes.check_special_values(pliant.jit, lambda f, z: jax.jit(f)(z))
