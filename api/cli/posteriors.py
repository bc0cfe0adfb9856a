"""How the commands that make a posterior save it and show it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dirinet.cli.output import finish, show, show_json, tell

if TYPE_CHECKING:
    from dirinet._posterior import Posterior

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Save the posterior here (.nc).")]
Tables = Annotated[
    list[str] | None, typer.Option("--table", metavar="NAME", help="Show this table only. Repeatable.")
]

_MOST_CELLS_SHOWN = 400


def deliver(
    posterior: "Posterior",
    *,
    output: Path | None,
    report: Path | None,
    as_json: bool,
    prob: float = 0.95,
    tables: list[str] | None = None,
) -> None:
    """Save, report and print. Exits with status 1 if a sampler did not converge."""
    if output:
        posterior.save(output)
        tell(f"Saved the posterior to {output}.")
    if as_json:
        show_json(posterior_json(posterior, prob, tables) | {"output": output, "report": report})
    else:
        show(posterior_text(posterior, prob, tables))
    if report:
        posterior.report(report)
        tell(f"Wrote the report to {report}.")
    finish(posterior.converged)


def posterior_text(posterior: "Posterior", prob: float = 0.95, tables: list[str] | None = None) -> str:
    from dirinet._tables import table_as_text

    solution = posterior._solution
    lines = posterior._lines()
    if posterior.is_exact:
        lines.append(f"Log marginal likelihood: {posterior.log_marginal_likelihood()}.")
    if not tables and solution.layout.n_cells > _MOST_CELLS_SHOWN:
        lines.append(
            f"The tables have {solution.layout.n_cells:,} cells: see --table NAME, --json or --report."
        )
        return "\n".join(lines)
    lines.append(f"Intervals are {100 * prob:g}% and equal-tailed.")
    shown = map(solution.layout.table, tables or solution.layout.names)
    return "\n\n".join(["\n".join(lines), *(table_as_text(solution, table, prob) for table in shown)])


def posterior_json(
    posterior: "Posterior", prob: float = 0.95, tables: list[str] | None = None
) -> dict[str, Any]:
    from dirinet._tables import table_records

    fitted = posterior._fitted
    shown = map(fitted.solution.layout.table, tables or fitted.solution.layout.names)
    return {
        "data": vars(fitted.summary),
        "prior": fitted.prior_name,
        "is_exact": posterior.is_exact,
        "converged": posterior.converged,
        "plan": list(posterior.plan),
        "notes": posterior.notes,
        "log_marginal_likelihood": posterior.log_marginal_likelihood() if posterior.is_exact else None,
        "prob": prob,
        "interval": "equal-tailed",
        "tables": {table.name: table_records(fitted.solution, table, prob) for table in shown},
    }
