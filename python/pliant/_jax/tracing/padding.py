"""Changing an array's sizes where it is not known whether they grow."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from pliant._jax.tracing.expressions import Dim, are_identical


def resized(array: Any, shape: Sequence[Dim]) -> Any:
    """Cuts each axis at its end, or adds zeros there."""
    gaps = [(0, new - old, 0) for new, old in zip(shape, array.shape, strict=True)]
    if all(are_identical(gap, 0) for _, gap, _ in gaps):
        return array
    return lax.pad(array, jnp.zeros((), array.dtype), gaps)
