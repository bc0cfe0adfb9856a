"""Flags that the commands about graphs share."""

from dataclasses import fields
from typing import Annotated, Any

import typer

from dirinet.cli import options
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
MaxParents = Annotated[int | None, typer.Option(help="The most parents that a variable may have.")]
Require = Annotated[list[str] | None, typer.Option(metavar="ARCS", help='Arcs that must be there: "A -> B".')]
Forbid = Annotated[
    list[str] | None, typer.Option(metavar="ARCS", help='Arcs to rule out: "A -> B, * -> Age".')
]
Tier = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B", help='Repeat it, earliest first; no arc runs backward. "*" is all the others.'
    ),
]
GraphPrior = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PRIOR", help='uniform, sparse, a probability for every arc, or some like "A -> B=0.9".'
    ),
]
Variable = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Use only these. Repeatable.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Leave this out. Repeatable.")]
StatesFrom = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="Take the variables, states, bins and numbers from this model file."),
]
Groups = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN", help='The column by which rows belong together. "" says that there is none.'
    ),
]
TimeLimit = Annotated[float | None, typer.Option(help="Seconds after which to take what has been found.")]
Effort = Annotated[float, typer.Option(help="Multiplies the budget of work.")]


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


def parse_search(
    *,
    score: str,
    require: list[str] | None,
    forbid: list[str] | None,
    tier: list[str] | None,
    graph_prior: list[str] | None,
    variable: list[str] | None,
    ignore: list[str] | None,
    numeric: list[str] | None,
    groups: list[str] | None,
    states_from: str | None,
) -> dict[str, Any]:
    """The flags as arguments of `learn_structure` and `arc_probabilities`."""
    from dirinet._inputs import as_network

    if variable and states_from:
        raise DirinetError("Give --variable or --states-from, not both.")
    model = as_network(states_from) if states_from else None
    return {
        "score": parse_score(score, model),
        "required": require,
        "forbidden": forbid,
        "tiers": [options.names_in([text]) for text in tier or ()],
        "graph_prior": _graph_prior(graph_prior) if graph_prior else None,
        "variables": model or variable or None,
        "ignore": ignore or (),
        "numeric": options.names_in(numeric),
        "groups": options.names_in(groups) if groups else None,
    }


def _graph_prior(given: list[str]) -> Any:
    if len(given) > 1 or "=" in given[0]:
        by_arc = options.assignments(given, "--graph-prior")
        return {arc: options.number(p, "--graph-prior") for arc, p in by_arc.items()}
    return given[0] if given[0].isalpha() else options.number(given[0], "--graph-prior")
