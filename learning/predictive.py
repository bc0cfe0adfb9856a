"""Draws beside the posterior's own: from the prior, of each case's likelihood, and of new cases."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.analytic.exact import solution_of
from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.case_inference import CaseLikelihoods
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.simulation import simulated_like
from dirinet.core.errors import DirinetError, notify
from dirinet.core.limits import enforce
from dirinet.core.network.model import Network
from dirinet.core.posterior.blocks import Draws
from dirinet.core.posterior.solution import Solution
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.progress import report_progress
from dirinet.core.text import counted
from dirinet.models.samplers.pools import Pools


class CaseDraws(NamedTuple):
    cases: Cases
    """One by one, with no weights."""
    numbers: Ints
    """Their places, from 0, among all the cases one by one."""
    log_likelihoods: Floats
    """(draws, cases) log P(case | θ), with its gaps summed out."""
    replicates: Ints
    """(variables, draws, cases) new cases from each θ, with the same gaps and interventions."""


def draws_from_prior(prior: RowDistributions, rng: np.random.Generator, n: int) -> tuple[Floats, Floats]:
    """(cells, n) draws of log θ, and (parameters, n) those of what pooled rows share, which come first."""
    if not (pools := Pools(prior)):
        return prior.log_draws(rng, n), np.zeros((0, n))
    shared = [pools.draw_from_prior(rng) for _ in range(n)]
    given = replace(prior, alpha=np.column_stack([pools.exponents(draw) for draw in shared]))
    return given.log_draws(rng, n), np.column_stack(shared)


def prior_like(posterior: Solution, rng: np.random.Generator) -> Solution:
    """The prior, as independent draws in the shape of the posterior's."""
    problem, shape = posterior.problem, (posterior.chains, posterior.draws)
    log_theta, shared = draws_from_prior(problem.prior, rng, posterior.n_draws)
    labelled = Pools(problem.prior).labelled(problem, shared.reshape(len(shared), *shape), ())
    named = {name: labelled[name] for name in (posterior.sampled.shared if posterior.sampled else ())}
    cells = problem.prior.free_cells
    block = Draws(cells, log_theta[cells].reshape(len(cells), *shape), "prior", shared=named)
    return solution_of(problem, [block] if len(cells) else [], posterior.entropy, *shape)


def case_draws(network: Network, solution: Solution, cases: Cases, rng: np.random.Generator) -> CaseDraws:
    """ArviZ knows no weights, so a row of weight 30 becomes 30 cases."""
    weights, n_draws = cases.frequencies, solution.n_draws
    if len(fractional := np.flatnonzero(weights % 1)):
        raise DirinetError(
            f"ArviZ takes cases one by one, but {cases.describe(int(fractional[0]))} has the weight "
            f"{weights[fractional[0]]:g}. For leave-one-out with such weights, use `compare`."
        )
    size = weights.sum() * n_draws * (8 + 4 * len(network.variables))
    what = f"Holding {n_draws:,} draws for each of {weights.sum():,.0f} cases"
    enforce("memory_bytes", size, what, "Give a part of the cases as `data`, or fit with fewer draws.")
    cases, numbers = _informative(cases.one_by_one())
    log_theta, (distinct, group) = solution.label_free.log_theta(), cases.distinct()
    log_likelihoods = CaseLikelihoods(network, distinct)(log_theta).T[:, group]
    replicates = np.empty((len(cases.codes), n_draws, len(cases)), np.int16)
    for draw, point in enumerate(log_theta.T):
        replicates[:, draw] = simulated_like(network, point, cases, rng).codes
        report_progress("Simulating cases", draw + 1, n_draws)
    return CaseDraws(cases, numbers, log_likelihoods, replicates)


def _informative(cases: Cases) -> tuple[Cases, Ints]:
    """Without the cases that show nothing. Their likelihood is 1, and `az.loo` fails on a constant."""
    shown = cases.codes != GAP
    numbers = np.flatnonzero((shown if cases.intervened is None else shown & ~cases.intervened).any(axis=0))
    if not len(numbers):
        raise DirinetError("No case has an observed value, so there is nothing to predict.")
    if blank := len(cases) - len(numbers):
        notify(
            f"The groups by case leave out {counted(blank, 'case')} with no observed value and likelihood 1."
        )
    return cases.take(numbers), numbers
