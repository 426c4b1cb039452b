"""The tests in this folder compile for the GPU, and so do the processes that they start.

They run on the emulator, which `make gpu-emulator` builds. With `PLIANT_TEST_GPU=real` they run on
this machine's GPU instead.
"""

import ctypes
import os

import pytest
from helpers import ROOT

EMULATOR = ROOT / "build" / "emulator" / "libcuda.so.1"


class Counters(ctypes.Structure):
    """`EmulatorCounters` of tests/emulator/emulator.h, which describes each."""

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            "launches",
            "waits",
            "sectors_touched",
            "sectors_needed",
            "thread_instructions",
        )
    )


@pytest.fixture(scope="session")
def _loaded_emulator():
    if os.environ.get("PLIANT_TEST_GPU") == "real":
        return None
    if not EMULATOR.exists():
        pytest.fail(f"{EMULATOR} is missing: run `make gpu-emulator`", pytrace=False)
    # Pliant asks for the driver by its name, which finds a library that is loaded already.
    return ctypes.CDLL(str(EMULATOR))


@pytest.fixture(autouse=True, scope="module")
def _on_the_gpu(_loaded_emulator):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLIANT_DEVICE", "cuda")
        if _loaded_emulator is not None:
            patch.setenv("LD_LIBRARY_PATH", str(EMULATOR.parent), prepend=os.pathsep)
        yield


@pytest.fixture
def emulator(_loaded_emulator):
    """The emulator's library, for a test of what only it can show or pretend."""
    if _loaded_emulator is None:
        pytest.skip("needs the emulator")
    return _loaded_emulator


@pytest.fixture
def take_counters(emulator):
    """A function that returns the `Counters` since its last call, or since the test began."""

    def take():
        counters = Counters()
        emulator.cuEmulatorTakeCounters(ctypes.byref(counters))
        return counters

    take()
    return take
