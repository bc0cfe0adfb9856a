"""One problem of learning a graph: the cases, the graphs that are allowed, and what they are judged by."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from dirinet.analytic.bge import NormalWishart, under_bge, unexplained
from dirinet.core.arrays import Bools, Floats, Ints
from dirinet.core.data.cases import GAP, Cases, has_gaps
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, LimitError, Note, listing
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Node
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.priors.whole import Prior, as_prior
from dirinet.learning.structure.candidates import Stop, never
from dirinet.learning.structure.choice import AUTO, ScoreChoice
from dirinet.learning.structure.counting import Rule
from dirinet.learning.structure.criteria import CountCriterion, Criterion, graph_of, network_of, state_counts
from dirinet.learning.structure.equivalence import compelled_arcs, told_by_interventions
from dirinet.learning.structure.fillings import FILLINGS
from dirinet.learning.structure.forms import NAMED, AutoCriterion, AutoScorer
from dirinet.learning.structure.network_scores import Scored, problem_of, score_network, scored_forms
from dirinet.learning.structure.order_search import search_orderings
from dirinet.learning.structure.prior_scores import PriorCriterion, rule_of
from dirinet.learning.structure.regressions import MixedCriterion
from dirinet.learning.structure.scores import Graph, ParentSet, Scorer, family_score, graph_score
from dirinet.learning.structure.space import GraphSpace
from dirinet.learning.structure.tails import far_from_normal, normal_scores
from dirinet.posterior.fitted import MISSING_AT_RANDOM

TOWARD_NUMBERS = (
    "Under this score a category has no number for a parent, so an arc between the two points to the number, "
    "whichever is the cause. The default score allows both."
)
GROUPED = "Cases come in groups of {}, and what the cases of a group have in common makes no link."
FILLED = (
    f"The gaps were filled {FILLINGS} times over by regressions on the other columns, so the scores are "
    "approximate."
)


class Observations(NamedTuple):
    """A table as it was read for a search."""

    variables: Network
    cases: Cases
    summary: DataSummary
    groups: Ints | None = None
    """Each case's, if the groups have effects."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class GraphProblem:
    variables: Network
    """With states, bins, scales, and nodes under the score's prior; and no arcs."""
    cases: Cases
    """The default score has their gaps filled, if some variables are numbers."""
    summary: DataSummary
    choice: ScoreChoice
    criterion: Criterion
    space: GraphSpace
    warnings: tuple[str, ...]
    """With any plain notes on how the table was read."""
    observed: Floats | None = None
    """By variable, the share of the cases that showed it, if the gaps were filled."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.variables.variables

    @property
    def assumptions(self) -> tuple[str, ...]:
        is_mixed = 0 < len(self.variables.numeric) < len(self.names)
        stated = {
            TOWARD_NUMBERS: is_mixed and self.choice.tables != AUTO,
            GROUPED.format(listing(self.variables.groups)): bool(self.variables.groups),
            FILLED: self.is_filled,
            MISSING_AT_RANDOM: self.is_filled or has_gaps(self.cases),
        }
        return tuple(text for text, applies in stated.items() if applies)

    @property
    def has_forms(self) -> bool:
        return isinstance(self.criterion, AutoCriterion) and self.criterion.has_regressions

    @property
    def is_filled(self) -> bool:
        return self.observed is not None

    @property
    def is_approximate(self) -> bool:
        return self.has_forms and cast(AutoScorer, self.scorer).has_approximated

    @cached_property
    def scorer(self) -> Scorer:
        """Of the cases, if they are complete."""
        return self.criterion.scorer(self.cases)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.summary.notes, *self.warnings, *self.assumptions)

    @property
    def scoring(self) -> Rule | Prior:
        return self.choice.scoring(self.variables, self.cases)

    @property
    def score_name(self) -> str:
        return self.choice.name(self.variables)

    def scored(self, graph: Graph) -> Scored:
        if not has_gaps(self.cases):
            if isinstance(self.scorer, AutoScorer):
                forms = [self.scorer.form(*family) for family in enumerate(graph)]
                return scored_forms(forms, self.is_filled)
            return Scored(graph_score(self.scorer, graph))
        rng = np.random.default_rng(0)  # EM's one start is not random
        return score_network(network_of(graph, self.variables), self.cases, self.scoring, rng)

    def named(self, child: int, parents: ParentSet) -> dict[str, Node]:
        """The family's node, if the default score has it in a form that `fit` would not choose by itself."""
        if (
            self.has_forms
            and parents
            and (kind := cast(AutoScorer, self.scorer).form(child, parents).kind) in NAMED
        ):
            return {self.names[child]: NAMED[kind]}
        return {}

    def is_table(self, family: tuple[int, ParentSet]) -> bool:
        return self.names[family[0]] not in self.variables.numeric and not self.named(*family)

    def share_seen(self, members: Sequence[int]) -> float:
        """What the filled cases are worth to a family: about the share that showed all its members."""
        return 1.0 if self.observed is None else float(self.observed[list(members)].prod())

    def compelled(self, graph: Graph) -> Bools:
        """The arcs whose directions the independences, the constraints or interventions settle."""
        return compelled_arcs(graph, self._cannot_turn)

    @cached_property
    def _cannot_turn(self) -> Bools:
        return ~self.space.allowed.T | told_by_interventions(self.cases)

    def network(self, graph: Graph) -> Network:
        """The graph as users get it: with the kinds of its nodes, and nothing of the score's prior.

        The default score leaves it to `fit` to choose a number's kind, and every node's terms.
        """
        if self.choice.tables == AUTO:
            named = {name: node for family in enumerate(graph) for name, node in self.named(*family).items()}
            return network_of(graph, self.variables, nodes=named, numeric=self.variables.numeric, scales=None)
        nodes = {name: Gaussian(node.options.get("by", ())) for name, node in self.variables.nodes.items()}
        return network_of(graph, self.variables, nodes=nodes, scales=None)


