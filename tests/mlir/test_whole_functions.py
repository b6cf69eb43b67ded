"""Branches, loops, sizes, flags and orders: each right rewrite beside a wrong one."""

import numpy as np
import pytest

import fpnotes as fp
from fpnotes.mlir.tools import toolchain
from fpnotes.mlir.validation import programs
from fpnotes.mlir.validation.command import main
from tests.mlir.pairs import function, judged, verdict
from tests.mlir.real import need

HOLDS = ("proved", "exhaustive", "sampled")


def each(type, *body, element="i32", ins="%x", map="(d0)"):
    """The lines of a `linalg.generic` over %x, whose body makes %y of %a."""
    return (
        f"%r = linalg.generic {{indexing_maps = [affine_map<(d0) -> {map}>, "
        f'affine_map<(d0) -> (d0)>], iterator_types = ["parallel"]}} '
        f"ins({ins} : {type}) outs(%x : {type}) {{ ^bb0(%a: {element}, %o: {element}):",
        *body,
        f"linalg.yield %y : {element} }} -> {type}",
    )


def test_a_branch_that_is_not_taken_does_not_trap():
    head = "(%x: i32, %n: i32) -> i32"
    start = "%zero = arith.constant 0 : i32", "%c = arith.cmpi eq, %n, %zero : i32"
    division = "%q = arith.divui %x, %n : i32"
    guarded = function(
        head,
        *start,
        f"%r = scf.if %c -> i32 {{ scf.yield %x : i32 }} else {{ {division}",
        "scf.yield %q : i32 }",
    )
    hoisted = function(head, *start, division, "%r = arith.select %c, %x, %q : i32")
    wrong = guarded.replace("scf.yield %x", "scf.yield %zero")
    assert verdict(hoisted, guarded) in HOLDS
    assert "undefined behaviour" in str(judged(guarded, hoisted).report)
    assert verdict(guarded, wrong) == ["value"]


def test_a_branch_on_a_size_runs_one_side_only():
    head = "(%x: i32, %t: tensor<4xi32>) -> i32"
    old = function(
        head,
        "%i = arith.constant 0 : index\n%n = tensor.dim %t, %i : tensor<4xi32>",
        "%c = arith.cmpi eq, %n, %i : index\n%zero = arith.constant 0 : i32",
        "%r = scf.if %c -> i32 { %q = arith.divsi %x, %zero : i32\nscf.yield %x : i32 }",
        "else { scf.yield %x : i32 }",
    )
    assert verdict(old, function(head, "%r = arith.constant 42 : i32")) == ["value"]
    assert verdict(old, function(head, "%r = arith.ori %x, %x : i32")) == "proved"


@pytest.mark.parametrize("size", [4, 1_000_000])
def test_a_changed_signature_is_lost(size):
    def added(second):
        first = f"tensor<{size}xf32>"
        signature = f"({first}, {second}) -> {first}"
        return function(
            f"(%a: {first}, %b: {second}) -> {first}", f"%r = tosa.add %a, %b : {signature}"
        )

    same = added(f"tensor<{size}xf32>")
    assert judged(same, added("tensor<1xf32>")).lost and verdict(same, same) == "proved"


def test_a_division_may_leave_a_loop_only_if_the_loop_runs():
    def pair(type):
        head, division = f"(%x: {type}, %n: i32) -> {type}", "%y = arith.divui %n, %n : i32"
        return function(head, *each(type, division)), function(head, division, *each(type))

    assert verdict(*pair("tensor<3xi32>")) == "proved"
    report = judged(*pair("tensor<?xi32>")).report
    assert "undefined behaviour" in str(report) and "shape [0]" in str(report)


@pytest.mark.parametrize("size", ["2", "?", "100"])
def test_a_choice_that_all_lanes_share_may_not_be_made_in_each(size):
    type = f"tensor<{size}xi8>"
    head, frozen = f"(%x: {type}, %n: i8) -> {type}", "%y = llvm.freeze %n : i8"
    once = function(head, frozen, *each(type, element="i8"))
    in_each = function(head, *each(type, frozen, element="i8"))
    assert verdict(once, in_each) == ["value"] and verdict(in_each, once) == "proved"


