"""A Gaussian node in PyMC. For each setting of `by`, on the standard scale:

σ² ~ InverseGamma(a, b)
β | σ ~ Normal(m, σ² Λ⁻¹)
y | x ~ Normal(β · x, σ²)
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.network.variable_names import named
from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.gaussian import GaussianDistribution
from dirinet.models.predictors import columns, normal, normal_constants, setting_of


def constants(node: GaussianDistribution) -> dict[str, Any]:
    mean, precision, a, b = node.prior
    return normal_constants(mean, np.linalg.cholesky(np.linalg.inv(precision))) | {"a": a, "b": b}


def prior(name: str, given: dict[str, Any]) -> Any:
    sigma = pt.sqrt(pm.InverseGamma(named("variance", name), alpha=given["a"], beta=given["b"]))[:, None]
    return pt.concatenate([normal(name, given, scale=sigma), sigma], axis=1)


def likelihood(coefficients: Any, design: Any, given: dict[str, Any]) -> Any:
    x, setting = design
    own = coefficients.reshape((len(given["a"]), -1))[setting]
    return pm.Normal.dist(mu=(own[:, :-1] * x.T).sum(axis=1), sigma=own[:, -1])


def design(node: GaussianDistribution, values: FamilyValues) -> Any:
    return columns(node.terms, values), setting_of(node.settings, values)


def in_units(node: GaussianDistribution, standard: Any) -> Any:
    beta = standard[:, :-1] @ node.to_coefficients.T + node.offset
    return pt.concatenate([beta, node.child.scale.spread * standard[:, -1:]], axis=1).ravel()


def parameters(node: GaussianDistribution, coefficients: Any) -> Any:
    by_setting = coefficients.reshape(node.shape)
    beta = (by_setting[:, :-1] - node.offset) @ np.linalg.inv(node.to_coefficients).T
    return pt.concatenate([beta, pt.log(by_setting[:, -1:] / node.child.scale.spread)], axis=1).ravel()
