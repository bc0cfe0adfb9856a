"""How `fit`, `estimate`, `check` and a posterior's updates treat a hidden Markov model."""

from typing import Any

import numpy as np

from dirinet._kinds import ModelKind
from dirinet.core.arrays import Bools, Floats
from dirinet.core.data.reduction import Reduction
from dirinet.core.errors import DirinetError, listing, notify
from dirinet.core.labels import position
from dirinet.core.posterior.building import RULED_OUT_BY_PRIOR
from dirinet.core.posterior.fitted import Prepared
from dirinet.core.posterior.problem import Problem
from dirinet.core.priors.resolution import resolve_prior
from dirinet.core.priors.whole import BDe, Expert, as_prior
from dirinet.core.sequences.data import Sequences, SequenceSummary
from dirinet.core.sequences.model import STATE, MarkovModel
from dirinet.core.sequences.pieces import reduce_sequences, refuse_impossible
from dirinet.formats.sequences.reading import read_sequences


def as_hmm(given: Any) -> MarkovModel:
    """An `HMM`, or the model of an estimate."""
    if not isinstance(model := getattr(given, "model", given), MarkovModel):
        raise DirinetError(f"With an HMM, this must be an HMM that has tables, not {given!r:.80}.")
    return model


def _prepare(
    model: Any, data: Any, prior: Any = None, *, keep_barren: bool = False, **reading: Any
) -> Prepared:
    whole = as_prior(prior)
    if isinstance(whole.default, BDe | Expert):
        raise DirinetError(
            f"{whole.default} takes its tables from a network. For an HMM, give the rows their exponents: "
            'Prior(Uniform(), {"transition | from=1": Dirichlet([9, 1])}).'
        )
    model, sequences, summary = read_sequences(data, as_hmm(model), **reading)
    rows = resolve_prior(model._layout, whole)
    reduction = reduce_sequences(model._layout, sequences, rows.possible, keep_barren=keep_barren)
    problem = Problem(model._layout, rows, reduction, (STATE,))
    if not rows.possible.all() and not problem.is_possible:
        _raise_impossible(model, data, sequences, rows.possible)
    if sequences.lengths.max(initial=0) == 1 < len(model.states):
        notify(
            "No sequence has more than one step, so the data says nothing about the transitions. If these "
            "steps are one sequence, give them as one list, or leave `sequence` out."
        )
    return Prepared(model, problem, str(whole), summary, sequences)


def _reduce(
    model: MarkovModel, data: Any, possible: Bools | None, **reading: Any
) -> tuple[MarkovModel, Reduction, SequenceSummary, Sequences]:
    model, sequences, summary = read_sequences(data, model, **reading)
    return model, reduce_sequences(model._layout, sequences, possible), summary, sequences


def _raise_impossible(
    model: MarkovModel,
    data: Any,
    sequences: Sequences,
    possible: Bools,
    cause: str = RULED_OUT_BY_PRIOR,
    **reading: Any,
) -> None:
    refuse_impossible(model._layout, sequences, possible, cause)
    raise DirinetError(f"The data is impossible under {cause}.")


def _with_symbols_of(model: MarkovModel, source: MarkovModel) -> MarkovModel:
    """`model` with the channels of `source`, if it leaves all its own symbols to the data."""
    if any(channel.symbols for channel in model._channels):
        return model
    return model._settled(source._channels, source._columns)


def _theta_in(source: Any, target: MarkovModel, role: str) -> Floats:
    """Tables, states and symbols are matched by name."""
    source = as_hmm(source)
    tables, flat = source._layout.split(source._theta), []
    if set(tables) != set(target._layout.names):
        raise DirinetError(
            f"The tables of {role} are {listing(tables)}, not {listing(target._layout.names)}."
        )
    for table in target._layout.tables:
        values = tables[table.name]
        for at, (axis, theirs) in enumerate(
            zip(table.axes, source._layout.table(table.name).axes, strict=True)
        ):
            if len(axis.states) != len(theirs.states):
                raise DirinetError(
                    f"{table.name!r} has {listing(theirs.states)} in {role}, but {listing(axis.states)} in "
                    "the model. They must be the same."
                )
            order = [position(label, theirs.states, f"in {table.name!r} of {role}") for label in axis.states]
            values = values.take(order, axis=at)
        flat.append(values.ravel())
    return np.concatenate(flat)


def _notice_of_unused_tables(model: MarkovModel, prior: Any) -> None:
    if model.tables and prior is None:
        notify(
            "The HMM's tables are not used: their prior is uniform. To hold a row, give it a `Fixed` prior."
        )


HMM_KIND = ModelKind(
    as_model=as_hmm,
    prepare=_prepare,
    reduce=_reduce,
    raise_impossible=_raise_impossible,
    with_states_of=_with_symbols_of,
    theta_in=_theta_in,
    notice_of_unused_tables=_notice_of_unused_tables,
)
