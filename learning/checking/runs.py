"""Which posteriors a check computes: the reference, and every sampler that is independent of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.analytic.exact import (
    exact_blocks,
    refuse_contradicted_candidates,
    solution_of,
    with_labels_aligned,
)
from dirinet.core.errors import DirinetError, listing
from dirinet.core.limits import current_limits
from dirinet.core.posterior.blocks import Block, Draws
from dirinet.core.posterior.fitted import Sampling
from dirinet.core.posterior.problem import Problem
from dirinet.core.posterior.solution import Solution

_EXACT_CHAINS, _EXACT_DRAWS = 4, 1000


class Runs(NamedTuple):
    reference: Solution
    """Exact wherever the limits allow, and from the Gibbs run elsewhere."""
    draws: dict[str, Draws]
    notes: list[str]
    """What the comparison of these cannot show."""


def run_both_sides(problem: Problem, sampling: Sampling, rng: np.random.Generator) -> Runs:
    """NUTS always runs. Gibbs runs only if rows are tied together: otherwise it redraws the closed form."""
    from dirinet.models.samplers.sampling import sample

    if not problem.prior.free.any():
        raise DirinetError("Every row of the model is fixed by its prior, so there is nothing to check.")
    refuse_contradicted_candidates(problem)
    solved, left = exact_blocks(problem, current_limits().mixture_terms)
    if left and not problem.data.pieces.has_whole_weights:
        raise DirinetError(
            "Some cases with gaps have fractional weights. Only NUTS can learn from them, so there is "
            "nothing to check it against. Round the weights to whole numbers for the check."
        )
    runs = {"nuts": sample(problem, sampling._replace(method="nuts"), rng)}
    if problem.n_groups and problem.data.pieces.has_whole_weights:
        runs["gibbs"] = sample(problem, sampling._replace(method="gibbs"), rng)
    blocks: list[Block] = []
    # As many exact draws as sampled ones, of which there are fewer by default where memory is short.
    chains, draws, notes = _EXACT_CHAINS, runs["nuts"].log_theta[0].size // _EXACT_CHAINS, []
    if sampling.draws:
        draws = max(draws, _EXACT_DRAWS)
    if left:
        gibbs, cells = runs["gibbs"], problem.part(left).prior.free_cells
        blocks.append(replace(gibbs, cells=cells, log_theta=gibbs.log_theta[np.isin(gibbs.cells, cells)]))
        _, chains, draws = gibbs.log_theta.shape
        notes.append(_weaker(problem, left))
    blocks += [
        with_labels_aligned(problem.part([g]), exact, rng, chains, draws) for g, exact in solved.items()
    ]
    return Runs(solution_of(problem, blocks, int(rng.integers(2**63)), chains, draws), runs, notes)


def _weaker(problem: Problem, left: list[int]) -> str:
    tables = np.unique(problem.layout.table_of_row[np.isin(problem.groups[0], left)])
    return (
        f"No exact posterior is within reach for {listing(problem.layout.names[table] for table in tables)}, "
        "so there NUTS is compared with Gibbs. That is a weaker check: the two share their likelihood, and "
        "both could miss the same mode."
    )
