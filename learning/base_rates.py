"""The posterior as it would be under priors centred on each table's own base rate, without a refit."""

from dataclasses import replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log, spans
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.learning.identifiability import even_rows
from dirinet.posterior.caching import once_for_each
from dirinet.posterior.solution import Solution

_MOST_STEPS = 30
_SETTLED = 0.02
"""The steps end when the last one is this share of the whole move."""


class Role(Enum):
    """What the prior of a row says."""

    VAGUE = "vague"
    """Nothing about the parents: it is even, or all the table's rows have the same centre."""
    POOLED = "pooled"
    """That the rows may be much alike."""
    STATED = "stated"
    """Something of its own."""


class Recentred(NamedTuple):
    """The rows of one role under the other prior."""

    moved: Bools
    """By cell."""
    mean: Floats
    """Of all the cells."""


def base_rate_exponents(prior: RowDistributions, counts: Floats, strengths: Floats) -> Floats:
    """For one table: each row's strength × the share of each state in all the rows together.

    The prior adds one case to those shares, so that none is 0. States that a row rules out stay so.
    """
    alpha, centre, counts = (x.reshape(len(strengths), -1) for x in (prior.alpha, prior.centre, counts))
    rates = (counts.sum(axis=0) + centre.mean(axis=0)) * (alpha > 0)
    return (strengths[:, None] * rates / np.maximum(rates.sum(axis=1, keepdims=True), 1e-300)).ravel()


def vague_rows(prior: RowDistributions) -> Bools:
    """For one table, the Dirichlet rows whose prior says nothing about the parents."""
    dirichlet = prior.kind == Kind.DIRICHLET
    centres = prior.centre.reshape(len(dirichlet), -1)[dirichlet]
    is_shared = len(centres) > 1 and np.abs(centres - centres[0]).max() < 1e-9
    return dirichlet & (is_shared | even_rows(prior))


def base_rate_prior(solution: Solution) -> RowDistributions:
    """Every Dirichlet and pooled row centred on its base rate, for a refit."""
    prior = solution.problem.prior
    (roles, alpha) = _other_exponents(solution)
    kind = np.where(roles[Role.POOLED], Kind.DIRICHLET, prior.kind)
    pools = tuple(pool for pool in prior.pools if kind[pool.rows[0]] == Kind.POOLED)
    return replace(prior, kind=kind, alpha=alpha, pools=pools)


@once_for_each
def recentred(solution: Solution) -> dict[Role, Recentred]:
    """For each role that some row has."""
    prior = solution.problem.prior
    (roles, alpha) = _other_exponents(solution)
    cells = {role: rows[prior.row_of_cell] for role, rows in roles.items() if rows.any()}
    return {role: Recentred(moved, _mean_under(solution, moved, alpha)) for role, moved in cells.items()}


def recentred_draws(solution: Solution, wanted: Ints, n: int) -> tuple[Ints, Floats]:
    """The cells of the vague rows that hold the `wanted` cells, and their first `n` draws under the other
    prior.

    A Dirichlet row is a normalised vector of Gamma(ψ_x) variables. Multiplying one by Beta(ψ′, ψ − ψ′), or
    adding Gamma(ψ′ − ψ), makes it Gamma(ψ′). So each draw of the posterior becomes one of the other, exactly
    for independent rows, and roughly for the rest. Paired draws differ by the prior and hardly by chance.
    """
    prior = solution.problem.prior
    (moved, mean) = recentred(solution)[Role.VAGUE]
    rows = np.unique(prior.row_of_cell[wanted[moved[wanted]]])
    cells = spans(prior.starts, rows)
    chosen = prior.select(rows)
    rng = np.random.default_rng([solution.entropy, 3])
    theta = solution.theta(cells, slice(n))
    totals = chosen.sums(chosen.alpha + solution.counts[cells])
    old, new = (values[cells] * totals[chosen.row_of_cell] for values in (solution.mean, mean))
    gammas = theta * rng.standard_gamma(totals[:, None], (len(rows), n))[chosen.row_of_cell]
    less = (new < old) & (new > 0)
    more = new > old
    gammas[less] *= rng.beta(new[less, None], (old - new)[less, None], (less.sum(), n))
    gammas[more] += rng.standard_gamma((new - old)[more, None], (more.sum(), n))
    sums = chosen.totals(gammas)  # 0 by underflow, in an empty row whose exponents are tiny
    return cells, np.divide(gammas, sums, out=theta, where=sums > 0)


