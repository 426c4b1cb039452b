"""Taking over the memory of donated arrays that XLA allocated."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax


def stored_array(leaf: Any) -> jax.Array | None:
    """Returns the plain array behind a leaf such as a random key, or None if it is not JAX's."""
    return getattr(leaf, "_base_array", leaf) if isinstance(leaf, jax.Array) else None


def can_take(device: Any, sharding: jax.sharding.Sharding) -> bool:
    return sharding.device_set == {device} and sharding.memory_kind == "device"


def hand_over_for(device: Any, arrays: Sequence[jax.Array]) -> Callable[..., Any]:
    """Returns a function that trades such arrays for equal ones that nothing else can reach.

    Only XLA knows whether a view, a NumPy array or a running computation shares one of its buffers.
    Donating a buffer to a function that does nothing gives the same memory back if not, or a copy.
    """
    return _compile_hand_over(device, tuple((array.shape, array.dtype) for array in arrays))


@functools.lru_cache(64)
def _compile_hand_over(device: Any, types: tuple[tuple[Any, Any], ...]) -> Callable[..., Any]:
    hand_over = jax.jit(lambda *arrays: arrays, donate_argnums=range(len(types)))
    with jax.enable_x64(True), jax.set_mesh(None), jax.default_device(device):
        return hand_over.lower(*(jax.ShapeDtypeStruct(*each) for each in types)).compile()
