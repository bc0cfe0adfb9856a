"""From the `data` argument to encoded sequences."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.encoded import Encoded
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import find, position
from dirinet.core.network.model import Network, checked_states
from dirinet.core.sequences.data import Sequences, SequenceSummary
from dirinet.core.sequences.model import Channel, Columns, MarkovModel
from dirinet.core.text import counted
from dirinet.core.validate import non_negative, one_of
from dirinet.formats.sequences import lists
from dirinet.formats.sequences.arrangement import Arrangement, arranged, in_order
from dirinet.formats.sequences.options import SequenceReading
from dirinet.formats.tables import read_cases, read_columns
from dirinet.formats.tables.options import checked_options, labels_in
from dirinet.formats.tables.survey import NoValuesError
from dirinet.formats.tables.task import option_columns
from dirinet.formats.tables.wanted import Wanted

_LAYOUT = ("symbol", "sequence", "state", "time", "schedule")
_OPTIONS = [name for name in SequenceReading.__annotations__ if name not in ("intervened", "scheduler")]
_KNOWN_STATE = "known state"


class Read[M](NamedTuple):
    model: M
    """With all its symbols and cut points, and the columns that were read."""
    sequences: Sequences
    summary: SequenceSummary


def read_sequences[M: MarkovModel](data: Any, model: M, **reading: Unpack[SequenceReading]) -> Read[M]:
    """The sequences in a list, an array, or anything that the reader of tables takes."""
    given: dict[str, Any] = {name: value for name, value in reading.items() if value is not None}
    for name in given:
        one_of(name, _OPTIONS, "option for sequences")
    layout = {name: given.pop(name) for name in _LAYOUT if name in given}
    try:
        return (_from_lists if lists.is_listed(data) else _from_table)(data, model, layout, given)
    except NoValuesError:
        raise DirinetError(
            "The sequences show no symbol, or none in one of their columns, so the symbols are not known. "
            "Declare them, as in HMM(2, symbols=['yes', 'no']) or --symbols, or give data that has some."
        ) from None


def _from_lists[M: MarkovModel](
    data: Any, model: M, layout: dict[str, Any], reading: dict[str, Any]
) -> Read[M]:
    if named := [name for name in layout if name != "state"]:
        raise DirinetError(f"`{named[0]}` is for a table, but the data is a list of sequences. Leave it out.")
    channels = model._channels
    sequences = lists.as_sequences(data, "the data", flat_text=channels[0].symbols is not None)
    starts, is_open = lists.starts_in(sequences), not channels[0].name and not model.tables
    values = lists.channels_of(lists.end_to_end(sequences), None if is_open else len(channels), starts)
    if len(values) > len(channels):
        channels = tuple(channels[0]._replace(name=str(i + 1)) for i in range(len(values)))
    channels = tuple(channel._replace(name=channel.name or "symbol") for channel in channels)
    table = {channel.name: column for channel, column in zip(channels, values, strict=True)}
    state = _KNOWN_STATE if "state" in layout else None
    if state:
        table[state] = _listed_states(layout["state"], starts)
    given = reading.pop("weights", False)
    weights = None if given is False else _listed_weights(given, len(sequences))
    steps = lists.Steps(table, starts=starts)
    encoded = read_cases(steps, _carrier(model, channels, state), weights=False, **reading)
    return _assembled(model, channels, model._columns, encoded, in_order(starts), weights)


def _listed_states(given: Any, starts: Ints) -> Any:
    states, lengths = lists.as_sequences(given, "`state`"), np.diff(starts)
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


def _from_table[M: MarkovModel](
    data: Any, model: M, layout: dict[str, Any], reading: dict[str, Any]
) -> Read[M]:
    from dirinet.formats.tables.sources import batches_of, parts_of

    options = checked_options(reading, model._columns.reading)
    parts = parts_of(data, options)  # so that a pipe is read only once
    source = parts if len(parts) > 1 else parts[0]
    named = {name: labels_in(value, name) for name, value in layout.items() if name != "schedule"}
    hints = [
        *(c.name for c in model._channels),
        *model._columns[:3],
        *sum(named.values(), ()),
        options.weight_column,
    ]
    wanted = Wanted(everything=True, optional=tuple(dict.fromkeys(filter(None, hints))))
    first = next(batches_of(parts, wanted))
    header = _Header(tuple(first.columns), first.place.source)
    weights = options.weight_column
    if weights and weights not in option_columns(options) and not header.get(weights):
        reading = {**reading, "weights": False}  # sequences to decode have none
    columns = _columns(header, model._columns, named, layout.get("schedule"))
    channels = _channels(header, model, named.get("symbol"), {*columns[:3], options.weight_column})
    used = [*(channel.name for channel in channels), *filter(None, columns[:3])]
    if repeated := [name for name in used if used.count(name) > 1]:
        raise DirinetError(f"The column {repeated[0]!r} is given for two purposes. Use it for one.")
    encoded = read_cases(source, _carrier(model, channels, columns.state), **reading)
    if ordering := [name for name in (columns.sequence, columns.time) if name]:
        arrangement = arranged(
            read_columns(source, columns=ordering, network=encoded.network, **reading), columns
        )
    else:
        arrangement = in_order(np.unique([0, len(encoded.cases)]))
    unused = tuple(name for name in encoded.summary.unused_columns if find(name, ordering) is None)
    encoded = encoded._replace(summary=replace(encoded.summary, unused_columns=unused))
    return _assembled(model, channels, columns, encoded, arrangement, _weights(encoded.cases, arrangement))


class _Header(NamedTuple):
    names: tuple[str, ...]
    source: str

    def name(self, given: str, option: str) -> str:
        return self.names[position(given, self.names, f"a column of {self.source}, as `{option}` needs")]

    def get(self, given: str | None) -> str | None:
        at = None if given is None else find(given, self.names)
        return None if at is None else self.names[at]


def _columns(header: _Header, earlier: Columns, named: dict[str, tuple[str, ...]], schedule: Any) -> Columns:
    """The columns given, or else those of the first fit, of which only the states' may now be absent."""
    found = {"sequence": header.get("sequence"), "state": header.get(earlier.state), "time": None}
    for option in found:
        before = (getattr(earlier, option),) if option != "state" and getattr(earlier, option) else None
        if (given := named.get(option, before)) is not None:
            if len(given) != 1:
                raise DirinetError(f"With a table, `{option}` must be the name of one column.")
            found[option] = header.name(given[0], option)
    if schedule is not None and not found["time"]:
        raise DirinetError("`schedule` lists the values of a column of times. Name that column in `time`.")
    if schedule is not None:
        schedule = checked_states("schedule", labels_in(schedule, "schedule"))
    return Columns(found["sequence"], found["state"], found["time"], schedule or earlier.schedule)


