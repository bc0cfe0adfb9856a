"""Answering questions again under other priors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dirinet.checks.prior.other_priors import (
    NODE_STRENGTHS,
    labelled_like,
    needed_part,
    standard_alternatives,
)
from dirinet.core.arrays import Bools
from dirinet.core.errors import DirinetError
from dirinet.core.limits import current_limits
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.progress import report_progress
from dirinet.learning.groups import as_seen_by
from dirinet.learning.pooling import pooled
from dirinet.learning.samplers.convergence import GOOD_ESS, GOOD_RHAT
from dirinet.learning.samplers.diagnostics import diagnose
from dirinet.learning.solve import DEFAULT_DRAWS, refuse_if_imported, solve
from dirinet.posterior.fitted import Fitted
from dirinet.posterior.problem import Problem
from dirinet.posterior.resolution import network_prior, open_tables
from dirinet.posterior.solution import Solution
from dirinet.questions.answers import Expression, evaluate, questions_in
from dirinet.questions.question import Values

_LENGTHENINGS = (1, 4, 16)


def under_other_priors(
    fitted: Fitted, expressions: Sequence[Expression], priors: Any, rng: np.random.Generator
) -> list[list[tuple[str, Values, bool]]]:
    """For each expression and prior: the prior's name, the answer, and whether its chains have mixed.

    Only the rows and nodes that the expressions read are refitted.
    """
    refuse_if_imported(fitted, "Trying other priors")
    leaves = [leaf for expression in expressions for leaf in questions_in(expression)]
    cells = np.any([leaf.relevant_cells for leaf in leaves], axis=0)
    nodes = fitted.problem.layout.nodes_among(np.concatenate([leaf.cells for leaf in leaves]))
    rows = np.pad(fitted.problem.prior.sums(cells.astype(float)) > 0, (0, len(fitted.model.groups)))
    problems = _other_problems(fitted.whole, priors, rows[: fitted.whole.problem.layout.n_rows], nodes)
    results: list[list[tuple[str, Values, bool]]] = [[] for _ in expressions]
    for done, (name, problem) in enumerate(problems.items()):
        report_progress("Trying other priors", done, len(problems))
        for found, refit in zip(results, _refitted(fitted, problem, expressions, rng), strict=True):
            found.append((name, *refit))
    report_progress("Trying other priors", len(problems), len(problems))
    return results


def _refitted(
    fitted: Fitted, problem: Problem, expressions: Sequence[Expression], rng: np.random.Generator
) -> list[tuple[Values, bool]]:
    """Each answer, and whether its chains have mixed. They are lengthened for the answers' sake alone.

    Waiting for every cell takes far longer: under small exponents, cells that no answer feels mix slowly.
    """
    hidden = set(fitted.problem.hidden)
    names_hidden = any(q.variables & hidden for expression in expressions for q in questions_in(expression))
    sampling = fitted.sampling._replace(method=_method(fitted.whole, problem))
    for factor in _LENGTHENINGS:
        solution = solve(
            problem, sampling._replace(draws=factor * max(sampling.draws or 0, DEFAULT_DRAWS)), rng
        )
        solution = labelled_like(solution, fitted.solution.mean_point) if names_hidden else solution
        answers = [evaluate(e, as_seen_by(fitted, solution)) for e in expressions]
        mixed = [_has_mixed(answer, solution) for answer in answers]
        next_bytes = 4 * 8 * solution.n_draws * len(problem.unknowns)
        if all(mixed) or next_bytes > current_limits().memory_bytes / 4:
            break
    return list(zip(answers, mixed, strict=True))


def _method(fitted: Fitted, problem: Problem) -> str:
    """A closed form where there is one. Otherwise what served the fit, which spares a trial of samplers."""
    sampled = fitted.solution.sampled
    linked = [problem.cells_of(group) for group in range(problem.n_groups)]
    if sampled and sampled.method == "gibbs" and any(np.isin(cells, sampled.cells).any() for cells in linked):
        return "gibbs"
    return "exact" if fitted.sampling.method == "exact" and not problem.prior.pools else "auto"


def _has_mixed(answer: Values, solution: Solution) -> bool:
    if solution.sampled is None:
        return True
    finite = np.clip(np.nan_to_num(answer.draws, nan=np.nanmedian(answer.draws)), -1e300, 1e300)
    found = diagnose(finite.reshape(1, solution.chains, solution.draws))
    diverged = np.any(solution.sampled.stats.get("diverging", False)) and not solution.sampled.converged
    return not (diverged or found.rhat[0] > GOOD_RHAT or min(found.ess_bulk[0], found.ess_tail[0]) < GOOD_ESS)


def _other_problems(fitted: Fitted, priors: Any, rows: Bools, nodes: list[int]) -> dict[str, Problem]:
    """The part of the problem that `rows` need, under each prior. A standard one that repeats is left out."""
    whole = fitted.problem
    if priors is not None:
        return {
            name: needed_part(problem, rows, nodes)
            for name, problem in _asked_problems(fitted, priors).items()
        }
    problems: dict[str, Problem] = {}
    seen = [_unknown_rows(needed_part(whole, rows, nodes).prior)]
    for name, prior in standard_alternatives(fitted.solution).items():
        part = needed_part(replace(whole, prior=prior), rows, nodes)
        if not any(_unknown_rows(part.prior).is_same_as(other) for other in seen):
            seen.append(_unknown_rows(part.prior))
            problems[name] = part
    if (part := needed_part(whole, rows, nodes)).free_nodes:
        for name, factor in NODE_STRENGTHS.items():
            problems[name] = replace(part, layout=whole.layout.with_node_strength(factor))
    return problems


def _unknown_rows(prior: RowDistributions) -> RowDistributions:
    return prior.select(np.flatnonzero(prior.free))


def _asked_problems(fitted: Fitted, priors: Any) -> dict[str, Problem]:
    if isinstance(priors, str) or not isinstance(priors, Iterable) or not (priors := _by_name(priors)):
        raise DirinetError(
            "`priors` must be a list of priors, or a dict of them by name: [BDeu(1), BDeu(10)]."
        )
    problems: dict[str, Problem] = {}
    for title, prior in priors:
        rows, name = network_prior(fitted.network, prior)
        name = title or name
        name += f" [{len(problems) + 1}]" if name in problems else ""
        problem = replace(fitted.problem, prior=rows, open_tables=open_tables(fitted.network, prior))
        if not problem.is_possible:
            raise DirinetError(
                f"The prior {name} gives some of the cases probability 0. Allow them a small one."
            )
        problems[name] = pooled(problem)
    return problems


def _by_name(priors: Iterable[Any]) -> list[tuple[str, Any]]:
    if isinstance(priors, Mapping):
        return [(str(name), prior) for name, prior in priors.items()]
    return [("", prior) for prior in priors]
