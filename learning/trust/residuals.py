"""Bivariate residuals: pairs of observed variables that are more associated than hidden ones explain.

A pair's residual is its two-way table of counts less the table that θ expects. A fit bends the classes toward
a dependent pair, which shrinks that pair's residual and spreads it over the others. So the part that a change
of θ could absorb is taken out first, by regressing the table's cells on the cases' gradients. The discrepancy
is what is left, squared in units of its variance: about χ² under the model, and close to the gain in 2 log L
from letting the pair depend on each other.

It is worked out at posterior draws of θ, for the data and for replicates drawn given θ, which gives a
posterior predictive p. Since the discrepancy hardly depends on θ, that p is not too cautious.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.analytic.identifiability import MOST_PARAMETERS
from dirinet.core.arrays import Floats, Ints, log, starts_of
from dirinet.core.data.case_inference import CaseLikelihoods
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.engine.factors import ancestors
from dirinet.core.errors import LimitError
from dirinet.core.network.model import Network
from dirinet.core.network.simulation import simulate_codes
from dirinet.core.posterior.solution import Solution
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.progress import report_progress
from dirinet.learning.trust.pairs import PairChecks, candidate_sources, ranked

_MOST_DRAWS = 10
_MOST_WORK = 1e10
"""Draws × pairs × simulated cases × columns. Past it there are fewer draws; far past it, no check."""
_MOST_CELLS = 400
"""In one pair's table."""
_STEP = 1e-6
_LEAST_VARIANCE = 0.5
"""In cases², added to every cell's, so that one case in a rare cell is no alarm."""


class _Population(NamedTuple):
    """Cases simulated at one θ, which stand for the model."""

    cases: Cases
    """Distinct, with weights that sum to 1."""
    gradients: Floats
    """(cases, parameters), centred."""
    excesses: Floats
    """(cases, replicates) each replicate's count, less the expected one."""


