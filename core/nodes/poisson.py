"""A count, with a rate for each setting of its categorical parents.

The parameters are the log rates. The statistics of a setting are its cases, their total count, and Σ log y!.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, Ints
from dirinet.core.errors import DirinetError
from dirinet.core.nodes.base import (
    Axis,
    Distribution,
    FamilyValues,
    Node,
    Settings,
    at_settings,
)
from dirinet.core.nodes.counts import Count, CountDistribution, count_cdf, quantiles
from dirinet.core.validate import non_negative

_LEAST_SHAPE = 0.25
"""Below this, a setting with no event would be sure that it has none."""


@dataclass(frozen=True, repr=False)
class Poisson(Count):
    """A count. With categorical parents alone, it has a rate for each of their settings.

    With a numeric parent, `terms`, an `exposure` or groups, its log mean adds up the parents' effects, and
    its options are those of `NegativeBinomial`.

    Parameters
    ----------
    priors
        The (shape, rate) of a Gamma prior, by the name of a rate: as if `shape` events had been seen in
        `rate` cases.
    default
        That of the other rates. The first fit makes it worth at most one event, and as wide as the rates
        differ.
    """

    default: Any = field(default=None, kw_only=True)

    tag = "poisson"
    statement = "dirinet.models.poisson"
    closed_forms = "dirinet.analytic.poisson"
    meaning = "A Poisson count: at these rates, or with terms that add up to the log of its mean."

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.default is not None:
            object.__setattr__(
                self, "default", tuple(non_negative(self.default, "`default`").ravel().tolist())
            )
        of_rates = [pair for name, pair in self.priors.items() if name.startswith("rate")]
        if any(len(pair) != 2 or min(pair) <= 0 for pair in (*of_rates, self.default or (1, 1))):
            raise DirinetError("A prior on a Poisson rate is (shape, rate), both above 0.")

    def bind(self, name: str, axes: Sequence[Axis]) -> Distribution:
        if self.terms or self.exposure or self.groups or not all(axis.states for axis in axes[:-1]):
            return CountDistribution(self, name, axes, own=[])
        return PoissonDistribution(self, name, axes)

    @property
    def unsettled(self) -> Node:
        return replace(self, default=None, knots={}, scales={})


class Gamma(NamedTuple):
    """For each setting, λ ~ Gamma(shape, rate)."""

    shape: Floats
    rate: Floats

    @property
    def centre(self) -> Floats:
        return np.log(self.shape / self.rate)

    def with_strength(self, factor: float) -> "Gamma":
        return Gamma(factor * self.shape, factor * self.rate)

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        shape, size = self.shape[:, None], (len(self.shape), n)  # in logs, as for a Dirichlet row
        return (
            np.log(rng.standard_gamma(shape + 1, size) / self.rate[:, None])
            - rng.exponential(size=size) / shape
        )

    def log_density(self, parameters: Floats) -> tuple[float, Floats]:
        from scipy.special import gammaln

        expected = self.rate * np.exp(parameters)
        by_setting = self.shape * (parameters + np.log(self.rate)) - expected - gammaln(self.shape)
        return float(by_setting.sum()), self.shape - expected


class PoissonDistribution(Distribution):
    node: Poisson
    may_lack_terms = False

    def __init__(self, node: Poisson, name: str, axes: Sequence[Axis]) -> None:
        super().__init__(node, name, axes)
        self.settings = Settings(axes, range(len(self.parents)), name)
        self.labels = self.settings.labels(["rate"])
        self.no_statistics = np.zeros((3, self.size))
        pairs = np.tile(node.default or (1.0, 1 / (self.child.scale.centre or 1.0)), (self.size, 1))
        for at, pair in self.by_coefficient(node.priors).items():
            pairs[at] = pair
        self.prior: Gamma = Gamma(*pairs.T)

    def settled(self, statistics: Floats, numbers: Sequence[Floats]) -> Node:
        """One event at the mean rate, unless the rates differ more than that allows: then the Gamma that has
        their mean and variance. Each setting counts alike, so that a large one cannot overrule a small
        one."""
        if self.node.default is not None:
            return self.node
        cases, totals, _ = statistics[:, statistics[0] > 0]
        mean, spread = self.child.scale
        variance = spread**2 - mean  # what is left of the counts' own, beyond Poisson's
        if len(cases) > 1 and not any(axis.is_hidden for axis in self.parents):
            rates = totals / cases
            mean = rates.mean() or mean
            variance = rates.var(ddof=1) - (rates / cases).mean()
        mean = mean or 1.0
        shape = mean**2 / max(variance, mean**2)
        return replace(self.node, default=(max(shape, _LEAST_SHAPE), shape / mean))

    def design(self, values: FamilyValues) -> tuple[Ints, Floats, Floats]:
        from scipy.special import gammaln

        return self.settings.of(values), values[-1], gammaln(values[-1] + 1)

    def log_density(self, parameters: Floats, design: Any) -> Floats:
        setting, count, log_factorial = design
        return (
            count * at_settings(parameters, setting)
            - at_settings(np.exp(parameters), setting)
            - log_factorial
        )

    def statistics(self, design: Any, weights: Floats) -> Floats:
        setting = np.broadcast_to(design[0][..., 0], weights.shape).ravel()
        terms = (weights, weights * design[1][..., 0], weights * design[2][..., 0])
        return np.array([np.bincount(setting, term.ravel(), self.size) for term in terms], float)

    def log_likelihood(self, parameters: Floats, statistics: Floats) -> tuple[float, Floats]:
        cases, total, log_factorials = statistics
        expected = cases * np.exp(parameters)
        return float((total * parameters - expected - log_factorials).sum()), total - expected

    def moments(self, parameters: Floats, parents: FamilyValues) -> tuple[Floats, Floats]:
        rate = at_settings(np.exp(parameters), self.settings.of(parents))
        return rate, np.sqrt(rate)

    @staticmethod
    def cdf(mean: Floats, sd: Floats, at: Any) -> Floats:
        return count_cdf(mean, np.inf, at)

    def simulate(self, parameters: Floats, parents: FamilyValues, uniforms: Floats) -> Any:
        return quantiles(uniforms, self.moments(parameters, parents)[0])

    def prior_texts(self) -> list[str]:
        return [f"Gamma(shape {shape:.4g}, rate {rate:.4g})" for shape, rate in zip(*self.prior, strict=True)]

    def coefficients(self, parameters: Floats) -> Floats:
        return np.exp(parameters)

    def parameters(self, coefficients: Floats) -> Floats:
        return np.where(coefficients < 0, np.nan, np.log(coefficients.clip(1e-300)))

    def relabelling(self, variable: str, order: Ints) -> Floats:
        return self.settings.relabelling(variable, order)
