"""Reducing batches as they are read, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from dirinet.core.data.cases import Cases
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.progress import report_progress
from dirinet.formats.tables import batches as sizes
from dirinet.formats.tables.batches import Batch
from dirinet.formats.tables.encoding import Account, Encoder, check_room
from dirinet.formats.tables.survey import Survey
from dirinet.formats.tables.task import Task

type Reducer = Callable[[Network, Cases], Any]

HELD_CELLS = 50_000_000
"""How many cells wait in memory, at about a byte each, for the states to be settled."""


@dataclass(frozen=True)
class Total:
    """The result for some of the rows. Totals add, in the order of the rows."""

    value: Any
    account: Account
    kept: tuple[Cases, ...] | None
    """The cases, as long as there are at most `keep_rows`."""
    keep_rows: float

    def __add__(self, other: "Total") -> "Total":
        account = self.account + other.account
        kept = None
        if self.kept is not None and other.kept is not None and account.summary.rows <= self.keep_rows:
            kept = self.kept + other.kept
            check_room(sum(cases.codes.size for cases in kept))
        return Total(self.value + other.value, account, kept, self.keep_rows)


def reduce_batches(batches: Iterable[Batch], encoder: Encoder, reducer: Reducer, keep_rows: float) -> Total:
    total = None
    for group in _groups(batches):
        cases, account = encoder.encode(group)
        kept = (cases,) if len(cases) <= keep_rows else None
        part = Total(reducer(encoder.network, cases), account, kept, keep_rows)
        total = part if total is None else total + part
    assert total is not None
    return total


def _groups(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    """Runs of batches that are together large enough for a call of the reducer to be worth its cost."""
    group = []
    rows = 0
    for batch in batches:
        group.append(batch)
        rows += len(batch)
        if rows >= sizes.rows_per_batch(len(batch.columns)):
            yield group
            group = []
            rows = 0
    if group:
        yield group


def with_progress(batches: Iterable[Batch]) -> Iterator[Batch]:
    rows = 0
    for batch in batches:
        if rows and len(batch):
            report_progress("Reading rows", rows)
        rows += len(batch)
        yield batch


def survey_and_reduce(
    batches: Iterable[Batch],
    again: Callable[[], Iterator[Batch]],
    task: Task,
    reducer: Reducer,
    keep_rows: float,
) -> tuple[Network, Total]:
    """Settle the states, and then reduce. Small data waits in memory, and large data is read `again`."""
    survey = Survey(task)
    rows = 0
    if task.open_states or task.open_cuts or task.open_scales:
        held = []
        size = 0
        for batch in batches:
            survey.add(batch)
            rows += len(batch)
            size += batch.cells + sum(
                getattr(c.values, "nbytes", 50 * len(c.values)) for c in batch.columns.values()
            )
            held.append(batch)
            if size > HELD_CELLS:
                held.clear()
        batches = held or again()
    network = survey.network()
    total = reduce_batches(batches, Encoder(task, network), reducer, keep_rows)
    if total.account.summary.rows < rows:
        raise DirinetError("Large data is read twice, and had fewer rows the second time. Give a copy of it.")
    return network, total
