"""The site builds without a warning, and works in a browser with no network.

It is built here from its own source archive. `make site` builds it from the clone.
"""

import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from docs import archive
from tests.book.browser import ROOT, chromium

PHONE = {"width": 375, "height": 700, "is_mobile": True, "has_touch": True}
# A table is cut off if it is wider than its box, and the box does not scroll.
CLIPPED = """tables => tables.filter(table => {
    const box = table.parentElement;
    return table.offsetWidth > box.clientWidth + 1 && getComputedStyle(box).overflowX != "auto";
}).length"""
# The first column stays in view, so it has to leave room for the others.
CROWDED = "cells => cells.filter(cell => cell.offsetWidth > 0.55 * innerWidth).length"


def build(project, source, target):
    command = [sys.executable, "-m", "sphinx", "-qWn", "-c", project / "docs", source, target]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("site")
    with ZipFile(archive.write(ROOT, scratch)) as packed:
        packed.extractall(scratch)
    project, folder = scratch / "fpnotes-source", scratch / "html"
    result = build(project, project, folder)
    assert result.returncode == 0, result.stderr
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_broken_link_fails_the_build(tmp_path):
    (tmp_path / "README.md").write_text("# Title\n\n[gone](#no-such-section)\n")
    result = build(ROOT, tmp_path, tmp_path / "html")
    assert result.returncode and "no-such-section" in result.stderr


def test_search_and_folded_solutions(site):
    with chromium() as page:
        page.goto(f"{site}search.html?q=refinement")
        page.locator("#search-results a", has_text="Poison in shifts").first.click()
        solution = page.locator("article details .highlight").first
        expect(solution).to_be_hidden()
        page.locator("article summary").first.click()
        expect(solution).to_be_visible()


@pytest.mark.parametrize("word, first", [("flush", "right.html"), ("torch_formula", "03_")])
def test_search_lands_on_a_highlighted_match(site, word, first):
    with chromium() as page:
        page.goto(f"{site}search.html?q={word}")
        page.locator("#search-results a").first.click()
        page.wait_for_url(f"**/{first}*")
        section = page.evaluate("location.hash") or "article"
        expect(page.locator(f"{section} .highlighted").first).to_be_in_viewport()


def test_a_chapter_can_be_copied_from_and_downloaded(site):
    with chromium(permissions=["clipboard-read", "clipboard-write"]) as page:
        page.goto(f"{site}notebooks/03_poison_in_shifts.html")
        page.locator(".cell_input button.copybtn").first.click(force=True)
        assert "import fpnotes as fp" in page.evaluate("navigator.clipboard.readText()")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download this chapter").click()
        stored = ROOT / "notebooks" / download.value.suggested_filename
        assert download.value.path().read_bytes() == stored.read_bytes()
        assert "Previous" not in page.locator("article").inner_text()
        expect(page.locator(".prev-next-area a")).to_have_count(2)
        page.get_by_role("link", name="Get the book").click()
        expect(page.locator("#get-the-book")).to_be_in_viewport()


def test_the_front_page_links_to_an_archive_of_the_whole_project(site):
    with chromium() as page:
        page.goto(site)
        with page.expect_download() as download:
            page.get_by_role("link", name="source archive").first.click()
        assert download.value.url == f"{site}fpnotes-source.zip"
        with ZipFile(download.value.path()) as packed:
            names = {name.removeprefix("fpnotes-source/") for name in packed.namelist()}
    assert names == {path.as_posix() for path in archive.sources(ROOT)}
    assert not [name for name in names if "__pycache__" in name]
    if (ROOT / ".git").exists():
        tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
        assert set(tracked) - names == set(), "add these to docs/archive.py"


def test_denormal_is_found_and_results_quote_only_the_article(site):
    with chromium() as page:
        page.goto(f"{site}search.html?q=denormal")
        expect(page.locator("#search-results a", has_text="0. Floats").first).to_be_visible()
        expect(page.locator("#search-results .context").first).to_contain_text("ubnormal")
        page.goto(f"{site}search.html?q=softmax")
        quoted = page.locator("#search-results li", has_text="6. Masked").locator(".context").first
        assert "Contents" not in quoted.inner_text() and "Download" not in quoted.inner_text()


