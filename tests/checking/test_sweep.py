"""Speed never costs truth."""

import os
import platform
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from shutil import which

import numpy as np
import pytest

import fpnotes as fp
from benchmarks.libm import LibmKernel
from fpnotes import specs
from fpnotes.checking.inputs.axis import Axis, space_block, space_size
from fpnotes.checking.specs.elementwise import Elementwise
from fpnotes.kernels import cast, exp
from fpnotes.numbers.arrays import widen
from fpnotes.numbers.encoding import all_values, from_rank, to_rank
from fpnotes.numbers.types import F32, number_type
from fpnotes.references.shape import LINE_ERROR, PIECES
from fpnotes.references.table import FUNCTIONS
from tests.judges import planted, rounded


def step(x, steps):
    return from_rank(to_rank(np.float32(x), F32) + steps, F32)[()]


def around(x, reach=300_000):
    return step(x, -reach), step(x, reach)


def sweep(kernel, spec, **options):
    return fp.check(kernel, spec, exhaustive=True, **options)


def plain_sweep(kernel, spec):
    with pytest.MonkeyPatch.context() as patch:
        for shortcut in "is_monotone", "sift":
            patch.setattr(type(spec), shortcut, getattr(Elementwise, shortcut))
        return sweep(kernel, spec)


@pytest.mark.parametrize(
    "name, near",
    [
        ("exp", 1e-20),  # flat
        ("exp", -1e30),
        ("exp", 1e30),  # overflowed
        ("exp", 88.72),
        ("exp", -100),
        ("exp", 3.3),  # every result differs
        ("log", 1e20),  # short runs
        ("log", -5),  # NaN
        ("log", 1),
        ("tanh", 1e-10),  # a straight line
        ("tanh", 50),
        ("tanh", 0),
        ("sin", 1e9),
        ("gelu", 1e-20),
        ("gelu", -0.75),
        ("sqrt", 4),
        ("floor", 2**23),
    ],
)
@pytest.mark.slow
def test_one_planted_value_is_found_and_the_fast_path_agrees_with_the_plain_one(name, near):
    spec, right, at = (
        specs.function(name, "f32", domain=around(near)),
        rounded(name),
        step(near, -123_457),
    )
    good = right(np.float32([at]))[0]
    bad = planted(right, at, step(good, 3 if good < 0 else -3) if np.isfinite(good) else 1)
    report = sweep(bad, spec)
    (finding,) = report.findings
    assert (finding.count, finding.inputs, report.exhaustive) == (1, (at,), True)
    assert report == plain_sweep(bad, spec)
    assert sweep(right, spec) == plain_sweep(right, spec) and sweep(right, spec).ok


@pytest.mark.slow
@pytest.mark.parametrize("tolerance", [{"ulp": 4}, {"ulp": 1, "atol": 1e-3}])
@pytest.mark.parametrize(
    "name, near",
    [
        ("tanh", 2.0**-20),
        ("tanh", 9),
        ("exp", 89),
        ("exp", -100),
        ("log", -3),
        ("sin", 1e9),
        ("neg", 2),
    ],
)
def test_where_everything_is_wrong_the_fast_path_counts_as_the_plain_one(name, near, tolerance):
    spec, right = (
        specs.function(name, "f32", domain=around(near, 150_000), **tolerance),
        rounded(name),
    )
    for kernel in (
        lambda x: (right(x).view(np.uint32) + 6).view(np.float32),
        lambda x: (x.view(np.uint32) * np.uint32(2654435761)).view(np.float32),
    ):
        fast, plain = sweep(kernel, spec, effort=0.05), plain_sweep(kernel, spec)
        assert [(f.kind, f.count) for f in fast.findings] == [
            (f.kind, f.count) for f in plain.findings
        ]
        assert fast.max_ulp == pytest.approx(plain.max_ulp, 1e-9)


