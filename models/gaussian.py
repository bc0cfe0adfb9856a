"""A Gaussian node in PyMC. For each setting of `by`, on the standard scale:

t − least ~ Gamma(shape, rate), which hidden classes share
σ² ~ InverseGamma(a, b + c·t)
δ ~ Normal(0, σ²/t), or Normal(0, sd²) where a prior is stated
y | x ~ Normal((mean + basis · δ) · x, σ²), or for a LogNormal node its logarithm is
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats
from dirinet.core.network.variable_names import named
from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.gaussian import GaussianDistribution
from dirinet.models.predictors import columns, setting_of


def prior(node: GaussianDistribution) -> Any:
    given = node.prior
    t = pt.ones(1)
    if hyper := given.hyperprior:
        size = 1 if hyper.is_shared else len(given.b)
        t = hyper.least + pm.Gamma(named("scale", node.name), hyper.shape, hyper.rate, size=size)
    variance = pm.InverseGamma(named("variance", node.name), alpha=given.a, beta=given.b + given.c * t)
    sd = pt.where(given.stated > 0, given.stated, pt.sqrt(variance / t)[:, None])
    delta = pm.Normal(named("standard", node.name), 0, sd)
    beta = given.mean + (given.basis * delta[:, None, :]).sum(axis=-1)
    slopes = beta @ node.to_coefficients.T + node.offset
    return pt.concatenate([slopes, node.outcome.scale.spread * pt.sqrt(variance)[:, None]], axis=1).ravel()


def likelihood(node: GaussianDistribution, coefficients: Any, values: FamilyValues) -> Any:
    own = coefficients.reshape(node.shape)[setting_of(node.settings, values)]
    family = pm.LogNormal if node.node.in_logs else pm.Normal
    return family.dist(mu=(own[:, :-1] * columns(node.terms, values).T).sum(axis=1), sigma=own[:, -1])


def parameters(node: GaussianDistribution, coefficients: Any) -> Any:
    by_setting = coefficients.reshape(node.shape)
    beta = (by_setting[:, :-1] - node.offset) @ np.linalg.inv(node.to_coefficients).T
    return pt.concatenate([beta, pt.log(by_setting[:, -1:] / node.outcome.scale.spread)], axis=1).ravel()


def variables(node: GaussianDistribution, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    given = node.prior
    by_setting = draws.reshape(len(draws), *node.shape)
    found = {
        "variance": np.exp(2 * by_setting[..., -1]),
        "standard": np.einsum("sij,dsj->dsi", given.to_apart, by_setting[..., :-1] - given.mean),
    }
    if given.hyperprior:
        found["scale"] = np.array([given.drawn_t(draw, rng) for draw in draws]) - given.hyperprior.least
    return found
