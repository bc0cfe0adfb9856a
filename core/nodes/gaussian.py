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
from dirinet.core.nodes.gaussian_prior import GaussianPrior, Hyperprior
from dirinet.core.nodes.gaussian_sums import add_normal_logs, weighted_products
from dirinet.core.nodes.normal import NormalChild, NormalResponse
from dirinet.core.nodes.predictor import Additive
from dirinet.core.nodes.terms import Terms, checked_normal, combined, terms_within
from dirinet.core.text import counted
from dirinet.core.validate import non_negative, positive

_SLOPE_SD = 2.5
"""The default prior's scale for a coefficient: standard deviations of the child for each of a parent."""
_PRIOR_CASES = 3.0
"""What the prior on σ is worth. With fewer, a coefficient with no data would have no variance."""
_OF_THE_VARIANCE = (0.2, 0.5)
"""The Gamma prior on the variance to expect. Its logarithm is nearly uniform up to the variable's own."""
_OF_THE_SLOPES = (2.0, 2.0)
"""That on the precision of the coefficients, where the variance to expect is stated."""
_COLLINEAR = 10
"""A term whose variance the others inflate by more than this gets a wider prior."""
_LEAST_SD = 1e-6
_COLLAPSED = 1e-5
"""A variance below this share of the variable's own has collapsed, if it rests on filled-in gaps."""


@dataclass(frozen=True, repr=False)
class _By:
    """A base of its own, so that `by` comes before `terms` among the arguments."""

    by: Any = ()


@dataclass(frozen=True, repr=False)
class _Normal(Additive, _By):
    """The options that `Gaussian` and `LogNormal` share."""

    sd: Any = field(default=None, kw_only=True)
    resolution: Any = field(default=None, kw_only=True)
    widths: Any = field(default_factory=dict, kw_only=True)
    conjugate: bool = field(default=False, kw_only=True)

    statement = "dirinet.models.gaussian"
    closed_forms = "dirinet.analytic.gaussian"
    is_numeric = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "by", "all" if self.by == "all" else checked_names(self.by, "by"))
        super().__post_init__()
        if self.sd is not None:
            object.__setattr__(
                self, "sd", tuple(positive(sd, "Gaussian's sd") for sd in np.ravel(self.sd).tolist())
            )
        if self.resolution is not None:
            object.__setattr__(
                self, "resolution", non_negative(self.resolution, "Gaussian's resolution").item(0)
            )
        widths = checked_priors(self.widths, '{"age": 10}').items()
        object.__setattr__(self, "widths", {term: positive(own[0], "A width") for term, own in widths})
        if self.conjugate and self.sd is None:
            raise DirinetError(
                "Gaussian(conjugate=True) needs a guess at the residual standard deviation, `sd`."
            )

    def bind(self, name: str, axes: Sequence[Axis]) -> Distribution:
        if not self.has_blocks([axis.name for axis in axes]):
            return GaussianDistribution(self, name, axes)
        if self.by or self.sd:
            raise DirinetError(
                f"{name!r} has smooth curves or groups, so it takes neither `by` nor `sd`. Use interactions "
                'such as "a:b" in `terms`, or give this node `groups=[]` and powers in place of its curves.'
            )
        return NormalResponse(self, name, axes)

    @property
    def unsettled(self) -> Node:
        return replace(
            self,
            sd=None if self.conjugate else self.sd,
            resolution=None,
            widths={},
            conjugate=False,
            knots={},
            scales={},
        )

    def for_parents(self, parents: Sequence[str]) -> Node:
        by = self.by if self.by == "all" else [name for name in self.by if name in parents]
        return type(self)(by, terms_within(self.terms, parents))


class Gaussian(_Normal):
    """A normal distribution, with a mean that adds up the parents' effects, and one variance.

    Parameters
    ----------
    by
        Categorical parents, or "all" of them. Each of their settings has its own intercept, slopes and
        variance.
    terms, priors, groups
        As for `Additive`.
    sd
        A guess at the residual standard deviation, worth three cases: one number, or one for each setting of
        `by`. By default it is learned.
    resolution
        The step to which the values are rounded. No sd is expected below that of the rounding, so that tied
        values cannot make a class of their own. By default the first fit finds it.
    widths
        By term, how many times wider than usual its default prior is. The first fit widens those of numbers
        that the other terms nearly decide, since their slopes can be that much larger.
    conjugate
        The textbook's normal-inverse-gamma prior. It needs `sd`, and scales `priors` by the true sd over
        that.
    """

    tag = "gaussian"
    meaning = "Normal, around a mean that adds up these terms, with the residual standard deviation sd."


