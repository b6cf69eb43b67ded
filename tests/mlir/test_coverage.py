"""Nothing passes unseen: bodies, sizes, bounds, maps, attributes and inexact sums."""

import ast
from pathlib import Path

import pytest

import fpnotes as fp
from fpnotes.mlir.reading import reader
from fpnotes.mlir.validation import programs
from tests.mlir.pairs import function, judged, verdict
from tests.mlir.real import need


def indices(*numbers):
    return "\n".join(f"%c{n} = arith.constant {n} : index" for n in sorted(set(numbers)))


def unrolled(step, offsets):
    """An exclusive or of all elements. The main loop reads these offsets, and a second the rest."""

    def loop(name, head, start, offsets):
        lines = [f"{name} = scf.for %i = {head} iter_args(%s0 = {start}) -> i8 {{"]
        for n, offset in enumerate(offsets):
            lines += [
                f"%i{n} = arith.addi %i, %c{offset} : index",
                f"%e{n} = tensor.extract %x[%i{n}] : tensor<?xi8>",
                f"%s{n + 1} = arith.xori %s{n}, %e{n} : i8",
            ]
        return "\n".join([*lines, f"scf.yield %s{len(offsets)} : i8 }}"])

    main = loop("%main", f"%c0 to %end step %c{step}", "%z", offsets)
    rest = loop("%r", "%end to %n step %c1", "%main", [0])
    return function(
        "(%x: tensor<?xi8>, %z: i8) -> i8",
        indices(0, 1, step, *offsets),
        f"%n = tensor.dim %x, %c0 : tensor<?xi8>\n%rest = arith.remui %n, %c{step} : index",
        "%end = arith.subi %n, %rest : index",
        *([main, rest] if step > 1 else [main.replace("%main", "%r")]),
    )


@pytest.mark.parametrize("step", [4, 16])
def test_the_sizes_reach_the_step_of_a_new_loop(step):
    plain = unrolled(1, [0])
    assert verdict(plain, unrolled(step, range(step))) == "proved"
    assert verdict(plain, unrolled(step, range(step - 1))) == ["value"]


def test_a_step_that_is_computed_counts_too():
    need(22)
    old = function(
        "(%n: index, %z: index) -> index",
        indices(0, 8),
        "%r = scf.for %i = %c0 to %n step %c8 iter_args(%s = %z) -> index {",
        "%t = arith.xori %s, %i : index\nscf.yield %t : index }",
    )
    report = fp.mlir.validate(old, "--test-loop-unrolling=unroll-factor=4")
    assert report.method == "proved" and "33 and 65" in str(report)


def test_a_body_that_never_ran_is_not_passed():
    plain, huge = unrolled(1, [0]), unrolled(100_000, [0])
    assert judged(plain, huge).lost and "none of the sizes" in verdict(plain, huge)
    assert not judged(huge, plain).lost and "none of the sizes" in verdict(huge, plain)


def test_a_body_that_constants_rule_out_is_no_obstacle():
    need(22)
    head = "(%x: tensor<?xi8>, %y: tensor<?xi8>) -> tensor<?xi8>"
    arms = "{ scf.yield %x : tensor<?xi8> } else { scf.yield %y : tensor<?xi8> }"
    old = function(head, "%c = arith.constant true", f"%r = scf.if %c -> tensor<?xi8> {arms}")
    assert verdict(old, fp.mlir.lower(old, "canonicalize")) == "proved"
    assert verdict(old, old.replace("true", "false")) == ["value"]


def applied(expression):
    body = f"%r = affine.apply affine_map<(d0)[s0] -> ({expression})>(%x)[%y]"
    return function("(%x: index, %y: index) -> index", body)


@pytest.mark.parametrize(
    "right, wrong",
    [
        ("d0 mod 16", "d0"),
        ("d0 mod 16", "d0 mod 32"),
        ("d0 floordiv 1024", "d0 ceildiv 1024"),
        ("d0 * 3 - s0", "d0 * 3 + s0"),
        ("d0 floordiv s0", "d0 ceildiv s0"),
    ],
)
def test_an_affine_map_is_arithmetic_on_every_index(right, wrong, monkeypatch):
    need(22)
    monkeypatch.setattr(programs, "HARD_PROOF", 1)
    report = fp.mlir.validate(applied(right), "lower-affine")
    assert report and "sizes" not in str(report)
    assert verdict(applied(right), applied(wrong)) == ["value"]


