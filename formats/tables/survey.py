"""What the data must show before it can be encoded: undeclared states, and cuts at quantiles."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.moments import Moments
from dirinet.core.errors import DirinetError, listing, notify
from dirinet.core.labels import natural_key
from dirinet.core.limits import current_limits, enforce
from dirinet.core.network.checks import checked_states
from dirinet.core.network.model import Network
from dirinet.core.network.ties import pooled_labels
from dirinet.core.states import States, found_states
from dirinet.core.text import printable
from dirinet.formats.tables.batches import Batch, Column
from dirinet.formats.tables.bins import bin_names, quantile_cuts
from dirinet.formats.tables.gaps import UNCLEAR_GAPS
from dirinet.formats.tables.kinds import refuse_undeclared_numbers
from dirinet.formats.tables.numerals import is_number, numbers_in, with_point
from dirinet.formats.tables.side_columns import weights_in
from dirinet.formats.tables.spellings import likeness, merged
from dirinet.formats.tables.task import Task


class NoValuesError(DirinetError):
    """A column whose states are not declared holds nothing but gaps."""


@dataclass
class Seen:
    """The labels of one variable."""

    gaps_among_numbers: frozenset[str]
    places: dict[str, str] = field(default_factory=dict)
    """Where each was first seen."""
    orders: dict[tuple[str, ...], bool] = field(default_factory=dict)
    """The lists of categories that columns declared, and whether each is an order."""
    counts: Counter[str] = field(default_factory=Counter)
    """Of the batches that bring a new label, and of all once two labels look alike."""
    decimal_commas: bool = False

    @property
    def labels(self) -> set[str]:
        labels = set(self.places)
        numbers = labels - self.gaps_among_numbers
        if self.orders or not numbers or not all(map(is_number, numbers)):
            return labels
        return set(map(with_point, numbers)) if self.decimal_commas else numbers

    def merge(self, other: "Seen") -> None:
        self.places = self.places | other.places | self.places
        self.orders |= other.orders
        self.counts += other.counts
        self.decimal_commas |= other.decimal_commas


class Survey:
    """Surveys of the parts of a table add up to the survey of the whole."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.seen = {name: Seen(task.options.gap_labels(["0"])) for name in task.open_states}
        self.numbers: dict[str, list[tuple[Floats, Floats]]] = {name: [] for name in task.open_cuts}
        self.moments = dict.fromkeys(task.open_scales, Moments())

    def add(self, batch: Batch) -> None:
        for name in self.seen:
            if name in batch.columns:
                self._add_labels(name, batch.columns[name], batch)
        weights = weights_in(batch, self.task.options) if self.numbers or self.moments else None
        for name in self.moments.keys() & batch.columns.keys():
            values = numbers_in(batch.columns[name], name, batch.place, self.task.gap_labels(name))
            self.moments[name] = self.moments[name].merged(
                Moments.of(values, batch.columns[name].totals(weights))
            )
        for name in self.numbers.keys() & batch.columns.keys():
            column = batch.columns[name]
            values = numbers_in(column, name, batch.place, self.task.gap_labels(name))
            totals = column.totals(weights)
            counts = np.isfinite(values) & (totals > 0)
            self._add_numbers(name, [(values[counts], totals[counts].astype(float))])

    def __add__(self, other: "Survey") -> "Survey":
        both = Survey(self.task)
        for survey in (self, other):
            for name, seen in survey.seen.items():
                both.seen[name].merge(seen)
                both._limit(name, len(both.seen[name].places), list(both.seen[name].places))
            for name, parts in survey.numbers.items():
                both._add_numbers(name, parts)
            both.moments = {name: own.merged(survey.moments[name]) for name, own in both.moments.items()}
        return both

    def _add_labels(self, name: str, column: Column, batch: Batch) -> None:
        seen = self.seen[name]
        gaps = self.task.gap_labels(name)
        seen.decimal_commas |= column.marks == ","
        if len(column.values) > 10_000:  # refuse an ID column before spelling out all its labels
            present = np.arange(len(column.values)) if column.categorical else np.flatnonzero(column.totals())
            some = Column([column.values[i] for i in present[:10_000]], present[:0]).labels
            self._limit(name, len(set(some) - gaps), some)
        labels = column.labels
        known = len(seen.places)
        if column.categorical:
            gaps = self.task.options.gaps_among(labels)
            order = tuple(dict.fromkeys(text for text in labels if text not in gaps))
            seen.orders[order] = column.is_ordered
            seen.places |= {text: "its categories" for text in order if text not in seen.places}
        elif new := [i for i, text in enumerate(labels) if text not in gaps and text not in seen.places]:
            first = np.full(len(labels) + 1, -1)
            first[column.index[::-1]] = np.arange(len(batch))[::-1]
            for i in sorted((i for i in new if first[i] >= 0), key=first.__getitem__):
                seen.places.setdefault(labels[i], batch.place(int(first[i])))
        if len(seen.places) > min(known, len(set(map(likeness, seen.places)))):
            seen.counts += column.tallies()
        self._limit(name, len(seen.places), list(seen.places))

    def _limit(self, name: str, count: int, labels: list[str]) -> None:
        if count <= current_limits().column_states or name in self.task.network.groups:
            return
        refuse_undeclared_numbers(self.task, {name: set(labels) - self.seen[name].gaps_among_numbers})
        remedy = "If it is an ID or free text, leave it out; if not, declare its states."
        enforce(
            "column_states",
            count,
            f"The column {name!r} ({listing(labels[:3])}, ...), as far as it was read,",
            remedy,
        )

    def _add_numbers(self, name: str, parts: list[tuple[Floats, Floats]]) -> None:
        """Merge equal values whenever the new parts outweigh the first, so that sorting stays n log n."""
        held = self.numbers[name]
        held += parts
        size = sum(len(values) for values, _ in held)
        if held and size > 2 * len(held[0][0]):
            what = f"Finding the quantiles of {name!r}"
            enforce("memory_bytes", 64 * size, what, "Give its cut points, or round its values.")
            held[:] = [_pooled(held)]

    def network(self) -> Network:
        """The model with every variable's states and cuts."""
        network = self.task.network
        states: dict[str, Any] = dict(network.declared_states)
        bins = dict(network.bins) | {name: self._cuts(name) for name in self.numbers}
        for name, cuts in bins.items():
            assert isinstance(cuts, tuple)
            states.setdefault(name, bin_names(cuts))
        refuse_undeclared_numbers(
            self.task, {name: seen.labels for name, seen in self.seen.items() if not seen.orders}
        )
        found = self._found_states()
        states |= {
            name: found[name]
            for name, seen in self.seen.items()
            if any(filter(None, seen.orders)) and any(seen.orders.values())
        }
        states |= _in_shared_orders(found, states)
        pooled: dict[str, list[Moments]] = {}
        for name, own in self.moments.items():
            pooled.setdefault(network._alike[name], []).append(own)
        scales = dict(network.scales) | {
            name: reduce(Moments.merged, pooled[network._alike[name]]).scale(name) for name in self.moments
        }
        if empty := [name for name in self.seen if not states[name]]:
            if not self.task.from_header or len(empty) == len(network.variables):
                raise NoValuesError(
                    f"The data has no value of {listing(empty)}, so its states are not known. Declare them "
                    f"in the model, as in states={{{empty[0]!r}: ['yes', 'no']}}, or give data that has some."
                )
            notify(f"The column {listing(empty)} holds nothing but gaps, and is left out.")
            kept = [name for name in network.variables if name not in empty]
            states = {name: states[name] for name in kept if name in states}
            network = Network(dict.fromkeys(kept, ()), numeric=network.numeric, reading=network.reading)
        if (states, bins, scales) == (network.declared_states, network.bins, network.scales):
            return network
        return network.replace(states=states, bins=bins, scales=scales)

    def _cuts(self, name: str) -> tuple[float, ...]:
        groups = self.task.open_cuts[name]
        cuts = quantile_cuts(*_pooled(self.numbers[name]), groups)
        if not cuts:
            raise DirinetError(
                f"{name!r} cannot be cut at quantiles, since the data has fewer than two different numbers "
                "in it. Give its cut points, or do not cut it."
            )
        if len(cuts) + 1 < groups:
            fewer = f"Equal values leave {name!r} with {len(cuts) + 1} quantile groups and not {groups}"
            if name in self.task.network.declared_states:
                raise DirinetError(f"{fewer}, one for each of its states. Give its cut points.")
            notify(f"{fewer}: {listing(bin_names(cuts))}.")
        return cuts

    def _found_states(self) -> dict[str, States]:
        """Variables that are tied pool what was seen."""
        alike = defaultdict(list)
        for name in self.seen:
            alike[self.task.network._alike[name]].append(name)
        found: dict[str, States] = {}
        for first, names in alike.items():
            if len(names) > 1:
                pooled_labels({name: set(map(likeness, self.seen[name].labels)) for name in names})
            seen = Seen(self.seen[names[0]].gaps_among_numbers)
            for name in names:
                seen.merge(self.seen[name])
            found |= dict.fromkeys(names, self._states(first, seen))
        return found

    def _states(self, name: str, seen: Seen) -> States:
        options = self.task.options
        labels = seen.labels
        declared = next((order for order in seen.orders if len(order) == len(labels)), None)
        states = declared or tuple(sorted(labels, key=natural_key))
        if steering := [text for text in (name, *states) if printable(text) != text]:
            raise DirinetError(
                f"{steering[0]!r:.100} in the column {name!r} holds a control character, which could steer a "
                f"terminal. Remove it from the data ({seen.places.get(steering[0], 'its header')})."
            )
        if options.letter_case == "merge" or not (declared or options.letter_case):
            states = merged(name, states, seen.counts, seen.places, is_asked=bool(options.letter_case))
        if declared is None:
            unclear = [text for text in states if text in UNCLEAR_GAPS and not options.is_value(text)]
            if unclear and not self.task.are_symbols:
                raise DirinetError(
                    f"{unclear[0]!r} in the column {name!r} ({seen.places[unclear[0]]}) may be a gap or "
                    "a state. List it in `missing=` (--missing) or in `not_missing=` (--not-missing)."
                )
        elif kept := [text for text in states if text in options.gap_labels()]:
            notify(
                f"{listing(kept)} is a category of {name!r}, and so a state. If it means a gap, list it in "
                "`missing=` (--missing)."
            )
        return States(states) if declared and seen.orders[declared] else found_states(states, states)


def _in_shared_orders(found: dict[str, States], declared: dict[str, Any]) -> dict[str, States]:
    """Variables with the same labels take the same order: a `declared` one, or else the first found."""
    orders: dict[frozenset[str], set[States]] = defaultdict(set)
    for own in map(checked_states, declared, declared.values()):
        if own.is_ordered:
            orders[frozenset(own)].add(own)
    shared = {labels: States(given.pop()) for labels, given in orders.items() if len(given) == 1}
    return {
        name: shared.setdefault(frozenset(own), own) for name, own in found.items() if name not in declared
    }


def _pooled(parts: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """The distinct values in increasing order, and the total weight of each."""
    values, index = np.unique(np.concatenate([[], *(values for values, _ in parts)]), return_inverse=True)
    return values, np.bincount(index, np.concatenate([[], *(weights for _, weights in parts)]), len(values))
