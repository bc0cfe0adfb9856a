"""A Poisson node in PyMC. For each setting of the parents:

λ ~ Gamma(a, b)
y ~ Poisson(λ)
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from dirinet.core.network.variable_names import named
from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.poisson import PoissonDistribution
from dirinet.models.predictors import setting_of


def constants(node: PoissonDistribution) -> dict[str, Any]:
    return {"a": node.prior.shape, "b": node.prior.rate}


def prior(name: str, given: dict[str, Any]) -> Any:
    return pm.Gamma(named("rates", name), alpha=given["a"], beta=given["b"])


def likelihood(rates: Any, setting: Any, given: dict[str, Any]) -> Any:
    return pm.Poisson.dist(mu=rates[setting])


def design(node: PoissonDistribution, values: FamilyValues) -> Any:
    return setting_of(node.settings, values)


def in_units(node: PoissonDistribution, rates: Any) -> Any:
    return rates


def parameters(node: PoissonDistribution, rates: Any) -> Any:
    return pt.log(pt.maximum(rates, 1e-300))
