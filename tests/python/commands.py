"""Runs the `pliant` command."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

PLIANT = Path(sys.executable).with_name("pliant")
if not PLIANT.exists():  # The archive of `make gpu-bundle` runs without being installed.
    PLIANT = Path(__file__).parents[2] / "build" / "pliant"


def command(*args, stdin=None, **environment):
    return subprocess.run(
        [PLIANT, *args],
        input=stdin,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


def succeeds(*args, stdin=None):
    result = command(*args, stdin=stdin)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def fails(*args):
    result = command(*args)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"pliant: .+\n", result.stderr)
    return result.stderr


@contextlib.contextmanager
def running(*args):
    with subprocess.Popen([PLIANT, *args], stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()
