import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path

import jedi
import pytest

import fpnotes as fp

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "numbers": set(),
    "progress": set(),
    "ir": {"extras", "numbers", "progress", "references"},
    "kernels": {"ir", "numbers"},
    "references": {"numbers"},
    "mlir": {"checking", "ir", "numbers"},
    "checking": {"numbers", "progress", "references"},
    "tensors": {"checking", "extras", "numbers", "progress"},
}
LATE = {("checking.report", "display")}  # Report.plot; these may point upward from a function
TOOLS = {"fpnotes.mlir", "fpnotes.tensors"}


def loaded_by(code):
    """The modules that a new process holds after this code."""
    code = f"import sys, fpnotes as fp\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split())


def test_importing_loads_nothing_heavy():
    loaded = loaded_by("")
    assert "numpy" in loaded
    assert not {"torch", "matplotlib", "z3", "scipy", "IPython", *TOOLS} & loaded


@pytest.mark.slow
def test_the_core_loads_neither_tool():
    assert not TOOLS & loaded_by("""
import numpy as np
from fpnotes import specs
assert set(fp.__all__) <= set(dir(fp)) and not hasattr(fp, "assert_match")
str(fp.check(np.abs, specs.function("neg", "f16")))
str(fp.check(lambda x: x.astype(np.float32), specs.cast("f16", "f32")))
str(fp.check(lambda x: x.max(-1), specs.reduction("maximum", "f16"), effort=0.1))
""")


@pytest.mark.slow
@pytest.mark.parametrize(
    "code, tools",
    [
        ("fp.mlir.validate", {"fpnotes.mlir"}),
        ("from fpnotes import assert_matches", {"fpnotes.tensors"}),
        ("fp.specs.formula(abs, 'f32[n]')", {"fpnotes.tensors"}),
        ("from fpnotes import *; mlir.validate, assert_matches, diagnose, from_torch", TOOLS),
        ("import pydoc; assert 'assert_matches(kernel' in pydoc.plaintext.document(fp)", TOOLS),
    ],
)
def test_a_tool_is_loaded_on_first_use(code, tools):
    assert TOOLS & loaded_by(code) == tools


@pytest.mark.slow
@pytest.mark.parametrize("name", ["assert_matches", "diagnose", "from_torch", "mlir.validate"])
def test_an_editor_sees_a_tool_that_is_not_loaded(name):
    script = jedi.Script(
        f"import fpnotes as fp\nfp.{name}",
        project=jedi.Project(ROOT),
        environment=jedi.InterpreterEnvironment(),
    )
    assert [completion.type for completion in script.complete()] == ["function"]


def sources():
    """Each module's text, by its name within the package."""
    package = ROOT / "fpnotes"
    paths = {path.relative_to(package).with_suffix(""): path for path in package.rglob("*.py")}
    return {".".join(name.parts): path.read_text() for name, path in paths.items()}


def imports(module, modules):
    """Each module of ours that it imports, and when: "at once", "late" or "for types"."""

    def walk(node, when):
        if isinstance(node, ast.Import):
            yield from ((alias.name, when) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = f"fpnotes.{module}".rpartition(".")[0]
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{base}.{alias.name}", when) for alias in node.names)
        guard = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
        late = when == "at once" and isinstance(node, ast.FunctionDef)
        for child in ast.iter_child_nodes(node):
            typed = guard and child in node.body
            yield from walk(child, "for types" if typed else "late" if late else when)

    for name, when in walk(ast.parse(modules[module]), "at once"):
        top, *parts = name.split(".")
        if top == "fpnotes":
            prefixes = [".".join(parts[:n]) for n in range(len(parts), 0, -1)]
            known = [m for p in prefixes for m in (p, f"{p}.__init__") if m in modules]
            yield next(iter(known), "__init__"), when


def layer_of(module):
    return module.split(".")[0]


def imported_by(layer, modules):
    return {
        layer_of(other)
        for module in modules
        if layer_of(module) == layer
        for other, when in imports(module, modules)
        if when == "at once" or (module, layer_of(other)) not in LATE
    } - {layer}


def circle(modules):
    """Modules of one layer that import each other when they run, if there are any."""
    graph = {
        module: {
            other
            for other, when in imports(module, modules)
            if when != "for types" and layer_of(other) == layer_of(module)
        }
        for module in modules
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    assert imported_by(layer, sources()) == MAY_IMPORT[layer]


def test_no_layer_has_a_circle():
    assert circle(sources()) == []


@pytest.mark.parametrize(
    "text, found",
    [
        ("def f():\n    from fpnotes.ir.graph import Op", "ir"),
        ("class C:\n    def f(self):\n        import fpnotes.ir.graph", "ir"),
        ("if TYPE_CHECKING:\n    from fpnotes.ir import graph", "ir"),
        ("from fpnotes import ir", "ir"),
        ("from ..ir import graph", "ir"),
        ("import fpnotes as fp", "__init__"),
        ("from fpnotes.display import plot", "display"),
    ],
)
def test_an_import_is_seen_however_it_is_written(text, found):
    modules = {"checking.report": text, "ir.__init__": "", "ir.graph": "", "display.plot": ""}
    assert imported_by("checking", modules) == {found}


@pytest.mark.parametrize("head, closed", [("def f():", True), ("if TYPE_CHECKING:", False)])
def test_a_late_import_closes_a_circle(head, closed):
    modules = {
        "ir.a": "from fpnotes.ir import b",
        "ir.b": f"{head}\n    from fpnotes.ir.a import A",
    }
    assert bool(circle(modules)) == closed


def test_the_version_is_the_same_everywhere():
    cited = (Path(__file__).parents[1] / "CITATION.cff").read_text()
    assert f"\nversion: {fp.__version__}\n" in cited and version("fpnotes") == fp.__version__
