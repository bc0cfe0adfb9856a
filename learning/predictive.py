"""Draws beside the posterior's own: from the prior, of each case's likelihood, and of new cases."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.analytic.exact import solution_of
from dirinet.core.arrays import Floats, Ints, starts_of
from dirinet.core.data.case_inference import CaseLikelihoods
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.simulation import simulated_like
from dirinet.core.errors import DirinetError, notify
from dirinet.core.limits import enforce
from dirinet.core.network.base import Model
from dirinet.core.posterior.blocks import Draws
from dirinet.core.posterior.problem import Problem
from dirinet.core.posterior.solution import Solution
from dirinet.core.progress import report_progress
from dirinet.core.sequences.data import Sequences
from dirinet.core.text import counted
from dirinet.models.samplers.pools import Pools


class CaseDraws(NamedTuple):
    cases: Cases
    """One by one, with no weights."""
    numbers: Ints
    """Their places, from 0, among all the cases or sequences one by one."""
    log_likelihoods: Floats
    """(draws, cases or sequences) log P(case | θ), with its gaps summed out."""
    replicates: list[np.ndarray]
    """By variable, (draws, cases) new codes or numbers from each θ, with the same interventions."""


def draws_from_prior(problem: Problem, rng: np.random.Generator, n: int) -> tuple[Floats, Floats]:
    """(size, n) whole points, and (parameters, n) draws of what pooled rows share, which come first."""
    prior, shared = problem.prior, np.zeros((0, n))
    if pools := Pools(prior):
        shared = np.column_stack([pools.draw_from_prior(rng) for _ in range(n)])
        prior = replace(prior, alpha=np.column_stack([pools.exponents(draw) for draw in shared.T]))
    cells = prior.log_draws(rng, n)
    return np.vstack([cells, *(node.prior.draws(rng, n) for node in problem.layout.nodes)]), shared


def prior_like(posterior: Solution, rng: np.random.Generator) -> Solution:
    """The prior, as independent draws in the shape of the posterior's."""
    problem, shape = posterior.problem, (posterior.chains, posterior.draws)
    log_theta, shared = draws_from_prior(problem, rng, posterior.n_draws)
    labelled = Pools(problem.prior).labelled(problem, shared.reshape(len(shared), *shape), ())
    named = {name: labelled[name] for name in (posterior.sampled.shared if posterior.sampled else ())}
    cells = problem.unknowns
    block = Draws(cells, log_theta[cells].reshape(len(cells), *shape), "prior", shared=named)
    return solution_of(problem, [block] if len(cells) else [], posterior.entropy, *shape)


def case_draws(model: Model, solution: Solution, cases: Cases, rng: np.random.Generator) -> CaseDraws:
    """ArviZ knows no weights, so a row of weight 30 becomes 30 cases."""
    weights, n_draws = cases.frequencies, solution.n_draws
    if len(fractional := np.flatnonzero(weights % 1)):
        raise DirinetError(
            f"ArviZ takes cases one by one, but {cases.describe(int(fractional[0]))} has the weight "
            f"{weights[fractional[0]]:g}. For leave-one-out with such weights, use `compare`."
        )
    size = weights.sum() * n_draws * (8 + 4 * len(model.variables) + 12 * len(model.numeric))
    what = f"Holding {n_draws:,} draws for each of {weights.sum():,.0f} cases"
    enforce("memory_bytes", size, what, "Give a part of the cases as `data`, or fit with fewer draws.")
    cases, numbers = _informative(cases.one_by_one())
    log_theta, graph = solution.label_free.log_theta(), model._graph
    distinct, group = (cases, slice(None)) if isinstance(cases, Sequences) else cases.distinct()
    log_likelihoods = CaseLikelihoods(model, distinct)(log_theta).T[:, group]
    replicates = [np.empty((n_draws, len(cases)), np.int16 if n else float) for n in graph.n_states]
    for draw, point in enumerate(log_theta.T):
        new = simulated_like(model, point, cases, rng)
        for v, values in enumerate(replicates):
            values[draw] = new.values(graph, v)
        report_progress("Simulating cases", draw + 1, n_draws)
    return CaseDraws(cases, numbers, log_likelihoods, replicates)


def _informative(cases: Cases) -> tuple[Cases, Ints]:
    """Without the cases that show nothing. Their likelihood is 1, and `az.loo` fails on a constant."""
    shown = cases.codes != GAP
    shown = (shown if cases.intervened is None else shown & ~cases.intervened).any(axis=0)
    numbers = np.flatnonzero(np.diff(starts_of(shown)[cases.bounds]))
    if not len(numbers):
        raise DirinetError("No case has an observed value, so there is nothing to predict.")
    unit = "sequence" if isinstance(cases, Sequences) else "case"
    if blank := len(cases.bounds) - 1 - len(numbers):
        notify(
            f"The groups by case leave out {counted(blank, unit)} with no observed value and likelihood 1."
        )
    return cases.select(numbers), numbers
