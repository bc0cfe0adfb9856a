"""Which posteriors a check computes: the reference, and every sampler that is independent of it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dirinet.checks.computation.verdict import WHAT_RAN
from dirinet.core.errors import DirinetError, listing
from dirinet.core.limits import current_limits
from dirinet.core.priors.rows import Kind
from dirinet.learning.exact import (
    exact_blocks,
    refuse_contradicted_candidates,
    solution_of,
    with_labels_aligned,
)
from dirinet.learning.samplers import sampling as samplers
from dirinet.learning.samplers.apart import lone_nodes
from dirinet.learning.solve import DEFAULT_DRAWS, solve
from dirinet.posterior.blocks import Block, Mixture, Sample
from dirinet.posterior.fitted import Prepared, Sampling
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution

_EXACT_CHAINS = 4
_EXACT_DRAWS = 1000
_MOST_VARIABLES, _MOST_TABLES, _MOST_CELLS, _MOST_WORK = 6, 12, 500, 100_000
"""Within these, PyMC compiles and samples the stated model in a minute or two."""


class Runs(NamedTuple):
    reference: Solution
    """Exact wherever the limits allow, and from the Gibbs run elsewhere."""
    draws: dict[str, Sample]
    what_ran: dict[str, str]
    notes: list[str]
    """What the comparison of these cannot show."""


def run_both_sides(
    prepared: Prepared, sampling: Sampling, rng: np.random.Generator, pymc: bool | None, plain: bool
) -> Runs:
    """With `pymc` None, `pm.sample` runs if that is affordable, and counts if its chains converge."""
    problem = prepared.problem
    if not len(problem.unknowns):
        raise DirinetError("Every row of the model is fixed by its prior, so there is nothing to check.")
    refuse_contradicted_candidates(problem)
    solved, left = exact_blocks(problem, current_limits().mixture_terms)
    if left and not problem.data.pieces.has_whole_weights:
        raise DirinetError(
            "Some cases with gaps have fractional weights. Only NUTS can learn from them, so there is "
            "nothing to check it against. Round the weights to whole numbers for the check."
        )
    quick = _quick_samplers(problem)
    notes = []
    is_too_large = pymc is None and not is_affordable(problem)
    is_checked = plain or "nuts" in quick or bool(quick and solved)
    if not is_checked and (is_too_large or pymc is False):
        raise DirinetError(
            "Every unknown row is finite, so dirinet's own samplers would only repeat the reference, which "
            "is no check. `pm.sample` is independent of it: use `pymc=True` or `--pymc`, which may take "
            "minutes."
        )
    runs = {"plain": _sample_stated(prepared, "plain", sampling, rng)} if plain else {}
    runs = {
        method: samplers.sample(problem, sampling._replace(method=method), rng) for method in quick
    } | runs
    if lone_nodes(problem, left):
        runs["fit"] = _as_fitted(problem, sampling, rng)
    if is_too_large:
        notes.append(
            "`pm.sample` was left out, as it is slow on a problem of this size. `pymc=True` or `--pymc` "
            "adds it."
        )
    elif pymc is not False:
        run = _sample_stated(prepared, "compact", sampling, rng)
        if run.converged or pymc or not is_checked:
            runs = {"pymc": run} | runs
        else:
            notes.append(f"`pm.sample` ran too, but its draws are too poor to compare. {run.notes[0]}")
    if left:
        notes.append(_weaker(problem, left))
    if _independent_finite_rows(problem) and not {"pymc", "plain"} & set(runs):
        notes.append(
            "Rows with finite priors that no gap touches were not checked: dirinet's samplers draw them by "
            "the same Bayes' rule as the exact route. `pm.sample` is independent of it."
        )
    reference = _reference(problem, solved, left, runs, sampling, rng)
    return Runs(reference, runs, _what_ran(problem, sampling), notes)


def is_affordable(problem: Problem) -> bool:
    """Compiling grows with the model's random variables and tables, and sampling with its cases and gaps."""
    prior = problem.prior
    pieces = problem.data.pieces
    pieces = pieces.take(np.flatnonzero(pieces.have_gaps))
    in_nodes = problem.layout.size - problem.layout.n_cells
    sizes = np.unique(prior.sums((prior.alpha > 0).astype(float))[prior.kind == Kind.DIRICHLET])
    return (
        len(sizes) + len(prior.finite) + 3 * len(prior.pools) + 2 * len(problem.free_nodes) <= _MOST_VARIABLES
        and in_nodes * problem.data.n_cases <= _MOST_WORK
        and len(problem.layout.tables) <= _MOST_TABLES
        and len(problem.unknowns) <= _MOST_CELLS
        and (not len(pieces) or pieces.work <= _MOST_WORK)
    )


