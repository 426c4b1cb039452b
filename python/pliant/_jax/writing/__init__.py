"""StableHLO text straight from a jaxpr, in a fraction of the time of JAX's lowering.

It serves programs whose primitives are each an op or two on real numbers. JAX lowers the others.
"""

import jax

from pliant._jax.staging import donates
from pliant._jax.writing.function import DeclinedError, Module
from pliant._jax.writing.rules import RULES


def text_if_simple(traced: jax.stages.Traced) -> bytes | None:
    """`main` takes the arrays alone."""
    if traced.jaxpr.effects or donates(traced):
        return None
    module = Module(RULES)
    try:
        module.add(traced.jaxpr, "main")
    except DeclinedError:
        return None
    return "\n".join(module.lines).encode()
