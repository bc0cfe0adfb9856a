"""Set sampled against exact results, count how often warnings fire, and write reports/VALIDATION.md.

Run it with `make validate`, or some of its tables with `make validate ONLY="checks coverage"`, which keeps
the others as they are. It reads ../shared/data, and exits with 1 unless every line that it ran passes.
A new table needs a place in `TEXT`, and an entry in `tables`.
"""

import re
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.coverage import coverage_lines
from benchmarks.effects import effect_lines
from benchmarks.groups import group_lines
from benchmarks.noise import noise_lines
from benchmarks.rates import all_rates
from benchmarks.thin_tables import network_lines, study_lines
from dirinet._calibrate import Calibration, calibrate
from dirinet._check import check
from dirinet._examples import TITANIC, titanic_counts, two_bags
from dirinet._inputs import prepare
from dirinet.analytic import rows as closed_forms
from dirinet.analytic.mixture import mixture_of
from dirinet.checks.computation.verdict import SAMPLERS, Outcome, compare_runs
from dirinet.core.arrays import log_sum_exp
from dirinet.core.atomic import replacing
from dirinet.core.network.model import Network
from dirinet.core.network.row_priors import Candidates, Dirichlet, Fixed, Hierarchical
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.core.priors.whole import BDeu, Prior, Uniform
from dirinet.core.sequences.model import HMM
from dirinet.learning.exact import solution_of
from dirinet.learning.samplers.sampling import sample
from dirinet.posterior.fitted import Sampling
from tests import regression_examples

PAGE = Path(__file__).resolve().parents[1] / "reports" / "VALIDATION.md"
SEED = 1

TEXT = """\
# Validation

Made by `make validate`, with seed {seed}, dirinet {dirinet}, PyMC {pymc} and nutpie {nutpie}.
[Checking](../docs/checking.md) explains the tests.

## Sampled against exact

Each quantity is a cell, a prediction or a log-likelihood, tested on its mean, spread and tails. A line
agrees if its largest difference, in Monte Carlo errors, is within the limit that correct samplers pass in 99
checks of 100. The example is the cell whose sampled mean is furthest from the reference, in those errors.

{checks}

## Calibration

Where no exact posterior is within reach: tables drawn from the prior, and cases drawn from them and fitted.
Coverage is how often the 95% interval of a cell or a coefficient held the truth. By Gibbs sampling:

{calibrations}

Regressions on 48 cases, by the samplers that `fit` chooses:

{regression_calibrations}

## Default priors

Studies with a known truth, each of which is hard for a default prior of numbers, counts or causes. They are
in `benchmarks/coverage.py`. A line is "within chance" if true 95% intervals would cover as seldom more than
1 time in 1,000.

{coverage}

## Thin tables

The studies are in `benchmarks/thin_tables.py`. In each, a treatment and some covariates are all parents of a
rare outcome, which has a plain table. There are 1,000 cases unless it says otherwise. The figures are how
often the 95% interval of the risk ratio held the truth. The target is 90%, except where it is only recorded.

{thin_studies}

Public networks, learned from their own simulated cases. The log-loss is in nats a new case, above the true
network's. Coverage is of all the uncertain beliefs, under four sets of findings. A line is "within chance" if
it falls short by under three standard errors.

{thin_networks}

## Links from noise

Tables with no link to find, from `benchmarks/noise.py`. The rate is of studies in which `arc_probabilities`
puts any false link above 0.95. The target is 5%.

{noise}
## Groups

The studies are in `benchmarks/groups.py`. The figures are how often the 95% interval of a coefficient held
the truth, with the cases taken as independent and with their groups. The target is 90%, except where it is
only recorded.

{groups}

## Checks of fit

The targets are 1% of false alarms from all the checks together, and 95% for naming a dependent pair. A
verdict is "met" if no rate is past its target, and "within chance" if one is, by no more than the number of
runs allows 999 times in 1,000.

{fits}

The search for a regression's missing terms, taken by itself, has the same targets:

{terms}

All the checks together, on true models with nodes, ties or time:

{whole_models}

## Effects

The studies are in `benchmarks/effects.py`, with 200 runs each. The model of the outcome has main effects
only. Coverage is how often the 95% interval held the truth, and its target is 90%. Width is against the
uncorrected interval's, and its target is 1.2 or less where the model is right.

{effects}

A logistic model of death with four confounders, in 1,500 made-up cases like those of the NHEFS study. The
treatment is shuffled in each run, so about 5 in 100 of `effect`'s intervals should exclude 1.

{shuffled}
"""


def cases(text: str, columns: str) -> pd.DataFrame:
    """One case for each word, and one column for each letter."""
    return pd.DataFrame([list(word) for word in text.split()], columns=list(columns))


