"""Each example checks its own results, and fails if they are wrong."""

import re
import runpy
import subprocess
import sys

import jax
import numpy as np
import pytest
from helpers import ROOT


def run_example(name, *args):
    line = [sys.executable, ROOT / "examples" / name, *args]
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, timeout=900, check=True).stdout


def test_demo():
    assert re.search(r"compiles +1 +3\n", run_example("demo.py", "--lengths", "3"))


@pytest.mark.download
def test_embed():
    printed = run_example("embed.py", "Who is making bread?")
    assert "500 sentences" in printed
    assert "compiles: Pliant 1," in printed
    assert "baker" in printed.split("nearest to")[1].splitlines()[1]


@pytest.mark.download
def test_generate():
    printed = run_example("generate.py")
    assert printed.count("gives the same tokens") == 3
    assert "to the end of the text" in printed
    assert "to the limit" in printed
    assert "compiles: 1\n" in printed


@pytest.mark.download
def test_edge(tmp_path):
    """`make check-package` builds the C program, and this compares it with JAX."""
    run_example("edge/export.py", tmp_path)
    model = runpy.run_path(ROOT / "examples" / "edge" / "export.py")["make_model"]()
    labels = (tmp_path / "labels.txt").read_text().splitlines()
    for height, width in ((224, 224), (97, 301), (1, 1)):
        squares = np.add.outer(np.arange(height) // 16, np.arange(width) // 16) % 2
        image = (squares[..., None] * (255, 180, 90)).astype(np.uint8)
        (tmp_path / "a.ppm").write_bytes(b"P6 %d %d 255\n" % (width, height) + image.tobytes())
        line = [ROOT / "build-package" / "classify", "resnet50.pliant", "labels.txt", "a.ppm"]
        printed = subprocess.check_output(line, cwd=tmp_path, text=True)
        percent, label = re.search(r"([\d.]+)%  (.*)", printed).groups()
        chances = jax.jit(model)(image)
        assert label == labels[chances.argmax()].split(",")[0]
        assert float(percent) == pytest.approx(100 * float(chances.max()), abs=0.01)
