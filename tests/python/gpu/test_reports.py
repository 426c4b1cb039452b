"""What `explain` and `bench` say of a GPU's programs."""

import re

import jax
import jax.numpy as jnp
import pytest
from helpers import normal
from jax import lax

import pliant


def explained(function, *args):
    f = pliant.jit(function, shapes="n, m")
    f(*args)
    return f, pliant.explain(f)


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (jnp.exp, "m*n items, each for a thread"),
        (jnp.exp, "or kernel1 with wide accesses, where mod(m*n, 4) == 0"),
        (jax.nn.softmax, "n items, each for a team of adjacent threads"),
        (lambda x: x.sum(0), "each for a team of interleaved threads"),
        (lambda x: x.T + 1, "each for a block"),
        (lambda x: x @ x.T, "which may round to tf32; with kernel0"),
        (jnp.fft.fft, "and runs on the host with copies of its arrays"),
    ],
)
def test_explain_says_how_a_step_runs(function, text):
    _, report = explained(function, normal(3, 5))
    assert text in report
    assert ", for cuda, as PTX for sm_80 and later\n" in report
    assert re.search(r"kernel0 \[.*\]: \d+ bytes of PTX\n", report)


def running_sum(x):
    return lax.scan(lambda total, row: (jnp.sort(total) + row, None), x[0], x)[0]


@pytest.mark.parametrize(
    ("function", "waits"),
    [
        (running_sum, 0),
        (lambda x: x[x > 0], 1),
        (lambda x: lax.cond(x[0, 0] > 0, jnp.sort, jnp.exp, x), 1),
        (lambda x: lax.while_loop(lambda y: y[0, 0] > 9, jnp.sort, x), 1),
        (lambda x: jnp.fft.fft(x[x > 0]), 2),
    ],
    ids=["scan", "size", "cond", "while", "fft"],
)
def test_explain_marks_each_step_that_waits(function, waits, take_counters):
    f, report = explained(function, normal(3, 5))
    assert report.count("; waits for the GPU") == waits
    assert f"Waits for the GPU\n  at {waits or 'no'} step" in report
    assert ("loop of n iterations" in report) == (function is running_sum)
    take_counters()
    f(normal(3, 5))
    assert take_counters().waits == waits + 1


def test_bench_times_each_step_and_claims_no_peak():
    profile = pliant.bench(pliant.jit(running_sum, shapes="n, m"), normal(3, 5))
    _, device, _, columns, *rows = repr(profile).splitlines()
    assert device.startswith("on cuda")
    assert columns.split() == ["ms", "share", "runs", "GFLOP/s", "GB/s", "step"]
    milliseconds, _, runs, *_ = next(row for row in rows if " sort [" in row).split()
    assert runs == "3"
    assert float(milliseconds) > 0 < profile.seconds