def _quick_samplers(problem: Problem) -> list[str]:
    """NUTS needs a continuous unknown. Gibbs needs one with no closed form, or it would only redraw that."""
    applies = {
        "nuts": problem.prior.alpha.any() or problem.free_nodes,
        "gibbs": problem.n_groups and problem.data.pieces.has_whole_weights,
    }
    return [method for method, yes in applies.items() if yes]


def _as_fitted(problem: Problem, sampling: Sampling, rng: np.random.Generator) -> Sample:
    """By default a regression on complete cases has samplers of its own, which run until they mix."""
    is_long = (sampling.draws or 0) > DEFAULT_DRAWS
    solution = solve(problem, sampling if is_long else sampling._replace(draws=None), rng)
    assert solution.sampled
    cells = problem.unknowns
    log_theta = solution.log_theta()[cells].reshape(len(cells), solution.chains, solution.draws)
    return replace(solution.sampled, cells=cells, log_theta=log_theta)


def _sample_stated(prepared: Prepared, form: str, sampling: Sampling, rng: np.random.Generator) -> Sample:
    from dirinet.learning.pymc_route import sample_stated

    return sample_stated(prepared, form, sampling, rng)


def _independent_finite_rows(problem: Problem) -> list[int]:
    return [row for row in problem.prior.finite if problem.groups[0][row] < 0]


def _what_ran(problem: Problem, sampling: Sampling) -> dict[str, str]:
    """nutpie cannot alternate with the discrete step that linked finite rows need, nor run with no tuning."""
    alternates = sampling.tune == 0 or len(_independent_finite_rows(problem)) < len(problem.prior.finite)
    density = "a PyTensor density"
    if problem.free_nodes:
        density = "a density in PyTensor and NumPy" if problem.prior.alpha.any() else "a density in NumPy"
    sampler = "PyMC's NUTS step" if alternates else "nutpie"
    have_sums = all(problem.layout.nodes[i].has_sums for i in problem.free_nodes)
    steps = "" if have_sums else " with Hamiltonian steps"
    return WHAT_RAN | {"nuts": f"{sampler} on {density}", "gibbs": WHAT_RAN["gibbs"] + steps}


def _reference(
    problem: Problem,
    solved: dict[int, Mixture],
    left: list[int],
    runs: dict[str, Sample],
    sampling: Sampling,
    rng: np.random.Generator,
) -> Solution:
    blocks: list[Block] = []
    # As many exact draws as sampled ones, of which there are fewer by default where memory is short.
    chains = _EXACT_CHAINS
    draws = min(run.log_theta[0].size for run in runs.values()) // _EXACT_CHAINS
    if sampling.draws:
        draws = max(draws, _EXACT_DRAWS)
    if left:
        gibbs = runs["gibbs"]
        cells = problem.part(left).unknowns
        blocks.append(replace(gibbs, cells=cells, log_theta=gibbs.log_theta[np.isin(gibbs.cells, cells)]))
        _, chains, draws = gibbs.log_theta.shape
    blocks += [
        with_labels_aligned(problem.part([g]), exact, rng, chains, draws) for g, exact in solved.items()
    ]
    return solution_of(problem, blocks, int(rng.integers(2**63)), chains, draws)


def _weaker(problem: Problem, left: list[int]) -> str:
    layout = problem.layout
    groups = problem.groups
    names = [layout.names[table] for table in np.unique(layout.table_of_row[np.isin(groups.rows, left)])]
    names += [layout.nodes[i].name for i in np.flatnonzero(np.isin(groups.nodes, left))]
    return (
        f"No exact posterior is within reach for {listing(names)}, "
        "so there Gibbs is the reference. That is a weaker check: the samplers share their data and how "
        "gaps are summed out, and all could miss the same mode."
    )
