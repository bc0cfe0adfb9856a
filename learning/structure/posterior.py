"""The posterior over graphs: summed exactly where that is quick, and otherwise sampled."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.data.cases import Cases, has_gaps
from dirinet.core.data.survey_weights import rounded
from dirinet.core.errors import DirinetError, Note
from dirinet.core.limits import current_limits, enforce
from dirinet.learning.structure.augmentation import sample_with_gaps
from dirinet.learning.structure.completion import Gaps, MixedGaps
from dirinet.learning.structure.convergence import ArcEstimates
from dirinet.learning.structure.exact_posterior import ExactPosterior, posterior_bytes
from dirinet.learning.structure.problem import GraphProblem
from dirinet.learning.structure.sampler import sample_graphs
from dirinet.learning.structure.scores import Graph
from dirinet.learning.structure.search import MOST_EXACT_WORK, Timer, scoring_work

_MOST_CASES = 1e11


class DrawnGraphs(NamedTuple):
    """Draw `d` goes with the complete cases `completed(fillings[d])`."""

    graphs: Sequence[Graph]
    fillings: Sequence[Hashable]
    completed: Callable[..., Cases]
    entropy: int


class GraphPosterior(NamedTuple):
    probability: Floats
    estimates: ArcEstimates | None
    """None after an exact sum."""
    drawn: Callable[[], DrawnGraphs]
    notes: Sequence[Note] = ()


def graph_posterior(
    task: GraphProblem,
    method: str,
    draws: int,
    chains: int,
    effort: float,
    timer: Timer,
    rng: np.random.Generator,
) -> GraphPosterior:
    if (n_cases := task.summary.cases) > _MOST_CASES:
        raise DirinetError(
            f"The weights add up to {n_cases:.3g} cases, and past {_MOST_CASES:g} rounding would decide "
            "between graphs. Weights are frequencies: scale them to the number of cases observed."
        )
    needed = draws * chains * (40 * len(task.names) + 200)
    enforce("memory_bytes", needed, f"Keeping {draws * chains:,} graphs", "Ask for fewer draws.")
    cases, notes = rounded(task.cases, only_with_gaps=True) if task.summary.is_survey else (task.cases, [])
    chain_options: Any = {"draws": draws, "chains": chains, "effort": effort, "should_stop": timer}
    if has_gaps(cases):
        if method == "exact":
            raise DirinetError(
                "The exact sum over graphs needs complete data, and this has gaps. Use method='mcmc'."
            )
        found = _with_gaps(task, cases, rng, chain_options)
    else:
        cases = cases.distinct()[0]
        entropy = int(rng.integers(2**63))
        if method == "exact" or (method == "auto" and _exact_is_quick(task, len(cases), timer.seconds)):
            found = _summed(task, cases, draws * chains, entropy)
        else:
            graphs, arcs = sample_graphs(task.scorer, task.space, rng, **chain_options)
            drawn = DrawnGraphs(graphs, [0] * len(graphs), lambda _: cases, entropy)
            found = GraphPosterior(arcs.probability, arcs, lambda: drawn)
    if timer.rang:
        notes.append(
            Note(f"The time limit of {timer.seconds:g} s cut the work short, so a seed may not repeat it.")
        )
    return found._replace(notes=notes)


def _exact_is_quick(task: GraphProblem, n_cases: int, seconds: float) -> bool:
    if (n := len(task.names)) > 20 or posterior_bytes(n) > current_limits().memory_bytes:
        return False
    return scoring_work(task, n_cases) + 8 * 3**n <= MOST_EXACT_WORK * min(1, seconds / 120)


def _summed(task: GraphProblem, cases: Cases, n_draws: int, entropy: int) -> GraphPosterior:
    n = len(task.names)
    what = f"An exact sum over the graphs on {n} variables"
    enforce("memory_bytes", posterior_bytes(n), what, "Use method='mcmc', or fewer variables.")
    posterior = ExactPosterior(task.space.subset_table(task.scorer))

    def drawn() -> DrawnGraphs:
        graphs = posterior.draw(n_draws, np.random.default_rng(entropy))
        return DrawnGraphs(graphs, [0] * n_draws, lambda _: cases, entropy)

    return GraphPosterior(posterior.arcs, None, drawn)


def _with_gaps(
    task: GraphProblem, cases: Cases, rng: np.random.Generator, chain_options: Any
) -> GraphPosterior:
    if task.variables.numeric and not task.choice.numbers:
        raise DirinetError(
            "Missing values in a table with numbers are drawn under the score's prior, and "
            f"{task.score_name} has none. Use the default score, or `learn_structure`."
        )
    gaps = MixedGaps(cases, task.variables, task.scoring) if task.variables.numeric else Gaps(cases)
    entropy = int(rng.integers(2**63))
    (graphs, arcs), fillings = sample_with_gaps(task.criterion, gaps, task.space, rng, **chain_options)
    keys = np.cumsum([0] + [a is not b for a, b in itertools.pairwise(fillings)]).tolist()
    by_key = dict(zip(keys, fillings, strict=True))
    drawn = DrawnGraphs(graphs, keys, lambda key: gaps.filled(by_key[key]), entropy)
    return GraphPosterior(arcs.probability, arcs, lambda: drawn)
