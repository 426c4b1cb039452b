"""Runs a Python script with JAX's own `cuda` platform on the emulator.

    python tests/emulator/xla/run.py script.py arguments...

That is XLA's real client, with its streams, its allocator and the kernels that it generates, but
without cuBLAS, cuDNN and CUDA graphs. `make check-bridge` installs it.
"""

import ctypes
import os
import runpy
import sys
from pathlib import Path

BUILD = Path(__file__).parents[3] / "build" / "emulator"

# A library that is loaded already is the one that its name finds from then on.
for name in ("libcuda.so.1", "xla/libnvidia-ml.so.1", "xla/libcudart.so.13", "xla/libcudnn.so.9"):
    ctypes.CDLL(str(BUILD / name))
sys.path.append(str(BUILD / "xla" / "packages"))
os.environ.setdefault("JAX_PLATFORMS", "cuda,cpu")
os.environ.update(
    CUDA_ROOT=str(BUILD / "xla"),
    JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1",
    XLA_FLAGS="--xla_gpu_autotune_level=0 --xla_gpu_enable_command_buffer= "
    "--xla_gpu_enable_libnvptxcompiler=false --xla_gpu_enable_libnvjitlink=false",
    XLA_PYTHON_CLIENT_PREALLOCATE="false",
)

from jax._src import hardware_utils  # noqa: E402, TID251

# JAX would look for a file in /dev.
hardware_utils.has_visible_nvidia_gpu = lambda: True
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
