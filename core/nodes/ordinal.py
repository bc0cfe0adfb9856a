"""An ordered category, with proportional odds: logit P(Y ≤ k) = cut_k − slopes · x.

The parameters are the slopes, and then the log odds of the states against the first where every parent is at
its centre. Cuts that are made from those are always in order, and a Dirichlet on them is an easy prior to
read.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, log
from dirinet.core.nodes.base import Axis
from dirinet.core.nodes.logistic import OfLogOdds
from dirinet.core.nodes.predicted import Predicted
from dirinet.core.nodes.regression import Regression, WeightedCases
from dirinet.core.nodes.regression_prior import log_shares


class Ordinal(OfLogOdds):
    """logit P(Y ≤ k) = cut_k − slopes · x, in the order of the states. It has `Logistic`'s options."""

    tag = "ordinal"
    statement = "dirinet.models.ordinal"
    meaning = (
        "The log odds of a state or any before it are its cut, less the terms. So a positive slope favours "
        "later states."
    )
    is_ordinal = True

    def bind(self, name: str, axes: Sequence[Axis]) -> "OrdinalDistribution":
        return OrdinalDistribution(self, name, axes)


class OrdinalDistribution(Predicted, Regression):
    first = 1

    def __init__(self, node: Ordinal, name: str, axes: Sequence[Axis]) -> None:
        states = axes[-1].states
        states.require_order(axes[-1].name, "An Ordinal node", "If they have no order, use Logistic().")
        self.own = [f"cut {low} to {high}" for low, high in pairwise(states)]
        self.alpha = np.ones((1, len(states)))
        super().__init__(node, name, axes)

    @property
    def modelled(self) -> str:
        return f"log odds toward {self.child.name}={self.child.states[-1]}"

    def own_texts(self) -> list[str]:
        exponents = ", ".join(f"{alpha:g}" for alpha in self.prior.alpha[0])
        return [f"shares at the parents' centres ~ Dirichlet({exponents})"] * len(self.own)

    def log_probabilities(self, parameters: Floats, columns: Floats) -> Floats:
        """σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), which subtracts nothing."""
        cuts, widths = (values[:, None, None] for values in cuts_of(parameters[self.own_places]))

        def of_eta(eta: Floats) -> Floats:
            return widths - np.logaddexp(0, eta - cuts[1:]) - np.logaddexp(0, cuts[:-1] - eta)

        return self.averaged(of_eta, parameters, columns)

    def slopes(self, eta: Floats, own: Floats, cases: WeightedCases) -> tuple[Floats, Floats, Any]:
        cuts, widths = (values.T for values in cuts_of(own.T))
        n_states = widths.shape[1]
        upper = log_shares(eta.swapaxes(0, 1) - cuts.take(cases.child + 1, axis=1))[0]
        lower = log_shares(cuts.take(cases.child, axis=1) - eta.swapaxes(0, 1))[0]
        raises = -np.expm1(upper) * cases.weights
        lowers = -np.expm1(lower) * cases.weights
        by_state = 1.0 * (cases.child == np.arange(n_states)[:, None])
        counts = by_state @ cases.weights
        by_cut = raises @ by_state[:-1].T - lowers @ by_state[1:].T
        # Each cut and width is a difference of logs of sums of the shares.
        shares = np.exp(log_shares(own.T)).T
        up_to = np.tri(n_states)
        below, above = (mask * shares[:, None] / (shares @ mask.T)[..., None] for mask in (up_to, up_to.T))
        by_share = (by_cut[:, None] @ (below[:, :-1] - above[:, 1:]))[:, 0]
        by_share += counts - counts @ (below + above) + counts.sum() * shares
        return widths @ counts + (upper + lower) @ cases.weights, (lowers - raises)[:, None], by_share[:, 1:]

    def own_coefficients(self, own: Floats, parameters: Floats) -> Floats:
        """In the data's units the predictor gains an intercept, which the cuts take over."""
        return cuts_of(own)[0][1:-1] - self.terms.to_coefficients[0, 1:] @ parameters[: self.n_linear]

    def own_parameters(self, own: Floats, linear: Floats) -> Floats:
        return _log_odds_of(np.r_[-np.inf, own + self.terms.to_coefficients[0, 1:] @ linear, np.inf])

    def add_to_terms(self, parameters: Floats, shifts: Floats) -> None:
        super().add_to_terms(parameters, shifts)
        parameters[self.own_places] = _log_odds_of(cuts_of(parameters[self.own_places])[0] - shifts[0, 0])


def _log_odds_of(cuts: Floats) -> Floats:
    """The inverse of `cuts_of`."""
    widths = log(-np.expm1(-np.diff(cuts, axis=0).clip(0)))
    logs = widths - np.logaddexp(0, -cuts[1:]) - np.logaddexp(0, cuts[:-1])
    return logs[1:] - logs[0]


def cuts_of(log_odds: Floats) -> tuple[Floats, Floats]:
    """The cuts, from −∞ to ∞, and log(1 − exp(cut before − cut)) for each state."""
    logs = log_shares(log_odds)
    below = np.logaddexp.accumulate(logs)
    above = np.logaddexp.accumulate(logs[::-1])[::-1]
    ends = np.full_like(logs[:1], np.inf)
    return np.concatenate([-ends, below[:-1] - above[1:], ends]), logs - below - above
