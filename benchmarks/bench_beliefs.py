"""Beliefs: every marginal of a network and of a posterior, and a click in the explorer."""

import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyagrum as gum
from playwright.sync_api import sync_playwright

import dirinet as dn
from benchmarks.harness import DATA, Result, best_time, seconds, speedup
from dirinet.core.text import byte_size

FILES = {"ALARM": "alarm.bif", "Hepar II": "hepar2.bif", "pathfinder": "pathfinder.bif.gz"}
FINDINGS = {
    "ALARM": {"BP": "HIGH", "CVP": "NORMAL", "EXPCO2": "LOW", "HISTORY": "FALSE", "HRBP": "HIGH"},
    "Hepar II": {"ESR": "a14_0", "albumin": "a70_50", "alcohol": "absent", "alt": "a99_35", "ama": "absent"},
    "pathfinder": {"F1": "Absent", "F10": "Absent", "F100": "NA", "F101": "NA", "F102": "NA"},
}
# From the click until the frame that shows its result has been painted.
TIMED_CLICK = """row => new Promise((done) => {
  const start = performance.now();
  row.click();
  requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1000)));
})"""


def run() -> Iterator[Result]:
    networks = {name: dn.read_network(DATA / "networks" / file) for name, file in FILES.items()}
    for name, network in networks.items():
        yield of_a_network(name, network)
    hepar = networks["Hepar II"]
    posterior = dn.fit(hepar, hepar.simulate(10_000, seed=1), prior=dn.Uniform(), seed=1)
    yield of_a_posterior(posterior)
    yield from in_the_page(posterior)


def peer_of(network: dn.Network, findings: dict[str, str], ours: pd.Series) -> Callable[[], object]:
    """From a loaded network, like dirinet: build the engine, enter the findings, fetch every marginal."""
    loaded = dn.to_pyagrum(network)

    def propagated() -> gum.LazyPropagation:
        engine = gum.LazyPropagation(loaded)
        engine.setEvidence(findings)
        engine.makeInference()
        for name in network.variables:
            engine.posterior(name)
        return engine

    engine = propagated()
    theirs = np.concatenate([engine.posterior(name).toarray() for name in network.variables])
    np.testing.assert_allclose(ours, theirs, atol=1e-9)
    return propagated


def of_a_network(name: str, network: dn.Network) -> Result:
    findings = FINDINGS[name]
    peer = peer_of(network, findings, network.beliefs(findings)["probability"])
    ours = best_time(lambda: network.beliefs(findings), 20)
    return speedup(f"All beliefs of {name} with five findings", ours, "pyAgrum", best_time(peer, 20), 1)


def of_a_posterior(posterior: dn.Posterior) -> Result:
    findings = FINDINGS["Hepar II"]
    peer = peer_of(posterior.mean_network(), findings, posterior.beliefs(findings)["predictive"])
    ours, once = best_time(lambda: posterior.beliefs(findings), 10), best_time(peer, 20)
    return Result(
        "All beliefs of Hepar II with intervals, over 4,000 draws already made",
        seconds(ours),
        f"pyAgrum, one set of marginals {seconds(once)}",
        f"{ours / once:.3g}× as long",
        "at most 15×",
        ours <= 15 * once,
    )


def in_the_page(posterior: dn.Posterior) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder) / "hepar.html"
        draws, size = posterior.explore(path).draws, path.stat().st_size
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(path.as_uri())
        times = [page.locator(".card .row").nth(i).evaluate(TIMED_CLICK) for i in range(0, 150, 15)]
    work, click = f"The explorer of Hepar II with {draws} draws", statistics.median(times)
    yield Result(
        f"{work}: a click, to the next frame", seconds(click), "", seconds(click), "200 ms", click <= 0.2
    )
    yield Result(f"{work}: the file", byte_size(size), "", byte_size(size), "under 5 MB", size < 5_000_000)
