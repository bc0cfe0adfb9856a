"""The posterior by `pm.sample` on a stated model: `fit(method="pymc")`, and the PyMC side of `check`."""

from dataclasses import replace
from typing import Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.limits import current_limits, enforce
from dirinet.core.network.model import Network
from dirinet.core.progress import report_progress
from dirinet.learning import stated
from dirinet.learning.exact import refuse_contradicted_candidates, solution_of
from dirinet.learning.samplers.chains import pass_work, thinned_stats
from dirinet.learning.samplers.conditionals import Conditionals
from dirinet.learning.samplers.convergence import Convergence, assess_convergence
from dirinet.learning.samplers.relabelling import Relabelling
from dirinet.learning.samplers.sampling import BUDGET_WORK
from dirinet.learning.solve import DEFAULT_DRAWS, solve
from dirinet.models.nodes import in_double_precision, points_of
from dirinet.posterior.alignment import aligned
from dirinet.posterior.blocks import Sample
from dirinet.posterior.fitted import Prepared, Sampling
from dirinet.posterior.pools import Pools
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution
from dirinet.posterior.symmetry import symmetries

_TARGET = 0.9
_CAUTIOUS_TARGET = 0.99
_GROWTH = 4
_MOST_THINNING = 16
_BYTES_A_CELL = 32
"""PyMC keeps each draw of a cell three times: as a coordinate, in its variable, and in its table."""
_ONE_LABELLING = (
    "The chains have not converged: they stayed with some ways of labelling the hidden states, and the "
    'posterior gives weight to others. Use method="gibbs", or a prior that fixes the labels.'
)


def solve_by_pymc(prepared: Prepared, sampling: Sampling, rng: np.random.Generator) -> Solution:
    problem = prepared.problem
    if not len(problem.unknowns):
        return solve(problem, sampling, rng)
    refuse_contradicted_candidates(problem)
    block = sample_stated(prepared, "compact", sampling, rng)
    return solution_of(problem, [block], int(rng.integers(2**63)), *block.log_theta.shape[1:])


@in_double_precision()
def sample_stated(prepared: Prepared, form: str, sampling: Sampling, rng: np.random.Generator) -> Sample:
    """Draws of the unknowns. A poor run is made again, with smaller steps or with more of them.

    A `target_accept` or a number of `draws` that was asked for is kept to.
    """
    if (
        form == "plain"
        and isinstance(prepared.model, Network)
        and prepared.cases is not None
        and not prepared.model.numeric
    ):
        prepared = prepared._replace(cases=prepared.cases.distinct()[0])
    problem = prepared.problem
    model = stated.stated_model(prepared, form)
    draws = sampling.draws or DEFAULT_DRAWS
    target = sampling.target_accept or _TARGET
    thin = 1
    size = _BYTES_A_CELL * problem.layout.size * sampling.chains * draws
    enforce(
        "memory_bytes", size, f"Holding PyMC's {sampling.chains * draws:,} draws", "Fit with fewer draws."
    )
    while True:
        task = f"Compiling and sampling the {form} PyMC model"
        report_progress(task, 0, 1)
        tree = stated.quiet_sample(model, rng, sampling._replace(draws=draws * thin, target_accept=target))
        report_progress(task, 1, 1)
        stats = stated.sampler_stats(tree)
        block, convergence = _block(problem, model, tree, thinned_stats(stats, thin), thin)
        work = pass_work(problem) * np.sum(stats.get("n_steps", sampling.chains * draws * thin))
        if convergence.converged or convergence.in_different_modes or _GROWTH * work > BUDGET_WORK:
            break
        has_room = thin < _MOST_THINNING and _GROWTH * thin * size <= current_limits().memory_bytes
        if convergence.diverged and not sampling.target_accept and target < _CAUTIOUS_TARGET:
            target = _CAUTIOUS_TARGET
        elif sampling.draws is None and convergence._replace(mixed=True).converged and has_room:
            thin *= _GROWTH
        else:
            break
    kept = f"; one step in {thin} is kept" if thin > 1 else ""
    return replace(block, reason=f"pm.sample on the {form} model, by {_steps(model, sampling)}{kept}")


def judged(
    problem: Problem, points: Floats, shared: Floats | None, stats: dict[str, np.ndarray], method: str
) -> tuple[Sample, Convergence]:
    """From whole points (size, chains, draws): the unknowns, aligned, and the verdict on them."""
    cells = problem.unknowns
    log_theta = np.ascontiguousarray(aligned(problem, cells, points[cells]))
    unlabelled = {symmetry.variable for symmetry in symmetries(problem)}
    named = {} if shared is None else Pools(problem.layout, problem.prior).labelled(shared, unlabelled)
    found = assess_convergence(problem, log_theta, named, stats.get("diverging"))
    return Sample(cells, log_theta, method, "", found.converged, found.notes, stats, named), found


def _block(
    problem: Problem, model: Any, tree: Any, stats: dict[str, np.ndarray], thin: int
) -> tuple[Sample, Convergence]:
    posterior = tree["posterior"].isel(draw=slice(thin - 1, None, thin))
    points = points_of(problem.layout, stated.theta_draws(posterior, model, problem.layout))
    shared = stated.shared_draws(posterior, problem)
    block, convergence = judged(problem, points, shared, stats, "pymc")
    assert shared is not None
    # Chains that agree may all have missed the same mode, since no step of PyMC's swaps labels.
    conditionals = Conditionals(problem)
    flat = (part.reshape(len(part), points[0].size) for part in (block.log_theta, shared))
    if convergence.mixed and Relabelling(conditionals).shifts(conditionals, *flat):
        block = replace(block, converged=False, misses_a_mode=True, notes=(_ONE_LABELLING, *block.notes))
        convergence = convergence._replace(mixed=False, in_different_modes=True)
    return block, convergence


def _steps(model: Any, sampling: Sampling) -> str:
    if stated.uses_nutpie(model, sampling):
        return "nutpie's NUTS"
    if not model.continuous_value_vars:
        return "PyMC's Metropolis steps"
    return "PyMC's NUTS and Metropolis steps" if model.discrete_value_vars else "PyMC's NUTS"
