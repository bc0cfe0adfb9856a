"""Running chains side by side.

Chains run on threads, since the kernels release Python's lock. So nothing is pickled or forked, and a
script needs no `__main__` guard. Each chain has its own generator, so the draws do not depend on how many
threads there are. Work is counted, never timed, so neither does any decision.
"""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import NamedTuple, Protocol

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.priors.rows import Kind
from dirinet.core.progress import report_progress
from dirinet.posterior.problem import Problem

_CALL_WORK = 8_000
_CELL_WORK = 30
_WORTH_A_THREAD = 25_000


class Trace(NamedTuple):
    """Draws of some chains. The last two axes are (chains, draws)."""

    log_theta: Floats
    """(free cells, ...)"""
    shared: Floats
    """(the pools' parameters, ...)"""
    stats: Mapping[str, np.ndarray]


def thinned_stats(stats: Mapping[str, np.ndarray], thin: int) -> dict[str, np.ndarray]:
    """The last of every `thin` values. A draw counts as diverging if any step that led to it did."""
    runs = {name: values.reshape(*values.shape[:-1], -1, thin) for name, values in stats.items()}
    return {name: run.any(axis=-1) if name == "diverging" else run[..., -1] for name, run in runs.items()}


class CancelledError(Exception):
    """Raised inside a worker, to end it once its caller has stopped waiting."""


class OverBudgetError(Exception):
    """A chain has made more passes than it was allowed."""


class Monitor:
    """A worker's link to the thread that waits for it."""

    def __init__(self, stop: threading.Event) -> None:
        self.stop = stop
        self.done = 0

    def tick(self, steps: int = 1) -> None:
        self.done += steps
        if self.stop.is_set():
            raise CancelledError


class Team(Protocol):
    """One chain, or several that go in step."""

    size: int
    price: float
    """Of one chain's pass through the data, where that of the general kernel is 1."""

    @property
    def passes(self) -> int:
        """How often its chains have gone through the data."""

    def advance(self, tune: int, draws: int, thin: int, monitor: Monitor) -> Trace:
        """Make `tune` steps that are not kept, and then keep the last of every `thin` steps."""


class Crew(ThreadPoolExecutor):
    """Threads for the short tasks within one step. The caller's own is one of them."""

    def __init__(self, size: int) -> None:
        super().__init__(size, "dirinet")
        self.size = size

    def share[T](self, task: Callable[[T, int], None], items: Iterable[T]) -> None:
        """Call `task(item, number of the thread)`. Each thread takes the next item that is free."""
        waiting = iter(list(items))

        def work(thread: int) -> None:
            for item in waiting:
                task(item, thread)

        others = [self.submit(copy_context().run, work, thread) for thread in range(1, self.size)]
        work(0)
        for other in others:
            other.result()


def pass_work(problem: Problem) -> float:
    """The work of one pass through the data and the unknown rows, in multiplications or their like."""
    pooled = int((problem.prior.kind[problem.prior.row_of_cell] == Kind.POOLED).sum())
    pieces = problem.data.pieces.work if len(problem.data.pieces) else 0
    finite = len(problem.prior.finite) + len(problem.prior.pools)
    return _CALL_WORK * (1 + finite) + _CELL_WORK * (len(problem.unknowns) + 5 * pooled) + pieces


def threads_for(problem: Problem, cores: int | None) -> int:
    """One thread where passes are so short that threads would only queue for Python's lock."""
    if len(problem.data.pieces) and problem.data.pieces.work > _WORTH_A_THREAD:
        if problem.layout.nodes and problem.data.pieces.work < 100 * _WORTH_A_THREAD:
            return 1  # NumPy on small arrays holds the lock
        return cores or usable_cores()
    return 1


def usable_cores() -> int:
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1


def side_by_side[T](jobs: Sequence[Callable[[Monitor], T]], threads: int, task: str, steps: float) -> list[T]:
    """The results of jobs that each tick about `steps` times. An error or Ctrl-C ends them all."""
    stop = threading.Event()
    monitors = [Monitor(stop) for _ in jobs]
    total = round(steps * len(jobs))
    with ThreadPoolExecutor(min(threads, len(jobs)), "dirinet") as pool:
        try:
            futures = [pool.submit(copy_context().run, job, m) for job, m in zip(jobs, monitors, strict=True)]
            waiting = set(futures)
            while waiting:
                report_progress(task, min(sum(monitor.done for monitor in monitors), total - 1), total)
                finished, waiting = wait(waiting, 0.1, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
        except BaseException:
            stop.set()
            pool.shutdown(cancel_futures=True)
            raise
    report_progress(task, total, total)
    return [future.result() for future in futures]
