"""Leaving out of a sampler the rows of a large pool that no case can have used.

They say nothing about the pool's state. Given that, each is its Dirichlet prior, and is drawn when needed.
"""

from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Bools
from dirinet.learning.samplers.sampling import sample
from dirinet.posterior.blocks import Sample
from dirinet.posterior.fitted import Sampling
from dirinet.posterior.pools import Pools
from dirinet.posterior.problem import Problem

_FEWEST_LEFT_OUT = 250
_REASON = "No case can have used these rows. Given what they share with the others, each is Dirichlet"


def sample_used_rows(problem: Problem, sampling: Sampling, rng: np.random.Generator) -> list[Sample]:
    """`sample`; and if rows were left out, the same draws of their pools' states with no cell."""
    if not (unused := _unused(problem)).any():
        return [sample(problem, sampling, rng)]
    drawn = sample(replace(problem, prior=problem.prior.with_fixed(unused)), sampling, rng)
    pools = Pools(problem.layout, problem.prior)
    names = (name for pool in problem.prior.pools if unused[pool.rows].any() for name in pools.names(pool))
    shared = {name: drawn.shared[name] for name in names}
    states = Sample(
        drawn.cells[:0], drawn.log_theta[:0], drawn.method, _REASON, drawn.converged, shared=shared
    )
    return [drawn, states]


def _unused(problem: Problem) -> Bools:
    """(rows,) none of a table with several pools, or with hidden labels, whose states are not all kept."""
    layout = problem.layout
    prior = problem.prior
    unused = np.zeros(layout.n_rows, bool)
    if all(len(pool.rows) <= _FEWEST_LEFT_OUT for pool in prior.pools):
        return unused
    everything = np.append(prior.free, np.ones(len(layout.nodes), bool))
    is_read = problem.data.pieces.components(layout.row_of_cell, everything)[0][: layout.n_rows] >= 0
    is_used = is_read | (prior.sums(problem.data.counts) > 0)
    tables = [int(layout.table_of_row[pool.rows[0]]) for pool in prior.pools]
    for pool, table in zip(prior.pools, tables, strict=True):
        is_hidden = any(axis.variable in problem.hidden for axis in layout.tables[table].axes)
        rows = pool.rows[~is_used[pool.rows]]
        if _FEWEST_LEFT_OUT <= len(rows) < len(pool.rows) and tables.count(table) == 1 and not is_hidden:
            unused[rows] = True
    return unused
