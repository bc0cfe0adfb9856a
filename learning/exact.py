"""Solving a problem exactly, as far as that is affordable."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dirinet.analytic import rows
from dirinet.analytic.mixture import exact_block
from dirinet.analytic.nodes import closed_forms_of, node_posterior
from dirinet.core.arrays import Bools, Floats, log, weighted_log
from dirinet.core.errors import DirinetError, LimitError
from dirinet.core.limits import enforce
from dirinet.core.progress import checkpoint
from dirinet.posterior.alignment import aligned
from dirinet.posterior.blocks import Block, ConjugateNode, Mixture, Pooled, Sample, exact_of
from dirinet.posterior.pools import Pools
from dirinet.posterior.problem import Problem
from dirinet.posterior.solution import Solution
from dirinet.posterior.symmetry import symmetries


def solution_of(problem: Problem, blocks: Iterable[Block], entropy: int, chains: int, draws: int) -> Solution:
    """The posterior that has these blocks. Every other row is independent, and takes its closed form."""
    blocks = list(blocks)
    in_block = np.zeros(problem.layout.n_rows, bool)
    for block in blocks:
        in_block[problem.layout.rows_among(block.cells)] = True
    for at, block in enumerate(blocks):
        if isinstance(block, Sample) and block.shared and not len(block.cells):
            blocks[at] = _as_pooled(problem, block, ~in_block)
            in_block[problem.layout.rows_among(blocks[at].cells)] = True
    conjugate = rows.posterior(problem.prior.with_fixed(in_block), problem.data.counts)
    sampled = {node for block in blocks for node in problem.layout.nodes_among(block.cells)}
    nodes = {
        i: ConjugateNode(node_posterior(node, own), closed_forms_of(node).log_marginal_likelihood(node, own))
        for i, (node, own) in enumerate(zip(problem.layout.nodes, problem.data.statistics, strict=True))
        if i in problem.free_nodes and i not in sampled and problem.groups.nodes[i] < 0
    }
    return Solution(problem, rows.with_moments(conjugate), tuple(blocks), entropy, chains, draws, nodes)


def _as_pooled(problem: Problem, chains: Sample, undrawn: Bools) -> Pooled:
    """The block of the `undrawn` rows of the pools whose states these chains hold."""
    every = Pools(problem.layout, problem.prior)
    own = tuple(pool.among(undrawn) for pool in problem.prior.pools if every.names(pool)[0] in chains.shared)
    return Pooled(Pools(problem.layout, replace(problem.prior, pools=own)), problem.data.counts, chains)


def exact_blocks(problem: Problem, most_terms: int | None = None) -> tuple[dict[int, Mixture], list[int]]:
    """The mixtures by group, and the groups that need more than `most_terms` terms or have no closed form.

    With `most_terms` None, every group must be solved within the limits, or there is a `LimitError`.
    """
    solved = {}
    left = []
    for group in np.argsort(-np.bincount(problem.groups[1] + 1, minlength=problem.n_groups + 1)[1:]).tolist():
        checkpoint()
        try:
            solved[group] = exact_block(problem.part([group]), most_terms)
        except LimitError:
            if most_terms is None:
                raise
            left.append(group)
    return dict(sorted(solved.items())), sorted(left)


def exact_posterior(
    problem: Problem, rng: np.random.Generator, chains: int = 4, draws: int = 1000
) -> Solution:
    """The whole posterior, with its labels left as they are. Past the limits it is a `LimitError`."""
    refuse_contradicted_candidates(problem)
    return solution_of(problem, exact_blocks(problem)[0].values(), int(rng.integers(2**63)), chains, draws)


def with_labels_aligned(
    part: Problem, mixture: Mixture, rng: np.random.Generator, chains: int, draws: int
) -> Block:
    """The mixture itself, unless it has interchangeable labels: then aligned, independent draws from it.

    By symmetry its exact mean would make the classes identical.
    """
    if not symmetries(part):
        return mixture
    what = f"Aligning {chains * draws:,} draws of {len(mixture.cells):,} cells"
    enforce("memory_bytes", 8 * chains * draws * len(mixture.cells), what, "Fit with fewer draws.")
    log_theta = aligned(part, mixture.cells, mixture.log_draws(rng, chains * draws))
    return Sample(mixture.cells, log_theta.reshape(-1, chains, draws), mixture.method, exact=mixture)


def refuse_contradicted_candidates(problem: Problem) -> None:
    """An error if the complete cases rule out every candidate of some row."""
    for row, finite in problem.prior.finite.items():
        if np.isneginf(finite.log_likelihoods(problem.data.counts[problem.prior.cells(row)])).all():
            raise DirinetError(
                f"Every candidate for {problem.layout.describe_row(row)!r} gives probability 0 to some case. "
                "Add a candidate that allows them all."
            )


def exact_log_evidence(solution: Solution) -> float:
    """The log marginal likelihood, leaving out the factor of any group that has no mixture in `product`."""
    problem = solution.problem
    total = float(
        rows.log_marginal_likelihood(problem.prior, problem.data.counts)[problem.groups[0] < 0].sum()
    )
    constant = problem.data.pieces.take(np.flatnonzero(problem.groups[1] < 0))
    if len(constant):
        values = constant.log_likelihoods(problem.centre[:, None])
        total += float(weighted_log(constant.weights, values)[0])
    total += sum(node.log_evidence for node in solution.nodes.values())
    return total + _log_evidence_of_mixtures(solution)


def affordable_log_evidence(problem: Problem, most_terms: int) -> tuple[float, list[int]]:
    """The log marginal likelihood without the groups that need more than `most_terms`, and those groups."""
    solved, left = exact_blocks(problem, most_terms)
    return exact_log_evidence(solution_of(problem, solved.values(), 0, 1, 1)), left


def log_density(solution: Solution, theta: Floats) -> float:
    """The log density of an exact posterior. In the mixtures it is prior × likelihood / evidence."""
    problem = solution.problem
    problem.model._require_tables("The log density")
    by_row = np.where(
        solution.in_block,
        rows.log_density(problem.prior, theta),
        rows.log_density(solution.conjugate.rows, theta),
    )
    linked = problem.part(list(range(problem.n_groups))).data
    return float(by_row.sum()) + linked.expected_counts(log(theta))[0] - _log_evidence_of_mixtures(solution)


def _log_evidence_of_mixtures(solution: Solution) -> float:
    return sum(mixture.log_evidence for block in solution.blocks if (mixture := exact_of(block)))


def matched_strengths(solution: Solution) -> Floats:
    """(rows,) the total ψ of the Dirichlet that has each row's posterior variance, m(1 − m)/(ψ + 1).

    A strength of 0 means a fixed row, so it goes to rows that are certain, and never to the least certain.
    """
    sums = solution.problem.prior.sums
    mean = solution.mean
    spread = sums(mean * (1 - mean))
    variance = sums(solution.variance)
    uncertain = variance > 1e-50
    matched = np.maximum(spread / np.where(uncertain, variance, 1) - 1, 1e-9) * uncertain
    exact = sums(solution.conjugate.rows.alpha)
    return np.where(exact > 0, exact, matched)
