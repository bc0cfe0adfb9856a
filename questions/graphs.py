"""Questions answered over graphs and parameters together.

Each draw is a graph, and parameters from their posterior under that graph. A family has its own random
stream, so every question sees the same parameters in a draw, and answers combine draw by draw. A table has
the score's prior. Any other family is the node that `fit` would choose, drawn from its closed form or else
by Laplace's approximation.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from dirinet.analytic import rows as closed_forms
from dirinet.analytic.nodes import node_posterior
from dirinet.core.arrays import Bools, Floats, Ints, evenly, log_sum_exp
from dirinet.core.data.cases import GAP, Cases, complete_values, concatenate
from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.network.graphs import reached
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Distribution, FamilyValues, Node
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.nodes.newton import laplace
from dirinet.core.progress import report_progress
from dirinet.engine.data.numeric_beliefs import NumericBeliefs
from dirinet.engine.findings import Findings
from dirinet.learning.choice import settled, with_nodes_chosen
from dirinet.learning.structure.convergence import family_counts
from dirinet.learning.structure.criteria import network_of, table_counts, table_size
from dirinet.learning.structure.posterior import DrawnGraphs
from dirinet.learning.structure.problem import GraphProblem
from dirinet.learning.structure.scores import Graph, ParentSet, family_weights
from dirinet.questions.answers import SHARE_WORTH_A_NOTE, note_on_share, share_lost
from dirinet.questions.draws import emptiness, interval_of, shares_of, weighted_mean
from dirinet.questions.joints import log_joints_at
from dirinet.questions.mixed.questions import question_for
from dirinet.questions.mixed.targets import Target
from dirinet.questions.question import Eliminated, Values
from dirinet.questions.reach import tied_to

type Family = tuple[int, ParentSet]

MOST_GRAPHS = 100
"""Where regressions have to be fitted for each, and in predictions."""
_DRAWS_OF_A_PREDICTION = 500
_FILLINGS = 5
_CAUSAL = "An intervention reads every graph as causal, and assumes that no common cause is missing."


class _Drawn(NamedTuple):
    """One family in the draws that have it."""

    draws: Ints
    points: Floats
    """(places, draws) the logarithms of a table's cells, or a node's parameters."""
    node: Node | None = None
    mean: Floats = np.zeros(0)
    emptiness: Floats = np.zeros(0)
    """Those two are a table's."""