def check_residuals(
    network: Network,
    solution: Solution,
    unseen: Sequence[str],
    completions: Sequence[Cases],
    replicates: int,
    rng: np.random.Generator,
) -> PairChecks:
    """`completions` are the same cases, of weight 1, with gaps in the `unseen` variables only."""
    pairs, prior = _pairs_near(network, unseen), solution.problem.prior
    cells = _parameters(network, prior, np.unique(pairs).tolist())
    size, n_cases = max(5000, 30 * len(cells)), len(completions[0])
    work = len(pairs) * size * (len(cells) + replicates / _MOST_DRAWS)
    if len(cells) > MOST_PARAMETERS or work > 3 * _MOST_WORK:
        raise LimitError(
            f"Bivariate residuals were left out: {len(pairs):,} pairs and {len(cells):,} parameters are too "
            "many."
        )
    n_draws = int(np.clip(_MOST_WORK // max(work, 1), 1, _MOST_DRAWS))
    each = -(-replicates // n_draws)
    observed, replicated = np.zeros((len(pairs), n_draws)), np.zeros((len(pairs), n_draws, each))
    if len(pairs) and n_cases:
        log_thetas = solution.label_free.new_log_theta(rng, n_draws)
        starts, margins = _two_way_cases(network, pairs)
        expected = n_cases * np.exp(CaseLikelihoods(network, margins)(log_thetas))
        for i, cases in zip(range(n_draws), itertools.cycle(completions)):
            nearby, cases = _nearby(prior, log_thetas[:, i], cells), cases.distinct()[0]
            population = _population(network, nearby, unseen, size, (n_cases, each), rng)
            tables = np.split(expected[:, i], starts[1:-1])
            found = _discrepancies(
                network, pairs, tables, cases, _gradients(network, cases, nearby), population
            )
            observed[:, i], replicated[:, i] = found[:, 0], found[:, 1:]
            report_progress("Checking bivariate residuals", i + 1, n_draws)
    pooled = replicated.reshape(len(pairs), n_draws * each)
    testable = pooled.mean(axis=1) > 0.01  # the others' tables can be fitted exactly, whatever they hold
    return ranked(pairs[testable, 0], pairs[testable, 1], observed[testable], pooled[testable])


def _pairs_near(network: Network, unseen: Sequence[str]) -> Ints:
    """(pairs, 2) observed variables that share tables with unseen ones, and that a new arc could join."""
    families = ([*network.parents(name), name] for name in network.variables)
    near = {name for family in families if set(family) & set(unseen) for name in family}
    sources, sizes = [set(line.tolist()) for line in candidate_sources(network)], network._families.n_states
    pairs = [
        (a, b) if a in sources[b] else (b, a)
        for a, b in itertools.combinations(sorted(map(network._position, near.difference(unseen))), 2)
        if (a in sources[b] or b in sources[a]) and sizes[a] * sizes[b] <= _MOST_CELLS
    ]
    return np.array(pairs, int).reshape(-1, 2)


def _parameters(network: Network, prior: RowDistributions, variables: list[int]) -> Ints:
    """One cell for each free parameter that these variables' probabilities depend on."""
    in_tables = np.isin(network._layout.table_of_row, ancestors(network, variables))
    cells = np.flatnonzero(in_tables[prior.row_of_cell] & (prior.alpha > 0))
    return cells[1:][np.diff(prior.row_of_cell[cells]) == 0]


def _two_way_cases(network: Network, pairs: Ints) -> tuple[Ints, Cases]:
    """For each cell of each pair's table, a case that shows nothing else; and where each pair's start."""
    shapes = network._families.n_states[pairs]
    starts = starts_of(shapes.prod(axis=1))
    codes = np.full((len(network.variables), starts[-1]), GAP, np.int16)
    for pair, shape, start in zip(pairs, shapes, starts, strict=False):
        codes[pair, start : start + shape.prod()] = np.indices(shape).reshape(2, -1)
    return starts, Cases(codes)


def _nearby(prior: RowDistributions, log_theta: Floats, cells: Ints) -> Floats:
    """(all cells, 1 + `cells`) log θ, and then log θ after a small step in each softmax parameter."""
    nearby = np.repeat(log_theta[:, None], 1 + len(cells), axis=1)
    nearby[cells, 1 + np.arange(len(cells))] += _STEP
    return nearby - log(prior.totals(np.exp(nearby)))


def _gradients(network: Network, cases: Cases, nearby: Floats) -> Floats:
    """(cases, parameters); 0 for a case that this θ rules out."""
    values = CaseLikelihoods(network, cases)(nearby)
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(values[:, 1:] - values[:, :1]) / _STEP


def _population(
    network: Network,
    nearby: Floats,
    unseen: Sequence[str],
    size: int,
    replicates: tuple[int, int],
    rng: np.random.Generator,
) -> _Population:
    """`replicates` is the number of cases in each, and how many there are."""
    codes = simulate_codes(network._families, np.exp(nearby[:, 0]), size, rng)
    codes[[network._position(name) for name in unseen]] = GAP
    cases = Cases(codes).distinct()[0]
    (n_cases, n), shares = replicates, cases.frequencies / size
    gradients = _gradients(network, cases, nearby)
    excesses = rng.multinomial(n_cases, shares, n) - n_cases * shares
    return _Population(replace(cases, weights=shares), gradients - shares @ gradients, excesses.T)


def _discrepancies(
    network: Network,
    pairs: Ints,
    expected: Sequence[Floats],
    cases: Cases,
    gradients: Floats,
    population: _Population,
) -> Floats:
    """(pairs, 1 + replicates) for the data, and then for each replicate."""
    from scipy.sparse import csc_array

    n, (simulated, own, excesses) = cases.frequencies.sum(), population
    weighted = n * simulated.frequencies[:, None] * own
    # The identity stands for the prior, and keeps a direction that no case informs out of the regression.
    inverse = np.linalg.inv(own.T @ weighted + np.eye(own.shape[1]))
    scores = np.column_stack([cases.frequencies @ gradients, own.T @ excesses])
    columns, each_once = np.hstack([weighted, excesses]), np.arange(len(simulated) + 1)
    found = np.empty((len(pairs), scores.shape[1]))
    for i, ((a, b), table) in enumerate(zip(pairs, expected, strict=True)):
        width = np.int64(network._families.n_states[b])
        real, cell = (width * c.codes[a] + c.codes[b] for c in (cases, simulated))
        sums = csc_array((np.ones(len(cell)), cell, each_once), (len(table), len(cell))) @ columns
        covariances, replicated = np.hsplit(sums, [own.shape[1]])
        residuals = np.column_stack([np.bincount(real, cases.frequencies, len(table)) - table, replicated])
        slopes, shares = covariances @ inverse, np.bincount(cell, simulated.frequencies, len(table))
        residuals -= slopes @ scores
        variance = (
            np.diag(n * shares + _LEAST_VARIANCE) - n * np.outer(shares, shares) - slopes @ covariances.T
        )
        found[i] = (residuals * np.linalg.solve(variance, residuals)).sum(axis=0)
    return np.maximum(found, 0)
