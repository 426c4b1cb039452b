"""Runs the snippets of each page, many of which assert what their text says."""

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
USERS_COMMAND = re.compile(r"pliant |JAX_PLATFORMS=pliant python ")


def snippets(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    return [re.sub(r"(seconds[= ])60\b", r"\g<1>1", snippet) for snippet in found]


def commands(page):
    lines = "".join(snippets(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def pages_where(condition):
    pages = list(filter(condition, PAGES))
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


def run(command, **environment):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | environment | {"PATH": path}
    done = subprocess.run(command, shell=True, env=environment, capture_output=True, check=False)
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
                "import jax; assert jax.numpy.ones(2).device.platform == 'pliant'"
            )
        run(command)


@pages_where(lambda page: not all(map(USERS_COMMAND.match, commands(page))))
def test_the_builds_and_benchmarks_exist_that_are_named_in(page):
    """They take too long to run here."""
    text = "\n".join(commands(page))
    for target in re.findall(r"^make ([\w-]+)", text, re.MULTILINE):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    for path in re.findall(
        r"(?<![\w/])(?:benchmarks|examples|tests|tools|build/tests)/[\w/.]+", text
    ):
        assert (ROOT / path).exists()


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
