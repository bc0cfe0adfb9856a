"""A category whose log odds against its reference state are linear in its parents.

The parameters are the coefficients of the columns, for each of the other states.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import Axis, FamilyValues, Label, Statistics
from dirinet.core.nodes.regression import Regression, RegressionPrior, WeightedCases, log_shares
from dirinet.core.nodes.terms import Additive, Normal, Terms, combined

INTERCEPT_SD, SLOPE_SD = 5.0, 2.5
"""Of the default prior, in log odds: at the parents' centres; and for one standard deviation or state."""


class Logistic(Additive):
    """Log odds against the first state that has cases, which add up the parents' effects.

    Parameters
    ----------
    terms
        Interactions "a:b" and powers "a^2" to add to the main effects. Each brings the terms within it.
    priors
        (mean, sd) in the data's units, by the name of a coefficient. The others are weak on the data's scale.
    """

    tag = "logistic"
    statement = "dirinet.models.logistic"
    meaning = "The terms add up to the log odds against the state {reference!r}."

    def bind(self, name: str, axes: Sequence[Axis]) -> "LogisticDistribution":
        return LogisticDistribution(self, name, axes)


class _EveryState(NamedTuple):
    """A design whose settings are each state of the child in turn, over the same settings of the parents.

    So it is where the child is hidden. The columns are then kept, and the shares worked out, only once.
    """

    columns: Floats
    """(columns, settings of the parents, cases, draws)"""


