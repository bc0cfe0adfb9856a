"""Latent classes, on encoded cases: one number of classes, and a comparison of several."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from dirinet.core.arrays import Floats, Ints, chunks, log_sum_exp
from dirinet.core.data.cases import Cases
from dirinet.core.data.encoded import Encoded
from dirinet.core.display.profiles import Profile, ShareCurve
from dirinet.core.errors import DirinetError, listing
from dirinet.core.text import counted
from dirinet.core.validate import whole_number
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.reduction import reduce_cases
from dirinet.learning.approximations import cheeseman_stutz
from dirinet.learning.em import NoEstimate, Optimum, notices_about
from dirinet.learning.evidence import annealed
from dirinet.learning.exact import affordable_log_evidence
from dirinet.learning.identifiability import (
    degrees_of_freedom,
    identification_notes,
    identification_of,
)
from dirinet.learning.solve import CHEAP_TERMS
from dirinet.posterior.fitted import Evidence, Fitted
from dirinet.posterior.solution import Solution
from dirinet.posterior.symmetry import relabelled, symmetries
from dirinet.questions import prediction
from dirinet.questions.classes.covariates import along, mean_shares, only_covariates, own_part, shares_given
from dirinet.questions.classes.densities import class_log_joints, relative_entropy
from dirinet.questions.classes.goodness import saturated_log_likelihood
from dirinet.questions.classes.model import ClassModel, Settings, prepared, summarised
from dirinet.questions.classes.shapes import class_network, recoded, unused_name

STARTS = 50
"""The hardest optimum of the reference problems draws 1 start in 6, so all 50 miss it once in 10⁴ fits."""

_DRAWS_FOR_MEMBERSHIP = 1000


class Classes(ClassModel):
    """A mixture of `n_classes` classes. The columns of `items` are its items, apart from the `covariates`."""

    lack_of_top = ""
    """Under "bayes", why the log-likelihood is taken at the mode, if it is."""

    def __init__(
        self, items: Encoded, n_classes: int, settings: Settings, covariates: Sequence[str] = ()
    ) -> None:
        name = unused_name("class", items.network.variables)
        self.covariates = tuple(covariates)
        if len(covariates) == len(items.network.variables):
            raise DirinetError("Every column is a covariate, so there are no items to find classes in.")
        network = class_network(
            items.network,
            name,
            whole_number(n_classes, "n_classes"),
            hidden=True,
            covariance=settings.covariance,
            covariates=covariates,
        )
        self.cases = Cases(
            (cases := recoded(items.cases, items.network, network)).codes,
            cases.weights,
            numbers=cases.numbers,
        )
        named = replace(self.cases, describe=items.cases.describe)
        made = prepared(network, reduce_cases(network, named), settings.prior, items.summary, named)
        super().__init__(made._replace(cases=self.cases), settings)
        self.items, self.identification = items, identification_of(self.problem)
        if settings.method == "ml":
            self.identification = self.identification.without_priors
        self.doubts = self._doubts()
        """Why the data cannot identify this many classes."""

    def _doubts(self) -> tuple[str, ...]:
        n_classes = len(self.classes)
        patterns = len(self.problem.data.pieces)
        doubts = () if self.identification.is_by_priors else identification_notes(self.identification)
        if n_classes > max(patterns, 1):
            doubts += (
                f"There are {n_classes:,} classes but only {counted(patterns, 'distinct case')}, so the data "
                "cannot identify them all. Use fewer classes.",
            )
        return doubts

    @property
    def notes(self) -> tuple[str, ...]:
        found = self.identification
        notes = [*super().notes, *(identification_notes(found) if found.is_by_priors else ())]
        if aside := int(np.isneginf(self.optimum.objectives).sum()) if self.model.nodes else 0:
            notes.append(
                f"{aside} of {len(self.optimum.objectives)} starts were set aside, since a variance "
                "collapsed on tied values, a class had too few cases, or a coefficient ran off to infinity."
            )
        if gappy := [name for name in self.covariates if name in self.prepared.summary.gaps]:
            notes.append(
                f"Cases that lack the covariate {listing(gappy)} are kept. Its gaps are averaged over, "
                "taking it as independent of any other covariates, and as normal if it is a number."
            )
        return tuple(notes)

    @property
    def title(self) -> str:
        ending = "es" if len(self.classes) > 1 else ""
        return f"{len(self.classes)} latent class{ending}{self._covariance_text}"

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.doubts, *filter(None, [self.lack_of_top]), *super().warnings)

    def _notices_about(self, optimum: Optimum) -> list[str]:
        if self.is_bayesian:  # the optimum only gives the log-likelihood, and its rows are not shown
            optimum = optimum._replace(undetermined=np.zeros(0, bool))
        return notices_about(optimum, self.problem)

    # The fit

    def _maximum(self, method: str) -> Optimum:
        """A posterior exists even where the likelihood has no top. Its mode then stands in."""
        try:
            return super()._maximum(method)
        except NoEstimate as error:
            if not self.is_bayesian:
                raise
            self.lack_of_top = (
                f"The log-likelihood and BIC are at the MAP estimate. {str(error).split(' Use ')[0]}"
            )
            return super()._maximum("map")

    @cached_property
    def log_likelihood(self) -> float:
        """Given the covariates."""
        top = self.optimum.point
        if not self.covariates:
            return top.log_likelihood
        given = reduce_cases(self.model, only_covariates(self.model, self.cases))
        return top.log_likelihood - given.expected_counts(self.problem.layout.point_of(top.whole))[0]

    @property
    def likelihood_name(self) -> str:
        given = f" given {', '.join(self.covariates)}" if self.covariates else ""
        return f"Log-likelihood{given}" + (
            f" at the {'MAP' if self.lack_of_top else 'ML'} estimate" if self.is_bayesian else ""
        )

    @cached_property
    def _of_covariates(self) -> tuple[int, float]:
        return own_part(self.problem, self.cases) if self.covariates else (0, 0.0)

    @property
    def parameters(self) -> int:
        return self.problem.free_parameters - self._of_covariates[0]

    @property
    def bic(self) -> float:
        return -2 * self.log_likelihood + self.parameters * math.log(self.problem.data.n_cases)

    @property
    def aic(self) -> float:
        return -2 * self.log_likelihood + 2 * self.parameters

    @cached_property
    def saturated(self) -> float:
        """The log-likelihood of the items' full table. With numbers or covariates there is none."""
        return math.nan if self.model.nodes else saturated_log_likelihood(self.items)

    @property
    def g_squared(self) -> float:
        return float(np.maximum(2 * (self.saturated - self.log_likelihood), 0))  # below 0 only by rounding

    @property
    def df(self) -> float:
        return (
            math.nan
            if self.model.nodes
            else degrees_of_freedom(self.model, self.problem, self.identification)
        )

    @cached_property
    def membership(self) -> Floats:
        """(classes, cases) for the fitted cases: P(class | case, θ) at the estimate, or its posterior mean.

        A case of no weight that the estimate rules out gets NaN.
        """
        if not self.is_bayesian:
            joints = class_log_joints(self.model, self.theta, self.cases)
            with np.errstate(invalid="ignore"):
                return np.exp(joints - log_sum_exp(joints, axis=0))
        distinct, group = self.cases.distinct()
        found = prediction.gap_probabilities(
            self.model, self.fitted.solution, distinct, _DRAWS_FOR_MEMBERSHIP
        )
        return found.probabilities[found.variables == 0].reshape(len(distinct), -1)[group].T

    @property
    def entropy(self) -> float:
        counts = self.cases.frequencies > 0
        return relative_entropy(self.membership[:, counts], self.cases.frequencies[counts])

    def log_likelihoods(self, cases: Cases) -> Floats:
        """(cases,) log P(items | covariates) under the estimate, or averaged over the posterior."""
        given = self._log_marginals(only_covariates(self.model, cases)) if self.covariates else 0
        return self._log_marginals(cases) - given

    def _log_marginals(self, cases: Cases) -> Floats:
        if not (self.averages_draws or (self.is_bayesian and self.model.nodes)):
            return log_sum_exp(class_log_joints(self.model, self.theta, cases), axis=0)
        (distinct, group) = cases.distinct()
        draws = self.fitted.solution.log_theta()
        sums = [
            log_sum_exp(CaseLikelihoods(self.model, distinct.take(part))(draws), axis=1)
            for part in chunks(len(distinct), draws.shape[1])
        ]
        return np.concatenate(sums)[group] - math.log(draws.shape[1])

    # Covariates

    def shares(self, prob: float | None) -> Profile:
        """With covariates, the shares are averaged over those of the fitted cases."""
        if not self.covariates:
            return super().shares(prob)
        return self._of_points(
            self.name, ("",), lambda at: mean_shares(self.model, at, self.cases)[:, None], prob
        )

    def share_curves(self, prob: float | None) -> list[ShareCurve]:
        """For each covariate, with the others at their means or commonest states."""
        curves = []
        for name in self.covariates:
            (grid, cases) = along(self.model, self.cases, name)
            is_number = name in self.model.numeric
            states = tuple(f"{value:.6g}" for value in grid) if is_number else self.model.states(name)
            profile = self._of_points(name, states, partial(shares_given, self.model, cases=cases), prob)
            curves.append(ShareCurve(profile, grid if is_number else None))
        return curves

    def coefficients(self, prob: float | None) -> dict[str, Floats]:
        """Of the log odds of each class against the first, by the columns of a `Profile`."""
        if not self.covariates:
            raise DirinetError(
                "There are no coefficients, since the classes were fitted without `covariates`."
            )
        summaries = () if prob is None else self._own_summaries(self.name, prob)
        return Profile.of(self.name, (), self.network.tables[self.name], *summaries).columns

    def _of_points(
        self, name: str, states: tuple[str, ...], function: Callable[[Floats], Floats], prob: float | None
    ) -> Profile:
        """The profile of a `function` from points (size, draws) to (classes, states, draws)."""
        if prob is None and not self.is_bayesian:
            return Profile(name, states, function(self.problem.layout.point_of(self.theta)[:, None])[..., 0])
        columns = summarised(function(self.fitted.solution.log_theta()), prob or 0.5)
        estimate = columns[0] if self.is_bayesian else self._of_points(name, states, function, None).estimate
        return Profile.of(name, states, estimate, *(() if prob is None else columns))

    # The marginal likelihood

    def evidence(self, method: str) -> Evidence:
        """Given the covariates."""
        found = self._joint_evidence(method)
        return found._replace(value=found.value - self._of_covariates[1])

    def _joint_evidence(self, method: str) -> Evidence:
        if method == "none":
            return Evidence(math.nan, math.nan, "not computed")
        if method == "ais":
            return annealed(self.problem, self.settings.rng(2), everything=False)
        if method == "auto":
            value, left = affordable_log_evidence(self.problem, CHEAP_TERMS)
            if not left:
                return Evidence(value, 0.0, "closed form" if self.prepared.summary.is_survey else "exact")
        top = self.optimum.point
        start = np.append(0.99 * top.theta + 0.01 * self.problem.prior.centre, top.parameters)
        value = cheeseman_stutz(self.problem, start)
        return Evidence(value, math.nan, "Cheeseman–Stutz approximation, times the relabellings")

    # One numbering of the classes for the estimate and the posterior

    def _fitted(self) -> Fitted:
        fitted = super()._fitted()
        if self.is_bayesian or ((order := self._nearest(fitted.solution)) == np.arange(len(order))).all():
            return fitted
        moved = partial(relabelled, self.problem.layout, self.name, order)
        solution = fitted.solution.with_draws(
            lambda block: replace(block, log_theta=moved(block.cells, block.log_theta))
        )
        note = "The classes were then renumbered to match those of the point estimate."
        return replace(fitted, solution=solution, notes=(*fitted.notes, note))

    def _nearest(self, solution: Solution) -> Ints:
        """For each class of the estimate, the class of the posterior that has the same cases."""
        from scipy.optimize import linear_sum_assignment

        counts = self.cases.frequencies > 0
        joints = class_log_joints(self.model, solution.mean_theta, self.cases)[:, counts]
        theirs = np.exp(joints - log_sum_exp(joints, axis=0))
        overlap = (self.membership[:, counts] * self.cases.frequencies[counts]) @ theirs.T
        order = np.arange(len(self.classes))
        for _, states, _ in symmetries(self.problem):
            order[states] = states[linear_sum_assignment(overlap[np.ix_(states, states)], maximize=True)[1]]
        return order
