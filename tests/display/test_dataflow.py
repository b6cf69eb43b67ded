from fpnotes.display.dataflow import plot_dataflow
from fpnotes.kernels import shift


def poisoned_boxes(kernel, amount):
    ax = plot_dataflow(kernel.trace("i8", "i8"), 5, amount)
    return sum("poison" in text.get_text() for text in ax.texts)


def test_poison_is_drawn_as_far_as_it_gets():
    assert poisoned_boxes(shift.with_and, 0) > poisoned_boxes(shift.with_select, 0) > 0
    assert poisoned_boxes(shift.with_and, 1) == 0
