"""How the commands that make a posterior save it and show it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dirinet.cli.output import finish, show_result, tell, write_report

if TYPE_CHECKING:
    from dirinet._posterior import Posterior

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Save the posterior here (.nc).")]
Cases = Annotated[bool, typer.Option("--cases", help="List individual cases in the report.")]
Tables = Annotated[
    list[str] | None,
    typer.Option("--table", metavar="NAME", help="Show this table or node only. Repeatable."),
]


def check_names(model: Any, tables: list[str] | None) -> None:
    """Refuse an unknown --table before the work. An HMM that is not yet fitted may get more emissions."""
    for name in tables or ():
        if not (name.startswith("emission") and getattr(model, "symbols", ()) is None):
            model._family_name(name)


def save(posterior: "Posterior", output: Path | None) -> None:
    if output:
        posterior.save(output)
        tell(f"Saved the posterior to {output}.")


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
    save(posterior, output)
    show_result(posterior, as_json, prob, tables, output=output, report=report)
    write_report(posterior, report)
    finish(posterior.converged)
