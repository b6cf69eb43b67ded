"""The site builds without a warning, and works in a browser with no network."""

import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from tests.book.browser import ROOT, chromium


def build(source, target):
    command = [
        sys.executable,
        "-m",
        "sphinx",
        "-q",
        "-W",
        "-n",
        "-c",
        ROOT / "docs",
        source,
        target,
    ]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site") / "html"
    result = build(ROOT, folder)
    assert result.returncode == 0, result.stderr
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_broken_link_fails_the_build(tmp_path):
    (tmp_path / "README.md").write_text("# Title\n\n[gone](#no-such-section)\n")
    result = build(tmp_path, tmp_path / "html")
    assert result.returncode and "no-such-section" in result.stderr


def test_search_and_folded_solutions(site):
    with chromium() as page:
        page.goto(f"{site}search.html?q=refinement")
        page.locator("#search-results a", has_text="Poison in shifts").first.click()
        solution = page.locator("article details .highlight").first
        expect(solution).to_be_hidden()
        page.locator("article summary").first.click()
        expect(solution).to_be_visible()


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
    assert [url for url in requested if not url.startswith(site)] == []