class GraphDraws:
    def __init__(self, task: GraphProblem, drawn: DrawnGraphs) -> None:
        if task.variables.groups and not task.summary.is_survey:
            raise DirinetError(
                "Answers over graphs take no groups. Fit the likeliest `graphs()`, and ask each."
            )
        self._task = task
        self.graphs, self._fillings, self._completed, self._entropy = drawn
        self._variables = task.variables.replace(nodes=None, groups=None, covariates=())
        self._fitted: dict[Family, _Drawn] = {}
        self._notes: list[str] = []
        if len(set(self.graphs)) > MOST_GRAPHS and not all(map(task.is_table, family_counts(self.graphs))):
            self.graphs = [self.graphs[at] for at in _thinned(len(self.graphs), MOST_GRAPHS)]
            self._notes.append(f"It is approximate: {MOST_GRAPHS} of the drawn graphs stand for them all.")

    def answer(self, target: Target, findings: Findings) -> Values:
        """Graphs that agree on the ancestors of what is asked are taken together."""
        named = [*target.variables, *findings.variables]
        do = [*findings.do, *findings.set_to]
        values, forecasts, weights = np.empty((3, len(self.graphs)))
        with_data = np.empty((2, 2, len(self.graphs)))
        relevant = [_ancestral_families(graph, named, do) for graph in self.graphs]
        for draws, network, tables in self._networks(dict(enumerate(relevant))):
            question = question_for(replace(findings, network=network), target, len(self.graphs))
            points = _points(network, tables, draws)
            theta = network._layout.theta_of(points)[question.cells]
            if not isinstance(question, Eliminated):
                values[draws], weights[draws] = question.values(theta)
                forecasts[draws] = values[draws]
                with_data[..., draws] = weights[draws]
                continue
            values[draws] = question.values(theta, points[question.cells].copy)[0]
            with_data[..., draws] = parts = _at_means(question, tables, draws)
            weights[draws] = parts[0, 1]
            with np.errstate(invalid="ignore"):
                forecasts[draws] = np.exp(parts[0, 0] - parts[0, 1])
        if findings.ranges:  # a graph may leave out the density of one that is beside the point
            with_data -= np.where(weights > -np.inf, weights, 0)
            weights[weights > -np.inf] = 0
        notes = ["It is averaged over graphs as well as tables.", *self._notes, *([_CAUSAL] if do else [])]
        if (share := share_lost(*log_sum_exp(with_data, axis=2))) >= SHARE_WORTH_A_NOTE:
            notes[:0] = note_on_share(share, question, "no data, and so on the prior")
        predictive = float(weighted_mean(forecasts, shares_of(weights)))
        return Values(values, predictive, False, share, tuple(notes))

    def predict(self, cases: Cases, target: int, tails: tuple[float, float] | None) -> Floats:
        """(cases, columns) the chance of each state, or a number's mean; then their lower and upper ends."""
        graph = self._variables._graph
        variables = np.arange(len(cases.codes))
        cases = cases.without(graph, variables == target)
        is_gap = cases.codes == GAP
        around = cache(partial(_families_around, target, is_gap.any(axis=1), ~is_gap.all(axis=1)))
        most = _DRAWS_OF_A_PREDICTION if len(set(self.graphs)) <= MOST_GRAPHS else MOST_GRAPHS
        relevant = {draw: around(self.graphs[draw]) for draw in np.unique(_thinned(len(self.graphs), most))}
        size = int(self._task.criterion.n_states[target])
        enforce(
            "memory_bytes", 24 * size * len(cases) * len(relevant), "Predicting", "Give fewer cases at once."
        )
        found = []
        for draws, network, families in self._networks(relevant):
            members = [v for child, parents in families for v in (child, *parents)]
            shown = cases.without(graph, ~np.isin(variables, members))
            found.append(_predictions(network, _points(network, families, draws), shown, target))
        by_draw = np.concatenate(found, axis=2)
        return np.hstack([by_draw.mean(axis=2), *(interval_of(by_draw, tails) if tails else ())])

    def _networks(
        self, relevant: dict[int, tuple[Family, ...]]
    ) -> Iterator[tuple[list[int], Network, dict[Family, _Drawn]]]:
        """From the families that matter in each draw: draws that agree, their network, and its families."""
        alike: dict[tuple[Family, ...], list[int]] = defaultdict(list)
        for draw, families in relevant.items():
            alike[families].append(draw)
        drawn = self._families({family for families in alike for family in families})
        names = self._variables.variables
        for done, (families, draws) in enumerate(alike.items()):
            own = {family: drawn[family] for family in families}
            graph = tuple(dict(families).get(v, ()) for v in range(len(names)))
            nodes = {names[child]: one.node for (child, _), one in own.items() if one.node}
            yield draws, network_of(graph, self._variables, nodes=nodes), own
            report_progress("Averaging over graphs", done + 1, len(alike))

    def _families(self, families: set[Family]) -> dict[Family, _Drawn]:
        users: dict[Family, list[int]] = defaultdict(list)
        for draw, graph in enumerate(self.graphs):
            for family in families.intersection(enumerate(graph)):
                users[family].append(draw)
        tables = list(filter(self._task.is_table, users))
        cells = sum(
            table_size(self._task.criterion.n_states, *family) * len(users[family]) for family in tables
        )
        enforce("memory_bytes", 40 * cells, "Drawing tables for every graph", "Use fewer draws or parents.")
        for done, family in enumerate(fresh := users.keys() - tables - self._fitted.keys()):
            self._fitted[family] = self._node(*family, users[family])
            report_progress("Fitting regressions", done + 1, len(fresh))
        return self._fitted | {family: self._table(*family, users[family]) for family in tables}

    def _table(self, child: int, parents: ParentSet, draws: list[int]) -> _Drawn:
        criterion = self._task.criterion
        fillings = [self._fillings[draw] for draw in draws]
        by_filling = {
            filling: table_counts(self._completed(filling), criterion.n_states, child, parents)
            for filling in set(fillings)
        }
        prior = criterion.rows(child, parents)
        counts = np.array([by_filling[f] for f in fillings]).T * self._task.share_seen((child, *parents))
        usual = counts.mean(axis=1)  # one filling puts a whole case into a row that it only might have used
        posterior = closed_forms.posterior(prior, counts)
        log_theta = posterior.log_draws(self._stream(child, parents), len(draws))
        mean = closed_forms.bayesian_estimate(posterior)
        return _Drawn(np.array(draws), log_theta, None, mean, emptiness(prior, usual))

    def _node(self, child: int, parents: ParentSet, draws: list[int]) -> _Drawn:
        """It is fitted to a few of its draws' fillings together."""
        variables = self._variables
        name = variables.variables[child]
        fillings = dict.fromkeys(self._fillings[draw] for draw in evenly(draws, _FILLINGS))
        cases = concatenate(list(map(self._completed, fillings)))
        weights = family_weights(cases, child) / len(fillings)
        cases = replace(cases, weights=weights, intervened=None)
        others = {other: Gaussian() for other in variables.numeric if other != name}
        graph = tuple(parents if v == child else () for v in range(len(variables.variables)))
        model = network_of(graph, variables, nodes=others | self._task.named(child, parents))
        model = with_nodes_chosen(model, cases)[0]
        values = complete_values(model._graph, child, cases)[1]
        node = settled(model._bound(name), values)
        weights = weights * self._task.share_seen((child, *parents))
        points = _posterior_draws(node, values, weights, self._stream(child, parents), len(draws))
        return _Drawn(np.array(draws), points, node.node)

    def _stream(self, child: int, parents: ParentSet) -> np.random.Generator:
        return np.random.default_rng([self._entropy, child, len(parents), *parents])


