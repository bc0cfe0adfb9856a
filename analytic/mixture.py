"""The exact posterior of a group of rows that gaps tie together.

The likelihood is a polynomial in θ: each piece is a sum of monomials, one for each way to fill its gaps.
Multiplied out, it has one monomial for each distinct total of completed counts, and each monomial times a
conjugate prior is a conjugate posterior. Equal totals are merged after every multiplication.
"""

import math
from typing import NamedTuple

import numpy as np

from dirinet.analytic import rows as closed_forms
from dirinet.core.arrays import Floats, Ints, chunks, counting, log, log_sum_exp
from dirinet.core.distinct import distinct_runs
from dirinet.core.errors import DirinetError, LimitError, listing
from dirinet.core.limits import current_limits, enforce
from dirinet.core.priors.rows import FiniteRow, Kind, RowDistributions
from dirinet.posterior.blocks import Mixture
from dirinet.posterior.problem import Problem

_WORK_PER_TERM = 40
"""Multiplying out may form this many monomials, before merging, for each term that is allowed."""


class Polynomial(NamedTuple):
    powers: Ints
    """(monomials, cells) completed counts; or (monomials, words), once they are `_packed`."""
    log_coefficients: Floats


class _PastLimit(Exception):
    pass


def exact_block(part: Problem, most_terms: int | None = None) -> Mixture:
    """The posterior of the unknown rows of `part`. Past `most_terms`, or the limit, it is a `LimitError`."""
    most = min(most_terms or current_limits().mixture_terms, current_limits().mixture_terms)
    rows = np.flatnonzero(part.prior.free)
    prior = part.prior.select(rows)
    tables = part.layout.table_of_row[rows]
    names = listing(part.layout.names[table] for table in np.unique(tables))
    if part.free_nodes:
        node = part.layout.nodes[part.free_nodes[0]]
        why = "gaps tie it to others" if node.is_conjugate else f"it is {node.node}"
        raise LimitError(
            f'The posterior of {node.name!r} has no closed form, since {why}. Use method="auto".'
        )
    if prior.pools:
        raise LimitError(f'A hierarchical prior, as on {names}, has no closed form. Use method="auto".')
    choices = math.prod(len(finite.candidates) for finite in prior.finite.values())
    if (prior.kind == Kind.FINITE).all() and choices <= most:
        return _finite_table(part, prior, choices, names)
    if not part.data.pieces.has_whole_weights:
        raise LimitError(
            f"The exact posterior of {names} needs whole weights on the cases with gaps, and some are "
            'fractions. Use method="auto" or "nuts".'
        )
    try:
        likelihood = _multiplied_out(part, most)
    except _PastLimit:
        raise LimitError(
            f"The exact posterior of {names} is a mixture of more terms than the limit of {most:,} allows. "
            'Use method="auto" to sample it. To raise the limit, use '
            "`with dirinet.limits(mixture_terms=...)` or `--limit mixture_terms=...`."
        ) from None
    counts = likelihood.powers.T + part.data.counts[part.prior.free_cells, None]
    log_weights = likelihood.log_coefficients + closed_forms.log_marginal_likelihood(prior, counts).sum(
        axis=0
    )
    kept = _possible(log_weights, names)
    return _normalised(part, closed_forms.posterior(prior, counts[:, kept]), log_weights[kept], "mixture")


def _finite_table(part: Problem, prior: RowDistributions, choices: int, names: str) -> Mixture:
    """Bayes' rule over every choice of one candidate for each row."""
    enforce("memory_bytes", 32 * choices * len(prior.fixed), f"The table of candidates for {names}")
    finite = {}
    log_weights = np.zeros(choices)
    stride = 1
    for row, (candidates, log_prior) in prior.finite.items():
        choice = np.arange(choices) // stride % len(candidates)
        finite[row] = FiniteRow(candidates, log(np.arange(len(candidates))[:, None] == choice).astype(float))
        log_weights += log_prior[choice]
        stride *= len(candidates)
    terms = RowDistributions(
        prior.starts, prior.kind, np.zeros((len(prior.fixed), choices)), prior.fixed, finite
    )
    for chosen in chunks(choices, part.layout.n_cells):
        theta = np.repeat(part.prior.fixed[:, None], len(chosen), axis=1)
        theta[part.prior.free_cells] = closed_forms.bayesian_estimate(terms.pick(chosen))
        log_weights[chosen] += part.data.log_likelihoods(part.points(np.arange(len(theta)), log(theta)))
    kept = _possible(log_weights, names)
    return _normalised(part, terms.pick(kept), log_weights[kept], "finite table")


def _possible(log_weights: Floats, names: str) -> Ints:
    if not len(kept := np.flatnonzero(log_weights > -np.inf)):
        raise DirinetError(
            f"No choice among the candidates for {names} makes all the cases possible at once. "
            "Add a candidate that gives them a probability above 0."
        )
    return kept


def _normalised(part: Problem, terms: RowDistributions, log_weights: Floats, method: str) -> Mixture:
    log_evidence = float(log_sum_exp(log_weights))
    weights = np.exp(log_weights - log_evidence)
    return mixture_of(part.prior.free_cells, terms, weights / weights.sum(), log_evidence, method)


