"""A number that is normal around a linear function of its parents.

Within each setting of the `by` parents, y = β · x + σ ε on the standard scale. The parameters of a setting
are β and log σ. Its statistics are Σ weight · z zᵀ for z = (x, y); x starts with 1, so they hold the number
of cases.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log
from dirinet.core.errors import DirinetError, listing
from dirinet.core.labels import position
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import (
    Axis,
    Distribution,
    FamilyValues,
    Label,
    Node,
    Scale,
    Settings,
    at_settings,
    checked_names,
    checked_priors,
)
from dirinet.core.nodes.gaussian_sums import add_normal_logs, weighted_products
from dirinet.core.nodes.terms import Normal, Terms, combined, terms_within
from dirinet.core.text import counted
from dirinet.core.validate import positive

_SLOPE_SD = 2.5
"""The default prior's sd for a coefficient: standard deviations of the child for each of a parent."""
_PRIOR_CASES = 3.0
"""What the prior on σ is worth. With fewer, a coefficient with no data would have no variance."""
_SD_OF_A_CLASS = 0.1
"""The guess at σ where there are no complete cases to guess from, as in a mixture."""
_LEAST_SD = 1e-6
_COLLAPSED = 1e-5
"""A variance below this share of the variable's own has collapsed, if it rests on filled-in gaps."""
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True, repr=False)
class Gaussian(Node):
    """A normal distribution, with a mean that adds up the parents' effects, and one variance.

    Parameters
    ----------
    by
        Categorical parents, or "all" of them. Each of their settings has its own intercept, slopes and
        variance.
    terms
        Interactions "a:b" and powers "a^2" to add to the main effects. Each brings the terms within it.
    priors
        (mean, sd) in the data's units, by the name of a coefficient. The others are weak on the data's scale.
    sd
        A guess at the residual standard deviation, worth three cases: one number, or one for each setting of
        `by`. By default the first fit takes it from its complete cases.
    """

    by: Any = ()
    terms: Any = ()
    priors: Any = field(default_factory=dict, kw_only=True)
    sd: Any = field(default=None, kw_only=True)

    tag = "gaussian"
    meaning = "Normal, around a mean that adds up these terms, with the residual standard deviation sd."
    is_numeric = True
    is_conjugate = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "by", "all" if self.by == "all" else checked_names(self.by, "by"))
        object.__setattr__(self, "terms", checked_names(self.terms, "terms"))
        object.__setattr__(self, "priors", checked_priors(self.priors, '{"age": (0, 2)}'))
        if self.sd is not None:
            object.__setattr__(
                self, "sd", tuple(positive(sd, "Gaussian's sd") for sd in np.ravel(self.sd).tolist())
            )

    def bind(self, name: str, axes: Sequence[Axis]) -> "GaussianDistribution":
        return GaussianDistribution(self, name, axes)

    @property
    def unsettled(self) -> Node:
        return replace(self, sd=None)

    def for_parents(self, parents: Sequence[str]) -> Node:
        by = self.by if self.by == "all" else [name for name in self.by if name in parents]
        return Gaussian(by, terms_within(self.terms, parents))


