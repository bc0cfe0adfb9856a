"""The posterior over graphs."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Unpack

from dirinet._progress import shows_progress
from dirinet._structure.inputs import allowed_graphs, read_table
from dirinet._structure.posterior import ArcProbabilities
from dirinet.core.errors import DirinetError, issue
from dirinet.core.network.model import Network
from dirinet.core.validate import Seed, generator, one_of, positive, whole_number
from dirinet.formats.tables import Reading
from dirinet.learning.structure.candidates import earlier
from dirinet.learning.structure.choice import ScoreChoice
from dirinet.learning.structure.posterior import graph_posterior
from dirinet.learning.structure.problem import graph_problem
from dirinet.learning.structure.search import Timer


@shows_progress
def arc_probabilities(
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
    draws: int = 1000,
    chains: int = 4,
    effort: float = 1,
    time_limit: float | None = None,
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
    time_limit
        Seconds within which the sampler returns what it has, and says whether that has converged.

    The other arguments are those of `learn_structure`. "aic" and "loglik" define no posterior.
    """
    choice = ScoreChoice.of(score, ess)
    rng = generator(seed)
    effort = positive(effort, "effort")
    one_of(method, ("auto", "exact", "mcmc"), "method")
    draws = whole_number(draws, "draws", least=20)
    chains = whole_number(chains, "chains", least=2)
    if choice.tables in ("aic", "loglik"):
        raise DirinetError(
            f"The score {score!r} is nothing like a marginal likelihood, so it gives no probabilities. "
            "Use 'bdeu', 'bic' or a prior."
        )
    timer = Timer.of(time_limit, method)
    table = read_table(data, choice, variables, ignore, numeric, groups, reading)
    space = allowed_graphs(table.variables, choice, required, forbidden, tiers, max_parents, graph_prior)
    timer.leave_half()
    task = graph_problem(table, choice, space, partial(earlier, timer, 0.7))
    issue(task.warnings)  # before the long wait
    posterior = graph_posterior(task, method, draws, chains, effort, timer, rng)
    issue(posterior.notes)
    result = ArcProbabilities(task, posterior)
    issue([result._verdict()])
    return result
