"""A first look at a table: which columns can be variables, and what to know about them."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError
from dirinet.core.labels import find, position
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Scale
from dirinet.core.text import counted
from dirinet.formats.tables.doubts import reason_to_leave_out
from dirinet.formats.tables.numerals import MOST_NUMBERS, is_number
from dirinet.formats.tables.options import Options, Reading, checked_options, labels_in
from dirinet.formats.tables.reading import reduce_data
from dirinet.formats.tables.sources import Part, batches_of, parts_of
from dirinet.formats.tables.task import option_columns
from dirinet.formats.tables.wanted import Wanted

SAMPLE_ROWS = 20_000
"""The kind of a column is judged on about this many first rows. States and counts come from all."""
RARE_CASES = 5


@dataclass(frozen=True)
class Outline:
    network: Network
    """The usable columns as variables without arcs, with their states and cuts."""
    summary: DataSummary
    counts: dict[str, Floats]
    """The cases in each state of each variable."""
    left_out: dict[str, str]
    """Why each of these columns is not a variable."""
    remarks: dict[str, list[str]]
    """What to know about each variable."""


def outline(
    data: Any,
    *,
    columns: Iterable[str] | None = None,
    numeric: Iterable[str] = (),
    **reading: Unpack[Reading],
) -> Outline:
    """Propose variables for the columns of `data`.

    Those named in `columns`, `numeric` or `bins` are never left out. A column of many different numbers is
    a number, unless it is `categorical`.
    """
    options = checked_options(reading)
    parts = parts_of(data, options)
    chosen = None if columns is None else labels_in(columns, "columns")
    sample = _sample(parts, chosen, options)
    named = labels_in(numeric, "numeric")
    columns = list(sample)
    numbers = [columns[position(name, columns, "a column to use")] for name in named if name != "*"]
    left_out = {}
    for name, seen in sample.items():
        if name in numbers or any(find(key, [name]) is not None for key in options.bins or ()):
            continue
        if chosen is None and (reason := reason_to_leave_out(name, seen, options)):
            left_out[name] = reason
        elif len(seen) > MOST_NUMBERS and all(map(is_number, seen)) and not options.is_categorical(name):
            numbers.append(name)
    variables = [name for name in chosen or sample if name not in left_out]
    if not variables:
        reasons = "".join(f" {name!r} {reason}." for name, reason in list(left_out.items())[:5])
        raise DirinetError(f"No column of the data can be a variable.{reasons} Choose some with --column.")
    passed_on: Reading = {**reading}
    if left_out and not options.weight_column:
        passed_on["weights"] = False  # a column of counts has its remark already
    network, flat, summary, _ = reduce_data(
        parts, None, _state_counts, keep_rows=0, columns=variables, numeric=numbers, **passed_on
    )
    ends = np.cumsum([len(network.declared_states.get(name, ())) for name in variables])
    counts = dict(zip(variables, np.split(flat, ends[:-1]), strict=True))
    remarks = {name: list(_remarks(name, network, counts[name], summary)) for name in variables}
    for name in network.numeric:
        remarks[name] += _remarks_on_numbers(name, sample[name], network.scales[name])
    return Outline(network, summary, counts, left_out, remarks)


def _sample(parts: list[Part], chosen: tuple[str, ...] | None, options: Options) -> dict[str, Counter[str]]:
    """How often each label occurs in the first rows. A column that is empty so far is followed further."""
    required = dict.fromkeys(chosen or (), "It was given in `columns`.") | option_columns(options)
    seen: dict[str, Counter[str]] = {}
    gaps = options.gap_labels()
    rows = 0
    for batch in batches_of(parts, Wanted(required, everything=chosen is None)):
        for name, column in batch.columns.items():
            if name not in options.columns and not (seen.setdefault(name, Counter()) and rows >= SAMPLE_ROWS):
                for text, count in zip(column.labels, column.totals().tolist(), strict=True):
                    if count and text not in gaps:
                        seen[name][text] += count
        rows += len(batch)
        if rows >= SAMPLE_ROWS and all(seen.values()):
            break
    for counts in seen.values():
        if all(map(is_number, values := counts.keys() - options.gap_labels(["0"]))) and values:
            for text in counts.keys() - values:
                del counts[text]
    return seen


def _state_counts(network: Network, cases: Cases) -> Floats:
    """The weight of each state of each variable, end to end."""
    sizes = [len(network.declared_states.get(name, ())) for name in network.variables]
    counts = (
        np.bincount(codes - GAP, cases.weights, n + 1)[1 : n + 1]
        for codes, n in zip(cases.codes, sizes, strict=True)
    )
    return np.concatenate(list(counts)).astype(float)


def _remarks(name: str, network: Network, counts: Floats, summary: DataSummary) -> Iterator[str]:
    states = network.declared_states.get(name, ())
    if len(states) == 1:
        yield "constant, so it says nothing about the others"
    elif len(states) > 2 * MOST_NUMBERS:
        yield f"{len(states)} states make large tables; consider merging some"
    if rare := [i for i, count in enumerate(counts) if count < RARE_CASES and len(states) > 1]:
        shown = ", ".join(f"{states[i]!r} ({counts[i]:g})" for i in rare[:5])
        yield f"rare: {shown}" + (f" and {len(rare) - 5} more" if len(rare) > 5 else "")
    if gaps := summary.gaps.get(name):
        yield f"{counted(gaps, 'gap')} ({100 * gaps / summary.cases:.3g}%)"


def _remarks_on_numbers(name: str, seen: Counter[str], scale: Scale) -> Iterator[str]:
    if not scale.spread:
        yield "constant, so it says nothing about the others"
    elif all(map(str.isdecimal, seen)) and "0" in seen and scale.spread**2 < 2 * scale.centre:
        yield f"looks like a count; if so, give --node {shlex.quote(f'{name}=poisson')}"
