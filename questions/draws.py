"""`Draws`: the values of θ that an answer is averaged over. A plain network is one draw.

Findings are evidence about θ too, so a forecast weighs each draw by their probability under it:

    E[f | findings] = E[f(θ) · P_θ(findings)] / E[P_θ(findings)]

An interval describes f(θ) itself, so there the draws count equally. Draws lie along an array's last axis.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, log, log_sum_exp
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.progress import report_progress
from dirinet.engine.batch import LogTheta
from dirinet.engine.findings import Findings
from dirinet.posterior.solution import Solution, Terms

type AtTheta = Callable[[Floats, LogTheta], Floats]
"""From θ[cells] of shape (cells, points) to (1 + rows, points): log P(findings), and then the values."""

FEW_EFFECTIVE_DRAWS = 100
_FEWER = "Name fewer variables, or fit with fewer draws."


def shares_of(log_weights: Floats) -> Floats:
    """The weights, scaled to sum to 1. NaN if they are all 0."""
    with np.errstate(invalid="ignore"):
        return np.exp(log_weights - log_sum_exp(log_weights, axis=-1)[..., None])


def weighted_mean(values: Floats, shares: Floats) -> Floats:
    """A draw with no weight has no say, whatever its value."""
    return (np.where(shares > 0, values, 0.0) * shares).sum(axis=-1) / shares.sum(axis=-1)


def effective_size(shares: Floats) -> Floats:
    """The number of equal draws that would give a mean as precise."""
    return 1 / np.square(shares).sum(axis=-1)


def interval_of(draws: Floats, tails: tuple[float, float]) -> Floats:
    """(2, ...) the quantiles of the draws that are defined."""
    ordered = np.sort(draws)  # sorting is vectorised, and selecting is not
    quantile = np.nanquantile if np.isnan(ordered[..., -1]).any() else np.quantile
    return quantile(ordered, tails, axis=-1, overwrite_input=True)


class Spread(NamedTuple):
    """Summaries of the draws that are defined. The interval is equal-tailed."""

    mean: Floats
    sd: Floats
    lower: Floats
    upper: Floats

    @staticmethod
    def of(draws: Floats, tails: tuple[float, float]) -> "Spread":
        mean, sd = (np.nanmean, np.nanstd) if np.isnan(draws).any() else (np.mean, np.std)
        return Spread(mean(draws, axis=-1), sd(draws, axis=-1), *interval_of(draws, tails))


class Average(NamedTuple):
    """Some functions of θ given the findings, with a row for each."""

    predictive: Floats
    """(rows,) their forecasts."""
    log_evidence: float
    """log E[P_θ(findings)]"""
    is_exact: bool
    """Whether those two are free of Monte Carlo error."""
    draws: Floats | None = None
    """(rows, draws), also those that rule the findings out. None for a plain network."""
    log_evidence_draws: Floats | None = None
    notes: tuple[str, ...] = ()
    is_from_terms: bool = False
    """Whether the forecasts owe nothing to the draws."""

    @staticmethod
    def of(points: Floats, weights: Floats | None, draws: Floats | None, *, is_exact: bool) -> "Average":
        """The forecast is over `points`, whose `weights` are equal if None. The rows are as in `AtTheta`."""
        log_weights = points[0] + log(1 / points.shape[1] if weights is None else weights)
        predictive = weighted_mean(points[1:], shares_of(log_weights))
        found = Average(
            predictive, float(log_sum_exp(log_weights)), is_exact, is_from_terms=weights is not None
        )
        return found if draws is None else found._replace(draws=draws[1:], log_evidence_draws=draws[0])

    @property
    def defined(self) -> Floats | None:
        """The draws in which the findings are possible."""
        if self.draws is None or self.log_evidence_draws is None:
            return None
        return self.draws.compress(self.log_evidence_draws > -np.inf, axis=1)

    def n_undefined(self, findings: Findings) -> int:
        """How many draws rule the findings out. It is an error if all do."""
        if self.log_evidence_draws is None:
            return 0
        if (undefined := np.isneginf(self.log_evidence_draws)).all():
            raise DirinetError(
                f"The evidence {findings} is possible only under candidates that none of the "
                f"{len(undefined):,} draws chose, so it has no interval. Fit with more draws."
            )
        return int(undefined.sum())

    def all_notes(self, findings: Findings) -> tuple[str, ...]:
        """The `notes`, after what a reader should know of the draws."""
        notes = []
        if undefined := self.n_undefined(findings):
            notes.append(
                f"The findings are impossible in {undefined:,} draws, which the summaries leave out."
            )
        if self.log_evidence_draws is not None and not self.is_from_terms:
            size = effective_size(shares_of(self.log_evidence_draws))
            if size < FEW_EFFECTIVE_DRAWS:
                notes.append(
                    f"The forecast is rough: given these findings, it rests on the equal of {size:.0f} "
                    "draws. Fit with more draws."
                )
        return (*notes, *self.notes)


@dataclass(frozen=True)
class Draws:
    network: Network
    solution: Solution | None = None
    """None for a network's own tables."""

    @property
    def mean(self) -> Floats:
        """The cells, and then the parameters of any nodes."""
        if self.solution is not None:
            return self.solution.mean_theta
        network = self.network
        return network._layout.theta_of(network._point) if network.nodes else network._theta

    @property
    def n_points(self) -> int:
        return 1 if self.solution is None else self.solution.n_draws

    @property
    def without_data(self) -> Bools:
        """(cells,) those in rows that have next to no data."""
        if self.solution is None:
            return np.zeros(len(self.mean), bool)
        return emptiness(self.solution.problem.prior, self.solution.counts) > 0.5

    def is_label_free(self, variables: Iterable[int]) -> bool:
        """Whether none of these variables is hidden, so that no labelling of states can matter."""
        hidden = () if self.solution is None else self.solution.problem.hidden
        return not any(self.network.variables[v] in hidden for v in variables)

    def drawn_for(self, variables: Iterable[int]) -> Solution:
        """The posterior whose draws answer a question that names these variables."""
        assert self.solution is not None
        return self.solution.drawn_for(self.network.variables[v] for v in variables)

    def terms(self, cells: Ints, variables: Iterable[int]) -> Terms | None:
        """Those of θ[cells] that give such a question's forecast, if it needs no draws."""
        if self.solution is None:
            return Terms(np.ones(1), self.mean[cells, None])
        return self.solution.term_means(cells, label_free=self.is_label_free(variables))

    def average(
        self, function: AtTheta, cells: Ints, size: int, findings: Findings, asked: Sequence[int]
    ) -> Average:
        """Of a `function` that is linear in each row, and needs `size` numbers for each point."""
        named = [*findings.variables, *asked]
        terms = self.terms(cells, named)
        weights, means, is_exact = terms or (None, self.mean[cells, None], False)
        points = _in_chunks(function, means, cache(lambda: log(means)), size)
        if np.isneginf(points[0]).all():
            raise findings.impossible()
        if self.solution is None:
            return Average.of(points, None, None, is_exact=True)
        source = self.drawn_for(named)
        enforce(
            "memory_bytes", 24 * len(points) * source.n_draws, "Holding the results of every draw", _FEWER
        )
        draws = np.hstack(
            [
                _in_chunks(
                    function, source.theta(cells, run), cache(partial(source.log_theta, cells, run)), size
                )
                for run in source.runs(len(cells))
            ]
        )
        return Average.of(points if terms else draws, weights, draws, is_exact=is_exact)


def emptiness(prior: RowDistributions, counts: Floats) -> Floats:
    """(cells,) how far each cell's row is without data: 1 up to half a case, falling to 0 at one case.

    A case with a gap leaves a sliver of itself in every row that it might have used, and teaches them little.
    """
    empty = np.clip(2 - 2 * prior.totals(counts), 0, 1)
    return np.where((empty > 1e-9) & prior.free[prior.row_of_cell], empty, 0.0)


def _in_chunks(function: AtTheta, theta: Floats, log_theta: LogTheta, size: int) -> Floats:
    results = []
    for chosen in chunks(theta.shape[1], size):
        part = slice(chosen[0], chosen[-1] + 1)
        results.append(function(theta[:, part], lambda: log_theta()[:, part]))  # noqa: B023  (it is called at once)
        report_progress("Going through the draws", part.stop, theta.shape[1])
    return np.concatenate(results, axis=1)
