"""The name under which JAX knows the plugin, and how to tell the plugin's devices from XLA's."""

from typing import Any

PLATFORM = "pliant"


def is_plugin(client: Any) -> bool:
    """A client's `platform` cannot tell, since the plugin's is `cpu` too if it runs on the CPU."""
    return getattr(client, "_raw_platform", None) == PLATFORM
