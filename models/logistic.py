"""A logistic node in PyMC. With η from `predictors`, and η = 0 for the reference state:

y ~ Categorical(softmax(η))
"""

from typing import Any

import numpy as np
import pymc as pm

from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.predicted import Predicted
from dirinet.models import predictors

constants, design, in_units = predictors.constants, predictors.design, predictors.in_units
hyperparameters = predictors.hyperparameters


def prior(name: str, given: dict[str, Any]) -> Any:
    return predictors.coefficients(name, given["node"], lambda _: np.zeros(0))


def likelihood(coefficients: Any, values: FamilyValues, given: dict[str, Any]) -> Any:
    states = given["node"].child.states
    logits = np.eye(len(states))[:, states.others] @ predictors.eta(given["node"], coefficients, values)
    if len(states) == 2:  # the same distribution, and quicker
        return pm.Bernoulli.dist(logit_p=logits[1] - logits[0])
    return pm.Categorical.dist(logit_p=logits.T)


def parameters(node: Predicted, coefficients: Any) -> Any:
    return predictors.parameters(node, coefficients, lambda own, _: own)
