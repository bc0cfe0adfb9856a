"""A whole table as text, for columns that are not variables of a model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from dirinet.core.arrays import Ints, starts_of
from dirinet.core.data.cases import GAP, end_to_end
from dirinet.core.labels import find
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.formats.tables.batches import Column, narrow
from dirinet.formats.tables.options import Options, Reading, checked_options, labels_in
from dirinet.formats.tables.task import Task, option_columns
from dirinet.formats.tables.wanted import Wanted, unnamed

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Columns:
    """The rows that `read_cases` gives for the same data, in the same order."""

    labels: dict[str, tuple[str, ...]]
    """Each column's distinct labels, in no particular order but that of a categorical column."""
    codes: dict[str, Ints]
    """Each row's position among those labels, or `GAP`."""
    describe: Callable[[int], str]
    rows: int

    def __len__(self) -> int:
        return self.rows

    def to_pandas(self) -> "pd.DataFrame":
        """A first column that had no name, as a frame's index has none, has none here."""
        import pyarrow as pa

        texts = {
            name: pa.array(self.labels[name], pa.large_string()).take(pa.array(codes, mask=codes == GAP))
            for name, codes in self.codes.items()
        }
        return pa.table(texts).to_pandas().rename(columns={unnamed(0): ""})


def read_columns(
    data: Any,
    *,
    columns: Iterable[str] | None = None,
    network: Network | None = None,
    **reading: Unpack[Reading],
) -> Columns:
    """Every column of `data` (or only `columns`), with no limit on distinct values and no bins.

    Given a `network`, its variables have the gaps that `read_cases` finds, and other columns only empty
    cells. Without `columns`, that is the table to pass through: IDs such as "NA" and "1.00" stay as they
    were written, and so do columns that have no name.
    """
    from dirinet.formats.tables.sources import batches_of, parts_of

    options = checked_options(reading, network.reading if network else None)
    chosen = dict.fromkeys(labels_in(columns, "columns"), "") if columns is not None else {}
    as_written = network is not None and columns is None
    wanted = Wanted(
        chosen | option_columns(options),
        everything=columns is None,
        hints=network.variables if network else (),
        nameless=as_written,
    )
    found: dict[str, dict[str, int]] = {}
    batches: list[dict[str, Ints]] = []
    places = []
    size = 0
    for batch in batches_of(parts_of(data, options), wanted):
        places.append(batch.place)
        batches.append({})
        for name, column in batch.columns.items():
            known = found.setdefault(name, {})
            before = len(known)
            gaps = _gap_labels(name, column, network, options)
            batches[-1][name] = _codes(column, known, gaps, as_written)
            size += 8 * len(batch) + 150 * (len(known) - before)
        enforce("memory_bytes", size, "Holding the whole table", "Split the data into smaller files.")
    lengths = [len(place.numbers) for place in places]
    parts = {  # only some files of a folder may have a column without a name
        name: [codes.get(name, np.broadcast_to(GAP, n)) for codes, n in zip(batches, lengths, strict=True)]
        for name in found
    }
    return Columns(
        {name: tuple(known) for name, known in found.items()},
        {name: np.concatenate(codes, dtype=np.int32) for name, codes in parts.items()},
        partial(end_to_end, places, starts_of(lengths)),
        sum(lengths),
    )


def _codes(column: Column, known: dict[str, int], gaps: frozenset[str], as_written: bool) -> Ints:
    """Each row's position among the `known` texts, to which new ones are added."""
    is_text = as_written and not isinstance(column.values, np.ndarray)
    texts = [text.strip() for text in column.values] if is_text else column.labels
    lookup = [
        known.setdefault(text, len(known)) if label not in gaps and (occurs or column.categorical) else GAP
        for text, label, occurs in zip(texts, column.labels, column.totals() > 0, strict=True)
    ]
    return column.spread(narrow(np.array(lookup), len(known)), GAP)


def _gap_labels(name: str, column: Column, network: Network | None, options: Options) -> frozenset[str]:
    if network is None:
        return options.gaps_among(column.labels if column.categorical else ())
    if (at := find(name, network.variables)) is None:
        return frozenset({""})
    return Task(network, options).gap_labels(network.variables[at])
