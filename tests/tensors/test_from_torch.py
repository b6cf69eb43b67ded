"""`from_torch` checks what torch compiled, or says that it cannot."""

import cProfile
import inspect
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch._dynamo

import fpnotes as fp
from fpnotes.tensors.calls.adapter import from_torch
from fpnotes.tensors.calls.compiled import run_compiled

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
config = torch._dynamo.config
set_hook = getattr(torch._C._dynamo.eval_frame, "set_guard_complete_hook", None)
eagerly = partial(pytest.raises, RuntimeError, match=r"(?s)eagerly.*torch\.compiler\.reset")


@pytest.fixture(autouse=True)
def torch_is_left_as_it_was():
    torch.compiler.reset()
    before = config.get_config_copy()
    yield
    assert config.get_config_copy() == before
    assert set_hook is None or set_hook(None) is None
    assert sys.getprofile() is None
    torch.compiler.reset()


def adds_one(graph, _):
    """A backend whose code can be told from eager's."""
    return lambda *x: [y + 1 for y in graph(*x)]


def double(x):
    return x * 2


def compiled(**options):
    return torch.compile(double, **{"backend": adds_one, "dynamic": False} | options)


def in_a_function(fn):
    hidden = {"fn": fn}
    return lambda x: hidden["fn"](x)


class Doubling(torch.nn.Module):
    def forward(self, x):
        return x * 2


def module():
    return torch.compile(Doubling(), backend=adds_one, dynamic=False)


def compiled_in_place():
    inner = Doubling()
    inner.compile(backend=adds_one, dynamic=False)
    return inner


def results(kernel, lengths=range(1, 13)):
    """1 where compiled code ran, and 0 where torch ran eagerly."""
    return [int(kernel(np.zeros(n, np.float32))[0]) for n in lengths]


def bare(fn):
    return torch.no_grad()(lambda x: fn(torch.from_numpy(x)).numpy())


VISIBLE = {
    "function": compiled,
    "partial": lambda: partial(compiled()),
    "module": module,
    "submodule": lambda: torch.nn.Sequential(module()),
    "in place": compiled_in_place,
}
FORMS = VISIBLE | {
    "hidden": lambda: in_a_function(compiled()),
    "fullgraph": lambda: compiled(fullgraph=True),
    "compiled in each call": lambda: lambda x: compiled()(x),
}


def test_torch_by_itself_falls_back():
    assert results(bare(compiled())) == [1] * 8 + [0] * 4


@pytest.mark.parametrize("form", FORMS)
def test_every_shape_is_compiled(form):
    kernel = from_torch(FORMS[form]())
    assert results(kernel) + results(kernel) == [1] * 24


def test_the_accumulated_limit_is_lifted():
    with config.patch(accumulated_cache_size_limit=2):
        assert results(from_torch(compiled()), range(1, 5)) == [1] * 4
        assert results(bare(compiled()), [5]) == [0]


def test_a_graph_break_is_no_fallback():
    def broken(x):
        y = x * 2
        torch._dynamo.graph_break()
        return y * 1

    kernel = from_torch(torch.compile(broken, backend=adds_one, dynamic=False))
    assert results(kernel, [1, 2, 1, 2]) == [2] * 4


@pytest.mark.parametrize("wrong_at", [515, None])
@pytest.mark.slow
def test_check_finds_a_fault_in_the_code_for_a_late_shape(wrong_at):
    def backend(graph, inputs):
        return adds_one(graph, inputs) if inputs[0].shape[-1] == wrong_at else graph

    kernel = from_torch(torch.compile(lambda x: x.sum(-1), backend=backend, dynamic=False))
    assert fp.check(kernel, fp.specs.reduction("sum", "f32")).ok == (wrong_at is None)


def test_a_thread_that_ends_first_leaves_the_limits_lifted():
    fn, inside, ended = compiled(), threading.Barrier(2, timeout=60), threading.Event()

    def quick(x):
        inside.wait()
        return fn(x)

    def late(x):
        inside.wait()
        assert ended.wait(60)
        return torch.cat([fn(x[:n]) for n in range(1, 13)])

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(from_torch(late), np.zeros(12, np.float32))
        assert results(from_torch(quick), [1]) == [1]
        ended.set()
        assert future.result().all()
        assert pool.submit(lambda: config.cache_size_limit).result() == 8


@pytest.mark.slow
def test_threads_compile_side_by_side():
    # Old torch sets this for all threads in each call with dynamic=False, and races to put it back.
    with config.patch(automatic_dynamic_shapes=False), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(results, [from_torch(compiled())] * 4)) == [[1] * 12] * 4


@pytest.mark.parametrize("form", ["function", "hidden", "module"])
def test_a_limit_met_earlier_is_an_error_until_torch_is_reset(form):
    fn = FORMS[form]()
    results(bare(fn))
    assert results(from_torch(fn), [3]) == [1]
    with eagerly():
        results(from_torch(fn), [20])
    assert results(from_torch(double), [20]) == [0]  # its eager form is still a fair reference
    torch.compiler.reset()
    assert results(from_torch(fn)) == [1] * 12


