"""Arguments and flags that several commands share, and how their text is read."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from dirinet.core.errors import DirinetError
from dirinet.core.labels import split_outside_quotes, unquote
from dirinet.core.validate import one_of

Model = Annotated[
    str,
    typer.Argument(metavar="MODEL", help='A model file, a network file, or arcs such as "A -> B, A -> C".'),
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
Method = Annotated[str, typer.Option(help="auto, exact, gibbs, nuts or pymc.")]
Draws = Annotated[
    int | None, typer.Option(help="Draws in each chain. By default, until the diagnostics are good.")
]
Chains = Annotated[int, typer.Option(help="Number of chains.")]
Tune = Annotated[int | None, typer.Option(help="Warm-up steps of a sampler.")]
TargetAccept = Annotated[float | None, typer.Option(help="The acceptance rate that NUTS aims at.")]
Cores = Annotated[int | None, typer.Option(help="Cores for the chains. By default, all.")]
Hidden = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME[=STATES]",
        help="A variable with no column, and its number of states unless the model has them. Repeatable.",
    ),
]
PriorText = Annotated[
    str | None,
    typer.Option(
        "--prior",
        help="uniform, jeffreys, bdeu:ESS, dirichlet:ALPHA, hierarchical, or from the model's own tables "
        "expert:ESS or bde:ESS (add :FILE for another network's).",
    ),
]

READING_FLAGS: dict[str, Any] = {
    "weights": Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of frequencies.")],
    "sampling_weights": Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of a survey's weights.")
    ],
    "no_weights": Annotated[
        bool, typer.Option("--no-weights", help="Count each row once, whatever the model remembers.")
    ],
    "missing": Annotated[
        list[str] | None,
        typer.Option(
            metavar="TOKEN", help="A token that means a gap, in place of ? * NA N/A NaN nan. Repeatable."
        ),
    ],
    "bins": Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=CUTS",
            help="Cut a numeric column: Age=18,65 at points, Age=65, at one point, Age=4 into quartiles.",
        ),
    ],
    "intervened": Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column that lists variables set by intervention."),
    ],
    "sheet": Annotated[str | None, typer.Option(help="The sheet of a workbook: its name, or its number.")],
    "encoding": Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The encoding of the text, such as cp1251 or shift_jis."),
    ],
    "separator": Annotated[
        str | None, typer.Option(metavar="CHARACTER", help="What separates the cells; or tab, or space.")
    ],
    "names": Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The names of the columns, if there is no header.")
    ],
    "skip": Annotated[
        int | None, typer.Option(metavar="N", help="How many rows under the header are not cases.")
    ],
    "letter_case": Annotated[
        str | None, typer.Option(metavar="merge|keep", help="Whether Yes and yes are one state or two.")
    ],
    "scheduler": Annotated[str | None, typer.Option(metavar="ADDRESS", help="Read on this Dask cluster.")],
}
"""A command that has a parameter `reading` gets these flags, and receives them there as a `Reading`."""

LIMIT_FLAG = Annotated[
    list[str] | None,
    typer.Option("--limit", metavar="NAME=VALUE", help="Change a limit, such as table_cells=1e8."),
]


def parse_reading(flags: dict[str, Any]) -> dict[str, Any]:
    reading = {name: value for name, value in flags.items() if value is not None and value != []}
    if reading.pop("no_weights", False):
        if reading.keys() & {"weights", "sampling_weights"}:
            raise DirinetError("Give --no-weights or a column of weights, not both.")
        reading["weights"] = False
    if "names" in reading:
        reading["names"] = [unquote(name) for name in split_outside_quotes(reading["names"], ",")]
    if "bins" in reading:
        reading["bins"] = {name: _cuts(text) for name, text in assignments(reading["bins"], "--bins").items()}
    return reading


def parse_model(model: str, hidden: list[str] | None = None) -> Any:
    """The network for a MODEL argument and any --hidden flags."""
    from dirinet._inputs import as_network

    network = as_network(model)
    bare = [network._name(text) for text in hidden or () if "=" not in text]
    sized = assignments([text for text in hidden or () if "=" in text], "--hidden")
    added = {network._name(name): number(n, "--hidden") for name, n in sized.items()}
    for name in bare:
        if name not in network.declared_states:
            raise DirinetError(f"The model has no states for {name!r}. Give their number: --hidden {name}=2.")
        added.setdefault(name, len(network.states(name)))
    if not added:
        return network
    for name, n in added.items():
        if name in network.declared_states and len(network.states(name)) != n:
            raise DirinetError(
                f"--hidden gives {name!r} {n:g} states, but the model has {len(network.states(name))}."
            )
    return network.replace(states={**added, **network.declared_states}, hidden=[*network.hidden, *added])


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


def check_outputs(*paths: Path | None, inputs: tuple[object, ...] = ()) -> None:
    """Does nothing: `guard.guard_command` checks the outputs of every command."""


def _cuts(text: str) -> int | list[float]:
    return (
        int(text) if text.isdecimal() else [number(cut, "--bins") for cut in text.split(",") if cut.strip()]
    )
