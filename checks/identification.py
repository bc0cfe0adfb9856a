"""Whether the data, with the gaps that it really has, can identify an answer.

Around a variable that is seldom or never observed, the answer's gradient must have no part along a flat
direction of the likelihood (see `learning.identifiability`). Other gaps can leave a ridge too: two variables
that no case shows together, or a diagnosis that is confirmed only after a positive test. The reduced data
no longer shows such patterns, but its likelihood does. So EM climbs from several draws, and the answer is
not identified if they reach the same height and still disagree about it.
"""

from dataclasses import replace
from enum import Enum
from operator import attrgetter

import numpy as np

from dirinet.analytic import rows as closed_forms
from dirinet.checks.variance import expression_gradient, independent_variances
from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.nodes.newton import has_blocks, information
from dirinet.engine.findings import ImpossibleEvidence
from dirinet.learning.em import maximize
from dirinet.learning.identifiability import (
    FEW_CASES,
    Identification,
    firm_rows,
    identification_of,
    moves_along,
    times_observed,
)
from dirinet.posterior.caching import once_for_each
from dirinet.posterior.fitted import Fitted
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution
from dirinet.questions.answers import Expression, Operation, fold, quantiles_of, questions_in, value_at

_CLIMBS = 8
_MOST_ITERATIONS = 300
_FEWEST_ITERATIONS = 30
"""The climbs are skipped if `_MOST_WORK` allows fewer, as it does past 10,000 pieces."""
_MOST_WORK = 300_000
"""Iterations × pieces, for one climb."""
_PIECES_A_NODE = 500
_SAME_HEIGHT = 1e-3
_COST_OF_GAPS = 3
"""A ridge is looked for only if the answer's variance is this many times what complete data would leave."""


class Identified(Enum):
    YES = "yes"
    """As far as the tests can tell."""
    BY_PRIORS = "by priors"
    NO = "no"
    UNTESTED = "untested"
    """The test of gaps needs the cases."""


@once_for_each
def model_identification(fitted: Fitted) -> Identification:
    return identification_of(fitted.problem)


def answer_identification(fitted: Fitted, expression: Expression, draws: Floats) -> Identified:
    solution = fitted.solution
    lower, upper = quantiles_of(draws, 0.025, 0.975)
    deviation = (upper - lower) / 3.92
    if not (fitted.summary.gaps or fitted.model.hidden) or not deviation > 1e-12 * abs(lower):
        return Identified.YES
    found = model_identification(fitted)
    expression = fold(expression, attrgetter("in_population"), float, Operation)
    if found.n_flat:
        theta = solution.layout.theta_of(found.point)
        gradient = _in_log_theta(solution, expression_gradient(expression, theta)[1], theta)
        if moves_along(found.flat, found, gradient):
            return (
                Identified.NO
                if moves_along(found.flat_given_priors, found, gradient)
                else Identified.BY_PRIORS
            )
    names_unseen = any(q.variables.intersection(found.variables) for q in questions_in(expression))
    if names_unseen:  # equal heights may then be mere swaps of labels
        return Identified.YES
    if fitted.problem.digest:
        return Identified.UNTESTED if fitted.summary.gaps else Identified.YES
    if not (fitted.problem.data.pieces.have_gaps.any() and _has_other_gaps(fitted)):
        return Identified.YES
    if not deviation > np.sqrt(_COST_OF_GAPS * _variance_if_complete(solution, expression)):
        return Identified.YES
    if not _disagree(expression, _summits(solution), deviation):
        return Identified.YES
    has_firm_rows = firm_rows(fitted.problem.prior).any()
    if has_firm_rows and not _disagree(expression, _summits_given_priors(solution), deviation):
        return Identified.BY_PRIORS
    return Identified.NO


def _in_log_theta(solution: Solution, gradient: Floats, theta: Floats) -> Floats:
    """A gradient in θ as one in each row's softmax parameters."""
    n = solution.layout.n_cells
    prior = solution.problem.prior
    return np.append(theta[:n] * (gradient[:n] - prior.totals(theta[:n] * gradient[:n])), gradient[n:])


@once_for_each
def _has_other_gaps(fitted: Fitted) -> bool:
    is_usual = ~np.isin(fitted.model.variables, model_identification(fitted).variables)
    return bool((times_observed(fitted.problem)[is_usual] < fitted.problem.data.n_cases - 0.5).any())


def _variance_if_complete(solution: Solution, expression: Expression) -> float:
    complete = closed_forms.with_moments(closed_forms.posterior(solution.problem.prior, solution.counts))
    layout = solution.layout
    gradient = expression_gradient(expression, solution.mean_theta)[1]
    variance = float(independent_variances(complete, gradient[: layout.n_cells]).sum())
    for i in layout.nodes_among(np.flatnonzero(gradient)):
        at = layout.parameters(i)
        if has_blocks(layout.nodes[i]):  # its learned scales leave it no top to take a curvature at
            variance += float(np.var(gradient[at] @ solution.theta(np.r_[at])))
            continue
        known = information(layout.nodes[i], solution.mean_point[at], solution.statistics[i], use_prior=True)
        variance += float(gradient[at] @ np.linalg.solve(known, gradient[at]))
    return variance


@once_for_each
def _summits(solution: Solution) -> list[Floats]:
    return _climbed(solution, solution.problem)


@once_for_each
def _summits_given_priors(solution: Solution) -> list[Floats]:
    prior = solution.problem.prior
    return _climbed(solution, replace(solution.problem, prior=prior.with_fixed(firm_rows(prior))))


def _climbed(solution: Solution, problem: Problem) -> list[Floats]:
    """The tables of highest likelihood that EM reaches from draws; none with groups, or too many pieces.

    The odd complete case is left out of a table that many cases use: it would tilt a ridge, but settles
    nothing.
    """
    layout = problem.layout
    prior = problem.prior
    data = problem.data
    iterations = min(_MOST_ITERATIONS, _MOST_WORK // (len(data.pieces) + _PIECES_A_NODE * len(layout.nodes)))
    if iterations < _FEWEST_ITERATIONS or problem.model.groups:
        return []
    complete, used = (np.add.reduceat(n, layout.table_starts[:-1]) for n in (data.counts, solution.counts))
    kept = (complete >= np.minimum(FEW_CASES, used / 10))[layout.table_of_row[layout.row_of_cell]]
    problem = replace(problem, prior=replace(prior, pools=()), data=replace(data, counts=data.counts * kept))
    rng = np.random.default_rng([solution.entropy, 4])
    starts = layout.theta_of(solution.new_log_theta(rng, _CLIMBS)).T
    n = layout.n_cells
    starts[:, :n] = np.where(
        prior.free[prior.row_of_cell], 0.999 * starts[:, :n] + 0.001 * prior.centre, prior.centre
    )
    try:
        points = [maximize(problem, "ml", rng, start=start, max_iter=iterations).point for start in starts]
    except DirinetError:  # some node has no ML estimate, of which the fit has warned
        return []
    highest = max(point.log_likelihood for point in points)
    return [point.whole for point in points if point.log_likelihood > highest - _SAME_HEIGHT]


def _disagree(expression: Expression, summits: list[Floats], deviation: float) -> bool:
    try:
        values = np.array([value_at(expression, theta) for theta in summits])
    except ImpossibleEvidence:  # no case showed it, and the likeliest tables rule it out
        return False
    finite = values[np.isfinite(values)]
    return len(finite) > 1 and bool(np.ptp(finite) > deviation / 2)