def mixture_of(
    cells: Ints, terms: RowDistributions, weights: Floats, log_evidence: float, method: str
) -> Mixture:
    """The mixture with its moments. Its variance is that within the terms, plus that between their means."""
    _, means, variances = closed_forms.with_moments(terms)
    mean = means @ weights
    variance = (variances + (means - mean[:, None]) ** 2) @ weights
    return Mixture(cells, terms, weights, log_evidence, method, means, mean, variance)


def _multiplied_out(part: Problem, most: int) -> Polynomial:
    """∏ piece^weight, as a polynomial in the unknown cells."""
    pieces = part.data.pieces
    n_cells = len(part.prior.free_cells)
    if len(pieces) > most or pieces.n_completions().sum() > 4 * most:
        raise _PastLimit
    factors = []
    least = 1.0
    directions = np.zeros(n_cells, bool)
    for piece, weight in enumerate(pieces.weights):
        factors.append(_piece_polynomial(part, piece))
        # A quick lower bound on the terms. A piece that varies a cell which no earlier piece varies
        # multiplies their number by at least weight + 1, and any other that varies adds at least its weight.
        varied = np.ptp(factors[-1].powers, axis=0) > 0
        least = least * (weight + 1) if (varied & ~directions).any() else least + weight * varied.any()
        directions |= varied
        if least > most:
            raise _PastLimit
    highest = pieces.weights.astype(np.int64) @ np.array([factor.powers.max(axis=0) for factor in factors])
    kind = np.min_scalar_type(highest.max())
    product = Polynomial(_packed(np.zeros((1, n_cells), np.int64), kind), np.zeros(1))
    work = 0
    for factor, left in zip(factors, map(int, pieces.weights), strict=True):
        packed = factor._replace(powers=_packed(factor.powers, kind))
        size = len(factor.powers)
        while left:
            times = left if size <= 3 else 1  # a short sum is raised to a power directly
            while times > 1 and len(product.powers) * math.comb(times + size - 1, times) > most:
                times //= 2
            formed = len(product.powers) * math.comb(times + size - 1, times)
            if (work := work + formed) > _WORK_PER_TERM * most or formed > 10 * most:
                raise _PastLimit
            enforce("memory_bytes", formed * (16 * packed.powers.shape[1] + 64), "The exact mixture")
            product = _times(product, _power(packed, times))
            left -= times
            if len(product.powers) > most:
                raise _PastLimit
    enforce("memory_bytes", 64 * n_cells * len(product.powers), "The exact mixture", 'Use method="auto".')
    return product._replace(powers=product.powers.view(kind)[:, :n_cells])


def _piece_polynomial(part: Problem, piece: int) -> Polynomial:
    """One piece's likelihood. Fixed cells go into the coefficients."""
    cells = part.data.pieces.completions(piece)
    free = part.prior.free_cells
    cells = cells[part.prior.possible[cells].all(axis=1)]
    unknown = part.prior.free[part.prior.row_of_cell[cells]]
    enforce("memory_bytes", 24 * len(cells) * len(free), "The exact mixture", 'Use method="auto".')
    powers = np.zeros((len(cells), len(free)), np.int64)
    np.add.at(powers, (np.nonzero(unknown)[0], np.searchsorted(free, cells[unknown])), 1)
    return _merged(Polynomial(powers, np.log(np.where(unknown, 1.0, part.prior.fixed[cells])).sum(axis=1)))


def _times(first: Polynomial, second: Polynomial) -> Polynomial:
    powers = (first.powers[:, None] + second.powers).reshape(-1, first.powers.shape[1])
    return _merged(Polynomial(powers, np.add.outer(first.log_coefficients, second.log_coefficients).ravel()))


def _power(base: Polynomial, n: int) -> Polynomial:
    """The multinomial theorem: one monomial for each way to share `n` among those of `base`."""
    from scipy.special import gammaln

    if n == 1:
        return base
    shares = np.zeros((1, 0), np.int64)
    for _ in range(len(base.powers) - 1):
        room = n + 1 - shares.sum(axis=1)
        shares = np.column_stack([np.repeat(shares, room, axis=0), counting(room)])
    shares = np.column_stack([shares, n - shares.sum(axis=1)])
    log_ways = gammaln(n + 1) - gammaln(shares + 1).sum(axis=1)
    return Polynomial(shares @ base.powers, log_ways + shares @ base.log_coefficients)


def _merged(polynomial: Polynomial) -> Polynomial:
    powers, log_coefficients = polynomial
    group, firsts = distinct_runs(np.arange(len(powers) + 1) * powers.shape[1], powers.ravel())
    top = np.full(len(firsts), -np.inf)
    np.maximum.at(top, group, log_coefficients)
    return Polynomial(powers[firsts], top + np.log(np.bincount(group, np.exp(log_coefficients - top[group]))))


def _packed(counts: Ints, kind: np.dtype) -> Ints:
    """Side by side in 64-bit words. While no count passes its `kind`, adding words adds the counts."""
    return np.pad(counts.astype(kind), ((0, 0), (0, -counts.shape[1] % (8 // kind.itemsize)))).view(np.int64)
