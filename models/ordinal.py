"""An ordinal node in PyMC. With η from `predictors`, and π the shares of the states at the parents' centres:

π ~ Dirichlet(1, …, 1), and cut_k = logit(π₁ + … + π_k)
y ~ OrderedLogistic(η, cuts)
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.predicted import Predicted
from dirinet.core.nodes.regression_prior import log_shares
from dirinet.models import predictors


def prior(node: Predicted) -> Any:
    pi = predictors.shares(node.name, node.prior.alpha)[0]
    up_to = np.tri(len(node.child.states))[:-1]
    cuts = pt.log((pi * up_to).sum(axis=1) / (pi * (1 - up_to)).sum(axis=1))
    beta = predictors.beta(node)
    return predictors.coefficients(node, beta, cuts - _intercept(node, beta))


def _intercept(node: Predicted, beta: Any) -> Any:
    """In the data's units the predictor gains one, which the cuts take over."""
    return (node.terms.to_coefficients[0, 1:] * beta).sum()


def likelihood(node: Predicted, coefficients: Any, values: FamilyValues) -> Any:
    eta = predictors.eta(node, coefficients, values)
    return pm.Categorical.dist(p=_between(coefficients[node.own_places], eta).T)


def _between(cuts: Any, eta: Any) -> Any:
    """(states, cases) σ(b − η) − σ(a − η) between cuts a and b, as σ(b − η) σ(η − a) (1 − exp(a − b)).

    `pm.OrderedLogistic` subtracts, which gives an outlying case the probability 0.
    """
    upper = pt.concatenate([cuts, [1e30]])[:, None]
    lower = pt.concatenate([[-1e30], cuts])[:, None]
    return pt.sigmoid(upper - eta) * pt.sigmoid(eta - lower) * -pt.expm1(lower - upper)


def parameters(node: Predicted, coefficients: Any) -> Any:
    cuts = coefficients[node.own_places] + _intercept(node, predictors.beta_of(node, coefficients))
    logs = pt.log(_between(cuts, 0)[:, 0])
    return predictors.parameters(node, coefficients, logs[1:] - logs[0])


def variables(node: Predicted, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    shares = np.exp(log_shares(draws[:, node.own_places].T)).T[:, None]
    return predictors.variables(node, draws, rng) | {"shares": shares}
