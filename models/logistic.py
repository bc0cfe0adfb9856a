"""A logistic node in PyMC. With β₁ = 0 for the reference state, on the standard scale:

β ~ Normal(m, Σ)
y | x ~ Categorical(softmax(β₁ · x, β₂ · x, …))
"""

from typing import Any

import numpy as np
import pymc as pm

from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.logistic import LogisticDistribution
from dirinet.models.predictors import columns, normal, normal_constants


def constants(node: LogisticDistribution) -> dict[str, Any]:
    return normal_constants(node.prior.mean, node.prior.root) | {
        "is_binary": len(node.child.states) == 2,
        # (states, states but the reference): puts each β at its state
        "placing": np.eye(len(node.child.states))[:, node.child.states.others],
    }


def prior(name: str, given: dict[str, Any]) -> Any:
    return normal(name, given)


def likelihood(beta: Any, x: Any, given: dict[str, Any]) -> Any:
    placing = given["placing"]
    if given["is_binary"]:  # the same distribution, and quicker
        return pm.Bernoulli.dist(logit_p=((placing[1, 0] - placing[0, 0]) * beta) @ x)
    return pm.Categorical.dist(logit_p=(placing @ beta.reshape((-1, x.shape[0])) @ x).T)


def design(node: LogisticDistribution, values: FamilyValues) -> Any:
    return columns(node.terms, values)


def in_units(node: LogisticDistribution, standard: Any) -> Any:
    return node.to_coefficients @ standard


def parameters(node: LogisticDistribution, coefficients: Any) -> Any:
    return np.linalg.inv(node.to_coefficients) @ coefficients
