"""What an op that adds up many terms may lose, in any sound order of adding them."""

import math

import numpy as np

from fpnotes.numbers.items import module_of, plain, widen
from fpnotes.numbers.summation import MOST_TERMS, finite, roundoffs, share_rounding_alike
from fpnotes.numbers.types import Array
from fpnotes.tensors.allowance.arrays import Values, blocks, cast, count
from fpnotes.tensors.allowance.operations import Operation, Rule, TensorCore, is_float64

# Tiles and lanes add in other orders than ours, so a running total may hold at least this share
# of the terms' magnitudes, however well they cancel.
LEAST_SHARE = 1 / 8
SAMPLED_ROWS = 16  # of terms, where it would cost too much to look at those of every result
FEW_TERMS = 16  # up to here, sqrt(n) roundoffs are as good as n
BLOCK = 1 << 18  # elements of a matrix that fit in the processor's cache


def sum_errors(operation: Operation, results: list[Values]) -> list[Values]:
    """For each result, a size for its error. It is None for a result that holds no floats."""
    operands, roundoff = operation.operands, operation.precision.accumulator_roundoff
    if operation.rule is Rule.MATMUL:
        magnitudes, counts = [_matmul_magnitude(operation)], [operands[-2].shape[-1]]
    else:
        magnitudes = operation.run([abs(x) for x in operands])
        counts = operation.run([_ones_where_nonzero(x) for x in operands])
    errors: list[Values] = []
    for result, error, terms in zip(results, magnitudes, counts):
        if not is_float64(result) or not count(result):
            errors.append(None)
            continue
        xp = module_of(result)
        terms = abs(xp.asarray(terms, dtype=xp.float64, device=result.device))
        terms = xp.asarray(terms.clip(min=max(operation.terms, 1)))
        behaviour = _behaviour(operation, result, terms)
        # Each magnitude gives way to its error, so that no other large array is made.
        for block, size, n, share, alike in blocks(error, result, terms, *behaviour):
            magnitude, size = abs(block), abs(size)
            total = xp.minimum((magnitude + size) / 2, size + share * magnitude)
            lost = roundoff * (magnitude + total * roundoffs(n, alike) / _pieces(n) ** 0.5)
            if operation.core:
                # A total that ends near zero was as large as any other on the way there.
                lost += lean_of(operation.core, n) * (size + magnitude / n**0.5)
            block[...] = finite(lost)
        errors.append(error)
    return errors


def lean_of(core: TensorCore, terms: Values) -> Values:
    """The share of a sum that a tensor core may lose, toward zero."""
    return core.lean * terms + core.cut


