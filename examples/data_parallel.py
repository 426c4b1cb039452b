"""Trains the small transformer on batches of many lengths, in several processes on this machine.

Each process reads its own share of each batch, and all hold the same weights. Nothing here is
particular to Pliant: it is `jax.distributed` and `jax.jit` under `JAX_PLATFORMS=pliant`.
"""

import argparse
import os
import socket
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from demo import VOCABULARY, make_weights, transformer
from jax.sharding import Mesh, NamedSharding, PartitionSpec

LENGTHS = (48, 64, 80, 100, 128)


def loss_of(weights: dict, tokens: jax.Array) -> jax.Array:
    logits = jax.vmap(transformer, (None, 0))(weights, tokens[:, :-1])
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), tokens[:, 1:, None], -1).mean()


def train_step(weights: dict, tokens: jax.Array) -> tuple[dict, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, tokens)
    return jax.tree.map(lambda w, g: w - 0.5 * g, weights, gradients), loss


def make_batch(step: int, rows: int) -> np.ndarray:
    """Texts that count upwards."""
    starts = np.random.default_rng(step).integers(VOCABULARY, size=(rows, 1), dtype=np.int32)
    return (starts + np.arange(LENGTHS[step % len(LENGTHS)] + 1, dtype=np.int32)) % VOCABULARY


def train(steps: int, rows: int) -> None:
    mesh = Mesh(np.array(jax.devices()), ("data",))
    whole, by_rows = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in ((), ("data",)))
    weights = jax.tree.map(
        lambda w: jax.make_array_from_process_local_data(whole, np.asarray(w)),
        make_weights(np.random.default_rng(0)),
    )
    step_on_all = jax.jit(train_step, out_shardings=whole, donate_argnums=0)
    tokens, seconds = 0, 0.0
    for step in range(steps):
        batch = make_batch(step, rows)
        own = np.split(batch, jax.process_count())[jax.process_index()]
        start = time.perf_counter()
        weights, loss = step_on_all(weights, jax.make_array_from_process_local_data(by_rows, own))
        loss = float(loss)
        if step >= len(LENGTHS):
            tokens, seconds = tokens + batch[:, 1:].size, seconds + time.perf_counter() - start
        if jax.process_index() == 0 and (step % 10 == 0 or step == steps - 1):
            print(f"step {step}: loss {loss:.4f}", flush=True)
    if jax.process_index() == 0 and tokens > 0:
        print(f"{tokens / seconds:.0f} tokens a second, once each length has been seen")


def start_processes(count: int, cores_each: int) -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    cores = sorted(os.sched_getaffinity(0))
    cores_each = cores_each or max(1, len(cores) // count)
    processes = []
    for index in range(count):
        # A process inherits the cores of the one that starts it.
        own = range(index * cores_each, (index + 1) * cores_each)
        os.sched_setaffinity(0, {cores[i % len(cores)] for i in own})
        line = [sys.executable, *sys.argv, f"--coordinator={coordinator}", f"--index={index}"]
        processes.append(subprocess.Popen(line))
    return max(abs(process.wait()) for process in processes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--rows", type=int, default=48, help="of a whole batch")
    parser.add_argument("--platform", choices=["pliant", "cpu"], default="pliant")
    parser.add_argument("--cores", type=int, default=0, help="for each (default: an equal share)")
    parser.add_argument("--coordinator", help="host:port of process 0, to start one by hand")
    parser.add_argument("--index", type=int, default=0, help="of that process")
    options = parser.parse_args()
    if options.processes < 1 or options.rows % options.processes != 0:
        parser.error(f"{options.processes} processes cannot share {options.rows} rows equally")
    if options.coordinator is None:
        return start_processes(options.processes, options.cores)
    jax.config.update("jax_platforms", options.platform)
    jax.distributed.initialize(options.coordinator, options.processes, options.index)
    train(options.steps, options.rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
