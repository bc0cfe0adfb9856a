"""How each public call, and some commands, grow with ten times the rows, columns and levels.

Left out are calls that only read a result or convert a network, those that PyMC's compiler dominates,
and `arc_probabilities`, which the topic `mixed_graphs` times.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dirinet as dn
from benchmarks.bench_gaps import blanked, logistic, once
from benchmarks.harness import Result, seconds

type Calls = Iterator[tuple[str, Callable[[], Any]]]

USUAL = {"rows": 500, "columns": 4, "levels": 4}
MOST_GROWTH = 15
_UNNOTICED = 0.1
"""Seconds. A quicker call is counted as taking this long."""


def run() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        for study in (with_nodes, with_tables, over_time, commands):

            def timed(study: Any = study, **size: int) -> dict[str, float]:
                return {name: once(work) for name, work in study(Path(folder), **USUAL | size)}

            timed(rows=100)  # loads the kernels
            usual = timed()
            larger = {what: timed(**{what: 10 * n}) for what, n in USUAL.items()}
            for name, taken in usual.items():
                growth = {what: own[name] / max(taken, _UNNOTICED) for what, own in larger.items()}
                growth["columns"] /= 10 if name == "learn_structure" else 1  # it weighs pairs of columns
                yield Result(
                    f"`{name}`, {study.__name__.replace('_', ' ')}",
                    seconds(taken),
                    ", ".join(f"10× {what} {seconds(own[name])}" for what, own in larger.items()),
                    f"{max(growth.values()):.2g}× the time",
                    f"at most {MOST_GROWTH}×",
                    max(growth.values()) <= MOST_GROWTH,
                )


def with_nodes(folder: Path, rows: int, columns: int, levels: int) -> Calls:
    """A logistic study with numbers, categories and 3% gaps."""
    model, data = logistic(rows, columns // 2, columns // 2, levels)
    data = blanked(data, 0.03)
    fits = []
    yield "fit", lambda: fits.append(dn.fit(model, data, draws=250, seed=0))
    (posterior,) = fits
    yield "estimate", lambda: dn.estimate(model, data, method="map")
    yield "query", lambda: posterior.query("y=1 | c1=1").interval()
    yield "expect", lambda: posterior.expect("x0", {"y": 1}).interval()
    yield "effect", lambda: posterior.effect("y=1", {"c1": (1, 0)}).ratio.interval()
    yield "coefficients", lambda: posterior.coefficients("y")
    yield "predict", lambda: posterior.predict(data, "y")
    yield "impute", lambda: posterior.impute(data, n=5, seed=0)
    yield "simulate", lambda: posterior.simulate(rows, seed=0)
    yield "check_fit", lambda: posterior.check_fit(data)
    yield "learn_structure", lambda: dn.learn_structure(data, groups=[], seed=0)
    features = data.drop(columns="y")
    classifier = dn.NaiveBayes(
        numeric=list(model.numeric), categorical=list(features.filter(like="c")), seed=0
    )
    yield "NaiveBayes", lambda: classifier.fit(features, data.y).predict(features)


def chain(rows: int, columns: int, levels: int) -> tuple[dn.Network, pd.DataFrame]:
    """Each column tends to copy the last. The first has the `levels`, and the others three."""
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=(columns, rows))
    codes[0] = rng.permutation(rows) % levels
    for before, own in pairwise(codes):
        np.copyto(own, before % 3, where=rng.random(rows) < 0.6)
    data = pd.DataFrame(codes.T).add_prefix("c").map("s{}".format)
    return dn.Network(list(pairwise(data)), groups=[]), data


def with_tables(folder: Path, **size: int) -> Calls:
    """A chain with 3% gaps. The calls that refit it many times get the complete cases."""
    model, whole = chain(**size)
    data = blanked(whole, 0.03)
    last = data.columns[-1]
    given = {last: "s0"}
    fits = []
    yield "fit", lambda: fits.append(dn.fit(model, data, seed=0))
    (posterior,) = fits
    yield "estimate", lambda: dn.estimate(model, data)
    yield "log_likelihood", lambda: dn.log_likelihood(posterior.mean_network(), data)
    yield "update", lambda: posterior.update(data[:50], seed=0)
    yield "table", lambda: posterior.table("c1")
    yield "beliefs", lambda: posterior.beliefs(given)
    yield "most_probable", lambda: posterior.most_probable(given)
    yield "information", lambda: posterior.information(last)
    yield "explain", lambda: posterior.query("c1=s0", given).explain()
    yield "sensitivity", lambda: posterior.query("c1=s0", given).sensitivity()
    yield "gap_probabilities", lambda: posterior.gap_probabilities(data)
    yield "log_marginal_likelihood", lambda: posterior.log_marginal_likelihood(seed=0)
    yield "explore", lambda: posterior.explore(folder / "explorer.html")
    yield "report", lambda: posterior.report(folder / "report.html", seed=0)
    yield "save, load", lambda: (posterior.save(folder / "fit.nc"), dn.load(folder / "fit.nc"))
    yield "to_arviz", posterior.to_arviz
    yield "score", lambda: dn.score(model, whole)
    yield "compare", lambda: dn.compare([model, dn.Network(list(whole), groups=[])], whole, seed=0)
    yield "calibrate", lambda: dn.calibrate(model, whole, prior=dn.Uniform(), runs=20, seed=0)
    yield "LatentClass", lambda: dn.LatentClass(2, seed=0).fit(data)


def over_time(folder: Path, rows: int, columns: int, levels: int) -> Calls:
    """Sequences of ten steps, in which every column depends on one hidden state."""
    data = chain(rows, columns, levels)[1]
    model = dn.Dynamic(", ".join(["lag(s) -> s", *(f"s -> {name}" for name in data)]), {"s": 2}, ["s"])
    data["id"] = np.arange(rows) // 10
    fits = []
    yield "fit", lambda: fits.append(dn.fit(model, data, sequence="id", draws=250, seed=0))
    for name in ("filter", "smooth", "forecast"):
        yield name, lambda name=name: getattr(fits[0], name)(data, sequence="id")


def commands(folder: Path, **size: int) -> Calls:
    """Whole processes, on the chain."""
    model, data = chain(**size)
    blanked(data, 0.03).to_csv(folder / "data.csv", index=False)
    arcs = ", ".join(map(" -> ".join, model.arcs))
    for words in (
        ["fit", arcs, "data.csv", "-o", "chain.nc", "--seed", "0"],
        ["query", "chain.nc", "c1=s0 | c3=s0"],
        ["predict", "chain.nc", "data.csv", "c1"],
    ):
        line = [Path(sys.executable).with_name("dirinet"), *words]
        yield (
            f"dirinet {words[0]}",
            lambda line=line: subprocess.run(line, cwd=folder, capture_output=True, check=True),
        )