class NormalInverseGamma(NamedTuple):
    """For each setting, σ² ~ InverseGamma(shape, scale), and β | σ ~ Normal(mean, σ² precision⁻¹)."""

    mean: Floats
    """(settings, terms)"""
    precision: Floats
    shape: Floats
    scale: Floats

    @property
    def centre(self) -> Floats:
        return np.column_stack([self.mean, np.log(self.scale / self.shape) / 2]).ravel()

    def with_strength(self, factor: float) -> "NormalInverseGamma":
        """For the coefficients. The prior on σ stays."""
        return self._replace(precision=factor * self.precision)

    def draws(self, rng: np.random.Generator, n: int) -> Floats:
        sd = np.sqrt(self.scale[:, None] / rng.standard_gamma(self.shape[:, None], (len(self.shape), n)))
        root = np.linalg.cholesky(self.precision, upper=True)
        beta = self.mean[..., None] + sd[:, None] * np.linalg.solve(
            root, rng.standard_normal((*self.mean.shape, n))
        )
        return np.concatenate([beta, np.log(sd)[:, None]], axis=1).reshape(-1, n)

    def log_density(self, parameters: Floats) -> tuple[float, Floats]:
        from scipy.special import gammaln

        by_setting, n_terms = parameters.reshape(len(self.mean), -1), self.mean.shape[1]
        apart, log_sd = by_setting[:, :-1] - self.mean, by_setting[:, -1]
        pull, power = np.einsum("sij,sj->si", self.precision, apart), 2 * self.shape + n_terms
        squares, weight = (apart * pull).sum(axis=1) + 2 * self.scale, np.exp(-2 * log_sd)
        constant = self.shape * np.log(self.scale) - gammaln(self.shape) + math.log(2)
        constant += np.linalg.slogdet(self.precision)[1] / 2 - n_terms * _LOG_ROOT_TWO_PI
        gradient = np.column_stack([-pull * weight[:, None], squares * weight - power])
        return float((constant - power * log_sd - squares * weight / 2).sum()), gradient.ravel()


class _Design(NamedTuple):
    z: Floats
    """(terms + 1, settings, cases, draws) the columns, then the child."""
    setting: Ints


