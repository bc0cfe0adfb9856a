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
from dirinet.core.nodes.regression_prior import log_shares
from dirinet.core.nodes.sparse_prior import TILT_SD, SparsePrior
from dirinet.models.predictors import shares


def prior(node: NoisyORDistribution) -> Any:
    given = node.prior
    if not isinstance(given, SparsePrior):
        return shares(node.name, given.alpha)[:, 1:].ravel()
    tilt = pm.Normal(named("tilt", node.name), 0, TILT_SD)
    chances = pt.special.softmax(tilt * np.arange(len(given.exponents)), axis=0)
    exponents = np.ones((given.sparse.sum(), len(given.exponents), given.alpha.shape[1]))
    exponents[..., 0] = given.exponents
    causes = pm.Mixture(named("causes", node.name), w=chances, comp_dists=pm.Dirichlet.dist(exponents))
    rows = pt.concatenate([shares(node.name, given.alpha[~given.sparse]), causes])
    return rows[np.argsort(np.argsort(given.sparse, kind="stable")), 1:].ravel()


def likelihood(node: NoisyORDistribution, strengths: Any, values: FamilyValues) -> Any:
    present = np.array([np.ones(len(values[-1])), *(values[at] == state for at, state in node.causes)])
    n_grades = len(node.child.states)
    beyond = strengths.reshape(node.shape) @ np.tri(n_grades - 1, n_grades)
    at_most = pt.exp(present.T @ pt.log1p(-pt.minimum(beyond, 1 - 1e-16)))
    steps = np.diff(np.eye(n_grades), prepend=0)[:, node.grade_of]
    return pm.Categorical.dist(p=at_most @ steps)


def parameters(node: NoisyORDistribution, strengths: Any) -> Any:
    rows = strengths.reshape(node.shape)
    absent = 1 - rows.sum(axis=1, keepdims=True)
    return (pt.log(pt.maximum(rows, 1e-150)) - pt.log(pt.maximum(absent, 1e-150))).ravel()


def variables(node: NoisyORDistribution, draws: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    given = node.prior
    rows = np.exp(log_shares(draws.reshape(len(draws), *node.shape).T)).T
    if not isinstance(given, SparsePrior):
        return {"shares": rows}
    tilts = np.array([given.drawn_tilt(draw, rng) for draw in draws])
    return {"shares": rows[:, ~given.sparse], "causes": rows[:, given.sparse], "tilt": tilts}
