"""A Poisson node in PyMC. For each setting of the parents:

λ ~ Gamma(a, b)
y ~ Poisson(λ)
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats
from dirinet.core.network.variable_names import named
from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.poisson import PoissonDistribution
from dirinet.models.predictors import setting_of


def prior(node: PoissonDistribution) -> Any:
    return pm.Gamma(named("rates", node.name), alpha=node.prior.shape, beta=node.prior.rate)


def likelihood(node: PoissonDistribution, rates: Any, values: FamilyValues) -> Any:
    return pm.Poisson.dist(mu=rates[setting_of(node.settings, values)])


def parameters(node: PoissonDistribution, rates: Any) -> Any:
    return pt.log(pt.maximum(rates, 1e-300))


def variables(node: PoissonDistribution, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    return {"rates": np.exp(draws)}
