"""Which tables the default prior pools, and the terms of each pool's regression.

A uniform prior adds a case to every cell. An answer that averages many rows narrows as they add up, while
that bias stays. So a table that is left to the default is pooled, unless it is so small or so full that the
bias cannot show.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Bools, Floats, log, spans
from dirinet.core.errors import listing
from dirinet.core.network.layout import Table
from dirinet.core.network.row_priors import Hierarchical
from dirinet.core.priors.pools import Parents, Pool
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.posterior.fitted import Prepared
from dirinet.posterior.problem import Problem
from dirinet.posterior.symmetry import groups_with

_OTHERWISE = "; otherwise "
FEWEST_ROWS = 4
_RARE = 0.1
_LOPSIDED = 1 / 4
"""The smallest row against the largest. In rows of like size, the added cases cancel."""
_FULL = 10
"""A row is full if it expects this many cases of the rarest state. In a full table of R rows, that state has
this many times R² cases too, so the R cases that the prior adds are under a third of their sd."""
_MOST_COEFFICIENTS = 400
_MOST_PARENTS_A_TERM = 3
_MOST_INTERACTIONS = 10
_MOST_WORK = 2e7
"""Rows with cases × columns, over all the interactions that are tried."""
_SD_OF_INTERACTIONS = 1.5
"""In the test of one, in log odds."""


def with_pools(prepared: Prepared) -> Prepared:
    """`pooled`, with a name for the prior that says so."""
    problem = pooled(prepared.problem)
    layout = problem.layout
    names = [layout.names[layout.table_of_row[pool.rows[0]]] for pool in problem.prior.pools]
    name = prepared.prior_name.rpartition(_OTHERWISE)[2]
    if by_default := [name for name in names if name in problem.open_tables]:
        name = f"Hierarchical for {listing(by_default)}, whose rows are pooled{_OTHERWISE}{name}"
    return prepared._replace(problem=problem, prior_name=name)


def pooled(problem: Problem) -> Problem:
    """With the `open_tables` pooled if they are thin, and every pool's terms chosen, by the cases."""
    prior = unpooled(problem)
    tables = [problem.layout.table(name) for name in problem.open_tables]
    tables = [table for table in tables if _is_worth_pooling(problem, table, prior.free[table.rows])]
    if tables and problem.hidden:
        apart = _labelled_apart(replace(problem, prior=prior))
        tables = [table for table in tables if not apart[table.rows].any()]
    if not (tables or prior.pools):
        return problem
    counts = _expected_counts(problem, prior)
    kind = prior.kind.copy()
    alpha = prior.alpha.copy()
    pools = list(prior.pools)
    usual = Hierarchical()
    for table in tables:
        settings = np.flatnonzero(prior.free[table.rows])
        if not _is_full(counts[table.cells].reshape(table.n_rows, -1)[settings]):
            rows = table.rows.start + settings
            kind[rows] = Kind.POOLED
            alpha[spans(prior.starts, rows)] = usual.strength / len(table.states)
            pools.append(Pool(rows, usual.strength, usual.spread, table.shape, settings))
    chosen = (
        _with_terms(pool, counts[spans(prior.starts, pool.rows)].reshape(len(pool.rows), -1))
        if pool.chooses_terms
        else pool
        for pool in sorted(pools, key=lambda pool: pool.rows[0])
    )
    return replace(problem, prior=replace(prior, kind=kind, alpha=alpha, pools=tuple(chosen)))


def unpooled(problem: Problem) -> RowDistributions:
    """The prior with the `open_tables` uniform, as it is before any case is seen."""
    layout = problem.layout
    prior = problem.prior
    if not prior.pools:
        return prior
    is_open = np.isin(layout.names, problem.open_tables)[layout.table_of_row] & prior.free
    return replace(
        prior,
        kind=np.where(is_open, Kind.DIRICHLET, prior.kind),
        alpha=np.where(is_open[prior.row_of_cell], 1.0, prior.alpha),
        pools=tuple(pool for pool in prior.pools if not is_open[pool.rows[0]]),
    )


def _is_worth_pooling(problem: Problem, table: Table, is_free: Bools) -> bool:
    """With few rows, only if the added case would pass for a rare event in the smallest of them: no event in
    20 cases would then be a clear harm beside 20 in 20,000."""
    if is_free.sum() >= FEWEST_ROWS:
        return True
    counts = problem.data.counts[table.cells].reshape(table.n_rows, -1)[is_free]
    sizes = counts.sum(axis=1)[counts.any(axis=1)]
    if len(sizes) < 2:
        return False
    rate = (counts[counts.sum(axis=1).argmax()].min() + 1) / sizes.max()
    return bool(rate < _RARE and rate * sizes.min() < 1 and sizes.min() < _LOPSIDED * sizes.max())


