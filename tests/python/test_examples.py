"""Each example checks its own results, and fails if they are wrong."""

import re
import subprocess
import sys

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
