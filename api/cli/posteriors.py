"""How the commands that make a posterior save it and show it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dirinet.cli.output import finish, show, show_json, tell
from dirinet.core.errors import listing

if TYPE_CHECKING:
    from dirinet._posterior import Posterior

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Save the posterior here (.nc).")]
Cases = Annotated[bool, typer.Option("--cases", help="List individual cases in the report.")]
Tables = Annotated[
    list[str] | None,
    typer.Option("--table", metavar="NAME", help="Show this table or node only. Repeatable."),
]

_MOST_CELLS_SHOWN = 400


def check_names(model: Any, tables: list[str] | None) -> None:
    """Refuse an unknown --table before the work. An HMM that is not yet fitted may get more emissions."""
    for name in tables or ():
        if not (name.startswith("emission") and getattr(model, "symbols", ()) is None):
            model._family_name(name)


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
    from dirinet._tables import coefficients_as_text, table_as_text

    solution = posterior._solution
    lines = posterior._lines()
    if posterior.is_exact:
        lines.append(f"Log marginal likelihood: {posterior.log_marginal_likelihood()}.")
    tabled, others = _shown(posterior, tables)
    if not tables and (n_cells := solution.layout.n_cells) > _MOST_CELLS_SHOWN:
        lines.append(f"The tables have {n_cells:,} cells: see --table NAME, --json or --report.")
        tabled = []
    if not tables and (size := solution.layout.size - solution.layout.n_cells) > _MOST_CELLS_SHOWN:
        lines.append(f"The nodes have {size:,} coefficients: see --table NAME, --json or --report.")
        others = []
    if withheld := _withheld(posterior, tables):
        lines.append(f"Not shown, since the chains disagree: {listing(withheld)}. To see them, give --draws.")
    if tabled or others:
        lines.append(f"Intervals are {100 * prob:g}% and equal-tailed.")
    own = {name: posterior._holding(name).solution for name in (*tabled, *others)}
    texts = [table_as_text(own[name], own[name].layout.table(name), prob) for name in tabled]
    texts += [coefficients_as_text(own[name], name, prob) for name in others]
    return "\n\n".join(["\n".join(lines), *texts])


def _shown(posterior: "Posterior", names: list[str] | None) -> tuple[list[str], list[str]]:
    """Those that have tables, and those that have coefficients."""
    layout = posterior._solution.layout
    withheld = _withheld(posterior, names)
    names = [name for name in _asked(posterior, names) if name not in withheld]
    return [name for name in names if layout.has_table(name)], [n for n in names if not layout.has_table(n)]


def _asked(posterior: "Posterior", names: list[str] | None) -> list[str]:
    layout = posterior._solution.layout
    return list(
        map(posterior.model._family_name, names or [*layout.names, *(node.name for node in layout.nodes)])
    )


def _withheld(posterior: "Posterior", names: list[str] | None) -> list[str]:
    from dirinet.questions.agreement import is_refused

    layout = posterior._solution.layout
    asked = [] if posterior.converged else _asked(posterior, names)
    return [name for name in asked if is_refused(posterior._fitted, layout.places(name))]


def posterior_json(
    posterior: "Posterior", prob: float = 0.95, tables: list[str] | None = None
) -> dict[str, Any]:
    from dirinet._tables import coefficient_records, table_records

    fitted = posterior._fitted
    tabled, others = _shown(posterior, tables)
    own = {name: posterior._holding(name).solution for name in (*tabled, *others)}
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
        "tables": {name: table_records(own[name], own[name].layout.table(name), prob) for name in tabled},
        "coefficients": {name: coefficient_records(own[name], name, prob) for name in others},
    }
