"""BGe: one prior for all graphs over numbers, under which equivalent graphs have one marginal likelihood.

The d numbers have a normal-Wishart prior (Geiger and Heckerman, 2002; Kuipers, Moffa and Heckerman, 2014):
their precision matrix W is Wishart with w degrees of freedom and the scale matrix T⁻¹, and their mean is
Normal(ν, (m W)⁻¹). Here T = t · diag(s²), where t = m (w − d − 1)/(m + 1) makes s the standard deviation of
a case before any data.

That gives the regression of y on k of the others a normal-inverse-gamma prior:

    σ² ~ InverseGamma((w − d + k + 1)/2, T_y/2)
    slope on x ~ Normal(0, σ²/T_x)
    mean of y where its parents are at ν ~ Normal(ν_y, σ²/m)

so a family's score is `analytic.gaussian.log_marginal_likelihood`. Each setting of the categorical parents
in `by` has a copy of this prior, as in a conditional Gaussian network.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats, chunks
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.moments import Moments
from dirinet.core.errors import DirinetError
from dirinet.core.labels import as_number, position
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Axis
from dirinet.core.nodes.gaussian import Gaussian, GaussianDistribution
from dirinet.core.nodes.gaussian_prior import GaussianPrior
from dirinet.core.nodes.terms import contrasts
from dirinet.core.validate import one_of, positive

_MOST_COLUMNS = 1000
_SHARE = 0.5
"""The default prior's mean for a variance, as a share of what all other variables leave of it. With much
less, or with a firmer prior on the means, a few dozen cases of noise score best when cut into tiny
settings."""


@dataclass(frozen=True, repr=False)
class BGe:
    """The Bayesian score of numeric variables. `BGe(iss_mu=1, scale=1)` is bnlearn's default.

    Parameters
    ----------
    iss_mu, iss_w
        How many cases the prior on the means is worth, and the Wishart's degrees of freedom. For d numeric
        variables `iss_w` must exceed d + 1, and is d + 2 by default.
    nu, scale
        The prior's mean and standard deviation for a case, in each variable's units: one number, or a dict
        by variable. By default they come from the data, so that units do not matter.
    by
        "all" gives each setting of a number's categorical parents its own regression and variance. "none"
        adds up their effects, with one variance. "auto" is "none" for a variable with heavy tails or many
        ties, where separate variances would find arcs in noise, and "all" for the others.
    """

    iss_mu: float = 0.01
    iss_w: float | None = None
    nu: Any = None
    scale: Any = None
    by: str = "auto"

    def __post_init__(self) -> None:
        positive(self.iss_mu, "BGe's iss_mu")
        if self.iss_w is not None:
            positive(self.iss_w, "BGe's iss_w")
        one_of(self.by, ("auto", "all", "none"), "by")

    def __repr__(self) -> str:
        given = (f.name for f in fields(self) if getattr(self, f.name) != f.default)
        return f"BGe({', '.join(f'{name}={getattr(self, name)!r}' for name in given)})"

    def settled(self, network: Network, cases: Cases) -> "NormalWishart":
        """The prior for the network's numbers, with what is not given taken from the cases."""
        from scipy.special import chdtri

        names = network.numeric
        m = self.iss_mu
        degrees = 2.0 if self.iss_w is None else self.iss_w - len(names)
        if degrees <= 1:
            raise DirinetError(f"With {len(names)} numbers, BGe's iss_w must be above {len(names) + 1}.")
        means, sds = moments(network, cases)
        squares, spare = unexplained(network, cases)
        nu = _with_given(means, self.nu, names, "nu")
        # An upper confidence bound, lest chance in a small sample make the prior expect a close fit.
        variances = sds**2 * np.minimum((squares + 1) / chdtri(spare + 1, 0.999), 1)
        s = _with_given(np.sqrt(_SHARE * variances * (m + 1) / m), self.scale, names, "scale")
        if (s <= 0).any():
            raise DirinetError(f"BGe's scale must be above 0, not {self.scale!r:.80}.")
        centres, spreads = np.transpose([network.scales[name] for name in names])
        nu = (nu - centres) / spreads
        diagonal = m * (degrees - 1) / (m + 1) * (s / spreads) ** 2
        return NormalWishart(m, degrees, dict(zip(names, zip(nu, diagonal, strict=True), strict=True)))


