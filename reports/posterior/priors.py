"""Every prior in numbers, as the methods of a paper would give it."""

from collections.abc import Iterator

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.network.layout import Layout, Table
from dirinet.core.nodes.base import Distribution
from dirinet.core.priors.pools import FREEDOM, SCALE
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.core.text import counted
from dirinet.posterior.solution import Solution
from dirinet.reports.page import Grid, Panel, Part, Section
from dirinet.reports.posterior.nodes import listed

_MOST_LINES = 8_000
_NODES_GUIDE = (
    "Each is taken by itself, in the data's units. The effects of groups, and the bends of a curve, are "
    "normal about 0 with the sd that bears their name."
)
_GUIDE = (
    "Numbers are in the order of the states. A Dirichlet exponent acts like that many cases seen beforehand, "
    "and 0 rules a state out. Rows are independent unless they share μ and s."
)


def priors_section(solution: Solution) -> Section:
    layout = solution.layout
    prior = solution.problem.prior
    parts: list[Part] = []
    if lines := [line for table in layout.tables for line in of_table(layout, prior, table)]:
        empty = solution.problem.without_data
        outweighed = (prior.kind == Kind.DIRICHLET) & (prior.sums(prior.alpha) > prior.sums(solution.counts))
        if (empty | outweighed).any():
            parts.append(
                f"Of {counted(int(prior.free.sum()), 'row')} to be learned, {empty.sum():,} had no data, "
                f"and in {(outweighed & ~empty).sum():,} more the prior counts for more cases than the data."
            )
        grid = Grid(["variable", "states", "rows", "prior"], lines, most_rows=_MOST_LINES)
        parts.append(Panel("Of the tables", [_GUIDE, grid], is_open=False))
    if stated := [(node.name, *pair) for node in layout.nodes for pair in _of_coefficients(node)]:
        grid = Grid(["variable", "coefficient", "prior"], stated, most_rows=_MOST_LINES)
        parts.append(Panel("Of the coefficients", [_NODES_GUIDE, grid], is_open=False))
    return Section("Priors", "What was assumed before any case was seen.", parts)


def _of_coefficients(node: Distribution) -> list[tuple[str, str]]:
    return list(zip(map(str, listed(node)), node.prior_texts(), strict=False))


def of_table(layout: Layout, prior: RowDistributions, table: Table) -> Iterator[tuple[str, str, str, str]]:
    """One line for the table's commonest prior, if several rows have it, and one for each other row."""
    rows_of: dict[str, list[int]] = {}
    rows = range(table.rows.start, table.rows.stop)
    alpha = prior.alpha[table.cells].reshape(table.n_rows, -1)
    is_one_pool = any(len(pool.rows) == len(rows) and pool.rows[0] == rows[0] for pool in prior.pools)
    if is_one_pool or (
        (prior.kind[table.rows] == Kind.DIRICHLET).all() and (alpha == alpha[0]).all()
    ):  # it may be huge
        rows_of[_text(table, prior, rows[0])] = list(rows)
    else:
        for row in rows:
            rows_of.setdefault(_text(table, prior, row), []).append(row)
    states = ", ".join(table.states)
    usual = max(rows_of, key=lambda text: len(rows_of[text]))
    n_usual = len(rows_of.pop(usual)) if len(rows_of[usual]) > 1 else 0
    for row, text in sorted((row, text) for text, rows in rows_of.items() for row in rows):
        yield table.name, states, layout.describe_row(row).removeprefix(table.name).removeprefix(" | "), text
    if n_usual:
        yield table.name, states, f"{'the other' if rows_of else 'all'} {n_usual:,}", usual


def _text(table: Table, prior: RowDistributions, row: int) -> str:
    kind = prior.kind[row]
    cells = prior.cells(row)
    if kind == Kind.DIRICHLET:
        return f"Dirichlet{_numbers(prior.alpha[cells])}"
    if kind == Kind.FIXED:
        return f"fixed at {_numbers(prior.fixed[cells])}"
    if kind == Kind.FINITE:
        candidates, log_weights = prior.finite[row]
        choices = zip(candidates, np.exp(log_weights), strict=True)
        return ", or ".join(f"{_numbers(p)} with probability {weight:.6g}" for p, weight in choices)
    pool = next(pool for pool in prior.pools if pool.rows[0] <= row <= pool.rows[-1] and row in pool.rows)
    mean = f"μ ~ Dirichlet{_numbers(np.ones(cells.stop - cells.start))}"
    if terms := ", ".join(":".join(table.parents[at].name for at in term) for term in pool.terms):
        mean += f" at the centre of a regression on {terms},"
        mean += f" with effects ~ Student t({FREEDOM:g} df, scale {SCALE:g}),"
    strength = f"log s ~ Normal(mean log {pool.strength:.6g}, sd {pool.spread:.6g})"
    return f"Dirichlet(s·μ), sharing {mean} and {strength}"


def _numbers(values: Floats) -> str:
    return f"({', '.join(f'{value:.6g}' for value in values.tolist())})"
