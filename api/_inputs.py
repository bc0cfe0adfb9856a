"""From the `model`, `data` and `prior` arguments to a problem."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np

from dirinet.core.arrays import Bools
from dirinet.core.data.cases import Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, DirinetWarning, issue, listing, notify
from dirinet.core.kernels import unthreaded_products
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.priors.whole import BDe, Expert, as_prior
from dirinet.core.sequences.data import Sequences
from dirinet.core.sequences.dynamic import Dynamic
from dirinet.core.sequences.model import STATE
from dirinet.engine.data.reduction import Reduction, reduce_cases
from dirinet.formats.networks import is_network_path, read_network
from dirinet.formats.tables import reduce_data, rereadable
from dirinet.formats.tables.reading import read_cases
from dirinet.formats.tables.sources import is_dask_frame
from dirinet.learning.choice import open_nodes, with_nodes_chosen
from dirinet.learning.covariates import MOST_CASES, linked_with, links_for, relinked
from dirinet.learning.groups import for_reading, refuse_stray_groups, with_effects
from dirinet.learning.pooling import with_pools
from dirinet.posterior.building import (
    RULED_OUT_BY_PRIOR,
    ImpossibleData,
    name_the_impossible,
    problem_for,
)
from dirinet.posterior.fitted import Prepared
from dirinet.posterior.matching import with_states_of
from dirinet.posterior.resolution import network_prior, open_tables, unused_tables

ONE_STEP_EACH = (
    "No sequence has more than one step, so the data says nothing about the transitions. If these "
    "steps are one sequence, give them as one list, or leave `sequence` out."
)


def as_model(model: Any) -> Model:
    """A model, the structure of a network, the path of a model or network file, or a result that has one."""
    if isinstance(own := getattr(model, "model", model), Dynamic):
        return own
    if isinstance(model := getattr(model, "network", model), Network):
        return model
    if is_network_path(model):
        return read_network(model)
    if hasattr(model, "columns"):
        raise DirinetError("The first argument is the model, and the data comes after it.")
    return Network(model)


def as_network(model: Any) -> Network:
    """`as_model`, for work that is not defined over time."""
    if not isinstance(network := as_model(getattr(model, "network", model)), Network):
        raise DirinetError("This needs a network, and an HMM or a Dynamic is a model over time.")
    return network


def prepare(
    model: Any,
    data: Any,
    prior: Any = None,
    *,
    keep_barren: bool = False,
    links: bool = False,
    chooses: bool = True,
    **reading: Any,
) -> Prepared:
    """Read and reduce the data, give each row its prior, and refuse cases that the prior rules out.

    With `links`, covariates that have none get those that the data shows. It `chooses` the nodes that nobody
    named by the data too, and then refuses a column that looks like forgotten groups.
    """
    model = as_model(model)
    data = rereadable(data) if (links or chooses) and (model.nodes or model.covariates) else data
    if isinstance(default := as_prior(prior).default, BDe | Expert):
        if not isinstance(model, Network):
            raise DirinetError(
                f"{default} takes its tables from a network. Over time, give the rows their exponents: "
                'Prior(Uniform(), {"transition | from=1": Dirichlet([9, 1])}).'
            )
        model = with_states_of(model, default.network)
    for key, own in (*as_prior(prior).overrides.items(), *model.priors.items()):
        if isinstance(own, Expert) and isinstance(model, Network):
            model = with_states_of(model, own.network, [*model.parents(key.table), model._name(key.table)])
    if len(model.declared_states) + len(model.numeric) == len(model.variables):
        model._layout  # noqa: B018  (a table past the limit is refused before any data is read)
    notes: tuple[str, ...] = ()
    cases: Cases | None
    refuse_stray_groups(model)
    if model.groups:
        model, cases, summary = read_model_cases(for_reading(model), data, **reading)
        model, cases, notes = with_effects(model, cases, is_survey=summary.is_survey)
        reduction = reduce_cases(model, cases, keep_barren=keep_barren)
    else:
        checks = (
            {"are_independent": True}
            if chooses and isinstance(model, Network) and model._named_groups is None
            else {}
        )
        model, reduction, summary, cases = reduced(
            model, data, lambda m: network_prior(m, prior)[0].possible, keep_barren, **reading | checks
        )
    again = _Again(data, reading, summary, cases)
    if not chooses and model._unnamed:
        model = model.replace(nodes=model.nodes)
    if not model.groups and open_nodes(model):
        chosen, notes = with_nodes_chosen(model, again.sample(model))
        if chosen.nodes != model.nodes:
            reduction = again.reduced(chosen)
        model = chosen
    try:
        problem, prior_name = problem_for(model, reduction, prior, cases)
    except ImpossibleData as error:
        raise_impossible(model, data, None, error.possible, **reading)
    if (
        isinstance(cases, Sequences)
        and cases.lengths.max(initial=0) == 1
        and len(model.declared_states.get(STATE, "..")) > 1
    ):
        notify(ONE_STEP_EACH)
    prepared = Prepared(problem.model, problem, prior_name, summary, cases, notes)
    return _linked(prepared, again) if links and len(model.covariates) > 1 else prepared


@dataclass
class _Again:
    """The cases once more: as they were kept, or else from the data."""

    data: Any
    reading: dict[str, Any]
    summary: DataSummary
    cases: Cases | None
    _sample: Cases | None = None

    def sample(self, model: Model) -> Cases:
        if self.cases is None and self._sample is None:
            self._sample = self._read(model, partial(_every, -(-self.summary.rows // MOST_CASES)))
        return cast(Cases, self._sample if self.cases is None else self.cases)

    def reduced(self, model: Model) -> Reduction:
        """A cluster is asked again even for few cases, since their pieces may have to stay there."""
        is_spread = (self.reading.get("scheduler") or is_dask_frame(self.data)) and not model.groups
        if self.cases is None or is_spread:
            return self._read(model, reduce_cases)
        return reduce_cases(model, self.cases)

    def _read(self, model: Model, reducer: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=DirinetWarning):  # they have been issued
            return reduce_data(self.data, as_network(model), reducer, keep_rows=0, **self.reading).value


def _linked(prepared: Prepared, again: _Again) -> Prepared:
    model = prepared.model
    cases = prepared.cases
    gaps = prepared.summary.gaps
    if isinstance(cases, Sequences):
        firsts = cases.take(np.flatnonzero(cases.is_first))
        if gaps and (linked := linked_with(model, firsts, model.covariates, gaps)):
            raise DirinetError(
                f"{listing(linked)} depend on one another, but the graph takes them as independent, so their "
                "gaps would be filled wrongly. Add arcs among them, or keep the graph with `covariates=[]`."
            )
    if not isinstance(model, Network) or model.links:
        return prepared
    return relinked(prepared, links_for(prepared, again.sample(model)), again.reduced)


def _every(step: int, network: Network, cases: Cases) -> Cases:
    return cases.take(np.arange(0, len(cases), step))


def notice_of_single_steps(cases: Cases | None) -> None:
    """For data that is asked about: one column of steps is easily given as many sequences."""
    if isinstance(cases, Sequences) and len(cases.names) > 1 == cases.lengths.max():
        notify(ONE_STEP_EACH)


@unthreaded_products()
def prepare_any(model: Any, data: Any, prior: Any, *, pools: bool = True, **reading: Any) -> Prepared:
    """`prepare` as for `fit`: with links, and with a notice if the model's tables play no part.

    The default prior `pools` thin tables, or else is uniform.
    """
    prepared = prepare(model, data, prior, links=True, **reading)
    issue(unused_tables(as_model(model) if prepared.model.covariates else prepared.model, prior))
    names = open_tables(prepared.model, prior) if pools else ()
    return with_pools(prepared._replace(problem=replace(prepared.problem, open_tables=names)))


def reduced(
    model: Model,
    data: Any,
    possible: Callable[[Model], Bools] | None = None,
    keep_barren: bool = False,
    **reading: Any,
) -> tuple[Model, Reduction, DataSummary, Cases | None]:
    """The model with what the data shows, the reduction, and the cases if they are few enough to keep.

    `possible` gives the cells that the prior allows, for that model.
    """
    if isinstance(model, Network):
        return reduce_data(data, model, partial(reduce_cases, keep_barren=keep_barren), **reading)
    model, cases, summary = read_model_cases(model, data, **reading)
    sharpened = model._sharpened(cases, possible(model)) if possible else cases
    return model, reduce_cases(model, sharpened, keep_barren=keep_barren), summary, cases


def read_model_cases(model: Model, data: Any, **reading: Any) -> tuple[Model, Cases, DataSummary]:
    """All the cases, or all the sequences."""
    if isinstance(model, Network):
        return read_cases(data, model, **reading)
    from dirinet.formats.sequences.reading import read_sequences

    return read_sequences(data, cast(Dynamic, model), **reading)


def raise_impossible(
    network: Model,
    data: Any,
    cases: Cases | None,
    possible: Bools,
    cause: str = RULED_OUT_BY_PRIOR,
    **reading: Any,
) -> NoReturn:
    """Name the case that needs a cell which is not `possible`, reading the data again if it was not kept."""
    refuse = partial(name_the_impossible, possible=possible, cause=cause)
    if cases is None:
        reduce_data(data, as_network(network), refuse, keep_rows=0, **reading)
    else:
        refuse(network, cases)
    raise DirinetError(f"The data is impossible under {cause}.")
