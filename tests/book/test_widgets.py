"""The chapters' widgets and figures, used as a reader would use them."""

import numpy as np
import pytest

from fpnotes.book import casts, exponential, narrow_floats, scales


@pytest.mark.parametrize(
    "typed, shown",
    [
        ("-0x1.7905dep+2", "exp(-5.890983)"),
        (" (−0x1.8p+6) ", "exp(-96.0)"),
        ("0x7fc00000", "exp(nan)"),
        ("10", "exp(10.0)"),
        ("0x1p+99999", "not a number"),
        ("0x", "not a number"),
    ],
)
def test_the_exp_widget_reads_what_a_report_prints(capsys, typed, shown):
    exponential.explore(typed)
    assert shown in capsys.readouterr().out


def test_a_widgets_table_names_its_settings(capsys):
    casts.explore("bf16", 12)
    assert "bf16 to i12" in capsys.readouterr().out
    narrow_floats.explore(0.5, "f16")
    assert "times 0.5, in f16" in capsys.readouterr().out


@pytest.mark.parametrize("largest, scales_drawn", [(5.5, [0.5, 1]), (6, [1]), (7.9, [1, 2])])
def test_a_block_is_drawn_once_for_each_scale(largest, scales_drawn):
    scales.plot_block(np.float32([1, largest]))
    labels = [label.get_text() for label in scales.plt.gca().get_yticklabels()]
    scales.plt.close()
    assert [label.splitlines()[-1] for label in labels] == [f"(scale {s})" for s in scales_drawn]
