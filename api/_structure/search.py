"""Scoring a graph, and searching for the best one."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Unpack

from dirinet._inputs import as_network
from dirinet._progress import shows_progress
from dirinet._structure.inputs import allowed_graphs, read_model_table, read_table, with_numbers
from dirinet._structure.learned import LearnedStructure
from dirinet.core.data.summary import DataSummary
from dirinet.core.errors import issue, notify
from dirinet.core.network.model import Network
from dirinet.core.validate import Seed, generator, one_of, positive
from dirinet.formats.tables import Reading, rereadable
from dirinet.learning.structure.candidates import earlier
from dirinet.learning.structure.choice import AUTO, ScoreChoice
from dirinet.learning.structure.network_scores import Scored, score_by_default, score_network
from dirinet.learning.structure.problem import as_scored, graph_problem
from dirinet.learning.structure.search import Timer, find_graph


@shows_progress
def score(
    model: Any,
    data: Any,
    *,
    score: Any = "auto",
    ess: float = 1,
    numeric: Iterable[str] = (),
    seed: Seed = None,
    **reading: Unpack[Reading],
) -> float:
    """How well a graph fits the data: a natural logarithm, and higher is better.

    Parameters
    ----------
    score
        "auto" takes each family in its best form: a table, or a regression with any curves that it needs.
        Or "bdeu", "k2" or "bds", each with BGe for the numbers; `BGe(...)`, to set its options; "bic"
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
    network, cases, summary, groups, _ = read_model_table(data, with_numbers(given, numeric), choice, reading)
    if choice.tables == AUTO:
        choice.wishart(network, cases)  # refuses a constant
        return score_by_default(network, cases, groups, rng), choice.name(network), summary
    open_nodes = [name for name in network.numeric if name not in given.nodes]
    under_prior, notes = as_scored(network, cases, choice, open_nodes)
    issue([*choice.notes, *notes])
    value = score_network(under_prior, cases, choice.scoring(network, cases), rng)
    return value, choice.name(network), summary


@shows_progress
def learn_structure(
    data: Any,
    *,
    score: Any = "auto",
    ess: float = 1,
    method: str = "auto",
    max_parents: int | None = None,
    required: Any = (),
    forbidden: Any = (),
    tiers: Any = (),
    graph_prior: Any = None,
    variables: Iterable[str] | Network | None = None,
    ignore: Iterable[str] = (),
    numeric: Iterable[str] = (),
    groups: Iterable[str] | None = None,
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
        Lists of variables, earliest first, where * is all the others. No arc runs back to an earlier tier.
    graph_prior
        By default, under the default score, an arc has the odds 1/(variables − 1). Or "uniform" over graphs;
        "sparse", under which each number of parents weighs the same; or an arc's
        probability p, one for all or a dict by arc, so that it multiplies a graph's weight by p/(1 − p).
    variables, ignore
        The columns to use, or a model that declares their states; and columns to leave out.
    numeric
        Columns that are numbers, besides those with fractions or many whole values; or "*" for all.
    groups
        The column by which cases belong together. [] says that there is none.
    effort
        Multiplies the work of the ordering search. With the same `seed`, it gives the same graph.
    time_limit
        Seconds within which the ordering search returns the best graph so far. Reading the data counts, for
        up to half of them.

    Notes
    -----
    With gaps, the graph is never proved the best.
    """
    choice = ScoreChoice.of(score, ess)
    rng = generator(seed)
    effort = positive(effort, "effort")
    one_of(method, ("auto", "exact", "orderings"), "method")
    timer = Timer.of(time_limit, method)
    data = rereadable(data)
    table = read_table(data, choice, variables, ignore, numeric, groups, reading)
    space = allowed_graphs(table.variables, choice, required, forbidden, tiers, max_parents, graph_prior)
    timer.leave_half()
    task = graph_problem(table, choice, space, partial(earlier, timer, 0.4))
    issue(task.warnings)  # before the long wait
    found = find_graph(task, method, effort, timer, rng)
    issue(note for note in found.notes if note not in task.warnings)
    return LearnedStructure(task, found, data, reading)
