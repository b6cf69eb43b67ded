"""Change one thing in each function of the census. If `validate` passes it, machine code must too.

python -m tools.census.mutants [seed]
"""

import random
import re
import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np

import fpnotes as fp
from fpnotes.mlir.tools.toolchain import find_mlir_opt
from fpnotes.mlir.validation.files import functions_after
from fpnotes.mlir.validation.functions import judge_function
from fpnotes.mlir.validation.tolerances import Tolerances

from .elementwise import Case
from .whole_cases import cases
from .whole_functions import compared, machine_code, reading, sample

RELEASE, TRIES = 22, 6
# A word may become another of its group. They are ops, kinds, operands and parts of maps.
_ALIKE = [
    "addf subf mulf maximumf minimumf maxnumf minnumf",
    "addi subi muli andi ori xori",
    "add mul and or xor",
    "maxsi minsi maxui minui",
    "smax smin umax umin",
    "fadd fmul",
    "fmax fmin fmaximum fminimum",
    "reduce_sum reduce_product reduce_max reduce_min",
    "reduce_all reduce_any",
    "pooling_nhwc_sum pooling_nhwc_max pooling_nhwc_min",
    "pooling_nhwc_max_unsigned pooling_nhwc_min_unsigned",
    "min max",
    "floordiv ceildiv mod",
    "parallel reduction",
    "PROPAGATE IGNORE",
    "true false",
    "nsw nuw",
    "index_cast index_castui",
    "zext sext",
    "nnan ninf nsz",
    "d0 d1",
    "i j",
    "%a %b",
]


def mutants(text: str) -> Iterator[str]:
    """Each differs from the text in one word or one number. Many are not valid MLIR."""
    for match in re.compile(r"%?\w+").finditer(text, text.index("\n")):
        word = match[0]
        others = [x for group in _ALIKE if word in group.split() for x in group.split()]
        if word.isdigit():  # A constant does not go down to 0, as a step of 0 would never end.
            is_step = word == "1" and text.startswith(" : index", match.end())
            others = [str(int(word) + 1), str(abs(int(word) - (not is_step)))]
        yield from (text[: match.start()] + x + text[match.end() :] for x in others if x != word)


def machine_code_differs(case: Case, mutant: str) -> bool:
    """Does the mutant give another result than the original, and one that no free choice gives?"""
    programs = reading(case.text, RELEASE)
    inputs, results = sample(programs), []
    for text in case.text, mutant:
        run = machine_code(fp.mlir.lower(text, case.passes, release=RELEASE), RELEASE)
        results.append(np.array([run(inputs, place) for place in range(len(programs))]))
    old, new = results
    rows = ((old != new) & ((old == old) | (new == new))).any(axis=0)
    rows |= ((old == 0) & (np.signbit(old) != np.signbit(new))).any(axis=0)
    some = [x[rows] for x in inputs]
    return bool(rows.any()) and compared(programs, some, list(new[:, rows])).startswith("differs")


def _drawn(case: Case, seed: int) -> Iterator[str]:
    """If the types leave nothing in the function to change, its lowered form may have more."""
    draw = random.Random(f"{seed} {case.name}")
    for passes in None, case.passes:
        text = fp.mlir.lower(case.text, passes, release=RELEASE) if passes else case.text
        found = list(mutants(text))
        yield from draw.sample(found, min(TRIES * (3 if passes else 1), len(found)))


def examine(case: Case, seed: int) -> tuple[str, str]:
    """What became of one valid mutant, and its text."""
    tool = find_mlir_opt(RELEASE)
    (old,) = functions_after(tool, case.text, [])
    for mutant in _drawn(case, seed):
        try:
            after = functions_after(tool, mutant, [])
        except RuntimeError:
            continue
        report = judge_function(old, after, Tolerances(), "a mutation").report
        if not report:
            return "not judged" if report is None else "caught", mutant
        try:
            return "missed" if machine_code_differs(case, mutant) else "harmless", mutant
        except RuntimeError:
            return "passed, and does not compile", mutant
    return "no valid mutant", ""


def main(seed: int) -> None:
    counts = Counter[str]()
    for case in cases():
        word, mutant = examine(case, seed)
        counts[word] += 1
        print(f"{word}: {case.name}", mutant if word == "missed" else "", flush=True)
    print(dict(counts))
    sys.exit(counts["missed"] > 0)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
