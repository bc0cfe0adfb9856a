"""Complete data: fitting a million ALARM cases, a query over draws, and the command line's start."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyagrum as gum
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator

import dirinet as dn
from benchmarks.harness import DATA, Result, best_time, speedup

FINDINGS = {"HRBP": "HIGH", "BP": "LOW", "SAO2": "LOW", "EXPCO2": "LOW"}


def run() -> Iterator[Result]:
    alarm = dn.read_network(DATA / "networks/alarm.bif")
    yield from fitting(alarm)
    yield querying(alarm)
    yield starting()


def fitting(alarm: dn.Network) -> Iterator[Result]:
    frame, template = alarm.simulate(1_000_000, seed=1), dn.to_pyagrum(alarm)
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "alarm.csv")
        frame.to_csv(path, index=False)

        def load() -> gum.BNLearner:
            learner = gum.BNLearner(path, template)
            learner.useSmoothingPrior(1)
            return learner

        learner = load()
        ours = dn.fit(alarm, frame, prior=dn.Uniform()).mean_network().tables["HR"]
        theirs = dn.from_pyagrum(learner.learnParameters(template.dag())).tables["HR"]
        np.testing.assert_allclose(ours, theirs, atol=1e-9)

        def pgmpy_fit() -> None:
            model = DiscreteBayesianNetwork(list(alarm.arcs))
            model.fit(frame, estimator=DiscreteBayesianEstimator(prior_type="K2"))

        loaded = best_time(lambda: learner.learnParameters(template.dag()))
        by_pgmpy = best_time(pgmpy_fit, 2, warm_up=False)
        from_csv = best_time(lambda: load().learnParameters(template.dag()), 2, warm_up=False)
        for name, prior in (("`Uniform()`", dn.Uniform()), ("the default", None)):
            work = f"1,000,000 ALARM cases under {name}, from"
            fit = partial(dn.fit, alarm, prior=prior, seed=1)
            from_frame = best_time(partial(fit, frame), 7)
            yield speedup(f"{work} a frame", from_frame, "pyAgrum, data loaded", loaded, 5)
            yield speedup(f"{work} a frame", from_frame, "pgmpy", by_pgmpy, 15)
            yield speedup(f"{work} the CSV", best_time(partial(fit, path)), "pyAgrum", from_csv, 2)


def querying(alarm: dn.Network) -> Result:
    """pyAgrum keeps one engine and one set of tables, so it is not charged for loading each draw."""
    posterior = dn.fit(alarm, alarm.simulate(10_000, seed=2), seed=2)
    engine = gum.LazyPropagation(dn.to_pyagrum(posterior.mean_network()))
    engine.addTarget("LVFAILURE")

    def peer() -> float:
        for _ in range(4000):
            engine.setEvidence(FINDINGS)
            engine.makeInference()
            value = engine.posterior("LVFAILURE")[{"LVFAILURE": "TRUE"}]
        return value

    def ours() -> dn.Answer:
        return posterior.query({"LVFAILURE": "TRUE"}, FINDINGS)

    np.testing.assert_allclose(ours().predictive, peer(), atol=1e-9)
    work = "An ALARM query with four findings over 4,000 draws"
    return speedup(work, best_time(ours, 20), "4,000 pyAgrum queries", best_time(peer, 1, warm_up=False), 100)


def starting() -> Result:
    def process(*command: object) -> float:
        return best_time(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True), 3)

    model = "Class -> Survived, Sex -> Survived, Age -> Survived"
    ours = process(Path(sys.executable).with_name("dirinet"), "fit", model, DATA / "tables/titanic.csv")
    imports = process(sys.executable, "-c", "import pymc, arviz")
    return speedup(
        "`dirinet fit` on Titanic, the whole process", ours, "importing PyMC and ArviZ", imports, 1
    )
