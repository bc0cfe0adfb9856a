"""The posterior over graphs."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from dirinet._structure.inputs import GraphProblem, ScoreChoice, read_graph_problem
from dirinet._structure.posterior import ArcProbabilities
from dirinet._structure.search import MOST_EXACT_WORK, scoring_work
from dirinet.analytic.structure.exact_posterior import ExactPosterior, posterior_bytes
from dirinet.core.data.cases import has_gaps
from dirinet.core.data.survey_weights import rounded
from dirinet.core.errors import DirinetError, notify
from dirinet.core.limits import current_limits, enforce
from dirinet.core.network.model import Network
from dirinet.core.validate import Seed, generator, one_of, positive, whole_number
from dirinet.formats.tables import Reading
from dirinet.learning.structure.augmentation import sample_with_gaps
from dirinet.learning.structure.averaging import GraphDraws
from dirinet.learning.structure.completion import Gaps
from dirinet.learning.structure.sampler import sample_graphs

_MOST_CASES = 1e11


def arc_probabilities(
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
    draws: int = 1000,
    chains: int = 4,
    effort: float = 1,
    seed: Seed = None,
    **reading: Unpack[Reading],
) -> ArcProbabilities:
    """The posterior probability of every arc, and answers averaged over graphs.

    Parameters
    ----------
    method
        "exact" sums over all graphs, and needs complete data. "mcmc" samples graphs, and any gaps with
        them. "auto" is exact for complete data on up to about 19 variables.
    draws, chains
        `draws` × `chains` graphs are kept. After an exact sum they are independent, and serve only `query`.
    effort
        Multiplies the work after which the sampler gives up on converging, and says so.

    The other arguments are those of `learn_structure`. "aic" and "loglik" define no posterior.
    """
    choice, rng, effort = ScoreChoice.of(score, ess), generator(seed), positive(effort, "effort")
    one_of(method, ("auto", "exact", "mcmc"), "method")
    draws, chains = whole_number(draws, "draws", least=20), whole_number(chains, "chains", least=2)
    if choice.given in ("aic", "loglik"):
        raise DirinetError(
            f"The {choice} score is nothing like a marginal likelihood, so it gives no probabilities. "
            "Use 'bdeu', 'bic' or a prior."
        )
    constraints = {"required": required, "forbidden": forbidden, "tiers": tiers}
    constraints |= {"max_parents": max_parents, "graph_prior": graph_prior}
    task = read_graph_problem(data, choice, variables, ignore, constraints, reading)
    if (n_cases := task.summary.cases) > _MOST_CASES:
        raise DirinetError(
            f"The weights add up to {n_cases:.3g} cases, and past {_MOST_CASES:g} rounding would decide "
            "between graphs. Weights are frequencies: scale them to the number of cases observed."
        )
    needed = draws * chains * (40 * len(task.names) + 200)
    enforce("memory_bytes", needed, f"Keeping {draws * chains:,} graphs", "Ask for fewer draws.")
    if method == "exact" or (method == "auto" and not has_gaps(task.cases) and _exact_is_quick(task)):
        return _summed(task, rng, draws * chains)
    if task.summary.is_survey:
        task = replace(task, cases=rounded(task.cases, only_with_gaps=True))
    return _sampled(task, rng, draws, chains, effort)


def _exact_is_quick(task: GraphProblem) -> bool:
    n, n_cases = len(task.names), len(task.cases.distinct()[0])
    if n > 20 or posterior_bytes(n, n_cases) > current_limits().memory_bytes:
        return False
    return scoring_work(task, n_cases) + 8 * 3**n <= MOST_EXACT_WORK


def _summed(task: GraphProblem, rng: np.random.Generator, n_draws: int) -> ArcProbabilities:
    if has_gaps(task.cases):
        raise DirinetError(
            "The exact sum over graphs needs complete data, and this has gaps. Use method='mcmc'."
        )
    n, cases = len(task.names), task.cases.distinct()[0]
    what = f"An exact sum over the graphs on {n} variables"
    enforce("memory_bytes", posterior_bytes(n, len(cases)), what, "Use method='mcmc', or fewer variables.")
    posterior = ExactPosterior(task.space.subset_table(task.criterion.scorer(cases)))
    entropy = int(rng.integers(2**63))

    def drawn() -> GraphDraws:
        graphs = posterior.draw(n_draws, np.random.default_rng(entropy))
        return GraphDraws(task.criterion, graphs, [0] * n_draws, lambda _: cases, entropy)

    return ArcProbabilities(task, posterior.arcs, None, drawn)


def _sampled(
    task: GraphProblem, rng: np.random.Generator, draws: int, chains: int, effort: float
) -> ArcProbabilities:
    criterion, space, entropy = task.criterion, task.space, int(rng.integers(2**63))
    if has_gaps(task.cases):
        gaps = Gaps(task.cases)
        sample, fillings = sample_with_gaps(
            criterion, gaps, space, rng, draws=draws, chains=chains, effort=effort
        )
        keys = np.cumsum([0] + [a is not b for a, b in itertools.pairwise(fillings)]).tolist()
        by_key = dict(zip(keys, fillings, strict=True))
        drawn = GraphDraws(criterion, sample.graphs, keys, lambda key: gaps.filled(by_key[key]), entropy)
    else:
        cases = task.cases.distinct()[0]
        sample = sample_graphs(criterion.scorer(cases), space, rng, draws=draws, chains=chains, effort=effort)
        drawn = GraphDraws(criterion, sample.graphs, [0] * len(sample.graphs), lambda _: cases, entropy)
    result = ArcProbabilities(task, sample.arcs.probability, sample.arcs, lambda: drawn)
    if not result.converged:
        notify(result._verdict())
    return result
