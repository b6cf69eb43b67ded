"""The historical kernels against what released compilers returned; see recorded/README.md."""

import csv
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from fpnotes.kernels import cast, exp, pool, reduce, shift
from fpnotes.numbers.encoding import from_bits, to_bits
from fpnotes.numbers.types import FloatType, number_type


def rows_of(name):
    with open(Path(__file__).parent / "recorded" / f"{name}.csv") as file:
        return list(csv.DictReader(file))


def groups(name, *keys):
    def key(row):
        return tuple(row[k] for k in keys)

    return [(k, list(rows)) for k, rows in groupby(sorted(rows_of(name), key=key), key)]


def column(rows, name, type="f32"):
    patterns = [int(row[name].removeprefix("poison:"), 16) for row in rows]
    return from_bits(np.array(patterns, np.uint64), number_type(type))


def lanes(rows):
    return np.stack([column(rows, f"x{i}") for i in range(4)], axis=-1)


def mismatches(got, rows, name, type="f32", either_zero=False):
    """The rows that differ in bits or in poison. All NaNs are one."""
    want, type = column(rows, name, type), number_type(type)
    poison = np.array([row[name].startswith("poison") for row in rows])
    data = np.asarray(got)
    same = to_bits(data, type) == to_bits(want, type)
    if isinstance(type, FloatType):
        same |= (np.isnan(data) & np.isnan(want)) | (either_zero & (data == want))
    agree = (np.ma.getmaskarray(got) == poison) & (same | poison)
    return [row for row, ok in zip(rows, agree) if not ok]


EXPS = {14: exp.unguarded, 15: exp.guarded, 16: exp.guarded}
EXPS |= dict.fromkeys((17, 19, 22), exp.clamped)


@pytest.mark.parametrize("release", EXPS)
@pytest.mark.parametrize("name", ["exp", "expm1"])
def test_exp_matches_its_release_and_no_other_kernel_does(name, release):
    rows = rows_of(name)
    for kernel in exp.unguarded, exp.guarded, exp.clamped, exp.sound:
        run = kernel if name == "exp" else partial(exp.expm1, exp=kernel)
        wrong = mismatches(run(column(rows, "x")), rows, f"mlir{release}")
        assert bool(wrong) == (kernel is not EXPS[release]), wrong[:3]


@pytest.mark.parametrize(
    "name, kernel, other",
    [
        ("mlir19_round", shift.with_and, shift.with_select),
        ("mlir21_round", shift.with_and, shift.with_select),
        ("mlir22_round", shift.with_select, shift.with_and),
        ("mlir22_round_const_O2", shift.with_select, shift.with_and),
    ],
)
def test_shift(name, kernel, other):
    for (type,), rows in groups("arithmetic_right_shift", "type"):
        arguments = column(rows, "x", type), column(rows, "shift", type)
        assert not mismatches(kernel(*arguments), rows, name, type)
        assert mismatches(other(*arguments), rows, name, type)


@pytest.mark.parametrize(
    "name, kernel",
    [
        ("mlir15", cast.add_half),
        ("mlir16", cast.add_half),
        ("mlir17", cast.f32_bounds),
        ("iree20231113", cast.source_bounds),
        ("mlir21", cast.three_regimes),
        ("mlir22", cast.three_regimes),
    ],
)
def test_cast(name, kernel):
    sound_differs = False
    for (src, dst), rows in groups("cast", "src", "dst"):
        x = column(rows, "x", src)
        if rows[0][name] != "error":
            assert not mismatches(kernel(x, to=dst), rows, name, dst), (src, dst)
            sound_differs |= bool(mismatches(cast.sound(x, to=dst), rows, name, dst))
        elif dst in ("i8", "i16", "i32", "i64"):  # the other widths failed in TOSA's verifier
            with pytest.raises(TypeError, match=f"{src} and f32"):
                kernel(x, to=dst)
    assert sound_differs


@pytest.mark.parametrize("release", ["mlir19", "mlir22"])
@pytest.mark.parametrize("finite", [True, False])
def test_tosa_reductions_start_from_realmax(release, finite):
    for (op,), rows in groups("tosa_reduce", "op"):
        x = lanes(rows)
        if op == "max_pool2d":
            got = pool.max_pool2d(x.reshape(-1, 2, 2), 2, allow_non_finites=not finite).ravel()
        else:
            name = {"reduce_max": "maximum", "reduce_min": "minimum"}[op]
            init = reduce.init_value(name, "f32", allow_non_finites=not finite)
            got = reduce.fold(x, name, init)
        assert bool(mismatches(got, rows, release)) != finite


def test_when_tosa_ignores_nan_only_the_pool_starts_from_realmax():
    for (op,), rows in groups("tosa_reduce", "op"):
        x, name = lanes(rows), "minnum" if op == "reduce_min" else "maxnum"
        got = reduce.fold(x, name, reduce.init_value(name, "f32", allow_non_finites=False))
        assert bool(mismatches(got, rows, "mlir22_nan_ignore")) == (op != "max_pool2d")
        if op != "max_pool2d":
            got[np.isnan(x).all(axis=-1)] = np.nan
            assert not mismatches(got, rows, "mlir22_nan_ignore")


@pytest.mark.parametrize("release", ["mlir19", "mlir22"])
def test_vector_reduction(release):
    for (op, init), rows in groups("vector_reduction", "op", "init"):
        start = None if init == "none" else column(rows, "init")[0]
        got = reduce.fold(lanes(rows), op[:-1], start)
        assert not mismatches(got, rows, release, either_zero="num" in op), (op, init)


@pytest.mark.parametrize("release", ["mlir19", "mlir22"])
def test_masked_reduction_pads_with_values_that_are_no_identity(release):
    padding = {"maximumf": -(2.0**-149), "minimumf": np.finfo(np.float32).max}
    for (op, active), rows in groups("vector_reduction_masked", "op", "active"):
        live, zeros = lanes(rows)[:, : int(active)], "num" in op
        got = reduce.fold(live, op[:-1], padding.get(op))
        assert not mismatches(got, rows, release, either_zero=zeros)
        right = reduce.fold(live, op[:-1])
        assert bool(mismatches(right, rows, release, either_zero=zeros)) == (op in padding)
