"""`pliant.bench`."""

import json
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ADD, line_after, normal, run_python

import pliant


def rows_of(profile):
    """The columns of each step, with the step's name and source last."""
    return [line.split(maxsplit=7) for line in repr(profile).splitlines()[4:]]


def test_a_step_has_its_source_line_runs_and_rate(tmp_path):
    product_line = Path(line_after(3)).name

    def step(x, w):
        return jnp.tanh(x @ w), None

    layers = pliant.jit(lambda x, ws: jax.lax.scan(step, x, ws)[0], shapes=("n, _", None))
    profile = pliant.bench(layers, normal(200, 300), ws=normal(5, 300, 300))
    milliseconds, _, runs, gflops, *_, name = next(
        row for row in rows_of(profile) if row[-1].startswith("product")
    )
    assert name.endswith(product_line)
    assert int(runs) == 5
    assert 1e6 * float(milliseconds) * float(gflops) == pytest.approx(5 * 2 * 200 * 300**2, 0.02)
    assert profile.seconds > 0

    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["args"].get("source") == product_line for event in events) >= 5


def test_a_small_loop_counts_its_rounds():
    halve = pliant.jit(lambda x, steps: jax.lax.fori_loop(0, steps, lambda _, x: x / 2 + 1, x))
    assert any(row[2] == "3000" for row in rows_of(pliant.bench(halve, normal(4), 3000)))


def test_nothing_is_donated():
    x = jnp.ones(10)
    pliant.bench(pliant.jit(lambda x: x + 1, donate_argnums=0), x)
    np.testing.assert_array_equal(x, np.ones(10))


def test_it_can_be_the_first_call_of_a_process():
    script = "import pliant; print(pliant.bench(pliant.jit(lambda x: -x), 1.0).seconds > 0)"
    assert run_python(script) == "True\n"


def test_bad_input():
    with pytest.raises(TypeError, match=re.escape("from pliant.jit or an Executable")):
        pliant.bench(jnp.sin, 1.0)
    with pytest.raises(ValueError, match="must have size 3"):
        pliant.bench(pliant.compile(ADD), normal(2, 4), normal(2, 4))
