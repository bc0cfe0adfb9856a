"""A category whose log odds against its reference state are linear in its parents.

Its predictor has a line for each of the other states.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.nodes.base import Axis, FamilyValues, Statistics
from dirinet.core.nodes.predicted import Predicted
from dirinet.core.nodes.predictor import Additive
from dirinet.core.nodes.regression import Regression, WeightedCases
from dirinet.core.nodes.regression_prior import log_shares
from dirinet.core.validate import positive

_LARGEST_LOG = 600


@dataclass(frozen=True, repr=False)
class OfLogOdds(Additive):
    slope_sd: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.slope_sd is not None:
            object.__setattr__(self, "slope_sd", positive(self.slope_sd, "slope_sd"))


class Logistic(OfLogOdds):
    """Log odds against the first state that has cases, which add up the parents' effects.

    Its options are those of `Additive`. `slope_sd` fixes the slopes' prior sd, which is otherwise learned.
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


class LogisticDistribution(Predicted, Regression):
    """Its statistics have, in place of the child, its weight in each state but the reference."""

    def __init__(self, node: Logistic, name: str, axes: Sequence[Axis]) -> None:
        child = axes[-1]
        others = child.states.others
        self.ranked = np.array([child.states.reference, *others])
        """The child's states, the reference first."""
        self.rank_of = np.argsort(self.ranked)
        self.givens = [((child.name, child.states[at]),) if len(others) > 1 else () for at in others]
        super().__init__(node, name, axes)

    @property
    def modelled(self) -> str:
        states = self.child.states
        which = f"{self.child.name}={states[states.others[0]]}" if len(states) == 2 else "each state"
        return f"log odds of {which} against {states[states.reference]}"

    def log_probabilities(self, parameters: Floats, columns: Floats) -> Floats:
        return self.averaged(log_shares, parameters, columns)[self.rank_of]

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
        if not isinstance(design, _EveryState):
            ((columns, child, used),) = super().statistics(design, weights)
            return (WeightedCases(columns, used * (child == self.ranked[1:, None]), used),)
        columns = np.broadcast_to(design.columns[..., 0], (*design.columns.shape[:2], weights.shape[1]))
        by_state = weights.reshape(len(self.ranked), -1)
        return (
            WeightedCases(columns.reshape(len(columns), -1), by_state[self.ranked[1:]], by_state.sum(axis=0)),
        )

    def slopes(self, eta: Floats, own: Floats, cases: WeightedCases) -> tuple[Floats, Floats, Any]:
        values = eta.reshape(len(eta), cases.child.size) @ cases.child.ravel()
        if eta.max(initial=0) > _LARGEST_LOG:
            logs = log_shares(eta.swapaxes(0, 1)).swapaxes(0, 1)
            return values + logs[:, 0] @ cases.weights, cases.child - np.exp(logs[:, 1:]) * cases.weights, 0.0
        odds = np.exp(eta, out=eta)
        totals = (odds[:, 0] if odds.shape[1] == 1 else odds.sum(axis=1)) + 1
        odds *= (cases.weights / totals)[:, None]
        return (
            values - np.log(totals, out=totals) @ cases.weights,
            np.subtract(cases.child, odds, out=odds),
            0.0,
        )

    def information(self, eta: Floats, own: Floats, cases: WeightedCases) -> tuple[Floats, Floats, Floats]:
        """diag(p) − p pᵀ. Each 1 − p is the sum of the other states', so that nothing cancels."""
        shares = np.exp(log_shares(eta[0]))
        weighted = shares[1:] * cases.weights
        bends = -weighted[:, None] * shares[1:]
        lines = np.arange(len(weighted))
        bends[lines, lines] = weighted * ((1 - np.eye(len(shares))[1:]) @ shares)
        return bends, np.zeros((0, *weighted.shape)), np.zeros((0, 0))

    def relabelled_lines(self, order: Ints) -> Floats:
        states = np.eye(len(order))[order][self.ranked][:, self.ranked]
        return (states[1:] - states[0])[:, 1:]
