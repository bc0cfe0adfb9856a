"""Learning a graph from cases with gaps, by structural EM (Friedman, 1998).

Each iteration fills the gaps many times under the current network, and searches on the fillings as weighted
complete cases. The graph that is kept is the best by its score on the data as observed.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from dirinet.core.data.cases import Cases
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network
from dirinet.core.priors.whole import Prior
from dirinet.core.progress import checkpoint, report_progress, until
from dirinet.engine.data.case_inference import GapInference
from dirinet.learning.structure.candidates import AFTER_THE_SEARCH, Stop, never
from dirinet.learning.structure.counting import LIKELIHOOD, Rule
from dirinet.learning.structure.criteria import network_of
from dirinet.learning.structure.fillings import copies_of
from dirinet.learning.structure.network_scores import problem_of, quick_score, smoothed_estimate
from dirinet.learning.structure.scores import Graph
from dirinet.learning.structure.space import GraphSpace

MOST_ITERATIONS = 20
_PATIENCE = 3  # iterations without a better graph
_FILLINGS = 16


def structural_em(
    variables: Network,
    cases: Cases,
    scoring: Rule | Prior,
    space: GraphSpace,
    search: Callable[[Cases, Graph], Graph],
    rng: np.random.Generator,
    should_stop: Stop = never,
) -> Graph:
    """`search(complete cases, current graph)` gives the next graph.

    A graph that there is no time to score is kept only if it is the first one found. Its fillings come from
    the required arcs alone, so they cannot have made up a dependence. They can give a regression a maximum
    that the data does not, so under a likelihood even that graph needs its score.
    """
    cases = cases.distinct()[0]
    graph = space.required
    best = graph
    best_value = -np.inf
    best_at = 0
    copies = cache(lambda: copies_of(cases, _FILLINGS)[0])
    for iteration in range(MOST_ITERATIONS + 1):
        value = filled = None
        with until(lambda: should_stop(early=-AFTER_THE_SEARCH)):
            checkpoint()
            problem = problem_of(network := network_of(graph, variables), cases, scoring)
            point = smoothed_estimate(problem, rng)
            try:
                value = quick_score(problem, scoring, point, rng).value + space.graph_log_prior(graph)
            except DirinetError:  # the fillings gave a regression a maximum that the data does not
                value = -np.inf
        if value is None:
            may_have_none = variables.nodes and isinstance(scoring, Rule) and scoring.kind == LIKELIHOOD
            return graph if iteration == 1 and not may_have_none else best
        if value > best_value + 1e-3:
            best = graph
            best_value = value
            best_at = iteration
        report_progress("Structural EM", iteration)
        if iteration not in (best_at + _PATIENCE, MOST_ITERATIONS):
            with until(should_stop):
                checkpoint()
                filled = GapInference(network, copies()).completed(problem.layout.point_of(point.whole), rng)
        if filled is None or should_stop():
            break
        graph = search(filled, graph)
    return best
