"""The site: the README, the notebooks with their stored outputs, and the pages under docs/."""

import json
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from docutils import nodes

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "docs"))
archive = import_module("archive")

project = html_title = "fpnotes"
author = ""
extensions = ["myst_nb", "sphinx_copybutton"]
root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "notebooks/*.ipynb",
    "docs/*.md",
]

nb_execution_mode = "off"
nb_render_markdown_format = "myst"  # for the tables and listings that cells print
myst_heading_anchors = 3
myst_heading_slug_func = "anchors.slug"

html_theme = "sphinx_book_theme"
html_theme_options = {
    "use_download_button": False,
    "home_page_in_toc": True,
    "navbar_persistent": [],
    "show_toc_level": 2,  # a page's contents list its subsections too
}
html_static_path = ["site.css", "site.js"]
html_js_files = ["site.js"]
copybutton_selector = "div:not(.output) > div.highlight > pre"
html_css_files = ["site.css"]
html_show_copyright = html_copy_source = False
html_use_index = False  # the glossary is the book's index, and the search finds the rest

CHAPTERS = sorted(f"notebooks/{p.stem}" for p in ROOT.glob("notebooks/*.ipynb"))
PAGES = (
    "testing-your-kernel diagnosing-a-model testing-your-pass formulas api right glossary "
    "performance detection survey findings architecture"
)
CONTENTS = {
    "I. Five decisions": CHAPTERS[:6],
    "II. Today's bugs": CHAPTERS[6:10],
    "III. Tensors": CHAPTERS[10:],
    "Reference": [*(f"docs/{page}" for page in PAGES.split()), "CHANGELOG", "CONTRIBUTING"],
}
DOWNLOAD = """
<p class="get"><a href="{file}" download>Download this chapter</a> as a notebook. It runs with
<code>fpnotes[book]</code> installed from the
<a href="../{archive}" download>source archive</a>: see
<a href="../README.html#get-the-book">Get the book</a>.</p>
"""
WIDGET_NOTE = "*The controls need a running notebook."  # how the note under a widget starts
WIDGET_NOTE_ON_SITE = (
    '*The controls need a running notebook: <a href="../README.html#get-the-book">open the book</a>'
    " to try them.*"
)
NEIGHBOURS = "Previous: ", "Next: "  # links for JupyterLab; the theme has its own
LONG_TABLE, LONG_CELL = 20, 40  # in rows, and in characters


def _with_archive_link(readme: str) -> str:
    """Only the site has the archive, so only there do the README's words link to it."""
    words = r"source\s+archive"
    pattern = rf"(?s)```.*?```|\[([^\]]*{words}[^\]]*)\]\([^)]*\)|({words})"

    def link(found: re.Match[str]) -> str:
        text = found[1] or found[2]
        return f'<a href="{archive.NAME}" download>{text}</a>' if text else found[0]

    return re.sub(pattern, link, readme)


def _prepare(app: Any, name: str, source: list[str]) -> None:
    if name == root_doc:
        source[0] = _with_archive_link(source[0])
        for caption, pages in CONTENTS.items():
            listed = "\n".join(pages)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{listed}\n```\n"
    elif name in CHAPTERS:
        notebook = json.loads(source[0])
        title, *_, last = notebook["cells"]
        title["source"].insert(
            1, DOWNLOAD.format(file=f"{Path(name).name}.ipynb", archive=archive.NAME)
        )
        last["source"] = [line for line in last["source"] if not line.startswith(NEIGHBOURS)]
        for cell in notebook["cells"]:
            for output in cell.get("outputs", []):
                if "".join(output.get("data", {}).get("text/markdown", "")).startswith(WIDGET_NOTE):
                    output["data"] = {"text/markdown": WIDGET_NOTE_ON_SITE}
                # myst-nb looks for alt text in the cell, and Jupyter keeps it in the output.
                if image := output.get("metadata", {}).pop("image/png", None):
                    options = {"alt": image["alt"], "width": f"{image['width']}px"}
                    cell["metadata"]["mystnb"] = {"image": options}
                    output["data"].pop("text/html", None)  # the same figure, for JupyterLab
        source[0] = json.dumps(notebook)


def _mark_for_styles(app: Any, page: nodes.document) -> None:
    """Tell site.css which tables are long and which cells hold sentences or a number."""
    for table in page.findall(nodes.table):
        rows = list(table.findall(nodes.row))
        if len(rows) > LONG_TABLE and len(rows[0]) > 2:
            table["classes"].append("long")
    for cell in page.findall(nodes.entry):
        if len(cell.astext()) > LONG_CELL:
            cell["classes"].append("wordy")
        elif re.fullmatch(r"[-+.\de]{1,14}", cell.astext()):
            cell["classes"].append("numeral")  # 1e-9 must not break at its hyphen
    for image in page.findall(nodes.image):
        image.setdefault("width", "100%")  # Sphinx links an image that has a width to its file


def _add_files(app: Any, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")
        for notebook in app.srcdir.glob("notebooks/*.ipynb"):
            shutil.copy(notebook, app.outdir / "notebooks")
        archive.write(ROOT, app.outdir)


def setup(app: Any) -> None:
    app.connect("source-read", _prepare)
    app.connect("doctree-read", _mark_for_styles)
    app.connect("build-finished", _add_files)
