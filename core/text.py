"""Plain-text presentation, shared by `str()` of results and by the command line."""

import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a label cannot steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def figure(value: float) -> str:
    """Four decimals, or three significant digits for what that would hide."""
    if value != 0 and not 0.001 <= abs(value) < 1e9:
        return f"{value:.3g}"
    return f"{value:.4f}"


def byte_size(n: float) -> str:
    unit = sum(n >= 1000**power for power in (1, 2, 3))
    return f"{n / 1000**unit:.3g} {('B', 'kB', 'MB', 'GB')[unit]}"


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> str:
    """Columns padded to equal width. The first `left` are aligned left, and floats go through `figure`."""
    lines = [
        [figure(cell) if isinstance(cell, float) else str(cell).replace("\n", "\\n") for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(column: int, cell: str) -> str:
        spaces = " " * (widths[column] - _width(cell))
        return cell + spaces if column < left else spaces + cell

    return "\n".join("  ".join(padded(i, cell) for i, cell in enumerate(line)).rstrip() for line in lines)


def _width(text: str) -> int:
    """The columns that `text` takes in a terminal, where a Chinese character takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def counted(number: float, noun: str) -> str:
    """For example "2,201 cases" or "1 case"."""
    return f"{number:,.12g} {noun}{'' if number == 1 else 's'}"