def _posterior_draws(
    node: Distribution, values: FamilyValues, weights: Floats, rng: np.random.Generator, n: int
) -> Floats:
    statistics = node.statistics(node.design(values), weights[None])
    if node.is_conjugate:
        return node_posterior(node, statistics).draws(rng, n)
    return laplace(node, statistics, node.prior.centre).parameters(rng.standard_normal((n, node.size)))[0].T


def _thinned(n_draws: int, n_runs: int) -> Ints:
    """For each draw, the one that stands for it: the first of its run."""
    runs = np.arange(n_draws) * n_runs // n_draws
    return np.searchsorted(runs, runs)


def _points(network: Network, families: dict[Family, _Drawn], draws: list[int]) -> Floats:
    """(size, draws). The places of the other families play no part."""
    points = np.zeros((network._layout.size, len(draws)))
    for (child, _), drawn in families.items():
        places = network._layout.places(network.variables[child])
        points[places] = drawn.points[:, np.searchsorted(drawn.draws, draws)]
    return points


def _at_means(question: Eliminated, tables: dict[Family, _Drawn], draws: list[int]) -> Floats:
    """(2, 2, draws) log P(event, evidence) and log P(evidence): at the tables' means, and at those without
    the rows that have no data."""
    layout = question.network._layout
    mean, empty = np.zeros((2, layout.n_cells, len(draws)))
    for (child, _), drawn in tables.items():
        if not drawn.node:
            cells = layout.places(question.network.variables[child])
            mean[cells] = drawn.mean[:, np.searchsorted(drawn.draws, draws)]
            empty[cells] = drawn.emptiness[:, None]
    with_data = mean * (1 - empty * question.relevant_cells[:, None])
    return np.array(np.hsplit(question.query.log_parts(np.hstack([mean, with_data])[question.cells]), 2))


def _predictions(network: Network, points: Floats, cases: Cases, target: int) -> Floats:
    """(cases, states or 1, draws)"""
    if network.variables[target] in network.numeric:
        beliefs = NumericBeliefs(network, cases, (np.arange(len(cases.codes)) == target)[:, None])
        return beliefs(points).mean[np.argsort(beliefs.cases), None]
    return shares_of(log_joints_at(network, points, cases, target).T).T.swapaxes(0, 1)


def _ancestral_families(graph: Graph, named: Collection[int], do: Collection[int] = ()) -> tuple[Family, ...]:
    found = reached(named, lambda v: () if v in do else graph[v])
    return tuple((v, graph[v]) for v in sorted(found.difference(do)))


def _families_around(target: int, has_gaps: Bools, is_seen: Bools, graph: Graph) -> tuple[Family, ...]:
    """Those that bear on the target in some case: its own and its children's, and so on through gaps."""
    families = {
        (child, parents): {v for v in (child, *parents) if has_gaps[v]}
        for child, parents in _ancestral_families(graph, [target, *np.flatnonzero(is_seen).tolist()])
    }
    return tuple(sorted(tied_to([target], families)))
