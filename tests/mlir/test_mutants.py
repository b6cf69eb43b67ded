"""Where machine code tells a changed function from the original, `validate` does not pass it."""

import pytest

from tests.mlir.real import need
from tools.census import mutants
from tools.census.whole_cases import cases

CASES = {case.name: case for case in cases()}


@pytest.fixture(autouse=True)
def compiler():
    need(22)


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.sweep] if i % 15 else []) for i, x in enumerate(CASES)],
)
def test_no_mutant_is_missed(name):
    word, mutant = mutants.examine(CASES[name], seed=0)
    assert word != "missed", mutant


def test_a_judge_that_passes_everything_is_found_out(monkeypatch):
    case, judge = CASES["vector.reduction add i8"], mutants.judge_function
    assert mutants.examine(case, seed=0)[0] == "caught"
    monkeypatch.setattr(mutants, "judge_function", lambda old, _, *rest: judge(old, [old], *rest))
    assert mutants.examine(case, seed=0)[0] == "missed"
