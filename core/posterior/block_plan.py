"""The account of how each block of a posterior was solved."""

from html import escape
from typing import NamedTuple

import numpy as np

from dirinet.core.arrays import Ints
from dirinet.core.posterior.blocks import Block, Draws, Mixture
from dirinet.core.posterior.solution import Solution
from dirinet.core.priors.rows import Kind
from dirinet.core.text import byte_size, counted


class BlockPlan(NamedTuple):
    variables: tuple[str, ...]
    """The tables that have rows in the block."""
    rows: int
    method: str
    """"fixed", "dirichlet", "finite", "mixture", "finite table"; the samplers "gibbs", "nuts" and "pymc"; or
    "imported", for draws that were made elsewhere."""
    reason: str
    memory_bytes: int

    def __str__(self) -> str:
        more = f" and {len(self.variables) - 6} more" if len(self.variables) > 6 else ""
        block = f"{counted(self.rows, 'row')} of {', '.join(self.variables[:6])}{more}"
        return f"{self.method}: {block} ({byte_size(self.memory_bytes)}). {self.reason}"


class SolutionPlan(tuple[BlockPlan, ...]):
    """How each block was solved."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self))

    def _repr_html_(self) -> str:
        return "<ul>" + "".join(f"<li>{escape(str(block))}</li>" for block in self) + "</ul>"


_CONJUGATE = {
    Kind.DIRICHLET: ("dirichlet", "Exact: no gap ties these rows to others, so counts add to the exponents."),
    Kind.FINITE: ("finite", "Exact: Bayes' rule over each row's candidates."),
    Kind.FIXED: ("fixed", "Known from the prior."),
}


def plan_of(solution: Solution) -> SolutionPlan:
    layout, steps = solution.layout, []

    def step(rows: Ints, method: str, reason: str, values_per_cell: int) -> BlockPlan:
        names = tuple(layout.names[table] for table in np.unique(layout.table_of_row[rows]))
        cells = int(np.diff(layout.row_starts)[rows].sum())
        return BlockPlan(names, len(rows), method, reason, 8 * cells * values_per_cell)

    for kind, (method, reason) in _CONJUGATE.items():
        if len(rows := np.flatnonzero((solution.problem.prior.kind == kind) & ~solution.in_block)):
            steps.append(step(rows, method, reason, 1))
    for block in solution.blocks:
        size = len(block.weights) if isinstance(block, Mixture) else solution.n_draws
        steps.append(step(layout.rows_among(block.cells), block.method, _reason(block), size))
    return SolutionPlan(steps)


def _reason(block: Block) -> str:
    if isinstance(block, Mixture):
        return f"Exact: gaps tie these rows together, in {counted(len(block.weights), 'term')}."
    return f"{_reason(block.exact)} {_aligned(block)}" if block.exact else _sampled(block)


def _aligned(block: Draws) -> str:
    n = block.log_theta[0].size
    return f"Its labels are interchangeable, so summaries are from {n:,} independent draws, aligned."


def _sampled(block: Draws) -> str:
    _, chains, draws = block.log_theta.shape
    return f"Approximate: {counted(chains, 'chain')} of {draws:,} draws. {block.reason}".strip()
