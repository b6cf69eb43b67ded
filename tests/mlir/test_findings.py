"""Each row of docs/findings.md against the real compiler."""

import platform
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from fpnotes.numbers.text import decimal
from tests.mlir.real import need
from tools import hunt

PAGE = Path(__file__).parents[2] / "docs" / "findings.md"
TABLE = PAGE.read_text(encoding="utf-8").split("## Faults")[1].split("###")[0]
ROWS = [
    [cell.strip(" `") for cell in line.split("|")[1:-1]]
    for line in TABLE.splitlines()
    if line.startswith("|")
][2:]
need_once = cache(need)


def test_the_table_was_read():
    assert ROWS and all(len(row) == 8 and row[0] == str(hunt.RELEASE) for row in ROWS)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row[1]}({row[2]})")
def test_a_fault_and_its_twin(row):
    _, name, text, got, want, twin, _, command = row
    need_once(22)
    if name.endswith("-bf16") and platform.machine() != "x86_64":
        pytest.skip("it is the x86 back end that rounds twice")
    assert command == f"python tools/hunt.py {name} {text}"
    program, compiled = hunt.kernels(name)
    x, near = hunt.read(name, text), hunt.read(name, twin)

    assert hunt.wanted(name, x) == want != got
    assert np.ma.is_masked(program(x)) == (got == "poison")
    if got == "poison":  # machine code may give anything
        assert hunt.folds_to_poison(name, x)
        assert not hunt.folds_to_poison(name, near)
    else:
        assert decimal(compiled(x)[0]) == got
    assert decimal(compiled(near)[0]) == decimal(program(near)[0]) == hunt.wanted(name, near)


def test_the_command_prints_got_and_want(capsys):
    need_once(22)
    hunt.main(["cbrt", "-inf"])
    lines = dict(line.rsplit(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (lines["got"], lines["want"], lines["poison in the IR"]) == ("nan", "-inf", "no")
