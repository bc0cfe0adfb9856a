"""Bivariate residuals: pairs of observed variables that stay dependent given the hidden ones.

The residual of a pair (X, Y) is its two-way table of counts, less the table that is expected if each case's Y
follows its parents alone, hidden ones at their probabilities for that case. It is the gradient of the
log-likelihood in a direct effect of X on Y.

A fit bends the classes toward a dependent pair, which shrinks that pair's residual and spreads it over the
others. So the part that a change of θ could absorb is taken out, by regression on the gradients in θ. The
discrepancy is what is left, squared in units of its variance: Rao's score statistic for the direct effect.

It is worked out at posterior draws of θ, for the data and for replicates drawn given θ, which gives a
posterior predictive p. Since the discrepancy hardly depends on θ, that p is not too cautious.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dirinet.checks.fit.pairs import PairChecks, candidate_sources, ranked
from dirinet.core.arrays import Floats, Ints, log, starts_of
from dirinet.core.data.cases import Cases
from dirinet.core.errors import LimitError
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.progress import report_progress
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.simulation import simulate_codes
from dirinet.engine.factors import ancestors
from dirinet.learning.identifiability import MOST_PARAMETERS
from dirinet.posterior.solution import Solution

_MOST_DRAWS = 10
_MOST_WORK = 5e10
"""Draws × cells of pairs × simulated cases × columns. Past it, fewer draws; far past it, no check."""
_STEP = 1e-6
_LEAST_VARIANCE = 0.5
"""In cases², added to every cell's, so that one case in a rare cell is no alarm."""


class _Scored(NamedTuple):
    """Distinct cases, with the gradients of their log-likelihoods at one θ."""

    cases: Cases
    by_parameter: Floats
    """(cases, parameters)"""
    by_state: dict[int, Floats]
    """For each target, (cases, its states): 1 for the state that the case has, less the chance of each."""

    def residuals(self, source: int, target: int, n_states: int) -> Floats:
        """(cases, cells of the pair's table)"""
        has_state = self.cases.codes[source, :, None] == np.arange(n_states)
        return (has_state[:, :, None] * self.by_state[target][:, None]).reshape(len(self.cases), -1)


