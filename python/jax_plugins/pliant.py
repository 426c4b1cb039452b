"""JAX's way to the `pliant` platform. Every JAX program imports this, so it must stay light."""

import jax


def initialize() -> None:
    """Registers the platform if `JAX_PLATFORMS`, or the setting `jax_platforms`, names it."""
    if "pliant" not in (jax.config.values["jax_platforms"] or "").split(","):
        return
    from pliant._jax import compatibility

    with compatibility.checked():
        from pliant._executables.compiling import call_exported
        from pliant._jax import plugin

        plugin.register(call_exported)
