"""How often the warnings fire, on simulated studies whose truth is known. `make validate` records these.

The tests use the same studies, with fewer runs.
"""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import dirinet as dn

type Line = dict[str, str]

REMEDY = dn.Hierarchical(1, 0.1)
PROMISED = 0.05


class Study(NamedTuple):
    """A treatment X, given at random, and even covariates Z0, Z1, ...: all are parents of the outcome Y."""

    cases: int
    covariates: tuple[int, ...]
    """The number of states of each."""
    risk: float
    treated: float
    ratio: float = 1.0
    """The true risk ratio."""
    spread: float = 0.0
    """Z0 multiplies the risk by 1 − spread to 1 + spread."""
    gaps: float = 0.0
    """The share of Z0 that is missing."""

    def __str__(self) -> str:
        parts = [
            f"{self.cases:,} cases",
            f"{2 * int(np.prod(self.covariates))} rows",
            f"risk {self.risk:.0%}" + (f" ± {self.spread * self.risk:.0%}" if self.spread else ""),
            f"{self.treated:.0%} treated",
            *([f"{self.gaps:.0%} gaps in a covariate"] if self.gaps else []),
            *([f"true ratio {self.ratio:g}"] if self.ratio != 1 else []),
        ]
        return ", ".join(parts)

    @property
    def model(self) -> dn.Network:
        states = {f"Z{i}": range(n) for i, n in enumerate(self.covariates)} | {"X": range(2)}
        return dn.Network([(parent, "Y") for parent in states], states | {"Y": range(2)})

    def data(self, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(
            {f"Z{i}": rng.integers(n, size=self.cases) for i, n in enumerate(self.covariates)}
        )
        frame["X"] = x = (rng.random(self.cases) < self.treated).astype(int)
        level = 2 * frame["Z0"] / (self.covariates[0] - 1) - 1 if self.spread else 0
        frame["Y"] = (rng.random(self.cases) < self.risk * self.ratio**x * (1 + self.spread * level)).astype(
            int
        )
        return frame.assign(Z0=frame["Z0"].mask(rng.random(self.cases) < self.gaps)) if self.gaps else frame

    def risks(self, seed: int, **options: Any) -> list[dn.Answer]:
        """Of the treated, and of the others."""
        posterior = dn.fit(self.model, self.data(seed), seed=seed, **options)
        return [posterior.query({"Y": 1}, do={"X": x}) for x in (1, 0)]


THIN = Study(1000, (2,) * 5, 0.05, 0.2)
NULL_STUDIES = [
    THIN,
    Study(1000, (2,) * 2, 0.05, 0.2),
    Study(5000, (2,) * 4, 0.1, 0.3, spread=0.6),
    Study(300, (3, 4), 0.25, 0.3, spread=0.6),
    Study(200, (2,) * 3, 0.5, 0.5),
    Study(2000, (10, 3), 0.9, 0.1),
    Study(520, (), 0.01, 0.04),
    Study(600, (2,) * 3, 0.1, 0.25, gaps=0.1),
]
FILLED_STUDIES = [
    Study(400, (), 0.2, 0.5),
    Study(2000, (2, 2), 0.3, 0.4, spread=0.5),
    Study(4000, (3,), 0.05, 0.5, ratio=2),
    Study(20_000, (2,) * 4, 0.2, 0.3, ratio=1.1, spread=0.5),
    Study(2000, (2, 2), 0.3, 0.4, ratio=1.5, gaps=0.1),
]
REMEDY_STUDIES = [
    THIN,
    THIN._replace(ratio=2),
    THIN._replace(covariates=(2,) * 7),
    THIN._replace(covariates=(2,) * 7, ratio=2),
]


def is_flagged(answer: dn.Answer) -> bool:
    return answer._doubts.is_pulled


def contrasts(study: Study, runs: int, **options: Any) -> pd.DataFrame:
    """By run: whether the ratio's and the difference's intervals miss the truth, and whether answers warn."""
    found = []
    for seed in range(runs):
        treated, others = study.risks(seed, **options)
        line = {"risk warns": is_flagged(treated)}
        for name, answer, truth in (
            ("ratio", treated / others, study.ratio),
            ("difference", treated - others, study.risk * (study.ratio - 1)),
        ):
            lower, upper = answer.interval()
            line |= {f"{name} misses": not lower <= truth <= upper, f"{name} warns": is_flagged(answer)}
        found.append(line)
    return pd.DataFrame(found)


def unflagged(found: pd.DataFrame, name: str) -> int:
    return int((found[f"{name} misses"] & ~found[f"{name} warns"]).sum())


def is_within(count: int, runs: int, rate: float) -> bool:
    """Whether a count is one that this rate gives 999 times in 1,000."""
    return bool(count <= stats.binom.ppf(0.999, runs, rate))


def _verdict(runs: int, rate: float, *counts: int) -> str:
    if max(counts) <= rate * runs:
        return "met"
    return "within chance" if is_within(max(counts), runs, rate) else "missed"


def null_lines(runs: int) -> Iterator[Line]:
    for study in NULL_STUDIES:
        found = contrasts(study, n := runs // 5 if study.gaps else runs)
        counts = [unflagged(found, name) for name in ("ratio", "difference")]
        yield {
            "Study": str(study),
            "Runs": f"{n:,}",
            "Ratio excludes 1": f"{found['ratio misses'].mean():.1%}",
            "Ratio warns": f"{found['ratio warns'].mean():.1%}",
            "Excludes 1, no warning": f"{counts[0] / n:.1%}",
            "Difference excludes 0, no warning": f"{counts[1] / n:.1%}",
            "Verdict": _verdict(n, PROMISED, *counts),
        }


def filled_lines(runs: int) -> Iterator[Line]:
    for study in FILLED_STUDIES:
        found = contrasts(study, n := runs // 5 if study.gaps else runs).filter(like="warns")
        shares = {name.capitalize(): f"{share:.1%}" for name, share in found.mean().items()}
        yield {
            "Study": str(study),
            "Runs": f"{n:,}",
            **shares,
            "Verdict": _verdict(n, PROMISED, *found.sum()),
        }


def remedy_lines(runs: int) -> Iterator[Line]:
    """These record what each prior does, and promise nothing."""
    for study in REMEDY_STUDIES:
        for name, prior in (("Hierarchical(1, 0.1)", REMEDY), ("Hierarchical()", dn.Hierarchical())):
            found = contrasts(study, runs, prior=prior, draws=500, method="gibbs")
            yield {
                "Study": str(study),
                "Prior": f"`{name}`",
                "Runs": f"{runs:,}",
                "Ratio's coverage": f"{1 - found['ratio misses'].mean():.0%}",
                "Warns": f"{found['ratio warns'].mean():.0%}",
                "Misses, no warning": f"{unflagged(found, 'ratio') / runs:.0%}",
            }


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
        line = {"Study": name, "Runs": f"{runs:,}", "Counts": "false alarms", "Rate": f"{alarms / runs:.1%}"}
        yield line | {"Verdict": _verdict(runs, 0.01, alarms)}
    arcs = (checked(TWO_CLASSES, five_items(seed, copied=0.4), seed).missing_arcs for seed in range(runs))
    named = sum(found[:1] == [("A", "B")] for found in arcs)
    line = {
        "Study": "600 cases, in 40% of which B copies A",
        "Runs": f"{runs:,}",
        "Counts": "A and B named first",
    }
    yield line | {"Rate": f"{named / runs:.1%}", "Verdict": _verdict(runs, PROMISED, runs - named)}


def all_rates() -> dict[str, Iterator[Line]]:
    warnings.simplefilter("ignore", dn.DirinetWarning)
    return {
        "nulls": null_lines(500),
        "filled": filled_lines(300),
        "remedies": remedy_lines(50),
        "fits": fit_lines(200),
    }
