"""The plugin with a GPU as its device. `pytest` leaves this folder out unless it is named."""

import os

# pytest finds these fixtures here.
from gpu.conftest import _loaded_emulator, _on_the_gpu, emulator, take_counters  # noqa: F401

os.environ["PLIANT_DEVICE"] = "cuda"
