"""Scoring a graph, and searching for the best one."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any, Unpack

import numpy as np

from dirinet._inputs import as_network
from dirinet._structure.inputs import GraphProblem, ScoreChoice, read_graph_problem
from dirinet._structure.learned import LearnedStructure
from dirinet.analytic.structure.criteria import CountCriterion, network_of
from dirinet.analytic.structure.exact_search import best_graph, search_bytes
from dirinet.analytic.structure.network_scores import Scored, score_network
from dirinet.analytic.structure.order_search import search_orderings
from dirinet.analytic.structure.scores import Graph
from dirinet.analytic.structure.structural_em import structural_em
from dirinet.core.data.cases import Cases, has_gaps
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, notify
from dirinet.core.limits import current_limits, enforce
from dirinet.core.network.model import Network
from dirinet.core.validate import Seed, generator, one_of, positive
from dirinet.formats.tables import Reading, read_cases

MOST_EXACT_WORK = 2e10  # about a minute, in cells visited


def score(
    model: Any,
    data: Any,
    *,
    score: Any = "bdeu",
    ess: float = 1,
    seed: Seed = None,
    **reading: Unpack[Reading],
) -> float:
    """How well a graph fits the data: a natural logarithm, and higher is better.

    Parameters
    ----------
    score
        "bdeu", "k2", "bds", "bic" (LL − p/2 · log N), "aic" (LL − p) or "loglik"; or a prior such as
        `BDe(network, 10)`, for the log marginal likelihood under it.
    ess
        The equivalent sample size of "bdeu" and "bds".

    Notes
    -----
    Gaps and hidden variables are summed out. If the value is then an approximation, a notice says so.
    """
    choice = ScoreChoice.of(score, ess)
    value, approximation = scored(model, data, choice, seed, reading)[0]
    if approximation:
        notify(
            f"Some values are missing or hidden, so this {choice} score is approximate ({approximation}). "
            "`compare` estimates marginal likelihoods with a standard error."
        )
    return value


def scored(
    model: Any, data: Any, choice: ScoreChoice, seed: Seed, reading: Reading
) -> tuple[Scored, DataSummary]:
    rng = generator(seed)
    network, cases, summary = read_cases(data, choice.with_states(as_network(model)), **reading)
    return score_network(network, cases, choice.scoring(cases), rng), summary


def learn_structure(
    data: Any,
    *,
    score: Any = "bdeu",
    ess: float = 1,
    method: str = "auto",
    max_parents: int | None = None,
    required: Any = (),
    forbidden: Any = (),
    tiers: Any = (),
    graph_prior: Any = "uniform",
    variables: Iterable[str] | Network | None = None,
    ignore: Iterable[str] = (),
    effort: float = 1,
    time_limit: float | None = None,
    seed: Seed = None,
    **reading: Unpack[Reading],
) -> LearnedStructure:
    """The graph with the highest score + log prior. The result can be given to `fit` as its model.

    Parameters
    ----------
    score, ess
        As in `score`.
    method
        "exact" proves its graph the best, by dynamic programming. "orderings" searches over orderings of
        the variables. "auto" is exact where that takes about a minute or less.
    required, forbidden
        Arcs, as "A -> B, * -> C" or a list of pairs; * stands for every other variable.
    tiers
        Lists of variables, earliest first. No arc runs from a later tier to an earlier one.
    graph_prior
        "uniform" over graphs; "sparse", under which each number of parents weighs the same; or an arc's
        probability p, one for all or a dict by arc, so that it multiplies a graph's weight by p/(1 − p).
    variables, ignore
        The columns to use, or a model that declares their states; and columns to leave out.
    effort
        Multiplies the work of the ordering search. With the same `seed`, it gives the same graph.
    time_limit
        Seconds after which the ordering search returns the best graph so far.

    Notes
    -----
    With gaps, the search runs inside structural EM, and its graph is never proved the best.
    """
    choice, rng, effort = ScoreChoice.of(score, ess), generator(seed), positive(effort, "effort")
    one_of(method, ("auto", "exact", "orderings"), "method")
    seconds = math.inf if time_limit is None else positive(time_limit, "time_limit")
    if method == "exact" and time_limit is not None:
        raise DirinetError(
            "The exact search has no graph until it ends. Drop `time_limit`, or use method='auto'."
        )
    constraints = {"required": required, "forbidden": forbidden, "tiers": tiers}
    constraints |= {"max_parents": max_parents, "graph_prior": graph_prior}
    task = read_graph_problem(data, choice, variables, ignore, constraints, reading)
    timer, with_gaps = _Timer(seconds), has_gaps(task.cases)
    is_exact = method == "exact" or (method == "auto" and _exact_is_quick(task, seconds, with_gaps))
    search = _search(task, is_exact, effort / 3 if with_gaps else effort, rng, timer)
    if with_gaps:
        graph = structural_em(task.variables, task.cases, task.scoring, task.space, search, rng, timer)
    else:
        graph = search(task.cases, task.space.required)
    stopped = f"The search stopped at its time limit of {seconds:g} s, so a seed may not repeat it."
    notes = [stopped] if timer.rang else []
    for note in notes:
        notify(note)
    name = "exact search" if is_exact else "ordering search"
    return LearnedStructure(
        task,
        graph,
        score_network(network_of(graph, task.variables), task.cases, task.scoring, rng),
        f"structural EM with {name}" if with_gaps else name,
        is_exact and not with_gaps,
        (*task.notes, *notes),
    )


class _Timer:
    """Called to ask whether the time is up."""

    def __init__(self, seconds: float) -> None:
        self._end, self.rang = time.monotonic() + seconds, False

    def __call__(self) -> bool:
        self.rang = time.monotonic() > self._end
        return self.rang


def _search(
    task: GraphProblem, is_exact: bool, effort: float, rng: np.random.Generator, timer: _Timer
) -> Callable[[Cases, Graph], Graph]:
    def search(cases: Cases, start: Graph) -> Graph:
        if not is_exact:
            scorer = task.criterion.scorer(cases)
            return search_orderings(scorer, task.space, rng, effort=effort, start=start, should_stop=timer)
        n, cases = len(task.space), cases.distinct()[0]
        what = f"An exact search over {n} variables"
        enforce(
            "memory_bytes", search_bytes(n, len(cases)), what, "Use method='orderings', or fewer variables."
        )
        return best_graph(task.criterion.scorer(cases), task.space)

    return search


def _exact_is_quick(task: GraphProblem, seconds: float, with_gaps: bool) -> bool:
    n, n_cases = len(task.space), len(task.cases.distinct()[0])
    if n > 24 or search_bytes(n, n_cases) > current_limits().memory_bytes:
        return False
    work = scoring_work(task, 8 * n_cases if with_gaps else n_cases) + 4 * n * n * 2**n
    return work * (30 if with_gaps else 1) <= MOST_EXACT_WORK * min(1, seconds / 120)


def scoring_work(task: GraphProblem, n_cases: int) -> float:
    """About how many cells are visited in scoring every parent set on this many distinct cases."""
    n, largest = len(task.space), task.space.max_parents + 1
    width = float(np.exp(np.log(task.criterion.n_states).mean()))
    if not isinstance(task.criterion, CountCriterion):
        return sum(math.comb(n, size) * size * (3e5 + 50 * width**size) for size in range(largest + 1))
    marks = task.cases.intervened
    walks = 1 if marks is None else 1 + int(marks.any(axis=1).sum())
    return walks * sum(math.comb(n, k) * (500 + min(n_cases, width ** (k + 1))) for k in range(largest + 1))
