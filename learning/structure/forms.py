"""The default score. A family has a few possible forms, and the log marginal likelihood of its best.

    a category  a table, under BDe about the variables' own shares; or a logistic regression
    a number    a Gaussian regression of its values, or of its normal scores on its parents'; or one of its
                values for each setting of one or two categories

BDeu would expect a rare state to be common, and so take such a variable as a parent just to halve a table's
exponents. Normal scores make a copula: a skewed or heavy-tailed number is then explained by its own shape,
and not by whichever variable happens to pick out its extreme cases.

Where cases come in groups, every family is a regression with an effect for each group, as in `fit`. A
variable that is constant within groups has none, and counts once for each.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, cast

import numpy as np

from dirinet.analytic.bge import BGe
from dirinet.core.arrays import Floats, Ints
from dirinet.core.data.cases import GAP, Cases, has_gaps
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Node
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.nodes.logistic import Logistic
from dirinet.core.priors.rows import RowDistributions
from dirinet.core.priors.whole import BDe, Prior
from dirinet.engine.data.groups import one_for_each
from dirinet.learning.structure.additive import ISS_MU, Gaussians, Logistics
from dirinet.learning.structure.columns import Columns, Ranks, by_quartiles
from dirinet.learning.structure.counting import PER_TABLE, Rule, row_shares
from dirinet.learning.structure.criteria import CountCriterion, state_counts
from dirinet.learning.structure.fillings import filled
from dirinet.learning.structure.grouped import Groups
from dirinet.learning.structure.regressions import MixedCriterion
from dirinet.learning.structure.scores import CountScorer, ParentSet, Scorer, extended, padded
from dirinet.learning.structure.tails import far_from_normal

TABLE, LOGISTIC, VALUES, RANKS, BY_SETTING = "table", "logistic", "values", "ranks", "by setting"
NAMED = {LOGISTIC: Logistic(terms="auto"), BY_SETTING: Gaussian("all")}
"""The nodes that stand for these forms in a model."""
ESS = 4.0
_FULL_ROWS = 100
"""A table with three parents or more, and fewer cases than this for each row, may be a regression instead."""
_MOST_TIED = 0.5
"""A number with more than this share at one value is nothing like normal, and is taken by its ranks."""
_PRICE_OF_SETTINGS = 3.0
_PRICE_WITH_TAILS = 25.0
"""Heavy tails and ties look like unequal variances."""


@dataclass(frozen=True, eq=False)
class AutoCriterion:
    variables: Network
    shares: Floats
    """(variables, most states) each state's share of the cases."""
    has_regressions: bool
    groups: Groups | None = None
    of_groups: tuple[int, ...] = ()
    """The variables that are constant within groups."""

    @staticmethod
    def of(variables: Network, cases: Cases, groups: Ints | None = None) -> "AutoCriterion":
        """Categories with gaps have tables alone, under which the gaps can be summed out."""
        n_states = state_counts(variables)
        is_seen = cases.codes != GAP
        counts = np.zeros((len(n_states), n_states.max()))
        for v, size in enumerate(n_states):
            counts[v, :size] = 1 + np.bincount(cases.codes[v] + 1, cases.weights, size + 1)[1:]
        shares = counts / counts.sum(axis=1, keepdims=True)
        if groups is None:
            return AutoCriterion(variables, shares, bool(variables.numeric or is_seen.all()))
        of_groups = (
            v
            for v, seen in enumerate(is_seen)
            if one_for_each(cases.values(variables._graph, v)[seen], groups[seen]) is not None
        )
        return AutoCriterion(variables, shares, True, Groups(groups), tuple(of_groups))

    def completed(self, cases: Cases) -> tuple["AutoCriterion", Cases]:
        """The cases with any gaps filled, if regressions need that; and the criterion for them."""
        if not (self.has_regressions and has_gaps(cases)):
            return self, cases
        cases, groups = filled(self.variables, cases, self.groups)
        return replace(self, groups=groups), cases

    @cached_property
    def n_states(self) -> Ints:
        return state_counts(self.variables)

    @cached_property
    def tables(self) -> CountCriterion:
        return CountCriterion(Rule(PER_TABLE, ESS), self.n_states)

    @cached_property
    def prior(self) -> Prior:
        """That of the tables."""
        states = self.variables.declared_states
        tables = {
            name: self.shares[self.variables._position(name), : len(own)] for name, own in states.items()
        }
        return (
            Prior(BDe(Network(dict.fromkeys(states, ()), states, tables=tables), ESS)) if states else Prior()
        )

    def scorer(self, cases: Cases) -> Scorer:
        categories = Cases(cases.codes, cases.weights, cases.intervened)
        tables = CountScorer(self.tables.rule, categories, self.n_states, self.shares)
        return AutoScorer(self, cases, tables) if self.has_regressions else tables

    def rows(self, child: int, parents: ParentSet) -> RowDistributions:
        alpha = ESS * row_shares(self.shares, self.n_states, (*parents, child))
        return replace(self.tables.rows(child, parents), alpha=alpha)