def test_a_lone_zero_of_the_wrong_sign_and_a_lone_poison_are_found():
    at, spec = step(-1e30, 4321), specs.function("exp", "f32", domain=around(-1e30))
    assert sweep(planted(exp.sound, at, -0.0), spec).findings[0].kind == "zero_sign"
    poisoned = sweep(lambda x: np.ma.array(exp.sound(x), mask=x == at), spec)
    assert (poisoned.findings[0].kind, poisoned.findings[0].count) == ("poison", 1)


def test_the_kernel_sees_every_input_and_may_overwrite_it():
    seen = []

    def erase(x):
        seen.append(to_rank(x, F32))
        return np.negative(x, out=x)

    report = sweep(erase, specs.function("neg", "f32", domain=around(0)))
    assert report.ok and report.tested == 600_002
    assert np.array_equal(np.unique(np.concatenate(seen)), np.arange(-300_000, 300_001))


def twice_rounded(x):
    return fp.round_to(fp.round_to(x, "f16"), "e4m3fn")


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel, spec, ok",
    [
        (exp.guarded, specs.function("exp", "f32", domain=around(-88)), False),
        (exp.clamped, specs.function("exp", "f32", ulp=6, domain=around(88.5)), True),
        (np.add, specs.function("add", "f16", domain=(1.5, 3)), True),
        (np.multiply, specs.function("mul", "f16", domain=(200, 330)), True),
        (lambda a, b: a * (1 / b), specs.function("div", "f16", domain=(1.5, 3)), False),
        (exp.clamped, specs.same_as(exp.sound, "f32", ulp=1, domain=around(88.5)), False),
        (np.copy, specs.same_as(np.abs, "i32", domain=(-5, 10**6), where=lambda x: x > 7), True),
    ],
)
def test_the_fast_path_agrees_with_the_plain_one_on_other_specs(kernel, spec, ok):
    report = sweep(kernel, spec)
    assert report.ok == ok and report == plain_sweep(kernel, spec)


@pytest.mark.parametrize(
    "kernel, dst, near, ok",
    [
        (partial(cast.sound, to="i32"), "i32", 2.0**31, True),
        (partial(cast.add_half, to="i32"), "i32", 0.5, False),
        (lambda x: fp.round_to(x, "e4m3fn"), "e4m3fn", 1.0625, True),
        (twice_rounded, "e4m3fn", 1.0625, False),
    ],
)
@pytest.mark.slow
def test_the_fast_path_agrees_with_the_plain_one_on_casts(kernel, dst, near, ok):
    spec = specs.cast("f32", dst)
    spec.axes = [Axis(F32, around(near))]
    report = sweep(kernel, spec)
    assert report.ok == ok and report == plain_sweep(kernel, spec)


@pytest.mark.parametrize("name", PIECES)
def test_what_the_table_of_shapes_claims_holds_on_every_bf16(name):
    function, x = FUNCTIONS[name], np.sort(widen(all_values("bf16")))
    for piece in PIECES[name]:
        for side in x < 0, x > 0:
            part = x[side & (piece.low <= x) & (x <= piece.high) & np.isfinite(x)]
            value = function.estimate(part)[1]
            changes = np.diff(widen(fp.round_to(value, "f32")).clip(-1e39, 1e39))
            assert not ((changes > 0).any() and (changes < 0).any())
            if piece.slope:
                bound = 0 if function.basic else LINE_ERROR
                assert (np.abs(value / (piece.slope * part) - 1) <= bound).all()


def test_blocks_tile_the_space():
    axes = [Axis(number_type("i8"), (-3, 2)), Axis(number_type("e4m3fn"), (-0.01, 0.02))] * 2
    size = space_size(axes[:3])
    blocks = [space_block(axes[:3], i, min(i + 37, size)) for i in range(0, size, 37)]
    rows = [row for block in blocks for row in zip(*(x.view(np.uint8).tolist() for x in block))]
    assert rows == sorted(set(rows)) and len(rows) == size == 6 * 17 * 6


