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


def constants(node: GaussianDistribution) -> dict[str, Any]:
    return {
        name: getattr(node.prior, name) for name in ("mean", "basis", "stated", "a", "b", "c", "hyperprior")
    } | {"family": pm.LogNormal if node.node.in_logs else pm.Normal}


def prior(name: str, given: dict[str, Any]) -> Any:
    t = pt.ones(1)
    if hyper := given["hyperprior"]:
        size = 1 if hyper.is_shared else len(given["b"])
        t = hyper.least + pm.Gamma(named("scale", name), hyper.shape, hyper.rate, size=size)
    variance = pm.InverseGamma(named("variance", name), alpha=given["a"], beta=given["b"] + given["c"] * t)
    sd = pt.where(given["stated"] > 0, given["stated"], pt.sqrt(variance / t)[:, None])
    delta = pm.Normal(named("standard", name), 0, sd)
    beta = given["mean"] + (given["basis"] * delta[:, None, :]).sum(axis=-1)
    return pt.concatenate([beta, pt.sqrt(variance)[:, None]], axis=1)


def hyperparameters(node: GaussianDistribution, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    if not (hyper := node.prior.hyperprior):
        return {}
    return {
        named("scale", node.name): np.array([node.prior.drawn_t(draw, rng) for draw in draws]) - hyper.least
    }


def likelihood(coefficients: Any, design: Any, given: dict[str, Any]) -> Any:
    x, setting = design
    own = coefficients.reshape((len(given["b"]), -1))[setting]
    return given["family"].dist(mu=(own[:, :-1] * x.T).sum(axis=1), sigma=own[:, -1])


def design(node: GaussianDistribution, values: FamilyValues) -> Any:
    return columns(node.terms, values), setting_of(node.settings, values)


def in_units(node: GaussianDistribution, standard: Any) -> Any:
    beta = standard[:, :-1] @ node.to_coefficients.T + node.offset
    return pt.concatenate([beta, node.outcome.scale.spread * standard[:, -1:]], axis=1).ravel()


def parameters(node: GaussianDistribution, coefficients: Any) -> Any:
    by_setting = coefficients.reshape(node.shape)
    beta = (by_setting[:, :-1] - node.offset) @ np.linalg.inv(node.to_coefficients).T
    return pt.concatenate([beta, pt.log(by_setting[:, -1:] / node.outcome.scale.spread)], axis=1).ravel()
