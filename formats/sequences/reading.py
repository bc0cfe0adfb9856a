"""From the `data` argument to encoded sequences."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.encoded import Encoded
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find
from dirinet.core.network.model import Network
from dirinet.core.sequences.data import Sequences, SequenceSummary
from dirinet.core.sequences.dynamic import Columns, Dynamic
from dirinet.core.sequences.model import HMM, STATE, renamed
from dirinet.core.text import counted
from dirinet.core.validate import non_negative, one_of
from dirinet.engine.data.case_inference import describe_value
from dirinet.engine.data.simulation import blank_cases
from dirinet.formats.sequences import lists
from dirinet.formats.sequences.arrangement import Arrangement, arranged, in_order
from dirinet.formats.sequences.layout import Header, columns_in, refuse_joined_sequences
from dirinet.formats.sequences.options import SequenceReading
from dirinet.formats.tables import read_cases, read_columns
from dirinet.formats.tables.options import checked_options, labels_in
from dirinet.formats.tables.survey import NoValuesError
from dirinet.formats.tables.task import option_columns
from dirinet.formats.tables.wanted import Wanted

_LAYOUT = ("symbol", "sequence", "state", "time", "schedule")
_OPTIONS = [name for name in SequenceReading.__annotations__ if name not in ("intervened", "scheduler")]
_PANEL_OPTIONS = [*(name for name in _OPTIONS if name not in ("symbol", "state")), "intervened"]
_KNOWN_STATE = "known state"


class Read[M](NamedTuple):
    model: M
    """With all its symbols and cut points, and the columns that were read."""
    sequences: Sequences
    summary: SequenceSummary


def read_sequences[M: Dynamic](data: Any, model: M, **reading: Unpack[SequenceReading]) -> Read[M]:
    """The sequences in a list, an array, or anything that the reader of tables takes."""
    given: dict[str, Any] = {name: value for name, value in reading.items() if value is not None}
    for name in given:
        one_of(name, _OPTIONS if isinstance(model, HMM) else _PANEL_OPTIONS, "option for sequences")
    layout = {name: given.pop(name) for name in _LAYOUT if name in given}
    try:
        read: Any = _from_lists if lists.is_listed(data) else _from_table
        return read(data, model, layout, given)
    except NoValuesError:
        if not isinstance(model, HMM):
            raise
        raise DirinetError(
            "The sequences show no symbol, or none in one of their columns, so the symbols are not known. "
            "Declare them, as in HMM(2, symbols=['yes', 'no']) or --symbols, or give data that has some."
        ) from None


def _from_lists(data: Any, model: Dynamic, layout: dict[str, Any], reading: dict[str, Any]) -> Read[Dynamic]:
    if not isinstance(model, HMM):
        raise DirinetError(
            "A Dynamic reads a table with a row for each step. Name its `sequence` and `time` columns."
        )
    if named := [name for name in layout if name != "state"]:
        raise DirinetError(f"`{named[0]}` is for a table, but the data is a list of sequences. Leave it out.")
    sequences = lists.as_sequences(data, "the data", flat_text=model.variables[1] in model.declared_states)
    starts = lists.starts_in(sequences)
    is_unnamed = "" in model._emitted
    width = None if is_unnamed and not model.tables else len(model._emitted)
    values = lists.channels_of(lists.end_to_end(sequences), width, starts)
    if is_unnamed:
        names = [str(i + 1) for i in range(len(values))] if len(values) > 1 else ["symbol"]
        model = model._emitting(dict.fromkeys(names, ""))
    table = dict(zip(model._emitted, values, strict=True))
    state = _KNOWN_STATE if "state" in layout else None
    if state:
        table[state] = _listed_states(layout["state"], starts)
    given = reading.pop("weights", False)
    weights = None if given is False else _listed_weights(given, len(sequences))
    reading |= {"weights": False, "skip_last": 0, "are_symbols": True}
    variable_of = _variables_by_column(model, state)
    encoded = read_cases(lists.Steps(table, starts=starts), _carrier(model, variable_of), **reading)
    return _as_sequences(model, variable_of, model._columns, encoded, in_order(starts), weights)


def _listed_states(given: Any, starts: Ints) -> Any:
    states = lists.as_sequences(given, "`state`")
    lengths = np.diff(starts)
    if len(states) != len(lengths):
        raise DirinetError(
            f"`state` has {counted(len(states), 'list')} for {counted(len(lengths), 'sequence')}."
        )
    for i, (known, length) in enumerate(zip(states, lengths, strict=True)):
        if len(known) != length:
            raise DirinetError(
                f"Sequence {i + 1} has {counted(length, 'step')}, but `state` gives it "
                f"{counted(len(known), 'state')}. Write None where the state is not known."
            )
    return lists.end_to_end(states)


def _listed_weights(given: Any, n: int) -> Floats:
    if isinstance(given, str) or (weights := non_negative(given, "The weights")).shape != (n,):
        raise DirinetError(
            f"`weights` needs a number for each of the {counted(n, 'sequence')}, not {given!r:.60}."
        )
    return weights


def _from_table(data: Any, model: Dynamic, layout: dict[str, Any], reading: dict[str, Any]) -> Read[Dynamic]:
    weights = checked_options(reading, model.reading).weight_column
    source, header, columns = _opened(data, model, layout, reading)
    if isinstance(model, HMM):
        symbol = labels_in(layout["symbol"], "symbol") if "symbol" in layout else None
        model = model._emitting(_emitted_columns(header, model, symbol, {*columns[:3], weights}))
    if model._groupings and not columns.sequence:
        raise DirinetError(
            "With groups, name the column that tells sequences apart, which may be the same: "
            f"`sequence={model.groups[-1]!r}` (--sequence)."
        )
    own = [name for name in _variables_by_column(model) if name not in model.groups]
    _refuse_repeats([*own, *filter(None, columns[:3])])
    with_states = [
        *(name for name in model._node_of if name not in model.numeric),
        *(key.table for key in model.priors),
    ]
    reading["categorical"] = [*with_states, *labels_in(reading.get("categorical", ()), "categorical")]
    ordering = [name for name in (columns.sequence, columns.time) if name]
    variable_of = _variables_by_column(model, columns.state)
    carrier = _carrier(model, variable_of)
    encoded = read_cases(
        source, carrier, are_steps=not ordering, are_symbols=isinstance(model, HMM), **reading
    )
    if ordering:
        table = read_columns(source, columns=ordering, network=encoded.network, **reading)
        arrangement = arranged(table, columns)
    else:
        arrangement = in_order(np.unique([0, len(encoded.cases)]))
    unused = tuple(name for name in encoded.summary.unused_columns if find(name, ordering) is None)
    encoded = encoded._replace(summary=replace(encoded.summary, unused_columns=unused))
    return _as_sequences(
        model, variable_of, columns, encoded, arrangement, _weights(encoded.cases, arrangement)
    )


def _opened(
    data: Any, model: Dynamic, layout: dict[str, Any], reading: dict[str, Any]
) -> tuple[Any, Header, Columns]:
    from dirinet.formats.tables.sources import batches_of, parts_of

    options = checked_options(reading, model.reading)
    parts = parts_of(data, options)  # so that a pipe is read only once
    named = {
        name: () if value is False else labels_in(value, name)
        for name, value in layout.items()
        if name != "schedule"
    }
    hints = [
        *_variables_by_column(model),
        *model._columns[:3],
        *sum(named.values(), ()),
        options.weight_column,
    ]
    first = next(
        batches_of(parts, Wanted(everything=True, optional=tuple(dict.fromkeys(filter(None, hints)))))
    )
    header = Header(tuple(first.columns), first.place.source)
    weights = options.weight_column
    if weights and weights not in option_columns(options) and not header.get(weights):
        reading["weights"] = False  # sequences to decode have none
    columns = columns_in(header, model._columns, named, layout.get("schedule"))
    if not (columns.sequence or weights):
        reading["weights"] = False  # a column of counts over time is no frequency of the one sequence
    if not (columns.sequence or columns.time or "sequence" in named):
        refuse_joined_sequences(
            {n: c for n, c in first.columns.items() if find(n, list(filter(None, hints))) is None}
        )
    return parts if len(parts) > 1 else parts[0], header, columns


def _emitted_columns(
    header: Header, model: HMM, given: tuple[str, ...] | None, taken: set[str | None]
) -> dict[str, str | None]:
    """The columns that an HMM emits, each with its name in the model so far."""
    names = list(model._emitted)
    if model.numeric and given is not None and not (model.tables or model.scales):  # `symbol` may add columns
        own = {header.name(name, "symbol"): name for name in names}
        columns = [*(header.name(name, "symbol") for name in given), *own]
        return {own.get(c, c) if len(own) > 1 else c: own.get(c) for c in columns}
    if len(names) > 1:
        columns = sorted(header.name(name, "symbol") for name in names)
        if given is not None and sorted(header.name(name, "symbol") for name in given) != columns:
            raise DirinetError(
                f"The model's symbols are in the columns {listing(names)}, not {listing(given)}."
            )
        return {name: name for name in names}
    if given is None:
        spare = [name for name in header.names if name not in taken]
        if not (usual := header.get(names[0] or "symbol")) and len(spare) != 1:
            raise DirinetError(
                f"Name the column of symbols in `symbol` (--symbol). The columns of {header.source} are "
                f"{listing(header.names)}."
            )
        given = (usual or spare[0],)
    if not given or (len(given) > 1 and (names[0] or model.tables)):
        raise DirinetError(
            f"The model has one symbol a step, but `symbol` names {counted(len(given), 'column')}."
        )
    columns = [header.name(name, "symbol") for name in given]
    _refuse_repeats(columns)
    return dict.fromkeys(columns, names[0])


def _refuse_repeats(columns: list[str]) -> None:
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise DirinetError(f"The column {repeated[0]!r} is given for two purposes. Use it for one.")


def _variables_by_column(model: Dynamic, state: str | None = None) -> dict[str, str]:
    """An HMM's state is read only from a column that is named for the purpose."""
    if isinstance(model, HMM):
        return model._emitted | ({state: STATE} if state else {})
    return {name: name for name in model.variables}


