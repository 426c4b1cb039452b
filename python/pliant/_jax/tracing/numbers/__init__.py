"""Sizes, and numbers that are computed from them, as proxies for Python and NumPy numbers.

proxy           what all proxies share: `isinstance`, attributes, text and hashes
arithmetic      operators and ufuncs, and the proxies for floats and NumPy arrays
sizes           the proxies for integers and bools
functions       `len` and the functions of `math`
avals           equality of JAX's array types
conversions     from a proxy to a JAX array
"""

from pliant._jax.tracing.numbers import avals, conversions  # noqa: F401
