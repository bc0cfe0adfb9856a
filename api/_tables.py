"""A posterior's tables and coefficients, as pandas frames, as records and as grids."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dirinet._frames import coefficient_frame
from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError
from dirinet.core.network.layout import Table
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


def table_index(table: Table) -> "pd.Index":
    import pandas as pd

    if not table.parents:
        return pd.Index(table.states, name=table.axes[0].name)
    codes = np.unravel_index(np.arange(table.cells.stop - table.cells.start), table.shape)
    return pd.MultiIndex([axis.states for axis in table.axes], codes, names=[a.name for a in table.axes])


def table_frame(fitted: Fitted, table: Table, prob: float) -> "pd.DataFrame":
    import pandas as pd

    solution = fitted.solution
    frame = pd.DataFrame(table_columns(solution, table, prob), table_index(table), copy=True)
    frame.attrs = {
        "interval": f"{100 * prob:g}% equal-tailed",
        "is_exact": not (solution.from_draws[table.cells].any() or fitted.summary.is_survey),
        "prior_only": prior_only_rows(solution, table),
    }
    return frame


def prior_only_rows(solution: Solution, table: Table) -> list[str]:
    rows = table.rows.start + np.flatnonzero(solution.problem.without_data[table.rows])
    return [solution.layout.describe_row(row) for row in rows.tolist()]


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
    return pd.Series(alpha, table_index(table), name="alpha")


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


def coefficients_frame(solution: Solution, name: str, prob: float, is_survey: bool = False) -> "pd.DataFrame":
    node = solution.layout.node_index(name)
    columns = dict(zip(SUMMARIES, coefficient_summaries(solution, node, interval_tails(prob)), strict=True))
    frame = coefficient_frame(solution.layout.nodes[node], columns)
    frame.attrs = {
        "interval": f"{100 * prob:g}% equal-tailed",
        "is_exact": node in solution.nodes and not is_survey,
    }
    return frame


def effects_frame(solution: Solution, name: str, prob: float) -> "pd.DataFrame":
    """The coefficients of a `Predicted` node that are for one group."""
    node: Any = solution.layout.nodes[solution.layout.node_index(name)]
    frame = coefficients_frame(solution, name, prob)
    levels = [*frame.index.names, "group"]
    groups = np.full(node.size, "", object)
    for block, places in zip(node.predictor.blocks, node.prior.blocks, strict=True):
        groups[places] = np.resize(np.array(block.groups, object), len(groups[places]))
    frame = frame.reset_index().assign(group=groups)[groups != ""]
    terms = [
        term.removesuffix(f"={group}") for term, group in zip(frame["term"], frame["group"], strict=True)
    ]
    return frame.assign(term=terms).set_index(levels)


def implied_table_frame(solution: Solution, name: str, prob: float) -> "pd.DataFrame":
    import pandas as pd

    node = solution.layout.node_index(name)
    summaries = table_summaries(solution, node, interval_tails(prob))
    axes = solution.problem.model._axes(solution.problem.model._family_name(name))
    index = table_index(Table(name, tuple(axes), slice(0, summaries.shape[1]), slice(0)))
    frame = pd.DataFrame(summaries.T, index, list(SUMMARIES))
    frame.attrs = {"interval": f"{100 * prob:g}% equal-tailed", "is_exact": False, "prior_only": []}
    return frame


def coefficient_records(solution: Solution, name: str, prob: float) -> list[dict[str, Any]]:
    node = solution.layout.node_index(name)
    summaries = coefficient_summaries(solution, node, interval_tails(prob)).T.tolist()
    return [
        {"given": dict(label.given), "term": label.term, **dict(zip(SUMMARIES, own, strict=True))}
        for label, own in zip(solution.layout.nodes[node].labels, summaries, strict=True)
    ]


def coefficients_grid(solution: Solution, name: str, prob: float) -> Grid:
    records = coefficient_records(solution, name, prob)
    given = list(records[0]["given"]) if records else []
    rows = [
        [*(own["given"].get(key, "") for key in given), *(own[key] for key in ("term", *SUMMARIES))]
        for own in records
    ]
    node = solution.layout.nodes[solution.layout.node_index(name)]
    kind = ": ".join(filter(None, (node.node.tag, node.modelled)))
    return Grid([*given, f"{name} ({kind})", *SUMMARIES], rows)
