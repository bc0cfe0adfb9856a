"""Sampling what no gap ties to anything else: each pool and each regression by itself."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.limits import enforce
from dirinet.core.nodes.regression import KeptCases
from dirinet.core.priors.pools import Pool
from dirinet.learning.samplers.chains import Monitor, side_by_side, usable_cores
from dirinet.learning.samplers.convergence import Convergence, assess_convergence
from dirinet.learning.samplers.hamiltonian import Hamiltonian
from dirinet.learning.samplers.pools import PoolMove
from dirinet.learning.samplers.regressions import Chains, Independent
from dirinet.posterior.blocks import Sample
from dirinet.posterior.fitted import Sampling
from dirinet.posterior.pools import Pools
from dirinet.posterior.problem import Problem

METHOD = "hmc"
_TUNE = 60
_FIRST_STEPS = 500
"""Where some row is wholly borrowed from its pool. One that borrows less has less of its sampling error."""
_MOST_THINNING = 32
_WORK_A_CHAIN = 3e8
"""Cells × columns × steps. Past it, a chain is lengthened only until it has a step for each draw."""
_WORK_A_CALL = 1e7


def lone_pools(problem: Problem, groups: list[int]) -> list[int]:
    """Those of the `groups` that are a pool whose rows no piece reads."""
    with_pools = {int(problem.groups.rows[pool.rows[0]]) for pool in problem.prior.pools}
    return sorted(with_pools.intersection(groups).difference(problem.groups.pieces.tolist()))


def sample_pools(part: Problem, sampling: Sampling, draws: int, rng: np.random.Generator) -> Sample:
    """Draws of the pools' states, and of no cell: given the states, the rows have a closed form."""
    pools = part.prior.pools
    jobs = [
        partial(_one_pool, part, pool, sampling, draws, own)
        for pool, own in zip(pools, rng.spawn(len(pools)), strict=True)
    ]
    found = side_by_side(jobs, sampling.cores or usable_cores(), "Pooling thin tables", 1)
    states = np.concatenate([states for states, _ in found])
    return Sample(
        np.zeros(0, int),
        states[:0],
        METHOD,
        "Only what the rows share is sampled. Given that, each is Dirichlet",
        all(verdict.converged for _, verdict in found),
        tuple(note for _, verdict in found for note in verdict.notes)[:1],
        shared=Pools(part.layout, part.prior).labelled(states),
    )


def _one_pool(
    part: Problem, pool: Pool, sampling: Sampling, draws: int, rng: np.random.Generator, monitor: Monitor
) -> tuple[Floats, Convergence]:
    pools = Pools(part.layout, replace(part.prior, pools=(pool,)))
    counts = part.data.counts
    move = PoolMove(pools, counts, occupied=True)
    work = (1 + counts[pools.cells[0]].any(axis=1).sum()) * (pool.size + 10 * pool.shape[-1]) + pool.size**2
    chains = [(move.scattered(rng), move.first_steps()) for _ in range(sampling.chains)]

    def advance(n: int, *, tunes: bool = False) -> Floats:
        found = np.empty((pool.size, len(chains), n))
        for i, (state, steps) in enumerate(chains):
            for some in np.array_split(np.arange(n), min(math.ceil(n * work / _WORK_A_CALL), n) or 1):
                states = move.run(state, steps, counts, rng, n=len(some), tunes=tunes)[0]
                found[:, i, some] = states.T
                state[:] = states[-1] if len(some) else state
                monitor.tick(0)
        return found

    def judge(states: Floats) -> Convergence:
        return assess_convergence(part, states[:0], pools.labelled(states), None)

    strength = math.exp(move.fits[0].mean)
    borrowed = strength / (strength + counts[pools.cells[0]].sum(axis=1).min())
    first = round(_FIRST_STEPS * max(borrowed, 1 / 4))
    advance(min(_TUNE, first // 5) if sampling.tune is None else sampling.tune, tunes=True)
    found = until_mixed(advance, judge, sampling, draws, first, _WORK_A_CHAIN / work)
    monitor.tick()
    return found


def until_mixed(
    advance: Callable[[int], Floats],
    judge: Callable[[Floats], Convergence],
    sampling: Sampling,
    draws: int,
    first: int,
    affordable: float,
) -> tuple[Floats, Convergence]:
    """(size, chains, draws) spread evenly over chains that are doubled until they have mixed.

    `advance` makes so many more steps. Where they are fewer than the draws, a step serves for several.
    """
    steps = advance(sampling.draws or min(first if first < affordable else first // 2, draws))
    while True:
        n = steps.shape[2]
        kept = np.ascontiguousarray(steps[..., np.arange(draws) * n // draws])
        verdict = judge(kept if n > draws else steps)
        if verdict.converged or sampling.draws or n >= np.clip(affordable, draws, _MOST_THINNING * draws):
            return kept, verdict
        steps = np.concatenate([steps, advance(n)], axis=2)


def lone_nodes(problem: Problem, groups: list[int]) -> list[int]:
    """Those of the `groups` that are one regression on complete cases."""
    rows, pieces, nodes = problem.groups
    with_gaps = pieces[problem.data.pieces.have_gaps] if len(pieces) else pieces
    regressions = (nodes[i] for i in problem.free_nodes if isinstance(problem.layout.nodes[i], KeptCases))
    return sorted({*map(int, regressions)}.intersection(groups).difference(rows.tolist(), with_gaps.tolist()))


def sample_node(part: Problem, sampling: Sampling, draws: int, rng: np.random.Generator) -> Sample:
    """By independent proposals where Laplace's approximation is good enough for them, and else by HMC."""
    (at,) = part.free_nodes
    node = cast(KeptCases, part.layout.nodes[at])
    what = f"Holding {sampling.chains * draws:,} draws of the {node.size:,} coefficients of {node.name!r}"
    enforce("memory_bytes", 8 * node.size * sampling.chains * draws, what, "Fit with fewer draws or chains.")
    statistics = part.data.completed(part.centre).statistics[at]
    move = Hamiltonian(node, statistics, node.prior.centre, sampling.target_accept)
    n_values = node.size + node.sizes(statistics)[0]

    def judge(found: Floats) -> Convergence:
        return assess_convergence(part, found, {}, None, sampling.cores or usable_cores())

    if proposals := Independent.if_good(move, statistics, n_values, rng):
        advance = partial(proposals.advance, sampling.chains, rng)
        found, verdict = until_mixed(advance, judge, sampling, draws, draws, 2 * draws)
        if verdict.converged or sampling.draws:
            reason = "A regression has no closed form, and proposals are from Laplace's approximation"
            return Sample(part.unknowns, found, "metropolis", reason, verdict.converged, verdict.notes)
    chains = Chains(move, statistics, n_values, sampling.chains, rng)
    chains.tune(_TUNE if sampling.tune is None else sampling.tune)
    affordable = 10 * _WORK_A_CHAIN * move.step / (1000 + 10 * n_values)
    found, verdict = until_mixed(chains.advance, judge, sampling, draws, draws, affordable)
    return Sample(
        part.unknowns, found, METHOD, "A regression has no closed form", verdict.converged, verdict.notes
    )
