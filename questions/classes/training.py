"""A classifier's training data, which can grow by batches that bring new states, classes or columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import GAP, MOST_CASES_KEPT, Cases, concatenate
from dirinet.core.data.moments import Moments
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, natural_key
from dirinet.core.network.model import Network
from dirinet.core.states import found_states
from dirinet.engine.data.reduction import Reduction, complete_counts, reduce_cases
from dirinet.questions.classes.shapes import class_network, places_of_states, recoded


@dataclass(frozen=True, eq=False)
class Training:
    """The cases so far.

    Past `MOST_CASES_KEPT`, the labelled ones of a naive, categorical model become counts.
    """

    columns: Network
    """The variables, with their states and cut points. The class is `target`, if any case has a label."""
    target: str
    cases: Cases
    summary: DataSummary
    counts: Mapping[str, Floats] | None = None
    """By variable, the naive tables' counts of the cases that are no longer in `cases`."""

    def network(self, seconds: Mapping[str, str] | None = None, covariance: str = "diag") -> Network:
        states = self.columns.states(self.target)
        return class_network(self.columns, self.target, states, seconds, covariance=covariance)

    def cases_in(self, network: Network) -> Cases:
        """The cases in the codes of another network, which has all these variables and states."""
        return recoded(self.cases, self.columns, network)

    def reduction(self, network: Network) -> Reduction:
        reduced = reduce_cases(network, self.cases_in(network))
        return replace(reduced, counts=reduced.counts + self._counts_in(network), n_cases=self.summary.cases)

    def compacted(self) -> "Training":
        """The same for a naive model, in bounded memory apart from the unlabelled cases."""
        if (
            len(self.cases) <= MOST_CASES_KEPT
            or self.target not in self.columns.variables
            or self.columns.numeric
        ):
            return self
        network = self.network()
        cases = self.cases_in(network)
        unlabelled = np.flatnonzero(cases.codes[0] == GAP)
        labelled = cases.take(np.flatnonzero(cases.codes[0] != GAP)) if len(unlabelled) else cases
        # Not by `reduce_cases`, which fills the gaps of a variable that has shown only one state so far.
        counts = complete_counts(network, labelled)[0] + self._counts_in(network)
        kept = _numbered(cases.take(unlabelled))
        return Training(network, self.target, kept, self.summary, network._layout.split(counts))

    def joined(self, other: "Training", order: list[str]) -> "Training":
        """These cases and those of a new batch, with the variables that either has in this `order`."""
        first = self.columns.declared_states
        second = other.columns.declared_states
        states = {
            name: _all_states(first.get(name, ()), second.get(name, ()))
            for name in order
            if name in first or name in second
        }
        bins = {**other.columns.bins, **self.columns.bins}
        numeric = {*self.columns.numeric, *other.columns.numeric}
        if changed := numeric & states.keys():
            raise DirinetError(
                f"{listing(sorted(changed))} must be in `numeric` for every batch, or for none."
            )
        names = [name for name in order if name in states or name in numeric]
        columns = Network(
            dict.fromkeys(names, ()), states, bins=bins, numeric=numeric, reading=self.columns.reading
        )
        cases = _numbered(concatenate([self.cases_in(columns), other.cases_in(columns)]))
        if cases.numbers is not None:  # the priors follow the scales, as they would in one fit to all
            lines = zip(columns.numeric, cases.numbers, strict=True)
            columns = columns.replace(
                scales={name: Moments.of(line, cases.frequencies).scale(name) for name, line in lines}
            )
        both = Training(columns, self.target, cases, self.summary + other.summary)
        if self.counts is None:
            return both
        network = both.network()
        return replace(both, counts=network._layout.split(self._counts_in(network)))

    def _counts_in(self, network: Network) -> Floats:
        flat = np.zeros(network._layout.n_cells)
        for name, counts in (self.counts or {}).items():
            table = network._layout.tables[network._position(name)]
            places = [places_of_states(self.columns, network, axis.name) for axis in table.axes]
            flat[table.cells].reshape(table.shape)[np.ix_(*places)] = counts
        return flat


def _all_states(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    """Both lists in natural order, unless the first has an order of its own: then new states go last."""
    if len({state.casefold() for state in second}) < len(second):
        new = tuple(state for state in second if state not in first)
    else:
        new = tuple(state for state in second if find(state, first) is None)
    if not (first and new):
        return first or second
    if first != tuple(sorted(first, key=natural_key)):
        return first + new
    return found_states(first + new)


def _numbered(cases: Cases) -> Cases:
    """The cases without the closure that says where they came from, which could not be pickled."""
    return Cases(cases.codes, cases.weights, numbers=cases.numbers)
