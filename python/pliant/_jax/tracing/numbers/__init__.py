"""Sizes, and numbers that are computed from them, as proxies for Python and NumPy numbers.

proxy           what all proxies share: `isinstance`, attributes, text and hashes
ratios          rounding and comparing floats such as `n / 4`, without a pin
ranges          the sizes at which a float raises no error, or compares alike
arithmetic      operators and ufuncs, and the proxies for floats and NumPy arrays
sizes           the proxies for integers and bools
functions       `len` and the functions of `math`
avals           equality of JAX's array types
conversions     from a proxy to a JAX array
"""

from pliant._jax.tracing.numbers import avals, conversions  # noqa: F401