def test_a_resize_in_the_middle_of_a_long_table_keeps_the_readers_place(site):
    with chromium(**PHONE) as page:
        page.goto(f"{site}docs/survey.html")
        table = page.locator("table", has_text="op in f16")
        row = table.locator("tr", has_text="softplus")
        table.evaluate("t => t.parentElement.scrollIntoView({block: 'end', behavior: 'instant'})")
        row.evaluate("row => row.closest('div').scrollTo(999, row.offsetTop - 100)")
        top = row.bounding_box()["y"]
        # The address bar hides and returns, and then the phone is turned over and back.
        for width, height in (375, 760), (375, 700), (700, 375), (375, 700):
            page.set_viewport_size({"width": width, "height": height})
            page.wait_for_timeout(200)
            for part in table.locator("th").first, row.locator("td").first:
                expect(part).to_be_in_viewport(ratio=0.9)
            assert abs(row.bounding_box()["y"] - top) < 100


def test_on_a_phone_the_drawer_closes_code_can_be_copied_and_a_figure_opens(site):
    with chromium(**PHONE) as page:
        page.goto(f"{site}docs/testing-your-kernel.html")
        expect(page.locator("button.copybtn").first).not_to_have_css("opacity", "0")
        page.locator(".secondary-toggle").tap()
        page.locator("dialog[open] a", has_text="Triton").first.tap()
        expect(page.locator("dialog[open]")).to_have_count(0)
        expect(page.locator("article :is(h2, h3)", has_text="Triton").first).to_be_in_viewport()
        page.goto(f"{site}docs/survey.html")
        page.locator("article img").tap()
        page.wait_for_url("**/survey.png")


def test_every_page_fits_a_phone_and_needs_no_other_host(site):
    pages = [f"{p.parent.name}/{p.stem}.html" for p in ROOT.glob("notebooks/*.ipynb")]
    pages += [f"docs/{p.stem}.html" for p in ROOT.glob("docs/*.md")]
    with chromium(width=375) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        for name in ["", *pages]:
            assert page.goto(site + name).ok
            assert page.evaluate("document.documentElement.scrollWidth") <= 375, name
            assert not page.locator("article img:not([alt*=' '])").count(), name
            assert not page.locator("article table").evaluate_all(CLIPPED), name
            assert not page.locator("article th:first-child").evaluate_all(CROWDED), name
    assert [url for url in requested if not url.startswith(site)] == []


def test_only_a_result_opens_at_a_match(site):
    with chromium() as page:
        page.goto(f"{site}search.html?q=poison")
        page.locator("#search-results a").first.wait_for()
        page.locator(".bd-sidebar-primary a", has_text="4. The NaN guard").click()
        page.wait_for_url("**/04_*")
        page.wait_for_timeout(500)
        assert not page.locator(".highlighted").count() and page.evaluate("scrollY") == 0


def test_a_search_for_two_words_lands_where_they_are_together(site):
    with chromium() as page:
        page.goto(f"{site}search.html?q=signalling+NaN")
        page.locator("#search-results a[href*='glossary.html']").first.click()
        page.wait_for_url("**/glossary.html*")
        expect(page.get_by_role("link", name="signalling NaN, quiet NaN")).to_be_in_viewport()


def test_other_names_find_the_chapter(site):
    with chromium() as page:
        for name, chapter in ("LayerNorm", "11_"), ("RMSNorm", "11_"), ("FTZ", "00_"):
            page.goto(f"{site}search.html?q={name}")
            page.locator(f"#search-results a[href*='/{chapter}']").first.wait_for()


def test_the_surveys_advice_covers_softmax(site):
    with chromium() as page:
        page.goto(f"{site}docs/survey.html")
        expect(page.locator("#what-to-write")).to_contain_text("softmax")


def test_the_note_under_a_widget_links_to_the_book(site):
    with chromium() as page:
        page.goto(f"{site}notebooks/00_floats.html")
        assert "run this cell again" not in page.locator("article").inner_text()
        page.locator(".cell_output a", has_text="open the book").first.click()
        page.wait_for_url("**/README.html#get-the-book")


def test_a_phone_opens_on_a_link_to_chapter_0_and_the_first_listing_is_one_command(site):
    with chromium(**PHONE) as page:
        page.goto(site)
        expect(page.locator("article a[href*='00_floats']").first).to_be_in_viewport(ratio=1)
        expect(page.locator("article pre").first).to_have_text("make lab")


def test_a_wide_table_shows_that_it_scrolls(site):
    hint = "box => getComputedStyle(box, '::before').content"
    with chromium(**PHONE) as page:
        page.goto(f"{site}docs/survey.html")
        box = page.locator("table", has_text="op in f16").locator("..")
        assert "Scroll sideways" in box.evaluate(hint)
        expect(box).not_to_have_css("mask-image", "none")
        box.evaluate("box => box.scrollTo(9999, 0)")
        expect(box).to_have_css("mask-image", "none")
        page.goto(f"{site}docs/glossary.html")
        assert page.locator("article table").first.locator("..").evaluate(hint) == "none"
