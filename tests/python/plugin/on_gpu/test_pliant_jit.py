"""`pliant.jit` with the arrays of the `pliant` platform."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gpu import bridge_checks
from helpers import counting
from marks import slow_but_every

import pliant


@pytest.mark.parametrize("name", slow_but_every(4, bridge_checks.CHECKS))
def test_the_bridge(name):
    bridge_checks.use_small_sizes()
    bridge_checks.CHECKS[name]()


def test_arrays_stay_on_the_gpu(take_counters):
    double, x = pliant.jit(lambda x: 2 * x, shapes="n"), jnp.ones(100)
    exported = jax.export.export(jax.jit(jnp.negative))(
        jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    )

    def work():
        return double(exported.call(double(x) + 1))

    work().block_until_ready()
    take_counters()
    with counting(gpu_launches=4):
        y = work()
    assert take_counters().waits == 0
    np.testing.assert_array_equal(y, -6)
