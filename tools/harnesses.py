"""Runs the primitive harnesses that come with JAX on `pliant`, and compares with `cpu`.

Shapes and element types must be equal, and so must integers, booleans and the places of NaNs and
infinities. A float may differ from cpu's `want` by `tolerance * min(|want| + typical, largest)`,
where `typical` and `largest` are the median and the maximum of the magnitudes in its array that are
finite and not 0. The tolerance is 1e-12 for float64, 2e-5 for float32, 4e-3 for float16, 3e-2 for
bfloat16 and one unit in the last place for narrower floats. A complex number has that of its parts.

A harness that fails on `cpu` is not counted. A crash or a hang fails its own harness only.
"""

import argparse
import collections
import faulthandler
import hashlib
import multiprocessing
import os
import pickle
import random
import re
import sys
from pathlib import Path

TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
PATIENCE_SECONDS = 300


def select(options):
    import numpy as np

    np.random.seed(0)  # Some harnesses draw their arguments as they are imported
    # JAX has no public name for these.
    from jax._src.internal_test_util import test_harnesses  # noqa: TID251

    groups = collections.defaultdict(list)
    for harness in test_harnesses.all_harnesses:
        is_named = any(re.search(pattern, harness.fullname) for pattern in options.patterns or [""])
        if is_named and harness.filter("cpu"):
            groups[harness.group_name].append(harness)
    chosen = []
    for name, group in sorted(groups.items()):
        group.sort(key=lambda harness: harness.fullname)
        if options.sample is not None and options.sample < len(group):
            group = random.Random(f"{options.seed} {name}").sample(group, options.sample)
        chosen += group
    if options.limit is not None and options.limit < len(chosen):
        chosen = random.Random(options.seed).sample(chosen, options.limit)
    return chosen


def evaluate(harness, platform):
    """The results as a list of NumPy arrays."""
    import jax
    import numpy as np

    def to_numpy(result):
        if isinstance(result, jax.Array):
            assert result.device in jax.devices(platform), f"a result is on {result.device}"
            if jax.dtypes.issubdtype(result.dtype, jax.dtypes.prng_key):
                result = jax.random.key_data(result)
        return np.array(result)

    args = harness.dyn_args_maker(np.random.RandomState(0))
    with jax.default_device(jax.devices(platform)[0]):
        return [to_numpy(leaf) for leaf in jax.tree.leaves(jax.jit(harness.dyn_fun)(*args))]


def expected_results(harness, folder):
    """What `cpu` gives, or None if it fails."""
    import jax

    key = f"{jax.__version__} {jax.config.jax_enable_x64} {harness.fullname}"
    path = folder and folder / hashlib.sha256(key.encode()).hexdigest()[:32]
    if path and path.exists():
        return pickle.loads(path.read_bytes())
    try:
        results = evaluate(harness, "cpu")
    except Exception:
        results = None
    if path:
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps(results))
        draft.rename(path)
    return results


def difference(got, want):
    """Says how two arrays differ, or gives None if they are the same."""
    import jax.numpy as jnp
    import numpy as np

    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{list(got.shape)} instead of {want.dtype}{list(want.shape)}"
    if jnp.issubdtype(want.dtype, jnp.inexact):
        part = jnp.finfo(want.dtype)
        tolerance = TOLERANCES.get(part.dtype.name, float(part.eps))
        wide = np.complex128 if np.iscomplexobj(want) else np.float64
        got, want = got.astype(wide), want.astype(wide)
        own = np.where(np.isfinite(want), np.abs(want), 0)
        typical = np.median(own[own > 0]) if own.any() else 0
        bound = tolerance * np.minimum(own + typical, own.max(initial=0))
        same = np.isclose(got, want, rtol=0, atol=bound, equal_nan=True)
    else:
        same = np.asarray(got == want)
    if same.all():
        return None
    first = tuple(map(int, np.argwhere(~same)[0]))
    return (
        f"{np.count_nonzero(~same)} of {same.size} elements differ, "
        f"as at {list(first)}: {got[first]} instead of {want[first]}"
    )


def failure(harness, wanted):
    try:
        results = evaluate(harness, "pliant")
    except Exception as error:
        return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    if len(results) != len(wanted):
        return f"{len(results)} results instead of {len(wanted)}"
    for index, (got, want) in enumerate(zip(results, wanted, strict=True)):
        if reason := difference(got, want):
            return f"result {index}: {reason}"
    return None


def work(options, start, pipe):
    """Sends (name, outcome, reason) for each harness, and before each side what a crash means."""
    # With `cpu` first, that is where the arguments are made.
    os.environ.update(JAX_PLATFORMS="cpu,pliant", JAX_ENABLE_X64=str(int(options.x64)))
    import warnings

    import jax

    warnings.simplefilter("ignore")
    jax.devices("pliant")
    for count, harness in enumerate(select(options)[start:], 1):
        faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
        pipe.send((False, (harness.fullname, "uncounted", None)))
        wanted = expected_results(harness, options.keep)
        if wanted is None:
            pipe.send((True, (harness.fullname, "uncounted", None)))
            continue
        pipe.send((False, (harness.fullname, "failed", "the process crashed or hung")))
        reason = failure(harness, wanted)
        pipe.send((True, (harness.fullname, "failed" if reason else "passed", reason)))
        if count % 500 == 0:
            jax.clear_caches()


def outcomes(options):
    """Starts another process after each crash."""
    context = multiprocessing.get_context("spawn")
    done = 0
    while True:
        receiver, sender = context.Pipe(duplex=False)
        worker = context.Process(target=work, args=(options, done, sender), daemon=True)
        worker.start()
        sender.close()
        if_it_crashes = None
        try:
            while True:
                is_final, outcome = receiver.recv()
                if_it_crashes = None if is_final else outcome
                if is_final:
                    done += 1
                    yield outcome
        except EOFError:
            worker.join()
        if if_it_crashes is None:
            if worker.exitcode != 0:
                sys.exit(f"the process ended with status {worker.exitcode} outside any harness")
            return
        done += 1
        yield if_it_crashes


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", help="regular expressions for names (default: all)")
    parser.add_argument("--sample", type=int, metavar="N", help="at most N of each group")
    parser.add_argument("--limit", type=int, metavar="N", help="and at most N of those in all")
    parser.add_argument("--seed", type=int, default=0, help="of the samples")
    parser.add_argument("--x64", action="store_true", help="with the 64-bit harnesses")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for cpu's results")
    parser.add_argument("--need", type=float, default=99.5, metavar="PERCENT", help="to exit 0")
    options = parser.parse_args()

    counts = collections.Counter()
    for name, outcome, reason in outcomes(options):
        counts[outcome] += 1
        if outcome == "failed":
            print(f"FAILED {name}: {reason}", flush=True)
    total = counts["passed"] + counts["failed"]
    rate = 100 * counts["passed"] / max(total, 1)
    print(f"{counts['passed']} of {total} pass ({rate:.2f}%); {counts['uncounted']} fail on cpu")
    return 0 if total > 0 and rate >= options.need else 1


if __name__ == "__main__":
    sys.exit(main())
