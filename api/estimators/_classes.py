"""Latent classes, on encoded cases: one number of classes, and a comparison of several."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from dirinet.core.arrays import Floats, chunks, log_sum_exp
from dirinet.core.data.cases import Cases
from dirinet.core.data.encoded import Encoded
from dirinet.core.display.profiles import ClassCount, Profile, ShareCurve
from dirinet.core.errors import DirinetError, Note, issue, notify
from dirinet.core.labels import position
from dirinet.core.progress import report_progress
from dirinet.core.text import counted
from dirinet.core.validate import one_of, whole_number
from dirinet.engine.data.case_inference import CaseLikelihoods
from dirinet.engine.data.reduction import reduce_cases
from dirinet.estimators._class_fit import ClassFit, Settings, normalised
from dirinet.learning.em import NoEstimate
from dirinet.learning.estimation import estimated
from dirinet.learning.evidence import log_evidence_near
from dirinet.learning.identifiability import degrees_of_freedom, identification_of
from dirinet.posterior.fitted import Evidence, Fitted
from dirinet.posterior.symmetry import relabelled, symmetries
from dirinet.questions.classes.covariates import (
    along,
    given_covariates,
    mean_shares,
    only_covariates,
    own_problem,
    shares_given,
)
from dirinet.questions.classes.goodness import saturated_log_likelihood
from dirinet.questions.classes.profiles import points_of, relative_entropy, summaries
from dirinet.questions.classes.shapes import COVARIANCES, class_network, recoded, unused_name
from dirinet.questions.draws import Draws
from dirinet.questions.joints import log_joints
from dirinet.questions.prediction import gap_probabilities

STARTS = 50
"""The hardest optimum of the reference problems draws 1 start in 6, so all 50 miss it once in 10⁴ fits."""
EVIDENCE_METHODS = ["auto", "ais", "cheeseman-stutz", "none"]

_DRAWS_FOR_MEMBERSHIP = 1000
_SLOW_ANNEALING_ROWS = 1000


@dataclass(frozen=True)
class Items:
    """The columns to find classes in, and beside them any covariates."""

    columns: Encoded
    covariates: Sequence[str]
    ordinal: Sequence[str]

    @staticmethod
    def of(columns: Encoded, covariates: Sequence[str], ordinal: Sequence[str]) -> "Items":
        """From names as a user gave them."""
        names = columns.network.variables
        what = "a column in use, as a covariate must be"
        covariates = list(dict.fromkeys(names[position(name, names, what)] for name in covariates))
        if len(covariates) == len(names):
            raise DirinetError("Every column is a covariate, so there are no items to find classes in.")
        categories = [name for name in names if name not in (*covariates, *columns.network.numeric)]
        if list(ordinal) == ["*"]:
            return Items(columns, covariates, categories)
        what = "a categorical item, as an ordinal one must be"
        return Items(columns, covariates, [categories[position(name, categories, what)] for name in ordinal])

    @cached_property
    def saturated(self) -> float:
        return saturated_log_likelihood(self.columns)


class Classes(ClassFit):
    """Its figures of fit are given the covariates, at the estimate by `method`, even under "bayes"."""

    def __init__(self, items: Items, n_classes: int, settings: Settings, method: str) -> None:
        columns, cases, summary = items.columns
        network = class_network(
            columns,
            unused_name("class", columns.variables),
            whole_number(n_classes, "n_classes"),
            hidden=True,
            covariance=settings.covariance,
            covariates=items.covariates,
            ordinal=() if n_classes == 1 else items.ordinal,  # one class has any shares
        )
        self.items = items
        self.covariates = tuple(items.covariates)
        self.cases = recoded(cases, columns, network)
        super().__init__(network, reduce_cases(network, self.cases), summary, self.cases, settings)
        problem = self.prepared.problem
        self.estimate = estimated(
            self.prepared, method, settings.rng(0), restarts=settings.restarts, max_iter=settings.max_iter
        )
        if self.is_bayesian:  # the priors count, though the estimate has no use for them
            self.estimate = self.estimate._replace(identification=identification_of(problem))
        self.optimum = self.estimate.optimum
        self.log_likelihood = self.optimum.point.log_likelihood
        self.parameters = problem.free_parameters
        if self.covariates:
            given = reduce_cases(self.model, only_covariates(self.model, self.cases))
            self.log_likelihood -= given.expected_counts(problem.layout.point_of(self.optimum.point.whole))[0]
            self.of_covariates = own_problem(self.model, problem, self.cases)
            self.parameters -= self.of_covariates.free_parameters
        self.bic = -2 * self.log_likelihood + self.parameters * math.log(problem.data.n_cases)
        self.aic = -2 * self.log_likelihood + 2 * self.parameters
        found = self.estimate.identification
        self.identified = found.was_checked and (found.is_by_priors or not found.n_flat)
        self.own_notes = []
        if n_classes > max(patterns := len(problem.data.pieces), 1):
            self.identified = False
            self.own_notes.append(
                Note(
                    f"There are {n_classes:,} classes but only {counted(patterns, 'distinct case')}, so the "
                    "data cannot identify them all. Use fewer classes."
                )
            )

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.own_notes, *super().notes)

    @property
    def df(self) -> float:
        if self.model.numeric or self.covariates:
            return math.nan
        return degrees_of_freedom(self.model, self.prepared.problem, self.estimate.identification)

    @property
    def g_squared(self) -> float:
        if math.isnan(self.df):
            return math.nan
        return float(
            np.maximum(2 * (self.items.saturated - self.log_likelihood), 0)
        )  # below 0 only by rounding

    @cached_property
    def membership(self) -> Floats:
        """(classes, cases) for the fitted cases: P(class | case, θ) at the estimate, or its posterior mean.

        A case of no weight that the estimate rules out gets NaN.
        """
        if not self.is_bayesian:
            return np.exp(normalised(self.log_joints(self.cases)))
        distinct, group = self.cases.distinct()
        found = gap_probabilities(self.model, self.fitted.solution, distinct, _DRAWS_FOR_MEMBERSHIP)
        return found.probabilities[found.variables == 0].reshape(len(distinct), -1)[group].T

    @property
    def entropy(self) -> float:
        counts = self.cases.frequencies > 0
        return relative_entropy(self.membership[:, counts], self.cases.frequencies[counts])

    def log_likelihoods(self, cases: Cases) -> Floats:
        """(cases,) log P(items | covariates) under the estimate, or averaged over the posterior."""
        cases = given_covariates(self.model, cases)
        given = self._log_marginals(only_covariates(self.model, cases)) if self.covariates else 0
        return self._log_marginals(cases) - given

    def _log_marginals(self, cases: Cases) -> Floats:
        solution = self.draws().solution
        is_linear = solution and not (solution.blocks or solution.nodes)  # so the mean tables give the mean
        points = points_of(Draws(self.network) if is_linear else self.draws())
        distinct, group = cases.distinct()
        sums = [
            log_sum_exp(CaseLikelihoods(self.model, distinct.take(part))(points), axis=1)
            for part in chunks(len(distinct), points.shape[1] + len(cases.codes))
        ]
        return np.concatenate(sums)[group] - math.log(points.shape[1])

    def shares(self, prob: float | None) -> Profile:
        """With covariates, the shares are averaged over those of the fitted cases."""
        if not self.covariates:
            return super().shares(prob)
        shares = mean_shares(self.model, points_of(self.draws(prob)), self.cases)
        return Profile(self.name, ("",), *summaries(shares, prob)[..., None])

    def share_curves(self, prob: float | None) -> list[ShareCurve]:
        """For each covariate, with the others at their means or commonest states."""
        curves = []
        for name in self.covariates:
            grid, cases = along(self.model, self.cases, name)
            shares = shares_given(self.model, points_of(self.draws(prob)), cases)
            states = self.model.declared_states.get(name, ())
            curves.append(ShareCurve(Profile(name, states, *summaries(shares, prob)), grid))
        return curves

    def coefficients(self, prob: float | None) -> dict[str, Floats]:
        """Of the log odds of each class against the first, by the columns of a `Profile`."""
        if not self.covariates:
            raise DirinetError(
                "There are no coefficients, since the classes were fitted without `covariates`."
            )
        return Profile(self.name, (), *self.own_values(prob)).columns

    def evidence(self, method: str) -> Evidence:
        if method == "none":
            return Evidence(math.nan, math.nan, "not computed")
        rng = self.settings.rng(2)
        value, error, name = log_evidence_near(self.prepared.problem, self.optimum.point.whole, method, rng)
        if self.covariates:
            own = self.of_covariates
            given = log_evidence_near(own, own.layout.theta_of(own.centre), method, rng)
            value -= given.value
            error = math.hypot(error, given.error)
        return Evidence(
            value, error, name.replace("exact", "closed form") if self.prepared.summary.is_survey else name
        )

    def _aligned(self, fitted: Fitted) -> Fitted:
        """Each class of the estimate keeps its number in the posterior: it is the one with the same cases."""
        from scipy.optimize import linear_sum_assignment

        if self.is_bayesian:
            return fitted
        counts = self.cases.frequencies > 0
        means = self.model._with_theta(fitted.solution.mean_theta)
        theirs = np.exp(normalised(log_joints(Draws(means), self.cases, 0)[0][:, counts]))
        overlap = (self.membership[:, counts] * self.cases.frequencies[counts]) @ theirs.T
        order = np.arange(len(self.classes))
        for _, states, _ in symmetries(fitted.problem):
            order[states] = states[linear_sum_assignment(overlap[np.ix_(states, states)], maximize=True)[1]]
        if (np.diff(order) > 0).all():
            return fitted
        moved = partial(relabelled, fitted.problem.layout, self.name, order)
        solution = fitted.solution.with_draws(
            lambda block: replace(block, log_theta=moved(block.cells, block.log_theta))
        )
        note = "The classes were then renumbered to match those of the point estimate."
        return replace(fitted, solution=solution, notes=(*fitted.notes, note))


def fitted_classes(items: Items, n_classes: int, settings: Settings) -> Classes:
    """Where the likelihood has no top, "auto" takes the posterior's mode, as "bayes" does for its figures."""
    try:
        model = _best(items, n_classes, settings, "map" if settings.method == "map" else "ml")
    except NoEstimate as error:
        if settings.method != "bayes" and (settings.method != "auto" or items.covariates):
            raise
        model = _best(items, n_classes, settings, "map")
        what = "The log-likelihood and BIC are at" if model.is_bayesian else "This is"
        model.own_notes.append(Note(f"{what} the MAP estimate. {str(error).split(' Use ')[0]}"))
    issue(model.notes)
    return model


