"""Arc probabilities from chains of graphs, and whether the chains can be trusted."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.learning.structure.scores import Graph, ParentSet

MOST_R_HAT = 1.05
MOST_ERROR = 0.02
MOST_UNEXPLORED = 0.05
_BATCHES = 50  # in each half of a chain


@dataclass(frozen=True, eq=False)
class ArcEstimates:
    """Each array is (variables, variables), from parent to child."""

    probability: Floats
    error: Floats
    """The Monte Carlo standard error."""
    r_hat: Floats
    """Split R-hat of the arc's presence; 1 where it never changes."""
    unexplored: float
    """For the worst variable, the share of draws in which sets with one more parent had not been scored."""

    @property
    def effective_size(self) -> Floats:
        """The number of independent draws that would give this error; NaN where an arc never changes."""
        variance = self.probability * (1 - self.probability)
        return np.divide(variance, self.error**2, out=np.full(variance.shape, np.nan), where=self.error > 0)

    @property
    def faults(self) -> list[str]:
        """Why the estimates cannot be trusted yet. Empty once they can."""
        checks = [
            ("the largest R-hat", self.r_hat.max(), MOST_R_HAT),
            ("the largest Monte Carlo error", self.error.max(), MOST_ERROR),
            ("the share of draws at the edge of the scored parent sets", self.unexplored, MOST_UNEXPLORED),
        ]
        return [f"{what} is {value:.3g}, above {most}" for what, value, most in checks if value > most]


def estimate_arcs(chains: Sequence[Sequence[Graph]], unexplored: float) -> ArcEstimates:
    """Summarise chains of equal length.

    The error is ArviZ's, from the autocorrelation of each arc's share in short batches of draws and the
    spread between chains. An arc is present or not, so its variance in a half chain follows from its mean.
    """
    from arviz_stats.base import array_stats

    n = len(chains[0][0])
    length = len(chains[0])
    probability = _arc_shares([graph for chain in chains for graph in chain], n)
    varies = (probability > 0) & (probability < 1)
    error = np.zeros((n, n))
    r_hat = np.ones((n, n))
    if varies.any():
        cuts = list(
            itertools.pairwise(np.linspace(0, length, 2 * min(_BATCHES, length // 2) + 1).astype(int))
        )
        shares = np.array([[_arc_shares(chain[a:b], n)[varies] for a, b in cuts] for chain in chains])
        error[varies] = array_stats.mcse(shares, chain_axis=0, draw_axis=1, method="mean")
        halves = shares.reshape(2 * len(chains), len(cuts) // 2, -1).mean(axis=1)
        within = (halves * (1 - halves)).mean(axis=0)
        between = halves.var(axis=0, ddof=1)
        r_hat[varies] = np.sqrt(
            1 + np.divide(between, within, out=np.full(len(within), np.inf), where=within > 0)
        )
    return ArcEstimates(probability, error, r_hat, unexplored)


def family_counts(graphs: Sequence[Graph]) -> dict[tuple[int, ParentSet], int]:
    """How often each variable has each set of parents."""
    return {
        (child, parents): count
        for child, column in enumerate(zip(*graphs, strict=True))
        for parents, count in Counter(column).items()
    }


def _arc_shares(graphs: Sequence[Graph], n: int) -> Floats:
    counts = np.zeros((n, n))
    for (child, parents), count in family_counts(graphs).items():
        for parent in parents:
            counts[parent, child] += count
    return counts / len(graphs)
