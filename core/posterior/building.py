"""From reduced data and a `prior=` argument to a problem."""

from typing import Any

from dirinet.core.arrays import Bools
from dirinet.core.data.case_inference import refuse_impossible
from dirinet.core.data.cases import Cases
from dirinet.core.data.reduction import Reduction
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.posterior.problem import Problem
from dirinet.core.priors.resolution import network_prior

RULED_OUT_BY_PRIOR = "the fixed rows and structural zeros of the prior"


def problem_for(
    network: Network, data: Reduction, prior: Any, cases: Cases | None, *, fill_undefined: bool = False
) -> tuple[Problem, str]:
    """The problem, and a name for its prior. A case that the prior rules out is an error that names it."""
    rows, prior_name = network_prior(network, prior, fill_undefined=fill_undefined)
    problem = Problem(network._layout, rows, data, network.hidden)
    if not rows.possible.all() and not problem.is_possible:
        if cases is not None:
            refuse_impossible(network, cases, rows.possible, RULED_OUT_BY_PRIOR)
        raise ImpossibleData(rows.possible)
    return problem, prior_name


class ImpossibleData(DirinetError):
    """Some case is impossible, and the cases are not at hand to say which."""

    def __init__(self, possible: Bools) -> None:
        super().__init__(f"The data is impossible under {RULED_OUT_BY_PRIOR}.")
        self.possible = possible