HEALTH = Network("H -> S, H -> E", states={name: ["T", "F"] for name in "HSE"})
COMPLETE, WITH_GAPS = cases("FFT TFT TFT FFF FTF", "HSE"), cases("?FT TFT T?T FFF ?TF", "HSE")
FINITE = {
    "H": Candidates([[0.75, 0.25], [0.9, 0.1]]),
    "S | H=T": Fixed([0.1, 0.9]),
    "S | H=F": Candidates([[0.25, 0.75], [0.5, 0.5]]),
    "E | H=T": Fixed([0.8, 0.2]),
    "E | H=F": Candidates([[0.5, 0.5], [0.75, 0.25]]),
}
MIXED = Prior(Uniform(), {"H": FINITE["H"], "S | H=T": FINITE["S | H=T"], "E | H=T": Dirichlet([1, 0])})
NAIVE_BAYES = "K -> A, K -> B, K -> C"
CLASSES = Network(NAIVE_BAYES, states={"K": 3}, hidden=["K"])
CAUSE = Network("A -> Z, Z -> B, Z -> C", states={"Z": 2}, hidden=["Z"])
GROUPS = pd.DataFrame({"G": list("aabbccddee"), "X": list("TF") * 5, "n": [9, 1, 14, 6, 2, 1, 0, 2, 30, 8]})
SEQUENCES = [["a", "a", "b", "c", "c"], ["c", None, "a"], ["a", "b"]]


def checks() -> Iterator[tuple[str, Outcome]]:
    titanic, (bags, sweets) = pd.DataFrame(titanic_counts()), two_bags()
    trial = WITH_GAPS.assign(set=["S", "H", "", "H", "E"])
    problems: dict[str, tuple[Any, Any, dict[str, Any]]] = {
        "Dirichlet: Titanic": (TITANIC, titanic, {"weights": "Freq", "prior": Uniform()}),
        "Dirichlet: Titanic, BDeu(0.1)": (TITANIC, titanic, {"weights": "Freq", "prior": BDeu(0.1)}),
        "Finite": (HEALTH, COMPLETE, {"prior": Prior(Uniform(), FINITE), "plain": True}),
        "Finite, with gaps": (HEALTH, WITH_GAPS, {"prior": Prior(Uniform(), FINITE)}),
        "Mixed priors, with gaps": (HEALTH, WITH_GAPS, {"prior": MIXED}),
        "Gaps": (HEALTH, WITH_GAPS, {"plain": True}),
        "Interventions": (HEALTH, trial, {"intervened": "set"}),
        "Hidden variable": (CAUSE, cases("TTT TTT TTF TFT FFF FFF FTF FFF", "ABC"), {}),
        "Naive Bayes, some labels missing": (
            NAIVE_BAYES,
            cases("xTTa xT?a yFFb yFTc zTFc ?TTa ?FF? ?FTb", "KABC"),
            {},
        ),
        "Latent classes": (CLASSES, cases("TTT TTT TTF FFF FFF FTF", "ABC"), {}),
        "Latent classes: two bags, 1,000 sweets": (bags, pd.DataFrame(sweets), {"weights": "Freq"}),
        "Hidden Markov model": (HMM(2), SEQUENCES, {}),
    }
    for name, (model, data, options) in problems.items():
        yield name, check(model, data, seed=SEED, **options)._outcome
    yield "Hierarchical, by quadrature", hierarchical()


def hierarchical(points: int = 80) -> Outcome:
    """Given the shared mean and strength the rows are Dirichlet, so a grid over both gives a mixture."""
    problem, rng = (
        prepare("G -> X", GROUPS, Hierarchical(2, 1.5), weights="n").problem,
        np.random.default_rng(SEED),
    )
    (pool,), cells = problem.prior.pools, problem.cells_of(0)
    middles = (np.arange(points) + 0.5) / points
    mean, deviate = (axis.ravel() for axis in np.meshgrid(middles, 12 * middles - 6))
    alpha = np.tile([mean, 1 - mean], (len(pool.rows), 1)) * pool.strength * np.exp(pool.spread * deviate)
    prior = RowDistributions(
        np.arange(0, len(cells) + 1, 2), np.full(len(pool.rows), Kind.DIRICHLET), alpha, np.zeros(len(cells))
    )
    counts = np.repeat(problem.data.counts[cells, None], len(mean), axis=1)
    log_weights = closed_forms.log_marginal_likelihood(prior, counts).sum(axis=0) - deviate**2 / 2
    mixture = mixture_of(
        cells,
        closed_forms.posterior(prior, counts),
        np.exp(log_weights - log_sum_exp(log_weights)),
        np.nan,
        "mixture",
    )
    runs = {method: sample(problem, Sampling(method), rng) for method in ("nuts", "gibbs")}
    return compare_runs(solution_of(problem, [mixture], SEED, 4, 1000), runs, rng)


