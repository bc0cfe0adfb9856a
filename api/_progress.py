"""Showing where long work is: on a terminal, in a notebook, or in a command's log."""

import functools
import html
import inspect
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from dirinet.core.progress import current_listener, listening
from dirinet.core.text import printable

_AFTER = 2.0
"""Seconds of a call from Python."""
_UNNAMED = ("Working", 0.0, None)


class Display:
    """A listener. A timer draws it too, since compiling and some other work report nothing."""

    pause = 0.1
    """Seconds between two drawings."""

    def __init__(self) -> None:
        self._latest: tuple[str, float, float | None] = _UNNAMED
        self._due = 0.0
        self._lock = threading.RLock()

    @contextmanager
    def shown(self, after: float) -> Iterator[None]:
        self._due = time.monotonic() + after
        self._timer = timer = threading.Timer(after, self._refresh)
        timer.start()
        try:
            with listening(self):
                yield
        finally:
            timer.cancel()
            timer.join()
            self.erase()

    def __call__(self, task: str, done: float, total: float | None) -> None:
        self._latest = _UNNAMED if total is not None and done >= total else (task, done, total)
        self._refresh()

    def _refresh(self) -> None:
        with self._lock:
            if (now := time.monotonic()) >= self._due:
                self._due = now + self.pause
                task, done, total = self._latest
                amount = f"{done / total:.0%}" if total else f"{done:,.0f}" if done else ""
                self.draw(printable(task), done, total, amount)

    def draw(self, task: str, done: float, total: float | None, amount: str) -> None:
        raise NotImplementedError

    def erase(self) -> None:
        pass


class Lines(Display):
    pause = 5.0

    def draw(self, task: str, done: float, total: float | None, amount: str) -> None:
        if amount:
            print(f"{task}: {amount}", file=sys.stderr, flush=True)


class Bar(Display):
    """On standard error. Warnings appear above it."""

    _bar: Any = None
    _task: tuple[str, float | None] | None = None

    def draw(self, task: str, done: float, total: float | None, amount: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        if self._bar is None or self._task != (task, total):
            self.erase()
            self._task = (task, total)
            self._bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                TextColumn("{task.fields[amount]}"),
                TimeRemainingColumn(),
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(task, total=total, amount=amount)
            self._bar.start()
            self._bar.console.show_cursor()  # or a process that is killed would leave it hidden
        self._bar.update(self._bar.task_ids[0], completed=done, amount=amount, refresh=True)

    def erase(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


class Cell(Display):
    """In a notebook. Unlike rich's bar, it needs no widgets."""

    pause = 0.25
    _handle: Any = None

    def draw(self, task: str, done: float, total: float | None, amount: str) -> None:
        share = f' value="{done / total:.3f}"' if total else ""
        text = f"<progress{share}></progress> {html.escape(task)} {amount}"
        content = {"text/html": text, "text/plain": f"{task} {amount}"}
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display(content, raw=True, display_id=True)
        else:
            self._handle.update(content, raw=True)

    def erase(self) -> None:
        if self._handle is not None:
            self._handle.update({"text/html": "", "text/plain": ""}, raw=True)


def erase_progress() -> None:
    """Before a command prints. It returns only if more work is reported."""
    if isinstance(display := current_listener(), Display):
        with display._lock:
            display._timer.cancel()
            display.erase()


def shows_progress[T](public: T) -> T:
    """For a function, or for all the public methods that a class defines."""
    if isinstance(public, type):
        for name, method in list(vars(public).items()):
            if inspect.isfunction(method) and not name.startswith("_"):
                setattr(public, name, shows_progress(method))
        return public
    function = cast(Callable[..., Any], public)

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        if current_listener() or (display := _display()) is None:
            return function(*arguments, **named)
        with display.shown(_AFTER):
            return function(*arguments, **named)

    return cast(T, call)


def _display() -> Display | None:
    """None where nobody watches, and in workers, whose bars would overwrite one another."""
    processes = sys.modules.get("multiprocessing")
    is_worker = processes and processes.current_process().name != "MainProcess"
    if is_worker or threading.current_thread() is not threading.main_thread():
        return None
    if os.environ.get("DIRINET_PROGRESS") == "0":
        return None
    if "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return Cell()
    return Bar() if sys.stderr and sys.stderr.isatty() else None
