"""Reading large BIF files, against pgmpy."""

import gzip
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import DATA, Result, best_time, speedup
from dirinet.formats.networks import read_network


def run() -> Iterator[Result]:
    _read_with_pgmpy(DATA / "networks" / "asia.bif")  # imports it and warms its caches
    with tempfile.TemporaryDirectory() as folder:
        for name in ("pathfinder", "munin1"):
            path = Path(folder) / f"{name}.bif"  # unpacked, since pgmpy cannot read gzip
            path.write_bytes(gzip.decompress((DATA / "networks" / f"{name}.bif.gz").read_bytes()))
            ours = best_time(partial(read_network, path))
            theirs = best_time(partial(_read_with_pgmpy, path), repeats=1, warm_up=False)
            yield speedup(f"Read {name} (BIF)", ours, "pgmpy", theirs, target=10)


def _read_with_pgmpy(path: Path) -> object:
    from pgmpy.readwrite import BIFReader

    return BIFReader(str(path)).get_model()
