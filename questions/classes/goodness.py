"""The likelihood-ratio statistic G² of a latent class model, against the table with no structure at all."""

import math

import numpy as np

from dirinet.core.data.cases import GAP, Cases, with_positive_weights
from dirinet.core.data.encoded import Encoded
from dirinet.core.network.model import Network
from dirinet.engine.data.reduction import reduce_cases
from dirinet.learning.em import maximize
from dirinet.posterior.building import problem_for

MOST_CELLS_WITH_GAPS = 5_000


def saturated_log_likelihood(items: Encoded) -> float:
    """The highest log-likelihood of any joint distribution: Σ N_y log(N_y / N) over the distinct cases.

    With gaps it is found by EM on the whole table, and is NaN if that has too many cells or does not
    converge.
    """
    cases = with_positive_weights(Cases(items.cases.codes, items.cases.weights).distinct()[0])
    if not (cases.codes == GAP).any():
        return float(cases.frequencies @ np.log(cases.frequencies / cases.frequencies.sum()))
    names = items.network.variables
    states = items.network.declared_states
    if math.prod(map(len, states.values())) > MOST_CELLS_WITH_GAPS:
        return math.nan
    order = [names[v] for v in np.argsort((cases.codes == GAP).sum(axis=1), kind="stable")]
    complete = Network({name: order[: order.index(name)] for name in names}, states)
    problem, _ = problem_for(complete, reduce_cases(complete, cases), None, None)
    optimum = maximize(
        problem, "ml", np.random.default_rng(0)
    )  # one start: the likelihood is concave in the cells
    return optimum.point.log_likelihood if optimum.converged else math.nan
