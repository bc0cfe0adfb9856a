"""A count regression in PyMC. With η from `predictors`:

1/√size ~ HalfStudentT(3, 1)
y ~ NegativeBinomial(mean exp(η), size), or Poisson(exp(η))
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
    size = [predictors.positive("dispersion", node)[None] ** -2] if node.own else []
    return predictors.coefficients(node, predictors.beta(node), *size)


def likelihood(node: Predicted, coefficients: Any, values: FamilyValues) -> Any:
    mean = pt.exp(predictors.eta(node, coefficients, values)[0])
    if not node.own:
        return pm.Poisson.dist(mean)
    return pm.NegativeBinomial.dist(mu=mean, alpha=coefficients[node.n_linear])


def parameters(node: Predicted, coefficients: Any) -> Any:
    return predictors.parameters(node, coefficients, -pt.log(coefficients[node.own_places]) / 2)


def variables(node: Predicted, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    own = {"dispersion": np.exp(draws[:, node.n_linear])} if node.own else {}
    return predictors.variables(node, draws, rng) | own
