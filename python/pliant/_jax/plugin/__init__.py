"""Registers the PJRT plugin, and adds it where JAX has a fixed list of platforms.

The hooks in this package are installed only if `JAX_PLATFORMS` names `pliant`, and they leave the
other platforms as they are.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jax._src import compilation_cache, config, distributed, xla_bridge

from pliant import _native
from pliant._jax import manifest, pallas
from pliant._jax.platforms import PLATFORM, is_plugin
from pliant._jax.plugin import cpu_alias, devices, dlpack, envelope, inspection, lowering


def register(call_exported: lowering.CallExported) -> None:
    library = Path(_native.__file__).with_name("pjrt_c_api_pliant_plugin.so")
    xla_bridge._nonexperimental_plugins.add(PLATFORM)
    xla_bridge.register_plugin(PLATFORM, library_path=str(library), options=devices.client_options)
    manifest.wrap(xla_bridge, "_init_backend", _start_with_xlas_cpu)
    lowering.install(call_exported)
    cpu_alias.install()
    envelope.install()
    inspection.install()
    manifest.wrap(distributed, "shutdown", devices.free_client_and_shut_down)
    pallas.install_for_plugin()
    manifest.wrap(compilation_cache, "is_cache_used", _allow_persistent_cache)
    dlpack.install()


def _start_with_xlas_cpu(start: Callable[[str], Any], platform: str) -> Any:
    """JAX hands arrays to host callbacks, and takes them from DLPack, on its own CPU device."""
    backend = start(platform)
    if platform == PLATFORM and "cpu" not in (config.jax_platforms.value or "cpu").split(","):
        xla_bridge._backends.update({PLATFORM: backend, "cpu": start("cpu")})
    return backend


class _AsCpu:
    """Lets the client of a GPU pass for `cpu`, as JAX keeps its cache for known platforms only."""

    platform = "cpu"

    def __init__(self, client: Any) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)


def _allow_persistent_cache(is_cache_used: Callable[[Any], bool], backend: Any) -> bool:
    if not is_plugin(backend):
        return is_cache_used(backend)
    # JAX would compute a key even without a folder, which takes as long as a compile.
    return compilation_cache.is_persistent_cache_enabled() and is_cache_used(_AsCpu(backend))
