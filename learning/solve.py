"""The choice of method: each block exactly where that is cheap, and the rest by a sampler."""

import numpy as np

from dirinet.core.errors import DirinetError
from dirinet.core.limits import enforce
from dirinet.core.validate import one_of, positive, whole_number
from dirinet.learning.exact import (
    exact_blocks,
    refuse_contradicted_candidates,
    solution_of,
    with_labels_aligned,
)
from dirinet.learning.samplers.apart import lone_nodes, lone_pools, sample_node, sample_pools
from dirinet.learning.samplers.sampling import sample
from dirinet.learning.samplers.unused_rows import sample_used_rows
from dirinet.posterior.blocks import Block, Mixture
from dirinet.posterior.fitted import Fitted, Sampling
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution

CHEAP_TERMS = 50_000
"""`auto` takes the exact mixture of a block up to this many terms. Sampling costs seconds, these far less."""
DEFAULT_DRAWS = 1000
_BYTES_A_DRAW = 100
"""About what the least of answers needs."""
METHODS = ["auto", "exact", "gibbs", "nuts", "pymc"]
IMPORTED = "imported"
"""In place of a method: the draws were made outside dirinet, from a model that it does not know."""


def checked_sampling(
    method: str = "auto",
    draws: int | None = None,
    chains: int = 4,
    tune: int | None = None,
    target_accept: float | None = None,
    cores: int | None = None,
) -> Sampling:
    if target_accept is not None and positive(target_accept, "target_accept") >= 1:
        raise DirinetError(f"target_accept must lie between 0 and 1, like 0.95, not {target_accept!r}.")
    sampling = Sampling(
        one_of(method, METHODS, "method"),
        None if draws is None else whole_number(draws, "draws"),
        whole_number(chains, "chains"),
        None if tune is None else whole_number(tune, "tune", least=0),
        None if target_accept is None else float(target_accept),
        None if cores is None else whole_number(cores, "cores"),
    )
    n = sampling.chains * (sampling.draws or DEFAULT_DRAWS)
    enforce(
        "memory_bytes",
        _BYTES_A_DRAW * n if draws or chains > 4 else 0,
        f"Answering from {n:,} draws",
        "Fit with fewer draws or chains.",
    )
    return sampling


def refuse_if_imported(fitted: Fitted, what: str) -> None:
    """For work that starts again from the prior and the data, which imported draws need not follow."""
    if fitted.sampling.method == IMPORTED:
        raise DirinetError(
            f"{what} needs the model behind the draws, and these came through `from_arviz` from one that may "
            "have been changed. Do it in PyMC, or use a posterior from `fit`."
        )


def solve(problem: Problem, sampling: Sampling, rng: np.random.Generator) -> Solution:
    """The posterior. Naming a sampler sends every unknown row to it, so that it can be checked.

    The method "pymc" needs the cases too, so `pymc_route` has it. Here it is the same as "auto".
    """
    refuse_contradicted_candidates(problem)
    entropy = int(rng.integers(2**63))
    blocks: list[Block] = []
    solved: dict[int, Mixture] = {}
    lone: list[int] = []
    regressions: list[int] = []
    if is_named := sampling.method in ("gibbs", "nuts"):
        rest = problem if problem.n_groups or problem.prior.alpha.any() or problem.free_nodes else None
    else:
        solved, left = exact_blocks(problem, None if sampling.method == "exact" else CHEAP_TERMS)
        lone = lone_pools(problem, left)
        regressions = lone_nodes(problem, left)
        rest = problem.part(tied) if (tied := sorted({*left} - {*lone, *regressions})) else None
    chains = sampling.chains
    draws = sampling.draws or DEFAULT_DRAWS
    if rest is not None:
        samples = [sample(rest, sampling, rng)] if is_named else sample_used_rows(rest, sampling, rng)
        _, chains, draws = samples[0].log_theta.shape
        blocks += samples
    blocks += [sample_node(problem.part([group]), sampling, draws, rng) for group in regressions]
    if lone:
        blocks.append(sample_pools(problem.part(lone), sampling, draws, rng))
    for group, mixture in solved.items():
        aligning = problem.hidden and with_labels_aligned(problem.part([group]), mixture, rng, chains, draws)
        blocks.append(aligning or mixture)
    return solution_of(problem, blocks, entropy, chains, draws)
