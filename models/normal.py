"""A normal or log-normal number with curves or groups, in PyMC. With η from `predictors`:

σ / the variable's spread ~ HalfStudentT(3, 1)
y ~ Normal(η, σ²), or LogNormal(η, σ²)
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.predicted import Predicted
from dirinet.models import predictors


def prior(node: Predicted) -> Any:
    sd = node.unit * predictors.positive("sd", node)
    return predictors.coefficients(node, predictors.beta(node), sd[None])


def likelihood(node: Predicted, coefficients: Any, values: FamilyValues) -> Any:
    family = pm.LogNormal if node.node.in_logs else pm.Normal
    return family.dist(mu=predictors.eta(node, coefficients, values)[0], sigma=coefficients[node.n_linear])


def parameters(node: Predicted, coefficients: Any) -> Any:
    return predictors.parameters(node, coefficients, pt.log(coefficients[node.own_places] / node.unit))


def variables(node: Predicted, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    return predictors.variables(node, draws, rng) | {"sd": np.exp(draws[:, node.n_linear])}
