"""From the `model`, `data` and `prior` arguments to a problem."""

import os
from functools import partial
from typing import Any, NoReturn, Unpack

from dirinet.core.arrays import Bools
from dirinet.core.data.case_inference import refuse_impossible
from dirinet.core.data.cases import Cases
from dirinet.core.data.reduction import reduce_cases
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.posterior.building import RULED_OUT_BY_PRIOR, ImpossibleData, problem_for
from dirinet.core.posterior.fitted import Prepared
from dirinet.core.priors.matching import with_states_of
from dirinet.core.priors.whole import BDe, Expert, as_prior
from dirinet.formats.networks import is_network_path, read_network
from dirinet.formats.tables import Reading, reduce_data


def as_network(model: Any) -> Network:
    """A `Network`, a structure, the path of a model or network file, or a result that has a `.network`."""
    model = getattr(model, "network", model)
    if isinstance(model, Network):
        return model
    if isinstance(model, os.PathLike) or (isinstance(model, str) and is_network_path(model)):
        return read_network(model)
    if hasattr(model, "_kind"):
        raise DirinetError("This needs a network. An HMM is a model for `fit`, `estimate` and `check`.")
    if hasattr(model, "columns"):
        raise DirinetError("The first argument is the model, and the data comes after it.")
    return Network(model)


def prepare(
    model: Any, data: Any, prior: Any = None, *, keep_barren: bool = False, **reading: Unpack[Reading]
) -> Prepared:
    """Read and reduce the data, give each row its prior, and refuse cases that the prior rules out."""
    network = as_network(model)
    if isinstance(default := as_prior(prior).default, BDe | Expert):
        network = with_states_of(network, default.network)
    if len(network.declared_states) == len(network.variables):
        network._layout  # noqa: B018  (a table past the limit is refused before any data is read)
    reducer = partial(reduce_cases, keep_barren=keep_barren)
    network, reduction, summary, cases = reduce_data(data, network, reducer, **reading)
    try:
        problem, prior_name = problem_for(network, reduction, prior, cases)
    except ImpossibleData as error:
        raise_impossible(network, data, None, error.possible, **reading)
    return Prepared(network, problem, prior_name, summary, cases)


def raise_impossible(
    network: Network,
    data: Any,
    cases: Cases | None,
    possible: Bools,
    cause: str = RULED_OUT_BY_PRIOR,
    **reading: Unpack[Reading],
) -> NoReturn:
    """Name the case that needs a cell which is not `possible`, reading the data again if it was not kept."""
    refuse = partial(refuse_impossible, possible=possible, cause=cause)
    if cases is None:
        reduce_data(data, network, refuse, keep_rows=0, **reading)
    else:
        refuse(network, cases)
    raise DirinetError(f"The data is impossible under {cause}.")
