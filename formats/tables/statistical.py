"""SPSS, Stata and SAS files, through pyreadstat: with their value labels, order and missing codes."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from dirinet.core.errors import DirinetError
from dirinet.core.labels import label, natural_key
from dirinet.core.limits import enforce
from dirinet.core.optional import require
from dirinet.formats.tables.batches import Batch, Column, Place, narrow
from dirinet.formats.tables.frames import any_column
from dirinet.formats.tables.numerals import MOST_NUMBERS
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.wanted import Wanted

_STARTS = {
    "sav": rb"\$FL[23]",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{3}",
}
_BYTES_PER_CELL = 40
_CALENDARS: dict[str, list[tuple[str, str, float]]] = {
    "sav": [(r"[AEJS]?DATE|YMDHMS", "1582-10-14", 1)],
    "dta": [(r"%-?t?d", "1960-01-01", 86400), (r"%-?t[cC]", "1960-01-01", 0.001)],
    "sas": [
        (r"DATETIME|.8601DT", "1960-01-01", 1),
        (r"DATE|YYMMDD|MMDDYY|DDMMYY|.8601DA", "1960-01-01", 86400),
    ],
}
"""The formats of dates, each with its first day and its unit in seconds. Python's own end in 9999."""


def statistical_format(start: bytes) -> str | None:
    return next((kind for kind, pattern in _STARTS.items() if re.match(pattern, start)), None)


def statistical_batches(
    stream: IO[bytes],
    kind: str,
    path: Path | None,
    source: str,
    origin: str,
    wanted: Wanted,
    options: Options,
) -> Iterator[Batch]:
    pyreadstat = require("pyreadstat", "pyreadstat", f"Reading {source}, a file of SPSS, Stata or SAS,")

    def read(reader: str, file: Any, **arguments: Any) -> tuple[Any, Any]:
        stream.seek(0)
        try:
            function = getattr(pyreadstat, f"read_{reader}")
            return function(file, encoding=options.encoding, output_format="dict", **arguments)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
            raise DirinetError(
                f"pyreadstat cannot read {source} ({error!s:.150}). If its text is at fault, give "
                "`encoding=` (--encoding); otherwise copy or export it again."
            ) from error

    _, about = read(kind, stream, metadataonly=True)
    match = wanted.match([label(name) for name in about.column_names], source)
    stored = {name: about.column_names[i] for name, i in match.positions.items()}
    size = (about.number_rows or 0) * len(stored) * _BYTES_PER_CELL
    enforce(
        "memory_bytes", size, f"Holding {source}", "Save it as Parquet or CSV, which are read in batches."
    )
    # SPSS's missing codes are asked for so that their labels can be told from those of the states.
    extra = {"disable_datetime_conversion": True} | ({"user_missing": True} if kind == "sav" else {})
    table, about = read(kind, stream, usecols=list(stored.values()) or about.column_names[:1], **extra)
    label_sets = about.value_labels
    if kind == "sas7bdat" and (catalog := _catalog_beside(path)):
        label_sets = read("sas7bcat", str(catalog))[1].value_labels
    columns = {}
    for name, key in stored.items():
        storage = about.readstat_variable_types[key]
        precision = np.float32 if storage == "float" else np.float64
        column = any_column(table[key] if storage == "string" else np.array(table[key], precision), name)
        label_set = about.variable_to_label.get(key) or ""
        names = label_sets.get(label_set) or label_sets.get(
            label_set.rstrip("0123456789.")
        )  # SAS adds a width
        names = names or _dates(column, about.original_variable_types.get(key) or "", kind)
        ranges = about.missing_ranges.get(key, [])
        columns[name] = _labelled(column, names, ranges, options.missing or (), is_text=storage == "string")
    rows = len(next(iter(table.values()), ()))
    return Batch(columns, Place(source, "case", range(1, rows + 1)), origin, match.unused).split()


def _catalog_beside(path: Path | None) -> Path | None:
    """SAS keeps the value labels in a file of their own."""
    files = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")] if path else []
    return next(filter(Path.is_file, files), None)


def _dates(column: Column, shown_as: str, kind: str) -> dict[float, str]:
    for pattern, start, unit in _CALENDARS.get(kind, _CALENDARS["sas"]):
        if re.match(pattern, shown_as) and isinstance(column.values, np.ndarray):
            moments: Any = np.datetime64(start) + (column.values.astype(float) * unit).astype(
                "timedelta64[s]"
            )
            texts = (str(moment).removesuffix("T00:00:00").replace("T", " ") for moment in moments)
            return dict(zip(column.values, texts, strict=True))
    return {}


def _labelled(
    column: Column, names: Mapping[Any, str], ranges: list[Any], missing: Sequence[str], *, is_text: bool
) -> Column:
    """The column without its missing codes, and with value labels as categories in the order of the codes."""
    if not (names or ranges):
        return column

    def is_missing(code: str) -> bool:
        value = code if is_text else float(code)
        return code in missing or any(span["lo"] <= value <= span["hi"] for span in ranges)

    # In a numeric column, a code that is text labels one of Stata's or SAS's missing values, such as .a.
    names = {label(code): label(name) for code, name in names.items() if is_text or not isinstance(code, str)}
    codes = sorted((c for c in {*column.labels, *names} if c and not is_missing(c)), key=natural_key)
    places = {code: i for i, code in enumerate(codes)}
    index = narrow(column.spread(np.array([places.get(c, -1) for c in column.labels], int), -1), len(codes))
    shown = [names.get(code) or code for code in codes]
    uses = Counter(shown)
    shown = [text if uses[text] == 1 else f"{text} ({code})" for text, code in zip(shown, codes, strict=True)]
    # A measurement may have labels for a few of its numbers.
    has_states = shown != codes and sum(code not in names for code in codes) <= MOST_NUMBERS
    labelled = Column(shown, index, categorical=has_states, is_ordered=not is_text)
    return labelled if is_text else replace(labelled, numbers=np.array(codes, float))
