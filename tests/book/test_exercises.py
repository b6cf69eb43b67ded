"""Each printed solution passes its grader, and a plausible wrong answer does not."""

import importlib
import re
from pathlib import Path

import nbformat
import pytest

from fpnotes import book

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def exercises(path):
    """For each: its number, the chapter's imports, the stub, the solution, and the grading line."""
    cells = nbformat.read(path, as_version=4).cells
    first = next(cell.source for cell in cells if cell.cell_type == "code")
    imports = first.replace("book.setup()", "")
    for cell, after in zip(cells, cells[1:]):
        grading = re.search(r'^book\.grade\("([\d.]+)".*', cell.source, re.M)
        if grading and cell.cell_type == "code":
            solution = re.search(r"<details>.*?```python\n(.*?)```", after.source, re.S)[1]
            yield pytest.param(
                grading[1], imports, cell.source, solution, grading[0], id=grading[1]
            )


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_chapter_grades_three_to_five_exercises(path):
    assert 3 <= len(list(exercises(path))) == path.read_text().count("### Exercise") <= 5


@pytest.mark.parametrize(
    "number, imports, stub, solution, grading", [e for p in NOTEBOOKS for e in exercises(p)]
)
def test_exercise(number, imports, stub, solution, grading, capsys):
    exec(f"{imports}\n{stub}", {})
    assert "not solved yet" in capsys.readouterr().out
    exec(f"{imports}\n{solution}\n{grading}", {})
    assert f"Exercise {number}: right" in capsys.readouterr().out
    wrong = importlib.import_module(f"tests.book.wrong_answers.chapter{number.split('.')[0]}")
    book.grade(number, wrong.WRONG[number])
    verdict = capsys.readouterr().out
    witness = "A weight of 1 " if number == "13.3" else "input"
    assert f"Exercise {number}: not yet" in verdict and witness in verdict
