"""Several processes on loopback, through `jax.distributed`."""

import os
import re
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from helpers import ROOT
from marks import slow

FOLDER = Path(__file__).parent
PROLOGUE = """
import os, sys, time, jax, numpy as np
index, count = int(sys.argv[2]), int(sys.argv[3])
jax.distributed.initialize(sys.argv[1], count, index)
from sharded import *

def total(x):
    return x.sum(0)

def add_up(length):
    mesh = Mesh(np.array(jax.devices()), ("x",))
    x = put(np.ones((jax.device_count(), length), np.float32), mesh, P("x"))
    return np.asarray(jax.jit(total, out_shardings=NamedSharding(mesh, P()))(x))
"""


def run_processes(count, script, devices=1, **environment):
    """Gives what each printed after `say:`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"127.0.0.1:{free.getsockname()[1]}"
    paths = f"{FOLDER}:{FOLDER.parent}"
    environment |= {"JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": paths}
    line = [sys.executable, "-uc", PROLOGUE + textwrap.dedent(script), coordinator]
    processes = [
        subprocess.Popen(
            [*line, str(index), str(count)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        for index in range(count)
    ]
    try:
        printed = [process.communicate(timeout=300)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * count
    return [re.findall(r"say: (.*)", text) for text in printed]


@pytest.mark.parametrize(("count", "devices"), [slow(2, 1), (2, 2), slow(4, 1)])
def test_collectives_and_training(count, devices):
    script = """
        for name in COLLECTIVES:
            check_collective(name, jax.device_count())
        for name in PARALLELISMS:
            check_training(name, jax.device_count())
        print("say:", jax.default_backend(), jax.process_index(), jax.device_count())
    """
    wanted = [[f"cpu {index} {count * devices}"] for index in range(count)]
    assert run_processes(count, script, devices) == wanted


@pytest.mark.slow
def test_each_of_four_processes_holds_a_quarter_of_the_state():
    script = """
        import ctypes, gc, pathlib, re

        def resident():
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)
            status = pathlib.Path("/proc/self/status").read_text()
            return int(re.search(r"RssAnon:\\s*(\\d+)", status)[1])

        def train(width):
            step, state, batch = prepare_training("fully_sharded", np.array(jax.devices()), width)
            return step(step(state, batch(4, 4))[0], batch(4, 4))[0]

        train(32)
        before, state = resident(), train(1024)
        time.sleep(15)  # until the pool has given back what only a step needs
        print("say:", resident() - before)
    """
    [[alone]], shared = run_processes(1, script), run_processes(4, script)
    assert int(alone) > 190_000
    assert max(int(held) for [held] in shared) <= 0.35 * int(alone)


def test_processes_that_disagree_are_told_and_can_go_on():
    script = """
        try:
            add_up(3 + index)
        except Exception as error:
            print("say:", error)
        print("say:", add_up(2))
    """
    for error, total in run_processes(2, script):
        assert re.search(r"disagree about a collective: .*f32\[1, [34]\].* where process", error)
        assert total == "[2. 2.]"


@pytest.mark.alone
@pytest.mark.parametrize(("stalls", "most_seconds"), [(False, 2), slow(True, 7)])
def test_a_peer_that_dies_or_stalls(stalls, most_seconds, tmp_path):
    script = f"""
        add_up(2)
        done, gone = (os.path.join({str(tmp_path)!r}, name) for name in ("done", "gone"))

        def wait_for(path):
            while not os.path.exists(path):
                time.sleep(0.05)

        if index == 1:
            if {stalls}:
                wait_for(done)
            os.mkdir(gone)
            os._exit(0)
        start = time.time()
        for _ in range(2):
            try:
                add_up(2)
            except Exception as error:
                print("say:", error)
        print("say:", time.time() - start)
        os.mkdir(done)
        wait_for(gone)
        time.sleep(0.5)  # JAX aborts a process whose coordinator ends first.
        os._exit(0)
    """
    first, second, seconds = run_processes(2, script, PLIANT_COLLECTIVE_TIMEOUT="5")[0]
    assert "process 1 has failed or gone, or did not answer within 5 s" in first
    assert "must be started again" in second
    assert float(seconds) < most_seconds


def test_ctrl_c_reaches_a_process_that_waits_for_a_peer(tmp_path):
    script = f"""
        import signal, threading
        add_up(2)
        done, gone = (os.path.join({str(tmp_path)!r}, name) for name in ("done", "gone"))
        if index == 0:
            signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                add_up(2)
            except KeyboardInterrupt:
                print("say:", jnp.ones(3).sum())
        else:
            while not os.path.exists(done):
                time.sleep(0.05)
            os.mkdir(gone)
            os._exit(0)
        os.mkdir(done)
        while not os.path.exists(gone):
            time.sleep(0.05)
        time.sleep(0.5)  # JAX aborts a process whose coordinator ends first.
        os._exit(0)
    """
    assert run_processes(2, script) == [["3.0"], []]


def test_handlers_in_all_processes_see_the_same_run(tmp_path):
    script = f"""
        import ffi_handlers, pathlib
        folder = pathlib.Path({str(tmp_path)!r}, str(index))
        folder.mkdir()
        ffi_handlers.register(folder, "pliant")
        mesh = Mesh(np.array(jax.devices()), ("x",))
        specs = dict(in_specs=P("x"), out_specs=P("x"), check_vma=False)
        report = jax.jit(jax.shard_map(ffi_handlers.report, mesh=mesh, **specs))
        for _ in range(2):
            if index == 0:
                jnp.ones(3).sum()  # The processes differ in how many runs they have had.
            seen = report(put(np.ones(4, np.float32), mesh, P("x")))
            for field in (seen.run_low, seen.ordinal, seen.partition):
                print("say:", *(shard.data[0] for shard in field.addressable_shards))
    """
    first, second = run_processes(2, script, devices=2)
    assert first[0] == second[0] != first[3] == second[3]
    assert (first[1:3], second[1:3]) == (["0 1", "0 1"], ["0 1", "2 3"])


@pytest.mark.slow
def test_the_example_learns_the_same_in_one_process_and_in_two():
    def losses(count):
        line = [
            ROOT / "examples/data_parallel.py",
            "--steps=11",
            "--rows=8",
            f"--processes={count}",
        ]
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
        printed = subprocess.check_output([sys.executable, *line], env=environment, text=True)
        return [float(loss) for loss in re.findall(r"loss (.*)", printed)]

    first, last = losses(1)
    assert last < first
    assert losses(2) == pytest.approx([first, last], abs=2e-3)
