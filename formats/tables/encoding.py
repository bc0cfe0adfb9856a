"""From batches to cases, once every state and cut point is known."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, starts_of
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, listing, notify, suggestion
from dirinet.core.labels import folded, label
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.text import counted
from dirinet.formats.tables.batches import Batch, Column, Places
from dirinet.formats.tables.doubts import Spread, doubts_about_weights
from dirinet.formats.tables.measurements import measurements
from dirinet.formats.tables.numerals import is_number, numbers_in, with_point
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.side_columns import interventions_in, weights_in
from dirinet.formats.tables.survey import likeness
from dirinet.formats.tables.task import Task
from dirinet.formats.tables.totals import is_total

_UNKNOWN = -2
_EXAMPLES = 20


@dataclass(frozen=True)
class Account:
    """The summary, and what else the user must be told once all is read. Accounts add."""

    summary: DataSummary = field(default_factory=DataSummary)
    unknown_rows: Counter[str] = field(default_factory=Counter)
    unknown_labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    hidden_with_column: frozenset[str] = frozenset()
    totals: dict[str, str] = field(default_factory=dict)
    spreads: dict[str, Spread] = field(default_factory=dict)
    fractional_rows: int = 0
    """Rows whose weight is not a whole number."""
    unweighted_rows: int = 0
    """Rows of files that lack the column of weights which the model remembers."""
    infinities: dict[str, str] = field(default_factory=dict)
    """Where the first one is, in each column that is cut."""

    def __add__(self, other: "Account") -> "Account":
        labels = dict(self.unknown_labels)
        for name, more in other.unknown_labels.items():
            labels[name] = tuple(dict.fromkeys(labels.get(name, ()) + more))[:_EXAMPLES]
        spreads = {name: self.spreads.get(name, Spread()) + more for name, more in other.spreads.items()}
        return Account(
            self.summary + other.summary,
            self.unknown_rows + other.unknown_rows,
            labels,
            self.hidden_with_column | other.hidden_with_column,
            self.totals | other.totals,
            self.spreads | spreads,
            self.fractional_rows + other.fractional_rows,
            self.unweighted_rows + other.unweighted_rows,
            other.infinities | self.infinities,
        )

    def announced(self, options: Options) -> DataSummary:
        """The summary, after issuing the notices."""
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
                f"The model's data has weights in the column {options.weights!r}. Without that column, each "
                f"row counts once ({counted(self.unweighted_rows, 'row')})."
            )
        else:
            for notice in doubts_about_weights(options, self.summary, self.fractional_rows):
                notify(notice)
        for notice in (notice for name, spread in self.spreads.items() for notice in spread.doubts(name)):
            notify(notice)
        for name, first in self.infinities.items():
            notify(
                f"The column {name!r} has infinite values, such as {first}, and they are counted in its "
                "outer bins. If they mean a gap, list them in `missing=` (--missing)."
            )
        if self.hidden_with_column:
            notify(
                f"The hidden variable {listing(sorted(self.hidden_with_column))} has a column in the data, "
                "whose values are used. Remove the column to treat the variable as never observed."
            )
        for place, text in list(self.totals.items())[:_EXAMPLES]:
            notify(
                f"The row labelled {text!r} ({place}) is read as data. If it adds up the others, remove it."
            )
        for name, rows in self.unknown_rows.items():
            notify(
                f"Values that are not states of {name!r} are treated as gaps, in {counted(rows, 'row')}: "
                f"{listing(self.unknown_labels[name][:8])}."
            )
        return self.summary


class Encoder:
    def __init__(self, task: Task, network: Network) -> None:
        self.task, self.network = task, network
        self._codes = {name: self._spellings(name) for name in network.variables}

    def _spellings(self, name: str) -> tuple[dict[str, int], dict[str, int]]:
        """The code of each exact label, and of each likeness that only one state has."""
        states, options = self.network.declared_states.get(name, ()), self.task.options
        exact = {state: i for i, state in enumerate(states)} | dict.fromkeys(options.gap_labels(states), GAP)
        fits = Counter(map(self._likeness, states))
        alike = {self._likeness(state): exact[state] for state in states if fits[self._likeness(state)] == 1}
        return exact, {} if options.letter_case == "keep" else alike

    def _likeness(self, text: str) -> str:
        return likeness(text) if self.task.options.letter_case == "merge" else folded(text)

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
            Places([batch.place for batch in batches], starts),
            numbers if len(numbers) else None,
        ), account

    def _fill(self, codes: Ints, numbers: Floats, batch: Batch, weights: Floats | None) -> Account:
        gaps, unknown_rows, unknown_labels, spreads = {}, Counter[str](), {}, {}
        infinities, row_of = {}, {name: i for i, name in enumerate(self.network.numeric)}
        for v, name in enumerate(self.network.variables):
            if (column := batch.columns.get(name)) is None:
                codes[v] = GAP
                continue
            if name in row_of:
                node = self.network._node_of[name]
                values = measurements(column, name, node, batch, self.task.gap_labels(name))
                spreads[name], values = Spread.of(values), np.append(values, np.nan)[column.index]
                numbers[row_of[name]] = values
                codes[v] = recoded = np.where(np.isnan(values), GAP, 0)
            else:
                if name in self.network.bins:
                    values = numbers_in(column, name, batch.place, self.task.gap_labels(name))
                    lookup, spreads[name] = self._bins_of(name, column, values), Spread.of(values)
                    if (row := column.first_row(np.isinf(values))) is not None:
                        infinities[name] = f"{column.text_at(row)!r} at {batch.place(row)}"
                else:
                    lookup = np.array([self._code(name, text) for text in column.labels], np.int16)
                unknown = lookup == _UNKNOWN
                if (row := column.first_row(unknown)) is not None:
                    if not self.task.unknown_as_gap:
                        raise self._unknown(name, column.text_at(row), batch, row)
                    totals = column.totals() * unknown
                    unknown_rows[name] = int(totals.sum())
                    unknown_labels[name] = tuple(
                        label(column.values[i]) for i in np.flatnonzero(totals)[:_EXAMPLES]
                    )
                lookup[unknown] = GAP
                codes[v] = recoded = _recode(column.index, lookup)
            if len(recoded) and recoded.min() == GAP:
                absent = recoded == GAP
                gaps[name] = float(np.count_nonzero(absent) if weights is None else weights[absent].sum())
        left_out = tuple(name for name in self.task.network.variables if name not in self._codes)
        with np.errstate(over="ignore"):
            total = float(len(batch) if weights is None else weights.sum())
        gaps = {name: weight for name, weight in gaps.items() if weight}
        summary = DataSummary(
            (batch.origin,), len(batch), total, gaps, batch.unused + left_out, batch.skipped
        )
        hidden = frozenset(self.network.hidden).intersection(batch.columns)
        fractional = 0 if weights is None else int(np.count_nonzero(weights != np.floor(weights)))
        unweighted = 0 if self.task.options.weight_column in (None, *batch.columns) else len(batch)
        return Account(
            summary,
            unknown_rows,
            unknown_labels,
            hidden,
            batch.totals,
            spreads,
            fractional,
            unweighted,
            infinities,
        )

    def _bins_of(self, name: str, column: Column, values: Floats) -> Ints:
        """The code of each value of a column that is cut."""
        lookup = np.searchsorted(self.network.bins[name], values, side="right").astype(np.int16)
        # What is left is a gap, a number listed as one, or the name of a bin as `simulate` writes it.
        for i in np.flatnonzero(np.isnan(values)).tolist():
            text = label(column.values[i])
            lookup[i] = GAP if is_number(text) else self._code(name, text)
        return lookup

    def _code(self, name: str, text: str) -> int:
        exact, alike = self._codes[name]
        if text in exact:
            return exact[text]
        return alike.get(self._likeness(text), exact.get(with_point(text), _UNKNOWN))

    def _unknown(self, name: str, text: str, batch: Batch, row: int) -> DirinetError:
        place = batch.place(row)
        cells = [batch.totals.get(place), *(column.text_at(row) for column in batch.columns.values())]
        known = {state.casefold() for states in self.network.declared_states.values() for state in states}
        if total := next((c for c in cells if c and is_total(c) and c.casefold() not in known), None):
            return DirinetError(
                f"{text!r:.100} at {place} is not a state of {name!r}. That row is labelled {total!r}: "
                "remove it if it adds up the others, and otherwise correct the value or declare it."
            )
        gap = "list it in `missing=` (--missing) if it means a gap"
        if batch.place.unit != "case" and batch.place.numbers[row] == 2 and self.task.options.skip is None:
            gap += ". If that row belongs to the header, give `skip=1` (--skip 1)"
        if name in self.network.bins:
            return DirinetError(
                f"{text!r:.100} at {place} is not a number, but the column {name!r} is cut into bins. "
                f"Correct the value, or {gap}."
            )
        states = self.network.states(name)
        alike = [state for state in states if folded(state) == folded(text)]
        near = f"It could be any of {listing(alike)}." if len(alike) > 1 else suggestion(text, states)
        return DirinetError(
            f"{text!r:.100} at {place} is not a state of {name!r}. {near} "
            f"Correct the value, declare it as a state, or {gap}."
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
