"""What a long call from Python shows, and where."""

import sys
import threading
from types import SimpleNamespace

import pytest

import dirinet as dn
from dirinet import _progress

ASIA = dn.example("asia")


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(_progress, "_AFTER", 0)
    monkeypatch.setattr(_progress.Display, "pause", 0)
    monkeypatch.setattr(_progress.Cell, "pause", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("DIRINET_PROGRESS", raising=False)


@pytest.fixture
def cell(monkeypatch):
    """All that a stand-in for IPython is asked to show."""
    shown = SimpleNamespace(texts=[], is_drawn=threading.Event())

    def display(content, **_):
        shown.texts.append(content["text/html"])
        shown.is_drawn.set()
        return SimpleNamespace(update=display)

    shell = SimpleNamespace(kernel=None)
    ipython = SimpleNamespace(get_ipython=lambda: shell, display=SimpleNamespace(display=display))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    return shown


def work():
    ASIA.information("lung")


def test_a_terminal_gets_a_bar_that_is_erased(capsys, monkeypatch):
    work()
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    work()
    out, shown = capsys.readouterr()
    assert not out
    assert "Trying each state of the target" in shown
    assert shown.endswith("\x1b[2K")
    monkeypatch.setenv("DIRINET_PROGRESS", "0")
    work()
    assert capsys.readouterr() == ("", "")


def test_a_notebook_gets_one_too(cell):
    work()
    assert '<progress value="0.500"></progress> Trying each state of the target 50%' in cell.texts
    assert cell.texts[-1] == ""


def test_quick_work_shows_nothing(cell, monkeypatch):
    monkeypatch.setattr(_progress, "_AFTER", 3600)
    work()
    assert not cell.texts


def test_work_that_reports_nothing_is_shown_and_an_error_erases_it(cell):
    @_progress.shows_progress
    def failing():
        cell.is_drawn.wait(60)
        raise KeyError

    with pytest.raises(KeyError):
        failing()
    assert cell.texts == ["<progress></progress> Working ", ""]
