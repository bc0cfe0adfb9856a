"""How the default prior does on tables with thin rows, where the truth is known. `make validate` records it.

The tests use the same studies, with fewer runs.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import dirinet as dn
from benchmarks.harness import DATA
from dirinet._inputs import prepare

type Line = dict[str, str]

LEAST_COVERAGE = 0.9


class Study(NamedTuple):
    """Binary covariates Z0, Z1, ... and a treatment X are all parents of the outcome Y, whose risk is low."""

    covariates: int
    confounder: Callable[[np.ndarray], np.ndarray] | None = None
    """From the covariates, what is added to the log odds of both X and Y."""
    ratio: float = 1.0
    cases: int = 1000
    treated: float = 0.2
    risk: float = 0.05

    def data(self, rng: np.random.Generator) -> pd.DataFrame:
        z = rng.integers(2, size=(self.cases, self.covariates))
        odds = np.exp(self.confounder(z)) if self.confounder else np.ones(self.cases)
        treated, risks = (p * odds / (p * odds + 1 - p) for p in (self.treated, self.risk))
        x = rng.random(self.cases) < treated
        y = rng.random(self.cases) < risks * self.ratio**x
        return pd.DataFrame(z).add_prefix("Z").assign(X=1 * x, Y=1 * y)


class Nhefs(NamedTuple):
    """Real covariates and deaths, and a made-up treatment that follows age."""

    ratio: float = 1.0

    def data(self, rng: np.random.Generator) -> pd.DataFrame:
        frame = _nhefs()
        return frame.assign(X=1 * (rng.random(len(frame)) < expit(frame["age"] - 2.4)))


@cache
def _nhefs() -> pd.DataFrame:
    frame = pd.read_csv(DATA / "mixed/nhefs.csv")
    thirds = {name: pd.qcut(frame[name], 3, labels=False) for name in ("age", "smokeintensity")}
    return frame[["sex", "race", "education", "exercise"]].assign(**thirds, Y=frame["death"])


def _sum_of_three(z: np.ndarray) -> np.ndarray:
    return z[:, :3].sum(axis=1) - 1.5


def _parity(n: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda z: 2.0 * (z[:, :n].sum(axis=1) % 2) - 1


THIN = Study(5)
LOPSIDED = Study(0, None, 1, 20_000, 0.001, 0.001)
EXCLUSIVE_OR = Study(7, _parity(2), risk=0.08)
PROMISED: dict[str, Study | Nhefs] = {
    "64 rows, no effect": THIN,
    "64 rows, confounded": Study(5, _sum_of_three, risk=0.08),
    "256 rows, true ratio 2": Study(7, ratio=2),
    "256 rows, confounded": Study(7, _sum_of_three, risk=0.08),
    "256 rows, confounded by the exclusive-or of two parents": EXCLUSIVE_OR,
    "NHEFS, 1,629 cases, six covariates, a made-up treatment that follows age": Nhefs(),
    "2 rows; 520 cases, 4% treated, risk 1%": Study(0, None, 1, 520, 0.04, 0.01),
    "2 rows; 20,000 cases, 0.1% treated, risk 0.1%": LOPSIDED,
}
RECORDED: dict[str, Study | Nhefs] = {
    "64 rows, confounded by the parity of three parents": Study(5, _parity(3), risk=0.08),
    "2 rows; 20,000 cases, 0.1% treated, risk 0.1%, true ratio 100": LOPSIDED._replace(ratio=100),
}


def risk_ratio(study: Study | Nhefs, seed: int, **options: Any) -> dn.Answer:
    data = study.data(np.random.default_rng(seed))
    model = dn.Network({"Y": [name for name in data if name != "Y"]}, {"X": [0, 1], "Y": [0, 1]})
    posterior = dn.fit(model, data, seed=seed, **options)
    return posterior.query("Y=1 | do(X=1)") / posterior.query("Y=1 | do(X=0)")


def coverage(study: Study | Nhefs, runs: int, **options: Any) -> float:
    intervals = np.array([risk_ratio(study, seed, **options).interval() for seed in range(runs)])
    return float(((intervals[:, 0] <= study.ratio) & (study.ratio <= intervals[:, 1])).mean())


def study_lines(runs: int) -> Iterator[Line]:
    for title, study in (PROMISED | RECORDED).items():
        share = coverage(study, runs)
        yield {
            "Study": title,
            "Runs": f"{runs:,}",
            "`Uniform()`": f"{coverage(study, runs, prior=dn.Uniform(), draws=250):.1%}",
            "Default": f"{share:.1%}",
            "Verdict": "recorded" if title in RECORDED else "met" if share >= LEAST_COVERAGE else "missed",
        }


NETWORKS = {
    ("hepar2", 500): (0.347, 0.95),
    ("hepar2", 3000): (0.078, 0.94),
    ("insurance", 500): (0.391, 0.95),
    ("alarm", 1000): (0.158, 0.92),
}
"""By network and number of cases: the targets for the excess log-loss, and for the coverage."""


def network_scores(network: dn.Network, n: int, seed: int, prior: Any) -> tuple[float, float]:
    """Nats a new case above the true network's, and the share of the true beliefs within their intervals.

    Beliefs are under no findings, and under those of three new cases in 2, 4 and 8 variables. The certain
    ones are left out, since no interval reaches 0 or 1.
    """
    rng = np.random.default_rng(seed)
    posterior = dn.fit(network.replace(tables=None), network.simulate(n, seed=rng), prior=prior, seed=seed)
    new = network.simulate(20_000, seed=rng)
    counts = prepare(network, new, dn.Uniform()).problem.data.counts
    seen = counts > 0
    ratios = network._theta[seen] / posterior.mean_network()._theta[seen]
    held = []
    for case, size in enumerate((0, 2, 4, 8)):
        findings = new.iloc[case][rng.choice(new.columns, size, replace=False)].to_dict()
        found = (
            posterior.beliefs(findings).join(network.beliefs(findings)).query("1e-9 < probability < 1 - 1e-9")
        )
        held += found.eval("lower <= probability <= upper").tolist()
    return float(counts[seen] @ np.log(ratios)) / len(new), float(np.mean(held))


def network_lines(runs: int) -> Iterator[Line]:
    for (name, n), targets in NETWORKS.items():
        network = dn.read_network(DATA / f"networks/{name}.bif")
        uniform, default = (
            np.array([network_scores(network, n, seed, prior) for seed in range(runs)])
            for prior in (dn.Uniform(), None)
        )
        loss, share = default.mean(axis=0)
        errors = default.std(axis=0, ddof=1) / runs**0.5
        short = max((loss - targets[0]) / errors[0], (targets[1] - share) / errors[1])
        yield {
            "Network, cases": f"{name}, {n:,}",
            "Runs": f"{runs:,}",
            "Log-loss: `Uniform()`": f"{uniform[:, 0].mean():.3f}",
            "Default (target)": f"{loss:.3f} ± {errors[0]:.3f} ({targets[0]})",
            "Coverage: `Uniform()`": f"{uniform[:, 1].mean():.1%}",
            "Default (its target)": f"{share:.1%} ± {errors[1]:.1%} ({targets[1]:.0%})",
            "Verdict": "met" if short <= 0 else "within chance" if short < 3 else "missed",
        }
