"""Two kinds of node that the package does not know. This module is also their statement in PyMC.

`CLogLog` is a binary child with P(second state) = 1 − exp(−exp(η)), and takes `terms`.
`Waiting` is an exponential number with the mean exp(η), and has only what every kind must give.
In both, η is linear in the parents.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dirinet.core.nodes.base import Distribution, Label, Node
from dirinet.core.nodes.predictor import Additive
from dirinet.core.nodes.regression import Regression
from dirinet.core.nodes.regression_prior import Normal, RegressionPrior
from dirinet.core.nodes.terms import Terms, combined
from dirinet.models import predictors

PRIOR_SD = 2.0


class CLogLog(Additive):
    tag = "cloglog"
    statement = __name__
    meaning = "The terms add up to the log hazard."

    def bind(self, name, axes):
        return CLogLogDistribution(self, name, axes, self.terms)


class Waiting(Node):
    tag = "waiting"
    statement = __name__
    meaning = "The terms add up to the log of the mean wait."
    is_numeric = True

    def bind(self, name, axes):
        return WaitingDistribution(self, name, axes)


class _Linear(Distribution):
    def __init__(self, node, name, axes, extra=()):
        super().__init__(node, name, axes)
        self.predictor = Terms(name, axes, range(len(self.parents)), extra)
        self.labels = [Label(term) for term in self.predictor.labels]
        self.prior = RegressionPrior(Normal(np.zeros(self.size), PRIOR_SD**2 * np.eye(self.size)))

    def coefficients(self, parameters):
        return self.predictor.to_coefficients @ parameters

    def parameters(self, coefficients):
        return np.linalg.solve(self.predictor.to_coefficients, coefficients)


class CLogLogDistribution(_Linear, Regression):
    @property
    def terms(self):
        return self.predictor

    def columns(self, values):
        return self.predictor.columns(values)

    def log_probabilities(self, parameters, columns):
        hazard = np.exp(combined(columns, parameters))
        return np.array([-hazard, np.log(-np.expm1(-hazard))])

    def of_cases(self, parameters, cases):
        hazard = np.exp(parameters @ cases.columns)
        chance = -np.expm1(-hazard)
        logs = np.where(cases.child, np.log(chance), -hazard)
        slopes = np.where(cases.child, hazard * np.exp(-hazard) / chance, -hazard)
        return logs @ cases.weights, cases.columns @ (slopes * cases.weights)


class WaitingDistribution(_Linear):
    def design(self, values):
        return self.predictor.columns(values), values[-1]

    def log_density(self, parameters, design):
        columns, wait = design
        eta = combined(columns, parameters)
        return -eta - wait * np.exp(-eta)

    def statistics(self, design, weights):
        return ((design, weights[..., None]),)

    def log_likelihood(self, parameters, statistics):
        value = 0.0
        gradient = np.zeros(self.size)
        for (columns, wait), weights in statistics:
            eta = combined(columns, parameters[:, None])
            value -= (weights * (eta + wait * np.exp(-eta))).sum()
            gradient += (columns * weights * (wait * np.exp(-eta) - 1)).sum(axis=(1, 2, 3))
        return value, gradient

    def moments(self, parameters, parents):
        mean = np.exp(combined(self.predictor.columns(parents), parameters))
        return mean, mean

    @staticmethod
    def cdf(mean, sd, at):
        return -np.expm1(-np.maximum(at, 0) / mean)

    def simulate(self, parameters, parents, uniforms):
        return -self.moments(parameters, parents)[0] * np.log1p(-uniforms)

    def prior_texts(self):
        sds = PRIOR_SD * np.linalg.norm(self.predictor.to_coefficients, axis=1)
        return [f"Normal(mean 0, sd {sd:.4g})" for sd in sds]


def prior(node):
    return node.predictor.to_coefficients @ pm.Normal(f"standard({node.name})", 0, PRIOR_SD, size=node.size)


def likelihood(node, coefficients, values):
    mean = pt.exp(coefficients @ predictors.columns(node.predictor, values))
    return pm.Exponential.dist(scale=mean) if node.node.is_numeric else pm.Bernoulli.dist(p=-pt.expm1(-mean))


def parameters(node, coefficients):
    return np.linalg.inv(node.predictor.to_coefficients) @ coefficients


def variables(node, draws, rng):
    return {"standard": draws}