def _carrier(model: Dynamic, variable_of: dict[str, str]) -> Network:
    """A network with no arcs, whose variables are the columns to encode."""
    alike = [
        [name for name in model.variables if model._alike[name] == first]
        for first in set(model._alike.values())
    ]
    nodes = {name: type(model._node_of[name])() for name in model.numeric}
    return Network(
        dict.fromkeys(variable_of, ()),
        renamed(model.declared_states, variable_of),
        () if isinstance(model, HMM) else model.hidden,
        bins=renamed(model.bins, variable_of),
        nodes=renamed(nodes, variable_of),
        tied=[names for names in alike if len(names) > 1],
        scales=renamed(model.scales, variable_of),
        reading=model.reading,
        groups=model._groupings or None,
    )


def _weights(rows: Cases, arrangement: Arrangement) -> Floats | None:
    """Each sequence's weight, which all its rows must have."""
    if rows.weights is None:
        return None
    owner = np.searchsorted(arrangement.starts, arrangement.step_of_row, side="right") - 1
    firsts = np.unique(owner, return_index=True)[1]
    if (differs := rows.weights != rows.weights[firsts][owner]).any():
        row = int(np.argmax(differs))
        raise DirinetError(
            f"A weight is the frequency of a whole sequence, but it is {rows.weights[firsts[owner[row]]]:g} "
            f"at {rows.describe(int(firsts[owner[row]]))} and {rows.weights[row]:g} at {rows.describe(row)}."
        )
    return rows.weights[firsts]


