"""Flags that the commands about graphs share."""

from dataclasses import fields
from typing import Annotated, Any

import typer

from dirinet.cli import options
from dirinet.cli.model_flags import Groups, Numeric
from dirinet.core.errors import DirinetError
from dirinet.core.validate import one_of

Score = Annotated[
    str,
    typer.Option(
        help="auto; bdeu, k2, bds, bic, aic or loglik; bge with options, as in bge:iss_mu=1,scale=1; or a "
        "prior as for `fit`, such as jeffreys or bde:ESS:FILE."
    ),
]
Ess = Annotated[float, typer.Option(help="Equivalent sample size of bdeu and bds.")]


def parse_score(text: str, model: Any = None) -> Any:
    """A score's name as it is, or the prior or the `BGe` that the text stands for."""
    is_prior = ":" in text or text.strip().lower() in ("uniform", "jeffreys", "bde", "hierarchical")
    return parse_prior_or_bge(text, model) if is_prior else text


def parse_prior_or_bge(text: str | None, model: Any) -> Any:
    """A prior as for `fit`; or "bge", perhaps with options, as in "bge:iss_mu=1,scale=1"."""
    from dirinet.analytic.bge import BGe

    kind, _, settings = (text or "").partition(":")
    if kind.strip().lower() != "bge":
        return options.parse_prior(text, model)
    given: dict[str, Any] = options.assignments(settings.split(",") if settings else [], "bge")
    for name, value in given.items():
        one_of(name, [field.name for field in fields(BGe)], "option of bge")
        given[name] = value if name == "by" else options.number(value, f"bge's {name}")
    return BGe(**given)


def _search(
    score: Score = "auto",
    ess: Ess = 1,
    max_parents: Annotated[
        int | None, typer.Option(help="The most parents that a variable may have.")
    ] = None,
    require: Annotated[
        list[str] | None, typer.Option(metavar="ARCS", help='Arcs that must be there: "A -> B".')
    ] = None,
    forbid: Annotated[
        list[str] | None, typer.Option(metavar="ARCS", help='Arcs to rule out: "A -> B, * -> Age".')
    ] = None,
    tier: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B", help='Repeat it, earliest first; no arc runs backward. "*" is all the others.'
        ),
    ] = None,
    graph_prior: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PRIOR", help='uniform, sparse, a probability for every arc, or some like "A -> B=0.9".'
        ),
    ] = None,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Use only these. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Leave this out. Repeatable.")
    ] = None,
    numeric: Numeric = None,
    groups: Groups = None,
    states_from: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="Take the variables, states, bins and numbers from this model file."
        ),
    ] = None,
    effort: Annotated[float, typer.Option(help="Multiplies the budget of work.")] = 1,
    time_limit: Annotated[
        float | None, typer.Option(help="Seconds after which to take what has been found.")
    ] = None,
    seed: options.Seed = None,
) -> dict[str, Any]:
    """The flags as arguments of `learn_structure` and `arc_probabilities`."""
    from dirinet._inputs import as_network

    if variable and states_from:
        raise DirinetError("Give --variable or --states-from, not both.")
    model = as_network(states_from) if states_from else None
    return {
        "score": parse_score(score, model),
        "ess": ess,
        "max_parents": max_parents,
        "effort": effort,
        "time_limit": time_limit,
        "seed": seed,
        "required": require,
        "forbidden": forbid,
        "tiers": [options.names_in([text]) for text in tier or ()],
        "graph_prior": _graph_prior(graph_prior) if graph_prior else None,
        "variables": model or variable or None,
        "ignore": ignore or (),
        "numeric": options.names_in(numeric),
        "groups": options.names_in(groups) if groups else None,
    }


Search = Annotated[dict[str, Any], _search]


def _graph_prior(given: list[str]) -> Any:
    if len(given) > 1 or "=" in given[0]:
        by_arc = options.assignments(given, "--graph-prior")
        return {arc: options.number(p, "--graph-prior") for arc, p in by_arc.items()}
    return given[0] if given[0].isalpha() else options.number(given[0], "--graph-prior")