def _best(items: Items, n_classes: int, settings: Settings, method: str) -> Classes:
    """Under "auto", the covariance with the lowest BIC: else classes would be spent on mere correlation."""
    n_numbers = len(set(items.columns.network.numeric) - set(items.covariates))
    covariances = [settings.covariance]
    if settings.covariance == "auto":
        differs = {"diag": True, "tied": n_numbers > 0 and n_classes != 1, "full": n_numbers > 1}
        covariances = [name for name in COVARIANCES if differs[name]]
    models = []
    errors = []
    for covariance in covariances:
        try:
            models.append(Classes(items, n_classes, settings._replace(covariance=covariance), method))
        except NoEstimate as error:
            errors.append(error)
    if not models:
        raise errors[0]
    return min(models, key=lambda model: model.bic)


def compare(items: Items, counts: Iterable[int], settings: Settings, evidence: str) -> list[ClassCount]:
    """One line for each number of classes, fitted by maximum likelihood. One with no estimate is left out."""
    evidence = one_of(evidence, EVIDENCE_METHODS, "evidence")
    numbers = sorted({whole_number(n, "A number of classes") for n in counts})
    if not numbers:
        raise DirinetError("There are no numbers of classes to compare. Give some, like range(1, 5).")
    if evidence == "ais" and numbers[-1] > 1 and len(items.columns.cases) >= _SLOW_ANNEALING_ROWS:
        notify(
            "With this many cases, each marginal likelihood can take minutes. For a quick approximation, "
            "give `evidence='cheeseman-stutz'` (--evidence cheeseman-stutz). BIC does not depend on it."
        )
    lines = list[ClassCount]()
    for done, n in enumerate(numbers):
        report_progress("Comparing numbers of classes", done, len(numbers))
        classes = f"{n} latent class{'es' if n > 1 else ''}"
        try:
            model = _best(items, n, settings._replace(method="ml"), "ml")
        except NoEstimate as error:
            if n == numbers[-1] and not lines:
                raise
            notify(f"The comparison has no line for {classes}. {error}")
            continue
        issue(model.notes, f"With {classes}")
        lines.append(
            ClassCount(
                n,
                model.log_likelihood,
                model.parameters,
                model.bic,
                model.entropy,
                *model.evidence(evidence),
                float(model.shares(None).estimate.min()),
                model.optimum.n_best,
                model.identified,
                model.optimum.converged,
                model.aic,
                model.g_squared,
                model.df,
                model.settings.covariance if model.numbers else "",
            )
        )
    report_progress("Comparing numbers of classes", len(numbers), len(numbers))
    return lines
