"""From batches to cases, once every state and cut point is known."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse
from typing import Any

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, starts_of
from dirinet.core.data.cases import GAP, Cases, end_to_end
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, listing, notify, suggestion
from dirinet.core.labels import label
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.text import counted
from dirinet.formats.tables.batches import Batch, Column
from dirinet.formats.tables.doubts import GROUP_NAME, refuse_counts, refuse_survey_weights
from dirinet.formats.tables.gaps import CODES, Spread, remedy_for
from dirinet.formats.tables.numerals import is_number, numbers_in, with_point
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.side_columns import interventions_in, weights_in
from dirinet.formats.tables.spellings import likeness, spelling
from dirinet.formats.tables.task import Task

_UNKNOWN = -2
_FEW_ROWS = 20
_NO_ANSWER = re.compile(r"(?i).*('t know|not know|unknown|refus|missing|no answer|not appl|declin|skip).*")


@dataclass(frozen=True)
class Account:
    """The summary, and what else the user must be told once all is read. Accounts add."""

    summary: DataSummary = field(default_factory=DataSummary)
    unknown: dict[str, Counter[str]] = field(default_factory=dict)
    """By variable, the rows of each label that is no state."""
    notices: dict[str, None] = field(default_factory=dict)
    spreads: dict[str, Spread] = field(default_factory=dict)
    fractional_rows: int = 0
    """Rows whose weight is not a whole number."""
    unweighted_rows: int = 0
    """Rows of files that lack the column of weights which the model remembers."""

    def __add__(self, other: "Account") -> "Account":
        return Account(
            self.summary + other.summary,
            _added(self.unknown, other.unknown),
            self.notices | other.notices,
            _added(self.spreads, other.spreads),
            self.fractional_rows + other.fractional_rows,
            self.unweighted_rows + other.unweighted_rows,
        )

    def announced(self, options: Options) -> DataSummary:
        """The summary, after refusing what has two readings and issuing the notices."""
        if not np.isfinite(self.summary.cases):
            raise DirinetError("The weights add up to more than a number can hold. Weights are frequencies.")
        if self.unweighted_rows and options.sampling_weights:
            raise DirinetError(
                f"The model's data has survey weights in the column {options.sampling_weights!r}, which this "
                "data lacks. Name its weights in `sampling_weights=` (--sampling-weights), or count each row "
                "as one case with `weights=False` (--no-weights)."
            )
        if self.unweighted_rows:
            notify(
                f"The model's data has weights in the column {options.frequencies!r}. Without that column, "
                f"each row counts once ({counted(self.unweighted_rows, 'row')})."
            )
        elif options.weights:
            refuse_survey_weights(options.weights, self.summary, self.fractional_rows)
        for name, spread in self.spreads.items():
            codes = [label(code) for code in sorted(spread.codes) if spread.stands_apart(code)]
            if codes := [code for code in codes if not options.is_value(code)]:
                raise _gap_or_value(name, codes, "far from its other numbers")
        for notice in self.notices:
            notify(notice)
        for name, rows in self.unknown.items():
            notify(
                f"Values that are not states of {name!r} are treated as gaps, in "
                f"{counted(rows.total(), 'row')}: {listing(rows)}."
            )
        return self.summary


def _added(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    return first | {name: first[name] + own if name in first else own for name, own in second.items()}


def _gap_or_value(name: str, codes: list[str], why: str) -> DirinetError:
    listed = ", ".join(codes)
    return DirinetError(
        f"The column {name!r} has {listed}, {why}. If that means a gap, give `missing=[{listed}]` "
        f"(--missing={codes[0]}); if it is a value, `not_missing=[{listed}]` (--not-missing={codes[0]})."
    )


class Encoder:
    def __init__(self, task: Task, network: Network) -> None:
        self.task = task
        self.network = network
        self._codes = {name: self._spellings(name) for name in network.variables}

    def _spellings(self, name: str) -> tuple[dict[str, int], dict[str, int]]:
        """The code of each exact label, and of each likeness that only one state has."""
        states = self.network.declared_states.get(name, ())
        options = self.task.options
        gaps = options.gap_labels(states, are_numbers=name in self.network.bins)
        exact = {state: i for i, state in enumerate(states)} | dict.fromkeys(gaps, GAP)
        fits = Counter(map(self._likeness, states))
        alike = {self._likeness(state): exact[state] for state in states if fits[self._likeness(state)] == 1}
        return exact, {} if options.letter_case == "keep" else alike

    def _likeness(self, text: str) -> str:
        return likeness(text) if self.task.options.letter_case == "merge" else spelling(text)

    def encode(self, batches: Sequence[Batch]) -> tuple[Cases, Account]:
        """The cases of one or more batches, end to end."""
        starts = starts_of([len(batch) for batch in batches])
        shape = (len(self.network.variables), int(starts[-1]))
        check_room((shape[0] + 4 * len(self.network.numeric)) * shape[1])
        options = self.task.options
        codes = np.empty(shape, np.int16)
        weights = np.empty(shape[1]) if options.weight_column else None
        intervened = np.empty(shape, bool) if options.intervened else None
        numbers = np.full((len(self.network.numeric), shape[1]), np.nan)
        account = Account()
        for batch, start in zip(batches, starts, strict=False):
            rows = slice(start, start + len(batch))
            if weights is not None:
                weights[rows] = weights_in(batch, options)
            account += self._fill(
                codes[:, rows], numbers[:, rows], batch, None if weights is None else weights[rows]
            )
            if intervened is not None:
                intervened[:, rows] = interventions_in(batch, options, self.network.variables)
                self._check_interventions(intervened[:, rows], codes[:, rows], batch)
        return Cases(
            codes,
            weights,
            intervened,
            partial(end_to_end, [batch.place for batch in batches], starts),
            numbers if len(numbers) else None,
        ), account

    def _fill(self, codes: Ints, numbers: Floats, batch: Batch, weights: Floats | None) -> Account:
        gaps = {}
        not_states = {}
        spreads = {}
        row_of = {name: i for i, name in enumerate(self.network.numeric)}
        for v, name in enumerate(self.network.variables):
            if (column := batch.columns.get(name)) is None:
                codes[v] = GAP
                continue
            if name in row_of:
                values, spreads[name] = self._numbers(name, batch)
                self._check_measurements(name, values, batch)
                values = np.append(values, np.nan)[column.index]
                numbers[row_of[name]] = values
                codes[v] = recoded = np.where(np.isnan(values), GAP, 0)
            else:
                if name in self.network.bins:
                    values, spreads[name] = self._numbers(name, batch)
                    lookup = self._bins_of(name, column, values)
                else:
                    lookup = np.array([self._code(name, text) for text in column.labels], np.int16)
                if name in self.network.groups:  # a new group
                    lookup[lookup == _UNKNOWN] = GAP
                unknown = lookup == _UNKNOWN
                if (row := column.first_row(unknown)) is not None:
                    if not self.task.unknown_as_gap:
                        raise self._unknown(name, column.text_at(row), batch, row)
                    not_states[name] = column.tallies(unknown)
                lookup[unknown] = GAP
                codes[v] = recoded = _recode(column.index, lookup)
            if len(recoded) and recoded.min() == GAP:
                absent = recoded == GAP
                gaps[name] = float(np.count_nonzero(absent) if weights is None else weights[absent].sum())
        left_out = tuple(name for name in self.task.network.variables if name not in self._codes)
        with np.errstate(over="ignore"):
            total = float(len(batch) if weights is None else weights.sum())
        gaps = {name: weight for name, weight in gaps.items() if weight}
        unused = batch.unused + left_out
        summary = DataSummary(
            (batch.origin,),
            len(batch),
            total,
            gaps,
            unused,
            batch.skipped,
            closing_lines=batch.closing,
            never_negative=tuple(
                n for n, at in row_of.items() if n not in batch.columns or not (numbers[at] < 0).any()
            ),
        )
        notices = list(batch.notices)
        if hidden := [name for name in self.network.hidden if name in batch.columns]:
            notices.append(
                f"The hidden variable {listing(hidden)} has a column in the data, whose values are used. "
                "Remove the column to treat the variable as never observed."
            )
        if self.task.options.weight_column not in batch.columns:
            refuse_counts(batch, batch.columns.keys() & set(filterfalse(GROUP_NAME.fullmatch, batch.unused)))
        fractional = 0 if weights is None else int(np.count_nonzero(weights != np.floor(weights)))
        unweighted = 0 if self.task.options.weight_column in (None, *batch.columns) else len(batch)
        return Account(summary, not_states, dict.fromkeys(notices), spreads, fractional, unweighted)

    def _numbers(self, name: str, batch: Batch) -> tuple[Floats, Spread]:
        """The number of each of a column's values, and where they and those of an earlier fit lie."""
        column = batch.columns[name]
        values = numbers_in(column, name, batch.place, self.task.gap_labels(name))
        rows = column.totals()
        for i in np.flatnonzero(rows * np.isfinite(values)) if column.numbers is not None else ():
            text = column.labels[i]
            code = label(values[i])
            is_code = _NO_ANSWER.fullmatch(text) or (values[i] in CODES and not re.search(r"\d", text))
            if is_code and not self.task.options.is_value(code):
                raise _gap_or_value(name, [code], f"labelled {text!r}")
        spread = Spread.of(values, rows)
        if (scale := self.task.network.scales.get(name)) and spread.rows < _FEW_ROWS:
            spread += Spread.of(scale.centre + scale.spread * np.array([-2.01, 0.01, 2.01]), np.full(3, 2))
        return values, spread

    def _check_measurements(self, name: str, values: Floats, batch: Batch) -> None:
        column = batch.columns[name]
        node = self.network._node_of[name]
        gaps = self.task.gap_labels(name)
        wrong = ~node.allows(values)
        for i in np.flatnonzero(np.isnan(values)).tolist():
            text = label(column.values[i])
            wrong[i] = not (text in gaps or is_number(text) or column.numbers is not None)
        if (row := column.first_row(wrong)) is not None:
            text = column.text_at(row)
            other_node = "Correct it, list it in `missing=` (--missing), or give another kind of node."
            raise DirinetError(
                f"{text!r:.100} at {batch.place(row)} is not {node.values_needed}, as the column {name!r} "
                f"needs. {other_node if is_number(text) else remedy_for(text) + self._heading(batch, row)}"
            )

    def _heading(self, batch: Batch, row: int) -> str:
        """The end of a remedy."""
        is_first = batch.place.unit != "case" and batch.place.numbers[row] == 2
        return ". If that row belongs to the header, give `skip=1` (--skip 1)." if is_first else "."

    def _bins_of(self, name: str, column: Column, values: Floats) -> Ints:
        """The code of each value of a column that is cut."""
        lookup = np.searchsorted(self.network.bins[name], values, side="right").astype(np.int16)
        # What is left is a gap, a number listed as one, or the name of a bin as `simulate` writes it.
        for i in np.flatnonzero(np.isnan(values)).tolist():
            text = label(column.values[i])
            lookup[i] = GAP if is_number(text) or column.numbers is not None else self._code(name, text)
        return lookup

    def _code(self, name: str, text: str) -> int:
        exact, alike = self._codes[name]
        if text in exact:
            return exact[text]
        return alike.get(self._likeness(text), exact.get(with_point(text), _UNKNOWN))

    def _unknown(self, name: str, text: str, batch: Batch, row: int) -> DirinetError:
        place = batch.place(row)
        if name in self.network.bins:
            return DirinetError(
                f"{text!r:.100} at {place} is not a number, but the column {name!r} is cut into bins. "
                f"{remedy_for(text)}{self._heading(batch, row)}"
            )
        states = self.network.states(name)
        alike = [state for state in states if spelling(state) == spelling(text)]
        near = f"It could be any of {listing(alike)}." if len(alike) > 1 else suggestion(text, states)
        return DirinetError(
            f"{text!r:.100} at {place} is not a state of {name!r}. {near} "
            "Correct the value, declare it as a state, or list it in `missing=` (--missing) if it means a "
            f"gap{self._heading(batch, row)}"
        )

    def _check_interventions(self, intervened: Bools, codes: Ints, batch: Batch) -> None:
        if (unset := intervened & (codes == GAP)).any():
            row, v = np.argwhere(unset.T)[0]
            raise DirinetError(
                f"{self.network.variables[v]!r} was set by an intervention at {batch.place(int(row))}, "
                "but has no value there. Fill in the value that it was set to."
            )


def check_room(cells: int) -> None:
    remedy = "Use a sample of the rows, or merge equal rows and give their frequencies as `weights`."
    enforce("memory_bytes", 4 * cells, "Holding all the cases at once", remedy)


def _recode(index: Ints, lookup: Ints) -> Ints:
    """`lookup[index]`, with −1 staying a gap."""
    moved = np.flatnonzero(lookup != np.arange(len(lookup)))
    if not len(moved):
        return index
    if index.dtype != np.int8 or len(moved) > 12 or lookup.max() > 126:
        return np.append(lookup, np.int16(GAP))[index]
    # A few passes over bytes, which the processor compares many at a time, beat one gather by far.
    codes = index.copy()
    for value in moved.tolist():
        codes += (index == value).view(np.int8) * np.int8(lookup[value] - value)
    return codes
