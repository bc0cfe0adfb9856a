"""Every prior in numbers, as the methods of a paper would give it."""

from collections.abc import Iterator

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.network.layout import Layout, Table
from dirinet.core.priors.pools import FREEDOM, SCALE
from dirinet.core.priors.rows import Kind, RowDistributions
from dirinet.reports.page import Grid, Panel

_MOST_LINES = 8_000
_GUIDE = (
    "Numbers are in the order of the states. A Dirichlet exponent acts like that many cases seen beforehand, "
    "and 0 rules a state out. Rows are independent unless they share μ and s."
)


def priors_panel(layout: Layout, prior: RowDistributions) -> Panel:
    lines = [line for table in layout.tables for line in _lines(layout, prior, table)]
    grid = Grid(["variable", "states", "rows", "prior"], lines, most_rows=_MOST_LINES)
    return Panel("The priors in numbers", [_GUIDE, grid], is_open=len(lines) <= 30)


def _lines(layout: Layout, prior: RowDistributions, table: Table) -> Iterator[tuple[str, str, str, str]]:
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
