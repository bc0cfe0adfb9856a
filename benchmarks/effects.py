"""How often an effect's 95% interval holds the truth, in studies where the model of the outcome may be wrong.

`make validate` records these, and the tests use the same studies with fewer runs.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import dirinet as dn

TARGET = 0.9
WIDEST = 1.2
"""Against the uncorrected interval, where the model is right."""
ARMS = {"t": (1, 0)}
LINE = dn.Network({"y": ["t", "x"]}, numeric=["x"], nodes={"y": dn.Gaussian()})
RISK = dn.Network({"y": ["t", "x"]}, numeric=["x"], nodes={"y": dn.Logistic()})
CLINICS = LINE.replace(groups=["clinic"])
GRADES = ["dead", "poor", "fair", "well"]
GRADE_COUNTS = np.array([[50, 200, 150, 100], [100, 75, 100, 225]])
ORDINAL = dn.Network("t -> y", {"y": GRADES}, nodes={"y": dn.Ordinal()})
_NORMAL = np.polynomial.hermite_e.hermegauss(40)

type Rng = np.random.Generator


def fitted(model: dn.Network, data: pd.DataFrame, rng: Rng, **options: Any) -> dn.Posterior:
    return dn.fit(model, data, draws=250, chains=2, seed=rng, **options)


def confounded(rng: Rng, n: int = 400, leaning: Callable[[Any], Any] = lambda x: 0.8 * x) -> pd.DataFrame:
    """A standard normal x, and a treatment whose log odds follow it."""
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "t": 1 * (rng.random(n) < expit(leaning(x)))})


def mean_over_x(function: Callable[[Any], Any]) -> float:
    return float(np.average(function(_NORMAL[0]), weights=_NORMAL[1]))


def right(rng: Rng) -> dn.Effect:
    d = confounded(rng)
    return fitted(LINE, d.assign(y=rng.normal(d.t + d.x)), rng).effect("y", ARMS)


def right_risks(rng: Rng) -> dn.Effect:
    d = confounded(rng, 600)
    return fitted(RISK, d.assign(y=1 * (rng.logistic(size=600) < d.t + d.x - 2)), rng).effect("y=1", ARMS)


def unequal_variances(rng: Rng) -> dn.Effect:
    d = confounded(rng).assign(t=1 * (np.arange(400) < 40))
    return fitted(LINE, d.assign(y=rng.normal(d.t + d.x, 1 + 2 * d.t)), rng).effect("y", ARMS)


def varying(rng: Rng, n: int = 1000) -> pd.DataFrame:
    d = confounded(rng, n, lambda x: 0.8 * x - 1.2)
    return d.assign(y=rng.normal(d.x + d.t * (1 + 1.5 * d.x)))


def varying_effect(rng: Rng) -> dn.Effect:
    return fitted(LINE, varying(rng), rng).effect("y", ARMS)


def u_shaped(rng: Rng) -> dn.Effect:
    x = rng.uniform(-2, 2, 600)
    t = 1 * (rng.random(600) < expit(0.8 * x**2 - 1))
    return fitted(LINE, pd.DataFrame({"x": x, "t": t, "y": rng.normal(t + x**2)}), rng).effect("y", ARMS)


def exclusive_or(rng: Rng) -> dn.Effect:
    a, b = rng.integers(2, size=(2, 400))
    t = 1 * (rng.random(400) < 0.25 + 0.5 * (a ^ b))
    data = pd.DataFrame({"a": a, "b": b, "t": t, "y": rng.normal(t + 2 * (a ^ b))})
    return fitted(dn.Network({"y": ["t", "a", "b"]}, nodes={"y": dn.Gaussian()}), data, rng).effect("y", ARMS)


def overdispersed(rng: Rng) -> dn.Effect:
    t = np.arange(200) % 2
    data = pd.DataFrame({"t": t, "y": rng.poisson(rng.exponential(4 + t))})
    return fitted(dn.Network("t -> y", nodes={"y": dn.Poisson()}), data, rng).effect("y", ARMS)


def clinics(rng: Rng) -> dn.Effect:
    clinic = np.arange(1000) // 50
    d = confounded(rng, 1000).assign(clinic=clinic, t=clinic % 2)
    data = d.assign(y=rng.normal(d.t + d.x + rng.normal(0, 0.5, 20)[clinic]))
    return fitted(CLINICS, data, rng).effect("y", ARMS)


def unproportional(rng: Rng) -> dn.Effect:
    counts = [rng.multinomial(500, own / 500) for own in GRADE_COUNTS]
    data = pd.DataFrame({"t": np.repeat([0, 1], 4), "y": GRADES * 2, "n": np.ravel(counts)})
    return fitted(ORDINAL, data, rng, weights="n").effect("y=dead", ARMS)


def confounding_clinics(rng: Rng) -> dn.Effect:
    clinic = np.arange(600) // 20
    level = rng.normal(size=30)[clinic]
    d = confounded(rng, 600, lambda x: 0.5 * x + 0.8 * level).assign(clinic=clinic)
    return fitted(CLINICS, d.assign(y=rng.normal(d.t + d.x + level)), rng).effect("y", ARMS)


def skewed_range(rng: Rng) -> dn.Effect:
    d = confounded(rng, 600)
    return fitted(LINE, d.assign(y=rng.exponential(1 + d.t + (d.x > 0))), rng).effect("y>3", ARMS)


def on_the_treated(rng: Rng) -> dn.Effect:
    return fitted(LINE, varying(rng), rng).effect("y", ARMS, "treated")


def in_a_subgroup(rng: Rng) -> dn.Effect:
    return fitted(LINE, varying(rng), rng).effect("y", ARMS, given="x>0")


def at_a_value(rng: Rng) -> dn.Effect:
    return fitted(LINE, varying(rng), rng).effect("y", ARMS, given={"x": 1})


def in_a_target(rng: Rng) -> dn.Effect:
    return fitted(LINE, varying(rng), rng).effect("y", ARMS, data={"x": rng.normal(0.6, 0.7, 500)})


def in_a_survey(rng: Rng) -> dn.Effect:
    d = varying(rng, 1500)
    chance = np.where(d.x > 0, 0.8, 0.2)
    data = d.assign(w=1 / chance)[rng.random(1500) < chance]
    return fitted(LINE, data, rng, sampling_weights="w").effect("y", ARMS)


def missing_outcomes(rng: Rng) -> dn.Effect:
    d = varying(rng)
    return fitted(LINE, d.assign(y=d.y.where(rng.random(1000) < expit(1 - d.x))), rng).effect("y", ARMS)


def missing_confounder(rng: Rng) -> dn.Effect:
    d = confounded(rng)
    data = d.assign(y=rng.normal(d.t + d.x), x=d.x.where(rng.random(400) < 0.7))
    return fitted(LINE, data, rng).effect("y", ARMS)


def thin_table(rng: Rng) -> dn.Effect:
    data = pd.DataFrame(rng.integers(2, size=(1000, 5)), columns=list("abcde"))
    data = data.assign(
        t=1 * (rng.random(1000) < 0.1 + 0.2 * data.a), y=1 * (rng.random(1000) < 0.03 + 0.04 * data.a)
    )
    return fitted(dn.Network({"y": list("tabcde")}), data, rng, prior=dn.Uniform()).effect("y=1", ARMS)


def _dose(rng: Rng, curve: Callable[[Any], Any]) -> dn.Effect:
    x = rng.normal(size=400)
    t = rng.normal(x)
    data = pd.DataFrame({"x": x, "t": t, "y": rng.normal(x + curve(t))})
    return fitted(LINE.replace(numeric=["x", "t"]), data, rng).effect("y", ARMS)


class Study(NamedTuple):
    run: Callable[[Rng], dn.Effect]
    truth: float = 1.0
    measure: str = "difference"
    is_right: bool = False
    """Whether the model of the outcome is."""


_TREATED_X = mean_over_x(lambda x: x * expit(0.8 * x - 1.2)) / mean_over_x(lambda x: expit(0.8 * x - 1.2))
STUDIES = {
    "The model is right": Study(right, is_right=True),
    "The model is right, for a risk": Study(
        right_risks, mean_over_x(lambda x: expit(x - 1) - expit(x - 2)), is_right=True
    ),
    "40 treated with sd 3, and 360 others with sd 1": Study(unequal_variances),
    "The effect varies with a confounder": Study(varying_effect),
    "A U-shaped confounder": Study(u_shaped),
    "Confounding by an exclusive-or": Study(exclusive_or),
    "Overdispersed counts, fitted as Poisson": Study(overdispersed),
    "20 clinics of 50, treated by clinic": Study(clinics),
    "Odds that are not proportional; the ratio for death": Study(unproportional, 2, "ratio"),
    "30 clinics of 20, which confound": Study(confounding_clinics),
    "A range of a skewed number, fitted as Gaussian": Study(skewed_range, (np.exp(-1) - np.exp(-3)) / 2),
    "A varying effect: on the treated": Study(on_the_treated, 1 + 1.5 * _TREATED_X),
    "A varying effect: in a subgroup": Study(in_a_subgroup, 1 + 1.5 * np.sqrt(2 / np.pi)),
    "A varying effect: at one value": Study(at_a_value, 2.5),
    "A varying effect: in a target population": Study(in_a_target, 1.9),
    "A varying effect: survey weights": Study(in_a_survey),
    "A varying effect: 30% of outcomes missing": Study(missing_outcomes),
    "30% of a confounder missing": Study(missing_confounder, is_right=True),
    "No effect on a rare event; a thin table under Uniform()": Study(thin_table, 1, "ratio"),
    "A dose": Study(lambda rng: _dose(rng, lambda t: t), is_right=True),
    "A dose with a curve that the model lacks": Study(lambda rng: _dose(rng, lambda t: t**2 / 2), 0.5),
}


class Found(NamedTuple):
    coverage: float
    uncorrected: float
    """Its coverage."""
    width: float
    """The mean ratio to the uncorrected interval's."""
    warned: float


