import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "numbers": set(),
    "ir": {"extras", "numbers"},
    "kernels": {"ir", "numbers"},
    "references": {"numbers"},
    "checking": {"extras", "numbers", "references"},
}


def test_importing_loads_nothing_heavy():
    code = "import sys, fpnotes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    assert "numpy" in loaded
    assert not {"torch", "matplotlib", "z3", "xdsl", "scipy", "IPython"} & set(loaded)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    text = "".join(path.read_text() for path in (ROOT / "fpnotes" / layer).rglob("*.py"))
    assert set(re.findall(r"^from fpnotes\.(\w+)", text, re.M)) - {layer} == MAY_IMPORT[layer]
