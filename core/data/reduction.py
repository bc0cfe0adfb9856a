"""Data reduced to what the likelihood needs: counts of complete families, and distinct pieces.

log P(D | θ) = Σ counts · log θ + Σ weight · log P(piece | θ). Reductions of two batches add.
"""

from dataclasses import dataclass, replace

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, weighted_log
from dirinet.core.data.case_kernels import count_families, cut_pieces
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.network_pieces import NetworkPieces, varying_families
from dirinet.core.data.pieces import Pieces
from dirinet.core.engine.sweep import EXPECTED
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network


@dataclass(frozen=True, eq=False)
class Reduction:
    counts: Floats
    """(cells,) N(x,u) over the families that are fully observed."""
    pieces: Pieces
    n_cases: float

    def __add__(self, other: "Reduction") -> "Reduction":
        return Reduction(self.counts + other.counts, self.pieces + other.pieces, self.n_cases + other.n_cases)

    def is_same_as(self, other: "Reduction") -> bool:
        """Whether two reductions, in one layout, have the same counts and pieces."""
        both = self.pieces + other.pieces
        return (
            np.allclose(self.counts, other.counts, rtol=1e-12, atol=0)
            and len(both) == len(self.pieces) == len(other.pieces)
            and np.allclose(both.weights, 2 * self.pieces.weights, rtol=1e-12, atol=0)
        )

    def scaled(self, factor: float) -> "Reduction":
        """As if every case had `factor` times its weight."""
        pieces = replace(self.pieces, weights=self.pieces.weights * factor)
        return Reduction(
            self.counts * factor, pieces.take(np.flatnonzero(pieces.weights)), self.n_cases * factor
        )

    def expected_counts(self, log_theta: Floats) -> tuple[float, Floats]:
        """log P(D | θ), and the counts with each gap shared among its states by their probabilities.

        The expected counts are also the gradient of the log-likelihood in log θ.
        """
        return self._completed(log_theta, EXPECTED)

    def sampled_counts(self, log_theta: Floats, rng: np.random.Generator) -> tuple[float, Floats]:
        """log P(D | θ), and the counts with the gaps drawn given θ. Pieces must have whole weights."""
        return self._completed(log_theta, int(rng.integers(2**32)))

    def log_likelihoods(self, log_theta: Floats) -> Floats:
        """(draws,) log P(D | θ) for `log_theta` of shape (cells, draws)."""
        total = weighted_log(self.counts, log_theta)
        if len(self.pieces):
            for draws in chunks(len(total), len(self.pieces)):
                total[draws] += weighted_log(
                    self.pieces.weights, self.pieces.log_likelihoods(log_theta[:, draws])
                )
        return total

    def _completed(self, log_theta: Floats, seed: int) -> tuple[float, Floats]:
        seen = np.flatnonzero(self.counts)
        complete = float(self.counts[seen] @ log_theta[seen])
        if not len(self.pieces):
            return complete, self.counts
        kernel, program, weights = self.pieces.compiled
        rest, counts = kernel(np.require(log_theta, float, ["C", "W"]), program, weights, seed)
        return complete + rest, self.counts + counts


def reduce_cases(network: Network, cases: Cases, *, keep_barren: bool = False) -> Reduction:
    """Reduce one batch. `keep_barren` keeps the gaps that have no observed descendant, as textbook EM does.

    Leaving them out changes neither the likelihood nor its optima, but makes pieces smaller and EM quicker.
    """
    weights = np.zeros(0) if cases.weights is None else np.require(cases.weights, float, ["C", "W"])
    counts, incomplete = count_families(_codes(cases), weights, _marks(cases), varying_families(network))
    chosen = np.flatnonzero(incomplete if cases.weights is None else incomplete & (weights > 0))
    pieces = NetworkPieces(np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0), network)
    for some in chunks(len(chosen), len(network.variables)):
        pieces += pieces_of(network, cases, chosen[some], keep_barren)[0]
    return Reduction(counts, pieces, float(len(cases) if cases.weights is None else weights.sum()))


def pieces_of(network: Network, cases: Cases, chosen: Ints, keep_barren: bool) -> tuple[NetworkPieces, Ints]:
    """The pieces of the chosen cases, not merged, and the case that each is from."""
    marks = _marks(cases)
    if marks.size and (unknown := marks[:, chosen] & (cases.codes[:, chosen] == GAP)).any():
        variable, case = np.argwhere(unknown)[0]
        raise DirinetError(
            f"In {cases.describe(int(chosen[case]))}, {network.variables[variable]!r} is marked as set by "
            "intervention, but its value is missing. Give the value that it was set to."
        )
    starts, tokens, case_of = cut_pieces(_codes(cases), marks, varying_families(network), chosen, keep_barren)
    weights = np.ones(len(case_of)) if cases.weights is None else cases.weights[case_of]
    return NetworkPieces(starts, tokens, weights, network), case_of


def _codes(cases: Cases) -> Ints:
    return np.require(cases.codes, np.int16, ["C", "W"])


def _marks(cases: Cases) -> Bools:
    return (
        np.zeros((0, 0), bool) if cases.intervened is None else np.require(cases.intervened, bool, ["C", "W"])
    )
