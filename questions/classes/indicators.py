"""One-hot columns, which a class model would count as independent evidence."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find
from dirinet.core.network.model import Network

_FEWEST_ROWS = 20
_FEWEST_CLASHES = 10
_ROWS_JUDGED = 5000


def refuse_indicators(network: Network, cases: Cases, items: Iterable[str], named: Iterable[str]) -> None:
    """An error if neighbouring `items` encode one variable, unless they were `named` as categories."""
    named = list(named)

    def is_binary(name: str) -> bool:
        return (
            network.declared_states.get(name) in (("0", "1"), ("False", "True")) and find(name, named) is None
        )

    for names in (list(run) for are_binary, run in groupby(items, is_binary) if are_binary):
        codes = cases.codes[list(map(network._position, names)), :_ROWS_JUDGED]
        for group in _encodings(names, np.where(codes == GAP, np.nan, codes)):
            raise DirinetError(
                f"No case has more than one of the columns {listing(group, 4)} set, so they encode one "
                "variable, whose evidence would be counted several times. Give it as one column of labels, "
                "without one-hot encoding. If they are separate items, name them in `categorical` "
                "(--categorical)."
            )


def _encodings(names: list[str], ones: Floats) -> Iterator[list[str]]:
    """Runs of which each case has exactly one set; and those like "a_x", "a_y", which may lack a state."""
    first = 0
    for stop in range(1, len(names) + 1):
        while ((total := ones[first:stop].sum(axis=0)) > 1).any():
            first += 1
        if stop - first > 1 and (total == 1).sum() >= _FEWEST_ROWS and not (total == 0).any():
            yield names[first:stop]
    for stem, places in groupby(range(len(names)), lambda at: names[at].rpartition("_")[0]):
        own = np.nan_to_num(ones[chosen := list(places)])
        counts = own.sum(axis=1)
        clashes_by_chance = (counts.sum() ** 2 - counts @ counts) / (2 * own.shape[1])
        if stem and clashes_by_chance >= _FEWEST_CLASHES and own.sum(axis=0).max() == 1:
            yield [names[at] for at in chosen]
