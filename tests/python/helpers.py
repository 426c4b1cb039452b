import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import pliant

ROOT = Path(__file__).parents[2]

ADD = """
func.func @main(%x: tensor<?x3xf32>, %y: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %sum = stablehlo.add %x, %y : tensor<?x3xf32>
  return %sum : tensor<?x3xf32>
}
"""


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def count(x):
    """A number that depends on data."""
    return (x > 0).sum()


def assert_same(got, want):
    """The same tree, types and shapes, with floats equal but for rounding."""
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if not jnp.issubdtype(theirs.dtype, jnp.floating):
            np.testing.assert_array_equal(ours, theirs)
            continue
        tolerance = {2: 2e-2, 4: 2e-5, 8: 1e-12}[theirs.dtype.itemsize]
        ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)


@contextlib.contextmanager
def counting(**expected):
    """Checks by how much the named counts of `pliant.stats` grow."""
    before = pliant.stats()
    yield
    after = pliant.stats()
    assert {key: after[key] - before[key] for key in expected} == expected


def line_after(lines=1):
    """How messages name a line below the caller's."""
    frame = sys._getframe(1)
    return f"{frame.f_code.co_filename}:{frame.f_lineno + lines}"


def run_python(script, **environment):
    """Runs a script in a new process, and gives what it printed."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout
