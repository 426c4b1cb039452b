"""From a Python function, or from a jaxpr that is kept, to a program with symbolic sizes.

`shapes` gives the arguments their symbols, `function` traces and compiles, and `retries` repeats
that until it works. `replays` derives further programs from a finished trace. `guesses` restarts a
call whose trace has guessed wrong about a size that depends on data. `empty_cases` adds the
traces for sizes of 0 to a program that cannot trace again.

The hooks that make JAX's symbolic sizes act like numbers are in `pliant._jax.tracing`.
"""
