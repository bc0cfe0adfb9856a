"""Leave-one-out prediction in closed form, where the data reduces to counts.

Without one case, the rows are still independent, and the case's probability is the product of the means of
the cells that it uses. A row of weight w stands for w cases, of which one is left out; if w < 1, all of it.
"""

import numpy as np

from dirinet.analytic import rows as closed_forms
from dirinet.core.arrays import Floats, log
from dirinet.core.data.cases import Cases, cells_of, complete_values
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.special import log_rising
from dirinet.engine.data.case_inference import family_cells


def exact_leave_one_out(network: Network, prior: RowDistributions, counts: Floats, cases: Cases) -> Floats:
    """log P(case | all the others) for each case. Any gaps must have no observed descendant."""
    left_out = np.minimum(cases.frequencies, 1.0)
    total = np.zeros(len(cases))
    row_alpha = prior.totals(prior.alpha)
    row_counts = prior.totals(counts)
    for used in family_cells(network, cases):
        users = np.flatnonzero(used >= 0)
        cells = used[users]
        removed = left_out[users]
        means = prior.fixed[cells]
        above = prior.alpha[cells] + np.maximum(counts[cells] - removed, 0)  # rounding only
        below = row_alpha[cells] + np.maximum(row_counts[cells] - removed, 0)
        np.divide(above, below, out=means, where=prior.alpha[cells] > 0)
        for row in set(prior.finite).intersection(np.unique(prior.row_of_cell[cells]).tolist()):
            here = np.flatnonzero(prior.row_of_cell[cells] == row)
            at = cells[here] - prior.starts[row], np.arange(len(here))
            others = np.repeat(counts[prior.cells(row), None], len(here), axis=1)
            others[at] -= removed[here]
            means[here] = closed_forms.bayesian_estimate(
                closed_forms.posterior(prior.select(np.array([row])), others)
            )[at]
        total[users] += log(means)
    return total


def exact_leave_unit_out(model: Model, prior: RowDistributions, counts: Floats, cases: Cases) -> Floats:
    """The same for each case or sequence where it may use a row several times. No row may be finite.

    A unit with the counts c has the Dirichlet-multinomial probability Π (α′)_c / Π (Σ α′)_(Σ c), in rising
    factorials, where α′ is the prior's exponents plus the other units' counts.
    """
    graph = model._graph
    n = len(cases.bounds) - 1
    unit_of = np.repeat(np.arange(n), np.diff(cases.bounds))
    uses = [complete_values(graph, family, cases) for family in range(len(graph.nodes))]
    units = np.concatenate([unit_of[at] for at, _ in uses])
    cells = np.concatenate([cells_of(graph, family, values) for family, (_, values) in enumerate(uses)])
    left_out = np.minimum(cases.frequencies[cases.bounds[:-1]], 1.0)
    is_free = prior.alpha[cells] > 0
    total: Floats = np.zeros(n) + np.bincount(units[~is_free], log(prior.fixed[cells[~is_free]]), n)
    for sign, places, alpha, seen in (
        (1, cells, prior.alpha, counts),
        (-1, prior.row_of_cell[cells], prior.sums(prior.alpha), prior.sums(counts)),
    ):
        (unit, place), times = np.unique([units[is_free], places[is_free]], axis=1, return_counts=True)
        others = alpha[place] + np.maximum(seen[place] - left_out[unit] * times, 0)
        total += sign * np.bincount(unit, log_rising(others, times.astype(float)), n)
    return total
