"""One offline HTML page: sections of paragraphs, notices, tables, figures and graphs.

Every part holds plain text and numbers, and the template escapes them. Only `Graph` and `Embedded` hold
markup.
"""

import base64
import hashlib
import io
import math
import numbers
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata, resources
from typing import TYPE_CHECKING, Any, NamedTuple

from dirinet.core.atomic import PathLike, replacing
from dirinet.core.errors import Note, is_warning, warnings_in

if TYPE_CHECKING:
    import jinja2
    import pandas as pd
    from matplotlib.figure import Figure


MOST_ROWS = 2_000
COUNT = ",.12g"
PROBABILITY = "probability"
"""A format for columns of probabilities: four decimals, or an exponent where they would hide the value."""
_PIXELS_PER_INCH = 96
_SHARPNESS = 1.5
_ADVICE = re.compile(r"(?<=\.) (?=[A-Z](?:(?!\. ).)*(?:`|\(--|\w\(\)|\w=\[))")
"""The space before a later sentence that has a name in backticks, a flag, a call or a list."""


class Facts(NamedTuple):
    """Labelled values, in two columns."""

    values: Mapping[str, Any]


class Link(NamedTuple):
    """Text that leads to an anchor on the page, and perhaps narrows the tables there by a `search`."""

    text: str
    anchor: str
    search: str = ""


class Headline(NamedTuple):
    """An answer as a sentence in large type, with any title above it, and small print below."""

    sentence: str
    title: str = ""
    detail: str = ""
    links: Sequence[Link] = ()
    """To what its uncertainty comes from."""


class Bar(NamedTuple):
    """A table's cell that draws an interval and a point, and perhaps a paler interval behind. From 0 to 1."""

    lower: float
    point: float
    upper: float
    behind: tuple[float, float] | None = None

    @staticmethod
    def around(null: float, lines: Sequence[Sequence[float]]) -> "list[Bar]":
        """For lines (point, lower, upper) on one scale, with a mark behind them at `null`."""
        finite = [null, *(value for line in lines for value in line if math.isfinite(value))]
        low = min(finite)
        width = max(finite) - low or 1
        mark = (null - low) / width
        places = ([min(max((value - low) / width, 0), 1) for value in line] for line in lines)
        return [Bar(lower, point, upper, (mark - 0.015, mark + 0.015)) for point, lower, upper in places]


class Meter(NamedTuple):
    """A table's cell that shows a share from 0 to 1, as a percentage over a bar."""

    share: float


@dataclass(frozen=True)
class Grid:
    """A table that can be sorted and searched. A cell is text, a number, None, a `Link`, `Bar` or `Meter`.

    Rows past `most_rows` are left out, and the page says so, adding `rest`: where to find them.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    formats: Mapping[str, str] = field(default_factory=dict)
    """Format specifications of numbers by column, such as ".2f". The default is `number_text`."""
    marks: Sequence[str] = ()
    """For each row: "", or "muted", "warning", "bad", "good"; and "first" where a group of rows starts."""
    most_rows: int = MOST_ROWS
    rest: str = ""

    @staticmethod
    def of_columns(columns: Mapping[str, Any], **options: Any) -> "Grid":
        """From arrays by name."""
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        return Grid(list(columns), list(rows), **options)

    @staticmethod
    def of(frame: "pd.DataFrame", caption: str = "", **options: Any) -> "Grid":
        """A frame's columns, after the levels of its index if they have names."""
        named = any(name is not None for name in frame.index.names)
        flat = frame.reset_index(allow_duplicates=True) if named else frame
        rows = list(flat.itertuples(index=False, name=None))
        return Grid([str(column) for column in flat.columns], rows, caption, **options)


class Picture(NamedTuple):
    png: bytes
    width: int
    caption: str

    @staticmethod
    def of(figure: "Figure", caption: str) -> "Picture":
        """A figure, such as `figures.new_figure` makes, as a PNG of 256 colours."""
        from PIL import Image

        whole = io.BytesIO()
        small = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables show every name in full
            figure.savefig(whole, format="png", dpi=_PIXELS_PER_INCH * _SHARPNESS, facecolor="white")
        with Image.open(whole) as image:
            image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(small, "png")
            return Picture(small.getvalue(), round(image.width / _SHARPNESS), caption)


class Graph(NamedTuple):
    svg: str
    """From `core.drawing`, which escapes the text in it."""
    caption: str = ""