def test_a_fallback_is_not_hidden_by_another_function_that_compiles():
    spent, fresh = compiled(), module()
    results(bare(spent))
    with eagerly():
        results(from_torch(lambda x: fresh(spent(x))), [20, 21])


def test_a_limit_met_earlier_after_a_graph_break_is_an_error():
    scale = [1]

    def broken(x):
        y = x * 2
        torch._dynamo.graph_break()
        return y.repeat(len(scale))

    fn = torch.compile(broken, backend=adds_one, dynamic=False)
    for _ in range(8):
        assert results(bare(fn), [1]) == [2]
        scale.append(1)
    assert results(bare(fn), [1]) == [1]
    with eagerly():
        results(from_torch(in_a_function(fn)), [1])
    scale.pop()
    assert results(from_torch(in_a_function(fn)), [1]) == [2]


def test_a_limit_met_earlier_with_gradients_on_is_an_error():
    fn = compiled()
    for n in range(1, 10):
        fn(torch.zeros(n))
    with eagerly():
        results(from_torch(in_a_function(fn)), [1])


def test_a_part_that_is_meant_to_run_eagerly_is_no_fallback():
    assert results(from_torch(compiled()), [1]) == [1]
    uncompiled = torch.compiler.disable(double)
    fn = torch.compile(lambda x: uncompiled(x * 2), backend=adds_one, dynamic=False)
    assert results(from_torch(fn), [1, 2, 1]) == [2] * 3


@pytest.mark.parametrize("form", FORMS)
def test_it_is_told_whether_compiled_code_ran(form):
    fn, x = FORMS[form](), torch.zeros(1)
    assert [run_compiled(fn, lambda: fn(x))[1] for _ in range(2)] == [True, True]
    assert not run_compiled(double, lambda: double(x))[1]


def test_a_profiler_keeps_running_or_is_an_error():
    kernel = from_torch(compiled())
    assert results(kernel, [1]) == [1]
    with cProfile.Profile():
        profiler = sys.getprofile()
        if set_hook or profiler is None:  # From Python 3.12 on, cProfile is out of the way.
            assert results(kernel, [1]) == [1]
        else:
            with pytest.raises(RuntimeError, match="Stop the profiler"):
                results(kernel, [1])
        assert sys.getprofile() is profiler


@pytest.mark.new_torch
@pytest.mark.skipif(
    "recompile_limit" not in inspect.signature(torch.compile).parameters,
    reason="this release of torch.compile has no recompile_limit=",
)
def test_a_limit_given_to_torch_compile_is_an_error():
    kernel = from_torch(in_a_function(compiled(recompile_limit=2)))
    assert results(kernel, [1, 2]) == [1, 1]
    with eagerly():
        results(kernel, [3])


def test_a_failing_backend_is_not_suppressed():
    def fails(graph, inputs):
        raise ValueError("no lowering")

    fn = compiled(backend=fails)
    with config.patch(suppress_errors=True):
        with pytest.raises(RuntimeError, match="no lowering"):
            results(from_torch(in_a_function(fn)), [1])
        assert results(bare(fn), [1]) == [0]
        with eagerly():  # torch has now given up on it
            results(from_torch(fn), [1])


@pytest.mark.parametrize("form", VISIBLE)
@pytest.mark.parametrize("switch", ["force_eager", "eager_on_recompile", "disable"])
def test_compiling_switched_off_is_an_error(form, switch):
    kernel = from_torch(VISIBLE[form]())
    with config.patch(disable=True) if switch == "disable" else torch.compiler.set_stance(switch):
        assert results(from_torch(Doubling()), [1]) == [0]
        with eagerly():
            results(kernel, [1])


def in_a_new_process(code, **environment):
    start = "import sys, numpy as np, torch; from fpnotes.tensors.calls.adapter import from_torch\n"
    command = [sys.executable, "-c", start + code]
    env = os.environ | environment
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    return result.stdout.split(), result.stderr


@pytest.mark.slow
def test_dynamo_is_loaded_only_by_a_kernel_that_compiles():
    printed, errors = in_a_new_process("""
x = np.zeros(12, np.float32)
from_torch(torch.exp)(x)
print("torch._dynamo" in sys.modules)

def adds_one(graph, _):
    return lambda *x: [y + 1 for y in graph(*x)]

def kernel(x):
    fn = torch.compile(lambda x: x * 2, backend=adds_one, dynamic=False)
    return torch.cat([fn(x[:n]) for n in range(1, 13)])

print(from_torch(kernel)(x).all(), torch._dynamo.config.cache_size_limit)
""")
    assert printed == ["False", "True", "8"], errors


@pytest.mark.slow
def test_dynamo_disabled_by_the_environment_is_an_error():
    code = """
print(from_torch(torch.exp)(np.float32([0]))[0])
from_torch(torch.compile(lambda x: x * 2, backend="eager"))(np.float32([0]))
"""
    printed, errors = in_a_new_process(code, TORCHDYNAMO_DISABLE="1")
    assert printed == ["1.0"] and "CannotCheck: torch runs <lambda> eagerly" in errors


def test_a_kernel_has_a_name_and_pickles():
    kernel = pickle.loads(pickle.dumps(from_torch(torch.exp)))
    assert (kernel.name, results(kernel, [1])) == ("exp", [1])
