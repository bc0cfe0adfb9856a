"""`Result`: what a user gets back. It gives its parts, and text, HTML and JSON are rendered from them."""

import json
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from dirinet.core.errors import Note
from dirinet.core.text import printable, text_table
from dirinet.reports.page import PROBABILITY, Bar, Facts, Grid, Link, Meter, Panel, Part, render

_PREFIXES = {"info": "Note: ", "good": "", "warning": "Warning: ", "bad": "Warning: "}


class Result:
    """A subclass gives `_title` and `_parts`, and `_as_dict` if a command prints it.

    The same parts go into a report's page. Any options, such as an interval's probability, have defaults.
    """

    @property
    def _title(self) -> str:
        raise NotImplementedError

    def _parts(self, *options: Any, **named: Any) -> Sequence[Part]:
        raise NotImplementedError

    def _as_dict(self, *options: Any, **named: Any) -> dict[str, Any]:
        raise NotImplementedError

    def _text(self, *options: Any) -> str:
        return render_text([self._title, *self._parts(*options)])

    def __repr__(self) -> str:
        return self._text()

    def _repr_html_(self) -> str:
        """With no style sheet or script, for a notebook."""
        return render("fragment.html", title=self._title, parts=self._parts())


def render_text(parts: Sequence[Part]) -> str:
    """Lines are indented under the first. Folded panels, pictures, bars and lazy parts are left out."""
    blocks = list[str]()
    for is_line, run in groupby(_printed(parts), lambda part: isinstance(part, str)):
        texts = [_part_text(part) for part in run]
        blocks += [("\n" if blocks else "\n  ").join(texts)] if is_line else texts
    return printable("\n\n".join(blocks))


def render_json(value: Any) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def _printed(parts: Sequence[Part]) -> Iterator[str | Grid]:
    for part in parts:
        if isinstance(part, Panel) and part.is_open:
            yield from _printed([f"{part.title}:", *part.parts])
        elif isinstance(part, Facts):
            yield from (f"{label}: {value}" for label, value in part.values.items())
        elif isinstance(part, str | Grid) and part:
            yield part


def _part_text(part: str | Grid) -> str:
    if isinstance(part, str):
        return _PREFIXES[part.level] + part if isinstance(part, Note) else part
    kept = [at for at in range(len(part.columns)) if not any(isinstance(r[at], Bar) for r in part.rows)]
    columns = [part.columns[at] for at in kept]
    rows = [
        [_cell(row[at], part.formats.get(part.columns[at], "")) for at in kept]
        for row in part.rows[: part.most_rows]
    ]
    first = [part.rows[0][at] for at in kept] if part.rows else ()
    left = next((i for i, cell in enumerate(first) if isinstance(cell, numbers.Real | Meter)), len(first))
    more = len(part.rows) - len(rows)
    rest = f"and {more:,} more lines. {part.rest}".strip() if more else ""
    return "\n".join(filter(None, [part.caption, text_table(columns, rows, left=left), rest]))


def _cell(value: Any, specification: str) -> Any:
    if isinstance(value, Meter):
        return f"{value.share:z.1%}"
    if isinstance(value, Link):
        return value.text
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    is_formatted = isinstance(value, numbers.Real) and specification not in ("", PROBABILITY)
    return format(value, specification) if is_formatted else value


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
