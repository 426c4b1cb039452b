"""A matrix product that Pliant has tuned for a range, against TVM's MetaSchedule on each shape.

Needs `pip install '.[benchmarks]'`.
"""

import argparse
import functools
import itertools
import os
import tempfile
import time

import jax
import numpy as np
import tvm
from timing import race
from tuning import product_shapes
from tvm import te
from tvm.s_tir import meta_schedule

import pliant


def build(module, target, _):
    """TVM's default spends its whole time limit on importing the tensor intrinsics of GPUs."""
    plain = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module)
    return tvm.driver.build(plain, target=target)


def tune_with_tvm(m, k, n, trials):
    a, b, term = te.placeholder((m, k)), te.placeholder((k, n)), te.reduce_axis((0, k))
    c = te.compute((m, n), lambda i, j: te.sum(a[i, term] * b[term, j], term))
    product = te.create_prim_func([a, b, c])
    cpu, cores = tvm.target.codegen.llvm_get_system_cpu(), len(os.sched_getaffinity(0))
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": cores})
    with tempfile.TemporaryDirectory() as folder:
        builder = meta_schedule.builder.LocalBuilder(max_workers=cores, f_build=build)
        records = meta_schedule.tune_tir(
            product, target, folder, trials, num_trials_per_iter=32, builder=builder
        )
        schedule = meta_schedule.tir_integration.compile_tir(records, product, target)
    return tvm.compile(schedule.mod, target)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tuned", help="a .pliant file of an f32 product with three symbolic sizes")
    parser.add_argument("--shapes", type=int, default=3)
    parser.add_argument("--trials", type=int, default=64, help="of TVM, for each shape")
    options = parser.parse_args()
    os.environ["TVM_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    ours, rng, rows = pliant.load(options.tuned), np.random.default_rng(0), []
    for m, k, n in list(itertools.islice(product_shapes(rng), options.shapes)):
        start = time.perf_counter()
        theirs = tune_with_tvm(m, k, n, options.trials)
        searched = time.perf_counter() - start
        a, b = (rng.standard_normal(dims, np.float32) for dims in ((m, k), (k, n)))
        tensors = [tvm.runtime.tensor(x) for x in (a, b, np.zeros((m, n), np.float32))]
        calls = {
            "Pliant": functools.partial(ours, *jax.device_put([a, b])),
            "TVM": functools.partial(theirs, *tensors),
        }
        speeds = [2e-9 * m * k * n / seconds for seconds in race(calls, 9, 0.2).values()]
        np.testing.assert_allclose(calls["Pliant"](), tensors[2].numpy(), atol=1e-3 * k**0.5)
        rows.append((m, k, n, *speeds, searched))
    print("     m     k     n    Pliant   TVM, GFLOP/s   TVM's search, s")
    for row in rows:
        print("{:6}{:6}{:6}{:10.1f}{:15.1f}{:18.0f}".format(*row))


if __name__ == "__main__":
    main()
