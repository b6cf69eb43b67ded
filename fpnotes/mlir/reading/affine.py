"""Affine maps, such as `affine_map<(d0, d1) -> (d0 * 2 + d1, 0)>`."""

import ast
import operator
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from fpnotes.ir import arith
from fpnotes.ir.tracing import Value
from fpnotes.ir.unspecified import pattern
from fpnotes.mlir.reading.flags import NO_SIGNED_WRAP
from fpnotes.mlir.reading.literals import INDEX

# Python's `@` binds as tightly as MLIR's `ceildiv`, so Python's parser can read the expressions.
_SPELLINGS = {"floordiv": "//", "ceildiv": "@", "mod": "%"}
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.MatMult: lambda a, b: -(-a // b),
    ast.Mod: operator.mod,
}
Divisor = Callable[[Value], Value]  # It makes a divisor that is no constant safe to divide by.


class AffineMap(NamedTuple):
    inputs: tuple[str, ...]  # the dimensions, then the symbols
    results: tuple[ast.expr, ...]

    def __call__(self, point: Sequence[int]) -> tuple[int, ...]:
        values = dict(zip(self.inputs, point))
        return tuple(_evaluated(result, values) for result in self.results)

    def traced(self, point: Sequence[Value], divisor: Divisor) -> tuple[list[Value], list[Value]]:
        """The results in i64, and the conditions under which a step on the way overflows."""
        values, overflows = dict(zip(self.inputs, point)), list[Value]()
        return [_traced(result, values, overflows, divisor) for result in self.results], overflows

    def plain_inputs(self) -> list[int | None]:
        """For each result, which input it is, if it is nothing more than one."""
        return [self.inputs.index(x.id) if isinstance(x, ast.Name) else None for x in self.results]

    def is_zero(self, axis: int) -> bool:
        return ast.unparse(self.results[axis]) == "0"

    def __str__(self) -> str:
        return f"({', '.join(map(ast.unparse, self.results))})"


@lru_cache(maxsize=256)
def affine_map(text: str) -> AffineMap:
    match = re.fullmatch(r"affine_map<([\w\s,()\[\]]*)->\s*\(([\w\s,()*+-]{0,400})\)\s*>", text)
    if not match:
        raise ValueError(f"the map {text[:200]} is not supported")
    python = re.sub(r"\b(floordiv|ceildiv|mod)\b", lambda word: _SPELLINGS[word[0]], match[2])
    try:
        listed: Any = ast.parse(f"[{python}]", mode="eval").body
    except SyntaxError as error:
        raise ValueError(f"the map {text} is not supported") from error
    return AffineMap(tuple(re.findall(r"\w+", match[1])), tuple(listed.elts))


def map_of(loops: int, results: Sequence[int | str]) -> AffineMap:
    """A map from `d0`, `d1` and so on. A number in `results` names one of those."""
    inputs = ", ".join(f"d{i}" for i in range(loops))
    outputs = ", ".join(f"d{x}" if isinstance(x, int) else x for x in results)
    return affine_map(f"affine_map<({inputs}) -> ({outputs})>")


def _traced(
    node: ast.expr, values: dict[str, Value], overflows: list[Value], divisor: Divisor
) -> Value:
    def times(x: Value, factor: int) -> Value:
        if factor not in (0, 1):
            ends = (INDEX.min, INDEX.max) if factor > 0 else (INDEX.max, INDEX.min)
            least, most = -(-ends[0] // factor), min(ends[1] // factor, INDEX.max)
            overflows.append((x < least) | (x > most))
        return x * pattern(factor, INDEX)

    if _is_constant(node):
        return pattern(_evaluated(node, {}), INDEX)
    if isinstance(node, ast.Name):
        return values[node.id]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return times(_traced(node.operand, values, overflows, divisor), -1)
    if not isinstance(node, ast.BinOp) or type(node.op) not in _OPERATORS:
        raise ValueError(f"the affine expression {ast.unparse(node)} is not supported")
    a = _traced(node.left, values, overflows, divisor)
    if isinstance(node.op, ast.Mult) and _is_constant(node.right):
        return times(a, _evaluated(node.right, {}))
    b = _traced(node.right, values, overflows, divisor)
    if isinstance(node.op, ast.Mult):
        overflows.append(NO_SIGNED_WRAP["muli"](a * b, a, b))
        return a * b
    if isinstance(node.op, ast.Add | ast.Sub):
        b = times(b, -1) if isinstance(node.op, ast.Sub) else b  # MLIR has no other subtraction.
        overflows.append(NO_SIGNED_WRAP["addi"](a + b, a, b))
        return a + b
    if not _is_constant(node.right):
        b = divisor(b)
    elif _evaluated(node.right, {}) <= 0:
        raise ValueError(f"the affine expression {ast.unparse(node)} is not supported")
    quotient, rest = arith.divsi(a, b), arith.remsi(a, b)
    if isinstance(node.op, ast.Mod):
        return arith.select(rest < 0, rest + b, rest)
    if isinstance(node.op, ast.FloorDiv):
        return arith.select(rest < 0, quotient - 1, quotient)
    return arith.select(rest > 0, quotient + 1, quotient)


def _is_constant(node: ast.expr) -> bool:
    return not any(isinstance(part, ast.Name) for part in ast.walk(node))


def _evaluated(node: ast.expr, values: dict[str, int]) -> int:
    if isinstance(node, ast.Name):
        return values[node.id]
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -_evaluated(node.operand, values)
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        left, right = _evaluated(node.left, values), _evaluated(node.right, values)
        if right > 0 or isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
            return _OPERATORS[type(node.op)](left, right)
    raise ValueError(f"the affine expression {ast.unparse(node)} is not supported")