def _channels(
    header: _Header, model: MarkovModel, given: tuple[str, ...] | None, taken: set[str | None]
) -> tuple[Channel, ...]:
    """The model's channels, each named as its column."""
    channels, names = model._channels, [channel.name for channel in model._channels]
    if len(channels) > 1:
        if given is not None and sorted(header.name(name, "symbol") for name in given) != sorted(names):
            raise DirinetError(
                f"The model's symbols are in the columns {listing(names)}, not {listing(given)}."
            )
        return tuple(channel._replace(name=header.name(channel.name, "symbol")) for channel in channels)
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
    return tuple(channels[0]._replace(name=header.name(name, "symbol")) for name in given)


def _carrier(model: MarkovModel, channels: tuple[Channel, ...], state: str | None) -> Network:
    """A network with no arcs, whose variables are the columns to encode: the channels, then any state."""
    states = {channel.name: channel.symbols for channel in channels} | (
        {state: model.states} if state else {}
    )
    return Network(
        dict.fromkeys(states, ()),
        {name: labels for name, labels in states.items() if labels},
        bins={channel.name: channel.cuts for channel in channels if channel.cuts},
        reading=model._columns.reading,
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


def _assembled[M: MarkovModel](
    model: M,
    channels: tuple[Channel, ...],
    columns: Columns,
    encoded: Encoded,
    arrangement: Arrangement,
    weights: Floats | None,
) -> Read[M]:
    carrier, rows, read = encoded
    step_of_row, starts, names, times = arrangement
    codes, row_of_step = np.full((1 + len(channels), starts[-1]), GAP, np.int16), np.zeros(starts[-1], int)
    for line, values in zip([*codes[1:], codes[0]], rows.codes, strict=False):
        line[step_of_row] = values
    row_of_step[step_of_row] = np.arange(1, len(rows) + 1)
    describe = _Describer(rows.describe, row_of_step)
    by_step = None if weights is None else np.repeat(weights, np.diff(starts))
    sequences = Sequences(codes, by_step, None, describe, starts=starts, names=names, times=times)
    gaps = {
        c.name: float(sequences.frequencies[line == GAP].sum())
        for c, line in zip(channels, codes[1:], strict=True)
    }
    total = float(sequences.frequencies.sum())
    summary = SequenceSummary(
        **vars(replace(read, cases=total, gaps={name: n for name, n in gaps.items() if n})),
        sequences=len(names),
        empty_sequences=int((sequences.lengths == 0).sum()),
    )
    # Several channels keep the spelling that their tables are named by.
    kept = model._channels if len(model._channels) > 1 else channels
    settled = [
        Channel(old.name, carrier.states(new.name), carrier.bins.get(new.name))  # type: ignore[arg-type]
        for old, new in zip(kept, channels, strict=True)
    ]
    return Read(model._settled(settled, columns._replace(reading=dict(carrier.reading))), sequences, summary)


@dataclass(frozen=True, eq=False)
class _Describer:
    """Names a step by its row."""

    describe_row: Callable[[int], str]
    row_of_step: Ints
    """From 1, with 0 for a step that was skipped."""

    def __call__(self, step: int) -> str:
        return (
            self.describe_row(int(self.row_of_step[step]) - 1) if self.row_of_step[step] else "a skipped step"
        )
