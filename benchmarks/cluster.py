"""Data several times a worker's memory, on a local cluster that loses a worker: `make bench-cluster`."""

import os
import signal
import sys
import threading
import time
from typing import Any

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd

import dirinet as dn

WORKER_BYTES = 800_000_000
LIMIT = 400_000_000
"""`memory_bytes`, so low that the regression's cases must stay on the workers."""
PARTITIONS = 24
COPIES = 5
"""The cluster gets each partition so many times, which leaves the estimate as it is."""
ROWS = 50_000
NUMBERS = [f"x{i}" for i in range(8)]
ITEMS = [f"item{i}" for i in range(42)]
MODEL = dn.Network(
    {"y": ["a", *NUMBERS]} | {item: ["y"] for item in ITEMS},
    states={name: [0, 1] for name in ("a", "y", *ITEMS)},
    nodes={"y": dn.Logistic()} | dict.fromkeys(NUMBERS, dn.Gaussian()),
    scales=dict.fromkeys(NUMBERS, (0, 1)),
    covariates=[],
)


def partition(number: int) -> pd.DataFrame:
    rng = np.random.default_rng(number)
    frame = pd.DataFrame(rng.normal(size=(ROWS, len(NUMBERS))), columns=NUMBERS)
    a = rng.integers(2, size=ROWS)
    frame["y"] = (rng.logistic(size=ROWS) < a + frame.sum(axis=1) / 5).astype(int)
    frame["a"] = np.where(rng.random(ROWS) < 0.05, np.nan, a)
    frame[ITEMS] = (rng.random((ROWS, len(ITEMS))) < 0.3 + 0.2 * frame[["y"]].to_numpy()).astype(int)
    return frame


def kill_a_worker(client: Any, when_held: int) -> None:
    """Once the cases have been read, so that those it held must be read again."""
    while sum(key.startswith("of") for key in map(str, client.who_has())) < when_held:
        time.sleep(1)
    time.sleep(5)
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
    print("A worker was killed.", flush=True)


def main() -> None:
    partitions = PARTITIONS * COPIES
    data = dd.from_map(partition, list(range(PARTITIONS)) * COPIES, meta=partition(0)[:0])
    size = partitions * partition(0).memory_usage().sum()
    print(f"{partitions * ROWS:,} cases, {size / 1e6:,.0f} MB; two workers of {WORKER_BYTES / 1e6:,.0f} MB")
    dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"})  # its successor may be slow to start
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.Client(
        n_workers=2, threads_per_worker=1, memory_limit=WORKER_BYTES, **options
    ) as client:
        threading.Thread(target=kill_a_worker, args=(client, partitions), daemon=True).start()
        start = time.perf_counter()
        with dn.limits(memory_bytes=LIMIT):
            spread = dn.estimate(MODEL, data, restarts=1)
        print(f"On the cluster: {time.perf_counter() - start:.0f} s", flush=True)
    start = time.perf_counter()
    alone = dn.estimate(MODEL, data.partitions[:PARTITIONS], restarts=1)
    print(f"One copy, on one machine: {time.perf_counter() - start:.0f} s")
    apart = np.abs(spread.coefficients("y") - alone.coefficients("y")).to_numpy().max()
    print(f"The coefficients differ by at most {apart:.1e}.")
    sys.exit(int(apart > 1e-5))


if __name__ == "__main__":
    main()
