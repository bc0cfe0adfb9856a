"""A logistic node in PyMC. With η from `predictors`, and η = 0 for the reference state:

y ~ Categorical(softmax(η))
"""

from typing import Any

import numpy as np
import pymc as pm

from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.predicted import Predicted
from dirinet.models import predictors

parameters = predictors.parameters
variables = predictors.variables


def prior(node: Predicted) -> Any:
    return predictors.coefficients(node, predictors.beta(node))


def likelihood(node: Predicted, coefficients: Any, values: FamilyValues) -> Any:
    states = node.child.states
    logits = np.eye(len(states))[:, states.others] @ predictors.eta(node, coefficients, values)
    if len(states) == 2:  # the same distribution, and quicker
        return pm.Bernoulli.dist(logit_p=logits[1] - logits[0])
    return pm.Categorical.dist(logit_p=logits.T)
