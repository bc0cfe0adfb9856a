"""Results go to standard output; progress and notices go to standard error."""

import os
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from dirinet._progress import Bar, Lines, erase_progress
from dirinet.core.atomic import replacing
from dirinet.core.errors import DirinetError
from dirinet.core.text import printable
from dirinet.core.validate import one_of
from dirinet.reports.result import Result, render_json

if TYPE_CHECKING:
    import pandas as pd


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


def check_plot(path: Path | None) -> None:
    if path:
        one_of(path.suffix.lower(), [".png", ".svg", ".pdf"], "extension for a plot")


def write_figure(figure: Any, path: Path, what: str) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix.lower()[1:], dpi=150)
    tell(f"Drew the {what} in {path}.")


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
    erase_progress()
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
    erase_progress()
    print(printable(message), file=sys.stderr, flush=True)


def finish(good: bool) -> None:
    """Exit with status 1 unless the check agreed or the run converged."""
    if not good:
        raise typer.Exit(1)


def finish_with(source: Any) -> None:
    """A network has no sampler that could fail to converge."""
    finish(getattr(source, "converged", True))


def progress_shown() -> AbstractContextManager[None]:
    """After a second of work, a bar on a terminal; elsewhere, a line every five seconds."""
    return Bar().shown(after=1) if sys.stderr.isatty() else Lines().shown(after=5)
