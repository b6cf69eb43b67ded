"""The test file that chapter 9 prints is the one that runs."""

import re
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[2]


def test_the_chapter_shows_the_whole_file():
    cells = nbformat.read(ROOT / "notebooks" / "09_audit_a_kernel.ipynb", as_version=4).cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    fences = re.findall(r"```python\n(.*?)```", prose, re.S)
    listings = [fence for fence in fences if "def test_" in fence]
    assert listings == [(ROOT / "tests" / "kernels" / "test_gelu.py").read_text()]
