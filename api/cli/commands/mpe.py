"""dirinet mpe"""

from typing import Annotated, Any

import typer

from dirinet.cli import diagnosis, options
from dirinet.cli.output import finish_with, show, show_json
from dirinet.core.text import text_table


def command(
    posterior: diagnosis.Source,
    variables: Annotated[
        list[str] | None,
        typer.Argument(metavar="VARIABLE", help="Explain by these alone. By default, all that are unknown."),
    ] = None,
    given: diagnosis.Given = None,
    do: diagnosis.Do = None,
    n: Annotated[int, typer.Option("-n", help="How many explanations.")] = 3,
    prob: options.Prob = 0.95,
    as_json: options.Json = False,
) -> None:
    """Find the most probable explanations of findings."""
    source = diagnosis.opened(posterior)
    over = diagnosis.names(source, variables)
    found = source.most_probable(**diagnosis.conditions(given, do), over=over, n=n, prob=prob)
    if as_json:
        show_json({"explanations": [vars(each) for each in found], "prob": prob})
    else:
        show(_table(found), _footing(found[0], prob))
    finish_with(source)


def _table(found: list[Any]) -> str:
    """One column for each explanation. After the first, only the states that differ from it."""
    figures = ["probability", *(["lower", "upper", "chance_best"] if found[0].lower is not None else [])]
    rows = [[name, *(getattr(each, name) for each in found)] for name in figures]
    rows.append([""] * (len(found) + 1))
    for name, best in found[0].states.items():
        rows.append(
            [name, best, *("." if each.states[name] == best else each.states[name] for each in found[1:])]
        )
    return text_table(["explanation", *map(str, range(1, len(found) + 1))], rows)


def _footing(best: Any, prob: float) -> str:
    sentences = [
        "A dot is the state in the first explanation.",
        f"The probabilities are {'exact' if best.is_exact else 'approximate'}.",
        "No better explanation exists." if best.is_proven else "A better explanation may have been missed.",
    ]
    if best.lower is not None:
        sentences.append(f"Intervals are {100 * prob:g}% and equal-tailed.")
    return " ".join(sentences)