@once_for_each
def _other_exponents(solution: Solution) -> tuple[dict[Role, Bools], Floats]:
    """The rows of each role, and exponents at the base rates.

    A vague row keeps its strength, and any other is worth one case at most. A pool that is held near that
    strength already is left alone, and so is the table of a hidden variable, whose labels may be arbitrary.
    """
    prior = solution.problem.prior
    alpha = solution.problem.prior.alpha.copy()
    roles = {role: np.zeros(len(prior.kind), bool) for role in Role}
    for pool in prior.pools:
        roles[Role.POOLED][pool.rows] = np.log(pool.strength) + 2 * pool.spread > np.log(2)
    for table in solution.layout.tables:
        own = prior.select(np.arange(table.rows.start, table.rows.stop))
        if table.name in solution.problem.hidden:
            roles[Role.POOLED][table.rows] = False
            continue
        vague = vague_rows(own)
        strengths = own.sums(own.alpha)
        roles[Role.VAGUE][table.rows] = vague
        roles[Role.STATED][table.rows] = (own.kind == Kind.DIRICHLET) & ~vague
        strengths = np.where(vague, strengths, np.where(own.kind == Kind.POOLED, 1, np.minimum(strengths, 1)))
        alpha[table.cells] = base_rate_exponents(own, solution.counts[table.cells], strengths)
    return roles, np.where(np.any(list(roles.values()), axis=0)[prior.row_of_cell], alpha, prior.alpha)


def _mean_under(solution: Solution, moved: Bools, other: Floats) -> Floats:
    """The posterior mean if the `moved` cells had the `other` exponents: (ψ′_x + N_x) / (ψ′ + N).

    That is exact for complete data. With gaps the counts follow the tables, so they are shared out again
    for a few steps, as in EM. Each step keeps the ratio by which the formula misses the fitted mean, so that
    only the change of prior moves the result.
    """
    prior = solution.problem.prior
    data = solution.problem.data
    mean = solution.mean
    alpha = np.where(moved, other, prior.alpha)
    live = prior.alpha > 0
    ratios = np.divide(mean, prior.alpha + solution.counts, out=np.zeros(len(mean)), where=live)
    ratios[moved & (prior.kind == Kind.POOLED)[prior.row_of_cell]] = 1.0
    theta = mean
    counts = solution.counts
    scale = np.sqrt(solution.variance) + 1e-12
    for _ in range(_MOST_STEPS):
        weights = ratios * (alpha + counts)
        last = theta
        theta = np.divide(weights, prior.totals(weights), out=mean.copy(), where=live)
        step, whole = (np.abs((theta - start) / scale).max() for start in (last, mean))
        if solution.problem.digest or not len(data.pieces) or step <= _SETTLED * whole:
            break
        counts = data.expected_counts(np.append(log(theta), solution.mean_point[len(theta) :]))[1]
    return theta


MATTERS = {Role.VAGUE: 0.5, Role.POOLED: 1.0, Role.STATED: 0.5}
"""In posterior standard deviations. Pooling is meant to move rows, so it is allowed more."""
HARMLESS_CASES = 1.5
"""One row's prior is worth up to a case. Next to a count of 0 that is a standard deviation, yet harmless."""


def are_pulled(centres: Floats, variances: Floats) -> Bools:
    """`pull_on` for many single probabilities under vague priors. `centres` is (probabilities, 2)."""
    fitted, other = centres.T
    shifts = np.abs(fitted - other)
    deviations = np.sqrt(variances)
    is_slight = (shifts < deviations) & (shifts < np.minimum(fitted, 1 - fitted) / 10)
    is_many_cases = shifts * (fitted * (1 - fitted) - variances) > HARMLESS_CASES * variances
    return (shifts > np.maximum(MATTERS[Role.VAGUE] * deviations, 1e-12)) & is_many_cases & ~is_slight
