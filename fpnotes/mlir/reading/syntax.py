"""From tokens to functions and operations, in MLIR's custom or generic form.

It knows the custom forms of elementwise ops only, which is enough for `parse`; `validate` asks
`mlir-opt` for the generic form. Whatever it does not know is an error, never skipped.
"""

import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from fpnotes.mlir.reading.tokens import Cursor, Token, refuse, spelt, split

Attributes = dict[str, list[Token]]
RETURNS = (
    *("return", "func.return", "std.return", "llvm.return"),
    *("linalg.yield", "scf.yield", "tensor.yield", "vector.yield"),
)
_FUNCTIONS = ('"func.func"', '"builtin.func"', '"llvm.func"')  # The second is release 14's.
_PLAIN = re.compile(
    r"(arith|math|tosa|ub|builtin)\..*|tensor\.(dim|cast|splat)|vector\.(broadcast|splat)"
    r"|llvm\.freeze"
)
_GIVE_I1 = re.compile(r"arith\.cmp|math\.is")
_FLAG = re.compile(r"(fastmath|overflow)<.*|exact|nneg|to_nearest_\w+|downward|upward|toward_zero")


@dataclass
class Operation:
    name: str
    where: Token
    results: list[str]
    operands: list[Token] = field(default_factory=list)
    operand_types: list[str] = field(default_factory=list)  # as far as the text states them
    result_types: list[str] = field(default_factory=list)
    attributes: Attributes = field(default_factory=dict)
    regions: list[Token] = field(default_factory=list)

    def word(self, name: str, default: str = "") -> str:
        """Take out an attribute such as `1 : i32`, `"add"` or `#vector.kind<add>`."""
        said = spelt(self.attributes.pop(name, [])[:1])
        return said.split("<")[-1].strip('">') or default

    def integers(self, *names: str) -> list[int]:
        """Take out a list of integers, which releases spell and name in several ways."""
        name = next((name for name in names if name in self.attributes), None)
        if name is None:
            raise ValueError(f"{self.name} without {names[0]} is not supported")
        said = spelt(self.attributes.pop(name))
        if said.startswith("dense<"):
            values, _, type = said.partition(">:")
            numbers, length = _integers(values), _integers(type)[0]
            return numbers * length if len(numbers) == 1 else numbers
        return _integers(said)


def _integers(text: str) -> list[int]:
    return [int(word) for word in re.findall(r"-?\d+", re.sub(r"i(8|16|32|64)\b", "", text))]


@dataclass
class Function:
    name: str
    where: Token
    body: Token
    arguments: list[tuple[str, str]] | None  # names and types; None: the body's label has them
    result_types: list[str]
    attributes: list[str]  # their names, and those of its arguments', results' and modules'
    private: bool
    place: int = 0  # Several modules may use one name. This counts the earlier functions with it.


def functions(items: Sequence[Token]) -> tuple[list[Function], list[Token]]:
    """Each function that has a body, in modules too; and whatever else stands beside them."""
    found: list[Function] = []
    others: list[Token] = []
    if not items:
        return found, others
    text = Cursor(items[0], items)
    while text.next:
        token, inside, around = text.take(), [], []
        if re.fullmatch(r"(\w+\.)?func", token):
            found += _custom_function(token, text)
        elif token in (*_FUNCTIONS, '"builtin.module"', '"gpu.module"'):
            op = _generic(Operation(token.strip('"'), token, []), text)
            if token in _FUNCTIONS:
                found += _generic_function(op)
            else:
                inside = [x for region in op.regions for x in region.items]
                around = [name for name in op.attributes if not name.startswith("sym_")]
        elif token in ("module", "builtin.module"):
            while text.next != "{":
                if text.take() == "attributes":
                    around = list(_dictionary(text.take("{")))
            inside = text.take().items
        else:
            others.append(token)
            inside, around = token.items, ["of an unknown op around it"]
        more, strays = functions(inside)
        for function in more:
            function.attributes += around
        found, others = found + more, others + strays
    seen: Counter[str] = Counter()
    for function in found:
        function.place = seen[function.name]
        seen[function.name] += 1
    return found, others


