"""What the notebooks use to show things. It serves the book, and is not a public interface."""

from fpnotes.book.grading import grade
from fpnotes.book.page import diff, setup, show, source, table, widget

__all__ = ["diff", "grade", "setup", "show", "source", "table", "widget"]
