"""A posterior's tables and coefficients, as pandas frames, as records and as grids."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet._frames import coded_index, coefficient_frame, with_interval
from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.network.layout import Table
from dirinet.core.nodes.base import Axis
from dirinet.core.priors.pools import no_closed_form
from dirinet.core.priors.rows import Kind
from dirinet.core.validate import interval_tails
from dirinet.posterior.blocks import Mixture
from dirinet.posterior.fitted import Fitted
from dirinet.posterior.solution import Solution
from dirinet.questions.coefficients import SUMMARIES, coefficient_summaries, table_summaries
from dirinet.reports.page import COUNT, Grid

if TYPE_CHECKING:
    import pandas as pd


def table_columns(solution: Solution, table: Table, prob: float) -> dict[str, Floats]:
    lower, upper = solution.quantiles(
        int(solution.layout.table_of_row[table.rows.start]), interval_tails(prob)
    )
    return {
        "mean": solution.mean[table.cells],
        "sd": np.sqrt(solution.variance[table.cells]),
        "lower": lower,
        "upper": upper,
        "count": solution.counts[table.cells],
    }


def table_index(axes: Sequence[Axis]) -> "pd.Index":
    levels = [axis.states for axis in axes]
    codes = np.indices(list(map(len, levels))).reshape(len(axes), -1)
    return coded_index([axis.name for axis in axes], levels, codes)


def table_frame(fitted: Fitted, name: str, prob: float) -> "pd.DataFrame":
    """A variable's own table, or the one that its node implies."""
    import pandas as pd

    solution = fitted.solution
    layout = solution.layout
    if not layout.has_table(name):
        summaries = table_summaries(solution, layout.node_index(name), interval_tails(prob))
        frame = pd.DataFrame(
            summaries.T, table_index(fitted.model._axes(fitted.model._family_name(name))), SUMMARIES
        )
        return with_interval(frame, prob, is_exact=False, prior_only=[])
    table = layout.table(name)
    empty = table.rows.start + np.flatnonzero(solution.problem.without_data[table.rows])
    return with_interval(
        pd.DataFrame(table_columns(solution, table, prob), table_index(table.axes), copy=True),
        prob,
        is_exact=not (solution.from_draws[table.cells].any() or fitted.summary.is_survey),
        prior_only=list(map(layout.describe_row, empty.tolist())),
    )


def table_records(solution: Solution, table: Table, prob: float) -> list[dict[str, Any]]:
    """One dict for each cell."""
    columns = {name: values.tolist() for name, values in table_columns(solution, table, prob).items()}
    empty = np.repeat(solution.problem.without_data[table.rows], len(table.states)).tolist()
    return [
        {
            "given": {axis.name: axis.states[code] for axis, code in zip(table.parents, codes, strict=False)},
            "state": table.states[codes[-1]],
            **{name: values[i] for name, values in columns.items()},
            "prior_only": empty[i],
        }
        for i, codes in enumerate(np.ndindex(table.shape))
    ]


def table_grid(solution: Solution, table: Table, prob: float) -> Grid:
    is_pooled = (solution.problem.prior.kind[table.rows] == Kind.POOLED).any()
    empty = "no data: borrowed" if is_pooled else "prior only"
    rows = [
        [
            *record["given"].values(),
            record["state"],
            *(record[name] for name in SUMMARIES),
            round(record["count"], 1),
            (empty if record["prior_only"] else ""),
        ]
        for record in table_records(solution, table, prob)
    ]
    return Grid(
        [*(axis.name for axis in table.axes), *SUMMARIES, "count", ""], rows, formats={"count": COUNT}
    )


def exponents(solution: Solution, table: Table) -> "pd.Series":
    import pandas as pd

    if (solution.problem.prior.kind[table.rows] == Kind.POOLED).any():
        raise DirinetError(no_closed_form(f"The posterior of {table.name!r} is not Dirichlet"))
    if (solution.in_block[table.rows] | (solution.problem.prior.kind[table.rows] == Kind.FINITE)).any():
        raise DirinetError(f"The posterior of {table.name!r} is not Dirichlet; `plan` says what it is.")
    is_fixed = np.repeat(~solution.problem.prior.free[table.rows], len(table.states))
    alpha = np.where(is_fixed, np.nan, solution.conjugate.rows.alpha[table.cells])
    return pd.Series(alpha, table_index(table.axes), name="alpha")


def candidates_frame(solution: Solution, table: Table) -> "pd.DataFrame":
    import pandas as pd

    records = [
        (solution.layout.describe_row(row), i + 1, tuple(candidate.tolist()), float(before), float(after))
        for row, finite in solution.problem.prior.finite.items()
        if table.rows.start <= row < table.rows.stop
        for i, (candidate, before, after) in enumerate(
            zip(finite.candidates, np.exp(finite.log_weights), _candidate_weights(solution, row), strict=True)
        )
    ]
    if not records:
        raise DirinetError(f"No row of {table.name!r} has candidates.")
    columns = ["row", "candidate", "p", "prior", "posterior"]
    return pd.DataFrame(records, columns=columns).set_index(columns[:2])


def _candidate_weights(solution: Solution, row: int) -> Floats:
    prior = solution.problem.prior
    if not solution.in_block[row]:
        return np.exp(solution.conjugate.rows.finite[row].log_weights)
    block = solution.blocks[solution.block_of_cell[prior.starts[row]]]
    if isinstance(block, Mixture):
        place = block.terms.row_of_cell[np.searchsorted(block.cells, prior.starts[row])]
        return np.exp(block.terms.finite[int(place)].log_weights) @ block.weights
    candidates, log_weights = prior.finite[row]
    draws = solution.theta(np.arange(prior.starts[row], prior.starts[row + 1]))
    distances = np.abs(candidates[:, :, None] - draws).sum(axis=1)
    shares = np.isclose(distances, distances.min(axis=0), atol=1e-12) * np.exp(log_weights)[:, None]
    return (shares / shares.sum(axis=0)).mean(axis=1)


def coefficient_columns(solution: Solution, name: str, prob: float) -> dict[str, Floats]:
    summaries = coefficient_summaries(solution, solution.layout.node_index(name), interval_tails(prob))
    return dict(zip(SUMMARIES, summaries, strict=True))


def coefficients_frame(fitted: Fitted, name: str, prob: float) -> "pd.DataFrame":
    solution = fitted.solution
    frame = coefficient_frame(solution.layout.node(name), coefficient_columns(solution, name, prob))
    is_exact = solution.layout.node_index(name) in solution.nodes and not fitted.summary.is_survey
    return with_interval(frame, prob, is_exact=is_exact)


def effects_frame(fitted: Fitted, name: str, prob: float) -> "pd.DataFrame":
    """The coefficients of a `Predicted` node that are for one group."""
    node: Any = fitted.solution.layout.node(name)
    frame = coefficients_frame(fitted, name, prob)
    levels = [*frame.index.names, "group"]
    groups = np.full(node.size, "", object)
    for block, places in zip(node.predictor.blocks, node.prior.blocks, strict=True):
        groups[places] = np.resize(np.array(block.groups, object), len(groups[places]))
    frame = frame.reset_index().assign(group=groups)[groups != ""]
    terms = [
        term.removesuffix(f"={group}") for term, group in zip(frame["term"], frame["group"], strict=True)
    ]
    return frame.assign(term=terms).set_index(levels)
