"""A category whose log odds against its first state are linear in its parents.

The parameters are the coefficients of the columns, for each state after the first.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import Axis, FamilyValues, Label, Node, Statistics, checked_names, checked_priors
from dirinet.core.nodes.regression import Regression, RegressionPrior, WeightedCases, log_shares
from dirinet.core.nodes.terms import Normal, Terms, combined, terms_within

INTERCEPT_SD, SLOPE_SD = 5.0, 2.5
"""Of the default prior, in log odds: at the parents' centres; and for one standard deviation or state."""


@dataclass(frozen=True, repr=False)
class Logistic(Node):
    """Log odds against the first state that add up the parents' effects, for any number of states.

    Parameters
    ----------
    terms
        Interactions "a:b" and powers "a^2" to add to the main effects. Each brings the terms within it.
    priors
        (mean, sd) in the data's units, by the name of a coefficient. The others are weak on the data's scale.
    """

    terms: Any = ()
    priors: Any = field(default_factory=dict, kw_only=True)

    tag = "logistic"

    def __post_init__(self) -> None:
        object.__setattr__(self, "terms", checked_names(self.terms, "terms"))
        object.__setattr__(self, "priors", checked_priors(self.priors, '{"age": (0, 0.1)}'))

    def bind(self, name: str, axes: Sequence[Axis]) -> "LogisticDistribution":
        return LogisticDistribution(self, name, axes)

    def for_parents(self, parents: Sequence[str]) -> Node:
        return Logistic(terms_within(self.terms, parents))


class LogisticDistribution(Regression):
    def __init__(self, node: Logistic, name: str, axes: Sequence[Axis]) -> None:
        super().__init__(node, name, axes)
        self.terms, others = Terms(name, axes, range(len(self.parents)), node.terms), self.child.states[1:]
        self.shape = (len(others), self.terms.size)
        self.size = math.prod(self.shape)
        enforce("memory_bytes", 64 * self.size**2, f"The node {name!r}", "Give it fewer states or terms.")
        givens = [((self.child.name, state),) if len(others) > 1 else () for state in others]
        self.labels = [Label(term, given) for given in givens for term in self.terms.labels]
        self.to_coefficients: Any = np.kron(np.eye(len(others)), self.terms.to_coefficients)
        # Log odds share the first state, so a correlation of ½ between them treats all states alike.
        sds = np.r_[INTERCEPT_SD, np.full(self.terms.size - 1, SLOPE_SD)]
        covariance: Any = np.kron((np.eye(len(others)) + 1) / 2, np.diag(sds**2))
        default = Normal(np.zeros(self.size), covariance)
        named = self.by_coefficient(node.priors)
        self.prior = RegressionPrior(
            default.with_marginals(self.to_coefficients[list(named)], [*named.values()], name)
        )

    def columns(self, values: FamilyValues) -> Floats:
        return self.terms.columns(values)

    def log_probabilities(self, parameters: Floats, columns: Floats) -> Floats:
        log_odds = [combined(columns, own) for own in parameters.reshape(*self.shape, parameters.shape[1])]
        return (
            log_shares(np.array(log_odds))
            if log_odds
            else np.zeros((1, *columns.shape[1:-1], parameters.shape[1]))
        )

    def of_cases(self, parameters: Floats, cases: WeightedCases) -> tuple[float, Floats]:
        logs = log_shares(parameters.reshape(self.shape) @ cases.columns)
        happened = cases.child == np.arange(len(logs))[:, None]
        surprise = (happened[1:] - np.exp(logs[1:])) * cases.weights
        return (logs * happened).sum(axis=0) @ cases.weights, (surprise @ cases.columns.T).ravel()

    def curvature(self, parameters: Floats, statistics: Statistics) -> Floats:
        """Σ weight · (diag(p) − p pᵀ) ⊗ x xᵀ, for the probabilities p of the states after the first."""
        total = np.zeros((*self.shape, *self.shape))
        for columns, _, weights in statistics:
            shares = np.exp(log_shares(parameters.reshape(self.shape) @ columns))
            for i, j in itertools.combinations_with_replacement(range(self.shape[0]), 2):
                other = np.delete(shares, i + 1, axis=0).sum(axis=0) if i == j else -shares[j + 1]
                total[i, :, j] += (columns * (weights * shares[i + 1] * other)) @ columns.T
                total[j, :, i] = total[i, :, j]
        return total.reshape(self.size, self.size)

    def coefficients(self, parameters: Floats) -> Floats:
        return self.to_coefficients @ parameters

    def parameters(self, coefficients: Floats) -> Floats:
        return np.linalg.solve(self.to_coefficients, coefficients)

    def relabelling(self, variable: str, order: Ints) -> Floats:
        states = np.eye(len(self.child.states))[order if self.child.variable == variable else slice(None)]
        return np.kron((states[1:] - states[0])[:, 1:], self.terms.relabelling(variable, order))

    def involved(self, direction: Floats) -> list[str]:
        by_state = direction.reshape(self.shape)
        return self.terms.involved(by_state[np.abs(by_state).sum(axis=1).argmax()])