def terms_in(operation: Operation, result: Values) -> int:
    """How many each result has, where the shapes alone say that. Otherwise 1."""
    if operation.rule is Rule.MATMUL:
        return int(operation.operands[-2].shape[-1])
    if operation.rule is Rule.REDUCTION:
        return max(count(operation.operands[0]) // max(count(result), 1), 1)
    return 1


def _pieces(terms: Values) -> Values:
    """No sound kernel keeps one total of more than `MOST_TERMS` terms. It adds shorter sums."""
    return (terms / MOST_TERMS).clip(min=1)


def hidden_roundoffs(operands: list[Values], roundoff: float) -> float:
    """What ops that we cannot see may lose: as much as a sum along the operands' longest axis."""
    terms = max((length for x in operands for length in x.shape), default=1)
    if terms <= FEW_TERMS:
        return terms
    rows = np.concatenate([_runs_of(x, terms) for x in operands if math.prod(x.shape)])
    return float(roundoffs(terms, _row_behaviour(abs(rows), roundoff)[1].max()))


def matmul_in_blocks(
    left: Values, right: Values, magnitudes: bool = False, into: str = "float64"
) -> Values:
    """`left @ right`, or by its `magnitudes`, with no temporary as large as the matrix `right`."""
    xp, width = module_of(left), max(min(BLOCK // len(right), right.shape[1] // 8), 8)
    scratch = xp.zeros_like(right[:, :width], dtype=xp.float64)
    product = xp.empty(
        (*left.shape[:-1], right.shape[1]), dtype=getattr(xp, into), device=left.device
    )
    for start in range(0, right.shape[1], width):
        block = scratch[:, : right.shape[1] - start]
        block[...] = right[:, start : start + width]
        factor = xp.abs(block, out=block) if magnitudes else block
        product[..., start : start + width] = left @ factor
    return product


def _behaviour(operation: Operation, result: Values, terms: Values) -> list[Values]:
    """The share of the magnitudes that a running total reaches, and of terms that round alike."""
    xp, most = module_of(result), int(finite(terms).max())
    roundoff, shares = operation.precision.accumulator_roundoff, [1.0, 0.0]
    if most > FEW_TERMS and operation.rule is Rule.REDUCTION:
        x, axes = operation.operands[0], operation.axes
        kept = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
        rows = xp.moveaxis(x, axes, tuple(range(-len(axes), 0))).reshape(math.prod(kept), -1)
        shape = result.shape if count(result) == len(rows) else kept  # Otherwise it is a scan.
        parts = [_row_behaviour(block, roundoff) for (block,) in blocks(rows, whole_rows=True)]
        return [xp.concatenate(column).reshape(shape) for column in zip(*parts)]
    if most > FEW_TERMS:
        if operation.rule is Rule.MATMUL:
            samples = [_matmul_terms(operation.operands)]
        else:
            # Which elements meet is not known, so each operand stands for itself and for a factor.
            samples = [_runs_of(x, most) for x in operation.operands if count(x) >= most]
            samples = [np.prod(pair, axis=0) for pair in (samples[:2], samples[-2:]) if pair]
        found = _row_behaviour(np.concatenate(samples), roundoff) if samples else np.ones((2, 1))
        shares = [float(x.max()) for x in found]
    return [xp.asarray(x, dtype=xp.float64, device=result.device) for x in shares]


def _row_behaviour(rows: Values, roundoff: float) -> tuple[Values, Values]:
    """Of a row that is longer than any one total, the first piece stands for all."""
    xp, rows = module_of(rows), finite(rows.reshape(-1, rows.shape[-1])[:, :MOST_TERMS])
    magnitude, running = abs(rows).sum(-1), abs(rows.cumsum(-1))
    largest = xp.amax(running, -1)
    share = finite((largest - running[..., -1]) / magnitude).clip(min=LEAST_SHARE)
    total = xp.maximum(largest, LEAST_SHARE * magnitude)
    return share, share_rounding_alike(rows, total, roundoff)


def _matmul_magnitude(operation: Operation) -> Values:
    *addends, left, right = operation.operands
    if right.ndim != 2 or math.prod(right.shape) <= BLOCK:
        return operation.run([abs(x) for x in operation.operands])[0]
    into = "float64" if operation.precision.bits > 24 else "float32"  # It is kept for all runs.
    magnitude = matmul_in_blocks(abs(left), right, magnitudes=True, into=into)
    for addend in addends:
        magnitude += abs(addend)
    return magnitude


def _matmul_terms(operands: list[Values]) -> Array:
    """The terms of a few results. An addend comes first, as a kernel may start from it."""
    *addends, left, right = operands
    columns = right if right.ndim == 1 else right.swapaxes(-1, -2)
    terms = _some_rows(left) * widen(_some_rows(columns))
    start = sum(float(abs(finite(x)).max()) for x in addends)
    return np.pad(terms, [(0, 0), (1, 0)], constant_values=start)


def _some_rows(x: Values) -> Array:
    places = np.linspace(0, math.prod(x.shape[:-1]) - 1, SAMPLED_ROWS).astype(int)
    if x.ndim == 1:
        return plain(x)[np.newaxis]
    index = np.unravel_index(places, tuple(x.shape[:-1]))
    return plain(x[tuple(part.tolist() for part in index)])


def _runs_of(x: Values, length: int) -> Array:
    """A few runs of consecutive elements. One that reaches the end goes on from the start."""
    flat = x.reshape(-1)
    starts = np.linspace(0, max(len(flat) - length, 0), 4).astype(int).tolist()
    return np.stack([np.resize(plain(flat[i : i + length]), length) for i in starts])


def _ones_where_nonzero(x: Values) -> Values:
    return cast(x != 0, "float64")
