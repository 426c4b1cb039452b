"""Resident memory, and new processes to measure it in. This imports no engine."""

import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def mebibytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def reset_peak():
    Path("/proc/self/clear_refs").write_text("5")


def peak_of(call):
    """What it adds to the process."""
    reset_peak()
    before = mebibytes("VmRSS")
    call()
    return mebibytes("VmHWM") - before


def in_new_process(measure, *args):
    """With an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PLIANT_CACHE_DIR"] = cache
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(measure, *args).result()
