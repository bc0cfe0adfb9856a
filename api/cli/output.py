"""Results go to standard output; progress and notices go to standard error."""

import math
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from dirinet.core.errors import DirinetError
from dirinet.core.progress import listening
from dirinet.core.text import printable
from dirinet.reports.result import Result, render_json

if TYPE_CHECKING:
    import pandas as pd
    from rich.progress import Progress


def show(*paragraphs: object) -> None:
    """Print the paragraphs that are not empty. Users' text is never read as markup."""
    _write(printable("\n\n".join(str(paragraph) for paragraph in paragraphs if paragraph)) + "\n")


def show_json(result: Any) -> None:
    _write(render_json(result) + "\n")


def show_result(result: Result, as_json: bool, *options: Any, **more: Any) -> None:
    """`more` is for JSON only, such as the files that are written."""
    if as_json:
        show_json(result._as_dict(*options) | more)
    else:
        show(result._text(*options))


def write_report(result: Any, path: Path | None, **options: Any) -> None:
    if path:
        result.report(path, **options)
        tell(f"Wrote the report to {path}.")


def show_table(frame: "pd.DataFrame", output: Path | None, as_json: bool) -> None:
    """Write a frame to `output`, or else print it as CSV or as JSON records."""
    from dirinet.formats.tables import table_text, write_table

    if output:
        write_table(frame, output)
        if as_json:
            show_json({"output": output, "rows": len(frame)})
        else:
            tell(f"Wrote {len(frame):,} rows to {output}.")
    elif as_json:
        show_json(frame.astype(object).where(frame.notna(), None).to_dict("records"))
    else:
        text = table_text(frame)
        if not sys.stdout.isatty() and hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # the bytes that -o would write
        _write(printable(text) if sys.stdout.isatty() else text)


def _write(text: str) -> None:
    _display.erase()
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        raise  # the reader has seen enough, and typer ends quietly
    except OSError as error:
        drop_unwritten_output()
        raise DirinetError(f"Cannot write to standard output: {error.strerror}.") from None


def drop_unwritten_output() -> None:
    """If standard output takes no more, lead it nowhere, or Python would fail on it again as it ends."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def tell(message: str) -> None:
    """Print to standard error."""
    _display.erase()
    print(printable(message), file=sys.stderr, flush=True)


def finish(good: bool) -> None:
    """Exit with status 1 unless the check agreed or the run converged."""
    if not good:
        raise typer.Exit(1)


@contextmanager
def progress_shown() -> Iterator[None]:
    """After a second of work, a bar on a terminal; elsewhere, a line every five seconds."""
    _display.due = time.monotonic() + (1 if sys.stderr.isatty() else 5)
    try:
        with listening(_display.update):
            yield
    finally:
        _display.erase()


class _Display:
    def __init__(self) -> None:
        self.due = math.inf
        self.bar: Progress | None = None
        self.task: tuple[str, float | None] | None = None

    def update(self, task: str, done: float, total: float | None) -> None:
        if total is not None and done >= total:
            self.erase()
        elif time.monotonic() >= self.due:
            amount = f"{done / total:.0%}" if total else f"{done:,.0f}"
            if sys.stderr.isatty():
                self.due = time.monotonic() + 0.1
                self._draw(task, done, total, amount)
            else:
                self.due = time.monotonic() + 5
                tell(f"{task}: {amount}")

    def _draw(self, task: str, done: float, total: float | None, amount: str) -> None:
        if self.bar is None or self.task != (task, total):
            self.erase()
            self.bar = _new_bar()
            self.task = (task, total)
            self.bar.add_task(printable(task), total=total, amount=amount)
            self.bar.start()
            self.bar.console.show_cursor()  # or a process that is killed would leave it hidden
        self.bar.update(self.bar.task_ids[0], completed=done, amount=amount, refresh=True)

    def erase(self) -> None:
        if self.bar is not None:
            self.bar.stop()
            self.bar = None


_display = _Display()


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[amount]}"),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