def check_lines(name: str, outcome: Outcome) -> Iterator[dict[str, str]]:
    m = outcome.measures
    for sampler in dict.fromkeys(outcome.samplers):
        own = outcome.samplers == sampler
        cells = np.flatnonzero(own & np.isin(m.kinds, ["cell", "sorted cell"]) & (m.reference_sd > 0.001))
        at = cells[np.argmax(np.abs(m.mean - m.reference_mean)[cells] / m.mcse[cells])]
        yield {
            "Model": name,
            "Sampler": SAMPLERS[sampler].removeprefix("the ")
            + ("" if m.is_exact[own].all() else ", against Gibbs"),
            "Quantities": f"{own.sum()}",
            "Largest / limit": f"{outcome.largest[own].max():.1f} / {outcome.threshold:.1f}",
            "Example: sampled": f"{m.mean[at]:.4f} ± {m.mcse[at]:.4f}",
            "Reference": f"{m.reference_mean[at]:.4f}",
            "Verdict": outcome.verdict,
        }


def calibration_lines() -> Iterator[dict[str, str]]:
    gappy = pd.concat([WITH_GAPS] * 20)
    rng = np.random.default_rng(SEED)
    measured = pd.DataFrame(
        {"G": rng.integers(2, size=40), "x": rng.normal(size=40), "y": rng.normal(size=40)}
    )
    measured = measured.mask(rng.random(measured.shape) < 0.15)
    problems: dict[str, tuple[Any, Any, dict[str, Any]]] = {
        "Gaps, 100 cases": (HEALTH, gappy, {}),
        "Hierarchical, with gaps": (HEALTH, gappy, {"prior": Hierarchical(2, 1.5)}),
        "A pooled table with two parents, with gaps": ("H -> E, S -> E", gappy, {}),
        "Latent classes, 50 cases": (CLASSES, cases("TTT FFF " * 25, "ABC"), {}),
        "Hidden Markov model, 100 steps": (HMM(2), SEQUENCES * 10, {}),
        "Gaussian nodes with gaps, 40 cases": (Network("G -> y, x -> y", numeric=["x", "y"]), measured, {}),
    }
    for name, (model, data, options) in problems.items():
        yield calibration_line(name, calibrate(model, data, method="gibbs", runs=500, seed=SEED, **options))


def regression_calibration_lines() -> Iterator[dict[str, str]]:
    for name, model in regression_examples.CALIBRATED.items():
        yield calibration_line(name, calibrate(model, regression_examples.cases(), runs=100, seed=SEED))


def calibration_line(name: str, result: Calibration) -> dict[str, str]:
    return {
        "Model": name,
        "Runs": f"{len(result.ranks)}",
        "Coverage": f"{result.table['coverage'].drop('log-likelihood').mean():.1%}",
        "Log-likelihood's mean rank": f"{result.table.loc['log-likelihood', 'mean_rank']:.2f}",
        "Verdict": result.verdict,
    }


def shown(lines: Iterator[dict[str, str]]) -> list[dict[str, str]]:
    kept = []
    for line in lines:
        print("; ".join(line.values()), flush=True)
        kept.append(line)
    return kept


def markdown(lines: list[dict[str, str]]) -> str:
    table = [list(lines[0]), ["---"] * len(lines[0]), *(list(line.values()) for line in lines)]
    return "\n".join(f"| {' | '.join(row)} |" for row in table)


def tables() -> dict[str, Iterator[dict[str, str]]]:
    """By their places in `TEXT`. Nothing is run until its lines are asked for."""
    return {
        "checks": (line for name, outcome in checks() for line in check_lines(name, outcome)),
        "calibrations": calibration_lines(),
        "regression_calibrations": regression_calibration_lines(),
        "coverage": coverage_lines(),
        "thin_studies": study_lines(200),
        "thin_networks": network_lines(8),
        "noise": noise_lines(100),
        "groups": group_lines(200),
        "effects": effect_lines(200),
        **all_rates(),
    }


def rewrite(fresh: dict[str, str]) -> None:
    """On the page, a comment above each table has its name."""
    page = PAGE.read_text(encoding="utf-8") if PAGE.exists() else ""
    known = dict(re.findall(r"^<!-- (\w+) -->\n\n(\|.*(?:\n\|.*)*)", page, re.MULTILINE)) | fresh
    places = {name: f"<!-- {name} -->\n\n{known.get(name, 'Not yet run.')}" for name in tables()}
    versions = {name: metadata.version(name) for name in ("dirinet", "pymc", "nutpie")}
    with replacing(PAGE) as scratch:
        scratch.write_text(TEXT.format(seed=SEED, **places, **versions), encoding="utf-8")


def main(names: list[str]) -> int:
    lines_of = tables()
    if unknown := set(names) - set(lines_of):
        sys.exit(f"There is no table {', '.join(sorted(unknown))}. There are: {', '.join(lines_of)}.")
    found = {}
    for name in names or lines_of:
        found[name] = shown(lines_of[name])
        rewrite({name: markdown(found[name])})
    print(f"Wrote {PAGE}.")
    verdicts = {line["Verdict"] for lines in found.values() for line in lines if "Verdict" in line}
    return int(not verdicts <= {"agree", "calibrated", "met", "within chance", "recorded"})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