@pytest.mark.parametrize("op", ["floordiv", "ceildiv", "mod"])
def test_an_affine_division_rounds_as_it_says(op):
    need(22)
    xs, program = list(range(-9, 10)), fp.mlir.parse(generic(applied(f"d0 {op} 4")))
    want = {"floordiv": lambda x: x // 4, "ceildiv": lambda x: -(-x // 4), "mod": lambda x: x % 4}
    assert program(xs, 0).tolist() == list(map(want[op], xs))


def generic(text):
    return fp.mlir.lower(text, "--mlir-print-op-generic --mlir-print-local-scope")


def test_coalesced_loops():
    old = function(
        "(%x: tensor<2x3xi8>, %z: i8) -> i8",
        indices(0, 1, 2, 3),
        "%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%s = %z) -> i8 {",
        "%t = scf.for %j = %c0 to %c3 step %c1 iter_args(%u = %s) -> i8 {",
        "%e = tensor.extract %x[%i, %j] : tensor<2x3xi8>\n%v = arith.subi %e, %u : i8",
        "scf.yield %v : i8 }\nscf.yield %t : i8 }",
    )
    need(22)
    new = fp.mlir.lower(old, "affine-loop-coalescing")
    assert "delinearize_index" in new and verdict(old, new) == "proved"
    assert verdict(old, new.replace("into (2, 3)", "into (3, 2)")) != "proved"


def test_a_read_outside_a_tensor_is_poison_and_may_be_hoisted():
    head, read = "(%x: tensor<?xi8>, %z: i8) -> i8", "tensor.extract %x[%c0] : tensor<?xi8>"
    old = function(
        head,
        indices(0, 1),
        "%n = tensor.dim %x, %c0 : tensor<?xi8>",
        f"%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %z) -> i8 {{ %e = {read}",
        "scf.yield %e : i8 }",
    )
    need(22)
    assert verdict(old, fp.mlir.lower(old, "loop-invariant-code-motion")) == "proved"
    assert verdict(old, function(head, indices(0), f"%r = {read}")) == ["poison"]


def test_a_select_may_pick_a_size():
    def size_of(first):
        return function(
            "(%c: i1, %x: tensor<?xi8>, %y: tensor<?xi8>) -> index",
            f"{indices(0)}\n%t = arith.select %c, {first}, %y : tensor<?xi8>",
            "%r = tensor.dim %t, %c0 : tensor<?xi8>",
        )

    assert verdict(size_of("%x"), size_of("%x")) == "proved"
    assert verdict(size_of("%x"), size_of("%y")) == ["value"]


def total(term, after="arith.addf %sum, %zero", iterator="reduction"):
    return function(
        "(%x: tensor<40xf32>) -> f32",
        "%z = arith.constant dense<0.0> : tensor<f32>\n%zero = arith.constant 0.0 : f32",
        "%t = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>],",
        f'iterator_types = ["{iterator}"]}} ins(%x : tensor<40xf32>) outs(%z : tensor<f32>) {{',
        "^bb0(%a: f32, %s: f32):\n%k = arith.constant 0.3 : f32\n%m = math.absf %a : f32",
        f"%b = arith.addf %m, %k : f32\n%e = {term} %b : f32\n%n = arith.addf %s, %e : f32",
        "linalg.yield %n : f32 } -> tensor<f32>\n%sum = tensor.extract %t[] : tensor<f32>",
        f"%r = {after} : f32",
    )


@pytest.mark.parametrize("after", ["arith.negf %sum", "arith.mulf %sum, %sum", "math.absf %sum"])
def test_an_inexact_sum_is_held_to_its_error_bound(after):
    old = total("math.log", after)
    wide = old.replace("tensor<f32>", "tensor<f64>").replace("%s: f32", "%s: f64")
    wide = wide.replace(
        "%n = arith.addf %s, %e : f32\nlinalg.yield %n : f32",
        "%w = arith.extf %e : f32 to f64\n%n = arith.addf %s, %w : f64\nlinalg.yield %n : f64",
    ).replace(
        "%sum = tensor.extract %t[] : tensor<f64>",
        "%long = tensor.extract %t[] : tensor<f64>\n%sum = arith.truncf %long : f64 to f32",
    )
    assert verdict(old, wide) == "sampled"
    assert verdict(old, total("math.log2", after)) == ["value"]


def test_parallel_iterations_may_not_write_one_element():
    found = judged(total("math.log"), total("math.log", iterator="parallel"))
    assert found.lost and "race" in found.reason


IDENTITY = function("(%x: i8) -> i8", "%r = arith.ori %x, %x : i8")


@pytest.mark.parametrize(
    "changed",
    [
        f"module attributes {{my.mode = 1}} {{ {IDENTITY} }}",
        f"module attributes {{my.mode = 1}} {{ module {{ {IDENTITY} }} }}",
        IDENTITY.replace("return", "return {my.mode = 1}"),
        IDENTITY.replace("%x, %x", "%x, %x {my.mode = 1}"),
    ],
    ids=["module", "outer module", "return", "op"],
)
def test_an_unknown_attribute_stops_a_verdict_wherever_it_is(changed):
    assert judged(IDENTITY, changed).lost and not judged(changed, IDENTITY).lost
    assert "my.mode" in verdict(IDENTITY, changed) and "my.mode" in verdict(changed, IDENTITY)


def test_a_name_on_a_module_means_nothing():
    assert verdict(IDENTITY, f"module @named {{ {IDENTITY} }}") == "proved"


def test_no_handler_drops_an_attribute():
    for path in Path(reader.__file__).parent.glob("*.py"):
        statements = [x for x in ast.walk(ast.parse(path.read_text())) if isinstance(x, ast.Expr)]
        dropped = [x for x in map(ast.unparse, statements) if x.startswith("op.attributes.pop")]
        assert not dropped or path.name == "syntax.py", dropped


def test_what_grows_past_a_limit_is_lost():
    type = "tensor<5000xi8>"
    head = f"(%x: {type}) -> {type}"
    old = function(head, f"%r = arith.ori %x, %x : {type}")
    new = function(head, f"%r = tosa.reverse %x {{axis = 0 : i32}} : ({type}) -> {type}")
    assert judged(old, new).lost and not judged(new, old).lost


def test_two_uses_of_an_undef_need_not_agree():
    zero = function("(%x: i8) -> i8", "%r = arith.constant 0 : i8")
    undef, difference = "%u = llvm.mlir.undef : i8", "%r = llvm.sub %v, %v : i8"
    frozen = function("(%x: i8) -> i8", undef, "%v = llvm.freeze %u : i8", difference)
    assert verdict(zero, frozen) == "proved"
    assert verdict(zero, frozen.replace("%v, %v", "%u, %u")) == ["poison"]


@pytest.mark.parametrize(
    "type, op, right, wrong",
    [
        ("i8", "%r = math.absi %x : i8", "= false", "= true"),
        ("i8", "%r = math.ctlz %x : i8", "= false", "= true"),
        ("i8", "%r = math.cttz %x : i8", "cttz", "ctlz"),
        ("i8", "%r, %c = arith.addui_extended %x, %y : i8, i1", "%arg1)", "%arg0)"),
        ("vector<2xf32>", "%r = vector.fma %x, %x, %y : vector<2xf32>", "%arg1)", "%arg0)"),
    ],
)
def test_the_intrinsics_of_the_stock_lowerings(type, op, right, wrong):
    need(22)
    old = function(f"(%x: {type}, %y: {type}) -> {type}", op)
    new = fp.mlir.lower(old, "convert-vector-to-llvm convert-math-to-llvm convert-arith-to-llvm")
    assert verdict(old, new) == "proved" and isinstance(
        verdict(old, new.replace(right, wrong)), list
    )


def test_a_reduction_along_no_dimension_gives_its_source():
    type = "vector<2xi8>"
    head = f"(%x: {type}, %y: {type}) -> {type}"
    old = function(head, f"%r = vector.multi_reduction <add>, %x, %y [] : {type} to {type}")
    assert verdict(old, function(head, f"%r = arith.ori %x, %x : {type}")) == "proved"
    assert verdict(old, function(head, f"%r = arith.addi %x, %y : {type}")) == ["value"]


def test_an_old_release_marks_a_dynamic_size_with_minus_one():
    need(15)
    text = function(
        "(%x: tensor<3xi8>) -> tensor<6xi8>",
        "%p = arith.constant dense<[[2, 1]]> : tensor<1x2xi32>",
        '%r = "tosa.pad"(%x, %p) : (tensor<3xi8>, tensor<1x2xi32>) -> tensor<6xi8>',
    )
    assert fp.mlir.validate(text, "tosa-to-linalg", release=15).method == "proved"


def test_a_wrong_range_is_named():
    def first(count):
        return function(
            "(%x: tensor<?xi8>) -> tensor<?xi8>",
            f"{indices(0, count)}\n%n = tensor.dim %x, %c0 : tensor<?xi8>",
            f"%m = arith.addi %n, %c{count} : index",
            "%r = tensor.extract_slice %x[0] [%m] [1] : tensor<?xi8> to tensor<?xi8>",
        )

    assert "a slice that goes outside" in str(judged(first(0), first(1)).report)
