"""Kinds of model: what networks and hidden Markov models do differently. All the rest is shared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dirinet._inputs import as_network, prepare, raise_impossible
from dirinet.core.arrays import Floats
from dirinet.core.data.reduction import reduce_cases
from dirinet.core.network.model import Network
from dirinet.core.posterior.fitted import Prepared
from dirinet.core.priors.matching import theta_in, with_states_of
from dirinet.core.priors.resolution import notice_of_unused_tables
from dirinet.formats.tables import reduce_data


@dataclass(frozen=True)
class ModelKind:
    """A model of any kind has `tables`, `_layout`, `_theta` and `_with_theta`, as a `Network` does."""

    as_model: Callable[[Any], Any]
    prepare: Callable[..., Prepared]
    """(model, data, prior, keep_barren=, **reading)"""
    reduce: Callable[..., tuple[Any, Any, Any, Any]]
    """(settled model, data, possible cells or None, **reading) → model, reduction, summary, cases."""
    raise_impossible: Callable[..., None]
    """(model, data, cases, possible cells, cause=, **reading)"""
    with_states_of: Callable[[Any, Any], Any]
    theta_in: Callable[[Any, Any, str], Floats]
    """The tables of one model as a flat vector of another."""
    notice_of_unused_tables: Callable[[Any, Any], None]


def kind_of(model: Any) -> ModelKind:
    """The kind of a `model` argument, or of an estimate's. What names no kind of its own is a network."""
    return getattr(getattr(model, "model", model), "_kind", NETWORK)


def prepare_any(model: Any, data: Any, prior: Any, **reading: Any) -> Prepared:
    """Read and reduce the data for a model of any kind, with a notice if its tables play no part."""
    kind = kind_of(model)
    prepared = kind.prepare(model, data, prior, **reading)
    kind.notice_of_unused_tables(prepared.model, prior)
    return prepared


def _reduce(network: Network, data: Any, possible: Any, **reading: Any) -> tuple[Any, Any, Any, Any]:
    return reduce_data(data, network, reduce_cases, **reading)


NETWORK = ModelKind(
    as_model=as_network,
    prepare=prepare,
    reduce=_reduce,
    raise_impossible=raise_impossible,
    with_states_of=with_states_of,
    theta_in=theta_in,
    notice_of_unused_tables=notice_of_unused_tables,
)
