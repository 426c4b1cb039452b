"""Races real models over a stream of texts of mixed lengths, against other compilers and runtimes.

Each engine has a process of its own, all the cores and an empty cache. The engines take turns at
each text in a random order, and must agree. The first pass counts all tracing and compiling, and
the second is warm. Neither counts the loading of weights. The first text is also shown alone, as
its cost decides who leads on a shorter stream.

Needs `pip install '.[benchmarks]'`. Exits 1 unless Pliant leads on all-MiniLM-L6-v2.
"""

import argparse
import contextlib
import itertools
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from rivals import ENGINES, MODELS, MiniLm

SHORTEST, LONGEST = 6, 256

loaded = {}


def make_stream(count):
    rng = np.random.default_rng(0)
    lengths = np.exp(rng.uniform(np.log(SHORTEST), np.log(LONGEST), count)).round().astype(int)
    return [rng.integers(1000, 30000, length, np.int32) for length in lengths]


def load(model, engine, folder):
    os.environ.update(PLIANT_CACHE_DIR=folder, TORCHINDUCTOR_CACHE_DIR=folder)
    loaded["call"] = ENGINES[engine](MODELS[model], folder)
    return getattr(loaded["call"], "seconds_of_loading", 0)


def run(tokens):
    start = time.perf_counter()
    result = np.asarray(loaded["call"](tokens))
    return time.perf_counter() - start, result


@contextlib.contextmanager
def process_for(model, engine):
    """Gives a `run` in a process that is stopped between calls, as idle threads would spin.

    Also gives the seconds of the first call that only load weights.
    """
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as pool:
        pid = pool.submit(os.getpid).result()
        loading = pool.submit(load, model, engine, folder).result()

        def run_there(tokens):
            os.kill(pid, signal.SIGCONT)
            outcome = pool.submit(run, tokens).result()
            os.kill(pid, signal.SIGSTOP)
            return outcome

        try:
            yield run_there, loading
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def race(model, engines, stream):
    """Gives the seconds of the first text, the first pass and a second, for each that runs."""
    with contextlib.ExitStack() as stack:
        runs, times = {}, {}
        for engine in engines:
            runs[engine], loading = stack.enter_context(process_for(model, engine))
            times[engine] = np.zeros((2, len(stream)))
            times[engine][0, 0] = -loading
        order = random.Random(0)
        for which, (text, tokens) in itertools.product(range(2), enumerate(stream)):
            results = {}
            # The first to run after a pause is up to a tenth slower, whichever it is.
            for engine in order.sample(list(times), len(times)):
                try:
                    seconds, results[engine] = runs[engine](tokens)
                except Exception as error:
                    if engine != "IREE":  # whose process dies on these models
                        raise
                    print(f"{engine} does not run {model}: {str(error)[:600]}", flush=True)
                    del times[engine]
                    continue
                times[engine][which, text] += seconds
            bound = 1e-4 * abs(results["Pliant"]).max()
            for engine, result in results.items():
                np.testing.assert_allclose(result, results["Pliant"], 0, bound, err_msg=engine)
    return {engine: (seconds[0, 0], *seconds.sum(1)) for engine, seconds in times.items()}


def plot(times, path):
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, grid = pyplot.subplots(len(times), 2, figsize=(9, 2.2 * len(times)), squeeze=False)
    for row, (model, engines) in zip(grid, times.items(), strict=True):
        colours = ["tab:orange" if engine == "Pliant" else "silver" for engine in engines]
        _, *columns = zip(*engines.values(), strict=True)
        for axes, seconds, title in zip(row, columns, ("first pass", "warm pass"), strict=True):
            axes.bar_label(axes.barh(list(engines), seconds, color=colours), fmt=" %.2f s")
            axes.set(title=f"{model}, {title}", xticks=[], xlim=(0, 1.25 * max(seconds)))
            axes.invert_yaxis()
            axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.tight_layout()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, help="default: each")
    parser.add_argument("--rivals", default="", help="a regular expression on their names")
    parser.add_argument("--texts", type=int, help="default: about ten seconds' worth")
    parser.add_argument("--rounds", type=int, default=1, help="of new processes; gives medians")
    parser.add_argument("--plot", help="an image file to write")
    options = parser.parse_args()
    engines = [name for name in ENGINES if name == "Pliant" or re.search(options.rivals, name)]

    times = {}
    for model in [options.model] if options.model else MODELS:
        stream = make_stream(options.texts or MODELS[model].texts)
        lengths = [len(tokens) for tokens in stream]
        print(f"\n{len(stream)} texts of {len(set(lengths))} lengths, {sum(lengths)} tokens in all")
        rounds = [race(model, engines, stream) for _ in range(options.rounds)]
        times[model] = {name: np.median([x[name] for x in rounds], 0) for name in rounds[0]}
        _, our_first, our_warm = times[model]["Pliant"]
        print(f"{model:18} first text, s      first pass, s          warm pass, s")
        for engine, (start, first, warm) in times[model].items():
            print(
                f"{engine:18}{start:14.3f}{first:12.3f} {first / our_first:5.2f}x"
                f"{warm:15.3f} {warm / our_warm:5.2f}x",
                flush=True,
            )
            if engine != "Pliant" and options.rounds > 1:
                _, *wins = np.sum([np.less(x["Pliant"], x[engine]) for x in rounds], 0)
                print(f"{'  rounds that Pliant won':32}{wins[0]:12}{wins[1]:22}")
    if options.plot:
        plot(times, options.plot)
    ours, *rivals = times.get(MiniLm.name, {"Pliant": ()}).values()
    return 0 if all(np.less(ours, theirs)[1:].all() for theirs in rivals) else 1


if __name__ == "__main__":
    sys.exit(main())
