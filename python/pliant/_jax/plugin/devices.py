"""The devices and processes of the plugin's client."""

import gc
import os
import re
from collections.abc import Callable
from urllib.parse import urlsplit

import jax
from jax._src import distributed, xla_bridge

from pliant._jax.platforms import PLATFORM


def client_options() -> dict[str, int | str]:
    options: dict[str, int | str] = {"num_devices": _device_count()}
    coordinator = urlsplit(f"//{distributed.global_state.coordinator_address}").hostname
    if interface := os.environ.get("PLIANT_NETWORK_INTERFACE"):
        options["interface"] = interface
    elif coordinator in ("localhost", "127.0.0.1", "::1"):
        options["hostname"] = coordinator
    return options


def free_client_and_shut_down(shutdown: Callable[[], None]) -> None:
    """A client that outlives the coordinator logs errors and delays the exit.

    It is part of a reference cycle, so only the garbage collector frees it.
    """
    if distributed.global_state.client is not None:
        gc.collect()
    shutdown()


def _device_count() -> int:
    """There is one GPU, or there are as many CPU devices as JAX's `cpu` platform has."""
    chosen = xla_bridge._options_from_jax_configs(PLATFORM).get("device")
    if (chosen or os.environ.get("PLIANT_DEVICE") or "cpu") != "cpu":
        return 1
    count: int = jax.config.values["jax_num_cpu_devices"]
    flags = os.environ.get("XLA_FLAGS", "")
    forced = re.findall(r"--xla_force_host_platform_device_count=(\d+)", flags)
    return count if count >= 0 else int(forced[-1]) if forced else 1
