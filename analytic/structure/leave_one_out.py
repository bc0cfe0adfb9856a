"""Leave-one-out prediction in closed form, where the data reduces to counts.

Without one case, the rows are still independent, and the case's probability is the product of the means of
the cells that it uses. A row of weight w stands for w cases, of which one is left out; if w < 1, all of it.
"""

import numpy as np

from dirinet.analytic import rows as closed_forms
from dirinet.core.arrays import Floats, log
from dirinet.core.data.case_inference import family_cells
from dirinet.core.data.cases import Cases
from dirinet.core.network.model import Network
from dirinet.core.priors.rows import RowDistributions


def exact_leave_one_out(network: Network, prior: RowDistributions, counts: Floats, cases: Cases) -> Floats:
    """log P(case | all the others) for each case. Any gaps must have no observed descendant."""
    left_out, total = np.minimum(cases.frequencies, 1.0), np.zeros(len(cases))
    row_alpha, row_counts = prior.totals(prior.alpha), prior.totals(counts)
    for used in family_cells(network, cases):
        users = np.flatnonzero(used >= 0)
        cells, removed = used[users], left_out[users]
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
