"""Cases one by one, as the checks of fit need them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dirinet.core.data.case_inference import GapInference
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.model import Network
from dirinet.core.posterior.solution import Solution


def individuals(cases: Cases, most: int, rng: np.random.Generator) -> Cases:
    """At most `most` cases of weight 1, in random order. A fractional weight is rounded at random."""
    weights = cases.frequencies
    if weights.sum() > 1e15:
        chosen = rng.choice(len(cases), most, p=weights / weights.sum())
    else:
        ends = np.cumsum(np.floor(weights) + (rng.random(len(cases)) < weights % 1)).astype(np.int64)
        total = int(ends[-1]) if len(ends) else 0
        chosen = np.searchsorted(ends, rng.choice(total, min(most, total), replace=False), side="right")
    return replace(cases.take(chosen), weights=None)


def completed(
    network: Network, solution: Solution, cases: Cases, n: int, rng: np.random.Generator
) -> list[Cases]:
    """`n` copies with the gaps filled in from different posterior draws, or only `cases` if it has no gap."""
    if not (cases.codes == GAP).any():
        return [cases]
    draws = rng.integers(solution.n_draws, size=n)
    tables = [np.arange(table.cells.start, table.cells.stop) for table in solution.layout.tables]
    log_theta = np.concatenate([solution.log_theta(cells)[:, draws] for cells in tables])
    inference = GapInference(network, cases)
    return [inference.completed(draw, rng) for draw in log_theta.T]


def without_values(network: Network, cases: Cases, names: Sequence[str]) -> Cases:
    """The cases with these variables as gaps, except where an intervention set them."""
    hidden = np.isin(network.variables, names)[:, None] & (
        True if cases.intervened is None else ~cases.intervened
    )
    return replace(cases, codes=np.where(hidden, np.int16(GAP), cases.codes))


def not_intervened(cases: Cases) -> Cases:
    return cases if cases.intervened is None else cases.take(np.flatnonzero(~cases.intervened.any(axis=0)))
