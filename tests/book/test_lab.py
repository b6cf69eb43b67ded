"""A newcomer's first minutes, in a real browser."""

from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import nbformat
import pytest
from playwright.sync_api import expect

from tests.book.browser import chromium, lab

TABLE_AND_FIGURE = """
import matplotlib.pyplot as plt
from fpnotes import book

def draw(slope):
    plt.figure(figsize=(2, 1)).gca().plot([0, slope])
    book.show(f'A "line" of slope {slope}')

book.widget(lambda width: book.table(["type"], [[f"i{width}"]]), width=(2, 30))
book.widget(draw, slope=(0, 10))
"""


def run_all(page):
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()


def test_open_the_book_run_it_and_move_a_widget(tmp_path):
    with lab(tmp_path) as server, chromium(height=2000) as page:
        assert server["hostname"] == "127.0.0.1" and server["token"]
        with pytest.raises(HTTPError, match="403"):
            build_opener(ProxyHandler({})).open(f"{server['url']}api/contents")

        page.goto(f"{server['url']}?token={server['token']}")
        page.get_by_role("heading", name="0. Floats").wait_for()
        page.get_by_text("| Idle").wait_for()
        page.wait_for_timeout(1500)
        assert not page.locator(".jp-mod-dirty").count()
        run_all(page)

        slider = page.locator(".widget-slider .widget-readout")
        slider.wait_for(state="attached")
        page.get_by_text("| Idle").wait_for()
        slider.scroll_into_view_if_needed()
        output = page.locator(".widget-interact .fpnotes-live")
        expect(output).to_contain_text("0x7f", timeout=60_000)
        page.locator(".widget-slider .noUi-handle").press("ArrowLeft")
        expect(output).to_contain_text("0x7e", timeout=60_000)
        expect(output).not_to_contain_text("0x7f")
        assert not page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count()
        assert page.locator(".jp-mod-dirty").count()

        page.goto(f"{server['url']}lab/tree/notebooks/05_cast_clamp.ipynb")
        added = page.locator(".jp-RenderedHTML pre span", has_text="+ ").first
        expect(added).to_have_css("background-color", "rgba(63, 155, 224, 0.25)", timeout=60_000)


def test_a_widget_follows_its_controls_after_a_reload(tmp_path):
    path = tmp_path / "widgets.ipynb"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(TABLE_AND_FIGURE)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)
    with lab(tmp_path) as server, chromium(height=1500) as page:
        table = page.locator(".jp-OutputArea td:visible")
        figure = page.locator(".jp-OutputArea img:visible")

        def step_down(width, slope):
            expect(page.locator(".noUi-handle")).to_have_count(2, timeout=60_000)
            for handle in page.locator(".noUi-handle").all():
                handle.press("ArrowLeft")
            expect(table).to_have_text([f"i{width}"], timeout=60_000)
            expect(figure).to_have_attribute("alt", f'A "line" of slope {slope}', timeout=60_000)

        page.goto(f"{server['url']}lab/tree/{path.name}?token={server['token']}")
        page.get_by_text("| Idle").wait_for()
        run_all(page)
        page.get_by_alt_text("slope 5").first.wait_for()
        step_down(15, 4)
        page.get_by_text("| Idle").wait_for()
        page.keyboard.press("Control+s")
        expect(page.locator(".jp-mod-dirty")).to_have_count(0, timeout=60_000)
        page.reload()
        step_down(14, 3)

        # A reader's own copy is untrusted and has no kernel state, and still shows what was saved.
        saved = nbformat.read(path, as_version=4)
        saved.cells[0].source += "# a copy"
        nbformat.write(saved, tmp_path / "copy.ipynb")
        page.goto(f"{server['url']}lab/workspaces/copy/tree/copy.ipynb")
        expect(table).to_have_text(["i15"], timeout=60_000)
        expect(figure).to_have_attribute("alt", 'A "line" of slope 4')
        assert figure.evaluate("image => image.naturalWidth") == 260


def test_a_chapter_that_was_run_as_far_as_its_widget_keeps_the_controls_after_a_reload(tmp_path):
    with lab(tmp_path) as server, chromium(height=2000) as page:
        path = tmp_path / "notebooks/00_floats.ipynb"
        cells = nbformat.read(path, as_version=4).cells
        at = next(i for i, cell in enumerate(cells) if "book.widget(" in cell.source)
        cell = page.locator(f'.jp-Cell[data-windowed-list-index="{at}"]')
        handle, output = cell.locator(".noUi-handle"), cell.locator(".fpnotes-live")

        def select_the_widgets_cell():
            page.get_by_text("| Idle").wait_for()
            page.locator(".jp-Cell .jp-InputPrompt").first.click()
            for _ in range(at):
                page.keyboard.press("ArrowDown")
            expect(cell).to_contain_class("jp-mod-active", timeout=60_000)

        page.goto(f"{server['url']}?token={server['token']}")
        select_the_widgets_cell()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator('.lm-Menu [data-command="notebook:run-all-above"]').click()
        cell.locator(".jp-InputPrompt").click()
        page.keyboard.press("Control+Enter")
        expect(output).to_contain_text("0x7f", timeout=60_000)
        expect(cell.locator(".jp-InputPrompt")).not_to_contain_text("*", timeout=60_000)
        page.keyboard.press("Control+s")
        expect(page.locator(".jp-mod-dirty")).to_have_count(0, timeout=60_000)
        assert "widget-view" in path.read_text()

        page.reload()
        select_the_widgets_cell()
        handle.press("ArrowLeft")
        expect(output).to_contain_text("0x7e", timeout=60_000)