class Embedded(NamedTuple):
    """A whole page inside this one, in a frame that can reach nothing outside itself."""

    html: str
    script_hash: str
    """Of its script. A framed page is bound by the policy of the page around it too."""
    title: str


class Panel(NamedTuple):
    """Parts under a subheading, which a reader can fold away. It opens when followed, searched or printed."""

    title: str
    parts: "Sequence[Part]"
    anchor: str = ""
    is_open: bool = True
    aside: str = ""
    """Smaller text beside the title."""


class Lazy(NamedTuple):
    """Parts that are costly to make, such as pictures. Only HTML shows them, so text never pays for them."""

    parts: "Callable[[], Sequence[Part]]"


type Part = str | Note | Facts | Headline | Grid | Picture | Graph | Embedded | Panel | Lazy
"""A string is a paragraph, and a note is set off in a coloured box."""


class Section(NamedTuple):
    title: str
    how_to_read: str
    parts: Sequence[Part]
    one_search: bool = False
    """Whether one box searches all the section's tables, in place of a box for each long one."""


def remarks(notes: Iterable[str]) -> list[Note]:
    """Each in a neutral box."""
    return [Note(note, "info") for note in notes]


def with_notes(headline: Headline, notes: Sequence[str]) -> list[Part]:
    """The warnings follow it, and the other notes join its small print."""
    detail = " ".join([headline.detail, *(note for note in notes if not is_warning(note))])
    return [headline._replace(detail=detail), *warnings_in(notes)]


def opening(parts: Sequence[Part], title: str = "Answer") -> Section:
    """The first section of any page. Advice that takes code is moved from its notes to a folded panel."""
    shown = list[Part]()
    remedies = list[str]()
    for part in parts:
        if isinstance(part, Note) and (advice := _ADVICE.search(part)):
            remedies.append(str(part))
            shown.append(Note(part[: advice.start()], part.level))
        else:
            shown.append(part)
    folded = [Panel("Remedies, for the analyst", list(dict.fromkeys(remedies)), is_open=False)]
    return Section(title, "", [*shown, *folded * bool(remedies)])


def render_page(title: str, sections: Sequence[Section], subtitle: str = "") -> str:
    """The page's HTML. Its content security policy lets it load nothing, and run only its own script."""
    script = asset("page.js")
    framed = [
        part.script_hash for section in sections for part in section.parts if isinstance(part, Embedded)
    ]
    return render(
        "page.html",
        title=title,
        subtitle=subtitle,
        sections=sections,
        style=asset("page.css"),
        script=script,
        script_hashes=[hash_of(script), *framed],
    )


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(version=metadata.version("dirinet"), **values)


def hash_of(script: str) -> str:
    """What names a script in a content security policy."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def write_page(path: PathLike, title: str, sections: Sequence[Section], subtitle: str = "") -> None:
    """Write the page, whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_bytes(page_bytes(title, sections, subtitle))


def page_bytes(title: str, sections: Sequence[Section], subtitle: str = "") -> bytes:
    """The page in UTF-8. A file name that is not valid text shows with question marks."""
    return render_page(title, sections, subtitle).encode(errors="replace")


def interval_text(point: float, lower: float, upper: float) -> str:
    return "{} ({} to {})".format(*map(number_text, (point, lower, upper)))


def number_text(value: float, specification: str = "") -> str:
    """Whole numbers in full, and others to three significant figures, or more if they would round to 1."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if specification == PROBABILITY:
        specification = ".1e" if 0 < value < 0.00095 else ".4f"
    elif not specification and abs(value) < 1e15 and (abs(value) >= 99.95 or value == int(value)):
        specification = ",.0f"
    elif not specification and 0.9995 <= value < 1 - 1e-12:
        return f"{value:.4f}" if value < 0.99995 else ">0.9999"
    elif not specification:
        specification = "#.3g" if 1e-4 <= abs(value) < 99.95 else ".3g"
    return format(value + 0, specification).replace("-", "−")


def _kind(value: Any) -> str:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return "number"
    return "text" if isinstance(value, str) and not isinstance(value, Note) else type(value).__name__


def asset(name: str) -> str:
    return (resources.files("dirinet.reports") / "templates" / name).read_text(encoding="utf-8")


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": _kind,
        "number": number_text,
        "percent": lambda share: f"{100 * share:z.1f}%",
        "base64": lambda data: base64.b64encode(data).decode(),
    }
    return environment
