"""SPSS, Stata and SAS files, through pyreadstat: with their value labels, order and missing codes."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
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
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.wanted import Wanted

_STARTS = {
    "sav": rb"\$FL[23]",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{3}",
}
_BYTES_PER_CELL = 40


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
    extra = {"user_missing": True} if kind == "sav" else {}
    table, about = read(kind, stream, usecols=list(stored.values()) or about.column_names[:1], **extra)
    label_sets = about.value_labels
    if kind == "sas7bdat" and (catalog := _catalog_beside(path)):
        label_sets = read("sas7bcat", str(catalog))[1].value_labels
    columns = {
        name: _labelled(
            any_column(table[key], name),
            label_sets.get(about.variable_to_label.get(key), {}),
            about.missing_ranges.get(key, []),
            options.missing or frozenset(),
            is_text=about.readstat_variable_types[key] == "string",
        )
        for name, key in stored.items()
    }
    rows = len(next(iter(table.values()), ()))
    return Batch(columns, Place(source, "case", range(1, rows + 1)), origin, match.unused).split()


def _catalog_beside(path: Path | None) -> Path | None:
    """SAS keeps the value labels in a file of their own."""
    files = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")] if path else []
    return next(filter(Path.is_file, files), None)


def _labelled(
    column: Column, names: Mapping[Any, str], ranges: list[Any], missing: frozenset[str], *, is_text: bool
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
    labelled = Column(shown, index, categorical=shown != codes, is_ordered=not is_text)
    return labelled if is_text else replace(labelled, numbers=np.array(codes, float))
