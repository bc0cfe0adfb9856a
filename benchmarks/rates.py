"""How often the warnings fire, on simulated studies whose truth is known. `make validate` records these.

The tests use the same studies, with fewer runs.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import dirinet as dn
from dirinet._inputs import prepare
from dirinet.checks.fit.missing_terms import MissingTerm, search_terms
from dirinet.checks.fit.samples import MOST_CASES, completed, node_values, sampled
from dirinet.learning.em import maximize
from dirinet.learning.exact import solution_of
from dirinet.posterior.blocks import Sample
from dirinet.posterior.fitted import Fitted, Sampling

type Line = dict[str, str]

PROMISED = 0.05


def is_within(count: int, runs: int, rate: float) -> bool:
    """Whether a count is one that this rate gives 999 times in 1,000."""
    return bool(count <= stats.binom.ppf(0.999, runs, rate))


def _verdict(runs: int, rate: float, *counts: int) -> str:
    if max(counts) <= rate * runs:
        return "met"
    return "within chance" if is_within(max(counts), runs, rate) else "missed"


def skipped_tests(seed: int, n: int = 2000) -> pd.DataFrame:
    """Sick → Test and Sick → Age, with the test skipped for half of the well and a tenth of the sick."""
    rng = np.random.default_rng(seed)
    sick = rng.random(n) < 0.3
    test, age, skipped = rng.random((3, n)) < np.where(sick, [[0.9], [0.7], [0.1]], [[0.1], [0.4], [0.5]])
    return pd.DataFrame({"Sick": sick, "Test": np.where(skipped, np.nan, test), "Age": age}).astype(float)


def five_items(seed: int, copied: float = 0.0, skipped: float = 0.0, n: int = 600) -> pd.DataFrame:
    """Two even classes with P(item) = 0.8 and 0.2. B may copy A, and C may be skipped where A is 1."""
    rng = np.random.default_rng(seed)
    items = rng.random((n, 5)) < np.where(rng.random((n, 1)) < 0.5, 0.8, 0.2)
    frame = pd.DataFrame(items.astype(int), columns=list("ABCDE"))
    frame["B"] = frame["B"].mask(rng.random(n) < copied, frame["A"])
    return frame.assign(C=frame["C"].mask((rng.random(n) < skipped) & (frame["A"] == 1)))


SCREENING = "Sick -> Test, Sick -> Age"
TWO_CLASSES = dn.Network([("class", item) for item in "ABCDE"], {"class": 2}, hidden=["class"])


def checked(model: Any, data: pd.DataFrame, seed: int) -> dn.FitCheck:
    options: dict[str, Any] = {"method": "gibbs", "draws": 250} if model is TWO_CLASSES else {}
    return dn.fit(model, data, seed=seed, **options).check_fit(seed=seed)


def fit_lines(runs: int) -> Iterator[Line]:
    true_models = {
        "A test that is skipped more often for the well, 2,000 cases": (SCREENING, skipped_tests),
        "Two classes, five items, 600 cases": (TWO_CLASSES, five_items),
        "The same, 100 cases": (TWO_CLASSES, lambda seed: five_items(seed, n=100)),
        "600 cases, with C skipped in 60% of those where A is 1": (
            TWO_CLASSES,
            lambda s: five_items(s, skipped=0.6),
        ),
    }
    for name, (model, data) in true_models.items():
        alarms = sum(not checked(model, data(seed), seed).fits for seed in range(runs))
        yield rate_line(name, "false alarms", alarms, runs)
    arcs = (checked(TWO_CLASSES, five_items(seed, copied=0.4), seed).missing_arcs for seed in range(runs))
    named = sum(found[:1] == [("A", "B")] for found in arcs)
    yield rate_line("600 cases, in 40% of which B copies A", "A and B named first", named, runs)


class Regression(NamedTuple):
    """Y on the binary A, B, C and X, a normal U and a skewed V. X follows the exclusive-or of A and B."""

    node: Any
    cases: int
    outcome: Callable[[np.random.Generator, pd.DataFrame], Any]

    @property
    def model(self) -> dn.Network:
        return dn.Network({"Y": list("ABCXUV")}, numeric=["U", "V"], nodes={"Y": self.node})

    def data(self, seed: int) -> pd.DataFrame:
        rng, n = np.random.default_rng(seed), self.cases
        frame = pd.DataFrame(rng.random((n, 3)) < [0.5, 0.5, 0.15], columns=list("ABC")).astype(int)
        frame["X"] = happens(rng, 3 * (frame.A ^ frame.B) - 1.5)
        frame = frame.assign(U=rng.standard_normal(n), V=rng.lognormal(0, 0.6, n))
        return frame.assign(Y=self.outcome(rng, frame))

    def missing(self, seed: int) -> list[str]:
        fitted = at_the_mode(self.model, self.data(seed))
        return [found.term for found in missing_terms(fitted, "Y")]


def missing_terms(fitted: Any, name: str) -> list[MissingTerm]:
    """The search for one node's terms, without the other checks of fit."""
    rng = np.random.default_rng(0)
    layout = fitted.solution.layout
    if layout.has_table(name):
        return []
    sample = sampled(fitted, fitted.cases, MOST_CASES, rng)
    completions = completed(fitted.model, fitted.solution, sample, 5, rng)
    values = [node_values(fitted.model, layout.node_index(name), cases) for cases in completions]
    return search_terms(layout.node(name), values).flagged


