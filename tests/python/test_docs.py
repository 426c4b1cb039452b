"""The guide's snippets assert what its text says."""

import re

from helpers import ROOT


def test_the_guide_to_dynamic_shapes():
    page = ROOT / "docs" / "dynamic-shapes.md"
    snippets = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert len(snippets) > 5
    exec(compile("\n".join(snippets), str(page), "exec"), {"__name__": "guide"})
