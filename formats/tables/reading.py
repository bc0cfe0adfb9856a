"""The two ways to turn data into cases: all at once, or reduced batch by batch."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from dirinet.core.data.cases import MOST_CASES_KEPT, Cases, concatenate
from dirinet.core.data.encoded import Encoded
from dirinet.core.data.summary import DataSummary
from dirinet.core.data.survey_weights import weight_per_case
from dirinet.core.errors import DirinetError
from dirinet.core.labels import position
from dirinet.core.network.model import Network
from dirinet.formats.tables.doubts import case_ids, count_names, refuse_counts, refuse_groups
from dirinet.formats.tables.options import Options, Reading, checked_options, labels_in
from dirinet.formats.tables.task import Task, option_columns, task_for
from dirinet.formats.tables.wanted import Wanted

if TYPE_CHECKING:
    from dirinet.formats.tables.batches import Batch
    from dirinet.formats.tables.sources import Part


class Reduced[T](NamedTuple):
    network: Network
    value: T
    summary: DataSummary
    cases: Cases | None
    """All the cases, unless there were more rows than `keep_rows`."""


def read_cases(data: Any, network: Network | None, **options: Any) -> Encoded:
    """All the cases in `data`, in the order of its rows. The options are those of `reduce_data`."""
    network, _, summary, cases = reduce_data(data, network, _nothing, keep_rows=math.inf, **options)
    assert cases is not None
    return Encoded(network, cases, summary)


def rereadable(data: Any) -> Any:
    """`data`, for work that reads it twice: a pipe's content is held, and anything else stays as it is."""
    from dirinet.formats.tables.sources import is_pipe, parts_of

    return parts_of(data, Options())[0] if is_pipe(data) else data


def _nothing(network: Network, cases: Cases) -> int:
    return 0


def reduce_data[T](
    data: Any,
    network: Network | None,
    reducer: Callable[[Network, Cases], T],
    *,
    keep_rows: float = MOST_CASES_KEPT,
    columns: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    numeric: Iterable[str] = (),
    optional: Iterable[str] = (),
    unknown_as_gap: bool = False,
    are_symbols: bool = False,
    are_steps: bool = False,
    are_independent: bool = False,
    are_unknown: bool = False,
    **reading: Unpack[Reading],
) -> Reduced[T]:
    """The sum of `reducer(network, cases)` over batches of `data`, which is never held whole.

    The reducer is called at least once, and what is added up was computed on the returned network. For a
    Dask frame, or files with `scheduler=`, it runs on the workers.

    Parameters
    ----------
    network
        The model, whose `reading` stands in for options that are not given. It comes back with the states,
        cuts and options that were settled. With None, each column (or each of `columns`) is a variable
        without arcs.
    ignore, numeric
        With no model, columns that are not to be variables; and those that are numbers, or "*" for all that
        are not `categorical`.
    optional
        Variables that, like hidden ones, are all gaps if the data has no column for them.
    unknown_as_gap
        Treat a value that is not a declared state as a gap, with a notice, and not as an error.
    are_symbols
        Whether whole numbers are labels however many there are, as an HMM's symbols are.
    are_steps
        Whether a row's place gives its time, so that an empty row within a file is a case of gaps.
    are_independent
        Whether the rows are about to be taken so, which an unused column of repeating IDs puts in doubt.
    are_unknown
        With no model, whether to leave out the cases' IDs, and take many whole numbers for a measurement.
    """
    from dirinet.formats.tables.kinds import with_numbers_found
    from dirinet.formats.tables.reduction import survey_and_reduce, with_progress
    from dirinet.formats.tables.sources import batches_of, is_dask_frame, parts_of

    options = checked_options(reading, network.reading if network else None)
    if columns is not None and network is not None:
        raise DirinetError("`columns` chooses the variables when there is no model. Give one or the other.")
    optional = labels_in(optional, "optional")
    numeric = labels_in(numeric, "numeric")
    chosen = None if columns is None else labels_in(columns, "columns")

    def begin(parts: list["Part"]) -> tuple[Task, Iterator["Batch"]]:
        if network is not None:
            task = replace(
                task_for(network, options, optional, unknown_as_gap),
                are_steps=are_steps,
                are_independent=are_independent,
            )
            batches = batches_of(parts, task.wanted)
        else:
            ignored = labels_in(ignore, "ignore")
            kept = numeric if are_unknown and chosen is None else None
            variables, batches = _variables_in(parts, chosen, ignored, kept, options)
            every = [name for name in variables if not options.is_categorical(name)]
            model = Network(dict.fromkeys(variables, ()), numeric=every if numeric == ("*",) else numeric)
            task = replace(task_for(model, options, optional, unknown_as_gap), from_header=chosen is None)
        first = next(batches)
        if are_independent:
            refuse_groups(first, sorted(first.columns.keys() & first.unused))
        if task.from_header and not are_symbols and (pattern := count_names(options)):
            refuse_counts(first, filter(pattern.fullmatch, task.undeclared))
        return with_numbers_found(
            replace(task, are_symbols=are_symbols), first, are_unknown
        ), itertools.chain([first], batches)

    # A survey's weights become frequencies only once all its cases are known.
    work, rows = (_nothing, math.inf) if options.sampling_weights else (reducer, keep_rows)
    if options.scheduler is not None or is_dask_frame(data):
        from dirinet.formats.tables.cluster import reduce_on_cluster

        settled, total = reduce_on_cluster(data, options, lambda parts: begin(parts)[0], work, rows)
    else:
        parts = parts_of(data, options)
        task, batches = begin(parts)
        settled, total = survey_and_reduce(
            with_progress(batches),
            lambda: with_progress(batches_of(parts, task.wanted)),
            task,
            work,
            rows,
        )
    cases = None if total.kept is None else concatenate(list(total.kept))
    summary = total.account.announced(options)
    if cases is None or not options.sampling_weights:
        return Reduced(settled, total.value, summary, cases)
    cases, summary = _as_frequencies(settled, cases, summary)
    return Reduced(settled, reducer(settled, cases), summary, cases if len(cases) <= keep_rows else None)


