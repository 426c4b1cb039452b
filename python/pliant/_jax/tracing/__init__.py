"""Traces a function with JAX while some of its sizes are symbols, or depend on data.

JAX can trace with symbolic sizes, but they do not act as numbers: `n == 3` is always false, and
`n > 3` is an error. This package makes them act as the integers of the current call would, and
records what the trace has assumed on the way. PyTorch's `ShapeEnv` does the same job. With `n` = 5:

    def f(x):                   # x is f32[n]
        if x.shape[0] > 3:      # True, with the guard `n > 3`
            x = x[x > 0]        # f32[$1], a size that the program computes as it runs
        return x.sum()

The program of this trace serves every call in which the *guard* holds. Had `f` asked for
`range(n)`, which needs a real `int`, the trace would have ended with a *pin* of `n`, and its caller
would trace again with `n` fixed at 5. PyTorch calls that specialising. A `Session` holds the guards
and pins of one trace, and JAX is patched only while a session is running.

Each part imports only from those above it:

    hooks           patches a function of JAX for the threads that are tracing
    callers         tells the user's code from JAX's, since they get different answers
    lines           finds the user's line, and a library's, for a message
    bytecode        reads what the user's code does next with a size
    expressions     reads JAX's symbolic expressions
    jaxprs          builds and transforms jaxprs
    guards/         the session, and how it answers comparisons
    primitives/     Pliant's own primitives, and their lowering
    numbers/        sizes as Python and NumPy numbers
    leaks/          the ways in which Python can notice a symbol without calling a method of it
    data_dependent/ traced integers as sizes, masks, and slices with traced bounds
    control_flow/   loops and branches with such sizes
    patches/        other functions of JAX that need help with symbols
"""

# Importing the parts registers their hooks.
from pliant._jax.tracing import (  # noqa: F401
    control_flow,
    data_dependent,
    hooks,
    jaxprs,
    leaks,
    numbers,
    patches,
)
from pliant._jax.tracing.expressions import (
    Dim,
    depends_on_data,
    divides_by_symbol,
    evaluate,
    is_at_most,
    is_data_symbol,
    is_symbolic,
    symbols_of,
    text_of,
)
from pliant._jax.tracing.guards.assumptions import Guard, Pin, RetryHints, question_of
from pliant._jax.tracing.guards.session import AssumedUnequal, Session, current, is_tracing
from pliant._jax.tracing.jaxprs import Defines, Jaxpr, Uses, has_outer_effects, resized
from pliant._jax.tracing.lines import Line, blamed_line, line_of
from pliant._jax.tracing.numbers.sizes import has_size, symbol
from pliant._jax.tracing.primitives.custom_calls import emit_array, emit_call

__all__ = [
    "AssumedUnequal",
    "Defines",
    "Dim",
    "Guard",
    "Jaxpr",
    "Line",
    "Pin",
    "RetryHints",
    "Session",
    "Uses",
    "blamed_line",
    "current",
    "depends_on_data",
    "divides_by_symbol",
    "emit_array",
    "emit_call",
    "evaluate",
    "has_outer_effects",
    "has_size",
    "hooks",
    "is_at_most",
    "is_data_symbol",
    "is_symbolic",
    "is_tracing",
    "jaxprs",
    "leaks",
    "line_of",
    "question_of",
    "resized",
    "symbol",
    "symbols_of",
    "text_of",
]
