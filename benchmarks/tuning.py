"""What tuning gains, on sizes that it has not measured. Each search starts with an empty cache.

  range     a matrix product tuned for a range, against tuning each shape and against random search
  recovery  programs tuned from naive schedules, against the default ones
  harm      programs tuned from the default schedules, against those

The programs are the WORKLOADS of the file that --workloads names. Exits 1 if a goal is missed.
"""

import argparse
import itertools
import os
import runpy
import statistics
import sys
import tempfile
import time

import jax
import jax.numpy as jnp
import numpy as np

import pliant

PRODUCT_RANGES = dict.fromkeys("mkn", (1, 4096))
SHAPES = 12
ROUNDS = 15


def start_afresh(folder):
    os.environ["PLIANT_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)


def median_seconds(executable, args):
    times = []
    while len(times) < 3 or sum(times) < 0.01:
        start = time.perf_counter()
        executable(*args)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def speeds(baseline, others, args):
    """Over the baseline's: the median of rounds in which all take turns."""
    rounds = [[median_seconds(each, args) for each in (baseline, *others)] for _ in range(ROUNDS)]
    return np.median([[times[0] / seconds for seconds in times[1:]] for times in rounds], axis=0)


def geomean(ratios):
    return np.exp(np.log(ratios).mean(axis=0))


def product_shapes(rng):
    while True:
        m, k, n = (round(size) for size in 2 ** rng.uniform(0, 12, 3))
        if 1e6 <= 2 * m * k * n <= 8e9:
            yield m, k, n


def compare_ranges(options, folder):
    start_afresh(folder)
    one = jax.ShapeDtypeStruct((1, 1), np.float32)
    untuned = pliant.jit(jnp.matmul, shapes=("m, k", "k, n")).compile(one, one)

    def tuned(sizes, seconds, **more):
        start_afresh(folder)
        return pliant.tune(untuned, sizes, seconds, options.seed, quiet=True, **more)

    guided = tuned(PRODUCT_RANGES, options.seconds, plot=options.plot)
    at_random = tuned(PRODUCT_RANGES, options.seconds, random_search=True)
    rng, rows = np.random.default_rng(options.seed), []
    shapes = list(itertools.islice(product_shapes(rng), 2 * SHAPES))
    # All first: a shape that raced right after its search would meet the same noise in both.
    searches = [tuned(dict(zip("mkn", x, strict=True)), options.shape_seconds) for x in shapes]
    print(f"{'speed over untuned':20}{'range':>10}{'one shape':>10}{'random':>10}")
    for (m, k, n), alone in zip(shapes, searches, strict=True):
        args = jax.device_put([rng.standard_normal(dims, np.float32) for dims in ((m, k), (k, n))])
        rows.append(speeds(untuned, [guided, alone, at_random], args))
        print(f"{m:6}{k:6}{n:6}  ", *(f"{speed:9.2f}" for speed in rows[-1]), flush=True)
    over_range, over_alone, over_random = geomean(rows)
    print(f"{'geometric mean':20}{over_range:10.3f}{over_alone:10.3f}{over_random:10.3f}")
    return over_range >= 0.95 * over_alone and over_range > over_random


def tune_workload(workload, is_naive, options, folder):
    """Gives the speeds of where the search starts and ends, over the default schedules'."""
    rng = np.random.default_rng(options.seed)
    weights = jax.device_put(workload.weights(rng))

    def draw_arguments():
        return weights, *jax.device_put(workload.inputs(rng, **workload.draw(rng)))

    def compiled(**compiler_options):
        shapes, constraints = (None, *workload.shapes), workload.constraints
        jitted = pliant.jit(workload.fn, shapes, constraints, compiler_options=compiler_options)
        return jitted.compile(*draw_arguments())

    start_afresh(folder)
    default, start = compiled(), compiled(naive_schedules=is_naive)
    tuned = pliant.tune(start, workload.ranges, options.seconds, options.seed, quiet=True)
    return geomean([speeds(default, [start, tuned], draw_arguments()) for _ in range(SHAPES)])


def compare_workloads(options, folder):
    workloads = runpy.run_path(options.workloads)["WORKLOADS"]
    is_naive = options.experiment == "recovery"
    print(f"{'speed over default':20}{'before':>10}{'after':>10}")
    least = np.inf
    for name in options.names or workloads:
        before, after = tune_workload(workloads[name], is_naive, options, folder)
        print(f"{name:20}{before:10.2f}{after:10.2f}", flush=True)
        least = min(least, after)
    return least >= (0.95 if is_naive else 0.98)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("experiment", choices=["range", "recovery", "harm"])
    parser.add_argument("names", nargs="*", help="of the workloads (default: all)")
    parser.add_argument("--workloads", help="a Python file")
    parser.add_argument("--seconds", type=float, default=120, help="of each search")
    parser.add_argument("--shape-seconds", type=float, default=5, help="for one shape alone")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", help="for `range`: an SVG file")
    options = parser.parse_args()
    if options.experiment != "range" and options.workloads is None:
        parser.error(f"{options.experiment} needs --workloads")
    compare = compare_ranges if options.experiment == "range" else compare_workloads
    with tempfile.TemporaryDirectory() as folder:
        return 0 if compare(options, folder) else 1


if __name__ == "__main__":
    sys.exit(main())