class LogisticDistribution(Regression):
    terms: Terms

    def __init__(self, node: Logistic, name: str, axes: Sequence[Axis]) -> None:
        super().__init__(node, name, axes)
        self.terms = Terms(name, axes, range(len(self.parents)), node.terms)
        states = self.child.states
        others = [states[at] for at in states.others]
        self.ranked = np.array([states.reference, *states.others])
        """The child's states, the reference first."""
        self.rank_of = np.argsort(self.ranked)
        self.shape = (len(others), self.terms.size)
        size = math.prod(self.shape)
        enforce("memory_bytes", 64 * size**2, f"The node {name!r}", "Give it fewer states or terms.")
        givens = [((self.child.name, state),) if len(others) > 1 else () for state in others]
        self.labels = [Label(term, given) for given in givens for term in self.terms.labels]
        self.to_coefficients: Any = np.kron(np.eye(len(others)), self.terms.to_coefficients)
        # Log odds share the reference, so a correlation of ½ between them treats all states alike.
        sds = np.r_[INTERCEPT_SD, np.full(self.terms.size - 1, SLOPE_SD)]
        covariance: Any = np.kron((np.eye(len(others)) + 1) / 2, np.diag(sds**2))
        default = Normal(np.zeros(self.size), covariance)
        named = self.by_coefficient(node.priors)
        self.prior = RegressionPrior(
            default.with_marginals(self.to_coefficients[list(named)], [*named.values()], name)
        )

    @property
    def modelled(self) -> str:
        states = self.child.states
        which = f"{self.child.name}={states[states.others[0]]}" if len(states) == 2 else "each state"
        return f"log odds of {which} against {states[states.reference]}"

    def columns(self, values: FamilyValues) -> Floats:
        return self.terms.columns(values)

    def log_probabilities(self, parameters: Floats, columns: Floats) -> Floats:
        log_odds = [combined(columns, own) for own in parameters.reshape(*self.shape, parameters.shape[1])]
        return (
            log_shares(np.array(log_odds))[self.rank_of]
            if log_odds
            else np.zeros((1, *columns.shape[1:-1], parameters.shape[1]))
        )

    def design(self, values: FamilyValues) -> Any:
        n_states = len(self.child.states)
        child = values[-1]
        each = len(child) // n_states
        in_turn = np.array_equal(child, np.repeat(np.arange(n_states), each)[:, None, None])
        repeated = (len(v) == 1 or np.array_equal(v[each:], v[:-each]) for v in values[:-1])
        if not (in_turn and all(repeated)):
            return super().design(values)
        columns = self.columns([own[:each] for own in values])
        return _EveryState(np.broadcast_to(columns, (len(columns), each, *columns.shape[2:])))

    def log_density(self, parameters: Floats, design: Any) -> Floats:
        if not isinstance(design, _EveryState):
            return super().log_density(parameters, design)
        logs = self.log_probabilities(parameters, design.columns)
        return logs.reshape(len(logs) * logs.shape[1], *logs.shape[2:])

    def statistics(self, design: Any, weights: Floats) -> Statistics:
        """For `_EveryState`, a block for each state, all with the very same array of columns."""
        if not isinstance(design, _EveryState):
            return super().statistics(design, weights)
        columns = np.broadcast_to(design.columns[..., 0], (*design.columns.shape[:2], weights.shape[1]))
        columns = columns.reshape(len(columns), -1)
        by_state = weights.reshape(len(self.child.states), -1)
        return tuple(
            WeightedCases(columns, np.broadcast_to(state, own.shape), own)
            for state, own in enumerate(by_state)
        )

    def _tallies(self, statistics: Statistics) -> Iterator[tuple[Floats, Floats]]:
        """Each distinct array of columns, with the weight (states, cases) on each of the `ranked` states."""
        for _, (first, *rest) in itertools.groupby(statistics, lambda cases: id(cases.columns)):
            tally = np.zeros((len(self.child.states), len(first.weights)))
            for _, child, weights in (first, *rest):
                for state in range(child.min(initial=len(tally)), child.max(initial=-1) + 1):
                    tally[self.rank_of[state]] += weights * (child == state)
            yield first.columns, tally

    def log_likelihood(self, parameters: Floats, statistics: Statistics) -> tuple[float, Floats]:
        value = 0.0
        gradient = np.zeros(self.shape)
        for columns, tally in self._tallies(statistics):
            logs = log_shares(parameters.reshape(self.shape) @ columns)
            value += float(np.vdot(logs, tally))
            gradient += (tally[1:] - np.exp(logs[1:]) * tally.sum(axis=0)) @ columns.T
        return value, gradient.ravel()

    def curvature(self, parameters: Floats, statistics: Statistics) -> Floats:
        """Σ weight · (diag(p) − p pᵀ) ⊗ x xᵀ, for the probabilities p of the states after the first.

        It is summed over pairs of states, as p_i p_j (e_i − e_j)(e_i − e_j)ᵀ, so that nothing cancels.
        """
        n_states = len(self.child.states)
        width = self.terms.size
        total = np.zeros((n_states, width, n_states, width))
        for columns, tally in self._tallies(statistics):
            shares = np.exp(log_shares(parameters.reshape(self.shape) @ columns))
            weights = tally.sum(axis=0)
            for i, j in itertools.combinations(range(n_states), 2):
                products = (columns * (weights * shares[i] * shares[j])) @ columns.T
                total[[i, j], :, [i, j]] += products
                total[[i, j], :, [j, i]] -= products
        return total[1:, :, 1:].reshape(self.size, self.size)

    def coefficients(self, parameters: Floats) -> Floats:
        return self.to_coefficients @ parameters

    def parameters(self, coefficients: Floats) -> Floats:
        return np.linalg.solve(self.to_coefficients, coefficients)

    def relabelling(self, variable: str, order: Ints) -> Floats:
        states = np.eye(len(self.child.states))[order if self.child.variable == variable else slice(None)]
        states = states[self.ranked][:, self.ranked]
        return np.kron((states[1:] - states[0])[:, 1:], self.terms.relabelling(variable, order))

    def involved(self, direction: Floats) -> list[str]:
        by_state = direction.reshape(self.shape)
        return self.terms.involved(by_state[np.abs(by_state).sum(axis=1).argmax()])
