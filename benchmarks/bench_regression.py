"""Regressions against bambi, and how their cost grows with cases, groups and parents."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import arviz as az
import numpy as np
import pandas as pd

import dirinet as dn
from benchmarks.harness import DATA, Result, best_time, seconds, speedup
from dirinet.learning.samplers.diagnostics import diagnose

CATEGORIES = ["qsmk", "sex", "race", "education", "exercise", "active"]
NUMBERS = ["age", "smokeintensity", "smokeyrs", "wt71"]
DEATH = dn.Network({"death": CATEGORIES + NUMBERS}, numeric=NUMBERS, nodes={"death": dn.Logistic()})
USE = dn.Network(
    {"use": ["age", "urban", "livch"]},
    numeric=["age"],
    nodes={"use": dn.Logistic("age^2")},
    groups=["district"],
)
SEIZURES = dn.Network(
    {"y": ["trt", "lbase", "lage", "V4"]}, nodes={"y": dn.NegativeBinomial()}, groups=["subject"]
)
LEAST_ESS = 1000


def run() -> Iterator[Result]:
    study = pd.read_csv(DATA / "mixed" / "nhefs.csv")[["death", *CATEGORIES, *NUMBERS]]
    formula = f"death ~ {' + '.join(CATEGORIES + NUMBERS)}"
    work = "NHEFS, death on quitting and nine confounders"
    yield against_bambi(work, DEATH, study, (450, 600), 20, formula, "bernoulli", categorical=CATEGORIES)
    women = pd.read_csv(DATA / "grouped" / "contraception.csv")
    women["age"] /= 10  # with its square in years, bambi takes minutes
    formula = "use[Y] ~ age + I(age**2) + urban + livch + (1|district)"
    yield against_bambi("contraception, with 60 districts", USE, women, (850, 1000), 5, formula, "bernoulli")
    patients = pd.read_csv(DATA / "grouped" / "epil.csv")
    formula = "y ~ trt + lbase + lage + V4 + (1|subject)"
    yield against_bambi(
        "epil, with 59 patients", SEIZURES, patients, (850, 1000), 5, formula, "negativebinomial"
    )
    yield ten_times_the_cases(study)
    yield ten_times_the_groups()
    yield thirty_parents()


def timed_fit(
    model: dn.Network, data: pd.DataFrame, draws: int | None, repeats: int = 3
) -> tuple[float, float]:
    """The time of a whole fit, and the least effective size among the regression's parameters."""
    fits: list[dn.Posterior] = []
    time = best_time(
        lambda: fits.append(dn.fit(model, data, draws=draws, seed=1)), repeats, warm_up=repeats > 1
    )
    drawn = fits[-1]._fitted.whole.solution.sampled
    assert drawn
    return time, float(diagnose(drawn.log_theta).ess_bulk.min())


def against_bambi(
    work: str,
    model: dn.Network,
    data: pd.DataFrame,
    draws: tuple[int, int],
    target: float,
    formula: str,
    family: str,
    **options: Any,
) -> Result:
    """Each makes about as many `draws` as the effective size needs. Only ours is held to reaching it."""
    import bambi

    logging.getLogger("bambi").setLevel(logging.ERROR)
    trees = []

    def peer() -> None:
        quiet = {"inference_method": "nutpie", "quiet": True, "compute_convergence_checks": False}
        stated = bambi.Model(formula, data, family=family, **options)
        trees.append(stated.fit(draws=draws[1], tune=400, chains=4, random_seed=1, **quiet))

    ours, ess = timed_fit(model, data, draws[0])
    theirs = best_time(peer, 1)
    least = min(float(own.min()) for own in az.ess(trees[-1].posterior.to_dataset()).data_vars.values())
    result = speedup(
        f"{work} (effective size {ess:,.0f} against {least:,.0f})", ours, "bambi", theirs, target
    )
    return replace(result, met=result.met and ess >= LEAST_ESS)


def ten_times_the_groups() -> Result:
    model = dn.Network({"y": ["x", "treated"]}, nodes={"y": dn.Logistic()}, groups=["clinic"])
    times = []
    for n in (10_000, 100_000):
        rng = np.random.default_rng(0)
        data = pd.DataFrame(
            {"clinic": np.arange(n) // 10, "x": rng.normal(size=n), "treated": rng.integers(2, size=n)}
        )
        data["y"] = (
            rng.logistic(size=n)
            < 0.5 * data.x + 0.3 * data.treated + rng.normal(0, 0.7, n // 10)[data.clinic]
        )
        time, ess = timed_fit(model, data, None, 1)
        times.append(time)
    ratio = times[1] / times[0]
    work = f"100,000 cases in 10,000 groups, against a tenth of both (effective size {ess:,.0f})"
    return Result(work, seconds(times[1]), "", f"{ratio:.3g}× the time", "at most 12×", ratio <= 12)


def ten_times_the_cases(study: pd.DataFrame) -> Result:
    """The weights are jittered, since equal cases would be merged."""
    larger = pd.concat([study] * 10, ignore_index=True)
    larger["wt71"] += np.random.default_rng(0).normal(0, 0.5, len(larger))
    time, ess = timed_fit(DEATH, larger, 450, 1)
    once = timed_fit(DEATH, study, 450)[0]
    work = f"NHEFS with ten times the cases (effective size {ess:,.0f})"
    met = time <= 10 * once and ess >= LEAST_ESS
    return Result(work, seconds(time), "", f"{time / once:.3g}× the time", "at most 10×", met)


def thirty_parents() -> Result:
    rng, names = np.random.default_rng(0), [f"x{i}" for i in range(30)]
    data = pd.DataFrame(rng.integers(2, size=(2000, 30)), columns=names)
    data["y"] = (data - 0.5) @ rng.normal(0, 0.5, 30) > rng.logistic(size=len(data))
    time, ess = timed_fit(dn.Network({"y": names}, nodes={"y": dn.Logistic()}), data, None, 1)
    work = "A logistic node with 30 parents, 2,000 cases"
    return Result(work, seconds(time), "", f"effective size {ess:,.0f}", f"{LEAST_ESS:,}", ess >= LEAST_ESS)
