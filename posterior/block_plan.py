"""The account of how each block of a posterior was solved."""

from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Ints
from dirinet.core.errors import listing
from dirinet.core.priors.rows import Kind
from dirinet.core.text import byte_size, counted
from dirinet.posterior.blocks import Block, Mixture, Pooled, Sample
from dirinet.posterior.solution import Solution


class BlockPlan(NamedTuple):
    variables: tuple[str, ...]
    """The tables that have rows in the block, and its nodes."""
    rows: int
    method: str
    """"fixed", "dirichlet", "finite", "mixture", "finite table"; the tag of a node in closed form; the
    samplers "gibbs", "nuts", "hmc", "metropolis" and "pymc"; or "imported", for draws that were made
    elsewhere."""
    reason: str
    memory_bytes: int

    def __str__(self) -> str:
        more = f" and {len(self.variables) - 6} more" if len(self.variables) > 6 else ""
        size = f"{counted(self.rows, 'row')} of " if self.rows else ""
        block = f"{size}{', '.join(self.variables[:6])}{more}"
        return f"{self.method}: {block} ({byte_size(self.memory_bytes)}). {self.reason}"


class SolutionPlan(tuple[BlockPlan, ...]):
    """How each block was solved."""

    @property
    def brief(self) -> str:
        by_method: dict[str, dict[str, None]] = {}
        for block in self:
            by_method.setdefault(block.method, {}).update(dict.fromkeys(block.variables))
        return "; ".join(f"{method} for {listing(names, 6)}" for method, names in by_method.items())

    def __repr__(self) -> str:
        return "\n".join(map(str, self))


_CONJUGATE = {
    Kind.DIRICHLET: ("dirichlet", "Exact: no gap ties these rows to others, so counts add to the exponents."),
    Kind.FINITE: ("finite", "Exact: Bayes' rule over each row's candidates."),
    Kind.FIXED: ("fixed", "Known from the prior."),
}


def plan_of(solution: Solution, is_survey: bool = False) -> SolutionPlan:
    layout = solution.layout
    steps = []

    def step(rows: Ints, nodes: list[int], method: str, reason: str, values_each: int) -> BlockPlan:
        names = [layout.names[table] for table in np.unique(layout.table_of_row[rows])]
        names += [layout.nodes[i].name for i in nodes]
        cells = int(np.diff(layout.row_starts)[rows].sum())
        coefficients = sum(layout.nodes[i].size for i in nodes)
        reason = reason.replace("Exact:", "In closed form:") if is_survey else reason
        size = 8 * (cells + coefficients) * values_each
        return BlockPlan(tuple(names), len(rows), method, reason, size)

    for kind, (method, reason) in _CONJUGATE.items():
        if len(rows := np.flatnonzero((solution.problem.prior.kind == kind) & ~solution.in_block)):
            steps.append(step(rows, [], method, reason, 1))
    for tag in dict.fromkeys(layout.nodes[i].node.tag for i in solution.nodes):
        alike = [i for i in solution.nodes if layout.nodes[i].node.tag == tag]
        steps.append(
            step(
                np.zeros(0, int),
                alike,
                tag,
                "Exact: the prior is conjugate, or a mixture of such, and no gap is in the way.",
                1,
            )
        )
    for block in solution.blocks:
        size = len(block.weights) if isinstance(block, Mixture) else solution.n_draws
        size = 1 if isinstance(block, Pooled) else size
        inside = layout.rows_among(block.cells), layout.nodes_among(block.cells)
        steps.append(step(*inside, block.method, _reason(block), size))
    return SolutionPlan(steps)


def _reason(block: Block) -> str:
    if isinstance(block, Mixture):
        return f"Exact: gaps tie these rows together, in {counted(len(block.weights), 'term')}."
    if isinstance(block, Pooled):
        return _sampled(block.chains)
    return f"{_reason(block.exact)} {_aligned(block)}" if block.exact else _sampled(block)


def _aligned(block: Sample) -> str:
    n = block.log_theta[0].size
    return f"Its labels are interchangeable, so summaries are from {n:,} independent draws, aligned."


def _sampled(block: Sample) -> str:
    _, chains, draws = block.log_theta.shape
    return f"Approximate: {counted(chains, 'chain')} of {draws:,} draws. {block.reason}".strip()