class GaussianDistribution(Distribution):
    node: Gaussian

    def __init__(self, node: Gaussian, name: str, axes: Sequence[Axis]) -> None:
        super().__init__(node, name, axes)
        by = [at for at, axis in enumerate(self.parents) if axis.states]
        if node.by != "all":
            names, what = [axes[at].name for at in by], f"a categorical parent of {name!r}, as `by` needs"
            by = [by[position(parent, names, what)] for parent in node.by]
        self.settings = Settings(axes, by, name)
        self.terms = Terms(name, axes, [at for at in range(len(self.parents)) if at not in by], node.terms)
        self.shape = (self.settings.size, self.terms.size + 1)
        enforce(
            "memory_bytes",
            64 * self.shape[0] * self.shape[1] ** 2,
            f"The node {name!r}",
            "Use fewer in `by`.",
        )
        self.size, self.labels = math.prod(self.shape), self.settings.labels([*self.terms.labels, "sd"])
        self.no_statistics = np.zeros((*self.shape, self.shape[1]))
        self.log_unit = math.log(self.child.scale.spread) + _LOG_ROOT_TWO_PI
        """What each case's log density loses to the normal's constant and to the data's units."""
        self.to_coefficients = self.child.scale.spread * self.terms.to_coefficients
        self.offset = np.eye(self.terms.size)[0] * self.child.scale.centre
        self.prior: NormalInverseGamma = self._prior()

    def _prior(self) -> NormalInverseGamma:
        """Vague coefficients add nothing to the sum of squares, though each uses up a case. So the scale
        counts the guess once more for each of them, and σ comes out as by least squares, not too small.
        """
        given = np.array(self.node.sd or [_SD_OF_A_CLASS * self.child.scale.spread]) / self.child.scale.spread
        if len(given) not in (1, self.settings.size):
            raise DirinetError(
                f"{self.name!r} has {self.settings.size} settings of `by`, but {len(given)} of `sd`."
            )
        guess, p = np.broadcast_to(given, self.settings.size), self.terms.size
        default, normals = Normal(np.zeros(p), _SLOPE_SD**2 * np.eye(p)), []
        named = self.by_coefficient(self.node.priors)
        if any(at % (p + 1) == p for at in named):
            raise DirinetError(
                f"Give the prior on the sd of {self.name!r} as Gaussian(sd=...), not in `priors`."
            )
        for setting in range(self.settings.size):
            own = {at % (p + 1): pair for at, pair in named.items() if at // (p + 1) == setting}
            pairs = [(pair[0] - self.offset[at], *pair[1:]) for at, pair in own.items()]
            normals.append(default.with_marginals(self.to_coefficients[list(own)], pairs, self.name))
        means, covariances = map(np.array, zip(*normals, strict=True))
        precision = guess[:, None, None] ** 2 * np.linalg.inv(covariances)
        return NormalInverseGamma(
            means, precision, np.full(len(guess), _PRIOR_CASES / 2), (_PRIOR_CASES + p) * guess**2 / 2
        )

    def prior_texts(self) -> list[str]:
        """With σ² ~ InverseGamma(a, b), cᵀβ is Student's t on 2a degrees of freedom, of scale √(b/a ·
        cᵀΛ⁻¹c)."""
        rows, texts = self.to_coefficients, []
        for mean, precision, a, b in zip(*self.prior, strict=True):
            scales = np.sqrt(b / a * np.diag(rows @ np.linalg.solve(precision, rows.T)))
            centres = np.round((rows @ mean + self.offset) / scales, 9) * scales
            texts += [
                f"Student t({2 * a:g} df, centre {c:z.4g}, scale {s:.4g})"
                for c, s in zip(centres, scales, strict=True)
            ]
            texts.append(f"sd² ~ InverseGamma(shape {a:g}, scale {b * self.child.scale.spread**2:.4g})")
        return texts

    def settled(self, statistics: Floats) -> Node:
        if self.node.sd is not None:
            return self.node
        _, squares, rank = least_squares(statistics)
        spare = np.maximum(statistics[:, 0, 0] - rank, 0)
        pooled = squares.sum() / spare.sum() if spare.sum() >= 2 else 1.0
        if statistics[:, 0, 0].sum() < 2:
            pooled = _SD_OF_A_CLASS**2
        # Each setting's own estimate, but never far below the pooled one on the word of a few cases.
        variances = np.maximum((squares + pooled / (1 + spare)) / (spare + 1 / (1 + spare)), _LEAST_SD**2)
        sds = np.sqrt(variances) * self.child.scale.spread
        return replace(self.node, sd=sds if np.ptp(sds) else sds[0])

    def design(self, values: FamilyValues) -> _Design:
        columns, y = self.terms.columns(values), self.child.standardised(values[-1])
        z = np.empty((len(columns) + 1, *np.broadcast_shapes(columns.shape[1:], y.shape)))
        z[:-1], z[-1] = columns, y
        return _Design(z, self.settings.of(values))

    def residual(self, parameters: Floats, design: _Design) -> Floats:
        return _combined_by_setting(design.z, self._lines(parameters), design.setting)

    def _lines(self, parameters: Floats) -> Floats:
        """(settings, terms + 1, draws) (−β, 1) / σ, whose product with z is the residual."""
        by_setting = parameters.reshape(*self.shape, -1)
        weights = np.concatenate([-by_setting[:, :-1], np.ones_like(by_setting[:, -1:])], axis=1)
        return weights * np.exp(-by_setting[:, -1:])

    def add_log_density(self, parameters: Floats, design: _Design, sums: Floats, places: Any) -> None:
        """A kernel takes the shape of a large mixture at one point: the same cases in every setting."""
        is_mixture = design.setting.shape == (len(sums), 1, 1) and design.z.shape[1] == sums.shape[2] == 1
        if not (
            is_mixture and isinstance(places, slice) and design.z.shape[2] == places.stop - places.start > 1
        ):
            return super().add_log_density(parameters, design, sums, places)
        settings, constants = design.setting.ravel(), parameters.reshape(self.shape)[:, -1] + self.log_unit
        lines, z = self._lines(parameters)[settings, :, 0], design.z.reshape(len(design.z), -1)
        return add_normal_logs(z, lines, constants[settings], sums.reshape(len(sums), -1), places.start)

    def log_density(self, parameters: Floats, design: _Design) -> Floats:
        result = self.residual(parameters, design)
        result *= result
        result *= -0.5
        result -= at_settings(parameters.reshape(*self.shape, -1)[:, -1] + self.log_unit, design.setting)
        return result

    def statistics(self, design: _Design, weights: Floats) -> Floats:
        z = design.z[..., 0]
        if z.shape[2] != weights.shape[1]:
            z = np.broadcast_to(z, (*z.shape[:2], weights.shape[1]))
        arrays = (np.require(array, None, ["C", "W"]) for array in (z, design.setting[..., 0], weights))
        return weighted_products(*arrays, self.settings.size)

    def log_likelihood(self, parameters: Floats, statistics: Floats) -> tuple[float, Floats]:
        by_setting, n = parameters.reshape(self.shape), statistics[:, 0, 0]
        line, log_sd = np.column_stack([-by_setting[:, :-1], np.ones(len(n))]), by_setting[:, -1]
        products, weight = np.einsum("sij,sj->si", statistics, line), np.exp(-2 * log_sd)
        squares = (products * line).sum(axis=1) * weight
        gradient = np.column_stack([products[:, :-1] * weight[:, None], squares - n])
        return -float((n * (log_sd + self.log_unit) + squares / 2).sum()), gradient.ravel()

    def rescaled(self, statistics: Floats, axes: Sequence[Axis]) -> Floats:
        """The new z is linear in the old. The map starts from the old standard scale, to lose no digits."""

        def bound(scales: Sequence[Scale]) -> GaussianDistribution:
            own = [axis._replace(scale=scale) for axis, scale in zip(axes, scales, strict=True)]
            return Gaussian(self.node.by, self.node.terms).bind(self.name, own)

        relative = [
            Scale((new.scale.centre - centre) / spread, new.scale.spread / spread)
            for (*_, (centre, spread)), new in zip(self.axes, axes, strict=True)
        ]
        old, new = (bound(scales).terms.to_coefficients for scales in ([Scale()] * len(axes), relative))
        change = np.zeros(statistics.shape[1:])
        change[:-1, :-1] = np.linalg.solve(old, new).T
        change[-1, [0, -1]] = np.array([-relative[-1].centre, 1]) / relative[-1].spread
        return change @ statistics @ change.T

    def is_linear_in(self, unknown: Bools) -> bool:
        return self.terms.is_linear_in(unknown)

    def moments(self, parameters: Floats, parents: FamilyValues) -> tuple[Floats, Floats]:
        by_setting, setting = parameters.reshape(*self.shape, -1), self.settings.of(parents)
        mean = _combined_by_setting(self.terms.columns(parents), by_setting[:, :-1], setting)
        centre, spread = self.child.scale
        return centre + spread * mean, spread * at_settings(np.exp(by_setting[:, -1]), setting)

    @staticmethod
    def cdf(mean: Floats, sd: Floats, at: Any) -> Floats:
        from scipy.special import ndtr

        return ndtr((at - mean) / sd)

    def simulate(self, parameters: Floats, parents: FamilyValues, uniforms: Floats) -> Any:
        from scipy.special import ndtri

        mean, sd = self.moments(parameters, parents)
        return mean + sd * ndtri(uniforms)

    def coefficients(self, parameters: Floats) -> Floats:
        by_setting = parameters.reshape(*self.shape, -1)
        slopes = self.to_coefficients @ by_setting[:, :-1] + self.offset[:, None]
        sds = self.child.scale.spread * np.exp(by_setting[:, -1:])
        return np.concatenate([slopes, sds], axis=1).reshape(self.size, -1)

    def parameters(self, coefficients: Floats) -> Floats:
        by_setting = coefficients.reshape(self.shape)
        beta = np.linalg.solve(self.to_coefficients, (by_setting[:, :-1] - self.offset).T).T
        return np.column_stack([beta, log(by_setting[:, -1].clip(0) / self.child.scale.spread)]).ravel()

    def relabelling(self, variable: str, order: Ints) -> Any:
        within = np.eye(self.shape[1])
        within[:-1, :-1] = self.terms.relabelling(variable, order)
        return np.kron(self.settings.relabelling(variable, order), within)

    def scattered(self, rng: np.random.Generator) -> Floats:
        start = np.zeros(self.shape)
        start[:, :-1] = rng.standard_normal(start[:, :-1].shape) * np.r_[1, np.full(self.terms.size - 1, 0.3)]
        start[:, -1] = rng.uniform(-1, 0)
        return start.ravel()

    def plain(self, statistics: Floats) -> Floats:
        """No slopes on numbers, and one variance, so that EM moves the classes as k-means would."""
        kept = np.flatnonzero(np.append(self.terms.without_numbers, True))
        beta, squares, _ = least_squares(statistics[:, kept[:, None], kept])
        start = np.zeros(self.shape)
        start[:, kept[:-1]] = beta
        start[:, -1] = math.log((squares.sum() + 1) / (statistics[:, 0, 0].sum() + 1)) / 2
        return start.ravel()

    def degenerate(self, parameters: Floats, statistics: Floats) -> str:
        _, squares, rank = least_squares(statistics)
        for setting in np.flatnonzero(statistics[:, 0, 0] > 0).tolist():
            n, where = statistics[setting, 0, 0], self._where(setting)
            if n < self.terms.size + 1 - 1e-6:
                return f"{where} has {counted(round(n, 1), 'case')} for {self.terms.size + 1} coefficients"
            if rank[setting] < self.terms.size:
                terms = self._collinear(statistics[setting])
                return f"in {where}, the cases cannot tell apart the terms {terms}"
            if squares[setting] < n * (1e-13 if abs(n - round(n)) < 1e-9 else _COLLAPSED):
                return f"the variance of {where} collapses to 0, on values that are tied or fitted exactly"
        return ""

    def notes(self, statistics: Floats) -> list[str]:
        rank, cases = least_squares(statistics)[2], statistics[:, 0, 0]
        return [
            f"In {self._where(setting)}, {counted(round(cases[setting], 1), 'case')} cannot tell apart the "
            f"terms {self._collinear(statistics[setting])}, so the prior decides between them. Leave one out."
            for setting in np.flatnonzero((rank < self.terms.size) & (cases >= 1)).tolist()[:1]
        ]

    def _where(self, setting: int) -> str:
        return repr(str(Label(self.name, self.labels[setting * self.shape[1]].given)))

    def _collinear(self, statistics: Floats) -> str:
        return listing(self.terms.involved(np.linalg.eigh(statistics[:-1, :-1])[1][:, 0]))


def least_squares(statistics: Floats) -> tuple[Floats, Floats, Ints]:
    """For each setting: the shortest β that fits best, the residual sum of squares, and the columns' rank."""
    values, vectors = np.linalg.eigh(statistics[:, :-1, :-1])
    kept = values > 1e-12 * values[:, -1:]
    along = np.einsum("sij,si->sj", vectors, statistics[:, :-1, -1])
    shares = np.divide(along, values, out=np.zeros(along.shape), where=kept)
    squares = np.maximum(statistics[:, -1, -1] - (along * shares).sum(axis=1), 0)
    return np.einsum("sij,sj->si", vectors, shares), squares, kept.sum(axis=1)


def _combined_by_setting(columns: Floats, coefficients: Floats, setting: Ints) -> Any:
    """Σ column · coefficient, where each setting has its own `coefficients` (settings, columns, draws)."""
    if len(coefficients) == 1:
        return combined(columns, coefficients[0])
    if setting.shape[1:] == (1, 1) and columns.shape[1] == columns.shape[3] == coefficients.shape[2] == 1:
        return (coefficients[setting[:, 0, 0], :, 0] @ columns[:, 0, :, 0])[..., None]  # a mixture's classes
    return sum(column * at_settings(coefficients[:, j], setting) for j, column in enumerate(columns))