def _as_sequences(
    model: Dynamic,
    variable_of: dict[str, str],
    columns: Columns,
    encoded: Encoded,
    arrangement: Arrangement,
    weights: Floats | None,
) -> Read[Dynamic]:
    carrier, rows, read = encoded
    column_of = {variable: column for column, variable in variable_of.items()}
    model = model.replace(
        states={**model.declared_states, **renamed(carrier.declared_states, column_of)},
        bins=renamed(carrier.bins, column_of),
        numeric=[variable_of[column] for column in carrier.numeric],
        scales=renamed(carrier.scales, column_of),
        reading=carrier.reading,
        columns=columns._replace(spacing=arrangement.spacing),
    )
    (step_of_row, starts, names, times, _) = arrangement
    steps = blank_cases(model, int(starts[-1]), purpose="Holding sequences of")
    lines = [model._position(name) for name in variable_of.values()]
    row_of_step = np.zeros(len(steps), int)
    marks = None if rows.intervened is None else np.zeros(steps.codes.shape, bool)
    for at, line in enumerate(lines):
        steps.codes[line, step_of_row] = rows.codes[at]
    if steps.numbers is not None:
        steps.numbers[:, step_of_row] = rows.numbers
    if marks is not None:
        marks[:, step_of_row] = rows.intervened
    row_of_step[step_of_row] = np.arange(1, len(rows) + 1)
    by_step = None if weights is None else np.repeat(weights, np.diff(starts))
    describe = partial(_describe_step, rows.describe, row_of_step)
    sequences = Sequences(
        steps.codes, by_step, marks, describe, steps.numbers, starts=starts, names=names, times=times
    )
    for name in model.static:
        _spread_static(model, sequences, model._position(name))
    gaps = {
        name: float(sequences.frequencies[sequences.codes[line] == GAP].sum())
        for name, line in zip(carrier.variables, lines, strict=True)
        if model.variables[line] not in model.hidden
    }
    summary = SequenceSummary(
        **vars(
            replace(
                read,
                cases=float(sequences.frequencies.sum()),
                gaps={name: n for name, n in gaps.items() if n},
            )
        ),
        sequences=len(names),
        empty_sequences=int((sequences.lengths == 0).sum()),
    )
    return Read(model, sequences, summary)


def _spread_static(model: Dynamic, sequences: Sequences, v: int) -> None:
    """Give every step of a sequence the value that any of its rows has."""
    known = np.flatnonzero(sequences.codes[v] != GAP)
    owner = sequences.sequence_of
    source = np.full(len(sequences.names), -1)
    values = sequences.values(model._graph, v)
    source[owner[known]] = known
    if len(differing := known[values[known] != values[source[owner[known]]]]):
        steps = (int(differing[0]), int(source[owner[differing[0]]]))
        both = " and ".join(
            f"{describe_value(model, sequences, v, step)!r} at {sequences.describe(step)}" for step in steps
        )
        raise DirinetError(
            f"{model.variables[v]!r} is static, but in one sequence it is {both}. Correct it, or take it "
            "out of `static`."
        )
    filled = np.flatnonzero(source[owner] >= 0)
    sequences.assign(model._graph, v, filled, values[source[owner[filled]]])
    if sequences.intervened is not None:
        sequences.intervened[v] = (np.bincount(owner, sequences.intervened[v]) > 0)[owner]


def _describe_step(describe_row: Callable[[int], str], row_of_step: Ints, step: int) -> str:
    """Rows are counted from 1, with 0 for a step that was skipped."""
    return describe_row(int(row_of_step[step]) - 1) if row_of_step[step] else "a skipped step"
