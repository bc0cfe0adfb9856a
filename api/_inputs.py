"""From the `model`, `data` and `prior` arguments to a problem."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, cast

from dirinet.core.arrays import Bools
from dirinet.core.data.cases import Cases
from dirinet.core.data.reduction import Reduction, reduce_cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, notify
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.core.posterior.building import (
    RULED_OUT_BY_PRIOR,
    ImpossibleData,
    name_the_impossible,
    problem_for,
)
from dirinet.core.posterior.fitted import Prepared
from dirinet.core.priors.matching import with_states_of
from dirinet.core.priors.resolution import network_prior, notice_of_unused_tables
from dirinet.core.priors.whole import BDe, Expert, as_prior
from dirinet.core.sequences.data import Sequences
from dirinet.core.sequences.dynamic import Dynamic
from dirinet.core.sequences.model import STATE
from dirinet.formats.networks import is_network_path, read_network
from dirinet.formats.tables import reduce_data
from dirinet.formats.tables.reading import read_cases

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
    model: Any, data: Any, prior: Any = None, *, keep_barren: bool = False, **reading: Any
) -> Prepared:
    """Read and reduce the data, give each row its prior, and refuse cases that the prior rules out."""
    model = as_model(model)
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
    model, reduction, summary, cases = reduced(
        model, data, lambda m: network_prior(m, prior)[0].possible, keep_barren, **reading
    )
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
    return Prepared(problem.model, problem, prior_name, summary, cases)


def notice_of_single_steps(cases: Cases | None) -> None:
    """For data that is asked about: one column of steps is easily given as many sequences."""
    if isinstance(cases, Sequences) and len(cases.names) > 1 == cases.lengths.max():
        notify(ONE_STEP_EACH)


def prepare_any(model: Any, data: Any, prior: Any, **reading: Any) -> Prepared:
    """`prepare`, with a notice if the model's tables play no part."""
    prepared = prepare(model, data, prior, **reading)
    notice_of_unused_tables(prepared.model, prior)
    return prepared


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
