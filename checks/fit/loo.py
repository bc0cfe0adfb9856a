"""Leave-one-out prediction from posterior draws, by ArviZ's Pareto-smoothed importance sampling.

Weights are frequencies. One case of a row is left out at a time, so the smoothing sees the likelihood of a
single case, and the pointwise results are weighted afterwards. Over time, what is left out is a whole
sequence; and where cases come in groups, a whole group.
"""

import math
from dataclasses import dataclass

import numpy as np

from dirinet.analytic.leave_one_out import exact_leave_one_out
from dirinet.core.arrays import Floats, chunks, evenly, log_sum_exp
from dirinet.core.data.cases import Cases
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.progress import report_progress
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.posterior.fitted import Fitted
from dirinet.questions.whole_groups import group_likelihoods

_DRAWS_FOR_GROUPS = 1000


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    pointwise: Floats
    """log P(case | the others) for each row of cases, or each sequence."""
    weights: Floats
    unreliable: float = 0.0
    """The weight of the cases whose Pareto k is too high for the number of draws."""

    @property
    def total(self) -> float:
        return float(self.weights @ self.pointwise)

    @property
    def error(self) -> float:
        """The standard error of the total over samples of cases: √(N · variance)."""
        n = self.weights.sum()
        return math.sqrt(self.weights @ (self.pointwise - self.total / n) ** 2) if n else 0.0

    def __sub__(self, other: "LeaveOneOut") -> "LeaveOneOut":
        """The differences case by case, whose error is much less than either total's."""
        return LeaveOneOut(self.pointwise - other.pointwise, self.weights)


def leave_one_out(fitted: Fitted, cases: Cases) -> tuple[LeaveOneOut, str]:
    """Of the fitted `cases`, in closed form where there is one, and the method's name."""
    model = fitted.model
    problem = fitted.problem
    filled = np.flatnonzero(np.diff(cases.bounds))
    cases = cases.select(filled[cases.frequencies[cases.bounds[filled]] > 0])
    if (
        isinstance(model, Network) and not (cases.frequencies % 1).any()
    ):  # merging fractions would change a case
        cases = cases.distinct()[0]
    exact = "closed form" if fitted.summary.is_survey else "exact"
    if not (len(problem.data.pieces) or problem.prior.pools or model.nodes):
        sharpened = model._sharpened(cases, problem.prior.possible)
        pointwise = exact_leave_one_out(model, problem.prior, problem.data.counts, sharpened)
        return LeaveOneOut(pointwise, cases.frequencies[cases.bounds[:-1]]), exact
    return smoothed_leave_one_out(model, cases, fitted.solution.label_free.log_theta()), "PSIS"


def leave_groups_out(whole: Fitted, grouping: str) -> LeaveOneOut:
    """Of the fit that has the groups' effects."""
    solution = whole.solution
    points = solution.chosen_draws(evenly(np.arange(solution.n_draws), _DRAWS_FOR_GROUPS))
    values = group_likelihoods(whole, grouping, points)
    assert whole.cases is not None
    present = np.unique(whole.cases.codes[whole.model._position(grouping), whole.cases.frequencies > 0])
    pointwise, shapes = np.transpose([_one_case(own, 1.0) for own in values[present]])
    return _judged(pointwise, shapes, np.ones(len(present)), points.shape[1])


def smoothed_leave_one_out(model: Model, cases: Cases, log_theta: Floats) -> LeaveOneOut:
    """From points `log_theta` of shape (size, draws), drawn from the posterior given all of `cases`."""
    n_draws = log_theta.shape[1]
    weights = cases.frequencies[cases.bounds[:-1]]
    pointwise, shapes = np.empty((2, len(weights)))
    for chosen in chunks(len(weights), n_draws):
        for case, values in zip(chosen, CaseLikelihoods(model, cases.select(chosen))(log_theta), strict=True):
            pointwise[case], shapes[case] = _one_case(values, min(weights[case], 1.0))
        report_progress("Leaving out cases", chosen[-1] + 1, len(weights))
    return _judged(pointwise, shapes, weights, n_draws)


def _judged(pointwise: Floats, shapes: Floats, weights: Floats, n_draws: int) -> LeaveOneOut:
    highest = min(1 - 1 / math.log10(n_draws), 0.7)
    return LeaveOneOut(pointwise, weights, float(weights[~(shapes <= highest)].sum()))


def _one_case(log_likelihoods: Floats, left_out: float) -> tuple[float, float]:
    """The case's log predictive probability, and the Pareto k of its importance weights."""
    from arviz_stats.base import array_stats

    lowest = np.sort(log_likelihoods)[: max(5, int(2 * math.sqrt(len(log_likelihoods))))]
    if np.ptp(lowest) < 1e-9:  # fixed or finite rows: the weights are bounded, and have no tail to fit
        log_weights = -left_out * log_likelihoods
        shape = 0.0
    else:
        with np.errstate(all="ignore"):
            log_weights, shape = array_stats.psislw(left_out * log_likelihoods)
    return float(log_sum_exp(log_weights + log_likelihoods) - log_sum_exp(log_weights)), float(shape)
