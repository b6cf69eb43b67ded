"""Run real compilers again on the inputs of the book's listings: all, or the named ones."""

import sys

from fpnotes.book.recording import names, recorded

if __name__ == "__main__":
    for name in sys.argv[1:] or names():
        recording = recorded(name)
        recording.path.write_text(recording.rerun(), encoding="utf-8")
        print(f"{name}: release {recording.release}")
