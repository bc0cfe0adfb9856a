"""What a classifier and a latent class model share: a fitted network whose variable 0 is the class."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats, log, log_sum_exp
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.display.profiles import MOMENTS, Profile
from dirinet.core.errors import DirinetError, issue, listing, notify
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Scale
from dirinet.core.text import counted
from dirinet.core.validate import Seed, generator, interval_tails, one_of, whole_number
from dirinet.engine.data.case_inference import refuse_impossible
from dirinet.engine.data.reduction import Reduction
from dirinet.learning.em import Optimum, maximize, notices_about
from dirinet.learning.fitting import learn, mean_model
from dirinet.learning.solve import checked_sampling
from dirinet.posterior.building import RULED_OUT_BY_PRIOR, problem_for
from dirinet.posterior.fitted import MISSING_AT_RANDOM, Fitted, Prepared, Sampling
from dirinet.questions import prediction
from dirinet.questions.agreement import disagreement_at
from dirinet.questions.classes.densities import (
    class_log_joints,
    feature_information,
    feature_marginals,
    predictive_log_joints,
)
from dirinet.questions.classes.shapes import COVARIANCES
from dirinet.questions.coefficients import coefficient_summaries

METHOD_NAMES = {"ml": "maximum likelihood", "map": "MAP", "bayes": "posterior mean"}


@dataclass(frozen=True)
class Settings:
    """Checked options. `entropy` seeds whatever is computed later, so the order of asking does not matter."""

    method: str
    prior: Any
    sampling: Sampling
    restarts: int
    max_iter: int
    entropy: int
    covariance: str = "diag"

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.entropy, stream])


def checked_settings(
    method: str,
    prior: Any,
    seed: Seed,
    *,
    restarts: int = 1,
    max_iter: int = 10_000,
    draws: int | None = None,
    chains: int = 4,
    covariance: str = "diag",
    has_hidden_classes: bool = False,
) -> Settings:
    return Settings(
        one_of(method, list(METHOD_NAMES), "method"),
        prior,
        checked_sampling("auto", draws, chains),
        whole_number(restarts, "restarts"),
        whole_number(max_iter, "max_iter"),
        int(generator(seed).integers(2**63)),
        one_of(covariance, ["auto", *COVARIANCES] if has_hidden_classes else ["diag", "full"], "covariance"),
    )


def prepared(
    network: Network, data: Reduction, prior: Any, summary: DataSummary, cases: Cases | None
) -> Prepared:
    """The problem for cases that are already reduced. Those that the prior rules out are refused."""
    if not data.n_cases:
        raise DirinetError("There is nothing to learn from: the data has no cases, or every weight is zero.")
    if constant := [name for name in network.numeric if not network.scales.get(name, Scale(0, 0)).spread]:
        raise DirinetError(
            f"The column {listing(constant)} does not vary in {counted(summary.rows, 'sample')}, or has no "
            "values, so it has no normal distribution. Leave it out, or take it out of `numeric` (--numeric)."
        )
    problem, prior_name = problem_for(network, data, prior, cases)
    return Prepared(problem.model, problem, prior_name, summary, cases)


class ClassModel:
    """The estimate and the posterior of one problem, each computed when first needed."""

    def __init__(self, prepared: Prepared, settings: Settings) -> None:
        self.prepared = prepared
        self.settings = settings
        assert isinstance(prepared.model, Network)
        self.model = prepared.model
        self.problem = prepared.problem
        self.name = self.model.variables[0]
        self.classes = self.model.states(self.name)
        self.is_bayesian = settings.method == "bayes"
        self.features = self.model.children(self.name)
        self.numbers = tuple(name for name in self.features if name in self.model.numeric)
        if settings.covariance != "diag" and not self.numbers:
            raise DirinetError(
                f'covariance="{settings.covariance}" is for numeric columns, and there are none. '
                "Name them in `numeric` (--numeric)."
            )

    @property
    def _covariance_text(self) -> str:
        """For the title."""
        covariance = self.settings.covariance
        return f", with {COVARIANCES[covariance]}" if len(self.numbers) > 1 or covariance == "tied" else ""

    @cached_property
    def optimum(self) -> Optimum:
        """The MAP estimate if that is the method, and otherwise the ML estimate."""
        return self._maximum("map" if self.settings.method == "map" else "ml")

    def _maximum(self, method: str) -> Optimum:
        settings = self.settings
        problem = self.problem
        if method == "ml":  # which does not depend on what rows share
            problem = replace(problem, prior=replace(problem.prior, pools=()))
        optimum = maximize(
            problem, method, settings.rng(0), restarts=settings.restarts, max_iter=settings.max_iter
        )
        for notice in self._notices_about(optimum):
            notify(notice)
        return optimum

    def _notices_about(self, optimum: Optimum) -> list[str]:
        return notices_about(optimum, self.problem)

    @cached_property
    def fitted(self) -> Fitted:
        return self._fitted()

    def _fitted(self) -> Fitted:
        fitted = learn(self.prepared, self.settings.sampling, self.settings.rng(1))
        issue(fitted.notes)
        disagreement_at(fitted, "the classes")
        return fitted

    @property
    def theta(self) -> Floats:
        """The cells, and then the nodes' parameters."""
        return self.fitted.solution.mean_theta if self.is_bayesian else self.optimum.point.whole

    @cached_property
    def network(self) -> Network:
        return mean_model(self.fitted) if self.is_bayesian else self.model._with_theta(self.theta)

    @property
    def converged(self) -> bool:
        """Of the estimate, and of the posterior if that has been needed."""
        sampled = "fitted" in vars(self) or self.is_bayesian
        return (self.is_bayesian or self.optimum.converged) and (not sampled or self.fitted.converged)

    @property
    def warnings(self) -> tuple[str, ...]:
        """About whatever has been computed so far."""
        found = self._notices_about(self.optimum) if "optimum" in vars(self) else []
        sampled = self.fitted.solution.sampled if "fitted" in vars(self) else None
        return (*found, *(sampled.notes if sampled else ()))

    @property
    def notes(self) -> tuple[str, ...]:
        summary = self.prepared.summary
        return (*summary.notes, *([MISSING_AT_RANDOM] if summary.gaps else []), *self.warnings)

    # Cases

    @property
    def averages_draws(self) -> bool:
        """Whether all predictions need many θ. With independent families, the average has a closed form."""
        return self.is_bayesian and bool(self.fitted.solution.blocks)

    def log_joints(self, cases: Cases) -> Floats:
        """(classes, cases) log P(class | features), up to a constant for each case."""
        if self.averages_draws:
            return self._averaged(cases)
        if self.is_bayesian and self.model.nodes:
            solution = self.fitted.solution
            joints, unfinished = predictive_log_joints(self.model, solution.mean, solution.nodes, cases)
            if unfinished.any():
                joints[:, unfinished] = self._averaged(cases.take(np.flatnonzero(unfinished)))
        else:
            joints = class_log_joints(self.model, self.theta, cases)
        if not self.theta.all() and np.isneginf(joints).all(axis=0).any():
            self._refuse_impossible(cases)
        return joints

    def _averaged(self, cases: Cases) -> Floats:
        return log(prediction.predict(self.model, self.fitted.solution, cases, 0, None).probabilities.T)

    def log_probabilities(self, cases: Cases) -> Floats:
        """(classes, cases) log P(class | features)."""
        joints = self.log_joints(cases)
        return joints - log_sum_exp(joints, axis=0)

    def intervals(self, cases: Cases, prob: float) -> Floats:
        """(2, cases, classes) equal-tailed bounds of P_θ(class | features) under the posterior."""
        bounds = prediction.predict(self.model, self.fitted.solution, cases, 0, interval_tails(prob)).bounds
        assert bounds is not None
        return bounds

    def _refuse_impossible(self, cases: Cases) -> None:
        unlabelled = replace(cases, codes=cases.codes.copy(), weights=None)
        unlabelled.codes[0] = GAP
        cause = RULED_OUT_BY_PRIOR
        if not self.is_bayesian:
            cause = (
                f"the {METHOD_NAMES[self.settings.method]} estimate, which gives probability 0 to what it "
                'has not seen (method="bayes" does not)'
            )
        refuse_impossible(self.model, unlabelled, self.theta[: self.model._layout.n_cells] > 0, cause)

    # Summaries

    def estimate_name(self, prob: float | None) -> str:
        """Beside an interval, the estimate is the posterior's own."""
        return METHOD_NAMES[self.settings.method if prob is None else "bayes"]

    @cached_property
    def information(self) -> dict[str, float]:
        """Bits about the class in each feature, from the most to the fewest."""
        bits = feature_information(self.model, self.theta, self.shares(None).estimate[:, 0])
        return dict(sorted(bits.items(), key=lambda pair: -pair[1]))

    def shares(self, prob: float | None) -> Profile:
        """P(class), as a profile with one state. With `prob` None there are no intervals, and no sampling."""
        estimate = self.theta[: len(self.classes), None]
        columns = () if prob is None else self._own_summaries(self.name, prob)
        return Profile.of(self.name, ("",), estimate, *(column[:, None] for column in columns))

    def profiles(self, prob: float | None, names: Iterable[str] | None = None) -> list[Profile]:
        """P(feature | class) for these features, or for all. A number has its mean and standard deviation."""
        estimates = feature_marginals(self.model, self.theta)
        found = []
        for name in self.features if names is None else names:
            estimate = estimates[name]
            is_numeric = name in self.numbers
            if is_numeric and self.is_bayesian:  # a mean of standard deviations, not of their logarithms
                estimate = self._summaries(name, 0.5)[0].reshape(estimate.shape)
            columns = () if prob is None else self._summaries(name, prob)
            states = MOMENTS if is_numeric else self.model.states(name)
            shaped = (column.reshape(estimate.shape) for column in columns)
            found.append(Profile.of(name, states, estimate, *shaped, is_numeric=is_numeric))
        return found

    def _summaries(self, name: str, prob: float) -> tuple[Floats, ...]:
        """The posterior mean of a feature's profile, and the ends of its intervals."""
        if len(self.model.parents(name)) == 1 and not (
            name in self.numbers and self.settings.covariance == "tied"
        ):
            return self._own_summaries(name, prob)
        return summarised(self._marginal_draws[name], prob)

    @cached_property
    def _marginal_draws(self) -> dict[str, Floats]:
        return feature_marginals(self.model, self.model._layout.theta_of(self.fitted.solution.log_theta()))

    def _own_summaries(self, name: str, prob: float) -> tuple[Floats, ...]:
        """Of a variable's own cells or coefficients, which are exact where the posterior is."""
        tails = interval_tails(prob)
        solution = self.fitted.solution
        if name in self.model.nodes:
            mean, _, lower, upper = coefficient_summaries(solution, solution.layout.node_index(name), tails)
            return mean, lower, upper
        at = solution.layout.names.index(name)
        return solution.mean[solution.layout.tables[at].cells], *solution.quantiles(at, tails)


def summarised(draws: Floats, prob: float) -> tuple[Floats, ...]:
    """The mean along the last axis, and the ends of the equal-tailed interval."""
    return draws.mean(axis=-1), *np.quantile(draws, interval_tails(prob), axis=-1)
