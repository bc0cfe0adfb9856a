"""Priors to try in place of the one that was fitted, and how far apart two posteriors of an answer are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dirinet.checks.prior.pull import base_rate_exponents
from dirinet.core.arrays import Bools, Floats, log_sum_exp, spans
from dirinet.core.priors.rows import FiniteRow, Kind, RowDistributions
from dirinet.core.priors.whole import BDeu, Jeffreys, Uniform
from dirinet.posterior.alignment import aligned_to
from dirinet.posterior.marginals import row_quantiles
from dirinet.posterior.problem import Problem
from dirinet.posterior.resolution import resolve_prior
from dirinet.posterior.solution import Solution

STRENGTHS = {"half as strong": 0.5, "twice as strong": 2.0}
NODE_STRENGTHS = {"nodes' priors a quarter as strong": 0.25, "nodes' priors four times as strong": 4.0}
"""A normal prior is then twice as wide, or half."""
KINDS = (Uniform(), Jeffreys(), BDeu(1), BDeu(10))
_POOL_DRAWS = 2_000


def standard_alternatives(solution: Solution) -> dict[str, RowDistributions]:
    """The usual vague priors, and the fitted one made weaker, stronger and centred on the base rates.

    What the fitted prior rules out stays ruled out.
    """
    layout = solution.layout
    prior = solution.problem.prior
    vague = {str(kind): with_exponents(prior, resolve_prior(layout, kind).alpha) for kind in KINDS}
    scaled = {name: with_strength(prior, factor) for name, factor in STRENGTHS.items()}
    return (
        vague | scaled | {"centred on base rates": replace(prior, alpha=base_rate_exponents(solution, set()))}
    )


def with_strength(prior: RowDistributions, factor: float) -> RowDistributions:
    """Exponents and pools' strengths times `factor`, and candidates' weights to the power `factor`."""
    pools = tuple(replace(pool, strength=pool.strength * factor) for pool in prior.pools)
    return replace(prior, alpha=prior.alpha * factor, finite=_tempered(prior, factor), pools=pools)


def with_exponents(prior: RowDistributions, alpha: Floats) -> RowDistributions:
    """These exponents for every Dirichlet or pooled row, and equal weights for candidates."""
    kind = np.where(prior.kind == Kind.POOLED, Kind.DIRICHLET, prior.kind)
    return RowDistributions(
        prior.starts, kind, np.where(prior.alpha > 0, alpha, 0.0), prior.fixed, _tempered(prior, 0.0)
    )


def needed_part(problem: Problem, rows: Bools, nodes: Sequence[int]) -> Problem:
    """The problem with the groups that hold none of these `rows` and `nodes` fixed, so that they need no
    solving."""
    of_row, of_piece, of_node = problem.groups
    needed = np.setdiff1d(np.append(of_row[rows], of_node[list(nodes)]), [-1])
    pieces = problem.data.pieces.take(np.flatnonzero(np.isin(of_piece, needed)))
    prior = problem.prior.with_fixed(~(rows | np.isin(of_row, needed)))
    fixed = frozenset(np.flatnonzero(~np.isin(of_node, needed)).tolist()) - set(nodes)
    return replace(problem, prior=prior, data=replace(problem.data, pieces=pieces), fixed_nodes=fixed)


def labelled_like(solution: Solution, reference: Floats) -> Solution:
    """The same posterior, with interchangeable labels matched to those of the point `reference`."""
    problem = solution.problem
    return solution.with_draws(
        lambda block: replace(block, log_theta=aligned_to(problem, block.cells, block.log_theta, reference))
    )


def distance(first: Floats, second: Floats) -> float:
    """Kolmogorov's distance between two sets of draws: the most that they differ on any P(answer ≤ x).

    It sees a change of place or of spread, and is the same on every increasing scale, so it suits ratios.
    Values that differ only by rounding count as equal.
    """
    first, second = (np.sort(draws[~np.isnan(draws)]) for draws in (first, second))
    if not (len(first) and len(second)):
        return float(len(first) != len(second))
    at = np.concatenate([first, second])
    at = at[np.isfinite(at)]
    at = np.append(at + 1e-12 * np.abs(at), -np.inf)
    below = [np.searchsorted(draws, at, side="right") / len(draws) for draws in (first, second)]
    return float(np.abs(below[0] - below[1]).max())


def _tempered(prior: RowDistributions, power: float) -> dict[int, FiniteRow]:
    return {
        row: FiniteRow(candidates, power * log_weights - log_sum_exp(power * log_weights))
        for row, (candidates, log_weights) in prior.finite.items()
    }


def prior_intervals(prior: RowDistributions, tails: tuple[float, float]) -> Floats:
    """(2, cells) the prior's intervals. Those of pooled rows come from draws of what they share."""
    intervals = np.array([row_quantiles(prior, tail) for tail in tails])
    rng = np.random.default_rng(0)  # for a drawing only, which should not change from one page to the next
    for pool in prior.pools:
        cells = spans(prior.starts, pool.rows)
        alpha = pool.exponents(pool.draws(rng, _POOL_DRAWS), pool.settings[:1])[0]
        draws = rng.beta(alpha[0], alpha[1:].sum(axis=0))
        intervals[:, cells] = np.quantile(draws, tails)[:, None]
    return intervals
