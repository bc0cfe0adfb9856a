"""How often intervals hold the truth where cases come in groups. `make validate` records it.

The tests use the same studies, with fewer runs.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import dirinet as dn
from benchmarks.thin_tables import LEAST_COVERAGE, Line

type Groups = list[str]
type Study = Callable[[np.random.Generator, Groups], tuple[dn.Posterior, str]]
"""From a generator and the model's `groups`, to a fit and the term of `y` that is judged."""

_STEPS_BEFORE = 20


def clinics(rng: np.random.Generator, groups: Groups, sd: float = 0.5) -> tuple[dn.Posterior, str]:
    """Half of the clinics treat all their patients, which does nothing."""
    clinic = np.repeat(np.arange(20), 50)
    y = rng.random(len(clinic)) < expit(rng.normal(-1, sd, 20)[clinic])
    data = pd.DataFrame({"g": clinic, "x": clinic % 2, "y": y})
    return dn.fit(dn.Network("x -> y", nodes={"y": dn.Logistic()}, groups=groups), data, seed=rng), "x=1"


def schools(rng: np.random.Generator, groups: Groups) -> tuple[dn.Posterior, str]:
    """The nodes are left to the data. Two numbers describe a school, and only one matters."""
    school = np.repeat(np.arange(30), 20)
    x, size, level = rng.normal(size=(3, 30))[:, school]
    ability, noise = rng.normal(size=(2, len(school)))
    y = ability + (size + level) / 2 + noise
    data = pd.DataFrame({"g": school, "x": x, "size": size, "ability": ability, "y": y})
    return dn.fit(dn.Network({"y": ["x", "size", "ability"]}, groups=groups), data, seed=rng), "x"


def pairs(rng: np.random.Generator, groups: Groups) -> tuple[dn.Posterior, str]:
    """One of each pair is treated."""
    pair, x = np.divmod(np.arange(300), 2)
    y = rng.random(300) < expit(rng.normal(-0.5, 2, 150)[pair] + np.log(3) * x)
    data = pd.DataFrame({"g": pair, "x": x, "y": y})
    return dn.fit(dn.Network("x -> y", nodes={"y": dn.Logistic()}, groups=groups), data, seed=rng), "x=1"


def panel(rng: np.random.Generator, lag: float = 0.0, people: int = 100) -> pd.DataFrame:
    """Six waves. Each person has a level, and had come to it before the first."""
    levels = rng.normal(size=people)
    waves = [np.zeros(people)]
    for _ in range(_STEPS_BEFORE + 5):
        waves.append(lag * waves[-1] + levels + rng.normal(size=people))
    person, wave = np.divmod(np.arange(6 * people), 6)
    return pd.DataFrame({"g": person, "wave": wave, "y": np.transpose(waves[-6:]).ravel()})


def waves(
    rng: np.random.Generator, groups: Groups, lag: float = 0.0, as_yes_or_no: bool = False
) -> tuple[dn.Posterior, str]:
    data = panel(rng, lag)
    data = data.assign(y=1 * (data["y"] > 0)) if as_yes_or_no else data
    model = dn.Dynamic(
        "lag(y) -> y", nodes={"y": dn.Logistic() if as_yes_or_no else dn.Gaussian()}, groups=groups
    )
    return dn.fit(model, data, sequence="g", time="wave", seed=rng), "lag(y)" + "=1" * as_yes_or_no


def correlated_levels(rng: np.random.Generator, n: int, r: float = 0.7) -> np.ndarray:
    """(2, n)"""
    return rng.multivariate_normal([0, 0], [[1, r], [r, 1]], n).T


def wards(
    rng: np.random.Generator, groups: Groups, r: float = 0.7, node: dn.Logistic | None = None
) -> tuple[dn.Posterior, str]:
    """Wards with sicker patients treat more of them, which does nothing."""
    ward = np.repeat(np.arange(100), 5)
    x, y = 1 * (rng.random((2, 500)) < expit(correlated_levels(rng, 100, r)[:, ward] * [[1.5], [1]]))
    nodes = {"y": node or dn.Logistic("auto")}
    data = pd.DataFrame({"g": ward, "x": x, "y": y})
    return dn.fit(dn.Network("x -> y", nodes=nodes, groups=groups), data, seed=rng), "x=1"


def crossed_lags(
    rng: np.random.Generator, groups: Groups, lag: float = 0.3, people: int = 100
) -> tuple[dn.Posterior, str]:
    """By the `lag`, each moves its own next value, and y moves the next x. But x does not move y."""
    levels = correlated_levels(rng, people)
    steps = [np.zeros((2, people))]
    for _ in range(_STEPS_BEFORE + 5):
        steps.append([[lag, lag], [0, lag]] @ steps[-1] + levels + rng.normal(size=(2, people)))
    x, y = np.stack(steps[-6:], axis=-1).reshape(2, -1)
    data = pd.DataFrame({"g": np.arange(people).repeat(6), "x": x, "y": y})
    model = dn.Dynamic({name: ["lag(x)", "lag(y)"] for name in "xy"}, groups=groups)
    return dn.fit(model, data, sequence="g", seed=rng), "lag(x)"


RECORDED = "The same with a node that was named, and so keeps its terms unless the data denies them"
STUDIES: dict[str, tuple[Study, float]] = {
    "20 clinics of 50, treated by clinic to no effect": (clinics, 0),
    "The same, where the clinics do not differ at all": (partial(clinics, sd=0), 0),
    "30 schools of 20, and a number for each school that does not matter": (schools, 0),
    "150 matched pairs, with an odds ratio of 3": (pairs, np.log(3)),
    "100 people in 6 waves who differ only in level: the lag": (waves, 0),
    "The same, as yes or no": (partial(waves, as_yes_or_no=True), 0),
    "The same, with a true lag of 0.5": (partial(waves, lag=0.5), 0.5),
    "Two variables whose levels correlate at 0.7: a lag between them": (partial(crossed_lags, lag=0), 0),
    "The same, with a true lag the other way": (crossed_lags, 0),
    "100 wards of 5, whose risks and shares treated correlate at 0.7": (wards, 0),
    "The same at 0.4": (partial(wards, r=0.4), 0),
    RECORDED: (partial(wards, r=0.4, node=dn.Logistic()), 0),
}
"""Each with its true coefficient."""


def intervals(study: Study, runs: int, groups: Groups) -> np.ndarray:
    """(2, runs)"""
    fits = (study(np.random.default_rng(seed), groups) for seed in range(runs))
    return np.transpose([post.coefficients("y").loc[term, ["lower", "upper"]] for post, term in fits])


def covering(bounds: np.ndarray, truth: float) -> float:
    return float(((bounds[0] <= truth) & (truth <= bounds[1])).mean())


def group_lines(runs: int) -> Iterator[Line]:
    for title, (study, truth) in STUDIES.items():
        without, within = (intervals(study, runs, groups) for groups in ([], ["g"]))
        widths = [np.median(upper - lower) for lower, upper in (without, within)]
        short = "recorded" if title == RECORDED else "missed"
        yield {
            "Study": title,
            "Runs": f"{runs:,}",
            "`groups=[]`": f"{covering(without, truth):.1%}",
            "With groups": f"{covering(within, truth):.1%}",
            "Times as wide": f"{widths[1] / widths[0]:.2f}",
            "Verdict": "met" if covering(within, truth) >= LEAST_COVERAGE else short,
        }
