"""How far draws lie from a reference, in Monte Carlo standard errors.

Every measure is scaled so that, for a correct sampler, its tails are no heavier than a standard normal's.
Bonferroni's bound over all the measures then holds, however they depend on one another.
"""

from typing import NamedTuple

import numpy as np

from dirinet.checks.computation.uniforms import settled
from dirinet.core.arrays import Floats
from dirinet.learning.samplers.diagnostics import diagnose, effective_size

ASPECTS = ("mean", "centre", "spread", "lower_tail", "upper_tail")
FALSE_ALARMS = 0.01
TAIL = 0.025

_SAFETY = 0.5
"""The share of `FALSE_ALARMS` that is spent. The rest allows for the normal approximation."""
_DEGREES_PER_DRAW = 0.5
"""An effective size is an estimate, as good as a variance with about this many degrees of freedom a draw."""


class Shape(NamedTuple):
    """What the measures need of a set of chains. Each field ends in an axis of quantities."""

    features: Floats
    """(4, quantities) the means of u, |2u − 1|, and the shares of u in the lower and upper tails."""
    ess: Floats
    """The least effective size: for each of the features, the bulk and the tails; at most the draws."""
    rhat: Floats


def summarise(uniforms: Floats, scores: Floats) -> Shape:
    """From arrays (quantities, chains, draws). R-hat is that of the `scores`, which have no added noise."""
    features = np.array([uniforms, np.abs(2 * uniforms - 1), uniforms < TAIL, uniforms > 1 - TAIL], float)
    rhat, *sizes = diagnose(np.nan_to_num(settled(scores)))
    ess = np.fmin(np.fmin.reduce([*sizes, *map(effective_size, features)]), uniforms[0].size)
    return Shape(features.mean(axis=(2, 3)), ess, np.where(np.isnan(rhat), 1.0, rhat))


def exact_sample(n_quantities: int) -> Shape:
    """The limit of a perfect sampler."""
    features = np.repeat([[0.5], [0.5], [TAIL], [TAIL]], n_quantities, axis=1)
    return Shape(features, np.full(n_quantities, np.inf), np.ones(n_quantities))


def shape_errors(sample: Shape, reference: Shape) -> Floats:
    """(4, quantities) the errors in centre, spread and each tail. NaN among the uniforms makes them infinite.

    Both u and |2u − 1| are uniform, with variance 1/12. Counts in the tails are small and skewed, so they
    are judged by the signed root of the binomial deviance.
    """
    variance = 1 / sample.ess + 1 / reference.ess
    difference = sample.features - reference.features
    ours = sample.features[2:]
    theirs = reference.features[2:]
    pooled = theirs + difference[2:] / (variance * reference.ess)
    deviance = sample.ess * _divergence(ours, pooled)
    deviance += np.where(np.isfinite(reference.ess), reference.ess, 0) * _divergence(theirs, pooled)
    errors = np.vstack(
        [difference[:2] / np.sqrt(variance / 12), np.sign(difference[2:]) * np.sqrt(2 * deviance)]
    )
    return np.where(np.isnan(errors), np.inf, _allowing_for(errors, 1 / variance))


def mean_errors(difference: Floats, sd: Floats, reach: Floats, ess: Floats) -> Floats:
    """The error of a mean of draws that lie within `reach` of it, which allows for any skew.

    By Bernstein's inequality, a difference beyond z·sd/√ess + z²·reach/(6·ess) has a chance of about
    exp(−z²/2) at most. This solves for z, which is difference/(sd/√ess) when the draws are many.
    """
    size = np.maximum(np.abs(difference) - 1e-12, 0)
    linear = sd / np.sqrt(ess)
    square = reach / (6 * ess)
    scale = (linear + np.sqrt(linear**2 + 4 * square * size)) / 2
    return _allowing_for(np.sign(difference) * size / np.where(size > 0, scale, 1), ess)


def threshold(n_measures: int) -> float:
    """The error that any of this many measures passes by chance with probability under `FALSE_ALARMS`."""
    from scipy.special import ndtri

    return float(-ndtri(_SAFETY * FALSE_ALARMS / (2 * max(n_measures, 1))))


def _allowing_for(errors: Floats, ess: Floats) -> Floats:
    """Student's t as the normal deviate with the same tail, very nearly (Wallace, 1959)."""
    degrees = _DEGREES_PER_DRAW * ess
    return np.sign(errors) * np.sqrt(degrees * np.log1p(errors**2 / degrees))


def _divergence(p: Floats, q: Floats) -> Floats:
    from scipy.special import rel_entr

    return np.maximum(rel_entr(p, q) + rel_entr(1 - p, 1 - q), 0)
