"""The `pliant` command for the GPU."""

from pathlib import Path

import numpy as np
import pytest
from commands import fails, succeeds
from helpers import ADD, normal

RUN = ("run", "add.pliant", "x.npy", "x.npy", "-o", "sum.npy")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PLIANT_DEVICE")
    Path("add.mlir").write_text(ADD)
    np.save("x.npy", normal(5, 3))


def device_of(*args):
    return "cuda" if ", for cuda," in succeeds("explain", *args) else "cpu"


def test_compile_run_and_bench():
    succeeds("compile", "add.mlir", "--target", "cuda", "-o", "add.pliant")
    assert succeeds(*RUN) == "result0: f32[5, 3]\n"
    np.testing.assert_array_equal(np.load("sum.npy"), 2 * normal(5, 3))
    assert "\non cuda" in succeeds("bench", "add.pliant", "--seconds", "0")


@pytest.mark.parametrize("source", ["add.mlir", "add.pliant"])
def test_the_target_the_option_and_the_variable_choose_the_device(source, monkeypatch):
    succeeds("compile", "add.mlir", "--target", "x86-64,aarch64,cuda", "-o", "add.pliant")
    assert device_of(source) == "cpu"
    assert device_of(source, "--target", "cuda") == "cuda"
    assert device_of(source, "--option", "device=cuda") == "cuda"
    monkeypatch.setenv("PLIANT_DEVICE", "cuda")
    assert device_of(source) == "cuda"
    assert device_of(source, "--target", "host") == "cpu"
    assert device_of(source, "--option", "device=cpu") == "cpu"


def test_opt_runs_the_passes_of_the_target():
    assert "fusion" in succeeds("opt", "add.mlir", "--target", "cuda", "-p", "all")
    succeeds("opt", "add.mlir", "-p", "chain")
    assert 'unknown pass "chain"' in fails("opt", "add.mlir", "--target", "cuda", "-p", "chain")


def test_mistakes(monkeypatch):
    assert "can be tuned" in fails("tune", "add.mlir", "--target", "cuda", "-o", "add.pliant")
    succeeds("compile", "add.mlir", "-o", "add.pliant")
    assert "none for the device cuda" in fails(*RUN, "--option", "device=cuda")
    assert "is not for device=cuda" in fails(*RUN, "--option", "device=cuda", "--target", "host")
    monkeypatch.setenv("PLIANT_DEVICE", "gpu")
    assert "PLIANT_DEVICE is cpu or cuda" in fails("explain", "add.mlir")
    assert "compile" in succeeds("--help")


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("LD_LIBRARY_PATH", "", "libcuda.so.1"),
        ("PLIANT_EMULATOR_DEVICES", "0", "the NVIDIA driver finds none"),
        ("PLIANT_EMULATOR_CAPABILITY", "7.5", "compute capability 7.5"),
        ("PLIANT_EMULATOR_MEMORY", "100", "bytes of the GPU's memory"),
    ],
)
def test_only_running_needs_a_gpu(emulator, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    succeeds("compile", "add.mlir", "--target", "cuda", "-o", "add.pliant")
    assert device_of("add.pliant") == "cuda"
    assert cause in fails(*RUN)
    assert cause in fails("bench", "add.pliant")
