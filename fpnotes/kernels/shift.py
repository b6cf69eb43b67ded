"""TOSA's rounding right shift: floor(value / 2**amount + 1/2), for 0 <= amount < width."""

from fpnotes.ir import arith
from fpnotes.ir.tracing import Value, lowering


@lowering
def with_and(value: Value, amount: Value) -> Value:
    """MLIR up to 21. Poison when the amount is 0."""
    lost_bit = arith.trunci(arith.shrsi(value, amount - 1), "i1")
    round_up = arith.andi(amount > 0, lost_bit)
    return arith.shrsi(value, amount) + arith.extui(round_up, value.type)


@lowering
def with_select(value: Value, amount: Value) -> Value:
    """MLIR 22. Right for every amount from 0 to the width less one."""
    lost_bit = arith.trunci(arith.shrsi(value, amount - 1), "i1")
    round_up = arith.select(amount > 0, lost_bit, False)
    return arith.shrsi(value, amount) + arith.extui(round_up, value.type)
