"""JupyterLab as `make lab` starts it, and Chromium to look at it."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]


@contextmanager
def lab(scratch):
    """Serves a copy of the notebooks, so that autosave spoils nothing. Gives the server's facts."""
    if not (ROOT / ".venv/bin/jupyter").exists() or not shutil.which("make"):
        pytest.skip("needs make, and the .venv that `make test` creates")
    shutil.copytree(ROOT / "notebooks", scratch / "notebooks")
    private = {f"JUPYTER_{part}_DIR": str(scratch / part) for part in ("RUNTIME", "CONFIG", "DATA")}
    flags = f"LAB_FLAGS=--no-browser --port=0 --ServerApp.root_dir={scratch}"
    with open(scratch / "log", "w") as log:
        server = subprocess.Popen(
            ["make", "--old-file=.venv/has-book", "lab", flags],
            cwd=ROOT,
            env=os.environ | private,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 120
        while "is running at" not in (scratch / "log").read_text():
            assert server.poll() is None and time.monotonic() < deadline, (
                scratch / "log"
            ).read_text()
            time.sleep(0.2)
        yield json.loads(next((scratch / "RUNTIME").glob("jpserver-*.json")).read_text())
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


@contextmanager
def chromium(width=1280, height=900, **options):
    """A page that can reach nothing but this machine."""
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium was not found. Install it with: apt-get install chromium")
    flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)  # a busy machine can take longer than the default 5 s
        yield page
        browser.close()
