"""An ordinal node in PyMC. With π the shares of the states at x = 0, on the standard scale:

β ~ Normal(m, Σ)
π ~ Dirichlet(1, …, 1), and cut_k = logit(π₁ + … + π_k)
y | x ~ OrderedLogistic(β · x, cuts)
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.ordinal import OrdinalDistribution
from dirinet.models.predictors import columns, normal, normal_constants, shares


def constants(node: OrdinalDistribution) -> dict[str, Any]:
    up_to = np.tri(len(node.child.states))[:-1]
    return normal_constants(node.prior.mean, node.prior.root) | {"alpha": node.prior.alpha, "up_to": up_to}


def prior(name: str, given: dict[str, Any]) -> Any:
    beta = normal(name, given)
    pi = shares(name, given["alpha"])[0]
    below, above = ((pi * states).sum(axis=1) for states in (given["up_to"], 1 - given["up_to"]))
    return pt.concatenate([beta, pt.log(below / above)])


def likelihood(coefficients: Any, x: Any, given: dict[str, Any]) -> Any:
    eta = coefficients[: x.shape[0]] @ x
    cuts = coefficients[x.shape[0] :]
    return pm.Categorical.dist(p=_between(cuts, eta).T)


def _between(cuts: Any, eta: Any) -> Any:
    """(states, cases) σ(b − η) − σ(a − η) between cuts a and b, as σ(b − η) σ(η − a) (1 − exp(a − b)).

    `pm.OrderedLogistic` subtracts, which gives an outlying case the probability 0.
    """
    upper = pt.concatenate([cuts, [1e30]])[:, None]
    lower = pt.concatenate([[-1e30], cuts])[:, None]
    return pt.sigmoid(upper - eta) * pt.sigmoid(eta - lower) * -pt.expm1(lower - upper)


def design(node: OrdinalDistribution, values: FamilyValues) -> Any:
    return columns(node.terms, values)[1:]


def in_units(node: OrdinalDistribution, standard: Any) -> Any:
    return _to_units(node) @ standard


def parameters(node: OrdinalDistribution, coefficients: Any) -> Any:
    standard = np.linalg.inv(_to_units(node)) @ coefficients
    logs = pt.log(_between(standard[node.n_slopes :], 0)[:, 0])
    return pt.concatenate([standard[: node.n_slopes], logs[1:] - logs[0]])


def _to_units(node: OrdinalDistribution) -> Any:
    """In the data's units the predictor gains an intercept, which the cuts take over."""
    matrix = np.eye(node.size)
    n = node.n_slopes
    terms = node.terms.to_coefficients
    matrix[:n, :n], matrix[n:, :n] = terms[1:, 1:], -terms[0, 1:]
    return matrix
