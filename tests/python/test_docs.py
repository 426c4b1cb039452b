"""The guides' snippets assert what their text says."""

import re
import subprocess

import pytest
from helpers import ROOT


@pytest.mark.parametrize(("name", "least"), [("dynamic-shapes.md", 6), ("pallas.md", 2)])
def test_the_snippets_of_a_guide(name, least):
    page = ROOT / "docs" / name
    snippets = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert len(snippets) >= least
    exec(compile("\n".join(snippets), str(page), "exec"), {"__name__": "guide"})


def test_the_snippets_on_deploying(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "deploying.md").read_text()
    python, c = (re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("python", "c"))
    exec(python, {})
    library = ROOT / "build" / "lib"
    flags = [f"-I{ROOT / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-lpliant_runtime"]
    subprocess.run(["clang-22", "-xc", "-", *flags], input=c, text=True, check=True)
    assert subprocess.check_output("./a.out") == b"26\n"


def test_each_feature_of_pallas_names_a_test():
    page = (ROOT / "docs" / "pallas.md").read_text()
    named = re.findall(r"^\| (?:After )?0\..*\| (.*) \|$", page, re.MULTILINE)
    tests = "".join(path.read_text() for path in ROOT.glob("tests/python/test_pallas*.py"))
    assert len(named) > 20
    assert [name for name in named if f"def test_{name.strip('`')}(" not in tests] == []