def graph_problem(
    table: Observations, choice: ScoreChoice, space: GraphSpace, should_stop: Stop = never
) -> GraphProblem:
    """`should_stop` ends the first look at numbers."""
    variables, cases, summary, groups, on_reading = table
    names = variables.variables
    warnings = []
    constant = [
        name
        for name, line in zip(names, cases.codes, strict=True)
        if name not in variables.nodes and len(cases) > 1 and ((line == GAP) | (line == line.max())).all()
    ]
    if constant:
        space = space.isolating(map(variables._position, constant))
        warnings.append(
            f"The column {listing(constant)} is constant, so the data says nothing about its arcs. It gets "
            "none but those that are required."
        )
    if not choice.treats_equivalents_alike and len(variables.numeric) < len(names):
        warnings.append(
            f"{choice.name(variables)} scores equivalent graphs differently, so it prefers some directions "
            "for reasons that are not in the data. BDeu and BIC do not."
        )
    criterion: Criterion
    observed = None
    if choice.tables == AUTO:
        choice.wishart(variables, cases)  # refuses a constant
        criterion = AutoCriterion.of(variables, cases, groups)
        space = space.closing(criterion.of_groups)
        warnings += _collinear(variables, cases, choice) if variables.numeric else []
        if criterion.has_regressions and has_gaps(cases):
            observed = np.average(cases.codes != GAP, 1, cases.frequencies)
            criterion, cases = criterion.completed(cases)
    elif variables.numeric:
        criterion, about_numbers = _for_numbers(variables, cases, choice, space, should_stop)
        variables = criterion.variables
        warnings = warnings + about_numbers
    elif (
        rule := scoring if isinstance(scoring := choice.scoring(variables, cases), Rule) else rule_of(scoring)
    ):
        criterion = CountCriterion(rule, state_counts(variables))
    else:
        _refuse_zeros_with_gaps(choice, cases)
        criterion = PriorCriterion(as_prior(scoring), variables)
        problem_of(network_of(space.required, variables), cases, scoring)  # refuses cases that it rules out
    notes = (*on_reading, *choice.notes, *map(Note, warnings))
    task = GraphProblem(variables, cases, summary, choice, criterion, space, notes, observed)
    for child, parents in enumerate(space.required if task.has_forms else ()):
        if parents and family_score(task.scorer, child, parents) == -math.inf:
            raise LimitError(
                f"With the parents that are required, {names[child]!r} is a regression with too many "
                "coefficients to search over. Merge some states, or cut the numbers with `bins`."
            )
    return task


