"""All the pools of a prior: where their states lie, and their names."""

from collections.abc import Container, Iterator, Mapping

import numpy as np

from dirinet.core.arrays import Floats, spans, starts_of
from dirinet.core.network.layout import Layout, Table
from dirinet.core.priors.pools import Pool
from dirinet.core.priors.rows import RowDistributions


class Pools:
    """`shared` is their states, end to end."""

    def __init__(self, layout: Layout, prior: RowDistributions) -> None:
        self.layout = layout
        self.prior = prior
        self.cells = [spans(prior.starts, pool.rows).reshape(len(pool.rows), -1) for pool in prior.pools]
        """For each pool, (rows, states)."""
        self.starts = starts_of([pool.size for pool in prior.pools])

    def __bool__(self) -> bool:
        return bool(self.cells)

    def split(self, shared: Floats) -> Iterator[tuple[Pool, Floats]]:
        return zip(self.prior.pools, np.split(shared, self.starts[1:])[:-1], strict=True)

    def exponents(self, shared: Floats) -> Floats:
        """(cells, draws) the prior's exponents, given `shared` of shape (parameters, draws)."""
        alpha = np.repeat(self.prior.alpha[:, None], shared.shape[1], axis=1)
        for (pool, states), cells in zip(self.split(shared), self.cells, strict=True):
            alpha[cells] = pool.exponents(states, pool.settings)
        return alpha

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        """(parameters, n) from the prior."""
        return np.vstack([np.zeros((0, n)), *(pool.draws(rng, n) for pool in self.prior.pools)])

    def labelled(self, shared: Floats, unlabelled: Container[str] = ()) -> dict[str, Floats]:
        """Each pool's strength, means and effects by name, from `shared` of shape (parameters, ...).

        What depends on the labels of `unlabelled` variables is left out, since those are interchangeable.
        """
        named = dict[str, Floats]()
        for pool, states in self.split(shared):
            flat = states.reshape(pool.size, -1)
            values = np.vstack([np.exp(flat[0]), np.exp(pool.log_means(flat)), flat[pool.shape[-1] :]])
            is_open = [axis.variable in unlabelled for axis in self.table_of(pool).axes]
            kept = 1 if is_open[-1] else 1 + pool.shape[-1] if any(is_open) else None
            named |= dict(zip(self.names(pool)[:kept], values.reshape(-1, *shared.shape[1:]), strict=False))
        return named

    def states(self, pool: Pool, named: Mapping[str, Floats]) -> Floats | None:
        """(size, draws) the inverse of `labelled`; None if that left something out."""
        if not all(name in named for name in self.names(pool)):
            return None
        values = np.array([named[name].ravel() for name in self.names(pool)])
        first = 1 + pool.shape[-1]
        return pool.state(np.log(values[0]), np.log(values[1:first]), values[first:])

    def table_of(self, pool: Pool) -> Table:
        return self.layout.tables[self.layout.table_of_row[pool.rows[0]]]

    def names(self, pool: Pool) -> list[str]:
        table = self.table_of(pool)
        names = [f"strength of {table.name}", *(f"mean of {table.name}={state}" for state in table.states)]
        for term, size in zip(pool.terms, np.diff(pool.term_starts), strict=True):
            parents = ":".join(table.parents[at].name for at in term)
            names += [f"effect {i + 1} of {parents} on {table.name}" for i in range(size)]
        if sum(table.rows.start <= other.rows[0] < table.rows.stop for other in self.prior.pools) > 1:
            return [f"{name} (the pool of {self.layout.describe_row(pool.rows[0])})" for name in names]
        return names
