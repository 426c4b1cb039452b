"""Finds the sizes that outlive their trace, in the function's state or its results' structure.

    def __call__(self, x):
        self.length = x.shape[0]  # Under `jax.jit`, each new length is stored.

One trace for all lengths would store a symbol once, so such a size is pinned. The search leaves out
the classes of installed libraries, and the globals that only their own code names.
"""

import types

from pliant._jax.tracing.expressions import depends_on_data
from pliant._jax.tracing.guards.session import Session
from pliant._jax.tracing.leaks.search import reachable_from
from pliant._jax.tracing.lines import line_of_first
from pliant._jax.tracing.numbers.proxy import is_proxy


def pin_stored_sizes(session: Session, root: object, cause: str) -> None:
    """Pins the sizes that `root` leads to, naming the line of the nearest user's function."""
    functions = []
    for value in reachable_from(root):
        if type(value) is types.FunctionType:
            functions.append(value)
        if is_proxy(value):
            for size in value._sizes():
                if size.scope is session.scope and not depends_on_data(size):
                    advice = "return it as a leaf, or read it from the shape of a result"
                    session.pin(size, cause, advice, line_of_first(functions))