class Form(NamedTuple):
    kind: str
    score: float
    curves: ParentSet = ()
    """The parents that act through one."""


class AutoScorer(Scorer):
    is_screened = True

    def __init__(self, criterion: AutoCriterion, cases: Cases, tables: CountScorer) -> None:
        self._criterion = criterion
        self.n_states = criterion.n_states
        self._variables = variables = criterion.variables
        self._groups = criterion.groups
        self._cases = cases if self._groups else cases.distinct()[0]
        self._tables = tables
        self._is_number = np.append(np.isin(variables.variables, variables.numeric), False)
        self._log_states = np.append(np.log(criterion.n_states), 0.0)
        self._most_log_rows = math.log(max(cases.total, 1) / _FULL_ROWS)

    @property
    def has_approximated(self) -> bool:
        """Whether any score so far was more than a table's."""
        return bool(self._groups or self._variables.numeric or "_logistics" in vars(self))

    def families(self, child: int, parent_sets: Ints) -> Floats:
        return reduce(np.maximum, self.by_form(child, parent_sets).values())

    def extensions(self, child: int, parents: ParentSet, extras: Ints) -> Floats:
        lines = extended(parents, extras)
        if child in self._criterion.of_groups:
            return self._once_a_group.extensions(child, parents, extras)
        if self._is_number[child]:
            return self.families(child, lines)
        is_table, is_regression = self._may_be(child, lines)
        scores = np.full(len(extras), -np.inf)
        if is_table.any():
            scores[is_table] = self._tables.extensions(child, parents, extras[is_table])
        if is_regression.any():
            rivals = scores[is_regression]
            found = self._logistics.extensions(child, parents, extras[is_regression], rivals)
            scores[is_regression] = np.maximum(rivals, found)
        return scores

    def form(self, child: int, parents: ParentSet) -> Form:
        """The family's best."""
        if child in self._criterion.of_groups:
            return self._once_a_group.form(child, parents)
        line = padded([parents])
        kind, (score,) = max(self.by_form(child, line).items(), key=lambda pair: pair[1][0])
        if kind in (TABLE, BY_SETTING):
            return Form(kind, score)
        if kind != LOGISTIC and score == self._gaussians[kind].straight(child, line)[0]:
            return Form(kind, score)
        is_curved = (self._logistics if kind == LOGISTIC else self._gaussians[kind]).terms(child)[0]
        return Form(kind, score, tuple(u for u in parents if is_curved[u]))

    def form_of_node(self, child: int, parents: ParentSet, node: Node | None) -> Form | None:
        """The best, or that which a `NAMED` node stands for; or None if it has no such form here."""
        form = self.form(child, parents)
        return form if form.score > -np.inf and node in (None, NAMED.get(form.kind)) else None

    def by_form(self, child: int, parent_sets: Ints) -> dict[str, Floats]:
        """−∞ where a form does not apply."""
        if child in self._criterion.of_groups:
            return self._once_a_group.by_form(child, parent_sets)
        first, second = np.full((2, len(parent_sets)), -np.inf)
        if not self._is_number[child]:
            is_table, is_regression = self._may_be(child, parent_sets)
            first[is_table] = self._tables.families(child, parent_sets[is_table])
            for line in np.flatnonzero(is_regression):
                parents = tuple(sorted(u for u in parent_sets[line].tolist() if u >= 0))
                second[line] = self._logistics.family(child, parents)
            return {TABLE: first, LOGISTIC: second}
        scores = {RANKS: self._gaussians[RANKS].families(child, parent_sets)}
        if self._ranks[child].tied <= _MOST_TIED:
            n_categories = ((parent_sets >= 0) & ~self._is_number[parent_sets]).sum(axis=1)
            if len(at := np.flatnonzero((n_categories > 0) & (n_categories <= 2))) and not self._groups:
                first[at] = self._by_setting.families(child, parent_sets[at]) - self._prices[child]
            scores |= {VALUES: self._gaussians[VALUES].families(child, parent_sets), BY_SETTING: first}
        return scores

    def _may_be(self, child: int, parent_sets: Ints) -> tuple[np.ndarray, np.ndarray]:
        """For each set, whether the category may have a table, and whether a regression."""
        is_table = ~self._is_number[parent_sets].any(axis=1)
        if self.n_states[child] == 1:
            return np.ones_like(is_table), np.zeros_like(is_table)
        if self._groups:
            return np.zeros_like(is_table), np.ones_like(is_table)
        is_thin = self._log_states[parent_sets].sum(axis=1) > self._most_log_rows
        return is_table, ~is_table | (is_thin & ((parent_sets >= 0).sum(axis=1) >= 3))

    @cached_property
    def _once_a_group(self) -> "AutoScorer":
        groups = cast(Groups, self._groups)
        weights = self._cases.frequencies / groups.sums(self._cases.frequencies)[groups.codes]
        criterion = replace(self._criterion, groups=None, of_groups=())
        return cast(AutoScorer, criterion.scorer(replace(self._cases, weights=weights)))

    @cached_property
    def _values(self) -> dict[int, Floats]:
        """By number, standardised."""
        variables = self._variables
        scales = {variables._position(name): variables.scales[name] for name in variables.numeric}
        return {
            v: (self._cases.values(variables._graph, v) - centre) / spread
            for v, (centre, spread) in scales.items()
        }

    @cached_property
    def _ranks(self) -> dict[int, Ranks]:
        return {v: Ranks.of(own, self._cases.frequencies) for v, own in self._values.items()}

    def _columns(self, numbers: dict[int, Floats]) -> Columns:
        values = [numbers.get(v, codes) for v, codes in enumerate(self._cases.codes)]
        return Columns(values, self.n_states, self._cases.frequencies)

    @cached_property
    def _logistics(self) -> Logistics:
        numbers = {v: by_quartiles(own, self._cases.frequencies) for v, own in self._values.items()}
        return Logistics(self._columns(numbers), self._cases, self._groups, self.n_states)

    @cached_property
    def _gaussians(self) -> dict[str, Gaussians]:
        scores = {v: ranks.scores for v, ranks in self._ranks.items()}
        return {VALUES: self._regressions(self._values, {}), RANKS: self._regressions(scores, self._ranks)}

    def _regressions(self, numbers: dict[int, Floats], ranks: dict[int, Ranks]) -> Gaussians:
        variables = self._variables
        cases = self._cases
        centres, spreads = np.transpose([variables.scales[name] for name in variables.numeric])[..., None]
        in_units = replace(cases, numbers=centres + spreads * np.array(list(numbers.values())))
        wishart = BGe(ISS_MU).settled(variables, in_units)
        diagonal, costs, ties = np.zeros((3, len(cases.codes)))
        log_slopes = np.zeros(cases.codes.shape)
        diagonal[list(numbers)] = wishart.of_columns(variables.numeric)[1][1:]
        log_slopes[list(numbers)] = -np.log(spreads)
        for v, own in ranks.items():
            log_slopes[v] += own.log_slopes
            costs[v] = own.cost
            ties[v] = 1 - np.average(own.scores**2, weights=cases.frequencies)
        return Gaussians(self._columns(numbers), cases, self._groups, diagonal, log_slopes, costs, ties)

    @cached_property
    def _by_setting(self) -> Scorer:
        variables = self._variables.replace(nodes=dict.fromkeys(self._variables.numeric, Gaussian("all")))
        wishart = BGe(ISS_MU).settled(variables, self._cases)
        return MixedCriterion(self._criterion.tables, variables, wishart).scorer(self._cases)

    @cached_property
    def _prices(self) -> Floats:
        names = self._variables.variables
        odd = far_from_normal(self._variables, ((),) * len(names), self._cases)
        return np.where(np.isin(names, odd), _PRICE_WITH_TAILS, _PRICE_OF_SETTINGS)