def as_scored(
    network: Network, cases: Cases, choice: ScoreChoice, open_nodes: Sequence[str]
) -> tuple[Network, list[Note]]:
    """The network under the score's prior. The `open_nodes` get the kind that a search would give them."""
    wishart = choice.wishart(network, cases)
    odd = []
    mixed = [name for name in open_nodes if not set(network.parents(name)).issubset(network.numeric)]
    if mixed and choice.numbers and choice.numbers.by == "auto":
        odd = [name for name in far_from_normal(network, graph_of(network), cases) if name in mixed]
    notes = [Note(_tails_warning(odd, is_additive=True))] if odd else []
    return _with_nodes(network, open_nodes, choice, wishart, odd), notes


def _for_numbers(
    variables: Network, cases: Cases, choice: ScoreChoice, space: GraphSpace, should_stop: Stop
) -> tuple[MixedCriterion, list[str]]:
    """The criterion, and its warnings. Tails are judged in the graph of a short search on complete cases."""
    if not isinstance(rule := choice.scoring(variables, cases), Rule):
        raise DirinetError(
            f"{rule} is a prior for tables, and a search over numbers needs a named score. Use score='bdeu' "
            "with `ess`, BGe(...) or 'bic'."
        )
    wishart = choice.wishart(variables, cases)
    tables = CountCriterion(rule, state_counts(variables))
    warnings = _collinear(variables, cases, choice)
    pilot = space.required

    def criterion(odd: Sequence[str]) -> MixedCriterion:
        return MixedCriterion(
            tables, _with_nodes(variables, variables.numeric, choice, wishart, odd), wishart
        )

    complete = cases.take(np.flatnonzero((cases.codes != GAP).all(axis=0)))
    is_mixed = len(variables.numeric) < len(variables.variables)
    if is_mixed or not wishart:
        scorer = criterion(()).scorer(normal_scores(variables, complete))
        if all(family_score(scorer, *family) > -math.inf for family in enumerate(pilot)):
            rng = np.random.default_rng(0)  # the score must not depend on the user's seed
            pilot = search_orderings(scorer, space, rng, effort=0.1, should_stop=should_stop)
        else:  # too few cases are complete, or else this says why there is no estimate
            score_network(network_of(pilot, criterion(()).variables), cases, rule, np.random.default_rng(0))
    if odd := far_from_normal(variables, pilot, cases):
        warnings.append(
            _tails_warning(odd, is_mixed and bool(choice.numbers and choice.numbers.by == "auto"))
        )
    return criterion(odd if is_mixed else ()), warnings


def _with_nodes(
    network: Network,
    names: Iterable[str],
    choice: ScoreChoice,
    wishart: NormalWishart | None,
    odd: Sequence[str],
) -> Network:
    by = choice.numbers.by if choice.numbers else "all"
    nodes = {
        name: Gaussian(() if by == "none" or (by == "auto" and name in odd) else "all") for name in names
    }
    network = network.replace(nodes={**network.nodes, **nodes})
    return under_bge(network, wishart) if wishart else network


def _tails_warning(names: Sequence[str], is_additive: bool) -> str:
    done = " It gets one variance, and its parents' effects add up." if is_additive else ""
    return (
        f"The column {listing(names)} is far from normal, with heavy tails or many ties, so a few cases can "
        f"make an arc at it.{done} Consider its logarithm or its ranks, or cut it with `bins`."
    )


def _collinear(variables: Network, cases: Cases, choice: ScoreChoice) -> list[str]:
    squares, spare = unexplained(variables, cases)
    if not (
        names := [name for name, own in zip(variables.numeric, squares, strict=True) if own < 1e-9 * spare]
    ):
        return []
    fault = f"The column {listing(names)} is an exact linear function of others"
    if choice.numbers is None:
        raise DirinetError(f"{fault}, so the likelihood has no maximum. Leave one out with `ignore`.")
    return [f"{fault}, so the data cannot tell which of them an arc belongs to. Leave one out with `ignore`."]


def _refuse_zeros_with_gaps(choice: ScoreChoice, cases: Cases) -> None:
    """Gaps filled under one graph would break such a zero, and so rule out every graph that has it."""
    tables = choice.prior_network.tables if choice.prior_network and has_gaps(cases) else {}
    if zeros := [name for name, table in tables.items() if not table.all()]:
        raise DirinetError(
            f"The prior network's table of {listing(zeros)} has a probability of 0, which a search cannot "
            "use on data with gaps. Allow it a small probability, or use score='bdeu'."
        )