def test_a_shared_choice_is_sampled_where_z3_cannot_help():
    type = "tensor<2xf32>"
    head, tie = f"(%x: {type}, %u: f32, %v: f32) -> {type}", "%m = arith.maxnumf %u, %v : f32"
    use = "%e = math.exp %a : f32\n%y = math.copysign %e, %m : f32"
    once = function(head, tie, *each(type, use, element="f32"))
    in_each = function(head, *each(type, tie, use, element="f32"))
    other = "math.exp2 %a : f32\n%unused = arith.constant 0 : i1"
    assert verdict(once, in_each) == ["value"] and verdict(in_each, once) == "proved"
    assert "value" in verdict(once, once.replace("math.exp %a : f32", other))


@pytest.mark.parametrize("size", [2, 100, 1_000_000])
def test_one_element_does_not_stand_for_a_function_that_moves_data(size):
    type = f"tensor<{size}xi32>"
    head, body = f"(%x: {type}) -> {type}", "%y = arith.addi %a, %a : i32"
    old = function(head, *each(type, body))
    assert verdict(old, function(head, f"%r = arith.addi %x, %x : {type}")) == "proved"
    found = verdict(old, function(head, *each(type, body, map=f"({size - 1} - d0)")))
    assert found == ["value"] if size < 4096 else "The limit is 4,096" in found


def test_a_constant_that_is_no_splat_is_held_lane_by_lane():
    def scaled(last):
        head = "(%x: vector<3xi32>) -> vector<3xi32>"
        constant = f"%k = arith.constant dense<[1, 2, {last}]> : vector<3xi32>"
        return function(head, constant, "%r = arith.muli %x, %k : vector<3xi32>")

    shifted = scaled(2).replace("[1, 2, 2]", "[0, 1, 2]").replace("muli", "shli")
    assert verdict(scaled(4), shifted) == "proved"
    assert "at [2] of the result" in str(judged(scaled(3), shifted).report)


def test_a_result_that_was_never_filled_is_caught():
    head, empty = "(%x: tensor<3xi32>) -> tensor<i32>", "%e = tensor.empty() : tensor<i32>"
    fill = "%z = arith.constant 0 : i32\n%s = linalg.fill ins(%z : i32) outs(%e : tensor<i32>)"
    total = "%r = linalg.reduce { arith.addi } ins(%x : tensor<3xi32>) outs(%s : tensor<i32>)"
    old = function(head, empty, f"{fill} -> tensor<i32>", f"{total} dimensions = [0]")
    assert verdict(old, old.replace("outs(%s", "outs(%e")) == ["value"]
    assert verdict(old.replace("outs(%s", "outs(%e"), old) == "proved"


def test_a_loop_whose_bound_is_an_argument():
    head = "(%x: i32, %n: index) -> i32"
    loop = function(
        head,
        "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index",
        "%r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> i32 {",
        "%t = arith.addi %s, %x : i32\nscf.yield %t : i32 }",
    )
    product = "%m = arith.index_cast %n : index to i32\n%p = arith.muli %m, %x : i32"
    closed = function(head, product, "%r = arith.addi %p, %x : i32")
    assert verdict(loop, closed) == ["value"]  # With a negative bound, the loop does not run.
    clamp = (
        "%z = arith.constant 0 : index\n%k = arith.maxsi %n, %z : index\n%m = arith.index_cast %k"
    )
    report = judged(loop, closed.replace("%m = arith.index_cast %n", clamp)).report
    assert report.method == "proved" and "loop bounds of -3, -1, 0, 1, 2 and 3" in str(report)
    assert verdict(loop, loop.replace("%i = %c0", "%i = %c1")) == ["value"]


def test_a_dynamic_size_may_have_to_match_a_static_one():
    head = "(%a: tensor<?xi32>, %b: tensor<7xi32>) -> tensor<7xi32>"
    old = function(head, "%r = tosa.add %a, %b : (tensor<?xi32>, tensor<7xi32>) -> tensor<7xi32>")
    assert "sizes of 1 and 7" in str(judged(old, fp.mlir.lower(old, "tosa-to-linalg")).report)


@pytest.fixture
def without_z3(monkeypatch):
    monkeypatch.setattr(programs, "MOST_STEPS_TO_PROVE", 0)