class NormalWishart(NamedTuple):
    """The prior, on the standard scale of the nodes."""

    m: float
    degrees: float
    """w − d"""
    numbers: Mapping[str, tuple[float, float]]
    """ν and T, by variable."""

    def of_columns(self, labels: Sequence[str]) -> tuple[Floats, Floats]:
        """ν and T for an intercept and these terms. A term that is no number gets the T of a 0/1 column."""
        other = (0.0, self.m * (self.degrees - 1) / (self.m + 1) / 4)
        nu, diagonal = np.transpose([(1.0, 0.0), *(self.numbers.get(label, other) for label in labels)])
        return nu, diagonal

    def products(self, nu: Floats, diagonal: Floats) -> Floats:
        """m ννᵀ + T: what the prior adds to the sums of products of these columns."""
        return self.m * np.outer(nu, nu) + np.diag(diagonal)

    def of_family(self, node: GaussianDistribution) -> GaussianPrior:
        terms = node.terms.labels[1:]
        (nu_y, t_y) = self.numbers[node.name]
        (nu, diagonal) = self.of_columns(terms)
        k = sum(term in self.numbers for term in terms)
        one_setting = (nu_y * np.eye(len(nu))[0], self.products(nu, diagonal), t_y / 2)
        mean, precision, b = (np.array([part] * node.settings.size) for part in one_setting)
        return GaussianPrior.conjugate(mean, precision, (self.degrees + k + 1) / 2, b)


@dataclass(frozen=True, repr=False)
class WishartGaussian(Gaussian):
    """A Gaussian node under BGe's prior. It never leaves the scoring of graphs."""

    wishart: Any = field(default=None, kw_only=True, compare=False)

    def bind(self, name: str, axes: Sequence[Axis]) -> GaussianDistribution:
        bound = GaussianDistribution(self, name, axes)
        bound.prior = self.wishart.of_family(bound)
        return bound


def under_bge(network: Network, wishart: NormalWishart) -> Network:
    """The network with this prior on each Gaussian node that is not tied, and states no prior of its own."""
    tied = {name for group in network.tied for name in group}
    nodes = {
        name: WishartGaussian(node.by, node.terms, wishart=wishart)
        for name, node in network.nodes.items()
        if isinstance(node, Gaussian) and not (node.priors or node.sd or name in tied)
    }
    return network.replace(nodes={**network.nodes, **nodes})


def moments(network: Network, cases: Cases) -> tuple[Floats, Floats]:
    """The mean and the standard deviation of each number's observed values, or else its stated scale."""
    assert cases.numbers is not None
    found = []
    for name, line in zip(network.numeric, cases.numbers, strict=True):
        stated = network.scales[name]
        own = Moments.of(line, cases.frequencies)
        mean, sd = own.scale(name) if own.weight else stated
        found.append((mean, sd if sd > 1e-12 * stated.spread else stated.spread))
    means, sds = np.transpose(found)
    return means, sds


def unexplained(network: Network, cases: Cases) -> tuple[Floats, float]:
    """Each number's residual sum of squares given all other variables, and the degrees of freedom left.

    The sums are over the complete cases, in units of the number's variance. Both are 0 if the columns are
    too many. A prior made from the whole spread of a number which others all but decide would outweigh its
    residuals, and further parents would be taken in to share out the slopes.
    """
    complete = cases.take(np.flatnonzero((cases.codes != GAP).all(axis=0))).distinct()[0]
    categories = [name for name in network.variables if name in network.declared_states]
    size = 1 + len(network.numeric) + sum(len(network.states(name)) - 1 for name in categories)
    if size > min(_MOST_COLUMNS, len(complete) - 3):
        return np.zeros(len(network.numeric)), 0.0
    products = 1e-11 * complete.total * np.eye(size)
    for some in chunks(len(complete), size):
        columns = design_columns(network, complete.take(some), categories)
        products += columns * complete.frequencies[some] @ columns.T
    squares = 1 / np.linalg.inv(products).diagonal()[1 : 1 + len(network.numeric)]
    spreads = np.array([network.scales[name].spread for name in network.numeric])
    return squares * (spreads / moments(network, cases)[1]) ** 2, max(complete.total - size + 1, 0.0)


def design_columns(network: Network, cases: Cases, categories: Sequence[str] = ()) -> Floats:
    """(columns, cases) as a node has them: 1, the standardised numbers, and the categories' contrasts."""
    centres, spreads = np.transpose([network.scales[name] for name in network.numeric])[..., None]
    columns = [np.ones((1, len(cases))), (cases.numbers - centres) / spreads]
    for name in categories:
        columns.append(contrasts(len(network.states(name))).T[:, cases.codes[network._position(name)]])
    return np.vstack(columns)


def _with_given(defaults: Floats, given: Any, names: Sequence[str], option: str) -> Floats:
    by_name = given if isinstance(given, Mapping) else dict.fromkeys(() if given is None else names, given)
    for name, value in by_name.items():
        if not math.isfinite(number := as_number(value)):
            raise DirinetError(f"BGe's {option} is a number, or a dict of them by name, not {given!r:.80}.")
        defaults[position(name, names, f"a numeric variable, so it cannot be in BGe's {option}")] = number
    return defaults
