"""A long proof shows a person that it is alive, and shows a log nothing."""

import sys
import threading

import pytest

import fpnotes as fp


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_proof_shows_its_time(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    new = fp.lowering(lambda a, b, c: a * b + a * c + (a | b) * c + (a & b) * c)
    old = fp.lowering(lambda a, b, c: a * (b + c) + (a + b) * c)
    threads = threading.active_count()
    proof = fp.prove(*(f.trace("i64", "i64", "i64") for f in (new, old)), timeout=1.5)
    assert proof.status == "unknown" and threading.active_count() == threads
    assert ("%|" in capsys.readouterr().err) == is_terminal
