"""What the benchmarks share: timing, and the record of one comparison."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@dataclass(frozen=True)
class Result:
    """One line of the benchmark table. A module `bench_*.py` yields these from its `run()`."""

    work: str
    ours: str
    peer: str
    measured: str
    target: str
    met: bool


def best_time(work: Callable[[], object], repeats: int = 3, *, warm_up: bool = True) -> float:
    """The least wall-clock time of `work`, in seconds, after an untimed run that warms the caches."""
    if warm_up:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def cpu_time(work: Callable[[], object]) -> float:
    """The seconds that one run of `work` takes, on all threads together."""
    start = time.process_time()
    work()
    return time.process_time() - start


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 1 else f"{value:.3g} s"


def speedup(work: str, ours: float, peer: str, theirs: float, target: float) -> Result:
    """A result whose target is to be `target` times as fast as the peer."""
    ratio = theirs / ours
    shown = f"{ratio:,.0f}" if ratio >= 100 else f"{ratio:.3g}"
    return Result(
        work, seconds(ours), f"{peer} {seconds(theirs)}", f"{shown}×", f"{target:,g}×", ratio >= target
    )


def at_most(work: str, ours: float, against: str, theirs: float, target: float) -> Result:
    ratio = ours / theirs
    peer = f"{against} {seconds(theirs)}"
    return Result(
        work, seconds(ours), peer, f"{ratio:.3g}× the time", f"at most {target:g}×", ratio <= target
    )