class LogNormal(_Normal):
    """A positive number whose logarithm is `Gaussian`, with options and coefficients for the logarithm."""

    tag = "log_normal"
    meaning = (
        "Its logarithm is normal, around a mean that adds up these terms, with the standard deviation sd."
    )
    in_logs = True
    values_needed = "a number above 0"

    def allows(self, numbers: Floats) -> Bools:
        return np.isfinite(numbers) & (numbers > 0)


class _Design(NamedTuple):
    z: Floats
    """(terms + 1, settings, cases, draws) the columns, then the child."""
    setting: Ints


class GaussianDistribution(NormalChild):
    node: _Normal
    terms: Terms

    def __init__(self, node: _Normal, name: str, axes: Sequence[Axis]) -> None:
        super().__init__(node, name, axes)
        by = [at for at, axis in enumerate(self.parents) if axis.states]
        if node.by != "all":
            names = [axes[at].name for at in by]
            what = f"a categorical parent of {name!r}, as `by` needs"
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
        self.labels = self.settings.labels([*self.terms.labels, "sd"])
        self.no_statistics = np.zeros((*self.shape, self.shape[1]))
        self.to_coefficients = self.outcome.scale.spread * self.terms.to_coefficients
        self.offset = np.eye(self.terms.size)[0] * self.outcome.scale.centre
        self.prior: GaussianPrior = self._prior()

    @property
    def is_conjugate(self) -> bool:
        return self.node.conjugate or not self.node.priors

    def is_linear_in(self, unknown: Bools) -> bool:
        return not (self.node.in_logs and unknown[-1]) and self.terms.is_linear_in(unknown)

    def _prior(self) -> GaussianPrior:
        n_settings = self.settings.size
        p = self.terms.size
        spread = self.outcome.scale.spread
        a = _PRIOR_CASES / 2
        mean, stated = np.zeros((2, n_settings, p))
        widths = np.array([self.node.widths.get(term, 1.0) for term in self.terms.labels])
        basis = np.tile(_SLOPE_SD * np.eye(p), (n_settings, 1, 1))
        for setting, named in self._stated_by_setting().items():
            # Each stated coefficient is one δ, and the other δ span what leaves those alone.
            rows = self.to_coefficients[list(named)] * widths
            centres, sds = np.transpose(list(named.values()))
            lengths = np.linalg.norm(rows, axis=1)
            moving = np.linalg.pinv(rows / lengths[:, None])
            basis[setting] = np.hstack([moving, _SLOPE_SD * np.linalg.svd(moving)[0][:, len(named) :]])
            mean[setting] = moving @ ((centres - self.offset[list(named)]) / lengths)
            stated[setting, : len(named)] = sds / lengths
        mean *= widths
        basis *= widths[:, None]
        if self.node.sd is None:
            least = max((self.node.resolution or 0) ** 2 / 12 / spread**2, _LEAST_SD**2)
            is_shared = any(axis.is_hidden for axis in self.settings.axes)
            hyperprior = Hyperprior(*_OF_THE_VARIANCE, least, is_shared)
            return GaussianPrior(mean, basis, stated, a, np.zeros(n_settings), a, hyperprior)
        guess = self._guesses() / spread
        if self.node.conjugate:  # each vague coefficient uses up a case, so the guess counts once more for it
            basis *= np.where(stated > 0, stated, 1)[:, None] / guess[:, None, None]
            return GaussianPrior(mean, basis, 0 * stated, a, (a + p / 2) * guess**2)
        basis /= np.where(stated > 0, 1, guess[:, None])[:, None]
        return GaussianPrior(
            mean, basis, stated, a, a * guess**2, 0.0, Hyperprior(*_OF_THE_SLOPES, _LEAST_SD**2)
        )

    def _stated_by_setting(self) -> dict[int, dict[int, tuple[float, ...]]]:
        found: dict[int, dict[int, tuple[float, ...]]] = {}
        for at, pair in self.by_coefficient(self.node.priors).items():
            setting, term = divmod(at, self.shape[1])
            if term == self.terms.size:
                raise DirinetError(
                    f"Give the prior on the sd of {self.name!r} as Gaussian(sd=...), not in `priors`."
                )
            found.setdefault(setting, {})[term] = checked_normal(pair, self.name)
        return found

    def _guesses(self) -> Floats:
        given = self.node.sd
        if len(given) not in (1, self.settings.size):
            raise DirinetError(
                f"{self.name!r} has {self.settings.size} settings of `by`, but {len(given)} of `sd`."
            )
        for axis in self.settings.axes if len(set(given)) > 1 else ():
            axis.states.require_order(axis.name, f"The list of `sd` of {self.name!r}")
        return np.resize(given, self.settings.size)

    def prior_texts(self) -> list[str]:
        """δ is Student's t on 2a degrees of freedom: exactly so, unless `sd` is stated and t is learned."""
        prior = self.prior
        unit = self.outcome.scale.spread
        texts = []
        for setting, b in enumerate(prior.b):
            loadings = self.to_coefficients @ prior.basis[setting]
            free = prior.is_free[setting] * math.sqrt((b / prior.usual_t + prior.c) / prior.a)
            scales = np.hypot.reduce(loadings * (free + prior.stated[setting]), axis=1)
            centres = self.to_coefficients @ prior.mean[setting] + self.offset
            named = self._stated_by_setting().get(setting, {}) if prior.stated.any() else {}
            for term, (centre, scale) in enumerate(zip(centres, scales, strict=True)):
                centre = centre if abs(centre) > 1e-9 * scale else 0
                student = f"Student t({2 * prior.a:g} df, centre {centre:.4g}, scale {scale:.4g})"
                is_rough = named or (b and prior.hyperprior)
                normal = "Normal(mean {:.4g}, sd {:.4g})"
                texts.append(
                    normal.format(*named[term]) if term in named else "about " * bool(is_rough) + student
                )
            learned = f"learned, up to about {prior.c * unit**2:.4g}"
            texts.append(
                f"sd² ~ InverseGamma(shape {prior.a:g}, scale {f'{b * unit**2:.4g}' if b else learned})"
            )
        return texts

    def settled(self, statistics: Floats, numbers: Sequence[Floats]) -> Node:
        if self.node.resolution is not None or self.node.conjugate:
            return self.node
        columns = statistics[:, :-1, :-1].sum(axis=0)
        inflations = columns[0, 0] * np.diag(np.linalg.pinv(columns, 1e-12, hermitian=True))
        widths = {
            term: float(round(math.sqrt(inflation)))
            for term, inflation, is_plain in zip(
                self.terms.labels, inflations, self.terms.without_numbers, strict=True
            )
            if inflation > _COLLINEAR and not is_plain
        }
        resolution = 0.0 if self.node.sd or self.node.in_logs else _resolution(numbers[-1])
        return replace(self.node, resolution=resolution, widths=widths | self.node.widths)

    def design(self, values: FamilyValues) -> _Design:
        columns = self.terms.columns(values)
        y = self.standardised(values[-1])
        z = np.empty((len(columns) + 1, *np.broadcast_shapes(columns.shape[1:], y.shape)))
        z[:-1] = columns
        z[-1] = y
        return _Design(z, self.settings.of(values))

    def residual(self, parameters: Floats, design: _Design) -> Floats:
        """The child's distance from its mean, in standard deviations."""
        return _combined_by_setting(design.z, self._lines(parameters), design.setting)

    def _lines(self, parameters: Floats) -> Floats:
        """(settings, terms + 1, draws) (−β, 1) / σ, whose product with z is the residual."""
        by_setting = parameters.reshape(*self.shape, -1)
        weights = np.concatenate([-by_setting[:, :-1], np.ones_like(by_setting[:, -1:])], axis=1)
        return weights * np.exp(-by_setting[:, -1:])

    def add_log_density(self, parameters: Floats, design: _Design, sums: Floats, places: Any) -> None:
        """A kernel takes the shape of a large mixture at one point: the same cases in every setting."""
        is_mixture = (
            not self.node.in_logs
            and design.setting.shape == (len(sums), 1, 1)
            and design.z.shape[1] == sums.shape[2] == 1
        )
        if not (
            is_mixture and isinstance(places, slice) and design.z.shape[2] == places.stop - places.start > 1
        ):
            return super().add_log_density(parameters, design, sums, places)
        settings = design.setting.ravel()
        constants = parameters.reshape(self.shape)[:, -1] + self.log_unit
        lines = self._lines(parameters)[settings, :, 0]
        z = design.z.reshape(len(design.z), -1)
        return add_normal_logs(z, lines, constants[settings], sums.reshape(len(sums), -1), places.start)

    def log_density(self, parameters: Floats, design: _Design) -> Floats:
        result = self.residual(parameters, design)
        result *= result
        result *= -0.5
        result -= at_settings(parameters.reshape(*self.shape, -1)[:, -1] + self.log_unit, design.setting)
        return result - self.log_jacobian(1, design.z[-1]) if self.node.in_logs else result

    def statistics(self, design: _Design, weights: Floats) -> Floats:
        z = design.z[..., 0]
        if z.shape[2] != weights.shape[1]:
            z = np.broadcast_to(z, (*z.shape[:2], weights.shape[1]))
        arrays = (np.require(array, None, ["C", "W"]) for array in (z, design.setting[..., 0], weights))
        return weighted_products(*arrays, self.settings.size)

    def log_likelihood(self, parameters: Floats, statistics: Floats) -> tuple[float, Floats]:
        by_setting = parameters.reshape(self.shape)
        n = statistics[:, 0, 0]
        line = np.column_stack([-by_setting[:, :-1], np.ones(len(n))])
        log_sd = by_setting[:, -1]
        products = np.einsum("sij,sj->si", statistics, line)
        weight = np.exp(-2 * log_sd)
        squares = (products * line).sum(axis=1) * weight
        gradient = np.column_stack([products[:, :-1] * weight[:, None], squares - n])
        lost = n * (log_sd + self.log_unit) + self.log_jacobian(n, statistics[:, 0, -1])
        return -float((lost + squares / 2).sum()), gradient.ravel()

    def rescaled(self, statistics: Floats, axes: Sequence[Axis]) -> Floats:
        """The new z is linear in the old. The map starts from the old standard scale, to lose no digits."""
        if self.node.in_logs or self.terms.logged:
            raise DirinetError(
                f"These posteriors cannot be merged: {self.name!r} takes logarithms, on other scales in "
                "each. Fit them all with the `.model` of the first."
            )

        def bound(scales: Sequence[Scale]) -> GaussianDistribution:
            own = [axis._replace(scale=scale) for axis, scale in zip(axes, scales, strict=True)]
            return GaussianDistribution(Gaussian(self.node.by, self.node.terms), self.name, own)

        relative = [
            Scale((new.scale.centre - centre) / spread, new.scale.spread / spread)
            for (centre, spread), new in zip((axis.scale for axis in self.axes), axes, strict=True)
        ]
        old, new = (bound(scales).terms.to_coefficients for scales in ([Scale()] * len(axes), relative))
        change = np.zeros(statistics.shape[1:])
        change[:-1, :-1] = np.linalg.solve(old, new).T
        change[-1, [0, -1]] = np.array([-relative[-1].centre, 1]) / relative[-1].spread
        return change @ statistics @ change.T

    def standard_moments(self, parameters: Floats, parents: FamilyValues) -> tuple[Floats, Floats]:
        by_setting = parameters.reshape(*self.shape, -1)
        setting = self.settings.of(parents)
        mean = _combined_by_setting(self.terms.columns(parents), by_setting[:, :-1], setting)
        return mean, at_settings(np.exp(by_setting[:, -1]), setting)

    def coefficients(self, parameters: Floats) -> Floats:
        by_setting = parameters.reshape(*self.shape, -1)
        slopes = self.to_coefficients @ by_setting[:, :-1] + self.offset[:, None]
        sds = self.outcome.scale.spread * np.exp(by_setting[:, -1:])
        return np.concatenate([slopes, sds], axis=1).reshape(self.size, -1)

    def parameters(self, coefficients: Floats) -> Floats:
        by_setting = coefficients.reshape(self.shape)
        beta = np.linalg.solve(self.to_coefficients, (by_setting[:, :-1] - self.offset).T).T
        return np.column_stack([beta, log(by_setting[:, -1].clip(0) / self.outcome.scale.spread)]).ravel()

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
            n = statistics[setting, 0, 0]
            where = self._where(setting)
            if n < self.terms.size + 1 - 1e-6:
                return f"{where} has {counted(round(n, 1), 'case')} for {self.terms.size + 1} coefficients"
            if rank[setting] < self.terms.size:
                terms = self._collinear(statistics[setting])
                return f"in {where}, the cases cannot tell apart the terms {terms}"
            if squares[setting] < n * (1e-13 if abs(n - round(n)) < 1e-9 else _COLLAPSED):
                return f"the variance of {where} collapses to 0, on values that are tied or fitted exactly"
        return ""

    def notes(self, statistics: Floats) -> list[str]:
        rank = least_squares(statistics)[2]
        cases = statistics[:, 0, 0]
        return [
            f"In {self._where(setting)}, {counted(round(cases[setting], 1), 'case')} cannot tell apart the "
            f"terms {self._collinear(statistics[setting])}, so the prior decides between them. Leave one out."
            for setting in np.flatnonzero((rank < self.terms.size) & (cases >= 1)).tolist()[:1]
        ]

    def _where(self, setting: int) -> str:
        return repr(str(Label(self.name, self.labels[setting * self.shape[1]].given)))

    def _collinear(self, statistics: Floats) -> str:
        return listing(self.terms.involved(np.linalg.eigh(statistics[:-1, :-1])[1][:, 0]))


def _resolution(numbers: Floats) -> float:
    """The least difference between two numbers, if all the others are multiples of it; and else 0."""
    steps = np.diff(np.unique(numbers))
    if len(steps) < 2 or np.abs((steps / steps.min() + 0.5) % 1 - 0.5).max() > 1e-3:
        return 0.0
    return float(f"{steps.min():.9g}")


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