@pytest.mark.skipif(
    not which("cc") or platform.libc_ver() != ("glibc", "2.36"),
    reason="the published errors are those of glibc 2.36, and need a C compiler",
)
@pytest.mark.parametrize(
    "name, error, at", [("exp", 0.501637, "-0x1.ce651ep-8"), ("log", 0.817664, "0x1.060106p+0")]
)
@pytest.mark.sweep
def test_every_float32_reproduces_the_published_errors(name, error, at):
    report = sweep(LibmKernel(name), specs.function(name, "f32"))
    assert report.ok and report.tested == 2**32
    assert (round(report.max_ulp, 6), report.worst_input) == (error, (float.fromhex(at),))


FAULTY = exp.clamped, specs.function("exp", "f32", ulp=2, domain=(40, 89))


@pytest.mark.sweep
def test_the_report_is_the_same_on_any_executor():
    from dask.distributed import Client, LocalCluster

    report = sweep(*FAULTY)
    assert not report.ok and round(report.max_ulp, 2) == 5.51
    for executor in ThreadPoolExecutor(1), ProcessPoolExecutor(2, get_context("spawn")):
        with executor:
            assert sweep(*FAULTY, executor=executor) == report
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        assert sweep(*FAULTY, executor=client.get_executor()) == report


def test_an_error_in_a_task_comes_back_and_no_thread_stays():
    def fragile(x):
        if threading.current_thread() is not threading.main_thread() and len(calls) > 2:
            raise KeyError("mine")
        calls.extend([1] * (threading.current_thread().name.startswith("fpnotes")))
        return -x

    calls, before = [], threading.enumerate()
    with pytest.raises(KeyError, match="mine") as caught:
        sweep(fragile, specs.function("neg", "f32"))
    assert caught.traceback[-1].name == "fragile" and set(threading.enumerate()) <= set(before)


INTERRUPTED = """
import threading, fpnotes as fp
calls = 0
def kernel(x):
    global calls
    calls += 1
    return fp.kernels.exp.sound(x)
def interrupt(*_):
    global calls
    calls = 0
    raise KeyboardInterrupt
import signal; signal.signal(signal.SIGINT, interrupt)
try:
    fp.check(kernel, fp.specs.function("exp", "f32"), exhaustive=True)
except KeyboardInterrupt:
    print("threads", threading.active_count(), "late calls", calls > 4)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_ctrl_c_stops_at_the_next_block():
    reader, writer = os.openpty()
    command = [sys.executable, "-c", INTERRUPTED]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=writer, text=True) as child:
        os.close(writer)
        assert b"%|" in os.read(reader, 200)
        child.send_signal(signal.SIGINT)
        assert child.communicate()[0] == "threads 1 late calls False\n"
    os.close(reader)


@pytest.mark.slow
def test_a_log_gets_no_bar(capfd):
    def slow(x):
        time.sleep(0.4 * threading.current_thread().name.startswith("fpnotes"))
        return -x

    assert sweep(slow, specs.function("neg", "f32", domain=around(1)))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("person", [True, False])
@pytest.mark.slow
def test_a_notebook_gets_a_bar_only_while_a_person_watches(person):
    from jupyter_client.manager import start_new_kernel

    code = (
        "import time\nfrom fpnotes.progress import progress\n"
        "for _ in range(2):\n    with progress(10) as show: time.sleep(0.6); show(5)"
    )
    manager, client = start_new_kernel()
    messages = []
    try:
        client.execute_interactive(code, allow_stdin=person, output_hook=messages.append)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    shown = [m["content"]["data"] for m in messages if "display_data" in m["msg_type"]]
    assert not [m for m in messages if m["msg_type"] in ("stream", "error")]
    assert ("50%" in str(shown) and shown[-1] == {}) if person else shown == []
    assert sum(m["msg_type"] == "display_data" for m in messages) == person
