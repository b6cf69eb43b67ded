"""Where in a recording a kernel may be less precise than the reference. This imports torch."""

from collections import defaultdict
from dataclasses import dataclass, field

import torch

from fpnotes.tensors.allowance.liberties import Origin, joined, of_a_type, tensor_core
from fpnotes.tensors.allowance.operations import (
    SUMS,
    SUMS_OF_PRODUCTS,
    Precision,
    Rule,
    TensorCore,
)
from fpnotes.tensors.recorded.tape import Primitive, Store, Tape
from fpnotes.tensors.shadow.views import Slot, is_inexact

# A kernel may save only the logarithm of a softmax's sum, and work the weights out again. In f32,
# rounding a logarithm of up to 64 costs them six bits.
FROM_A_LOGARITHM = Precision(18, 2.0**-126)


@dataclass
class Liberties:
    cores: dict[Primitive, TensorCore] = field(default_factory=dict)
    # The buffers that a step is the first of the backward pass to read, and their narrow types.
    saved: dict[Primitive, dict[int, Precision]] = field(default_factory=dict)
    # The buffers that a step may get anew, and the relative error of that.
    recomputed: dict[Primitive, dict[int, float]] = field(default_factory=dict)


def liberties_in(tape: Tape) -> Liberties:
    found, origins = Liberties(), defaultdict[int, Origin](Origin)
    origins |= {buffer: _of_a_dtype(given.dtype) for buffer, given in tape.givens.items()}
    of_the_forward_pass, statistics, exponentials = set[int](), set[int](), set[int]()
    for step in tape.steps:
        if isinstance(step, Store):
            origins[step.target.buffer] = _after_a_store(step, origins)
            continue
        reads = [slot.buffer for slot in step.reads if is_inexact(slot)]
        made = [slot.buffer for slot in step.results]
        if step.in_backward:
            # A kernel saves large tensors in the narrow type, and statistics of rows in f32.
            for buffer in of_the_forward_pass.intersection(reads) - statistics:
                of_the_forward_pass.remove(buffer)
                narrow, _, is_computed = origins[buffer]
                if narrow and is_computed:
                    found.saved.setdefault(step, {})[buffer] = narrow
                    origins[buffer] = origins[buffer]._replace(is_computed=False)
                elif buffer in exponentials and is_computed and not step.in_float64:
                    found.saved.setdefault(step, {})[buffer] = FROM_A_LOGARITHM
        else:
            of_the_forward_pass.update(made)
        if step.rule is Rule.REDUCTION or reads and statistics.issuperset(reads):
            statistics.update(made)
        is_scaled = step.rule in (Rule.MOVE, Rule.DIVISION) and exponentials.intersection(reads[:1])
        if step.rule in (Rule.EXPONENTIAL, Rule.EXP2) or is_scaled:
            exponentials.update(made)
        if step.rule in SUMS_OF_PRODUCTS and not step.in_float64:
            operands = [origins[slot.buffer] for slot in step.reads if _is_an_operand(slot)]
            core = tensor_core(operands, step.permits_tf32)
            found.cores |= {step: core} if core else {}
        origin = joined(origins[buffer] for buffer in reads)
        origin = origin._replace(
            is_computed=origin.is_computed or step.rule is not Rule.MOVE,
            has_fp8=origin.has_fp8 and step.rule not in SUMS,
        )
        origins |= dict.fromkeys(made, origin)
    found.recomputed = _recomputed(tape, origins)
    return found


def _after_a_store(store: Store, origins: dict[int, Origin]) -> Origin:
    origin = origins[store.source.buffer]
    if store.dtype and store.dtype.is_floating_point and store.dtype.itemsize < 4:
        # It has been rounded already.
        origin = joined([origin._replace(is_computed=False), _of_a_dtype(store.dtype)])
    is_a_copy = store.source.buffer != store.target.buffer
    return joined([origin, origins[store.target.buffer]]) if is_a_copy else origin


def _recomputed(tape: Tape, origins: dict[int, Origin]) -> dict[Primitive, dict[int, float]]:
    """A fused backward pass may reach one gradient by two routes, whose errors do not cancel.

    FlashAttention does so for the gradient of its weights, which is a matmul's result.
    """
    source: dict[int, Primitive] = {}  # the matmul whose result a buffer holds
    uses = defaultdict[Primitive, list[tuple[Primitive, int]]](list)
    for step in tape.steps:
        if isinstance(step, Store):
            if step.source.buffer in source:
                source[step.target.buffer] = source[step.source.buffer]
            continue
        products = [slot.buffer for slot in step.reads if slot.buffer in source]
        made = [slot.buffer for slot in step.results]
        if step.rule is Rule.MATMUL and step.in_backward and not step.in_float64:
            source |= dict.fromkeys(made, step)
        elif step.rule is Rule.MOVE and len(products) == 1:
            source |= dict.fromkeys(made, source[products[0]])
        elif step.rule not in SUMS:
            for buffer in products:
                uses[source[buffer]].append((step, buffer))
    found = defaultdict[Primitive, dict[int, float]](dict)
    for matmul, steps in uses.items():
        narrow = origins[matmul.results[0].buffer].narrow
        roundoff = 2.0**-24 * matmul.reads[-2].shape[-1] ** 0.5
        roundoff += 2.0**-narrow.bits if narrow else 0
        for step, buffer in steps if len(steps) > 1 else ():
            found[step][buffer] = roundoff
    return dict(found)


def _of_a_dtype(dtype: torch.dtype) -> Origin:
    if not dtype.is_floating_point:
        return Origin()
    return of_a_type(str(dtype).removeprefix("torch."), 8 * dtype.itemsize)


def _is_an_operand(slot: Slot) -> bool:
    return is_inexact(slot) and slot.dtype.itemsize > 1
