"""Whether predictions come true as often as they say."""

from typing import NamedTuple

import numpy as np

from dirinet.checks.fit.held_out import Predictions
from dirinet.core.arrays import Floats, Ints, log

BINS = 10


class Curve(NamedTuple):
    """One entry for each bin of predicted probability that was used."""

    predictions: Ints
    predicted: Floats
    observed: Floats
    error: Floats
    """The standard error of observed − predicted, allowing for the predictions that share a case."""


class VariableChecks(NamedTuple):
    """One entry for each variable that was predicted, the worst calibrated first."""

    variables: Ints
    cases: Ints
    log_loss: Floats
    baseline: Floats
    """The log-loss of always predicting the states' frequencies in these same cases."""
    states: Ints
    """This and the next two describe the variable's worst bin of one state's predictions."""
    predicted: Floats
    observed: Floats
    p: Floats
    """For a gap in that bin beyond the tolerance, multiplied by the number of bins (Bonferroni)."""


def calibration_curve(found: Predictions) -> Curve:
    bins = _bins(found)
    n_cases = int(found.cases.max(initial=0)) + 1
    n = np.bincount(bins, minlength=BINS)
    used = n > 0
    predicted, observed = (np.bincount(bins, v, BINS)[used] / n[used] for v in found[3:])
    by_case = bins * n_cases + found.cases
    sizes, residuals = (
        np.bincount(by_case, values, BINS * n_cases).reshape(BINS, n_cases)[used]
        for values in (None, found.happened - found.probabilities)
    )
    clustered = ((residuals - sizes * (observed - predicted)[:, None]) ** 2).sum(axis=1) / n[used] ** 2
    return Curve(
        n[used], predicted, observed, np.sqrt(np.maximum(clustered, predicted * (1 - predicted) / n[used]))
    )


def check_variables(
    found: Predictions, tolerance: float, n_fitted: float, scored: Predictions | None = None
) -> VariableChecks:
    """Test each bin of each state against binomials whose mean is off by `tolerance`.

    Tables that were fitted to `n_fitted` cases have errors of their own, so a bin counts for fewer cases.
    The log-losses are those of `scored`, if other predictions of the same values are given for that.
    """
    from scipy.special import betainc

    width = int(found.states.max(initial=0)) + 1
    keys, group = np.unique(
        (found.variables * width + found.states) * BINS + _bins(found), return_inverse=True
    )
    n = np.bincount(group, minlength=len(keys))
    predicted, observed = (np.bincount(group, values, len(keys)) / n for values in found[3:])
    worth = n / (1 + (found.cases.max(initial=0) + 1) / max(n_fitted, 1))
    rate, allowed = np.where(observed > predicted, [observed, predicted], [1 - observed, 1 - predicted])
    tail = betainc(rate * worth + 1e-300, (1 - rate) * worth + 1, np.minimum(allowed + tolerance, 1))
    order = np.lexsort((-np.abs(observed - predicted), tail))
    owner = keys // BINS // width
    worst = order[np.sort(np.unique(owner[order], return_index=True)[1])]
    losses = np.array([_losses(scored or found, v) for v in owner[worst]]).reshape(-1, 3).T
    p = np.minimum(2 * len(keys) * tail[worst], 1.0)
    states = keys[worst] // BINS % width
    return VariableChecks(
        owner[worst], losses[0].astype(int), *losses[1:], states, predicted[worst], observed[worst], p
    )  # type: ignore[call-arg]


def _bins(found: Predictions) -> Ints:
    return np.minimum((found.probabilities * BINS).astype(int), BINS - 1)


def _losses(found: Predictions, variable: int) -> tuple[int, float, float]:
    true = found.happened & (found.variables == variable)
    shares = np.unique(found.states[true], return_counts=True)[1] / true.sum()
    return int(true.sum()), 0.0 - log(found.probabilities[true]).mean(), 0.0 - shares @ np.log(shares)
