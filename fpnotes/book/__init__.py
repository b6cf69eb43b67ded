"""What the notebooks use to show things. It serves the book, and is not a public interface."""

from fpnotes.book.grading import grade
from fpnotes.book.page import diff, listing, setup, show, source, table, widget
from fpnotes.book.recording import recorded

__all__ = ["diff", "grade", "listing", "recorded", "setup", "show", "source", "table", "widget"]