def _as_frequencies(network: Network, cases: Cases, summary: DataSummary) -> tuple[Cases, DataSummary]:
    """A survey's cases, with weights that add up to its effective size."""
    per_case = weight_per_case(
        cases,
        [len(network.declared_states.get(name, ())) for name in network.variables],
        list(map(network._position, network._groupings)),
    )
    summary = replace(summary.scaled(1 / per_case), weight_per_case=per_case)
    return replace(cases, weights=cases.frequencies / per_case), summary


def _variables_in(
    parts: list["Part"],
    chosen: tuple[str, ...] | None,
    ignored: tuple[str, ...],
    kept: tuple[str, ...] | None,
    options: Options,
) -> tuple[list[str], Iterator["Batch"]]:
    """The chosen columns, or all those of the first header that no option names; and the batches.

    IDs are left out too, but for those that are `kept`, unless that is None.
    """
    from dirinet.formats.tables.sources import batches_of

    required = dict.fromkeys(chosen or (), "It was given in `columns`.") | option_columns(options)
    batches = batches_of(
        parts, Wanted(required, everything=chosen is None, watched=(count_names(options),) if chosen else ())
    )
    first = next(batches)
    variables = [name for name in first.columns if name not in options.columns] if chosen is None else chosen
    for name in {*(options.categorical or ())} - {"*"} if chosen is None else ():
        position(name, list(first.columns), f"a column of {first.place.source}")
    unused = tuple(variables[position(name, variables, "a column that can be ignored")] for name in ignored)
    if kept is not None:
        named = {*unused, *kept, *(options.bins or ())}
        unused += case_ids(first, [name for name in variables if name not in named], options)
    variables = [name for name in variables if name not in unused]
    if not variables:
        raise DirinetError(f"No column of {first.place.source} is left to be a variable.")
    return variables, (_without(batch, unused) for batch in itertools.chain([first], batches))


def _without(batch: "Batch", names: tuple[str, ...]) -> "Batch":
    columns = {name: column for name, column in batch.columns.items() if name not in names}
    return replace(batch, columns=columns, unused=batch.unused + names)
