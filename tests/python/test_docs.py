"""Runs the snippets of each page, many of which assert what their text says."""

import itertools
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, normal

import pliant

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]

# What the snippets leave to the reader.
GIVEN = """
import jax, numpy as np, pliant
params, tokens = np.ones((9, 4), np.float32), np.ones((2, 8), np.int32)
cache, row, i = jax.numpy.zeros((5, 4)), np.ones(4, np.float32), 2
def fun(params, tokens): return jax.nn.softmax(params[tokens])
def update(cache, row, i): return cache.at[i].set(row)
def serve_some_requests(): f(params, tokens)
"""
MODEL = """
func.func @main(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = stablehlo.tanh %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
"""
MODEL_WITH_WEIGHTS = """
func @main(%x: f32[n, 3], %w: f32[3, 8]) {
  %y = dot %x, %w lhs_labels=[0, 2] rhs_labels=[2, 1] rank=2
  return %y
}
"""
USERS_COMMAND = re.compile(r"pliant |(PLIANT_DEVICE=cuda )?JAX_PLATFORMS=pliant python ")
SHORTER = {
    r"(seconds[= ])60\b": r"\g<1>1",
    r"(PROGRAMS=|SWEEPS=|random_\w+\.py )\d+": r"\g<1>1",
    r"^(pliant tune (?!.*--seconds).*)": r"\1 --seconds 1",
    r"--processes 4": "--processes 4 --steps 2",
    r"harnesses\.py$": "harnesses.py --sample=1 --limit=5",
}
# The commands that cannot run within these tests. What they name must exist.
NOT_RUN = {
    "runs these tests, or longer ones": r"^make (test|check-fuzz|compare)|pytest|^source ",
    "runs every workload under QEMU": "benchmarks/workloads",
    "test_examples.py or test_devices.py needs it done": r"^make (demo|runtime-aarch64)",
    "`make check-package` or `make check-examples` runs it": r"^cmake|examples/edge|^out/classify",
    "`make check-gpu-bundle` runs it, or it needs a GPU": "gpu-bundle|gpu_check",
    "needs two hosts": "host0",
    "measures, and needs an idle machine": r"^make benchmark",
}


def snippets(page, language):
    text = page.read_text()
    for pattern, shorter in SHORTER.items():
        text = re.sub(pattern, shorter, text, flags=re.MULTILINE)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page):
    lines = "".join(snippets(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def pages_where(condition):
    pages = list(filter(condition, PAGES))
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


def run(command, **environment):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | environment | {"PATH": path}
    done = subprocess.run(
        command, shell=True, env=environment, capture_output=True, timeout=900, check=False
    )
    assert done.returncode == 0, f"{command}: {done.stderr.decode()}"
    return done.stdout


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path / "cache"))


@pages_where(lambda page: snippets(page, "python"))
def test_the_python_of(page):
    given = "" if page.name in ("README.md", "distributed.md", "deploying.md") else GIVEN
    Path("page.py").write_text("\n".join([given, *snippets(page, "python")]))
    run("python page.py", JAX_PLATFORMS="pliant" if page.stem in ("plugin", "options") else "cpu")
    for source in snippets(page, "c"):
        Path("page.c").write_text(source)
        include, library = (shlex.quote(str(ROOT / part)) for part in ("include", "build/lib"))
        run(f"clang-22 page.c -I{include} -L{library} -Wl,-rpath,{library} -lpliant_runtime")
        assert run("./a.out") == b"26\n"


@pages_where(lambda page: any(map(USERS_COMMAND.match, commands(page))))
def test_the_commands_of(page):
    Path("model.mlir").write_text(MODEL_WITH_WEIGHTS if page.stem == "cli" else MODEL)
    np.save("x.npy", normal(5, 3))
    np.savez("weights.npz", w=normal(3, 8))
    for command in filter(USERS_COMMAND.match, commands(page)):
        for script in re.findall(r"\w+\.py", command):
            Path(script).write_text(
                "import jax; assert jax.numpy.ones(2).device in jax.devices('pliant')"
            )
        run(command, LD_LIBRARY_PATH=str(ROOT / "build" / "emulator"))


def commands_for_the_checkout(page):
    return list(itertools.filterfalse(USERS_COMMAND.match, commands(page)))


@pytest.mark.slow
@pages_where(commands_for_the_checkout)
def test_the_commands_for_the_checkout_of(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for command in commands_for_the_checkout(page):
        if not re.search("|".join(NOT_RUN.values()), command):
            run(command)


@pages_where(commands_for_the_checkout)
def test_the_targets_and_files_that_are_named_in(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for command in commands_for_the_checkout(page):
        for target in re.findall(r"^make ([\w-]+)", command):
            assert f"\n{target}:" in Path("Makefile").read_text()
        for path in re.findall(r"(?<![\w/])(?:benchmarks|examples|tests)/[\w/.]+", command):
            assert Path(path).exists()


def test_the_benchmarks_can_be_imported():
    """But for those that import the packages of rivals."""
    names = {f"{path.parent.name}.{path.stem}" for path in ROOT.glob("benchmarks/*/*.py")}
    names -= {
        "rivals.models",
        "rivals.engines",
        "rivals.against_tvm",
        "accelerator.torch_workloads",
    }
    run(f"python -c 'import {', '.join(sorted(names))}'", PYTHONPATH=str(ROOT / "benchmarks"))


def test_the_pages_name_each_part_of_the_benchmarks_and_no_other():
    parts = run("python -c 'import run; print(*run.PARTS)'", PYTHONPATH=str(ROOT / "benchmarks"))
    text = " ".join(page.read_text() for page in PAGES)
    named = re.findall(r'PARTS=(\w+|"[\w ]+")|\spart\s`(\w+)`', text)
    assert set(re.findall(r"\w+", str(named))) == set(parts.decode().split())


def test_the_example_of_the_ir():
    Path("example.ir").write_text(
        re.search(r"```\n(func.*?)```", (ROOT / "docs/ir.md").read_text(), re.DOTALL)[1]
    )
    run("pliant compile example.ir -o example.pliant")


def test_the_reference_has_each_public_name():
    reference = (ROOT / "docs" / "python.md").read_text().split("## Reference")[1].split("\n## ")[0]
    names = [*pliant.__all__]
    for kind in (pliant.Executable, pliant.Jitted, pliant.Profile, pliant.SizeProfile):
        names += [f".{name}" for name in vars(kind) if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"`{re.escape(name)}\b", reference)] == []


def test_each_feature_of_pallas_names_a_test():
    page = (ROOT / "docs" / "pallas.md").read_text()
    named = re.findall(r"^\| (?:After )?0\..*\| (.*) \|$", page, re.MULTILINE)
    tests = "".join(path.read_text() for path in ROOT.glob("tests/python/test_pallas*.py"))
    assert len(named) > 20
    assert [name for name in named if f"def test_{name.strip('`')}(" not in tests] == []
