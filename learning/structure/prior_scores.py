"""Marginal likelihoods under a prior whose exponents differ from cell to cell, such as BDe.

Each family's whole table is laid out, so this is far slower than the scores on sparse counts.
"""

from functools import lru_cache

import numpy as np

from dirinet.analytic import rows as closed_forms
from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import Cases
from dirinet.core.errors import DirinetError
from dirinet.core.network.layout import Layout
from dirinet.core.network.model import Network
from dirinet.core.network.row_priors import Dirichlet, Hierarchical
from dirinet.core.nodes.base import Axis
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.priors.whole import BDeu, Jeffreys, Prior, Uniform
from dirinet.learning.structure.counting import PER_CELL, PER_TABLE, Rule
from dirinet.learning.structure.criteria import state_counts, table_counts
from dirinet.learning.structure.scores import ParentSet, Scorer
from dirinet.posterior.resolution import resolve_prior


def rule_of(prior: Prior) -> Rule | None:
    """The sparse rule that gives this prior's marginal likelihood, if there is one."""
    match None if prior.overrides else prior.default or Uniform():
        case Uniform():
            return Rule(PER_CELL, 1.0)
        case Jeffreys():
            return Rule(PER_CELL, 0.5)
        case Dirichlet(alpha):
            return Rule(PER_CELL, alpha)
        case BDeu(ess):
            return Rule(PER_TABLE, ess)
    return None


def refuse_hierarchical(*priors: object) -> None:
    if any(isinstance(prior, Hierarchical) for prior in priors):
        raise DirinetError(
            "A Hierarchical prior has no score in closed form. Search under BDeu, and then use `fit` or "
            "`compare` with it."
        )


class PriorCriterion:
    def __init__(self, prior: Prior, variables: Network) -> None:
        refuse_hierarchical(prior.default, *prior.overrides.values())
        overrides = prior.overrides.items()
        if by_row := [key for key, own in overrides if key.given or getattr(own, "_is_matrix", False)]:
            raise DirinetError(
                f"The prior for {str(by_row[0])!r} names parents or has a row for each of their settings, "
                "and parents change from graph to graph. "
                "To learn a graph, give priors for whole tables only."
            )
        self.n_states = state_counts(variables)
        self._axes = [Axis(name, variables.states(name), name) for name in variables.variables]
        self._priors = [Prior(prior.default)] * len(self._axes)
        for key, override in prior.overrides.items():
            self._priors[variables._position(key.table)] = Prior(prior.default, {key: override})
        self._cached = lru_cache(maxsize=2048)(self._resolved)

    def scorer(self, cases: Cases) -> Scorer:
        return _PriorScorer(self, cases.distinct()[0])

    def rows(self, child: int, parents: ParentSet) -> RowDistributions:
        return self._cached(child, parents)

    def _resolved(self, child: int, parents: ParentSet) -> RowDistributions:
        axes = [self._axes[v] for v in (*parents, child)]
        return resolve_prior(Layout([(axes[-1].name, axes)]), self._priors[child], fill_undefined=True)


class _PriorScorer(Scorer):
    def __init__(self, criterion: PriorCriterion, cases: Cases) -> None:
        self.n_states = criterion.n_states
        self._criterion = criterion
        self._cases = cases

    def families(self, child: int, parent_sets: Ints) -> Floats:
        return np.array([self._score(child, tuple(sorted(line[line >= 0].tolist()))) for line in parent_sets])

    def _score(self, child: int, parents: ParentSet) -> float:
        counts = table_counts(self._cases, self.n_states, child, parents)
        return float(closed_forms.log_marginal_likelihood(self._criterion.rows(child, parents), counts).sum())