def _custom_function(start: Token, text: Cursor) -> list[Function]:
    words = []
    while not text.next.startswith("@"):
        words.append(text.take())
    name, arguments = text.take()[1:].strip('"'), split(text.take("(").items)
    results = _type_list(text) if text.accept("->") else []
    groups = [part.pop() for part in (*arguments, *results) if part[-1:] == ["{"]]
    if text.accept("attributes"):
        groups.append(text.take("{"))
    body = text.accept("{")
    if not body:
        return []
    if any(part[1:2] != [":"] for part in arguments):
        refuse(start, "expected arguments such as %x: f32")
    named = [(str(part[0]), spelt(part[2:])) for part in arguments]
    attributes = [name for group in groups for name in _dictionary(group)]
    types = list(map(spelt, results))
    return [Function(name, start, body, named, types, attributes, "private" in words)]


def _generic_function(op: Operation) -> list[Function]:
    if not (op.regions and op.regions[0].items):
        return []
    name = spelt(op.attributes.pop("sym_name", [])).strip('"')
    private = "private" in spelt(op.attributes.pop("sym_visibility", []))
    type = op.attributes.pop("function_type" if "function_type" in op.attributes else "type", [])
    if op.name == "llvm.func":
        results = [spelt(type).removeprefix("!llvm.func<").partition("(")[0]]
        for linking in "CConv", "linkage", "unnamed_addr", "visibility_":
            op.attributes.pop(linking, None)
    else:
        results = _signature(Cursor(op.where, type))[1]
    lists = [*op.attributes.pop("arg_attrs", []), *op.attributes.pop("res_attrs", [])]
    names = [*op.attributes, *(n for x in lists for group in x.items for n in _dictionary(group))]
    return [Function(name, op.where, op.regions[0], None, results, names, private)]


def block(region: Token, known: Container[str]) -> tuple[list[tuple[str, str]], list[Operation]]:
    """The arguments and the operations of a region of one block."""
    text, arguments, operations = Cursor(region), [], []
    if text.next.startswith("^"):
        text.take()
        group = text.accept("(")
        parts = split(group.items) if group else []
        arguments = [(spelt(part[:1]), spelt(part[2:])) for part in parts]
        text.take(":")
    while text.next:
        operations.append(_operation(text, known))
    return arguments, operations


def _operation(text: Cursor, known: Container[str]) -> Operation:
    results: list[str] = []
    while text.next.startswith("%"):
        name = text.take()
        count = text.take() if text.accept(":") else "1"
        if not re.fullmatch(r"[1-9]\d{0,3}", count):
            refuse(name, f"an op with {count} results is not supported")
        results += [name, *(f"{name}#{i}" for i in range(1, int(count)))]
        if not text.accept(","):
            text.take("=")
            break
    word = text.take()
    op = Operation(word.strip('"'), word, results)
    if op.name not in known and op.name not in RETURNS:
        refuse(word, f"{op.name} is not supported")
    if word.startswith('"'):
        return _generic(op, text)
    if not (word in _CUSTOM or word in RETURNS or _PLAIN.fullmatch(word)):
        refuse(word, f"{op.name} is not supported in its custom form")
    return _CUSTOM.get(word, _plain)(op, text)


def _generic(op: Operation, text: Cursor) -> Operation:
    op.operands = [x for x in text.take("(").items if x != ","]
    if text.accept("<"):
        op.attributes |= _dictionary(text.take("{"))
        text.take(">")
    regions = text.accept("(")
    if regions:
        op.regions = [x for x in regions.items if x != ","]
    op.attributes |= _dictionary(text.accept("{"))
    text.take(":")
    op.operand_types, op.result_types = _signature(text)
    return op