def maximum_from(start):
    head = "(%x: vector<8xf32>) -> f32"
    reduction = "%r = vector.reduction <maximumf>, %x, %s : vector<8xf32> into f32"
    return function(head, f"%s = arith.constant {start} : f32", reduction)


def test_every_lane_is_tried_at_each_special_value(without_z3):
    report = judged(maximum_from("0xFF800000"), maximum_from("-3.40282347e38")).report
    assert report.findings[0].inputs[0].tolist() == [-np.inf] * 8


@pytest.mark.parametrize("test", ["oeq, %x, %k", "oeq, %x, %minus", "oeq, %next, %k"])
def test_the_constants_and_their_neighbours_are_tried(test, without_z3):
    head = "(%x: f32) -> f32"
    new = function(
        head,
        "%k = arith.constant 1.2345679 : f32\n%minus = arith.negf %k : f32",
        "%bits = arith.bitcast %x : f32 to i32\n%one = arith.constant 1 : i32",
        "%more = arith.addi %bits, %one : i32\n%next = arith.bitcast %more : i32 to f32",
        f"%c = arith.cmpf {test} : f32\n%e = math.exp %x : f32",
        "%r = arith.select %c, %x, %e : f32",
    )
    old = function(head, "%r = math.exp %x : f32")
    assert verdict(old, new) == ["value"]
    assert verdict(old, new.replace("%c, %x, %e", "%c, %e, %e")) == "sampled"


def chain(op, order, type="f32", flags="", within=None):
    """Four lanes, combined one by one."""
    lines = [f"%l{i} = vector.extract %x[{i}] : {type} from vector<4x{type}>" for i in range(4)]
    lines += [f"%s0 = arith.select %true, %l{order[0]}, %l0 : {type}"]
    for step, lane in enumerate(order[1:], start=1):
        lines.append(f"%s{step} = arith.{op} %s{step - 1}, %l{lane} {flags} : {type}")
        if within:
            lines[-1] = lines[-1].replace(f"%s{step} =", f"%w{step} =")
            lines.append(f"%n{step} = arith.truncf %w{step} : {type} to {within}")
            lines.append(f"%s{step} = arith.extf %n{step} : {within} to {type}")
    last = f"%r = arith.select %true, %s{len(order) - 1}, %l0 : {type}"
    head = f"(%x: vector<4x{type}>) -> {type}"
    return function(head, "%true = arith.constant true", *lines, last)


def reduction(kind, type="f32"):
    body = f"%r = vector.reduction <{kind}>, %x : vector<4x{type}> into {type}"
    return function(f"(%x: vector<4x{type}>) -> {type}", body)


@pytest.mark.parametrize("kind, op", [("add", "addf"), ("mul", "mulf"), ("maxnumf", "maxnumf")])
def test_no_order_of_a_free_reduction_is_a_fault(kind, op):
    assert verdict(reduction(kind), chain(op, [3, 1, 0, 2])) == "proved"
    assert "value" in verdict(reduction(kind), chain(op, [3, 1, 0]))
    assert "value" in verdict(reduction(kind), chain(op, [3, 1, 0, 2], within="f16"))


def test_an_ordered_sum_keeps_its_order():
    ordered = chain("addf", [0, 1, 2, 3])
    assert verdict(ordered, chain("addf", [1, 0, 2, 3])) == "proved"
    assert "value" in verdict(ordered, chain("addf", [0, 1, 3, 2]))
    call = '%r = "llvm.intr.vector.reduce.fadd"(%z, %x) FLAGS : (f32, vector<4xf32>) -> f32'
    llvm = function("(%x: vector<4xf32>) -> f32", "%z = arith.constant -0.0 : f32", call)
    assert verdict(ordered, llvm.replace("FLAGS", "")) in HOLDS
    free = llvm.replace("FLAGS", "<{fastmathFlags = #llvm.fastmath<reassoc>}>")
    assert "value" in verdict(ordered, free)


