"""Latent classes, on encoded cases: one number of classes, and a comparison of several."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from dirinet.analytic.classifiers import class_log_joints, relative_entropy
from dirinet.analytic.em import Optimum, notices_about
from dirinet.analytic.evidence import bic, cheeseman_stutz
from dirinet.analytic.exact import affordable_log_evidence
from dirinet.analytic.identifiability import (
    degrees_of_freedom,
    identification_notes,
    identification_of,
)
from dirinet.core.arrays import Floats, Ints, chunks, log_sum_exp
from dirinet.core.data.case_inference import CaseLikelihoods
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.encoded import Encoded
from dirinet.core.data.reduction import reduce_cases
from dirinet.core.display.profiles import ClassCount
from dirinet.core.errors import DirinetError, DirinetWarning, notify
from dirinet.core.posterior import prediction
from dirinet.core.posterior.fitted import Evidence, Fitted
from dirinet.core.posterior.solution import Solution
from dirinet.core.posterior.symmetry import relabelled_cells, symmetries
from dirinet.core.progress import report_progress
from dirinet.core.text import counted
from dirinet.core.validate import one_of, whole_number
from dirinet.learning.classes.goodness import saturated_log_likelihood
from dirinet.learning.classes.model import ClassModel, Settings, class_network, prepared, unused_name
from dirinet.learning.evidence import annealed
from dirinet.learning.solve import CHEAP_TERMS

STARTS = 50
"""The hardest optimum of the reference problems draws 1 start in 3, so all 50 miss it once in 10⁸ fits."""

_SLOW_ANNEALING_ROWS = 1000
EVIDENCE_METHODS = ["auto", "ais", "cheeseman-stutz", "none"]
_DRAWS_FOR_MEMBERSHIP = 1000


class Classes(ClassModel):
    """A mixture of `n_classes` classes, within each of which the items are independent."""

    def __init__(self, items: Encoded, n_classes: int, settings: Settings) -> None:
        name = unused_name("class", items.network.variables)
        network = class_network(items.network, name, whole_number(n_classes, "n_classes"), hidden=True)
        codes = np.vstack([np.full(len(items.cases), GAP, np.int16), items.cases.codes])
        self.cases = Cases(codes, items.cases.weights)
        named = replace(self.cases, describe=items.cases.describe)
        made = prepared(network, reduce_cases(network, named), settings.prior, items.summary, named)
        super().__init__(made._replace(cases=self.cases), settings)
        self.items, self.identification = items, identification_of(self.problem)
        if settings.method == "ml":
            self.identification = self.identification.without_priors
        self.doubts = self._doubts()
        """Why the data cannot identify this many classes."""
        for doubt in self.doubts:
            notify(doubt)

    def _doubts(self) -> tuple[str, ...]:
        n_classes, patterns = len(self.classes), len(self.problem.data.pieces)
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
        return (*super().notes, *(identification_notes(found) if found.is_by_priors else ()))

    @property
    def title(self) -> str:
        return f"{len(self.classes)} latent class{('es' if len(self.classes) > 1 else '')}"

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*self.doubts, *super().warnings)

    def _notices_about(self, optimum: Optimum) -> list[str]:
        if self.is_bayesian:  # the optimum only gives the log-likelihood, and its rows are not shown
            optimum = optimum._replace(undetermined=np.zeros(0, bool))
        return notices_about(optimum, self.problem)

    # The fit

    @property
    def log_likelihood(self) -> float:
        return self.optimum.point.log_likelihood

    @property
    def likelihood_name(self) -> str:
        return "Log-likelihood" + (" at the ML estimate" if self.is_bayesian else "")

    @property
    def parameters(self) -> int:
        return self.problem.prior.free_parameters

    @property
    def bic(self) -> float:
        return bic(self.log_likelihood, self.problem)

    @property
    def aic(self) -> float:
        return -2 * self.log_likelihood + 2 * self.parameters

    @cached_property
    def saturated(self) -> float:
        """The log-likelihood of the items' full table."""
        return saturated_log_likelihood(self.items)

    @property
    def g_squared(self) -> float:
        return float(np.maximum(2 * (self.saturated - self.log_likelihood), 0))  # below 0 only by rounding

    @property
    def df(self) -> float:
        return degrees_of_freedom(self.model, self.problem, self.identification)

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
        """(cases,) log P(case) under the estimate, or averaged over the posterior."""
        if not self.averages_draws:
            return log_sum_exp(class_log_joints(self.model, self.theta, cases), axis=0)
        (distinct, group), draws = cases.distinct(), self.fitted.solution.log_theta()
        sums = [
            log_sum_exp(CaseLikelihoods(self.model, distinct.take(part))(draws), axis=1)
            for part in chunks(len(distinct), draws.shape[1])
        ]
        return np.concatenate(sums)[group] - math.log(draws.shape[1])

    def evidence(self, method: str) -> Evidence:
        if method == "none":
            return Evidence(math.nan, math.nan, "not computed")
        if method == "ais":
            return annealed(self.problem, self.settings.rng(2), everything=False)
        if method == "auto":
            value, left = affordable_log_evidence(self.problem, CHEAP_TERMS)
            if not left:
                return Evidence(value, 0.0, "closed form" if self.prepared.summary.is_survey else "exact")
        value = cheeseman_stutz(
            self.problem, 0.99 * self.optimum.point.theta + 0.01 * self.problem.prior.centre
        )
        return Evidence(value, math.nan, "Cheeseman–Stutz approximation, times the relabellings")

    # One numbering of the classes for the estimate and the posterior

    def _fitted(self) -> Fitted:
        fitted = super()._fitted()
        if self.is_bayesian or ((order := self._nearest(fitted.solution)) == np.arange(len(order))).all():
            return fitted
        old, source = fitted.solution, relabelled_cells(self.problem.layout, self.name, order)
        solution = old.with_draws(
            lambda block: replace(
                block, log_theta=block.log_theta[np.searchsorted(block.cells, source[block.cells])]
            )
        )
        note = "The classes were then renumbered to match those of the point estimate."
        return replace(fitted, solution=solution, notes=(*fitted.notes, note))

    def _nearest(self, solution: Solution) -> Ints:
        """For each class of the estimate, the class of the posterior that has the same cases."""
        from scipy.optimize import linear_sum_assignment

        counts = self.cases.frequencies > 0
        joints = class_log_joints(self.model, solution.mean, self.cases)[:, counts]
        theirs = np.exp(joints - log_sum_exp(joints, axis=0))
        overlap = (self.membership[:, counts] * self.cases.frequencies[counts]) @ theirs.T
        order = np.arange(len(self.classes))
        for _, states, _ in symmetries(self.problem):
            order[states] = states[linear_sum_assignment(overlap[np.ix_(states, states)], maximize=True)[1]]
        return order