def found_in(study: Study, runs: int) -> Found:
    lines = []
    with warnings.catch_warnings(action="ignore", category=dn.DirinetWarning):  # of short chains
        for seed in range(runs):
            effect = study.run(np.random.default_rng(seed))
            limits = np.array(
                [getattr(own, study.measure).interval() for own in (effect, effect.uncorrected)]
            )
            holds = (limits[:, 0] <= study.truth) & (study.truth <= limits[:, 1])
            lines.append([*holds, np.divide(*np.ptp(limits, axis=1)), bool(effect._analysis.warnings)])
    return Found(*np.mean(lines, axis=0).tolist())


def effect_line(title: str, runs: int) -> dict[str, str]:
    found = found_in(STUDIES[title], runs)
    is_met = found.coverage >= TARGET and not (STUDIES[title].is_right and found.width > WIDEST)
    return {
        "Study": title,
        "Coverage": f"{found.coverage:.1%}",
        "Uncorrected": f"{found.uncorrected:.1%}",
        "Width": f"{found.width:.2f}",
        "Warned": f"{found.warned:.1%}",
        "Verdict": "met" if is_met else "missed",
    }


def effect_lines(runs: int) -> Iterator[dict[str, str]]:
    return (effect_line(title, runs) for title in STUDIES)