def happens(rng: np.random.Generator, log_odds: Any) -> Any:
    return (rng.logistic(size=len(log_odds)) < log_odds).astype(int)


def at_the_mode(model: Any, data: pd.DataFrame, **reading: Any) -> Any:
    """A fit to complete cases whose regressions have only their modes for draws, as a test of fit allows."""
    prepared = prepare(model, data, **reading)
    problem, sampling = prepared.problem, Sampling()
    places = np.concatenate([np.zeros(0, int), *map(problem.cells_of, range(problem.n_groups))])
    blocks = []
    if len(places):
        mode, places = maximize(problem, "map", np.random.default_rng(0)).point.whole, np.sort(places)
        blocks.append(Sample(places, np.tile(mode[places, None, None], (1, 1, 10)), "mode"))
    solution = solution_of(problem, blocks, 0, 1, 10)
    return Fitted(prepared.model, solution, prepared.prior_name, prepared.summary, sampling, prepared.cases)


TRUE_REGRESSIONS = {
    "Logistic, 500 cases": Regression(dn.Logistic(), 500, lambda rng, d: happens(rng, d.A + d.U + d.V - 2)),
    "Logistic, 15 events in 500": Regression(
        dn.Logistic(), 500, lambda rng, d: happens(rng, d.A + d.U / 2 - 4.2)
    ),
    "Logistic, 60 cases": Regression(dn.Logistic(), 60, lambda rng, d: happens(rng, d.A + d.U)),
    "Ordinal, 300 cases": Regression(
        dn.Ordinal(), 300, lambda rng, d: np.digitize(rng.logistic(d.A + d.U), [0, 3])
    ),
    "Gaussian, 300 cases": Regression(dn.Gaussian(), 300, lambda rng, d: rng.normal(d.A + d.U)),
    "Gaussian, with very unequal variances": Regression(
        dn.Gaussian(), 300, lambda rng, d: rng.normal(d.A + d.U, d.V * np.exp(d.U / 2 + d.C))
    ),
    "Gaussian, with skewed errors": Regression(
        dn.Gaussian(), 300, lambda rng, d: d.U + rng.exponential(1 + d.A)
    ),
}
WRONG_REGRESSIONS = {
    "Logistic in the exclusive-or of A and B, 300 cases": (
        Regression(dn.Logistic(), 300, lambda rng, d: happens(rng, 3 * (d.A ^ d.B) - 1.5)),
        "A:B",
    ),
    "Gaussian in the same, 200 cases": (
        Regression(dn.Gaussian(), 200, lambda rng, d: rng.normal(2 * (d.A ^ d.B))),
        "A:B",
    ),
    "Gaussian in U², 200 cases": (Regression(dn.Gaussian(), 200, lambda rng, d: rng.normal(d.U**2)), "U^2"),
    "Ordinal in A × U, 500 cases": (
        Regression(dn.Ordinal(), 500, lambda rng, d: np.digitize(rng.logistic(1.5 * d.A * d.U), [-1, 1])),
        "A:U",
    ),
}


def rate_line(study: str, counts: str, count: int, runs: int) -> Line:
    """For false alarms, or for anything else that should happen."""
    verdict = (
        _verdict(runs, 0.01, count) if counts == "false alarms" else _verdict(runs, PROMISED, runs - count)
    )
    return {
        "Study": study,
        "Runs": f"{runs:,}",
        "Counts": counts,
        "Rate": f"{count / runs:.1%}",
        "Verdict": verdict,
    }


