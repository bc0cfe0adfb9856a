"""Where an answer's uncertainty comes from, and what data would reduce it."""

from typing import NamedTuple

import numpy as np

from dirinet.checks.identification import Identified, model_identification
from dirinet.checks.variance import expression_gradient, row_variances, variance_explained
from dirinet.core.arrays import Floats, Ints
from dirinet.core.errors import DirinetError
from dirinet.core.network.layout import Layout
from dirinet.core.text import counted
from dirinet.learning.identifiability import times_observed
from dirinet.posterior.fitted import Fitted
from dirinet.questions.answers import Expression

_GOOD_APPROXIMATION = 0.8
_NEGLIGIBLE = 1e-12
"""A standard deviation below this share of the answer is rounding."""


class Sources(NamedTuple):
    """The rows that an answer's variance comes from, the largest share first."""

    layout: Layout
    rows: Ints
    shares: Floats
    cases: Floats
    explained: float
    summary: str
    notes: tuple[str, ...]


def sources_of(
    label: str, expression: Expression, draws: Floats, fitted: Fitted, identified: Identified
) -> Sources:
    solution = fitted.solution
    value, gradient = expression_gradient(expression, solution.mean_theta)
    if not (np.isfinite(value) and np.isfinite(gradient).all()):
        raise DirinetError(
            f"{label} is not finite at the posterior mean, so it has no variance to share out. "
            "Explain its parts one by one."
        )
    gradient = gradient / (np.abs(gradient).max() or 1.0) if value == 0 else gradient / abs(value)
    parts = row_variances(solution, gradient)
    rows = np.flatnonzero((np.abs(parts) > _NEGLIGIBLE**2) & (parts.sum() > _NEGLIGIBLE**2))
    rows = rows[np.argsort(-np.abs(parts[rows]), kind="stable")]
    shares = parts[rows] / parts[rows].sum()
    cases = _cases_behind(fitted)[rows]
    finite = draws[np.isfinite(draws)]
    is_certain = not len(finite) or np.ptp(finite) <= _NEGLIGIBLE * np.abs(finite).max()
    explained = variance_explained(solution, gradient, draws) if len(rows) else float(is_certain)
    if is_certain:
        summary = "The answer is certain: it depends on no unknown row."
    elif not len(rows):
        summary = "No row moves the answer by itself: its uncertainty comes from rows acting together."
    else:
        summary = (
            f"The {'row' if rows[0] < solution.layout.n_rows else 'node'} "
            f"{solution.layout.describe_row(rows[0])!r} gives {shares[0]:.0%} of the variance, and rests on "
            f"{counted(round(cases[0], 1), 'case')}. {_advice(fitted, int(rows[0]), identified)} The shares "
            "are approximate."
        )
    return Sources(solution.layout, rows, shares, cases, explained, summary, _notes(shares, explained))


def _cases_behind(fitted: Fitted) -> Floats:
    """By row, and then by node."""
    solution = fitted.solution
    graph = solution.problem.model._graph
    by_row = solution.problem.prior.sums(solution.counts)
    if not solution.layout.nodes:
        return by_row
    shown = times_observed(solution.problem)
    for name in fitted.model.numeric:
        shown[fitted.model._position(name)] *= 1 - fitted.summary.gaps.get(name, 0) / (
            fitted.summary.cases or 1
        )
    families = np.flatnonzero(graph.nodes >= 0)
    return np.append(by_row, np.bincount(graph.nodes[families], shown[graph.child(families)]))


def _advice(fitted: Fitted, row: int, identified: Identified) -> str:
    layout = fitted.problem.layout
    unseen = model_identification(fitted).variables
    table = (
        layout.tables[layout.table_of_row[row]] if row < layout.n_rows else layout.nodes[row - layout.n_rows]
    )
    family = [axis.name for axis in table.axes]
    hidden = [name for name in family if name in unseen]
    if identified is not Identified.YES:
        wanted = (
            f"in which {hidden[0]} is known"
            if hidden
            else f"chosen at random, that show {' and '.join(family)}"
        )
        priors = "firmer priors" if identified is Identified.BY_PRIORS else "a prior from other evidence"
        return f"More of the same data will not settle the answer. That takes cases {wanted}, or {priors}."
    if hidden:
        return f"To narrow the interval, collect more cases, best of all some in which {hidden[0]} is known."
    given = layout.describe_row(row).removeprefix(table.name).removeprefix(" | ")
    which = f"cases with {given}" if given else "cases"
    return f"To narrow the interval, collect {which} in which {table.name} is observed."


def _notes(shares: Floats, explained: float) -> tuple[str, ...]:
    notes = []
    if explained < _GOOD_APPROXIMATION and len(shares):
        notes.append(
            f"The approximation accounts for only {explained:.0%} of the variance in the draws, so take the "
            "shares as a rough guide."
        )
    if (shares < -0.005).any():
        notes.append("Gaps tie some rows together. A negative share marks a row whose errors offset others'.")
    return tuple(notes)
