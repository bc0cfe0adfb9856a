"""Reducing the partitions of a Dask frame, or the files of a folder, on Dask's workers.

Every task is a pure function of one part, so Dask can run it again if its worker dies. Only surveys and
reductions travel, and the cases themselves only while they are few.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

from dirinet.core.errors import DirinetError
from dirinet.core.limits import Limits, current_limits, limits
from dirinet.core.network.model import Network
from dirinet.core.optional import require
from dirinet.core.progress import report_progress
from dirinet.formats.tables.encoding import Encoder
from dirinet.formats.tables.frames import FRAME, pandas_header
from dirinet.formats.tables.options import Options
from dirinet.formats.tables.reduction import Reducer, Total, reduce_batches
from dirinet.formats.tables.sources import File, Frame, Part, is_dask_frame, parts_of
from dirinet.formats.tables.survey import Survey
from dirinet.formats.tables.task import Task

CONNECT_SECONDS = 10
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
    with _scheduler(options.scheduler) as scheduler:
        survey = Survey(task)
        if task.open_states or task.open_cuts or task.open_scales:
            report_progress("Finding states on the workers", 0)
            survey = _sum(dask, partial(_survey, task), parts).compute(scheduler=scheduler)
        network = survey.network()
        report_progress("Reducing on the workers", 0)
        work = partial(_reduce, task, network, reducer, keep_rows)
        return network, _sum(dask, work, parts).compute(scheduler=scheduler)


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


def _sum(dask: Any, work: Callable[[Part], Any], parts: list[Any]) -> Any:
    """The sum of `work(part)`, added in a tree that keeps the order of the parts."""
    leaf = dask.delayed(partial(_within, current_limits(), work), name="dirinet-read", pure=False)
    add = dask.delayed(partial(_within, current_limits(), operator.add), name="dirinet-add", pure=False)
    level = [leaf(part) for part in parts]
    while len(level) > 1:
        paired = [add(first, second) for first, second in zip(level[::2], level[1::2], strict=False)]
        level = paired + level[2 * len(paired) :]
    return level[0]


@contextmanager
def _scheduler(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, or None for whichever the user has made Dask's default."""
    client = None if address is None else _connect(address)
    try:
        yield client
    except Exception as error:
        distributed = sys.modules.get("distributed")
        if distributed is None or not isinstance(error, distributed.KilledWorker):
            raise
        raise DirinetError(
            "Workers died again and again on one part of the data. They may be short of memory: use smaller "
            "partitions, and see the workers' logs."
        ) from error
    finally:
        if client is not None:
            client.close()


def _connect(address: str) -> Any:
    distributed = require("distributed", _PACKAGE, "Reading on a cluster")
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DirinetError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). Check that it is running, and give the "
            "address that it printed, like 'tcp://127.0.0.1:8786'."
        ) from error