def compare(items: Encoded, counts: Iterable[int], settings: Settings, evidence: str) -> list[ClassCount]:
    """One line for each number of classes, fitted by maximum likelihood."""
    evidence, settings = one_of(evidence, EVIDENCE_METHODS, "evidence"), replace(settings, method="ml")
    numbers = sorted({whole_number(n, "A number of classes") for n in counts})
    if not numbers:
        raise DirinetError("There are no numbers of classes to compare. Give some, like range(1, 5).")
    if evidence == "ais" and numbers[-1] > 1 and len(items.cases) >= _SLOW_ANNEALING_ROWS:
        notify(
            "With this many cases, each marginal likelihood can take minutes. For a quick approximation, "
            "give `evidence='cheeseman-stutz'` (--evidence cheeseman-stutz). BIC does not depend on it."
        )
    lines, saturated = [], saturated_log_likelihood(items)
    for done, n in enumerate(numbers):
        report_progress("Comparing numbers of classes", done, len(numbers))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DirinetWarning)  # said below, with the number that they are about
            model = Classes(items, n, settings)
            optimum, model.saturated = model.optimum, saturated
        for notice in (*model.doubts, *model._notices_about(optimum)):
            notify(f"With {model.title}: {notice}")
        lines.append(
            ClassCount(
                n,
                model.log_likelihood,
                model.parameters,
                model.bic,
                model.entropy,
                *model.evidence(evidence),
                float(model.theta[:n].min()),
                optimum.n_best,
                not model.doubts,
                optimum.converged,
                model.aic,
                model.g_squared,
                model.df,
            )
        )
    report_progress("Comparing numbers of classes", len(numbers), len(numbers))
    return lines
