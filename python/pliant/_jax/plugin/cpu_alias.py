"""Has the plugin call its platform `cpu` when it runs on the CPU.

Libraries choose their code by that name, and some refuse one that they do not know. jaxlib gives
NVIDIA's plugin two names in the same way: its devices say `gpu`, while JAX registers it and lowers
for it as `cuda`, the client's `_raw_platform`. So here

    jax.default_backend() == jax.devices("pliant")[0].platform == "cpu"

but the lowering rules are still those of `pliant`, and `jax.devices("cpu")` are still XLA's.
"""

from collections.abc import Callable
from typing import Any

from jax._src import stages
from jax._src.interpreters import mlir
from jax._src.lib import _jax

from pliant._jax import manifest
from pliant._jax.lowering.rules import LOWERING_RULES
from pliant._jax.platforms import PLATFORM, is_plugin


def install() -> None:
    _rename(_jax.Device, lambda device: device)
    _rename(_jax.Client, lambda client: client.devices()[0])
    _rename(_jax.Memory, lambda memory: memory.addressable_by_devices()[0])
    manifest.check_attribute(_jax.ArrayImpl, "platform")
    _jax.ArrayImpl.platform = _platform_of_array
    manifest.wrap(mlir, "lower_jaxpr_to_module", _lower_for_the_plugin)
    manifest.wrap(mlir.ModuleContext, "get_backend", _backend_of_module)
    _name_the_plugin_in_errors()


def _rename(owner: Any, device_of: Callable[[Any], Any]) -> None:
    manifest.check_attribute(owner, "platform")
    original = owner.platform.fget

    def platform(self: Any) -> str:
        name: str = original(self)
        return "cpu" if name == PLATFORM and device_of(self).device_kind == "cpu" else name

    owner.platform = property(platform)


def _platform_of_array(array: Any) -> str:
    return str(array.sharding._device_assignment[0].platform)


def _lower_for_the_plugin(lower: Any, *args: Any, **options: Any) -> Any:
    """JAX reads the platform from a device under an abstract mesh, and so may the user.

    An export for `cpu` stays one that XLA can run, and `pliant.jit` has rules of its own.
    """
    backend, parameters = options["backend"], options["lowering_parameters"]
    is_for_running = not parameters.for_export
    is_for_running &= parameters.override_lowering_rules is not LOWERING_RULES
    if is_for_running and is_plugin(backend) and tuple(options["platforms"]) == (backend.platform,):
        options["platforms"] = (PLATFORM,)
    return lower(*args, **options)


def _backend_of_module(original: Any, context: Any, optional: bool = False) -> Any:
    """JAX would refuse a client whose `platform` is not the one that it lowers for."""
    if tuple(context.platforms) == (PLATFORM,) and is_plugin(context.backend):
        return context.backend
    return original(context, optional)


def _name_the_plugin_in_errors() -> None:
    """JAX would say that device 0 on platform CPU is not device 0 on platform CPU."""
    mismatch: Any = stages.DeviceAssignmentMismatch
    manifest.check_attribute(mismatch, "platform")
    original = mismatch.platform.fget
    mismatch.platform = property(
        lambda self: PLATFORM.upper() if is_plugin(self.da[0].client) else original(self)
    )
