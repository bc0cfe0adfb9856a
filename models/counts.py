"""A count regression in PyMC. With η from `predictors`:

1/√size ~ HalfStudentT(3, 1)
y ~ NegativeBinomial(mean exp(η), size), or Poisson(exp(η))
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats
from dirinet.core.network.variable_names import named
from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.predicted import Predicted
from dirinet.models import predictors

constants, design, in_units = predictors.constants, predictors.design, predictors.in_units


def prior(name: str, given: dict[str, Any]) -> Any:
    size = predictors.positive(named("dispersion", name))[None] ** -2 if given["node"].own else np.zeros(0)
    return predictors.coefficients(name, given["node"], lambda _: size)


def likelihood(coefficients: Any, values: FamilyValues, given: dict[str, Any]) -> Any:
    node = given["node"]
    mean = pt.exp(predictors.eta(node, coefficients, values)[0])
    return (
        pm.NegativeBinomial.dist(mu=mean, alpha=coefficients[node.n_linear])
        if node.own
        else pm.Poisson.dist(mean)
    )


def parameters(node: Predicted, coefficients: Any) -> Any:
    return predictors.parameters(node, coefficients, lambda size, _: -pt.log(size) / 2)


def hyperparameters(node: Predicted, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    own = {named("dispersion", node.name): np.exp(draws[:, node.n_linear])} if node.own else {}
    return predictors.hyperparameters(node, draws, rng) | own
