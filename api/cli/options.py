"""Arguments and flags that several commands share, and how their text is read."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from dirinet.core.errors import DirinetError
from dirinet.core.labels import split_outside_quotes, unquote
from dirinet.core.validate import one_of
from dirinet.formats.tables.options import KINDS_OF_WEIGHT, declared_in

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help='A model or network file, arcs such as "A -> B, A -> C" or "lag(y) -> y", or an HMM: hmm:2.',
    ),
]
Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="A CSV, xlsx, Parquet, SPSS, Stata or SAS file, or a folder of them."
    ),
]
PosteriorFile = Annotated[Path, typer.Argument(metavar="POSTERIOR", help="A posterior saved by `fit -o`.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int | None, typer.Option(help="Seed for everything random.")]
Prob = Annotated[float, typer.Option(help="Probability of the equal-tailed intervals.")]
Report = Annotated[Path | None, typer.Option(help="Write an HTML report here.")]
TableOutput = Annotated[Path | None, typer.Option("--output", "-o", help="Write the table here.")]
Method = Annotated[str, typer.Option(help="auto, exact, gibbs, nuts or pymc.")]
Draws = Annotated[
    int | None, typer.Option(help="Draws in each chain. By default, until the diagnostics are good.")
]
Chains = Annotated[int, typer.Option(help="Number of chains.")]
Tune = Annotated[int | None, typer.Option(help="Warm-up steps of a sampler.")]
TargetAccept = Annotated[float | None, typer.Option(help="The acceptance rate that NUTS aims at.")]
Cores = Annotated[int | None, typer.Option(help="Cores for the chains. By default, all.")]
PriorText = Annotated[
    str | None,
    typer.Option(
        "--prior",
        help="uniform, jeffreys, bdeu:ESS, dirichlet:ALPHA, hierarchical, or from the model's own tables "
        "expert:ESS or bde:ESS (add :FILE for another network's). By default, fit, check and calibrate pool "
        "thin tables as hierarchical does; all else is uniform.",
    ),
]

_SWITCHES = {
    "no_weights": ("weights", "Count each row once, whatever the model remembers."),
    "one_sequence": ("sequence", "All the rows are one sequence."),
}
"""The flags that give False to an option."""

LIMIT_FLAG = Annotated[
    list[str] | None,
    typer.Option("--limit", metavar="NAME=VALUE", help="Change a limit, such as table_cells=1e8."),
]


def _sampling(
    draws: Draws = None,
    chains: Chains = 4,
    tune: Tune = None,
    target_accept: TargetAccept = None,
    cores: Cores = None,
    seed: Seed = None,
) -> dict[str, Any]:
    return locals()


Sampling = Annotated[dict[str, Any], _sampling]


def reading_flags(record: Any) -> dict[str, Any]:
    """The flags of a command whose parameter `reading` is this record of options."""
    flags: dict[str, Any] = {}
    for name, option in declared_in(record).items():
        kind = list[str] if option.is_repeatable else int if option.metavar == "N" else str
        described = typer.Option(
            metavar=option.metavar, help=option.help + option.is_repeatable * " Repeatable."
        )
        flags[name] = Annotated[kind | None, described]
        for switch, (turned_off, help) in _SWITCHES.items():
            if turned_off == name:
                flags[switch] = Annotated[bool, typer.Option("--" + switch.replace("_", "-"), help=help)]
    return flags


def parse_reading(record: Any, flags: dict[str, Any]) -> dict[str, Any]:
    reading = {name: value for name, value in flags.items() if value is not None and value != []}
    if reading.pop("no_weights", False):
        if reading.keys() & KINDS_OF_WEIGHT:
            raise DirinetError("Give --no-weights or a column of weights, not both.")
        reading["weights"] = False
    if reading.pop("one_sequence", False) and reading.setdefault("sequence", False):
        raise DirinetError("Give --one-sequence or --sequence, not both.")
    for name, option in declared_in(record).items():
        if name in reading and "," in option.metavar:
            reading[name] = listed(reading[name])
    if "bins" in reading:
        reading["bins"] = {name: _cuts(text) for name, text in assignments(reading["bins"], "--bins").items()}
    return reading


def parse_prior(text: str | None, model: Any = None) -> Any:
    """The prior for --prior. `model` is the network whose tables `expert` and `bde` start from."""
    from dirinet.core.network.row_priors import Dirichlet, Hierarchical
    from dirinet.core.priors.whole import BDe, BDeu, Expert, Jeffreys, Uniform
    from dirinet.formats.networks import read_network

    if text is None:
        return None
    given, *arguments = text.split(":", 2)
    most_arguments = {Uniform: 0, Jeffreys: 0, BDeu: 1, Dirichlet: 1, Hierarchical: 2, Expert: 2, BDe: 2}
    makers: dict[str, Any] = {make.__name__.lower(): make for make in most_arguments}
    make = makers[kind := one_of(given.strip().lower(), list(makers), "prior")]
    if len(arguments) > most_arguments[make] or (not arguments and make in (Dirichlet, Expert, BDe)):
        example = f"{kind}:10" if most_arguments[make] else kind
        raise DirinetError(f"Cannot read the prior {text!r}. Write it like {example}.")
    if make in (Expert, BDe):
        source = read_network(arguments[1]) if arguments[1:] else model
        if not getattr(source, "tables", None):
            raise DirinetError(
                f"The prior {text!r} needs a model that has tables, or a file: {kind}:10:FILE."
            )
        return make(source, number(arguments[0], "--prior"))
    return make(*(number(argument, "--prior") for argument in arguments))


def parse_do(given: list[str] | None) -> dict[str, str]:
    from dirinet.core.network.question_text import parse_question

    settings, *conditions = parse_question(", ".join(given or ()))
    if any(conditions) or any(not isinstance(own, Sequence) or len(own) != 1 for own in settings.values()):
        raise DirinetError("--do sets a variable to one state. Write it as NAME=STATE.")
    return {name: states[0] for name, states in settings.items()}


def assignments(given: list[str] | None, flag: str) -> dict[str, str]:
    """NAME=VALUE flags as a dict."""
    pairs = [text.rpartition("=") for text in given or ()]
    if wrong := [value for name, equals, value in pairs if not (name and equals)]:
        raise DirinetError(f"Cannot read {flag} {wrong[0]!r}. Write it as NAME=VALUE.")
    assigned: dict[str, str] = {}
    for name, _, value in pairs:
        if assigned.setdefault(name.strip(), value.strip()) != value.strip():
            raise DirinetError(f"{flag} gives {name.strip()!r} two values. Give it one.")
    return assigned


def number(text: str, flag: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise DirinetError(f"{flag} needs a number, not {text!r}.")


def listed(text: str) -> list[str]:
    return [unquote(item) for item in split_outside_quotes(text, ",")]


def _cuts(text: str) -> int | list[float]:
    return (
        int(text) if text.isdecimal() else [number(cut, "--bins") for cut in text.split(",") if cut.strip()]
    )


def names_in(flags: list[str] | None) -> list[str]:
    return [unquote(name) for flag in flags or () for name in split_outside_quotes(flag, ",") if name.strip()]
