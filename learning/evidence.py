"""The marginal likelihood of a fit, by the method that suits it."""

import math
from functools import partial

import numpy as np

from dirinet.analytic import rows
from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.nodes.newton import has_blocks
from dirinet.core.priors.pools import no_closed_form
from dirinet.core.priors.rows import Kind
from dirinet.core.validate import one_of
from dirinet.engine.data.case_inference import family_cells
from dirinet.learning.approximations import bic_score, cheeseman_stutz, sequential_log_evidence
from dirinet.learning.covariates import gain_of_links
from dirinet.learning.exact import (
    affordable_log_evidence,
    exact_blocks,
    exact_log_evidence,
    exact_posterior,
    solution_of,
)
from dirinet.learning.samplers.bridge import bridged_log_evidence, refuse_unbridgeable
from dirinet.learning.samplers.evidence import annealed_log_evidence
from dirinet.learning.samplers.sampling import sample
from dirinet.learning.solve import CHEAP_TERMS, IMPORTED
from dirinet.posterior.blocks import Sample
from dirinet.posterior.fitted import Evidence, Fitted, Sampling
from dirinet.posterior.problem import Problem

METHODS = ["auto", "exact", "sequential", "ais", "cheeseman-stutz", "bic"]


def log_evidence(fitted: Fitted, method: str, rng: np.random.Generator) -> Evidence:
    fitted = fitted.whole
    found = _log_evidence(fitted, method, rng)
    gain = gain_of_links(fitted, partial(_of_complete_cases, method))
    found = found._replace(value=found.value - gain)
    if fitted.summary.is_survey:
        name, *doubts = found.method.split("; ")
        return found._replace(
            method="; ".join([f"{name.replace('exact', 'closed form')}, on survey weights", *doubts])
        )
    return found


def log_evidence_near(problem: Problem, top: Floats, method: str, rng: np.random.Generator) -> Evidence:
    """With no posterior, from an estimate `top`. "auto" is exact if that is cheap, and else approximates."""
    if method == "ais":
        return annealed(problem, rng, everything=False)
    if method == "auto":
        value, left = affordable_log_evidence(problem, CHEAP_TERMS)
        if not left:
            return Evidence(value, 0.0, "exact")
    theta, parameters = np.split(top, [problem.layout.n_cells])
    start = np.append(0.99 * theta + 0.01 * problem.prior.centre, parameters)
    return Evidence(cheeseman_stutz(problem, start), math.nan, "Cheeseman–Stutz approximation")


def _of_complete_cases(method: str, problem: Problem) -> float:
    solution = solution_of(problem, (), 0, 1, 1)
    return bic_score(problem, solution.mean_theta) if method == "bic" else exact_log_evidence(solution)


def _log_evidence(fitted: Fitted, method: str, rng: np.random.Generator) -> Evidence:
    problem = fitted.problem
    solution = fitted.solution
    pooled = problem.groups.rows[problem.prior.kind == Kind.POOLED]
    if one_of(method, METHODS, "method") in ("exact", "sequential") and len(pooled):
        raise DirinetError(no_closed_form("The marginal likelihood has no closed form"))
    has_scales = np.isin(problem.groups.nodes, pooled).any() or any(map(has_blocks, problem.layout.nodes))
    if method == "auto" and has_scales:  # no bridge spans a pool, or the effects of a block
        method = "cheeseman-stutz"
    match method:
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
    # Draws that were cut short, or that may be of another model, are not good enough for a bridge.
    drawn = solution.sampled
    asked = fitted.sampling
    is_usable = drawn and asked.method != IMPORTED and (drawn.converged or asked.draws is None)
    return annealed(problem, rng, everything=method == "ais", draws=drawn if is_usable else None)


def annealed(
    problem: Problem, rng: np.random.Generator, *, everything: bool, draws: Sample | None = None
) -> Evidence:
    """Exact for the blocks where that is cheap, unless `everything` is to be annealed.

    Blocks that hold nodes are bridged instead: from `draws` of the posterior, or else from new ones.
    """
    prior = problem.prior
    data = problem.data
    solved, left = ({}, list(range(problem.n_groups))) if everything else exact_blocks(problem, CHEAP_TERMS)
    with_nodes = [problem.part([group]) for group in left if group in problem.groups.nodes]
    of_tables = [group for group in left if group not in problem.groups.nodes]
    known = exact_log_evidence(solution_of(problem, solved.values(), 0, 1, 1))
    conjugate = np.isin(problem.groups[0], of_tables) & (prior.kind != Kind.POOLED)
    known += float(rows.log_marginal_likelihood(prior, data.counts)[conjugate].sum())
    if not left or known == -math.inf:
        return Evidence(known, 0.0, "exact")
    for part in with_nodes:
        refuse_unbridgeable(part)
    found = [annealed_log_evidence(problem.part(of_tables), rng)] if of_tables else []
    for part in with_nodes:
        found.append(bridged_log_evidence(part, draws or sample(part, Sampling(), rng), rng))
    names = " and ".join(dict.fromkeys(one.method.split("; ")[0] for one in found))
    method = "; ".join([names, *dict.fromkeys(one.caveat for one in found if one.caveat)])
    return Evidence(
        known + sum(one.value for one in found), math.hypot(*(one.error for one in found)), method
    )


def _sequential(fitted: Fitted) -> float:
    cases = fitted.cases
    problem = fitted.problem
    if cases is None or len(problem.data.pieces) or (cases.frequencies % 1).any():
        raise DirinetError(
            "The case-by-case form needs complete cases with whole weights, still in memory. "
            'Use method="auto".'
        )
    enforce("memory_bytes", 8 * problem.data.n_cases, "Taking the cases one by one", 'Use method="auto".')
    return sequential_log_evidence(
        problem.prior, family_cells(fitted.network, cases), cases.frequencies.astype(int)
    )
