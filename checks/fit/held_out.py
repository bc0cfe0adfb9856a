"""Predicting each observed value of a case from its other values, with tables that have not seen the case."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dirinet.analytic import rows as closed_forms
from dirinet.analytic.pooled import with_pools_held
from dirinet.core.arrays import Bools, Floats, Ints, chunks, counting, spans
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.progress import report_progress
from dirinet.engine.data.case_inference import GapInference
from dirinet.engine.data.reduction import reduce_cases
from dirinet.posterior.solution import Solution

FOLDS = 5


class Predictions(NamedTuple):
    """One entry for each state of each predicted value."""

    cases: Ints
    variables: Ints
    states: Ints
    probabilities: Floats
    happened: Bools


def predictions(network: Network, cases: Cases, theta: Floats, filled: Cases | None = None) -> Predictions:
    """P(state | the case's other values, θ), for each category that was observed and not set.

    `theta` is the cells, and then the nodes' parameters. The other values are the observed ones, or those of
    `filled`: the same cases with some gaps filled in.
    """
    known = cases.is_observed & (network._graph.n_states > 0)[:, None]
    point = network._layout.point_of(theta)
    variables, owners = np.nonzero(known)
    sizes = network._graph.n_states[variables]
    probabilities = [np.zeros(0)]
    for chosen in chunks(len(owners), 5 * len(known)):
        masked = variables[chosen]
        copies = (cases if filled is None else filled).take(owners[chosen])
        copies.codes[masked, np.arange(len(masked))] = GAP
        inference = GapInference(network, copies)
        gaps = np.flatnonzero(inference.variables == masked[inference.cases])
        in_order = gaps[np.argsort(inference.cases[gaps])]
        probabilities.append(inference.probabilities(point)[spans(inference.starts, in_order)])
    value = np.repeat(np.arange(len(sizes)), sizes)
    states = counting(sizes)
    happened = states == cases.codes[variables, owners][value]
    return Predictions(owners[value], variables[value], states, np.concatenate(probabilities), happened)


class LeavingOut:
    """The posterior mean as it would be without some of the cases that were fitted.

    Their counts are taken away. That is exact for complete data and independent rows. Otherwise it is an
    approximation: gaps are shared out, and a pool's parameters set, as they are with all the data. Nodes
    stay as they are.
    """

    def __init__(self, network: Network, solution: Solution) -> None:
        self.network = network
        self.solution = solution
        self.is_exact = not solution.blocks and not network.nodes

    def mean_without(self, cases: Cases) -> Floats:
        theirs = reduce_cases(self.network, cases).expected_counts(self.solution.mean_point)[1]
        rest = self.solution.counts - theirs
        rest[rest <= 1e-9 * theirs] = 0.0  # what is left by rounding
        cells = closed_forms.bayesian_estimate(closed_forms.posterior(self._prior, rest))
        return np.append(cells, self.solution.mean_point[len(cells) :])

    @cached_property
    def _prior(self) -> RowDistributions:
        return with_pools_held(self.solution.problem.prior, self.solution.counts)[0]


NO_PREDICTIONS = Predictions._make([*np.zeros((3, 0), int), np.zeros(0), np.zeros(0, bool)])


def cross_validated(leaving_out: LeavingOut, cases: Cases, filled: Cases | None = None) -> Predictions:
    """Predictions for fitted cases in random order: each fold by the tables that are left without it."""
    parts = []
    for fold in range(min(FOLDS, len(cases))):
        chosen = np.arange(fold, len(cases), FOLDS)
        held = cases.take(chosen)
        theta = leaving_out.mean_without(held)
        found = predictions(leaving_out.network, held, theta, None if filled is None else filled.take(chosen))
        parts.append(found._replace(cases=chosen[found.cases]))
        report_progress("Predicting held-out cases", fold + 1, FOLDS)
    return Predictions(*map(np.concatenate, zip(*parts, strict=True)))
