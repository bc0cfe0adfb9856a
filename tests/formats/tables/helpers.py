"""Plain views of what was read, to compare with what was written."""

import io
import os
from collections import Counter
from contextlib import contextmanager
from unittest import mock

from dirinet.core.network.model import Network
from dirinet.engine.data.remote import _completed
from dirinet.formats.tables import batches, delimited, read_cases, read_columns, reduction


def rows_of(network, cases):
    """Each case as a tuple of labels, with None for a gap."""
    states = [[*network.states(name), None] for name in network.variables]
    return [tuple(s[code] for s, code in zip(states, case, strict=True)) for case in cases.codes.T.tolist()]


def stream(content):
    return io.BytesIO(content if isinstance(content, bytes) else content.encode())


def read(data, model=None, **options):
    """Text and bytes stand for a file's content, and a string for a model."""
    data = stream(data) if isinstance(data, str | bytes) else data
    return read_cases(data, Network(model) if isinstance(model, str) else model, **options)


def rows(data, model=None, **options):
    network, cases, _ = read(data, model, **options)
    return rows_of(network, cases)


def states(data, **options):
    """The states of the first variable."""
    network = read(data, **options).network
    return network.states(network.variables[0])


def tally(network, cases):
    """A reducer: the weight of each distinct case."""
    counts = Counter()
    for row, weight in zip(rows_of(network, cases), cases.frequencies, strict=True):
        counts[row] += weight
    return counts


def dying_once(marker, reducer, network, cases, **options):
    """`reducer`, except that the first process to get the fourth partition ends on the spot."""
    if "partition 3" in cases.describe(0) and not marker.exists():
        marker.write_text(str(os.getpid()))
        os._exit(1)
    return reducer(network, cases, **options)


def process_ids(network, cases):
    return [os.getpid()]


@contextmanager
def small_batches(block_bytes=64, cells=160, held_cells=400):
    """Make a table of a few hundred rows behave like a large one."""
    with (
        mock.patch.object(delimited, "BLOCK_BYTES", block_bytes),
        mock.patch.object(delimited, "_HEAD_BYTES", 400),
        mock.patch.object(batches, "BATCH_CELLS", cells),
        mock.patch.object(reduction, "HELD_CELLS", held_cells),
    ):
        yield


def numbers(data, name, **options):
    """A column as it is read when it is declared a number."""
    return read(data, Network(name, numeric=[name]), **options).cases.numbers[0].tolist()


def dying_later(log, *arguments):
    """A pass on a worker, which ends its process at the tenth of them."""
    with open(log, "a") as file:
        print(os.getpid(), file=file)
    if len(log.read_text().split()) >= 10 and not (marker := log.with_suffix(".died")).exists():
        marker.touch()
        os._exit(1)
    return _completed(*arguments)


def texts(data, **options):
    """The table that `read_columns` gives, as a list for each column, with None for a gap."""
    frame = read_columns(data, **options).to_pandas()
    return frame.astype(object).where(frame.notna(), None).to_dict("list")
