"""`pliant.jit` with the arrays of the `pliant` platform."""

import pytest
from gpu import bridge_checks
from marks import slow_but_every


@pytest.mark.parametrize("name", slow_but_every(4, bridge_checks.CHECKS))
def test_the_bridge(name):
    bridge_checks.use_small_sizes()
    bridge_checks.CHECKS[name]()
