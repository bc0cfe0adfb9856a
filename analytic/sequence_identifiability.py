"""Whether any number of sequences as long as these could settle the tables of a hidden Markov model.

With K states and M ≥ 2 symbols, almost all tables are identified, up to labels, by runs of 2k + 1 steps where
C(k + M − 1, M − 1) ≥ K (Allman, Matias and Rhodes, 2009). For shorter ones the Jacobian's rank decides.
"""

import math

import numpy as np

from dirinet.analytic.identifiability import jacobian_rank
from dirinet.core.arrays import log
from dirinet.core.data.cases import GAP
from dirinet.core.data.reduction import reduce_cases
from dirinet.core.data.simulation import blank_cases, simulated
from dirinet.core.posterior.problem import Problem
from dirinet.core.sequences.data import numbered
from dirinet.core.sequences.model import STATE, MarkovModel

_MOST_PARAMETERS = 600
_SEED = 0  # the rank does not depend on it, except with probability 0


def identifiability_notes(problem: Problem) -> tuple[str, ...]:
    """A warning, if no state is ever known and the sequences are too short for so many states."""
    layout, prior, pieces = problem.layout, problem.prior, problem.data.pieces
    if (
        not isinstance(problem.model, MarkovModel)
        or not len(pieces)
        or problem.data.counts.any()
        or pieces.known_states(STATE)
        or not prior.free_parameters
    ):
        return ()
    n_states, longest = len(layout.tables[0].states), int(np.diff(pieces.plan.uses.gap_starts).max())
    n_symbols, k = (
        math.prod(len(table.states) for table in layout.tables[2:]),
        min((longest - 1) // 2, n_states),
    )
    if k and math.comb(k + n_symbols - 1, k) >= n_states:
        return ()
    if prior.free_parameters > _MOST_PARAMETERS:
        return (
            f"Whether such short sequences identify {prior.free_parameters:,} parameters was not checked.",
        )
    rng, even = np.random.default_rng(_SEED), prior.possible / prior.totals(prior.possible.astype(float))
    length = min(longest, 2 * n_states + 1)
    blank = numbered(blank_cases(problem.model, length * (10 * prior.free_parameters + 500)), length)
    varied = simulated(problem.model, log(even), blank, rng)
    varied.codes[0] = GAP
    rank = jacobian_rank(prior, prior.free, reduce_cases(problem.model, varied).pieces, rng)
    if rank >= prior.free_parameters:
        return ()
    return (
        f"The model is not identified: it has {prior.free_parameters} free parameters, but no number of "
        f"sequences of length {longest:,} can settle more than {rank} combinations of them. The prior, or "
        "the start, decides the rest. Use fewer states, longer sequences or more symbols.",
    )
