"""Leave-one-out prediction in closed form, where the data reduces to counts.

Without one unit, a case or a sequence, the rows are still independent. So its probability is a product over
the rows that it uses. A row of weight w stands for w units, of which one is left out; if w < 1, all of it.
"""

import numpy as np

from dirinet.analytic import finite
from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.data.cases import Cases, cells_of, complete_values
from dirinet.core.network.base import Model
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.core.special import log_rising


def exact_leave_one_out(model: Model, prior: RowDistributions, counts: Floats, cases: Cases) -> Floats:
    """log P(unit | all the others) for each unit. Any gaps must have no observed descendant.

    In a Dirichlet row, a unit with the counts c has the probability Π (α′)_c / (Σ α′)_(Σ c), in rising
    factorials, where α′ is the prior's exponents plus the other units' counts.
    """
    graph = model._graph
    n = len(cases.bounds) - 1
    unit_of = np.repeat(np.arange(n), np.diff(cases.bounds))
    left_out = np.minimum(cases.frequencies[cases.bounds[:-1]], 1.0)

    def rising(units: Ints, places: Ints, alpha: Floats, seen: Floats) -> Floats:
        pairs, times = np.unique(units * len(alpha) + places, return_counts=True)
        unit, place = np.divmod(pairs, len(alpha))
        others = alpha[place] + np.maximum(seen[place] - left_out[unit] * times, 0)
        return np.bincount(unit, log_rising(others, times), n)

    row_alpha = prior.sums(prior.alpha)
    row_counts = prior.sums(counts)
    total = np.zeros(n)
    for start in np.unique(graph.table_starts[:-1]):
        uses = {f: complete_values(graph, f, cases) for f in np.flatnonzero(graph.table_starts == start)}
        units = np.concatenate([unit_of[at] for at, _ in uses.values()])
        cells = np.concatenate([cells_of(graph, family, values) for family, (_, values) in uses.items()])
        rows = prior.row_of_cell[cells]
        is_free = prior.alpha[cells] > 0
        total += rising(units[is_free], cells[is_free], prior.alpha, counts)
        total -= rising(units[is_free], rows[is_free], row_alpha, row_counts)
        is_known = ~is_free & (prior.kind[rows] != Kind.FINITE)
        total += np.bincount(units[is_known], log(prior.fixed[cells[is_known]]), n)
        for row in filter(rows.__contains__, prior.finite):
            own = np.zeros((prior.starts[row + 1] - prior.starts[row], n))
            np.add.at(own, (cells[rows == row] - prior.starts[row], units[rows == row]), 1)
            others = np.maximum(counts[prior.cells(row), None] - left_out * own, 0)
            total += finite.log_marginal_likelihood(prior.finite[row], others + own)
            total -= finite.log_marginal_likelihood(prior.finite[row], others)
    return total
