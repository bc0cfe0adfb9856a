"""A distribution that is a `Predictor` and a response. A kind gives the response, and this does the rest.

The parameters are laid out as `RegressionPrior` has them. The coefficients are (lines, terms).
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, log, ones_matrix
from dirinet.core.errors import DirinetError
from dirinet.core.held import adds_over_blocks
from dirinet.core.limits import enforce
from dirinet.core.nodes.base import Axis, Label, Node, Statistics
from dirinet.core.nodes.predictor import Additive, Block, Predictor
from dirinet.core.nodes.regression import KeptCases
from dirinet.core.nodes.regression_prior import FREEDOM_OF_POSITIVES, Normal, RegressionPrior, correlation
from dirinet.core.nodes.terms import Terms, combined
from dirinet.core.quadrature import trapezoid_rule, usual_rule

INTERCEPT_SD, SLOPE_SCALE = 5.0, 2.0
"""Of the default prior, on the predictor's scale: at the parents' centres; and for one spread or state."""
_FEW_SLOPES = 10
"""More get a narrower prior, or together they would expect the states to be separated, and be inflated."""
_STEP = 1e-5


class Known(NamedTuple):
    """In place of `columns`, where η has been worked out already."""

    eta: Floats
    columns: Floats


class Predicted(KeptCases):
    node: Additive
    terms: Terms
    has_sums = False
    givens: Sequence[tuple[tuple[str, str], ...]] = ((),)
    """What each line is for."""
    first = 0
    """1 for a response that has no intercept."""
    own: Sequence[str] = ()
    """The labels of the response's own parameters."""
    alpha: Floats | None = None
    """Their prior if they are shares. Otherwise they are logs of positive numbers."""
    unit = 1.0
    origin = 0.0
    """In the data's units, η is origin + unit · the predictor."""
    expected = 0.0
    """The prior's centre for the intercept."""

    def __init__(self, node: Additive, name: str, axes: Sequence[Axis], exposure: str | None = None) -> None:
        super().__init__(node, name, axes)
        self.predictor = predictor = Predictor(node, name, axes, exposure)
        self.terms = predictor.terms
        self.group_terms = list(predictor.slopes)
        self.told = slice(self.terms.size)
        self.rows = slice(self.first, self.terms.size)
        self.shape = (len(self.givens), self.terms.size - self.first)
        self.n_linear = self.shape[0] * self.shape[1]
        enforce("memory_bytes", 64 * self.n_linear**2, f"The node {name!r}", "Give it fewer states or terms.")
        self.labels = [Label(term, given) for given in self.givens for term in self.terms.labels[self.rows]]
        self.labels += [*map(Label, self.own), *(Label(f"sd({block.label})") for block in predictor.blocks)]
        for block in predictor.blocks:
            names = [f"{block.label}[{i + 1}]" for i in range(block.n_columns)]
            names = [
                f"{n}={group}" if group else n
                for n in (names if names[1:] else [block.label])
                for group in block.groups
            ]
            self.labels += [Label(term, given) for given in self.givens for term in names]
        self.to_coefficients = self.unit * np.kron(
            np.eye(self.shape[0]), self.terms.to_coefficients[self.rows, self.rows]
        )
        self.is_intercept = np.tile(np.arange(self.terms.size)[self.rows] == 0, self.shape[0])
        self.prior = self._prior()
        self.own_places = slice(self.n_linear, self.prior.scales.start)

    def _prior(self) -> RegressionPrior:
        named = self.by_coefficient(self.node.priors)
        if (last := max(named, default=-1)) >= self.n_linear:
            raise DirinetError(
                f"`priors` of {self.name!r} is for slopes, and cannot set {str(self.labels[last])!r}."
            )
        fixed = getattr(self.node, "slope_sd", None) or (2.5 if named else None)
        n_slopes = self.terms.size - 1
        scale = SLOPE_SCALE * np.sqrt(_FEW_SLOPES / np.clip(n_slopes, _FEW_SLOPES, 2 * _FEW_SLOPES))
        sds = np.r_[INTERCEPT_SD, np.full(n_slopes, fixed or scale)][self.rows]
        default = Normal(
            self.expected * self.is_intercept, np.kron(correlation(self.shape[0]), np.diag(sds**2))
        )
        pairs = [(pair[0] - self.origin * self.is_intercept[at], *pair[1:]) for at, pair in named.items()]
        return RegressionPrior(
            default.with_marginals(self.to_coefficients[list(named)], pairs, self.name),
            self.alpha,
            learned=None if fixed else ~self.is_intercept,
            n_own=len(self.own) if self.alpha is None else 0,
            widths=[block.n_columns * len(block.groups) for block in self.predictor.blocks],
            lines=self.shape[0],
        )

    @abstractmethod
    def slopes(self, eta: Floats, own: Floats, cases: Any) -> tuple[Floats, Floats, Any]:
        """The response. For η (chains, lines, cases) and its own parameters (chains, n): the weighted
        log-likelihood (chains,), and its gradients in each. It may overwrite η."""

    def settled(self, statistics: Statistics, numbers: Sequence[Floats]) -> Node:
        return self.predictor.settled(self.node, numbers)

    # Many cases at many draws

    def columns(self, values: Any) -> Floats:
        return self.predictor.columns(values)

    def eta(self, parameters: Floats, columns: Floats) -> Floats:
        """(lines, settings, cases, draws) without the effects of new groups."""
        if isinstance(columns, Known):
            return columns.eta
        draws = parameters.shape[1]
        found = np.zeros((self.shape[0], *columns.shape[1:-1], max(draws, columns.shape[-1])))
        for line, own in zip(found, parameters[: self.n_linear].reshape(*self.shape, draws), strict=True):
            line += combined(columns[self.rows], own)
        for block, effects in self._effects(parameters.T):
            for line, own in zip(found, np.moveaxis(effects, 0, -1), strict=True):
                if block.grouping:
                    at = self.predictor.codes(block, columns)
                    line += (columns[block.rows] * own[:, at, np.arange(draws)]).sum(axis=0)
                else:
                    line += combined(columns[block.rows], own[:, 0])
        return found if self.predictor.exposure is None else found + columns[self.predictor.offset_row]

    def is_additive_in(self, unknown: Bools) -> bool:
        """Whether η is linear in these members of its family, and no group has a slope in them."""
        predictor = self.predictor
        bent = [*predictor.curves, predictor.exposure, *(at for at, _ in predictor.slopes.values())]
        return self.terms.is_linear_in(unknown) and not any(unknown[at] for at in bent if at is not None)

    def new_variance(self, parameters: Floats, columns: Floats) -> Any:
        """(settings, cases, draws) what new groups add to each line of η."""
        variances = np.exp(2 * parameters[self.prior.scales])
        blocks = self.predictor.blocks
        columns = columns.columns if isinstance(columns, Known) else columns
        return sum(variances[at] * (columns[blocks[at].rows] ** 2).sum(axis=0) for at in self.predictor.new)

    def averaged(
        self, of_eta: Callable[[Floats], Floats], parameters: Floats, columns: Floats, information: Any = 1.0
    ) -> Floats:
        """log E exp(`of_eta`(η)) over new groups. A case has at most this `information` about η."""
        eta = self.eta(parameters, columns)
        if not (self.predictor.new and len(eta)):
            return of_eta(eta)
        sd = np.sqrt(self.new_variance(parameters, columns))
        if not sd.any():
            return of_eta(eta)
        sharpness = float(np.nanmax(sd * np.sqrt(information), initial=0))
        points, log_weights = usual_rule(len(eta)) if len(eta) > 1 else trapezoid_rule(sharpness)
        points = np.linalg.cholesky(correlation(len(eta))) @ points
        terms = (
            of_eta(eta + sd * z[:, None, None, None]) + w for z, w in zip(points.T, log_weights, strict=True)
        )
        return reduce(np.logaddexp, terms)

    # The likelihood at a few points

    def log_likelihood(self, parameters: Floats, statistics: Statistics) -> tuple[float, Floats]:
        values, gradients = self.log_likelihoods(parameters[None], statistics)
        return float(values[0]), gradients[0]

    def log_heights(self, points: Floats, statistics: Statistics) -> tuple[Floats, Floats]:
        values, gradients = self.log_likelihoods(points, statistics)
        before, slopes = self.prior.log_densities(points)
        return values + before, gradients + slopes

    def _effects(self, points: np.ndarray) -> Iterator[tuple[Block, np.ndarray]]:
        """Each block that has any, with a view (chains, lines, columns, groups)."""
        for block, places in zip(self.predictor.blocks, self.prior.blocks, strict=True):
            if block.groups:
                yield (
                    block,
                    points[:, places].reshape(len(points), self.shape[0], block.n_columns, len(block.groups)),
                )

    def _of_cases(self, points: Floats, columns: Floats) -> Floats:
        """η (chains, lines, cases). This is the quick twin of `eta`."""
        linear = points[:, : self.n_linear].reshape(len(points) * self.shape[0], self.shape[1])
        eta = (linear @ columns[self.rows]).reshape(len(points), self.shape[0], columns.shape[1])
        for block, effects in self._effects(points):
            if not block.grouping:
                eta += effects[..., 0] @ columns[block.rows]
            elif block.rows.start:
                eta += (effects.take(self.predictor.codes(block, columns), axis=3) * columns[block.rows]).sum(
                    axis=2
                )
            else:
                eta += effects[:, :, 0].take(self.predictor.codes(block, columns), axis=2)
        if self.predictor.exposure is not None:
            eta += columns[self.predictor.offset_row]
        return eta

    @adds_over_blocks
    def log_likelihoods(self, points: Floats, statistics: Statistics) -> tuple[Floats, Floats]:
        """With their gradients."""
        if self.predictor.new:
            raise DirinetError(
                f"This needs the likelihood of {self.name!r}, and so each case's group. Fit a model with "
                "`groups=`, and keep the posterior's file of cases beside it."
            )
        values = np.zeros(len(points))
        gradients = np.zeros(points.shape)
        for cases in statistics:
            columns = cases.columns
            value, slopes, of_own = self.slopes(
                self._of_cases(points, columns), points[:, self.own_places], cases
            )
            values += value
            flat = slopes.reshape(len(points) * self.shape[0], columns.shape[1])
            gradients[:, : self.n_linear] += (flat @ columns[self.rows].T).reshape(len(points), -1)
            gradients[:, self.own_places] += of_own
            for block, gradient in self._effects(gradients):
                if block.grouping:
                    codes = self.predictor.codes(block, columns)
                    each = (
                        (flat[:, None] * columns[block.rows]).reshape(-1, len(codes))
                        if block.rows.start
                        else flat
                    )
                    places = codes + len(block.groups) * np.arange(len(each))[:, None]
                    gradient += np.bincount(places.ravel(), each.ravel(), gradient.size).reshape(
                        gradient.shape
                    )
                else:
                    gradient[..., 0] += slopes @ columns[block.rows].T
        return values, gradients

    def information(self, eta: Floats, own: Floats, cases: Any) -> tuple[Floats, Floats, Floats]:
        """Minus the derivatives of `slopes` at one point: (lines, lines, cases), (own, lines, cases) and
        (own, own). These are by differences, for a response with one line."""
        steps = _STEP * np.kron([[-1], [1]], np.eye(1 + own.shape[1]))
        _, slopes, of_own = self.slopes(eta + steps[:, :1, None], own + steps[:, 1:], cases)
        bends = np.subtract(*np.split(slopes, 2)) / (2 * _STEP)
        of_own = np.subtract(*np.split(of_own + 0 * steps[:, 1:], 2)) / (2 * _STEP)
        return bends[:1].clip(0), bends[1:], of_own[1:]

    @adds_over_blocks
    def curvature(self, parameters: Floats, statistics: Statistics) -> Any:
        """It is sparse where there are groups."""
        from scipy.sparse import block_array, csr_array

        lines = range(self.shape[0])
        is_sparse = bool(self.predictor.coded)
        total: Any = (csr_array if is_sparse else np.zeros)((len(self._order),) * 2)
        for cases in statistics if lines else ():
            point = parameters[None]
            bends, across, of_own = self.information(
                self._of_cases(point, cases.columns), point[:, self.own_places], cases
            )
            design = self._design(cases.columns)
            mixed = [design @ across[:, i].T for i in lines]
            parts = [[*((design * bends[i, j]) @ design.T for j in lines), mixed[i]] for i in lines]
            parts.append([*(own.T for own in mixed), (of_own + of_own.T) / 2])
            total = total + (
                block_array([list(map(csr_array, row)) for row in parts]) if is_sparse else np.block(parts)
            )
        placing: Any = ones_matrix(self._order, np.arange(len(self._order)), (self.size, len(self._order)))
        return placing @ total @ placing.T if self.prior.blocks else total

    def _design(self, columns: Floats) -> Any:
        """(parameters of one line, cases)"""
        from scipy.sparse import csr_array, vstack

        parts: list[Any] = [columns[self.rows]]
        n = columns.shape[1]
        for block in self.predictor.blocks:
            if block.grouping:
                places = (self.predictor.codes(block, columns), np.arange(n))
                parts += [csr_array((own, places), (len(block.groups), n)) for own in columns[block.rows]]
            else:
                parts.append(columns[block.rows])
        if self.predictor.coded:
            return vstack(list(map(csr_array, parts)), "csr")
        return np.vstack(parts) if len(parts) > 1 else parts[0]

    @cached_property
    def _order(self) -> Ints:
        """The places of `_design`'s rows, line after line, and then of the response's own parameters."""
        parts = [
            np.r_[places].reshape(self.shape[0], -1) for places in (slice(self.n_linear), *self.prior.blocks)
        ]
        return np.append(np.hstack(parts), np.r_[self.own_places]).astype(int)

    @cached_property
    def level_places(self) -> dict[str, slice]:
        """By grouping, those of the slopes on its levels. They are the last blocks."""
        levels = self.predictor.levels
        return dict(zip(levels, self.prior.blocks[len(self.prior.blocks) - len(levels) :], strict=True))

    @cached_property
    def largest_grouping(self) -> Ints:
        """(groups, effects of each) their places."""
        effects = list(self._effects(np.arange(self.size)[None]))
        largest = max(effects, key=lambda pair: len(pair[0].groups) * bool(pair[0].grouping))[0]
        own = [
            places.reshape(-1, len(largest.groups))
            for block, places in effects
            if block.grouping == largest.grouping
        ]
        return np.vstack(own).T if largest.grouping else np.zeros((0, 1), int)

    def add_to_terms(self, parameters: Floats, shifts: Floats) -> None:
        """In place, for `shifts` (lines, terms, draws) that include an intercept's."""
        parameters[: self.n_linear] += shifts[:, self.rows].reshape(self.n_linear, -1)

    # Coefficients

    def own_coefficients(self, own: Floats, parameters: Floats) -> Floats:
        return own

    def own_parameters(self, own: Floats, linear: Floats) -> Floats:
        """The inverse of that, given the linear parameters."""
        return own

    @cached_property
    def units(self) -> Floats:
        """Of the scales, and then of the effects."""
        units = self.unit / np.array([block.unit for block in self.predictor.blocks])
        return np.append(units, units.repeat(self.prior.sizes))

    def coefficients(self, parameters: Floats) -> Floats:
        scales = self.prior.scales
        linear = self.to_coefficients @ parameters[: self.n_linear] + self.origin * self.is_intercept[:, None]
        rest = self.units[:, None] * np.vstack([np.exp(parameters[scales]), parameters[scales.stop :]])
        return np.vstack([linear, self.own_coefficients(parameters[self.own_places], parameters), rest])

    def parameters(self, coefficients: Floats) -> Floats:
        linear = np.linalg.solve(
            self.to_coefficients, coefficients[: self.n_linear] - self.origin * self.is_intercept
        )
        scales, effects = np.split(
            coefficients[self.prior.scales.start :] / self.units, [len(self.prior.blocks)]
        )
        own = self.own_parameters(coefficients[self.own_places], linear)
        return np.concatenate([linear, own, log(scales.clip(0)), effects])

    def prior_texts(self) -> list[str]:
        texts = super().prior_texts()[: self.n_linear] + self.own_texts()
        texts += [half_student(unit) for unit in self.units[: len(self.prior.blocks)]]
        for block, size in zip(self.predictor.blocks, self.prior.sizes, strict=True):
            texts += [f"Normal(mean 0, sd({block.label}))"] * size
        return texts

    def own_texts(self) -> list[str]:
        return []

    def relabelled_lines(self, order: Ints) -> Floats | None:
        """`relabelling` for the lines, where the variable is the child."""
        return None

    def relabelling(self, variable: str, order: Ints) -> Floats | None:
        lines = self.relabelled_lines(order) if self.child.variable == variable else np.eye(self.shape[0])
        if lines is None:
            return None
        matrix = np.eye(self.size)
        linear = slice(self.n_linear)
        matrix[linear, linear] = np.kron(lines, self.terms.relabelling(variable, order)[self.rows, self.rows])
        for places, size in zip(self.prior.blocks, self.prior.sizes, strict=True):
            matrix[places, places] = np.kron(lines, np.eye(size // len(lines)))
        return matrix

    def involved(self, direction: Floats) -> list[str]:
        by_line = direction[: self.n_linear].reshape(self.shape)
        if np.abs(by_line).max(initial=0) < 0.01 * np.abs(direction).max():
            return super().involved(direction)
        return self.terms.involved(np.append([0] * self.first, by_line[np.abs(by_line).sum(axis=1).argmax()]))

    def scattered(self, rng: np.random.Generator) -> Floats:
        start = super().scattered(rng)
        start[self.prior.scales.stop :] /= 10
        return start


def half_student(scale: float) -> str:
    return f"half Student t({FREEDOM_OF_POSITIVES:g} df, scale {scale:.4g})"
