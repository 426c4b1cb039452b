import os

import pytest

# Before JAX starts, so that the tests can make an array that is sharded over two devices.
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["JAX_PLATFORMS"] = "cpu"

# Its tests need another default platform, and so a process of their own.
collect_ignore = ["plugin"]

pytest.register_assert_rewrite("commands", "helpers")


@pytest.fixture(autouse=True, scope="session")
def _private_kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLIANT_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield
