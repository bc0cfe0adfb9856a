"""Graphs over numbers and categories: predictions and times on NHEFS, and distances from simulated truths."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dirinet as dn
from benchmarks.bench_structure import agrum_graph, agrum_learner, distance, pgmpy_graph
from benchmarks.harness import DATA, Result, cpu_time, seconds

SIMULATED_CASES = 1_000
_MOST_FOR_PGMPY_MIXED = 10
"""Variables. Its score of mixed families fits a regression in pandas for each, and takes minutes on 30."""


def run() -> Iterator[Result]:
    frame = pd.read_csv(DATA / "mixed" / "nhefs_wide.csv")
    learned = dn.learn_structure(frame, **_options(frame))
    yield _log_loss("from a fit of the best graph", dn.fit(learned, frame, seed=0), frame)
    yield _search(frame)
    yield from _arcs(frame)
    yield from map(_simulated, (10, 30, 100))


def _options(frame: pd.DataFrame) -> dict:
    first = ["age", "sex", "race"]
    middle = [name for name in frame if name not in (*first, "death")]
    return {"tiers": [first, middle, ["death"]], "groups": [], "seed": 0}


def _binned(frame: pd.DataFrame, bins: int) -> pd.DataFrame:
    numbers = [name for name in frame if frame[name].nunique() > 12]
    return frame.assign(**{name: pd.qcut(frame[name], bins, False, duplicates="drop") for name in numbers})


def _log_loss(how: str, predictor: Any, frame: pd.DataFrame) -> Result:
    held_out = pd.read_csv(DATA / "mixed" / "nhefs_wide_held_out.csv")
    ours = log_loss(held_out.death, predictor.predict(held_out, "death")["1"])
    regression = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    columns = pd.get_dummies(pd.concat([frame, held_out]).drop(columns="death"))
    regression.fit(columns[: len(frame)], frame.death)
    theirs = log_loss(held_out.death, regression.predict_proba(columns[len(frame) :]))
    return Result(
        f"nhefs_wide: log-loss for death in the held-out file, {how}",
        f"{ours:.4f}",
        f"logistic regression {theirs:.3f}",
        f"{ours - theirs:+.3f}",
        "at most 0.373",
        ours <= 0.373,
    )


def _search(frame: pd.DataFrame) -> Result:
    options = _options(frame)
    binned = _binned(frame, 4)
    dn.learn_structure(binned, effort=0.01, **options)  # loads the kernels
    times = (cpu_time(lambda: dn.learn_structure(own, **options)) for own in (frame, binned))  # noqa: B023
    return _at_most_ten_times("nhefs_wide: the search", "the table binned", *times)


def _arcs(frame: pd.DataFrame) -> Iterator[Result]:
    found = []
    dn.arc_probabilities(frame.iloc[:100, :4], method="mcmc")  # loads the kernels
    times = [
        cpu_time(lambda: found.append(dn.arc_probabilities(own, **_options(frame))))  # noqa: B023
        for own in (frame, frame.dropna())
    ]
    work = f"nhefs_wide: arc probabilities with gaps, {'' if found[0].converged else 'not '}converged"
    yield _at_most_ten_times(work, "its complete rows", *times, found[0].converged)
    yield _log_loss("averaged over graphs", found[0], frame)


def _at_most_ten_times(work: str, peer: str, ours: float, theirs: float, is_right: bool = True) -> Result:
    is_met = is_right and ours <= 10 * theirs
    return Result(
        work, seconds(ours), f"{peer} {seconds(theirs)}", f"{ours / theirs:.2g}×", "at most 10×", is_met
    )


def mixed_network(n_variables: int, rng: np.random.Generator) -> tuple[dn.Network, pd.DataFrame]:
    """Half are numbers. Each variable has up to three parents of any kind, whose effects add up."""
    parents: dict[str, list[str]] = {}
    columns: dict[str, np.ndarray] = {}
    for v in range(n_variables):
        given = rng.permutation(list(columns))[: rng.choice(4, p=[0.15, 0.35, 0.35, 0.15])].tolist()
        n_lines = 1 if v % 2 else rng.integers(2, 4)
        eta = np.zeros((n_lines, SIMULATED_CASES))
        for values in map(columns.get, given):
            x = values if values.dtype.kind == "f" else rng.permutation(values.max() + 1)[values]
            slopes = rng.uniform(0.4, 0.9) * (rng.choice([-1, 1], 1) if v % 2 else rng.permutation(n_lines))
            eta += np.outer(slopes, (x - x.mean()) / x.std())
        parents[f"v{v}"] = given
        columns[f"v{v}"] = rng.normal(eta[0]) if v % 2 else rng.gumbel(1.5 * eta).argmax(axis=0)
    frame = pd.DataFrame(columns)
    return dn.Network(parents), frame[rng.permutation(frame.columns)]


def _simulated(n_variables: int) -> Result:
    truth, frame = mixed_network(n_variables, np.random.default_rng(0))
    binned = _binned(frame, 3).astype("category")
    miic = agrum_learner(binned)
    miic.useMIIC()
    peers = {
        "pyAgrum hill climbing": agrum_graph(agrum_learner(binned)),
        "MIIC": agrum_graph(miic),
        "pgmpy hill climbing": pgmpy_graph(binned),
    }
    if n_variables <= _MOST_FOR_PGMPY_MIXED:
        peers["on numbers"] = pgmpy_graph(
            frame.astype(dict.fromkeys(frame.select_dtypes(int), str)), "bic-cg"
        )
    theirs = {name: distance(graph, truth) for name, graph in peers.items()}
    ours = dn.learn_structure(frame, seed=0).distance(truth)
    return Result(
        f"A mixed network of {n_variables} variables and {len(truth.arcs)} arcs: distance from the truth",
        str(ours),
        ", ".join(f"{name} {value}" for name, value in theirs.items()),
        f"{ours - min(theirs.values()):+d}",
        "below the best",
        ours < min(theirs.values()),
    )