@pytest.mark.parametrize("op", ["reduce_sum", "reduce_product"])
def test_a_wider_accumulator_is_no_fault(op):
    def reduced(type):
        types = f"(tensor<5x{type}>) -> tensor<1x{type}>"
        return f"%{type} = tosa.{op} %x{type} {{axis = 0 : i32}} : {types}"

    head = "(%xf16: tensor<5xf16>) -> tensor<1xf16>"
    old = function(head, reduced("f16").replace("%f16", "%r"))
    new = function(
        head,
        "%xf32 = arith.extf %xf16 : tensor<5xf16> to tensor<5xf32>",
        reduced("f32"),
        "%r = arith.truncf %f32 : tensor<1xf32> to tensor<1xf16>",
    )
    assert verdict(old, new) == "sampled"
    assert "value" in verdict(old, new.replace(op, "reduce_max"))


def flagged(op, flags, type):
    return function(
        f"(%a: {type}, %b: {type}) -> {type}", f"%r = arith.{op} %a, %b {flags} : {type}"
    )


@pytest.mark.parametrize("flag", ["nsw", "nuw"])
@pytest.mark.parametrize(
    "op, exact",
    [("addi", np.add), ("subi", np.subtract), ("muli", np.multiply), ("shli", np.left_shift)],
)
def test_an_overflow_flag_gives_poison_just_where_the_exact_result_does_not_fit(op, exact, flag):
    a, b = np.meshgrid(*[np.arange(-128, 128).astype(np.int8)] * 2)
    b = b & 7 if op == "shli" else b
    view, low = (np.int8, -128) if flag == "nsw" else (np.uint8, 0)
    whole = exact(a.view(view).astype(int), b.view(view).astype(int))
    got = fp.mlir.parse(flagged(op, f"overflow<{flag}>", "i8"))(a, b)
    assert np.array_equal(np.ma.getmaskarray(got), (whole < low) | (whole > low + 255))


@pytest.mark.parametrize(
    "op, flags, type, kind",
    [
        ("addi", "overflow<nsw>", "i32", "poison"),
        ("shrsi", "exact", "i32", "poison"),
        ("addf", "fastmath<nnan>", "f32", "poison"),
        ("mulf", "fastmath<ninf>", "f32", "poison"),
        ("subf", "fastmath<nsz>", "f32", "zero_sign"),
    ],
)
def test_a_flag_may_be_dropped_but_not_added(op, flags, type, kind):
    plain, promising = flagged(op, "", type), flagged(op, flags, type)
    assert verdict(promising, plain) == "proved" and verdict(plain, promising) == [kind]


def test_times_zero_needs_the_flags_that_chapter_8_derives():
    head, zero = "(%x: f32) -> f32", "%z = arith.constant 0.0 : f32"
    folded = function(head, zero.replace("%z", "%r"))
    for flags, want in ("nnan,nsz", "proved"), ("nnan", ["zero_sign"]), ("nsz", ["nan_lost"]):
        old = function(head, zero, f"%r = arith.mulf %x, %z fastmath<{flags}> : f32")
        assert verdict(old, folded) == want


def test_contract_is_a_free_choice():
    def pair(first, second):
        product = f"%p = arith.mulf %a, %b {first} : f32"
        return function(head, product, f"%r = arith.addf %p, %c {second} : f32")

    head, flag = "(%a: f32, %b: f32, %c: f32) -> f32", "fastmath<contract>"
    fused = function(head, "%r = math.fma %a, %b, %c : f32")
    assert verdict(pair(flag, flag), fused) == verdict(pair(flag, flag), pair("", "")) == "proved"
    assert "value" in verdict(pair(flag, ""), fused)
    assert "value" in verdict(pair("", ""), pair(flag, flag))
    assert "the flag reassoc" in verdict(pair("fastmath<reassoc>", ""), fused)


def test_an_index_has_64_bits():
    head = "(%x: i64) -> i64"
    there = "%i = arith.index_cast %x : i64 to index\n%r = arith.index_cast %i : index to i64"
    narrow = "%i = arith.trunci %x : i64 to i32\n%r = arith.extsi %i : i32 to i64"
    assert verdict(function(head, there), function(head, "%r = arith.ori %x, %x : i64")) == "proved"
    assert verdict(function(head, there), function(head, narrow)) == ["value"]


