import os

import matplotlib
import pytest
from hypothesis import settings

# The tests run side by side, and threads that wait for a core make small ops many times slower.
os.environ.setdefault("OMP_NUM_THREADS", "1")
matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs every tool, so there a skip means that something went untested.

    It has no GPU, though, and its old torch lacks some features.
    """
    report = yield
    is_too_new = "new_torch" in item.keywords and os.environ.get("FPNOTES_OLD_TORCH")
    is_excused = "gpu" in item.keywords or is_too_new
    if report.skipped and os.environ.get("FPNOTES_FORBID_SKIPS") and not is_excused:
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
