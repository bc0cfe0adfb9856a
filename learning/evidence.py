"""The marginal likelihood of a fit, by the method that suits it."""

import math

import numpy as np

from dirinet.analytic import rows
from dirinet.analytic.evidence import bic_score, cheeseman_stutz, sequential_log_evidence
from dirinet.analytic.exact import (
    exact_blocks,
    exact_log_evidence,
    exact_posterior,
    solution_of,
)
from dirinet.core.data.case_inference import family_cells
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.posterior.fitted import Evidence, Fitted
from dirinet.core.posterior.problem import Problem
from dirinet.core.priors.rows import Kind
from dirinet.core.validate import one_of
from dirinet.learning.solve import CHEAP_TERMS
from dirinet.models.samplers.evidence import annealed_log_evidence

METHODS = ["auto", "exact", "sequential", "ais", "cheeseman-stutz", "bic"]


def log_evidence(fitted: Fitted, method: str, rng: np.random.Generator) -> Evidence:
    found = _log_evidence(fitted, method, rng)
    if fitted.summary.is_survey:
        name, *doubts = found.method.split("; ")
        return found._replace(
            method="; ".join([f"{name.replace('exact', 'closed form')}, on survey weights", *doubts])
        )
    return found


def _log_evidence(fitted: Fitted, method: str, rng: np.random.Generator) -> Evidence:
    problem, solution = fitted.problem, fitted.solution
    match one_of(method, METHODS, "method"):
        case "auto" | "exact" if not solution.sampled:
            return Evidence(exact_log_evidence(solution), 0.0, "exact")
        case "exact":
            return Evidence(exact_log_evidence(exact_posterior(problem, rng)), 0.0, "exact")
        case "sequential":
            return Evidence(_sequential(fitted), 0.0, "exact, case by case")
        case "cheeseman-stutz":
            return Evidence(
                cheeseman_stutz(problem, solution.mean_theta), math.nan, "Cheeseman–Stutz approximation"
            )
        case "bic":
            return Evidence(bic_score(problem, solution.mean_theta), math.nan, "BIC approximation")
    return annealed(problem, rng, everything=method == "ais")


def annealed(problem: Problem, rng: np.random.Generator, *, everything: bool) -> Evidence:
    """Exact for the blocks where that is cheap, unless `everything` is to be annealed."""
    prior, data = problem.prior, problem.data
    solved, left = ({}, list(range(problem.n_groups))) if everything else exact_blocks(problem, CHEAP_TERMS)
    known = exact_log_evidence(solution_of(problem, solved.values(), 0, 1, 1))
    conjugate = np.isin(problem.groups[0], left) & (prior.kind != Kind.POOLED)
    known += float(rows.log_marginal_likelihood(prior, data.counts)[conjugate].sum())
    if not left or known == -math.inf:
        return Evidence(known, 0.0, "exact")
    estimate = annealed_log_evidence(problem.part(left), rng)
    return estimate._replace(value=known + estimate.value)


def _sequential(fitted: Fitted) -> float:
    cases, problem = fitted.cases, fitted.problem
    if cases is None or len(problem.data.pieces) or problem.prior.pools or (cases.frequencies % 1).any():
        raise DirinetError(
            "The case-by-case form needs complete cases with whole weights, still in memory, and a prior "
            'with a closed form. Use method="auto".'
        )
    enforce("memory_bytes", 8 * problem.data.n_cases, "Taking the cases one by one", 'Use method="auto".')
    return sequential_log_evidence(
        problem.prior, family_cells(fitted.network, cases), cases.frequencies.astype(int)
    )