def test_a_position_that_the_data_give():
    head = "(%x: vector<4xi8>, %i: index) -> i8"

    def masked(bits):
        position = f"%k = arith.constant {bits} : index\n%j = arith.andi %i, %k : index"
        return function(head, position, "%r = vector.extract %x[%j] : i8 from vector<4xi8>")

    assert verdict(masked(-1), masked(3)) == "proved"
    assert verdict(masked(3), masked(-1)) == ["poison"] and verdict(masked(3), masked(1)) == [
        "value"
    ]


def tosa(op, types, result, attributes=""):
    names = [f"%x{i}" for i in range(len(types))]
    head = ", ".join(f"{name}: {type}" for name, type in zip(names, types))
    call = f'"tosa.{op}"({", ".join(names)}) {{{attributes}}} : ({", ".join(types)}) -> {result}'
    return function(f"({head}) -> {result}", f"%r = {call}")


@pytest.mark.parametrize("release", [14, 15, 16])
def test_a_nested_pass_runs_in_old_releases(release):
    need(release)
    text = tosa("cast", ["tensor<4xf32>"], "tensor<4xi8>")
    text = text.replace("func.func", "func") if release == 14 else text
    report = fp.mlir.validate(text, "tosa-to-linalg", release=release)
    assert "value" in [finding.kind for finding in report.findings]


SCALE = tosa("apply_scale", ["i32", "i32", "i8"], "i32", "double_round = true")
SHIFTED = tosa("mul", ["tensor<2xi32>"] * 2, "tensor<2xi32>", "shift = 3 : i8")


@pytest.mark.parametrize(
    "text, passes",
    [
        (SCALE, "--tosa-to-arith=include-apply-rescale use-32-bit"),
        (SHIFTED, "tosa-to-linalg"),
        (tosa("pow", ["tensor<2xf16>"] * 2, "tensor<2xf16>"), "tosa-to-linalg"),
        (flagged("addi", "", "i32").replace("arith.addi", "math.ipowi"), "cse"),
    ],
    ids=["apply_scale", "mul", "pow", "ipowi"],
)
def test_what_the_specification_excludes_is_no_fault(text, passes, monkeypatch):
    need(19)
    monkeypatch.setattr(programs, "HARD_PROOF", 1)
    fp.mlir.validate(text, passes, release=19).require()


def test_tosa_pow_is_held_inside_its_domain_only():
    old = tosa("pow", ["tensor<f32>"] * 2, "tensor<f32>")
    at = fp.mlir.parse(old)([0, -1, np.inf, 0, 2], [0, 2, 1, 1, 3])
    assert at.tolist() == [None, None, None, 0, 8]


def test_a_flag_that_the_pass_adds_is_judged():
    need(19)
    text = function("(%x: f16) -> f16", "%r = math.cos %x : f16")
    assert fp.mlir.validate(text, "math-legalize-to-f32", ulp=1, release=19).method == "exhaustive"


@pytest.mark.parametrize(
    "script, words",
    [
        ('case "$*" in *generic*) sleep 60;; esac', "did not finish in 0.5 s"),
        (
            'case "$*" in *generic*) echo "warning: odd" >&2; kill -SEGV $$;; esac',
            "on the original, mlir-opt was killed by SIGSEGV; warning: odd",
        ),
    ],
    ids=["hangs", "crashes"],
)
def test_a_broken_tool_is_an_error_with_a_name(script, words, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(toolchain, "TIMEOUT", 0.5)
    tool, file = tmp_path / "opt", tmp_path / "test.mlir"
    tool.write_text(f"#!/bin/sh\n{script}\n")
    tool.chmod(0o755)
    file.write_text(reduction("add"))
    assert main(["validate", str(file), "--passes", "cse", "--mlir-opt", str(tool)]) == 2
    assert "LOST    @f: on the original" in (text := capsys.readouterr().out) and words in text


def test_a_shuffle_may_become_an_interleave():
    head = "(%a: vector<2xi8>, %b: vector<2xi8>) -> vector<4xi8>"
    old = function(head, "%r = vector.shuffle %a, %b [0, 2, 1, 3] : vector<2xi8>, vector<2xi8>")
    new = function(head, "%r = vector.interleave %a, %b : vector<2xi8> -> vector<4xi8>")
    assert verdict(old, new) == "proved" and verdict(old, new.replace("%a, %b :", "%b, %a :")) == [
        "value"
    ]
