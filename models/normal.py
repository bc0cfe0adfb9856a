"""A normal or log-normal number with curves or groups, in PyMC. With η from `predictors`:

σ / the variable's spread ~ HalfStudentT(3, 1)
y ~ Normal(η, σ²), or LogNormal(η, σ²)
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
    sd = given["node"].unit * predictors.positive(named("sd", name))
    return predictors.coefficients(name, given["node"], lambda _: sd[None])


def likelihood(coefficients: Any, values: FamilyValues, given: dict[str, Any]) -> Any:
    node = given["node"]
    family = pm.LogNormal if node.node.in_logs else pm.Normal
    return family.dist(predictors.eta(node, coefficients, values)[0], coefficients[node.n_linear])


def parameters(node: Predicted, coefficients: Any) -> Any:
    return predictors.parameters(node, coefficients, lambda sd, _: pt.log(sd / node.unit))


def hyperparameters(node: Predicted, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    return predictors.hyperparameters(node, draws, rng) | {
        named("sd", node.name): np.exp(draws[:, node.n_linear])
    }