def check_residuals(
    network: Network,
    solution: Solution,
    unseen: Sequence[str],
    completions: Sequence[Cases],
    replicates: int,
    rng: np.random.Generator,
) -> PairChecks:
    """`completions` are the same cases, of weight 1. Any with an intervention are left out."""
    completions = [cases.take(np.flatnonzero(~cases.was_set.any(axis=0))) for cases in completions]
    pairs = _pairs_near(network, unseen)
    prior = solution.problem.prior
    n_states = network._families.n_states
    cells = _parameters(network, prior, np.unique(pairs).tolist())
    targets = np.unique(pairs[:, 1])
    size = max(5000, 30 * len(cells))
    pair_cells = n_states[pairs].prod(axis=1).astype(float)
    work = size * pair_cells @ (pair_cells + len(cells) + replicates / _MOST_DRAWS)
    if len(cells) > MOST_PARAMETERS or work > 3 * _MOST_WORK:
        raise LimitError(
            f"Bivariate residuals were left out: {len(pairs):,} pairs with {len(cells):,} parameters are "
            "too many."
        )
    n_draws = int(np.clip(_MOST_WORK // max(work, 1), 1, _MOST_DRAWS))
    each = -(-replicates // n_draws)
    found = np.zeros((len(pairs), n_draws, 1 + each))
    if len(pairs) and len(completions[0]):
        log_thetas = solution.label_free.new_log_theta(rng, n_draws).T
        for i, (log_theta, cases) in enumerate(zip(log_thetas, itertools.cycle(completions))):
            simulated = Cases(simulate_codes(network, np.exp(log_theta), size, rng))
            both = (
                some.without(network._graph, np.isin(network.variables, unseen))
                for some in (cases, simulated)
            )
            real, model = (_scored(network, log_theta, cells, targets, some) for some in both)
            found[:, i] = _discrepancies(pairs, n_states, real, model, each, rng)
            report_progress("Checking bivariate residuals", i + 1, n_draws)
    pooled = found[..., 1:].reshape(len(pairs), n_draws * each)
    testable = pooled.mean(axis=1) > 0.01  # the other pairs can be fitted exactly, whatever their counts
    return ranked(pairs[testable, 0], pairs[testable, 1], found[testable, :, 0], pooled[testable])


def _pairs_near(network: Network, unseen: Sequence[str]) -> Ints:
    """(pairs, 2) observed variables that share tables with unseen ones, and that a new arc could join."""
    families = ([*network.parents(name), name] for name in network.variables)
    near = {name for family in families if set(family) & set(unseen) for name in family}
    sources = [set(line.tolist()) for line in candidate_sources(network)]
    pairs = [
        (a, b) if a in sources[b] else (b, a)
        for a, b in itertools.combinations(sorted(map(network._position, near.difference(unseen))), 2)
        if a in sources[b] or b in sources[a]
    ]
    return np.array(pairs, int).reshape(-1, 2)


def _parameters(network: Network, prior: RowDistributions, variables: list[int]) -> Ints:
    """One cell for each free parameter that these variables' probabilities depend on."""
    layout = network._layout
    first_cells = network._graph.table_starts[ancestors(network, variables)]
    in_tables = np.isin(layout.table_starts[layout.table_of_row], first_cells)
    cells = np.flatnonzero(in_tables[prior.row_of_cell] & (prior.alpha > 0))
    return cells[1:][np.diff(prior.row_of_cell[cells]) == 0]


def _scored(network: Network, log_theta: Floats, cells: Ints, targets: Ints, cases: Cases) -> _Scored:
    """By a small step in the log odds of each of the `cells`, and of each target's states in all its rows."""
    starts = 1 + len(cells) + starts_of(network._families.n_states[targets])
    nearby = np.repeat(log_theta[:, None], starts[-1], axis=1)
    distinct = cases.distinct()[0]
    nearby[cells, 1 + np.arange(len(cells))] += _STEP
    nearby = nearby[np.r_[*(network._layout.table(name).cells for name in network.variables)]]
    untied = network.replace(tied=(), states=dict(network.declared_states)) if network.tied else network
    for target, start in zip(targets, starts, strict=False):
        table = untied._layout.tables[target]
        steps = _STEP * np.tile(np.eye(len(table.states)), (table.n_rows, 1))
        nearby[table.cells, start : start + len(table.states)] += steps
    totals = np.add.reduceat(np.exp(nearby), untied._layout.row_starts[:-1])[untied._layout.row_of_cell]
    values = CaseLikelihoods(untied, distinct)(nearby - log(totals))
    with np.errstate(invalid="ignore"):  # a case that this θ rules out gets 0
        by_parameter, *by_state = np.hsplit(np.nan_to_num(values - values[:, :1]) / _STEP, starts[:-1])
    return _Scored(distinct, by_parameter[:, 1:], dict(zip(targets.tolist(), by_state, strict=True)))


def _discrepancies(
    pairs: Ints, n_states: Ints, real: _Scored, model: _Scored, replicates: int, rng: np.random.Generator
) -> Floats:
    """(pairs, 1 + replicates) for the real cases, and for replicates drawn from the `model`'s many cases."""
    counts = real.cases.frequencies
    shares = model.cases.frequencies / model.cases.frequencies.sum()
    expected = counts.sum() * shares[:, None]
    excesses = rng.multinomial(int(counts.sum()), shares, replicates).T - expected
    gradients = model.by_parameter - shares @ model.by_parameter
    weighted = expected * gradients
    totals = np.column_stack([counts @ real.by_parameter, gradients.T @ excesses])
    # The identity stands for the prior, and keeps a direction that no case informs out of the regression.
    inverse = np.linalg.inv(gradients.T @ weighted + np.eye(gradients.shape[1]))
    found = np.empty((len(pairs), 1 + replicates))
    for i, (source, target) in enumerate(pairs.tolist()):
        seen, by_case = (scored.residuals(source, target, n_states[source]) for scored in (real, model))
        by_case -= shares @ by_case
        covariances = by_case.T @ weighted
        slopes = covariances @ inverse
        left = np.column_stack([counts @ seen, by_case.T @ excesses]) - slopes @ totals
        variance = (
            by_case.T @ (expected * by_case) - slopes @ covariances.T + _LEAST_VARIANCE * np.eye(len(left))
        )
        found[i] = (left * np.linalg.solve(variance, left)).sum(axis=0)
    return np.maximum(found, 0)
