import fcntl
import importlib.metadata
import os
import sys

import pytest

# Before JAX starts, so that the tests can make an array that is sharded over two devices.
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["JAX_PLATFORMS"] = "cpu"
# XLA compiles the references, and with these flags it takes 40% of the time. The plugin ignores
# them. XLA aborts on a flag that it has dropped, so other versions keep their defaults.
if importlib.metadata.version("jaxlib").startswith("0.10."):
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"
    )
# NumPy's threads spin after each call, on the cores that the other tests need.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# If this is set, pytest prints whole diffs, even of megabytes, and repeats them in its last lines.
os.environ.pop("CI", None)

# Its tests need another default platform, and so a process of their own.
collect_ignore = ["plugin"]

pytest.register_assert_rewrite("commands", "helpers")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    """Keeps the other workers of pytest-xdist waiting while a test that is marked `alone` runs."""
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        return (yield)


@pytest.fixture(autouse=True, scope="session")
def _private_kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLIANT_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(autouse=True)
def _fresh_traces():
    """Tests count the traces of functions, such as `jnp.sin`, that other tests wrap too."""
    if traces := sys.modules.get("pliant._dispatch.traces"):
        traces.stop_sharing()
