"""A noisy-OR or noisy-MAX node in PyMC. The leak and each cause have a row q over the grades, absent first:

q ~ Dirichlet(α), or by default for a cause Dirichlet(B, 1, …, 1), with B one of 1, 10, 100 and 1,000
P(the j-th B) ∝ exp(tilt · j), where tilt ~ Normal(0, 2²)
P(y ≤ k | x) = ∏ (q₁ + … + q_k), over the leak and the causes that are present
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.arrays import Floats
from dirinet.core.network.variable_names import named
from dirinet.core.nodes.base import FamilyValues
from dirinet.core.nodes.noisy_or import NoisyORDistribution
from dirinet.core.nodes.sparse_prior import TILT_SD, SparsePrior
from dirinet.models.predictors import shares


def constants(node: NoisyORDistribution) -> dict[str, Any]:
    grades = np.eye(len(node.child.states))
    sparse = {"sparse": node.prior} if isinstance(node.prior, SparsePrior) else {}
    return sparse | {
        "alpha": node.prior.alpha,
        # (grades after absent, grades): whether the first is above the second
        "above": np.tri(len(grades) - 1, len(grades)),
        # (grades, states): turns P(y ≤ grade) into P(y = state)
        "steps": np.diff(grades, prepend=0)[:, node.grade_of],
    }


def prior(name: str, given: dict[str, Any]) -> Any:
    if (own := given.get("sparse")) is None:
        return shares(name, given["alpha"])[:, 1:].ravel()
    tilt = pm.Normal(named("tilt", name), 0, TILT_SD)
    chances = pt.special.softmax(tilt * np.arange(len(own.exponents)), axis=0)
    exponents = np.ones((own.sparse.sum(), len(own.exponents), given["alpha"].shape[1]))
    exponents[..., 0] = own.exponents
    causes = pm.Mixture(named("causes", name), w=chances, comp_dists=pm.Dirichlet.dist(exponents))
    rows = pt.concatenate([shares(name, given["alpha"][~own.sparse]), causes])
    return rows[np.argsort(np.argsort(own.sparse, kind="stable")), 1:].ravel()


def hyperparameters(node: NoisyORDistribution, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    if not isinstance(node.prior, SparsePrior):
        return {}
    return {named("tilt", node.name): np.array([node.prior.drawn_tilt(draw, rng) for draw in draws])}


def likelihood(strengths: Any, present: Any, given: dict[str, Any]) -> Any:
    beyond = strengths.reshape((present.shape[0], -1)) @ given["above"]
    at_most = pt.exp(present.T @ pt.log1p(-pt.minimum(beyond, 1 - 1e-16)))
    return pm.Categorical.dist(p=at_most @ given["steps"])


def design(node: NoisyORDistribution, values: FamilyValues) -> Any:
    causes = [values[parent] == state for parent, state in node.causes]
    return pt.as_tensor(np.array([np.ones(len(values[-1])), *causes]))


def in_units(node: NoisyORDistribution, strengths: Any) -> Any:
    return strengths


def parameters(node: NoisyORDistribution, strengths: Any) -> Any:
    rows = strengths.reshape(node.shape)
    absent = 1 - rows.sum(axis=1, keepdims=True)
    return (pt.log(pt.maximum(rows, 1e-150)) - pt.log(pt.maximum(absent, 1e-150))).ravel()
