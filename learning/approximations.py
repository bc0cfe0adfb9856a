"""Other routes to the marginal likelihood: case by case, and two quick approximations."""

import math
from dataclasses import replace

import numpy as np

from dirinet.analytic import rows
from dirinet.analytic.nodes import node_log_evidence
from dirinet.analytic.pooled import with_pools_held
from dirinet.core.arrays import Floats, Ints, log, weighted_log
from dirinet.core.priors.rows import RowDistributions
from dirinet.learning.em import maximize
from dirinet.posterior.problem import Problem
from dirinet.posterior.symmetry import symmetries


def sequential_log_evidence(prior: RowDistributions, cells: Ints, weights: Ints) -> float:
    """Σ log P(case | the cases before it), for complete cases that use `cells` (variables, cases).

    Each prediction is the case's probability in the network of the Bayesian estimates so far. A cell
    of −1 is a table that the case does not use.
    """
    total = 0.0
    posterior = prior
    for case in np.repeat(np.arange(cells.shape[1]), weights):
        used = cells[cells[:, case] >= 0, case]
        total += float(log(rows.bayesian_estimate(posterior)[used]).sum())
        posterior = rows.posterior(posterior, np.bincount(used, minlength=len(prior.fixed)).astype(float))
    return total


def cheeseman_stutz(problem: Problem, start: Floats) -> float:
    """log P(D′) + log P(D | θ̂) − log P(D′ | θ̂), where D′ is the data completed by its expected counts at θ̂.

    θ̂ is the mode in the softmax basis, θ ∝ ψ + N, which exists for any exponents. The formula counts one
    mode (Cheeseman and Stutz, 1996; Chickering and Heckerman, 1997), so it is multiplied by the number of
    ways to relabel interchangeable classes, each of which gives another.
    """
    prior = problem.prior
    gain = 0.0
    if prior.pools:
        prior, gain = with_pools_held(prior, problem.data.expected_counts(problem.layout.point_of(start))[1])
    shifted = replace(problem, prior=replace(prior, alpha=prior.alpha + np.sign(prior.alpha)))
    point = maximize(shifted, "map", np.random.default_rng(0), start=start).point
    completed = float(weighted_log(point.counts, log(point.theta)))
    one_mode = (
        float(rows.log_marginal_likelihood(prior, point.counts).sum()) + point.log_likelihood - completed
    )
    for i in problem.free_nodes:
        node = problem.layout.nodes[i]
        own = point.statistics[i]
        mode = point.whole[problem.layout.parameters(i)]
        one_mode += node_log_evidence(node, own, mode) - node.log_likelihood(mode, own)[0]
    return one_mode - gain + sum(math.lgamma(len(symmetry.states) + 1) for symmetry in symmetries(problem))


def bic_penalty(n_cases: float) -> float:
    """log(N)/2: what each free parameter costs in log-likelihood."""
    return math.log(max(n_cases, 1)) / 2


def bic(log_likelihood: float, problem: Problem) -> float:
    """−2 log-likelihood + free parameters × log(cases). Lower is better."""
    return -2 * (log_likelihood - problem.free_parameters * bic_penalty(problem.data.n_cases))


def bic_score(problem: Problem, start: Floats) -> float:
    """The maximum log-likelihood, less half the number of parameters times log N."""
    problem = replace(problem, prior=replace(problem.prior, pools=()))
    log_likelihood = maximize(problem, "ml", np.random.default_rng(0), start=start).point.log_likelihood
    return -bic(log_likelihood, problem) / 2
