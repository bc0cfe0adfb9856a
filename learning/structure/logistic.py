"""Laplace's approximation to the marginal likelihood of a logistic regression, quickly enough for a search.

This is the quick twin of `analytic.nodes.node_log_evidence` for `Logistic()`, and has its prior: the
intercepts are normal, and the slopes share a learned scale, which makes them Student's t. The coefficients
have the shape (columns, lines), with the intercept first and a line for each state but the first.
"""

import math

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.kernels import kernel
from dirinet.core.nodes.predicted import INTERCEPT_SD, SLOPE_SCALE
from dirinet.core.nodes.regression_prior import FREEDOM

_MOST_STEPS = 200
_LAST_GAIN = 1e-5


@kernel(fastmath=True)
def _log_likelihood(
    z: Floats, columns: Ints, child: Ints, weights: Floats, beta: Floats, shares: Floats
) -> float:
    """It leaves each state's probability in `shares`, which is (lines, cases)."""
    lines, n = shares.shape
    for a in range(lines):
        eta = shares[a]
        eta[:] = 0.0
        for j in range(len(beta)):
            column = z[columns[j]]
            slope = beta[j, a]
            for case in range(n):
                eta[case] += slope * column[case]
    value = 0.0
    for case in range(n):
        top = 0.0
        for a in range(lines):
            top = max(top, shares[a, case] - 300)
        own = shares[child[case] - 1, case] if child[case] else 0.0
        total = math.exp(-top) if top else 1.0
        for a in range(lines):
            shares[a, case] = math.exp(shares[a, case] - top)
            total += shares[a, case]
        for a in range(lines):
            shares[a, case] /= total
        value += weights[case] * (own - top - math.log(total))
    return value


@kernel(fastmath=True)
def _derivatives(
    z: Floats,
    columns: Ints,
    first: int,
    child: Ints,
    weights: Floats,
    shares: Floats,
    gradient: Floats,
    information: Floats,
) -> None:
    """Fill the likelihood's gradient and information for the columns from the `first` on."""
    lines, n = shares.shape
    weighted = np.empty(n)
    for j in range(first, len(columns)):
        column = z[columns[j]]
        for a in range(lines):
            own = shares[a]
            total = 0.0
            for case in range(n):
                total += column[case] * weights[case] * ((child[case] == a + 1) - own[case])
            gradient[j * lines + a] = total
            for b in range(a + 1):
                other = shares[b]
                same = 1.0 if a == b else 0.0
                for case in range(n):
                    weighted[case] = column[case] * weights[case] * own[case] * (same - other[case])
                for i in range(j + 1):
                    earlier = z[columns[i]]
                    total = 0.0
                    for case in range(n):
                        total += weighted[case] * earlier[case]
                    information[j * lines + a, i * lines + b] = total
                    information[j * lines + b, i * lines + a] = total


@kernel()
def _log_prior(beta: Floats) -> tuple[float, float]:
    """Without its powers of 2π, which Laplace's cancel; and the precision that a slope expects."""
    size, lines = beta.shape
    n_slopes = (size - 1) * lines
    value = size * (lines * math.log(2) - math.log(lines + 1)) / 2 - lines * math.log(INTERCEPT_SD)
    squares = 0.0
    for j in range(size):
        total = 0.0
        own = 0.0
        for a in range(lines):
            total += beta[j, a]
            own += beta[j, a] ** 2
        own = 2 * (own - total**2 / (lines + 1))  # lines have the correlation ½
        squares += own / SLOPE_SCALE**2 if j else 0.0
        value -= 0.0 if j else own / (2 * INTERCEPT_SD**2)
    value += math.lgamma((FREEDOM + n_slopes) / 2) - math.lgamma(FREEDOM / 2)
    value -= n_slopes * math.log(FREEDOM / 2 * SLOPE_SCALE**2) / 2
    value -= (FREEDOM + n_slopes) / 2 * math.log1p(squares / FREEDOM)
    return value, (FREEDOM + n_slopes) / (FREEDOM + squares) / SLOPE_SCALE**2


@kernel(fastmath=True)
def newton_step(beta: Floats, gradient: Floats, information: Floats, step: Floats) -> tuple[float, float]:
    """Fill in Newton's step. Returns what it should gain, and Laplace's addition to the log-likelihood."""
    lines = beta.shape[1]
    size = beta.size
    addition, of_slopes = _log_prior(beta)
    root = np.empty((size, size))
    gain = 0.0
    for i in range(size):
        column = i // lines
        precision = of_slopes if column else INTERCEPT_SD**-2
        pull = gradient[i]
        for k in range(column * lines, (column + 1) * lines):
            pull -= 2 * precision * ((k == i) - 1 / (lines + 1)) * beta[column, k % lines]
        for k in range(i + 1):
            left = information[i, k]
            if k // lines == column:
                left += 2 * precision * ((k == i) - 1 / (lines + 1))
            for m in range(k):
                left -= root[i, m] * root[k, m]
            root[i, k] = left / root[k, k] if k < i else math.sqrt(max(left, 1e-12))
        for k in range(i):
            pull -= root[i, k] * step[k]
        step[i] = pull / root[i, i]
        gain += step[i] ** 2 / 2
        addition -= math.log(root[i, i])
    for i in range(size - 1, -1, -1):
        step[i] /= root[i, i]
        for k in range(i):
            step[k] -= root[i, k] * step[i]
    return gain, addition


@kernel()
def log_evidences(
    z: Floats, columns: Ints, extras: Ints, child: Ints, weights: Floats, beta: Floats
) -> tuple[float, Floats, Floats]:
    """Of the regression on these `columns` of z. `beta` goes from a start to the mode, in place.

    Then an estimate of it with the further columns of each line of `extras`, which are padded with −1. That
    is from the curvature at this mode, as in a score test, and so is close where the columns add little.
    Last, the lower triangle of the likelihood's information, in the leading part of a matrix.
    """
    size, lines = beta.shape
    most = size + extras.shape[1]
    shares = np.empty((lines, len(child)))
    gradient = np.empty(most * lines)
    step = np.empty(most * lines)
    information = np.zeros((most * lines, most * lines))
    fit = _log_likelihood(z, columns, child, weights, beta, shares)
    evidence = 0.0
    for _ in range(_MOST_STEPS):
        _derivatives(z, columns, np.int64(0), child, weights, shares, gradient, information)
        gain, addition = newton_step(beta, gradient, information, step)
        evidence = fit + gain + addition
        if gain < _LAST_GAIN:
            break
        height = fit + _log_prior(beta)[0]
        stride = 1.0
        for halving in range(40):
            for i in range(beta.size):
                beta[i // lines, i % lines] += (-stride if halving else stride) * step[i]
            fit = _log_likelihood(z, columns, child, weights, beta, shares)
            if fit + _log_prior(beta)[0] >= height:
                break
            stride /= 2
    estimates = np.empty(len(extras))
    wider = np.zeros((most, lines))
    listed = np.empty(most, np.int64)
    for j in range(size):
        listed[j] = columns[j]
        for a in range(lines):
            wider[j, a] = beta[j, a]
    for at in range(len(extras)):
        end = size
        for column in extras[at]:
            if column >= 0:
                listed[end] = column
                end += 1
        _derivatives(z, listed[:end], size, child, weights, shares, gradient, information)
        gain, addition = newton_step(wider[:end], gradient, information, step)
        estimates[at] = fit + gain + addition
    return evidence, estimates, information
