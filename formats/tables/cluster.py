"""Reducing the partitions of a Dask frame, or the files of a folder, on Dask's workers.

Every task is a pure function of one part, so Dask can run it again if its worker dies. Only surveys and
reductions travel, and the cases themselves only while they are few. Pieces that are too many stay behind.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dirinet.core.errors import DirinetError
from dirinet.core.held import Held
from dirinet.core.limits import Limits, current_limits, limits
from dirinet.core.network.model import Network
from dirinet.core.optional import require
from dirinet.core.progress import report_progress
from dirinet.engine.data import remote
from dirinet.engine.data.pieces import Pieces
from dirinet.engine.data.reduction import Reduction
from dirinet.formats.tables.encoding import Encoder
from dirinet.formats.tables.frames import FRAME, pandas_header
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.reduction import Reducer, Total, reduce_batches
from dirinet.formats.tables.sources import File, Frame, Part, is_dask_frame, parts_of
from dirinet.formats.tables.survey import Survey
from dirinet.formats.tables.task import Task
from dirinet.posterior.gaps import bytes_to_walk

CONNECT_SECONDS = 10
_SHARE_FOR_PIECES = 1 / 4
"""Of `memory_bytes`. Joining and planning them take the rest."""
_PACKAGE = "dask[dataframe,distributed]"


def reduce_on_cluster(
    data: Any, options: Options, task_for: Callable[[list[Part]], Task], reducer: Reducer, keep_rows: float
) -> tuple[Network, Total]:
    """One pass over the parts, after a first pass if states, quantiles or scales must be found."""
    dask = require("dask", _PACKAGE, "Reading on a cluster")
    if is_dask_frame(data):
        task = task_for(parts_of(data._meta, options))
        parts = _partitions(dask, data, task)
    else:
        files = parts_of(data, options)
        if not all(isinstance(file, File) for file in files):
            raise DirinetError(
                "`scheduler` needs a Dask frame, or a path that the workers can read. Leave it out for a "
                "frame that is already in memory."
            )
        task = task_for(files)
        parts = [dask.delayed(file, traverse=False) for file in files]
    client = _client(options.scheduler)
    with _deaths_explained():
        survey = Survey(task)
        if task.open_states or task.open_cuts or task.open_scales:
            report_progress("Finding states on the workers", 0)
            survey = _sum(dask, _each(dask, partial(_survey, task), parts)).compute(scheduler=client)
        network = survey.network()
        report_progress("Reducing on the workers", 0)
        totals = _each(dask, partial(_reduce, task, network, reducer, keep_rows), parts)
        if client is None:
            return network, _sum(dask, totals).compute()
        rest, *futures = client.compute(
            [_sum(dask, _each(dask, _without_pieces, totals)), *_each(dask, _pieces, totals)]
        )
        total = rest.result()
        if isinstance(total.value, Reduction):
            pieces = _gathered(OnWorkers(client, futures), network)
            total = replace(total, value=replace(total.value, pieces=pieces))
        return network, total


@dataclass(frozen=True)
class OnWorkers[T](Held[T]):
    client: Any
    futures: list[Any]

    def mapped[U](self, work: Callable[[T], U]) -> "OnWorkers[U]":
        task = partial(_within, current_limits(), work)
        return OnWorkers(self.client, self.client.map(task, self.futures, key="dirinet", pure=False))

    def each[U](self, work: Callable[[T], U]) -> list[U]:
        with _deaths_explained():
            return self.client.gather(self.mapped(work).futures)


def _pieces(total: Total) -> Pieces | None:
    return total.value.pieces if isinstance(total.value, Reduction) else None


def _without_pieces(total: Total) -> Total:
    if (pieces := _pieces(total)) is None:
        return total
    return replace(total, value=replace(total.value, pieces=Pieces.none(pieces.model)))


def _gathered(held: OnWorkers[Any], network: Network) -> Pieces:
    """Equal pieces merge, so only bringing them shows whether they and their work have room here."""
    limit = current_limits().memory_bytes
    room = limit * _SHARE_FOR_PIECES
    runs = np.cumsum(held.each(sys.getsizeof)) // (room / 2)
    pieces = Pieces.none(network)
    for run in np.unique(runs):
        some = held.client.gather([held.futures[at] for at in np.flatnonzero(runs == run)])
        pieces = pieces.joined(*some)
        if sys.getsizeof(pieces) > room:
            break
    if sys.getsizeof(pieces) <= room and bytes_to_walk(pieces) <= limit:
        return pieces
    parts = held.client.map(remote.Part.of, range(len(runs)), held.futures, pure=False)
    return remote.Remote.of(OnWorkers(held.client, parts), network)


def _partitions(dask: Any, frame: Any, task: Task) -> list[Any]:
    """Only the wanted columns, so that Dask need not load the others."""
    header, _ = pandas_header(frame._meta, task.wanted)
    match = task.wanted.match(header, FRAME)
    wanted = [frame.columns[i] for i in match.positions.values() if i < len(frame.columns)]
    return [
        dask.delayed(
            partial(Frame, name=f"partition {i} of {FRAME}", unused=match.unused, options=task.options)
        )(partition)
        for i, partition in enumerate(frame[wanted].to_delayed())
    ]


def _survey(task: Task, part: Part) -> Survey:
    survey = Survey(task)
    for batch in part.batches(task.wanted):
        survey.add(batch)
    return survey


def _reduce(task: Task, network: Network, reducer: Reducer, keep_rows: float, part: Part) -> Total:
    return reduce_batches(part.batches(task.wanted), Encoder(task, network), reducer, keep_rows)


def _within(caller: Limits, work: Callable[..., Any], *arguments: Any) -> Any:
    with limits(**asdict(caller)):
        return work(*arguments)


def _each(dask: Any, work: Callable[[Any], Any], parts: list[Any]) -> list[Any]:
    task = dask.delayed(partial(_within, current_limits(), work), name="dirinet-read", pure=False)
    return list(map(task, parts))


def _sum(dask: Any, level: list[Any]) -> Any:
    """Added in a tree that keeps their order."""
    add = dask.delayed(partial(_within, current_limits(), operator.add), name="dirinet-add", pure=False)
    while len(level) > 1:
        paired = [add(first, second) for first, second in zip(level[::2], level[1::2], strict=False)]
        level = paired + level[2 * len(paired) :]
    return level[0]


@contextmanager
def _deaths_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        distributed = sys.modules.get("distributed")
        if distributed is None or not isinstance(error, distributed.KilledWorker):
            raise
        raise DirinetError(
            "Workers died again and again on one part of the data. They may be short of memory: use smaller "
            "partitions, and see the workers' logs."
        ) from error


def _client(address: str | None) -> Any:
    """Of the scheduler at `address`; or else the user's own, if they have made one."""
    if address is None:
        with suppress(KeyError, ValueError):
            return sys.modules["distributed"].default_client()
        return None
    distributed = require("distributed", _PACKAGE, "Reading on a cluster")
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DirinetError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). Check that it is running, and give the "
            "address that it printed, like 'tcp://127.0.0.1:8786'."
        ) from error
