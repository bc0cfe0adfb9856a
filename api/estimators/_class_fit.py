"""A network whose variable 0 is a class, with its estimate and its posterior, each made when first needed."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dirinet._posterior import Posterior, announced
from dirinet.core.arrays import Floats, log_sum_exp
from dirinet.core.data.cases import Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.display.profiles import Profile
from dirinet.core.errors import DirinetError, issue, listing
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Scale
from dirinet.core.priors.whole import Uniform
from dirinet.core.text import counted
from dirinet.core.validate import Seed, generator, interval_tails, one_of, whole_number
from dirinet.engine.data.case_inference import refuse_impossible
from dirinet.engine.data.reduction import Reduction
from dirinet.learning.covariates import links_for, relinked
from dirinet.learning.estimation import Estimated, estimated
from dirinet.learning.fitting import learn, mean_model
from dirinet.learning.pooling import with_pools
from dirinet.learning.solve import checked_sampling
from dirinet.posterior.building import problem_for
from dirinet.posterior.fitted import Fitted, Prepared, Sampling
from dirinet.questions.agreement import disagreement_at
from dirinet.questions.classes.profiles import (
    feature_information,
    features_of,
    numbers_of,
    own_summaries,
    profiles,
)
from dirinet.questions.classes.shapes import COVARIANCES
from dirinet.questions.draws import Draws
from dirinet.questions.joints import log_joints
from dirinet.questions.prediction import predict

METHOD_NAMES = {"ml": "maximum likelihood", "map": "MAP", "bayes": "posterior mean"}


class Settings(NamedTuple):
    """Checked options. `entropy` seeds whatever is computed later, so the order of asking does not matter."""

    method: str
    prior: Any
    sampling: Sampling
    restarts: int
    max_iter: int
    entropy: int
    covariance: str

    def rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.entropy, stream])


def checked_settings(
    method: str,
    prior: Any,
    seed: Seed,
    draws: int | None,
    chains: int,
    covariance: str,
    restarts: int | None = None,
    max_iter: int = 10_000,
) -> Settings:
    """Only hidden classes have `restarts`, and they have more choices."""
    is_hidden = restarts is not None
    return Settings(
        one_of(method, ["auto", *METHOD_NAMES] if is_hidden else list(METHOD_NAMES), "method"),
        Uniform() if prior is None else prior,
        checked_sampling("auto", draws, chains),
        whole_number(restarts if is_hidden else 1, "restarts"),
        whole_number(max_iter, "max_iter"),
        int(generator(seed).integers(2**63)),
        one_of(covariance, ["auto", *COVARIANCES] if is_hidden else ["diag", "full"], "covariance"),
    )


class ClassFit:
    """The method in `settings` says which of the two answers a question that asks for no interval."""

    def __init__(
        self, network: Network, data: Reduction, summary: DataSummary, cases: Cases | None, settings: Settings
    ) -> None:
        self.settings = settings
        self.is_bayesian = settings.method == "bayes"
        self.name = network.variables[0]
        self.classes = network.states(self.name)
        self.features = features_of(network)
        self.numbers = numbers_of(network)
        if not data.n_cases:
            raise DirinetError(
                "There is nothing to learn from: the data has no cases, or every weight is zero."
            )
        if constant := [name for name in network.numeric if not network.scales.get(name, Scale(0, 0)).spread]:
            raise DirinetError(
                f"The column {listing(constant)} does not vary in {counted(summary.rows, 'sample')}, or has "
                "no values, so it has no normal distribution. Leave it out, or take it out of `numeric` "
                "(--numeric)."
            )
        if settings.covariance != "diag" and not self.numbers:
            raise DirinetError(
                f'covariance="{settings.covariance}" is for numeric columns, and there are none. '
                "Name them in `numeric` (--numeric)."
            )
        problem, prior_name = problem_for(network, data, settings.prior, cases)
        prepared = Prepared(problem.model, problem, prior_name, summary, cases)
        self.prepared = prepared if cases is None else relinked(prepared, links_for(prepared, cases))
        self.model = self.prepared.network

    @cached_property
    def estimate(self) -> Estimated:
        found = estimated(self.prepared, self.settings.method, self.settings.rng(0))
        issue(found.notes)
        return found

    @cached_property
    def posterior(self) -> Posterior:
        posterior = announced(
            self._aligned(learn(with_pools(self.prepared), self.settings.sampling, self.settings.rng(1)))
        )
        disagreement_at(posterior._fitted, "the classes")
        return posterior

    def _aligned(self, fitted: Fitted) -> Fitted:
        return fitted

    @property
    def fitted(self) -> Fitted:
        return self.posterior._fitted

    @cached_property
    def network(self) -> Network:
        """With the estimated tables."""
        return mean_model(self.fitted) if self.is_bayesian else self.estimate.model

    def draws(self, prob: float | None = None) -> Draws:
        """What answers: the estimate, or the posterior. Beside an interval it is always the posterior."""
        if self.is_bayesian or prob is not None:
            return Draws(self.model, self.fitted.solution)
        return Draws(self.network)

    def method_name(self, prob: float | None) -> str:
        return METHOD_NAMES["bayes" if self.draws(prob).solution else self.estimate.method]

    @property
    def converged(self) -> bool:
        """Of the estimate, and of the posterior if that has been needed."""
        is_sampled_well = "posterior" not in vars(self) or self.posterior.converged
        return (
            self.posterior.converged
            if self.is_bayesian
            else is_sampled_well and self.estimate.optimum.converged
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """About whatever has been computed so far."""
        results = (vars(self)[name] for name in ("estimate", "posterior") if name in vars(self))
        return tuple(dict.fromkeys(note for result in results for note in result.notes))

    def log_joints(self, cases: Cases) -> Floats:
        """(classes, cases) log P(class | features), up to a constant; −∞ throughout if they are ruled out."""
        return log_joints(self.draws(), cases, 0)[0]

    def possible_log_joints(self, cases: Cases) -> Floats:
        joints = self.log_joints(cases)
        if not self.is_bayesian and np.isneginf(joints).all(axis=0).any():
            unlabelled = replace(cases, weights=None).without(
                self.model._graph, np.arange(len(cases.codes)) == 0
            )
            cause = (
                f"the {self.method_name(None)} estimate, which gives probability 0 to what it has not seen "
                '(method="bayes" does not)'
            )
            refuse_impossible(self.model, unlabelled, self.estimate.optimum.point.theta > 0, cause)
        return joints

    def intervals(self, cases: Cases, prob: float) -> Floats:
        """(2, cases, classes) equal-tailed bounds of P_θ(class | features) under the posterior."""
        tails = interval_tails(prob)
        return np.asarray(predict(self.model, self.fitted.solution, cases, 0, tails).bounds)

    def shares(self, prob: float | None) -> Profile:
        """P(class), as a profile with one state."""
        return Profile(self.name, ("",), *self.own_values(prob)[..., None])

    def own_values(self, prob: float | None) -> Floats:
        """The class's table or coefficients, and with a `prob` their bounds."""
        if solution := self.draws(prob).solution:
            return own_summaries(solution, self.name, prob)
        return self.network.tables[self.name][None]

    def profiles(self, prob: float | None, names: Iterable[str] | None = None) -> list[Profile]:
        # The mean tables give the mean profiles, without draws. A node's mean parameters do not.
        draws = self.draws(prob) if self.model.nodes or prob is not None else Draws(self.network)
        return profiles(draws, prob, self.features if names is None else names)

    @cached_property
    def information(self) -> dict[str, float]:
        return feature_information(self.network, self.shares(None).estimate[:, 0])


def normalised(log_joints: Floats) -> Floats:
    """Log probabilities along the first axis, or NaN where all are ruled out."""
    with np.errstate(invalid="ignore"):
        return log_joints - log_sum_exp(log_joints, axis=0)
