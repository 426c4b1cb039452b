import contextlib
import importlib
import os
import re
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


def usual_xla(fun, **options):
    """`jax.jit` with the code generator that users get, for tests of how XLA itself rounds.

    conftest.py has XLA use an older one, which compiles faster but rounds to 8-bit floats twice.
    """
    if "--xla_cpu_use_fusion_emitters=false" in os.environ.get("XLA_FLAGS", ""):
        usual = {"xla_cpu_use_fusion_emitters": True, "xla_backend_optimization_level": 3}
        options = usual | options
    return jax.jit(fun, compiler_options=options)


def typical_magnitude(values):
    """The median magnitude of the elements that are finite and not 0, or 0 if there is none."""
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.median(magnitudes)) if magnitudes.size else 0.0


def assert_close(got, want, tolerance=1e-5):
    """For complex numbers too, and for results that have no type's usual tolerance."""
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        near_zero = tolerance * min(typical_magnitude(theirs), 1)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=near_zero, strict=True)


def assert_same(got, want, scale=0):
    """The same tree, types and shapes, with floats equal but for rounding.

    A float's error is relative to its own magnitude plus its array's typical one, since a sum that
    comes out near 0 has the error of the sums around it. It is never relative to more than the
    largest element. Where a whole array may cancel, `scale` is the magnitude of the terms.
    """
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if not jnp.issubdtype(theirs.dtype, jnp.floating):
            np.testing.assert_array_equal(ours, theirs)
            continue
        tolerance = {2: 2e-2, 4: 2e-5, 8: 1e-12}[theirs.dtype.itemsize]
        ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
        own = np.where(np.isfinite(theirs), np.abs(theirs), 0)
        magnitude = np.minimum(own + typical_magnitude(theirs), own.max(initial=0))
        bound = tolerance * np.maximum(magnitude, scale)
        is_wrong = ~np.isclose(ours, theirs, rtol=0, atol=bound, equal_nan=True)
        assert not is_wrong.any(), (
            f"{is_wrong.sum()} of {is_wrong.size} elements differ: {ours[is_wrong][:4]} are not "
            f"within {bound[is_wrong][:4]} of {theirs[is_wrong][:4]}"
        )


@contextlib.contextmanager
def counting(**expected):
    """Checks by how much the named counts of `pliant.stats` grow."""
    before = pliant.stats()
    yield
    after = pliant.stats()
    assert {key: after[key] - before[key] for key in expected} == expected


def installed_library(source, folder, monkeypatch):
    """Imports the source as a module of `site-packages`, which is not the user's own code."""
    name = "library_" + re.sub(r"\W", "_", folder.name)
    (packages := folder / "site-packages").mkdir()
    (packages / f"{name}.py").write_text(textwrap.dedent(source))
    monkeypatch.syspath_prepend(packages)
    return importlib.import_module(name)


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
