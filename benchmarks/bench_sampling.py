"""Sampling: whole fits with gaps, and how they grow with the cases."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dirinet as dn
from benchmarks.harness import DATA, Result, at_most, best_time, seconds, speedup
from dirinet._inputs import prepare
from dirinet.analytic.maximization import MaximumLikelihood


class Fit(NamedTuple):
    seconds: float
    megabytes: float
    ess: float
    converged: bool


def run() -> Iterator[Result]:
    yield from alarm_with_gaps()
    for name, share in (("hepar2", 0.3), ("alarm", 0.5)):
        fit = in_a_new_process(name, 10_000, share)
        work = f"`fit`, {name}, 10,000 cases, {share:.0%} gaps"
        yield Result(work, seconds(fit.seconds), "", f"least ESS {fit.ess:.0f}", "converges", fit.converged)
    yield penguins_with_gaps()


def alarm_with_gaps() -> Iterator[Result]:
    in_a_new_process("alarm", 200, 0.1)  # fills the caches of compiled code
    small, large = in_a_new_process("alarm", 10_000, 0.1), in_a_new_process("alarm", 100_000, 0.1)
    work = "`fit`, ALARM, 10,000 cases, 10% gaps"
    peer = "one EM step of pyAgrum", pyagrum_step()
    yield speedup("One EM step, ALARM, 10,000 cases, 10% gaps", em_step(), *peer, 5000)
    network, frame = with_gaps("alarm", 10_000, 0.1)
    whole = best_time(lambda: dn.fit(network, frame, prior=dn.Uniform(), seed=3))
    yield at_most(f"{work}: the whole posterior under `Uniform()`", whole, *peer, 0.05)
    yield speedup(f"{work}, imports included", small.seconds, *peer, 2)
    yield Result(f"{work}: least ESS", f"{small.ess:.0f}", "", "", "400", small.ess >= 400)
    yield Result(f"{work}: peak memory", f"{small.megabytes:.0f} MB", "", "", "1 GB", small.megabytes < 1000)
    for what, ours, ratio in (
        ("time", seconds(large.seconds), large.seconds / small.seconds),
        ("memory", f"{large.megabytes:.0f} MB", large.megabytes / small.megabytes),
    ):
        met = ratio <= 10 and large.converged
        yield Result(f"The same on 100,000 cases: {what}", ours, "", f"{ratio:.2g}×", "at most 10×", met)


def penguins_with_gaps() -> Result:
    """Three hidden classes behind four measurements, each class with a full covariance."""
    import pandas as pd

    frame = pd.read_csv(DATA / "mixed/penguins.csv").iloc[:, 2:6]
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    nodes = {name: dn.Gaussian(by="class") for name in frame}
    network = dn.Network(list(combinations(["class", *frame], 2)), {"class": 3}, ["class"], nodes=nodes)
    fits = []
    taken = best_time(lambda: fits.append(dn.fit(network, frame, seed=1)), 2)
    work = "`fit`, penguins, 3 Gaussian classes, 10% gaps"
    return Result(work, seconds(taken), "", "", "converges in 2.7 s", fits[0].converged and taken < 2.7)


def with_gaps(name: str, n: int, share: float) -> tuple[dn.Network, Any]:
    network = dn.read_network(DATA / f"networks/{name}.bif")
    frame = network.simulate(n, seed=1)
    return network, frame.mask(np.random.default_rng(2).random(frame.shape) < share)


def in_a_new_process(name: str, n: int, share: float) -> Fit:
    command = [sys.executable, "-m", "benchmarks.bench_sampling", name, str(n), str(share)]
    return Fit(*json.loads(subprocess.run(command, check=True, capture_output=True).stdout))


def first_fit(name: str, n: int, share: float) -> Fit:
    """The first `fit` of a process, which has to import PyMC and load its kernels."""
    import resource

    network, frame = with_gaps(name, n, share)
    start = time.perf_counter()
    posterior = dn.fit(network, frame, prior=dn.Uniform(), seed=3)
    taken, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    from dirinet.learning.samplers.diagnostics import diagnose

    found = diagnose(posterior._fitted.solution.sampled.log_theta)
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    return Fit(taken, megabytes, float(np.nanmin([found.ess_bulk, found.ess_tail])), posterior.converged)


def em_step() -> float:
    """An E step and an M step, on data that is already reduced."""
    problem = prepare(*with_gaps("alarm", 10_000, 0.1)).problem
    maximizer, log_theta = MaximumLikelihood(problem.prior), np.log(problem.prior.centre)
    return best_time(lambda: maximizer(problem.data.expected_counts(log_theta)[1]), 20)


def pyagrum_step() -> float:
    """pyAgrum's EM with a limit of one iteration, on data that it has already loaded."""
    import pyagrum as gum

    network, frame = with_gaps("alarm", 10_000, 0.1)
    template = dn.to_pyagrum(network)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := str(Path(folder) / "alarm.csv"), index=False, na_rep="?")
        learner = gum.BNLearner(path, template, ["?"])
    learner.useSmoothingPrior(1)
    learner.useEM(1e-12)
    learner.EMsetMaxIter(1)
    start = time.perf_counter()
    learner.learnParameters(template.dag())
    return (time.perf_counter() - start) / max(learner.EMnbrIterations(), 1)


if __name__ == "__main__":
    print(json.dumps(first_fit(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))))
