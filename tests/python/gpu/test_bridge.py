"""The order of the bridge's streams. `make check-bridge` has XLA itself in the double's place."""

import ctypes

import numpy as np
import pytest
from helpers import ROOT, run_python

import pliant
from gpu.fake_xla import Xla
from pliant import _native


@pytest.fixture
def xla(emulator):
    yield Xla(emulator)
    _native.use_bridge(None)


def exchange_arrays(xla):
    """Each wait of the bridge is the only one that orders some two of these steps."""
    double = pliant.jit(lambda x: 2 * x, shapes="n")
    for size in (5, 300):
        x = xla.full(size, 1)
        y, z = double(x), double(x)
        xla.overwrite(x, -1)
        copy = xla.copy(z)
        xla.drop(z)
        np.testing.assert_array_equal(xla.read(y), 2)
        np.testing.assert_array_equal(xla.read(copy), 2)
        xla.drop(y)
        xla.finish()


@pytest.mark.parametrize("is_safe_mode", [False, True])
def test_each_side_waits_for_the_other(xla, monkeypatch, is_safe_mode):
    xla.connect(monkeypatch, None if is_safe_mode else xla.compute.value)
    exchange_arrays(xla)


def test_the_host_does_not_wait_and_a_result_is_read_where_it_is(xla, monkeypatch, take_counters):
    xla.connect(monkeypatch, xla.compute.value)
    double = pliant.jit(lambda x: 2 * x, shapes="n")
    x = double(xla.full(100, 1))
    take_counters()
    y = double(double(x))
    counters = take_counters()
    assert (counters.launches, counters.waits) == (2, 0)
    np.testing.assert_array_equal(xla.read(y), 8)


def exchange_without(wait):
    xla, patch = Xla(ctypes.CDLL("libcuda.so.1")), pytest.MonkeyPatch()
    if wait == "for an argument":
        export = xla._export
        xla._export = lambda array, stream: export(array, xla.external.value)
    elif wait == "for a result":
        patch.setattr(_native, "order_streams", lambda first, then: None)
    xla.connect(patch, _native.gpu_stream() if wait == "for reuse" else xla.compute.value)
    with pytest.raises(RuntimeError, match=r"a wait .* is missing"):
        exchange_arrays(xla)


@pytest.mark.slow
@pytest.mark.parametrize("wait", ["for an argument", "for a result", "for reuse"])
def test_the_double_notices_a_missing_wait(emulator, wait):
    """A fault lasts as long as its process."""
    script = f"""
        import sys
        sys.path.append({str(ROOT / "tests" / "python")!r})
        from gpu.test_bridge import exchange_without
        exchange_without({wait!r})
    """
    run_python(script)
