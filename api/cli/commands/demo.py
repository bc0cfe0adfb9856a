"""dirinet demo"""

from pathlib import Path
from typing import Annotated, Any

import typer

from dirinet.cli import options
from dirinet.cli.output import finish, show, show_json, tell
from dirinet.core.errors import DirinetError

_TITANIC = "Class -> Sex, Class -> Age, Class -> Survived, Sex -> Survived, Age -> Survived"


def command(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the report and the data.")
    ] = Path("dirinet-demo"),
    seed: options.Seed = 1,
    as_json: options.Json = False,
) -> None:
    """Learn from the Titanic counts, check PyMC against the closed form, and unmix two bags of sweets."""
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DirinetError(f"Cannot make the folder {str(output)!r}: {error.strerror}.") from None

    def say(*paragraphs: object) -> None:
        if not as_json:
            show(*paragraphs)
            show()

    result = {"titanic": _titanic(output, seed, say), "two_bags": _two_bags(seed, say)}
    if as_json:
        show_json(result)
    else:
        show(_next_steps(output))
    finish(result["titanic"]["verdict"] == "agree" and result["two_bags"]["converged"])


def _titanic(folder: Path, seed: int | None, say: Any) -> dict[str, Any]:
    import pandas as pd

    from dirinet._check import check
    from dirinet._examples import titanic_counts
    from dirinet._fit import fit
    from dirinet.core.priors.whole import Uniform
    from dirinet.formats.tables import write_table

    data = folder / "titanic_counts.csv"
    report = folder / "titanic.html"
    write_table(pd.DataFrame(titanic_counts()), data)
    posterior = fit(_TITANIC, data, prior=Uniform(), weights="Freq", seed=seed)
    women, men = (posterior.query({"Survived": "Yes"}, do={"Sex": sex}) for sex in ("Female", "Male"))
    say(
        f"1. Who survived the Titanic? (counts from Dawson, 1995)\nModel: {_TITANIC}",
        posterior._text(0.95),
        "How many times as likely was a woman to survive as a man of the same class and age?",
        women / men,
    )
    tell(
        "Sampling the same posterior with pm.sample and with nutpie. The first run compiles for a minute "
        "or two."
    )
    checked = check(_TITANIC, data, prior=Uniform(), weights="Freq", pymc=True, seed=seed)
    asked = [f"Survived=Yes | do(Sex={sex})" for sex in ("Female", "Male")]
    checked.report(report, questions=[*asked, "P({}) / P({})".format(*asked)])
    explorer = folder / "titanic_explorer.html"
    posterior.explore(explorer, target="Survived", title="Who survived the Titanic?")
    say("2. Does PyMC agree with the closed form?", checked)
    extras = {
        "risk_ratio": (women / men)._as_dict(),
        "verdict": checked.verdict,
        "compared": checked._outcome.compared,
        "report": report.resolve(),
        "explorer": explorer.resolve(),
    }
    return posterior._as_dict() | extras


def _two_bags(seed: int | None, say: Any) -> dict[str, Any]:
    from dirinet._estimate import estimate
    from dirinet._examples import two_bags
    from dirinet._fit import fit
    from dirinet.core.priors.whole import Uniform

    model, data = two_bags()
    best = estimate(model, data, weights="Freq", seed=seed)
    posterior = fit(model, data, prior=Uniform(), weights="Freq", seed=seed)
    say(
        f"3. Two bags of sweets were mixed. What was in each? (Russell and Norvig)\nModel: {model}",
        posterior._text(0.95),
        f"EM gives one number for the larger bag's share, {best.network.tables['Bag'][0]:.4f}, at a "
        f"log-likelihood of {best.log_likelihood:.4f}.",
    )
    return posterior._as_dict() | {"log_likelihood": best.log_likelihood}


def _next_steps(folder: Path) -> str:
    return (
        f"Report: {(folder / 'titanic.html').resolve()}\n"
        f"Explorer: {(folder / 'titanic_explorer.html').resolve()}\n\n"
        "The same on a file of your own:\n"
        f'  dirinet fit "Class -> Survived, Sex -> Survived" {folder / "titanic_counts.csv"} '
        "--weights Freq -o t.nc\n"
        '  dirinet query t.nc "Survived=Yes | Class=1st"'
    )
