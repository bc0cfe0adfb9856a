"""Everything that a fit knows, as one record for the layers below the public `Posterior`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.data.cases import Cases
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError
from dirinet.core.network.base import Model
from dirinet.core.network.model import Network
from dirinet.engine.data.pieces import CasesWithheld
from dirinet.engine.data.reduction import reduce_cases
from dirinet.posterior.problem import Digest, Problem
from dirinet.posterior.solution import Solution
from dirinet.posterior.symmetry import symmetries

MISSING_AT_RANDOM = (
    "Gaps are taken to be missing at random: whether a value is missing may depend on the observed values, "
    "but not on the missing ones."
)


class Sampling(NamedTuple):
    """How a posterior was asked for. An update uses the same settings."""

    method: str = "auto"
    draws: int | None = None
    """For each chain. None lets the sampler go on until its diagnostics are good."""
    chains: int = 4
    tune: int | None = None
    target_accept: float | None = None
    cores: int | None = None


class Prepared(NamedTuple):
    """What a fit is made from."""

    model: Model
    """With all its states and cut points."""
    problem: Problem
    prior_name: str
    summary: DataSummary
    cases: Cases | None
    """None if there were too many to keep."""
    notes: tuple[str, ...] = ()

    @property
    def network(self) -> Network:
        return _network(self.model)


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    """A network or a hidden Markov model, with all its states and cut points."""
    solution: Solution
    prior_name: str
    summary: DataSummary
    sampling: Sampling
    cases: Cases | None = None
    """The cases, if they were few enough to keep."""
    notes: tuple[str, ...] = ()
    """Assumptions and warnings that belong with every presentation of the result."""
    lack_of_cases: str = ""
    """For a posterior that was loaded without the file of its cases, a sentence that names it."""
    within: "Fitted | None" = None
    """For a model with groups: the fit that has their effects; see `learning/groups.py`."""
    observing: "Fitted | None" = None
    """Its twin for questions with no intervention, where findings are signs of a new group's effects."""
    only_observes: bool = False
    """Whether it is such a twin."""

    @property
    def whole(self) -> "Fitted":
        """The fit whose problem has the likelihood of the cases."""
        if self.model.groups and not (self.within or self.model._groupings):
            raise CasesWithheld(f"This needs each group's cases. {self.lack_of_cases}")
        return self.within or self

    @property
    def problem(self) -> Problem:
        return self.solution.problem

    def digest(self, token: str | None, identification: Sequence[Any]) -> Digest:
        problem = self.problem
        return Digest(
            token,
            problem.groups._replace(pieces=np.zeros(0, int)),
            self.solution.log_likelihood,
            self.solution.counts,
            problem.without_data,
            symmetries(problem),
            list(identification),
        )

    def was_fitted_to(self, cases: Cases) -> bool:
        """Whether these are all the fitted cases and no others, as far as the likelihood can tell."""
        if cases is self.cases:
            return True
        data = reduce_cases(self.model, cases)
        if not np.isclose(data.n_cases, self.problem.data.n_cases, rtol=1e-12):
            return False
        value, counts = data.expected_counts(self.solution.mean_point)
        is_as_likely = np.isclose(value, self.solution.log_likelihood, rtol=1e-9)
        return bool(is_as_likely and np.allclose(counts, self.solution.counts, rtol=1e-9))

    @property
    def is_exact(self) -> bool:
        """Whether no block needed MCMC, and the data has no survey weights."""
        return self.solution.sampled is None and not self.summary.is_survey

    @property
    def exactness(self) -> str:
        """The word for the posterior."""
        return "approximate" if self.summary.is_survey else "exact" if self.is_exact else "sampled"

    @property
    def converged(self) -> bool:
        return self.solution.sampled is None or self.solution.sampled.converged

    @property
    def network(self) -> Network:
        """The model, for work that only a network allows."""
        return _network(self.model)


class Evidence(NamedTuple):
    """The natural logarithm of the marginal likelihood P(D) of the cases in their order."""

    value: float
    error: float
    """Its standard error: 0 when exact, and NaN for an approximation whose error is unknown."""
    method: str
    """How it was found, and after a semicolon any reason to doubt it."""

    @property
    def caveat(self) -> str:
        return self.method.partition("; ")[2]

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.4f}{f' ± {self.error:.2g}' if self.error > 0 else ''} ({self.method})"


def _network(model: Model) -> Network:
    if not isinstance(model, Network):
        raise DirinetError(
            "This needs a network, and the posterior is of an HMM or another model over time. Ask it for "
            "`filter`, `smooth`, `viterbi`, `forecast` or `stationary`; or see `dirinet hmm --help`."
        )
    return model
