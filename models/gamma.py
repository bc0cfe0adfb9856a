"""A gamma regression in PyMC, whose priors are the negative binomial's. With η from `predictors`:

1/√shape ~ HalfStudentT(3, 1)
y ~ Gamma(shape, rate shape / exp(η))
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.predicted import Predicted
from dirinet.models import predictors
from dirinet.models.counts import parameters, prior, variables

__all__ = ["likelihood", "parameters", "prior", "variables"]


def likelihood(node: Predicted, coefficients: Any, values: FamilyValues) -> Any:
    shape = coefficients[node.n_linear]
    return pm.Gamma.dist(alpha=shape, beta=shape * pt.exp(-predictors.eta(node, coefficients, values)[0]))
