"""The plugin as one file, for clients other than JAX."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from platforms import LIBRARY


@pytest.fixture(scope="module")
def lone_copy(tmp_path_factory):
    copy = Path(shutil.copy(LIBRARY, tmp_path_factory.mktemp("plugins")))
    yield copy
    copy.unlink()


def test_the_plugin_needs_only_libraries_that_every_linux_has(lone_copy):
    listed = subprocess.run(["ldd", lone_copy], capture_output=True, text=True, check=True).stdout
    needed = set(re.findall(r"(\S+)\.so\S* =>", listed))
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libstdc++", "libgcc_s", "libz"}


def test_a_c_program_makes_the_calls_of_gomlx(lone_copy, tmp_path):
    source, program = Path(__file__).with_name("gomlx_client.c"), tmp_path / "client"
    subprocess.run(["clang-22", "-Wall", "-Werror", source, "-o", program], check=True)
    environment = {"PLIANT_CACHE_DIR": os.fspath(tmp_path / "cache")}
    result = subprocess.run(
        [program, lone_copy], env=environment, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    *lines, error = result.stdout.splitlines()
    assert lines == [
        "PJRT 0.104 with stablehlo_current_version",
        "pliant, Pliant, process 0",
        "device 0, addressable 1",
        "device 1, addressable 1",
        "main: 1 results of 12 bytes",
        "on device 1: 0 1 2",
        "main: 1 results of 0 bytes",
        "on device 0: 1 4",
        "on device 0: 25 4 9 16",
        "shared 1",
        "on device 0: 0x3f800000 0x40000000",
        "error 3: a bitcast cannot turn 8 bytes into 12",
        "on device 0: 1 2",
        "assigned 0 1",
        "main: 1 results of 8 bytes",
        "on device 0: 2 20",
        "on device 1: 2 20",
    ]
    assert re.match(r"error 3: .*main", error)
