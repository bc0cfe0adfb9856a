"""What a classifier and a latent class model share: a fitted network whose variable 0 is the class."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dirinet.analytic.classifiers import class_log_joints, feature_information, feature_marginals
from dirinet.analytic.em import Optimum, maximize, notices_about
from dirinet.core.arrays import Floats, log, log_sum_exp
from dirinet.core.data.case_inference import refuse_impossible
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.reduction import Reduction
from dirinet.core.data.summary import DataSummary
from dirinet.core.display.profiles import Profile
from dirinet.core.errors import DirinetError, notify
from dirinet.core.network.model import Network
from dirinet.core.posterior import prediction
from dirinet.core.posterior.building import RULED_OUT_BY_PRIOR, problem_for
from dirinet.core.posterior.fitted import MISSING_AT_RANDOM, Fitted, Prepared, Sampling
from dirinet.core.validate import Seed, generator, interval_tails, one_of, whole_number
from dirinet.learning.fitting import learn, mean_model
from dirinet.learning.solve import checked_sampling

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
) -> Settings:
    return Settings(
        one_of(method, list(METHOD_NAMES), "method"),
        prior,
        checked_sampling("auto", draws, chains),
        whole_number(restarts, "restarts"),
        whole_number(max_iter, "max_iter"),
        int(generator(seed).integers(2**63)),
    )


def class_network(
    columns: Network,
    name: str,
    states: Any,
    seconds: Mapping[str, str] | None = None,
    *,
    hidden: bool = False,
) -> Network:
    """The class `name` as a parent of all other `columns`, some of which have second parents."""
    seconds = seconds or {}
    features = [feature for feature in columns.variables if feature != name]
    parents = {f: (name, seconds[f]) if f in seconds else (name,) for f in features}
    every = {**columns.declared_states, name: states}
    return Network(
        {name: (), **parents}, every, ([name] if hidden else []), bins=columns.bins, reading=columns.reading
    )


def unused_name(name: str, taken: Iterable[str]) -> str:
    folded = {other.casefold() for other in taken}
    while name.casefold() in folded:
        name += "_"
    return name


def prepared(
    network: Network, data: Reduction, prior: Any, summary: DataSummary, cases: Cases | None
) -> Prepared:
    """The problem for cases that are already reduced. Those that the prior rules out are refused."""
    if not data.n_cases:
        raise DirinetError("There is nothing to learn from: the data has no cases, or every weight is zero.")
    return Prepared(network, *problem_for(network, data, prior, cases), summary, cases)


class ClassModel:
    """The estimate and the posterior of one problem, each computed when first needed."""

    def __init__(self, prepared: Prepared, settings: Settings) -> None:
        self.prepared, self.settings = prepared, settings
        assert isinstance(prepared.model, Network)
        self.model, self.problem = prepared.model, prepared.problem
        self.name = self.model.variables[0]
        self.classes = self.model.states(self.name)
        self.is_bayesian = settings.method == "bayes"

    @cached_property
    def optimum(self) -> Optimum:
        """The MAP estimate if that is the method, and otherwise the ML estimate."""
        settings, problem = self.settings, self.problem
        method = "map" if settings.method == "map" else "ml"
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
        return learn(self.prepared, self.settings.sampling, self.settings.rng(1))

    @property
    def theta(self) -> Floats:
        return self.fitted.solution.mean if self.is_bayesian else self.optimum.point.theta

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
        """Whether predictions need many θ. With independent rows, the mean gives the exact average."""
        return self.is_bayesian and bool(self.fitted.solution.blocks)

    def log_joints(self, cases: Cases) -> Floats:
        """(classes, cases) log P(class | features), up to a constant for each case."""
        if self.averages_draws:
            return log(prediction.predict(self.model, self.fitted.solution, cases, 0, None).probabilities.T)
        joints = class_log_joints(self.model, self.theta, cases)
        if not self.theta.all() and np.isneginf(joints).all(axis=0).any():
            self._refuse_impossible(cases)
        return joints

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
        refuse_impossible(self.model, unlabelled, self.theta > 0, cause)

    # Summaries

    @cached_property
    def information(self) -> dict[str, float]:
        """Bits about the class in each feature, from the most to the fewest."""
        return dict(sorted(feature_information(self.model, self.theta).items(), key=lambda pair: -pair[1]))

    def shares(self, prob: float | None) -> Profile:
        """P(class), as a profile with one state. With `prob` None there are no intervals, and no sampling."""
        estimate = self.theta[: len(self.classes), None]
        return self._profile(self.name, ("",), estimate, prob)

    def profiles(self, prob: float | None, names: Iterable[str] | None = None) -> list[Profile]:
        """P(feature | class) for these features, or for all."""
        estimates = feature_marginals(self.model, self.theta)
        names = list(estimates if names is None else names)
        if prob is None or all(len(self.model.parents(name)) == 1 for name in names):
            return [self._profile(name, self.model.states(name), estimates[name], prob) for name in names]
        draws = feature_marginals(self.model, np.exp(self.fitted.solution.log_theta()))
        return [
            Profile(
                name,
                self.model.states(name),
                estimates[name],
                draws[name].mean(axis=2),
                *np.quantile(draws[name], interval_tails(prob), axis=2),
            )
            for name in names
        ]

    def _profile(self, name: str, states: tuple[str, ...], estimate: Floats, prob: float | None) -> Profile:
        if prob is None:
            return Profile(name, states, estimate)
        tails, v = interval_tails(prob), self.model._position(name)
        solution = self.fitted.solution
        columns = (solution.mean[solution.layout.tables[v].cells], *solution.quantiles(v, tails))
        return Profile(name, states, estimate, *(column.reshape(estimate.shape) for column in columns))
