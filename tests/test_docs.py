"""The docs' examples run, and the reference covers every public name."""

import re
import subprocess
import sys
from pathlib import Path

import fpnotes as fp
from fpnotes.ir.graph import OPS
from fpnotes.references.table import FUNCTIONS

ROOT = Path(__file__).parents[1]


def code_in(name):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / name).read_text(), re.S))


def test_the_guide_is_a_passing_pytest_file(tmp_path):
    (tmp_path / "test_kernels.py").write_text(code_in("docs/testing-your-kernel.md"))
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "5 passed" in result.stdout, result.stdout


def test_the_readme_runs(capsys):
    exec(code_in("README.md"), {})
    assert "poison" in capsys.readouterr().out


def test_the_reference_names_everything():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text()))
    names = [*fp.__all__, *fp.specs.__all__, *FUNCTIONS, *(op.split(".")[1] for op in OPS)]
    assert set(names) <= words