def _plain(op: Operation, text: Cursor) -> Operation:
    """`name predicate, %a, %b flags {attributes} : types`, of which most parts may be missing."""
    if op.name in ("arith.cmpf", "arith.cmpi"):
        op.attributes["predicate"] = [text.take()]
        text.take(",")
    op.operands = text.several("%") if text.next.startswith("%") else []
    if op.name == "math.clampf" and text.accept("to"):
        op.operands += [x for x in text.take("[").items if x != ","]
    while _FLAG.fullmatch(text.next):
        op.attributes[text.take()] = []
    op.attributes |= _dictionary(text.accept("{"))
    if op.name in RETURNS and not op.operands:
        return op
    text.take(":")
    if text.next == "(":
        op.operand_types, op.result_types = _signature(text)
        return op
    types, count = [spelt([x]) for x in text.several()], len(op.operands)
    if text.accept("to"):
        op.operand_types, op.result_types = types, [spelt([text.take()])]
    elif op.name in RETURNS or op.name == "math.fpowi":
        op.operand_types, op.result_types = types, types[: len(op.results)]
    elif op.name == "arith.select":
        # The condition's type is written only if it is not i1.
        condition = types[-2] if len(types) > 1 else "i1"
        op.operand_types, op.result_types = [condition, types[-1], types[-1]], [types[-1]]
    elif op.name == "tensor.dim" or op.name.endswith("splat"):
        op.result_types = ["index"] if op.name == "tensor.dim" else types
    else:
        op.operand_types = types[:1] * count
        op.result_types = types * len(op.results) if len(types) == 1 else types
        if _GIVE_I1.match(op.name):
            op.result_types = [re.sub(r"(index|b?f\d\w*|[su]?i\d+)(?=[>,]|$)", "i1", types[0])]
    return op


def _constant(op: Operation, text: Cursor) -> Operation:
    op.attributes = _dictionary(text.accept("{"))
    value = text.take()
    op.attributes["value"] = [value]
    op.result_types = ["i1" if value in ("true", "false") else _type_after_colon(text)]
    return op


def _type_after_colon(text: Cursor) -> str:
    text.take(":")
    return spelt([text.take()])


def _empty(op: Operation, text: Cursor) -> Operation:
    op.operands = [x for x in text.take("(").items if x != ","]
    op.attributes = _dictionary(text.accept("{"))
    op.result_types = [_type_after_colon(text)]
    return op


def _linalg_generic(op: Operation, text: Cursor) -> Operation:
    op.attributes = _dictionary(text.take("{"))
    for keyword in "ins", "outs":
        if text.accept(keyword):
            inside = Cursor(text.take("("))
            op.operands += inside.several("%")
            inside.take(":")
            op.operand_types += [spelt([x]) for x in inside.several()]
    if text.accept("attrs"):
        text.take("=")
        op.attributes |= _dictionary(text.take("{"))
    op.regions = [text.take("{")]
    op.result_types = list(map(spelt, _type_list(text))) if text.accept("->") else []
    return op


def _if(op: Operation, text: Cursor) -> Operation:
    op.operands = [text.take("%")]
    op.result_types = list(map(spelt, _type_list(text))) if text.accept("->") else []
    then = text.take("{")
    text.take("else")
    op.regions = [then, text.take("{")]
    return op


_CUSTOM = {
    "arith.constant": _constant,
    "tensor.empty": _empty,
    "linalg.generic": _linalg_generic,
    "scf.if": _if,
}


def _signature(text: Cursor) -> tuple[list[str], list[str]]:
    takes = _type_list(text)
    text.take("->")
    return list(map(spelt, takes)), list(map(spelt, _type_list(text)))


def _type_list(text: Cursor) -> list[list[Token]]:
    token = text.take()
    return split(token.items) if token == "(" else [[token]]


def _dictionary(group: Token | None) -> Attributes:
    return {spelt(part[:1]).strip('"'): part[2:] for part in split(group.items if group else [])}
