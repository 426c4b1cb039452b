"""`pliant.jit`: which program a call runs, and when a function is traced again.

`jit` is what users hold, and `stages` is its way to compile ahead of a call. All wrappers of one
function with equal `settings` share their `traces`. These sort the calls by their form: how the
arguments nest, the static ones, and JAX's settings. Each form has one `Versions`, which keeps its
traces and their programs. `routes` is the short way for a call like an earlier one, and `nesting`
serves calls under transformations.
"""
