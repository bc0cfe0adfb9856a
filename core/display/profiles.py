"""Summaries of models with a class, as estimators make them and reports show them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats

MOMENTS = ("mean", "sd")


class Profile(NamedTuple):
    """The distribution of one variable in each class. Every array is (classes, states).

    A number has `MOMENTS` in place of states.
    """

    name: str
    states: tuple[str, ...]
    estimate: Floats
    lower: Floats | None = None
    """With an interval, the estimate is the posterior's mean."""
    upper: Floats | None = None
    is_numeric: bool = False

    @property
    def values(self) -> Floats:
        """The estimate, and then any bounds."""
        return np.array([own for own in (self.estimate, self.lower, self.upper) if own is not None])

    @property
    def columns(self) -> dict[str, Floats]:
        if self.lower is None:
            return {"estimate": self.estimate}
        return dict(zip(("estimate", "mean", "lower", "upper"), self.values[[0, 0, 1, 2]], strict=True))

    def records(self, classes: Sequence[str]) -> list[dict[str, Any]]:
        columns = self.columns
        return [
            {"item": self.name, "class": classes[c], "state": self.states[s]}
            | {name: float(values[c, s]) for name, values in columns.items()}
            for c, s in np.ndindex(self.estimate.shape)
        ]


class ShareCurve(NamedTuple):
    """The share of each class along one covariate."""

    profile: Profile
    """Its states are those of the covariate, and a number has none."""
    values: Floats


class ClassCount(NamedTuple):
    """How well one number of latent classes fits."""

    classes: int
    log_likelihood: float
    parameters: int
    bic: float
    """−2 log-likelihood + parameters × log(cases). Lower is better."""
    entropy: float
    log_marginal_likelihood: float
    error: float
    """Its standard error: 0 when exact, and NaN for an approximation whose error is unknown."""
    evidence: str
    """How the marginal likelihood was found."""
    smallest_share: float
    best_starts: int
    identified: bool
    converged: bool
    aic: float = math.nan
    """−2 log-likelihood + 2 × parameters."""
    g_squared: float = math.nan
    """Twice the log-likelihood that is lost against the full table; NaN if there is none within reach."""
    df: float = math.nan
    """G²'s degrees of freedom."""
    covariance: str = ""
    """Of the numbers, if there are any."""

    def remark(self, lines: "Sequence[ClassCount]") -> str:
        """What to say of this line among `lines`."""
        is_best = self is min(lines, key=lambda line: line.bic)
        remarks = {
            f"{self.covariance} covariance": len({line.covariance for line in lines}) > 1,
            "lowest BIC": is_best,
            "try more classes": is_best and self.identified and self is lines[-1] and len(lines) > 1,
            "not identified": not self.identified,
            "not converged": not self.converged,
        }
        return ", ".join(remark for remark, applies in remarks.items() if applies)


def goodness_text(g_squared: float, df: float) -> str:
    if math.isnan(df):
        return "not defined with numbers or covariates"
    if math.isnan(g_squared):
        return "not computed, since the full table is too large to fit with gaps"
    caveat = ", so the fit cannot be tested" if df <= 0 else ""
    return f"{g_squared:,.3f} on {df:,.9g} degree{'' if df == 1 else 's'} of freedom{caveat}"


def evidence_methods(lines: Sequence[ClassCount]) -> str:
    """How the marginal likelihoods were found, and for which numbers of classes if the ways differ."""
    numbers: dict[str, list[str]] = {}
    for line in lines:
        numbers.setdefault(line.evidence, []).append(str(line.classes))
    if len(numbers) == 1:
        return lines[0].evidence
    return ". ".join(f"for {', '.join(found)}, {method}" for method, found in numbers.items()).replace(
        ". for ", ". For "
    )


class Validation(NamedTuple):
    """Each labelled case, as predicted by a classifier that was not trained on it."""

    folds: int
    truth: np.ndarray
    log_probabilities: Floats
    """(classes, cases)"""
    weights: Floats
    converged: bool

    @property
    def confusion(self) -> Floats:
        """(true class, predicted class) weights."""
        n = len(self.log_probabilities)
        cells = self.truth.astype(int) * n + self.log_probabilities.argmax(axis=0)
        return np.bincount(cells, self.weights, n * n).reshape(n, n)

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.weights.sum())

    @property
    def baseline(self) -> float:
        """The accuracy of always naming the commonest class."""
        return float(self.confusion.sum(axis=1).max() / self.weights.sum())

    def __str__(self) -> str:
        return (
            f"Cross-validation in {self.folds} folds: {self.accuracy:.1%} right, against {self.baseline:.1%} "
            f"for the commonest class; log loss {self.log_loss:.4f}."
        )

    @property
    def log_loss(self) -> float:
        """The mean of −log P(true class)."""
        of_truth = self.log_probabilities[self.truth, np.arange(len(self.truth))]
        return float(-(of_truth @ self.weights) / self.weights.sum())
