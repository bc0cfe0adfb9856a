"""One-hot columns, which a class model would count as independent evidence."""

from collections.abc import Iterable

import numpy as np

from dirinet.core.data.cases import GAP, Cases
from dirinet.core.errors import listing, notify
from dirinet.core.network.model import Network

_FEWEST_ROWS = 20
_ROWS_JUDGED = 5000


def notice_of_indicators(network: Network, cases: Cases, items: Iterable[str]) -> None:
    """For models that take the `items` as independent in each class: neighbouring one-hot columns are not."""
    codes = cases.codes[:, :_ROWS_JUDGED]
    run = list[str]()
    ones = list[np.ndarray]()
    for name in items:
        if network.declared_states.get(name) not in (("0", "1"), ("False", "True")):
            run = []
            ones = []
            continue
        line = codes[network._position(name)]
        run = [*run, name]
        ones = [*ones, np.where(line == GAP, np.nan, line)]
        while np.any(sum(ones) > 1):
            run = run[1:]
            ones = ones[1:]
        total = np.sum(ones, axis=0)
        if len(run) > 1 and (total == 1).sum() >= _FEWEST_ROWS and not (total == 0).any():
            notify(
                f"Exactly one of the columns {listing(run, 4)} is set in each case, so they cannot be "
                "independent within a class. If they encode one variable, give it as one column of labels."
            )
            return
