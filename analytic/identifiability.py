"""Whether any amount of data could settle the parameters around hidden variables.

They are locally identified if the Jacobian of the observable probabilities has full rank, which is the
same at almost every θ (Geiger, Heckerman and Meek, 1996). Its rows are the gradients of cases'
log-likelihoods, so random combinations of many such gradients have the same rank.
"""

from dataclasses import replace

import numpy as np

from dirinet.core.arrays import Bools, log
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.pieces import Pieces
from dirinet.core.data.reduction import reduce_cases
from dirinet.core.data.simulation import simulate_codes
from dirinet.core.engine.sweep import EXPECTED
from dirinet.core.network.model import Network
from dirinet.core.posterior.problem import Problem
from dirinet.core.priors.rows import RowDistributions

_MOST_PARAMETERS = 600
_SEED = 0  # the rank does not depend on it, except with probability 0


def identifiability_notes(network: Network, problem: Problem) -> tuple[str, ...]:
    """A warning, if the tables around the variables that are never observed are not identified."""
    layout, counts = problem.layout, problem.data.counts
    unseen = [
        name
        for name in network.hidden
        if len(network.states(name)) > 1
        and not counts[layout.table(name).cells].any()
        and not problem.data.pieces.known_states(name)
    ]
    tables = np.array([any(axis.variable in unseen for axis in table.axes) for table in layout.tables])
    rows = tables[layout.table_of_row]
    if not (n_parameters := problem.prior.with_fixed(~rows).free_parameters):
        return ()
    if meets_kruskals_condition(network, problem.prior):
        return ()
    if n_parameters > _MOST_PARAMETERS:
        return (f"Identifiability was not checked: {n_parameters:,} parameters are too many for that.",)
    rng = np.random.default_rng(_SEED)
    even = problem.prior.possible / problem.prior.totals(problem.prior.possible.astype(float))
    codes = simulate_codes(network, even, 10 * n_parameters + 500, rng)
    codes[[network._position(name) for name in unseen]] = GAP
    rank = jacobian_rank(problem.prior, rows, reduce_cases(network, Cases(codes)).pieces, rng)
    return unidentified_note(", ".join(unseen), n_parameters, rank)


def meets_kruskals_condition(network: Network, prior: RowDistributions) -> bool:
    """Whether this is a latent class model that is known to be identified, with no Jacobian needed.

    K classes are, if the items split into three groups with Σ min(K, a group's settings) ≥ 2K + 2
    (Allman, Matias and Rhodes, *Identifiability of parameters in latent structure models*, 2009).
    """
    items = [name for name in network.variables if network.parents(name)]
    is_mixture = len(network.hidden) == 1 and len(items) == len(network.variables) - 1
    if not (
        is_mixture and (prior.alpha > 0).all() and all(network.parents(i) == network.hidden for i in items)
    ):
        return False
    n_classes, settings = len(network.states(network.hidden[0])), [1, 1, 1]
    for n_states in sorted((len(network.states(name)) for name in items), reverse=True):
        settings = sorted([min(settings[0] * n_states, n_classes), *settings[1:]])
    return sum(settings) >= 2 * n_classes + 2


def unidentified_note(hidden: str, n_parameters: int, rank: int) -> tuple[str, ...]:
    if rank >= n_parameters:
        return ()
    return (
        f"The model is not identified: the tables around {hidden} have {n_parameters} free parameters, but "
        f"no amount of data can settle more than {rank} combinations of them. The prior, or the start, "
        "decides the rest. Use fewer hidden states, or more observed variables.",
    )


def jacobian_rank(prior: RowDistributions, rows: Bools, pieces: Pieces, rng: np.random.Generator) -> int:
    """The rank of the gradients of varied `pieces`, in the parameters of the marked rows, at a random θ."""
    if not len(pieces):
        return 0
    theta = np.exp(replace(prior, alpha=np.sign(prior.alpha)).log_draws(rng, 1)[:, 0])
    theta = np.where(prior.alpha > 0, 0.9 * theta + 0.1 * prior.centre, prior.centre)
    cells = np.flatnonzero(rows[prior.row_of_cell] & (prior.alpha > 0))
    kernel, program, _ = pieces.compiled
    n_combinations = prior.with_fixed(~rows).free_parameters + 5
    weights = (rng.exponential(size=len(pieces)) for _ in range(n_combinations))
    counts = np.column_stack([kernel(log(theta), program, each, EXPECTED)[1] for each in weights])
    totals = prior.totals(counts)[cells]
    gradients = counts[cells] - theta[cells, None] * totals  # in the softmax parameters of each row
    scale = totals.mean(axis=1, keepdims=True)
    return int((np.linalg.svd(gradients / np.where(scale > 0, scale, 1), compute_uv=False) > 1e-11).sum())
