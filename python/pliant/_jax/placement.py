"""The keywords of `jax.jit` that say where arrays are, for a function that runs on one device.

out_shardings=None                          changes nothing
out_shardings=SingleDeviceSharding(second)  moves the results there after each call
in_shardings=NamedSharding(mesh, P("x"))    is refused, unless the mesh has one device
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from jax._src import mesh, sharding_impls
from jax.experimental.layout import Format


@dataclass(frozen=True)
class Placement:
    """Where the results go. As under `jax.jit`, they are then committed to that device."""

    keywords: dict[str, Any]  # as they were given
    default: Any  # for a result that has no entry in `out_shardings`

    @property
    def is_on_gpu(self) -> bool:
        return isinstance(self.default, jax.Device) and self.default.platform == "gpu"

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        for name, entry in _entries(self.keywords):
            _check(name, entry)  # The mesh of a `PartitionSpec` is that of each call.

        def move(entry: Any, part: Any) -> Any:
            place = self.default if entry is None else entry
            return jax.tree.map(
                lambda x: jax.device_put(x, place) if isinstance(x, jax.Array) else x, part
            )

        results = function(*args, **kwargs)
        prefix = self.keywords["out_shardings"]
        return jax.tree.map(move, prefix, results, is_leaf=lambda x: x is None)


def placement_of(
    in_shardings: Any, out_shardings: Any, device: Any, backend: str | None
) -> Placement | None:
    """Gives None if the keywords name no place. Raises if they name several devices."""
    in_shardings, out_shardings = jax.tree.map(_without_unspecified, (in_shardings, out_shardings))
    keywords = {
        "in_shardings": in_shardings,
        "out_shardings": out_shardings,
        "device": device,
        "backend": backend,
    }
    if not (entries := _entries(keywords)):
        return None
    devices = {device for name, entry in entries for device in _check(name, entry)}
    if len(devices) > 1:
        raise _several_devices(" and ".join(dict(entries)), len(devices))
    return Placement(keywords, devices.pop() if devices else jax.P())


def _entries(keywords: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(name, entry) for name, tree in keywords.items() for entry in jax.tree.leaves(tree)]


def _without_unspecified(entry: Any) -> Any:
    return None if isinstance(entry, sharding_impls.UnspecifiedValue) else entry


def _check(name: str, entry: Any) -> set[Any]:
    """Returns the device that the entry names, if it has one."""
    entry = entry.sharding if isinstance(entry, Format) else entry
    if name in ("device", "backend"):
        return {entry if name == "device" else jax.local_devices(backend=entry)[0]}
    if isinstance(entry, jax.P):
        count, devices = mesh.get_abstract_mesh().size, set()
    elif isinstance(entry, jax.sharding.Sharding):
        count, devices = entry.num_devices, entry.device_set
    else:
        raise TypeError(f"`{name}` takes shardings or None, not {type(entry).__name__}")
    if count > 1:
        raise _several_devices(name, count)
    return set(devices)


def _several_devices(name: str, count: int) -> NotImplementedError:
    return NotImplementedError(
        f"{name} names {count} devices, but pliant.jit runs on one: to use several, keep jax.jit "
        "and set JAX_PLATFORMS=pliant"
    )
