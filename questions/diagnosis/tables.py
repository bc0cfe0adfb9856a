"""The tables that a case is judged by: a network's own, or a posterior over them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, chunks, log, log_sum_exp
from dirinet.core.errors import DirinetError, listing
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.progress import report_progress
from dirinet.engine.batch import LogTheta
from dirinet.engine.findings import Findings
from dirinet.engine.propagation import chances_of_reading
from dirinet.posterior.solution import Solution
from dirinet.questions.answers import SHARE_THAT_DECIDES, emptiness
from dirinet.questions.mixed.expectations import Expectations, simulation_note

type AtTheta = Callable[[Floats, LogTheta], Floats]
"""From θ[cells] of shape (cells, points) to (rows, points), of which row 0 is log P(findings)."""

_FEWER = "Name fewer variables, or fit with fewer draws."
FEW_EFFECTIVE_DRAWS = 100


class Spread(NamedTuple):
    """Summaries over draws, by row. The interval is equal-tailed."""

    mean: Floats
    sd: Floats
    lower: Floats
    upper: Floats

    @staticmethod
    def of(draws: Floats, tails: tuple[float, float]) -> "Spread":
        ordered = np.sort(draws, axis=1)  # sorting is vectorised, and selecting is not
        return Spread(draws.mean(axis=1), draws.std(axis=1), *np.quantile(ordered, tails, axis=1))


class Evaluated(NamedTuple):
    """A function of θ, at the points that a forecast averages over, and at the posterior's draws."""

    log_evidence: float
    """log E[P_θ(findings)]"""
    points: Floats
    """(rows, points) the terms of an exact expectation, or else the draws; those that allow the findings."""
    weights: Floats
    """(points,) given the findings, which are evidence about θ too. They sum to 1."""
    is_exact: bool
    draws: Floats | None
    """(rows, draws) with every draw; None for a plain network."""

    @property
    def defined(self) -> Floats | None:
        """The draws in which the findings are possible."""
        return None if self.draws is None else _possible(self.draws)

    def notes(self, findings: Findings) -> list[str]:
        """What a reader should know of the draws. It is an error if none of them allows the findings."""
        notes = []
        if self.draws is not None and (undefined := int(np.isneginf(self.draws[0]).sum())):
            if undefined == self.draws.shape[1]:
                raise DirinetError(
                    f"The evidence {findings} is possible only under candidates that none of the "
                    f"{undefined:,} draws chose, so it has no interval. Fit with more draws."
                )
            notes.append(
                f"The findings are impossible in {undefined:,} draws, which the summaries leave out."
            )
        if (
            self.draws is not None
            and not self.is_exact
            and (effective := 1 / (self.weights**2).sum()) < FEW_EFFECTIVE_DRAWS
        ):
            notes.append(
                f"The forecast is rough: given these findings, it rests on the equal of {effective:.0f} "
                "draws. Fit with more draws."
            )
        return notes


@dataclass(frozen=True)
class Tables:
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

    def terms(self, cells: Ints, variables: Iterable[int]) -> tuple[Floats, Floats] | None:
        """Weights (terms,) and θ[cells] (cells, terms) for such a question's exact forecast, if any."""
        if self.solution is None:
            return np.ones(1), self.mean[cells, None]
        return self.solution.term_means(cells, label_free=self.is_label_free(variables))

    def evaluate(
        self, function: AtTheta, cells: Ints, size: int, findings: Findings, asked: Sequence[int]
    ) -> Evaluated:
        """`function` of θ[cells], in chunks of points that need `size` numbers each."""
        terms = self.terms(cells, named := [*findings.variables, *asked])
        weights, means = terms or (np.ones(1), self.mean[cells, None])
        points = _in_chunks(function, means, cache(lambda: log(means)), size)
        if np.isneginf(points[0]).all():
            raise findings.impossible()
        if self.solution is None:
            return _weighted(points, weights, True, None)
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
        if terms is None:
            return _weighted(draws, np.full(source.n_draws, 1 / source.n_draws), False, draws)
        return _weighted(points, weights, True, draws)

    def estimates(self, expectations: Expectations) -> tuple[Evaluated, tuple[str, ...]]:
        """As `evaluate`, for targets that read nodes. With it comes a note on any Monte Carlo error."""
        findings = expectations.findings
        places = expectations.places
        named = [*findings.variables, *(v for target in expectations.targets for v in target.variables)]
        are_draws = self.solution is not None
        found = expectations.at(
            self.drawn_for(named).theta(places) if are_draws else self.mean[places, None], are_draws=are_draws
        )
        if np.isneginf(found.log_evidence).all():
            raise findings.impossible()
        rows = np.vstack([found.log_evidence, np.nan_to_num(found.values)])
        weights = np.full(self.n_points, 1 / self.n_points)
        is_exact = not are_draws and expectations.is_summed
        return _weighted(rows, weights, is_exact, rows if are_draws else None), simulation_note(
            found, expectations.targets, are_draws=are_draws
        )

    def resting_on_prior(self, findings: Findings, variables: Sequence[int]) -> list[str]:
        """A note on the tables that this case would mostly read in rows with no data."""
        if not (empty := self.without_data).any():
            return []
        chances = chances_of_reading(findings, variables, empty, self.mean)
        if not (
            names := [
                self.network.variables[v] for v, chance in chances.items() if chance > SHARE_THAT_DECIDES
            ]
        ):
            return []
        return [
            f"A case like this mostly falls in rows with no data in the table of {listing(names)}. What "
            "depends on those rows rests on the prior alone."
        ]


def _in_chunks(function: AtTheta, theta: Floats, log_theta: LogTheta, size: int) -> Floats:
    results = []
    for chosen in chunks(theta.shape[1], size):
        part = slice(chosen[0], chosen[-1] + 1)
        results.append(function(theta[:, part], lambda: log_theta()[:, part]))  # noqa: B023  (it is called at once)
        report_progress("Going through the draws", part.stop, theta.shape[1])
    return np.concatenate(results, axis=1)


def _weighted(points: Floats, weights: Floats, is_exact: bool, draws: Floats | None) -> Evaluated:
    joint = (points[0] + log(weights))[points[0] > -np.inf]
    total = float(log_sum_exp(points[0] + log(weights)))
    return Evaluated(total, _possible(points), np.exp(joint - total), is_exact, draws)


def _possible(values: Floats) -> Floats:
    possible = values[0] > -np.inf
    return values if possible.all() else values[:, possible]
