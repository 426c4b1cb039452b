"""How an encoder's memory grows with its input, and its compile time with its depth.

Each figure comes from a new process with an empty cache. Exits 1 unless both grow linearly.
Given a file with WORKLOADS, it instead compares their peak memory with XLA's, at their largest
sizes, under `pliant.jit` and on the plugin, and exits 1 if one needs more. XLA's side does not pay
for importing Pliant.
"""

import importlib
import runpy
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from memory import in_new_process, mebibytes, peak_of, reset_peak

WIDTH, HEAD = 384, 64
# Growth by a factor of f may cost this much more than f.
SLACK = 1.15


def make_layers(depth):
    """No two have the same sizes or constants, so that none can reuse another's kernels."""
    rng = np.random.default_rng(0)

    def dense(rows, columns):
        return jnp.asarray(rng.standard_normal((rows, columns), np.float32) * rows**-0.5)

    hidden = [WIDTH + 16 * index for index in range(depth)]
    return [(dense(WIDTH, 3 * WIDTH), dense(WIDTH, size), dense(size, WIDTH)) for size in hidden]


def encoder(layers, x):
    for index, (project, up, down) in enumerate(layers):
        x = jax.nn.standardize(x, epsilon=1e-5 * (1 + index))
        q, k, v = jnp.unstack((x @ project).reshape(-1, 3, WIDTH // HEAD, HEAD), axis=1)
        scores = jnp.einsum("qhd,khd->hqk", q, k) / (8 + index)
        x += jnp.einsum("hqk,khd->qhd", jax.nn.softmax(scores), v).reshape(x.shape)
        x += jax.nn.gelu(x @ up) @ down
    return x.mean(0)


def import_pliant():
    """Only where it is measured, so that XLA's processes do not hold its code."""
    return importlib.import_module("pliant")


def peak_of_running(executable, *args):
    return peak_of(lambda: jax.block_until_ready(executable(*args)))


def compiled(engine, layers, x):
    if engine == "XLA":
        return jax.jit(encoder).lower(layers, x).compile()
    jitted = import_pliant().jit(encoder, (None, "n, _"))
    jitted(layers, x[:2])
    return jitted


def peak_of_a_call(engine, length):
    layers, x = make_layers(2), jnp.ones((length, WIDTH))
    return peak_of_running(compiled(engine, layers, x), layers, x)


def peak_of_a_workload(engine, path, name):
    """What a first call adds at its peak, that with compiling, and the whole process's peak."""
    if engine == "Pliant":
        import_pliant()
    elif engine == "plugin":
        jax.config.update("jax_platforms", "pliant")
    workload, rng = runpy.run_path(path)["WORKLOADS"][name], np.random.default_rng(0)
    sizes = {name: high for name, (_, high) in workload.ranges.items()}
    arrays = workload.weights(rng), *workload.inputs(rng, **sizes)
    args = jax.block_until_ready(jax.device_put(arrays))
    reset_peak()  # Making the arguments has had its own.
    before = mebibytes("VmRSS")
    if engine == "Pliant":
        jitted = import_pliant().jit(workload.fn, (None, *workload.shapes), workload.constraints)
        executable = jitted.compile(*args)
    else:
        executable = jax.jit(workload.fn).lower(*args).compile()
    while_compiling, added = mebibytes("VmHWM"), peak_of_running(executable, *args)
    peak = max(while_compiling, mebibytes("VmHWM"))
    return added, peak - before, peak


def seconds_to_compile(engine, depth):
    layers, x = make_layers(depth), jnp.ones((64, WIDTH))
    compiled(engine, [], x)
    start = time.perf_counter()
    compiled(engine, layers, x)
    return time.perf_counter() - start


def grows_linearly(title, measure, sizes):
    print(f"{title:36}{'Pliant':>10}{'XLA':>10}")
    ours = []
    for size in sizes:
        ours.append(in_new_process(measure, "Pliant", size))
        print(f"{size:36}{ours[-1]:10.2f}{in_new_process(measure, 'XLA', size):10.2f}", flush=True)
    return ours[-1] / ours[0] <= SLACK * sizes[-1] / sizes[0]


def needs_no_more_memory(path):
    print(f"Importing Pliant adds {in_new_process(peak_of, import_pliant):.1f} MiB.")
    print(f"{'MiB: jit, plugin, XLA':21}{'a call':>19}{'with compiling':>24}{'the process':>24}")
    is_within = True
    for name in runpy.run_path(path)["WORKLOADS"]:
        engines = "Pliant", "plugin", "XLA"
        *ours, xla = (in_new_process(peak_of_a_workload, x, path, name) for x in engines)
        columns = "".join(f"{a:10.1f}{b:7.1f}{c:7.1f}" for a, b, c in zip(*ours, xla, strict=True))
        print(f"{name:16}{columns}", flush=True)
        is_within &= np.less_equal(ours, xla).all()
    return is_within


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(0 if needs_no_more_memory(sys.argv[1]) else 1)
    memory = grows_linearly(
        "MiB that a call adds, by tokens", peak_of_a_call, [1024, 2048, 4096, 8192]
    )
    depth = grows_linearly("seconds to compile, by layers", seconds_to_compile, [6, 60])
    sys.exit(0 if memory and depth else 1)
