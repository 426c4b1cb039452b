"""Patches for the remaining functions of JAX that fail or give another result with a symbol.

validation      functions that ask for a number, and work just as well with a symbol
algorithms      functions whose Python code computes with the size
recurrences     functions that loop over the size in Python
collectives     collectives over an axis of `vmap`
lowering        lowering rules that write the size into the module as a constant
staging         the steps by which JAX traces an inner function
pad             `jnp.pad` in the modes that copy from the array
special_cases   functions that give another result when a size is fixed
"""

from pliant._jax.tracing.patches import (  # noqa: F401
    algorithms,
    collectives,
    lowering,
    pad,
    recurrences,
    special_cases,
    staging,
    validation,
)