def term_lines(runs: int) -> Iterator[Line]:
    for name, study in TRUE_REGRESSIONS.items():
        yield rate_line(name, "false alarms", sum(bool(study.missing(seed)) for seed in range(runs)), runs)
    for name, (study, term) in WRONG_REGRESSIONS.items():
        named = sum(study.missing(seed)[:1] == [term] for seed in range(runs // 5))
        yield rate_line(name, f"`{term}` named first", named, runs // 5)


PANEL = dn.Dynamic(
    "lag(Y) -> Y, G -> Y, Y -> N",
    {"G": 2, "Y": 3},
    static=["G"],
    nodes={"N": dn.Poisson()},
    tables={
        "G": [0.5, 0.5],
        "first(Y)": [[0.6, 0.3, 0.1], [0.2, 0.4, 0.4]],
        "Y": [[[0.8, 0.15, 0.05], [0.6, 0.3, 0.1]], [[0.2, 0.6, 0.2]] * 2, [[0.05, 0.25, 0.7]] * 2],
        "N": [0.2, 1, 6],
    },
)
MIXED = dn.Network(
    "A -> U, A -> N, U -> Y, B -> Y, U -> V, B -> V, A -> R1, A -> R2",
    nodes={"U": dn.Gaussian(), "V": dn.Gaussian(), "Y": dn.Logistic(), "N": dn.Poisson()},
    tied=[["R1", "R2"]],
)


def mixed_cases(seed: int, n: int = 300) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    a, b = rng.integers(2, size=(2, n))
    u = rng.normal(a)
    ratings = {name: happens(rng, 3 * a - 1.5) for name in ("R1", "R2")}
    others = {"N": rng.poisson(0.3 + 2 * a), "V": rng.normal(u - b), "Y": happens(rng, u + b - 1)}
    return pd.DataFrame({"A": a, "B": b, "U": u, **ratings, **others})


def at_its_mode(model: Any, data: pd.DataFrame, seed: int, **reading: Any) -> dn.FitCheck:
    return dn.Posterior(at_the_mode(model, data, **reading)).check_fit(replicates=100, seed=seed)


def whole_model_lines(runs: int) -> Iterator[Line]:
    steps: dict[str, Any] = {"sequence": "sequence", "time": "step"}
    studies = {
        "Tables, a tie and three kinds of node, 300 cases": lambda s: at_its_mode(MIXED, mixed_cases(s), s),
        "A panel with a count, 100 sequences of 5 steps": lambda s: at_its_mode(
            PANEL.replace(tables=None), PANEL.simulate(5, n=100, seed=s), s, **steps
        ),
    }
    for name, study in studies.items():
        yield rate_line(name, "false alarms", sum(not study(seed).fits for seed in range(runs)), runs)


def smokers(seed: int, n: int = 1500) -> pd.DataFrame:
    """Made up, with about the shares of the NHEFS study: a quarter quit and a fifth die, mostly by age."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": rng.uniform(25, 74, n), "weight": rng.lognormal(4.24, 0.21, n)})
    frame = frame.assign(sex=rng.integers(2, size=n), education=rng.choice(5, n, p=[0.2, 0.2, 0.4, 0.1, 0.1]))
    years = frame.age - 44
    return frame.assign(
        quit=happens(rng, years / 30 - 1.3),
        death=happens(rng, years / 9 - 0.6 * frame.sex - 0.15 * frame.education - 2),
    )


def shuffled_lines(runs: int) -> Iterator[Line]:
    data, excluded, warned = smokers(0), 0, 0
    parents = [name for name in data if name != "death"]
    model = dn.Network({"death": parents}, numeric=["age", "weight"], nodes={"death": dn.Logistic()})
    for seed in range(runs):
        shuffled = data.assign(quit=np.random.default_rng(seed).permutation(data.quit))
        with warnings.catch_warnings(action="ignore", category=dn.DirinetWarning):
            post = dn.fit(model, shuffled, chains=1, draws=400, tune=120, seed=seed)
            effect = post.effect("death=1", "quit=1,0")
        lower, upper = np.quantile(effect.ratio._defined, [0.025, 0.975])
        excluded += not lower <= 1 <= upper
        warned += bool(effect._analysis.warnings)
    line = rate_line("It warns", "false alarms", warned, runs)
    rate = {"Rate": f"{excluded / runs:.1%}", "Verdict": _verdict(runs, PROMISED, excluded)}
    yield line | {"Study": "The ratio's interval excludes 1", "Counts": "false effects"} | rate
    yield line


def all_rates() -> dict[str, Iterator[Line]]:
    warnings.simplefilter("ignore", dn.DirinetWarning)
    return {
        "fits": fit_lines(200),
        "terms": term_lines(80),
        "whole_models": whole_model_lines(40),
        "shuffled": shuffled_lines(100),
    }
