"""Scoring a graph, and searching for the best one."""

import math
from collections.abc import Iterable
from typing import Any, Unpack

from dirinet._inputs import as_network
from dirinet._structure.inputs import allowed_graphs, read_table, with_numbers
from dirinet._structure.learned import LearnedStructure
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import DirinetError, issue, notify
from dirinet.core.network.model import Network
from dirinet.core.validate import Seed, generator, one_of, positive
from dirinet.formats.tables import Reading, read_cases
from dirinet.learning.structure.choice import ScoreChoice
from dirinet.learning.structure.network_scores import Scored, score_network
from dirinet.learning.structure.problem import as_scored, graph_problem
from dirinet.learning.structure.search import Timer, find_graph


def score(
    model: Any,
    data: Any,
    *,
    score: Any = "bdeu",
    ess: float = 1,
    numeric: Iterable[str] = (),
    seed: Seed = None,
    **reading: Unpack[Reading],
) -> float:
    """How well a graph fits the data: a natural logarithm, and higher is better.

    Parameters
    ----------
    score
        "bdeu", "k2" or "bds", each with BGe for the numbers; `BGe(...)`, to set its options; "bic"
        (LL − p/2 · log N), "aic" (LL − p) or "loglik"; or a prior such as `BDe(network, 10)`, for the log
        marginal likelihood that `fit` has under it.
    ess
        The equivalent sample size of "bdeu" and "bds".
    numeric
        Variables to take as numbers, or "*" for all. Each gets the node that `learn_structure` would give it.
        The nodes and ties that the model has are used as they are.

    Notes
    -----
    Gaps and hidden variables are summed out. If the value is an approximation, a notice says so.
    """
    (value, approximation), name, _ = scored(model, data, ScoreChoice.of(score, ess), numeric, seed, reading)
    if approximation:
        notify(
            f"With gaps, hidden variables or nodes that have no closed form, this {name} score is "
            f"approximate ({approximation}). `compare` estimates marginal likelihoods with a standard error."
        )
    return value


def as_written(model: Any) -> Network:
    network = as_network(model)
    return network._with_links({}) if network.links else network


def scored(
    model: Any, data: Any, choice: ScoreChoice, numeric: Any, seed: Seed, reading: Reading
) -> tuple[Scored, str, DataSummary]:
    """The score, its name, and what was read."""
    rng = generator(seed)
    given = choice.with_states(as_written(model))
    network, cases, summary = read_cases(data, with_numbers(given, numeric), **reading)
    open_nodes = [name for name in network.numeric if name not in given.nodes]
    under_prior, notes = as_scored(network, cases, choice, open_nodes)
    issue([*choice.notes, *notes])
    value = score_network(under_prior, cases, choice.scoring(cases), rng)
    return value, choice.name(network), summary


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
    numeric: Iterable[str] = (),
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
    numeric
        The columns that are numbers, or "*" for all. Each is Gaussian, and is the parent of no category.
    effort
        Multiplies the work of the ordering search. With the same `seed`, it gives the same graph.
    time_limit
        Seconds within which the ordering search returns the best graph so far. Reading the data counts, for
        up to half of them.

    Notes
    -----
    With gaps, the search runs inside structural EM, and its graph is never proved the best.
    """
    choice = ScoreChoice.of(score, ess)
    rng = generator(seed)
    effort = positive(effort, "effort")
    one_of(method, ("auto", "exact", "orderings"), "method")
    seconds = math.inf if time_limit is None else positive(time_limit, "time_limit")
    if method == "exact" and time_limit is not None:
        raise DirinetError(
            "The exact search has no graph until it ends. Drop `time_limit`, or use method='auto'."
        )
    timer = Timer(seconds)
    table = read_table(data, choice, variables, ignore, numeric, reading)
    space = allowed_graphs(table[0], required, forbidden, tiers, max_parents, graph_prior)
    timer.leave_half()
    task = graph_problem(*table, choice, space, lambda early=0.0: timer(early=0.4))
    issue(task.warnings)  # before the long wait
    found = find_graph(task, method, effort, timer, rng)
    issue(note for note in found.notes if note not in task.warnings)
    return LearnedStructure(task, found)
