"""An ordered category, with proportional odds: logit P(Y ≤ k) = cut_k − slopes · x.

The parameters are the slopes, and then the log odds of the states against the first where every parent is at
its centre. Cuts that are made from those are always in order, and a Dirichlet on them is an easy prior to
read.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dirinet.core.arrays import Floats, Ints, log
from dirinet.core.errors import DirinetError
from dirinet.core.nodes.base import Axis, FamilyValues, Label
from dirinet.core.nodes.logistic import SLOPE_SD
from dirinet.core.nodes.regression import Regression, RegressionPrior, WeightedCases, log_shares
from dirinet.core.nodes.terms import Additive, Normal, Terms, combined


class Ordinal(Additive):
    """logit P(Y ≤ k) = cut_k − slopes · x, in the order of the states.

    Parameters
    ----------
    terms
        Interactions "a:b" and powers "a^2" to add to the main effects. Each brings the terms within it.
    priors
        (mean, sd) in the data's units, by the name of a slope. The others are weak on the data's scale.
    """

    tag = "ordinal"
    statement = "dirinet.models.ordinal"
    meaning = (
        "The log odds of a state or any before it are its cut, less the terms. So a positive slope favours "
        "later states."
    )
    is_ordinal = True

    def bind(self, name: str, axes: Sequence[Axis]) -> "OrdinalDistribution":
        return OrdinalDistribution(self, name, axes)


class OrdinalDistribution(Regression):
    terms: Terms

    def __init__(self, node: Ordinal, name: str, axes: Sequence[Axis]) -> None:
        super().__init__(node, name, axes)
        self.terms, states = Terms(name, axes, range(len(self.parents)), node.terms), self.child.states
        states.require_order(self.child.name, "An Ordinal node", "If they have no order, use Logistic().")
        self.n_slopes = n = self.terms.size - 1
        cuts = [f"cut {low} to {high}" for low, high in pairwise(states)]
        self.labels = [Label(term) for term in (*self.terms.labels[1:], *cuts)]
        named = self.by_coefficient(node.priors)
        if max(named, default=-1) >= n:
            raise DirinetError(
                f"`priors` of {name!r} is for slopes. Its cuts make all shares of the states as likely."
            )
        default = Normal(np.zeros(n), SLOPE_SD**2 * np.eye(n))
        rows = self.terms.to_coefficients[1:, 1:]
        normal = default.with_marginals(rows[list(named)], [*named.values()], name)
        self.prior = RegressionPrior(normal, np.ones((1, len(states))))

    @property
    def modelled(self) -> str:
        return f"log odds toward {self.child.name}={self.child.states[-1]}"

    def prior_texts(self) -> list[str]:
        exponents = ", ".join(f"{alpha:g}" for alpha in self.prior.alpha[0])
        cuts = [f"shares at the parents' centres ~ Dirichlet({exponents})"] * (self.size - self.n_slopes)
        return super().prior_texts()[: self.n_slopes] + cuts

    def columns(self, values: FamilyValues) -> Floats:
        return self.terms.columns(values)[1:]

    def _cuts(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The cuts, from −∞ to ∞, and log(1 − exp(cut before − cut)) for each state."""
        logs = log_shares(parameters[self.n_slopes :])
        below = np.logaddexp.accumulate(logs)
        above = np.logaddexp.accumulate(logs[::-1])[::-1]
        ends = np.full_like(logs[:1], np.inf)
        return np.concatenate([-ends, below[:-1] - above[1:], ends]), logs - below - above

    def log_probabilities(self, parameters: Floats, columns: Floats) -> Floats:
        """σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), which subtracts nothing."""
        cuts, widths = (values[:, None, None] for values in self._cuts(parameters))
        eta = combined(columns, parameters[: self.n_slopes])
        return widths - np.logaddexp(0, eta - cuts[1:]) - np.logaddexp(0, cuts[:-1] - eta)

    def of_cases(self, parameters: Floats, cases: WeightedCases) -> tuple[float, Floats]:
        (cuts, widths) = self._cuts(parameters)
        child = cases.child
        weights = cases.weights
        eta = parameters[: self.n_slopes] @ cases.columns
        n_states = len(widths)
        upper = np.logaddexp(0, eta - cuts[child + 1])
        lower = np.logaddexp(0, cuts[child] - eta)
        raises = -np.expm1(-upper) * weights
        lowers = -np.expm1(-lower) * weights
        counts = np.bincount(child, weights, n_states)
        by_cut = np.bincount(child, raises, n_states)[:-1] - np.bincount(child, lowers, n_states)[1:]
        # Each cut and width is a difference of logs of sums of the shares.
        shares = np.exp(log_shares(parameters[self.n_slopes :]))
        up_to = np.tri(n_states)
        below, above = (mask * shares / (mask @ shares)[:, None] for mask in (up_to, up_to.T))
        by_share = (
            by_cut @ (below[:-1] - above[1:]) + counts - counts @ (below + above) + counts.sum() * shares
        )
        return counts @ widths - (upper + lower) @ weights, np.append(
            cases.columns @ (lowers - raises), by_share[1:]
        )

    def coefficients(self, parameters: Floats) -> Floats:
        linear = self.terms.to_coefficients[:, 1:] @ parameters[: self.n_slopes]
        return np.vstack([linear[1:], self._cuts(parameters)[0][1:-1] - linear[0]])

    def parameters(self, coefficients: Floats) -> Floats:
        matrix = self.terms.to_coefficients
        slopes = np.linalg.solve(matrix[1:, 1:], coefficients[: self.n_slopes])
        cuts = np.r_[-np.inf, coefficients[self.n_slopes :] + matrix[0, 1:] @ slopes, np.inf]
        logs = (
            log(-np.expm1(-np.diff(cuts).clip(0))) - np.logaddexp(0, -cuts[1:]) - np.logaddexp(0, cuts[:-1])
        )
        return np.append(slopes, logs[1:] - logs[0])

    def relabelling(self, variable: str, order: Ints) -> Floats | None:
        if self.child.variable == variable:
            return None
        matrix = np.eye(self.size)
        matrix[: self.n_slopes, : self.n_slopes] = self.terms.relabelling(variable, order)[1:, 1:]
        return matrix

    def involved(self, direction: Floats) -> list[str]:
        slopes = direction[: self.n_slopes]
        if np.abs(slopes).max(initial=0) < 0.01 * np.abs(direction).max():
            return super().involved(direction)
        return self.terms.involved(np.r_[0, slopes])
