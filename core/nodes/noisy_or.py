"""Causes that act independently: noisy-OR, and noisy-MAX for a child with graded states.

The leak, and each cause that is present, draws a grade from a row of its own, and the child takes the
highest. So P(Y ≤ k) is the product of their P(grade ≤ k) (Díez, 1993). The parameters are each row's log odds
against absent.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, log
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import label, position
from dirinet.core.nodes.base import Axis, FamilyValues, Label, Node, Statistics, checked_priors
from dirinet.core.nodes.regression import Regression, WeightedCases
from dirinet.core.nodes.regression_prior import RegressionPrior, log_shares
from dirinet.core.nodes.sparse_prior import SparsePrior
from dirinet.core.nodes.terms import combined


@dataclass(frozen=True, repr=False)
class NoisyOR(Node):
    """A leak, and a strength for each cause: the chance that it alone brings the effect about.

    With more than two states it is noisy-MAX, and the child's states are graded away from the absent one.

    Parameters
    ----------
    absent
        The state that means absent, in every member of the family; or a dict of them by variable. By default
        it is a state such as "no", "false" or 0, or else the first of states that have an order.
    priors
        Dirichlet exponents, absent first, by the name of a strength such as "leak" or "smoke=yes".
    sparse
        Whether the other causes may well do next to nothing, as `SparsePrior` has it. If not, their strengths
        are uniform, as the leak's is.
    """

    absent: Any = None
    priors: Any = field(default_factory=dict, kw_only=True)
    sparse: bool = field(default=True, kw_only=True)

    tag = "noisy_or"
    statement = "dirinet.models.noisy_or"
    meaning = "Each cause, and the leak, brings about the effect by itself with this probability."
    is_one_sided = True

    def __post_init__(self) -> None:
        if isinstance(self.absent, Mapping):
            object.__setattr__(
                self, "absent", {label(name): label(state) for name, state in self.absent.items()}
            )
        elif self.absent is not None:
            object.__setattr__(self, "absent", label(self.absent))
        object.__setattr__(self, "priors", checked_priors(self.priors, '{"leak": (19, 1)}'))

    def bind(self, name: str, axes: Sequence[Axis]) -> "NoisyORDistribution":
        return NoisyORDistribution(self, name, axes)

    def for_parents(self, parents: Sequence[str]) -> Node:
        absent = self.absent
        if isinstance(absent, dict):
            absent = {name: state for name, state in absent.items() if name in parents or "lag(" not in name}
        return NoisyOR(absent, sparse=self.sparse)


class NoisyORDistribution(Regression):
    node: NoisyOR
    may_lack_terms = False

    def __init__(self, node: NoisyOR, name: str, axes: Sequence[Axis]) -> None:
        super().__init__(node, name, axes)
        self.refuse_numeric_parents("Cut that into bins, or use Logistic().")
        self.absent, n_states = self._absent_states(), len(self.child.states)
        ascending = range(n_states)[:: -1 if self.absent[-1] == n_states - 1 else 1]
        self.graded = np.array([self.absent[-1], *(s for s in ascending if s != self.absent[-1])])
        """The child's states, from absent to the highest."""
        self.grade_of = np.argsort(self.graded)
        self.causes = [
            (at, s)
            for at, axis in enumerate(self.parents)
            for s in range(len(axis.states))
            if s != self.absent[at]
        ]
        rows = ["leak", *(f"{axes[at].name}={axes[at].states[state]}" for at, state in self.causes)]
        givens = [((self.child.name, self.child.states[s]),) if n_states > 2 else () for s in self.graded[1:]]
        self.labels = [Label(row, given) for row in rows for given in givens]
        self.shape = (len(rows), n_states - 1)
        alpha = np.ones((len(rows), n_states))
        sparse = (np.arange(len(rows)) > 0) & bool(node.sparse) & (n_states > 1)
        for at, exponents in self.by_coefficient(node.priors).items():
            if len(exponents) != n_states or min(exponents) <= 0:
                raise DirinetError(
                    f"A prior on a strength of {name!r} is {n_states} exponents above 0, absent first."
                )
            alpha[at // (n_states - 1)] = exponents
            sparse[at // (n_states - 1)] = False
        self.prior = SparsePrior(alpha, sparse) if sparse.any() else RegressionPrior(alpha=alpha)

    def prior_texts(self) -> list[str]:
        texts = super().prior_texts()
        if isinstance(self.prior, SparsePrior):
            for at in np.flatnonzero(self.prior.sparse.repeat(self.shape[1])):
                texts[at] = "uniform, or near 0.1, 0.01 or 0.001, in learned shares"
        return texts

    def _absent_states(self) -> list[int]:
        given = self.node.absent
        names = [axis.name for axis in self.axes]
        if not isinstance(given, dict):
            given = dict.fromkeys(() if given is None else names, given)
        absent = {at: axis.states.absent for at, axis in enumerate(self.axes)}
        for member, state in given.items():
            at = position(member, names, f"in the family of {self.name!r}, so it cannot be in `absent`")
            what = f"a state of {names[at]!r}, as `absent` needs; a dict gives one for each variable"
            absent[at] = position(state, self.axes[at].states, what)
        for at in (at for at, state in absent.items() if state is None):
            raise DirinetError(
                f"{self.name!r} is NoisyOR, and nothing says which state of {names[at]!r} means absent: "
                f"{listing(self.axes[at].states)}. Give it as NoisyOR(absent=STATE), as a dict by variable, "
                f'or with --node "{self.name}=noisy_or(absent=STATE)".'
            )
        if len(self.child.states) > 2:
            self.child.states.require_order(self.child.name, "A NoisyOR with several grades")
        return [state or 0 for state in absent.values()]

    @property
    def modelled(self) -> str:
        states = self.child.states
        return f"chance of {self.child.name}={states[self.graded[1]]}" if len(states) == 2 else ""

    def columns(self, values: FamilyValues) -> Floats:
        present = [np.ones((1, 1, 1)), *(values[at] == state for at, state in self.causes)]
        return np.array(np.broadcast_arrays(*present), float)

    def _rows(self, parameters: Floats) -> tuple[Floats, Floats]:
        """(grades, rows, ...) each row's log probabilities, and log P(grade ≤ k)."""
        logs = log_shares(np.moveaxis(parameters.reshape(*self.shape, *parameters.shape[1:]), 1, 0))
        below = np.logaddexp.accumulate(logs)
        above = np.logaddexp.accumulate(logs[::-1])[::-1]
        beyond = np.concatenate([np.exp(above[1:]), np.zeros_like(logs[:1])])
        return logs, np.where(beyond < 0.5, np.log1p(-np.minimum(beyond, 0.5)), below)

    def log_probabilities(self, parameters: Floats, columns: Floats) -> Floats:
        at_most = np.array([combined(columns, row) for row in self._rows(parameters)[1]])
        at_most[1:] += log(-np.expm1(np.minimum(at_most[:-1] - at_most[1:], 0)))
        return at_most[self.grade_of]

    def of_cases(self, parameters: Floats, cases: WeightedCases) -> tuple[float, Floats]:
        values, gradients = self._at_points(parameters[None], cases)
        return values[0], gradients[0]

    def log_heights(self, points: Floats, statistics: Statistics) -> tuple[Floats, Floats]:
        parts = [self.prior.log_densities(points), *(self._at_points(points, cases) for cases in statistics)]
        values, gradients = zip(*parts, strict=True)
        return np.sum(values, axis=0), np.sum(gradients, axis=0)

    def _at_points(self, points: Floats, cases: WeightedCases) -> tuple[Floats, Floats]:
        """The log-likelihoods (points,) and their gradients (points, size)."""
        (logs, below) = self._rows(points.T)
        grade = self.grade_of[cases.child]
        each = np.arange(len(cases.child))
        weights = cases.weights[:, None]
        at_most = np.insert(cases.columns.T @ below, 0, -np.inf, axis=0)
        upper = at_most[grade + 1, each]
        share = np.maximum(-np.expm1(at_most[grade, each] - upper), 1e-300)
        slopes = np.zeros(at_most.shape)
        slopes[grade + 1, each] = weights / share
        slopes[grade, each] = weights * (1 - 1 / share)
        by_sum = (cases.columns @ slopes[1:-1])[:, None]
        # ∂ log P(grade ≤ k) / ∂ log odds_j is p_j P(grade > k) / P(grade ≤ k) for j ≤ k, and −p_j above.
        within = np.tri(len(logs))[:-1, :, None, None] > 0
        below = below[:-1, None]
        change = np.where(within, np.exp(np.minimum(logs - below, 0)) * -np.expm1(below), -np.exp(logs))
        gradients = (by_sum * change).sum(axis=0)[1:].T.reshape(points.shape)
        return cases.weights @ (upper + np.log(share)), gradients

    def coefficients(self, parameters: Floats) -> Floats:
        return np.exp(np.moveaxis(self._rows(parameters)[0][1:], 0, 1)).reshape(parameters.shape)

    def parameters(self, coefficients: Floats) -> Floats:
        rows = coefficients.reshape(self.shape)
        rest = 1 - rows.sum(axis=1, keepdims=True)
        logs = np.log(rows.clip(1e-150)) - np.log(rest.clip(1e-150))
        return np.where((rows < 0) | (rest < -1e-9), np.nan, logs).ravel()

    def scattered(self, rng: np.random.Generator) -> Floats:
        return super().scattered(rng) - 1

    def _separating(self, parameters: Floats, statistics: Statistics) -> str:
        return ""  # a strength of 0 or 1 is an estimate like any other
