"""Ten million cases from a file in bounded memory, and a quick refusal past each limit.

Each figure comes from a process of its own, so that its memory can be measured and capped.
"""

import gzip
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

import dirinet as dn
from benchmarks.harness import DATA, Result, best_time, seconds
from dirinet.core.errors import LimitError
from dirinet.core.limits import Limits
from dirinet.formats.tables import table_text

ALARM = DATA / "networks" / "alarm.bif"
CAP_BYTES = 2_000_000_000
REFUSAL_SECONDS = 10


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _scaling(Path(folder))
        for limit in fields(Limits):
            found = _in_a_process("refuse", limit.name, folder)
            yield Result(
                f"Past the limit {limit.name}, under a 2 GB cap",
                seconds(found["seconds"]),
                "",
                found["outcome"],
                f"refused in {REFUSAL_SECONDS} s",
                found["outcome"] == "refused" and found["seconds"] < REFUSAL_SECONDS,
            )


def _scaling(folder: Path) -> Iterator[Result]:
    """The files repeat 100,000 simulated cases; a fit of complete cases gains nothing from repeats."""
    header, body = table_text(dn.read_network(ALARM).simulate(100_000, seed=1)).split("\n", 1)
    path, found = folder / "alarm.csv", []
    for cases in (1_000_000, 10_000_000):
        with path.open("w") as file:
            file.writelines([header + "\n", *[body] * (cases // 100_000)])
        found.append(_in_a_process("fit", str(path)))
    path.unlink()
    small, large = found
    ratio, work = large["seconds"] / small["seconds"], "Fit 10,000,000 ALARM cases from a CSV"
    peer = f"1,000,000 cases {seconds(small['seconds'])}"
    yield Result(
        f"{work}: time", seconds(large["seconds"]), peer, f"{ratio:.3g}×", "at most 11×", ratio <= 11
    )
    shown, peer = f"{large['bytes'] / 1e6:.0f} MB", f"1,000,000 cases {small['bytes'] / 1e6:.0f} MB"
    yield Result(f"{work}: peak memory", shown, peer, shown, "under 1 GB", large["bytes"] < 1e9)


def _in_a_process(*arguments: str) -> dict[str, Any]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "benchmarks.bench_data", *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    if done.returncode == 0:
        return json.loads(done.stdout)
    if arguments[0] == "fit":
        raise RuntimeError(done.stderr)
    last_words = done.stderr.strip().rpartition("\n")[2][:80]
    return {"seconds": time.perf_counter() - start, "outcome": f"failed: {last_words}"}


def _fit(path: str) -> dict[str, Any]:
    model = dn.read_network(ALARM).replace(tables=None)
    taken = best_time(lambda: dn.fit(model, path), repeats=2)
    return {"seconds": taken, "bytes": _peak_bytes()}


def _peak_bytes() -> int:
    # On Linux, `ru_maxrss` starts from the peak of the process that started this one.
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _refuse(limit: str, folder: str) -> dict[str, Any]:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    work = _TOO_MUCH[limit](Path(folder))
    start, outcome = time.perf_counter(), "not refused"
    try:
        work()
    except LimitError as error:
        outcome = "refused" if f"{limit}=" in str(error) else "refused by another limit"
    return {"seconds": time.perf_counter() - start, "outcome": outcome}


def _forty_parents(folder: Path) -> Callable[[], object]:
    parents = [f"P{i}" for i in range(40)]
    data = {name: [0, 1] for name in [*parents, "C"]}
    return lambda: dn.fit([(parent, "C") for parent in parents], data)


def _dense_query(folder: Path) -> Callable[[], object]:
    """Each pair of 40 roots has an observed child, so summing out any root involves all the others."""
    children = {f"C{i}_{j}": [f"R{i}", f"R{j}"] for i in range(40) for j in range(i)}
    roots = {f"R{i}": [] for i in range(40)}
    row = np.array([0.4, 0.6])
    tables = dict.fromkeys(roots, row) | dict.fromkeys(
        children, np.array([[row, row[::-1]], [row[::-1], row]])
    )
    network = dn.Network(roots | children, dict.fromkeys(tables, 2), tables=tables)
    return lambda: network.most_probable(dict.fromkeys(children, "1"))


def _many_gaps(folder: Path) -> Callable[[], object]:
    rng = np.random.default_rng(0)
    data = {name: np.where(rng.random(2000) < 0.3, np.nan, rng.integers(0, 4, 2000)) for name in "ABC"}
    return lambda: dn.fit("A -> B, B -> C", data, method="exact")


def _id_column(folder: Path) -> Callable[[], object]:
    with (folder / "ids.csv").open("w") as file:
        file.write("ID,A\n")
        file.writelines(f"p{i},x\n" for i in range(5_000_000))
    return lambda: dn.fit("ID -> A", folder / "ids.csv")


def _packed_gigabytes(folder: Path) -> Callable[[], object]:
    (folder / "large.bif.gz").write_bytes(gzip.compress(b" " * 10_000_000) * 300)
    return lambda: dn.read_network(folder / "large.bif.gz")


def _deep_brackets(folder: Path) -> Callable[[], object]:
    (folder / "deep.net").write_text("potential (A) { data = " + "(" * 1_000_000 + ")" * 1_000_000 + "; }")
    return lambda: dn.read_network(folder / "deep.net")


def _billion_cases(folder: Path) -> Callable[[], object]:
    return lambda: dn.read_network(ALARM).simulate(1_000_000_000)


_TOO_MUCH = {
    "table_cells": _forty_parents,
    "step_cells": _dense_query,
    "mixture_terms": _many_gaps,
    "column_states": _id_column,
    "file_bytes": _packed_gigabytes,
    "file_nesting": _deep_brackets,
    "memory_bytes": _billion_cases,
}

if __name__ == "__main__":
    print(json.dumps(_fit(sys.argv[2]) if sys.argv[1] == "fit" else _refuse(*sys.argv[2:])))