def _labelled_apart(problem: Problem) -> Bools:
    """(rows,) those of a hidden variable that is labelled anew in each of several groups.

    A pool across the groups would pair their classes by resemblance, with a mode for each pairing.
    """
    by_variable = (groups_with(problem, variable) for variable in problem.hidden)
    return np.isin(problem.groups.rows, [group for own in by_variable if len(own) > 1 for group in own])


def _expected_counts(problem: Problem, prior: RowDistributions) -> Floats:
    """Gaps are shared out as the complete families suggest. Each row leans on its table's base rates, so that
    the noise of thin rows is not counted again."""
    counts = problem.data.counts
    if not len(problem.data.pieces) or not problem.data.pieces.have_gaps.any():
        return counts
    leaning = counts.copy()
    for own in problem.layout.split(leaning).values():
        base_rates = own.reshape(-1, own.shape[-1]).sum(axis=0) + 1
        own += _FULL * base_rates / base_rates.sum()
    leaning *= prior.alpha > 0
    theta = np.divide(leaning, prior.totals(leaning), out=prior.centre.copy(), where=prior.alpha > 0)
    return problem.data.expected_counts(np.append(log(theta), problem.centre[len(theta) :]))[1]


def _is_full(counts: Floats) -> bool:
    rarest = counts.sum(axis=0).min()
    in_thinnest_row = rarest * counts.sum(axis=1).min() / max(counts.sum(), 1)
    return bool(rarest >= _FULL * len(counts) ** 2 and in_thinnest_row >= _FULL)


def _with_terms(pool: Pool, counts: Floats) -> Pool:
    """Every parent, as far as there is room, and then interactions for as long as one raises the evidence.

    A term with all the parents would add nothing, since each row has its own deviation already.
    """
    parents = [at for at in np.argsort(pool.shape[:-1], kind="stable").tolist() if pool.shape[at] > 1]
    parents = [at for at in parents if np.ptp(np.unravel_index(pool.settings, pool.shape[:-1])[at])]
    pool = replace(pool, terms=())
    for at in parents if len(parents) > 1 else ():
        if _has_room(pool, (at,)):
            pool = replace(pool, terms=tuple(sorted([*pool.terms, (at,)])))
    present = [at for (at,) in pool.terms]
    by_order = [
        list(itertools.combinations(present, order))
        for order in range(2, min(len(parents) - 1, _MOST_PARENTS_A_TERM) + 1)
    ]
    work = np.cumsum([sum(map(pool.width, terms)) for terms in by_order]) * counts.any(axis=1).sum()
    log_odds = {
        term: -math.log(len(terms))
        for terms, so_far in zip(by_order, work, strict=True)
        if 0 < so_far <= _MOST_WORK or (terms is by_order[0] and so_far)
        for term in terms
    }
    for _ in range(_MOST_INTERACTIONS):
        tried = [term for term in log_odds if term not in pool.terms and _has_room(pool, term)]
        gains = _log_bayes_factors(pool, counts, tried) + [log_odds[term] for term in tried]
        if not gains.max(initial=0) > 0:
            break
        pool = replace(pool, terms=(*pool.terms, tried[gains.argmax()]))
    return pool


def _has_room(pool: Pool, term: Parents) -> bool:
    return pool.size + pool.width(term) * (pool.shape[-1] - 1) <= _MOST_COEFFICIENTS


def _log_bayes_factors(pool: Pool, counts: Floats, terms: list[Parents]) -> Floats:
    """For adding each term, from the slope and the information that its columns have at the present fit."""
    if not terms:
        return np.zeros(0)
    from dirinet.analytic.pooled import derivatives, information, laplace

    fit = laplace(pool, counts)
    occupied = counts.any(axis=1)
    settings = pool.settings[occupied]
    present = pool.columns(settings)
    slopes, by_row = derivatives(
        pool, pool.exponents(fit.centre[:, None], settings)[..., 0], counts[occupied]
    )
    found = []
    for term in terms:
        columns = _SD_OF_INTERACTIONS * pool.columns(settings, [term])
        mimicked = fit.basis.T @ information(present, by_row, columns)
        precision = information(columns, by_row, columns) - mimicked.T @ mimicked + np.eye(mimicked.shape[1])
        slope = (columns.T @ slopes).ravel()
        found.append((slope @ np.linalg.solve(precision, slope) - np.linalg.slogdet(precision)[1]) / 2)
    return np.array(found)
