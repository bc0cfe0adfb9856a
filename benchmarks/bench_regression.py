"""Logistic regression on the NHEFS study against bambi, and how its cost grows with cases and parents."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import arviz as az
import numpy as np
import pandas as pd

import dirinet as dn
from benchmarks.harness import DATA, Result, best_time, seconds, speedup

CATEGORIES = ["qsmk", "sex", "race", "education", "exercise", "active"]
NUMBERS = ["age", "smokeintensity", "smokeyrs", "wt71"]
DEATH = dn.Network({"death": CATEGORIES + NUMBERS}, numeric=NUMBERS, nodes={"death": dn.Logistic()})
DRAWS, BAMBI_DRAWS, LEAST_ESS = 180, 600, 1000


def run() -> Iterator[Result]:
    study = pd.read_csv(DATA / "mixed" / "nhefs.csv")[["death", *CATEGORIES, *NUMBERS]]
    ours, ess = timed_fit(DEATH, study, "death")
    yield against_bambi(study, ours, ess)
    yield ten_times_the_cases(study, ours)
    yield thirty_parents()


def timed_fit(model: dn.Network, data: pd.DataFrame, name: str, repeats: int = 2) -> tuple[float, float]:
    """The time of a whole fit, and the least effective size among the coefficients of `name`."""
    fits: list[dn.Posterior] = []
    time = best_time(
        lambda: fits.append(dn.fit(model, data, draws=DRAWS, seed=1)), repeats, warm_up=repeats > 1
    )
    draws = fits[-1].to_arviz(by="cell", data=False).posterior["coefficients"]
    return time, least_ess(draws.sel(term=draws.term.str.startswith(f"{name}: ")).to_dataset())


def least_ess(draws: Any) -> float:
    return min(float(own.min()) for own in az.ess(draws).data_vars.values())


def against_bambi(study: pd.DataFrame, ours: float, ess: float) -> Result:
    """Each makes about as many draws as it needs for the effective size. Only ours is held to reaching it."""
    import bambi

    logging.getLogger("bambi").setLevel(logging.ERROR)
    formula, trees = f"death ~ {' + '.join(CATEGORIES + NUMBERS)}", []

    def peer() -> None:
        model = bambi.Model(formula, study, family="bernoulli", categorical=CATEGORIES)
        options = {"inference_method": "nutpie", "quiet": True, "compute_convergence_checks": False}
        trees.append(model.fit(draws=BAMBI_DRAWS, tune=400, chains=4, random_seed=1, **options))

    theirs = best_time(peer, 1)
    sizes = f"{ess:,.0f} against {least_ess(trees[-1].posterior.to_dataset()):,.0f}"
    result = speedup(
        f"NHEFS, death on quitting and nine confounders (effective size {sizes})", ours, "bambi", theirs, 4
    )
    return replace(result, met=result.met and ess >= LEAST_ESS)


def ten_times_the_cases(study: pd.DataFrame, once: float) -> Result:
    """The weights are jittered, since equal cases would be merged."""
    larger = pd.concat([study] * 10, ignore_index=True)
    larger["wt71"] += np.random.default_rng(0).normal(0, 0.5, len(larger))
    time, ess = timed_fit(DEATH, larger, "death", 1)
    work = f"The same with ten times the cases (effective size {ess:,.0f})"
    met = time <= 10 * once and ess >= LEAST_ESS
    return Result(work, seconds(time), "", f"{time / once:.3g}× the time", "at most 10×", met)


def thirty_parents() -> Result:
    rng, names = np.random.default_rng(0), [f"x{i}" for i in range(30)]
    data = pd.DataFrame(rng.integers(2, size=(2000, 30)), columns=names)
    data["y"] = (data - 0.5) @ rng.normal(0, 0.5, 30) > rng.logistic(size=len(data))
    time, ess = timed_fit(dn.Network({"y": names}, nodes={"y": dn.Logistic()}), data, "y", 1)
    work = "A logistic node with 30 parents, 2,000 cases"
    return Result(work, seconds(time), "", f"effective size {ess:,.0f}", f"{LEAST_ESS:,}", ess >= LEAST_ESS)
