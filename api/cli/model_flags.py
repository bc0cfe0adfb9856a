"""The MODEL argument, and the flags that say more about its variables."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dirinet.cli.options import assignments, listed
from dirinet.core.errors import DirinetError, notify
from dirinet.core.labels import as_number, find, split_outside_quotes, unquote

if TYPE_CHECKING:
    from dirinet.core.nodes.base import Node

Numeric = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help='The variables that are numbers, or "*". Repeatable.')
]
Nodes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=KIND",
        help="gaussian, log_normal, gamma, poisson, negative_binomial, logistic, ordinal, noisy_or or table. "
        "Terms and options go in brackets: "
        '"y=gaussian(age^2, age:dose, by=sex)". Repeatable.',
    ),
]
_Tied = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="Variables that share a table or node. Repeatable.")
]
_Hidden = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME[=STATES]",
        help="A variable with no column, and its states unless the model has them: D=2, or D=yes,no. "
        "Repeatable.",
    ),
]
_Static = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="Over time, the variables that are constant within a sequence."),
]
_Covariates = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A,B", help='Variables that may depend on one another. "" keeps the graph as written.'
    ),
]
Groups = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help='Columns by which rows belong together. "" says that there are none.'),
]

_HMM = re.compile(r"\s*hmm:(?!.*(?:->|→))(.+)", re.IGNORECASE)
_LAG = re.compile(r"\blag\([^()]+\)")
_COMMA_OUTSIDE_BRACKETS = r",(?![^()]*\))"


@dataclass(frozen=True)
class ModelFlags:
    numeric: Sequence[str] = ()
    nodes: Mapping[str, "Node | None"] = field(default_factory=dict)
    """None stands for a table."""
    tied: Sequence[Sequence[str]] = ()
    hidden: Mapping[str, Any] = field(default_factory=dict)
    """The states of each, or their number, or None for the model's own."""
    static: Sequence[str] = ()
    covariates: Sequence[str] | None = None
    groups: Sequence[str] | None = None

    @staticmethod
    def parse(
        numeric: Numeric = None,
        node: Nodes = None,
        tied: _Tied = None,
        hidden: _Hidden = None,
        static: _Static = None,
        covariates: _Covariates = None,
        groups: Groups = None,
    ) -> "ModelFlags":
        nodes: dict[str, Node | None] = {}
        for name, kind in (pair for text in node or () for pair in _nodes_in(text)):
            if nodes.setdefault(name, kind) != kind:
                raise DirinetError(f"--node gives {name!r} two nodes. Give it one.")
        states = assignments([text for text in hidden or () if "=" in text], "--hidden")
        return ModelFlags(
            _families_in(numeric),
            nodes,
            [_families_in([text]) for text in tied or ()],
            dict.fromkeys(text for text in hidden or () if "=" not in text)
            | {name: _hidden_in(text) for name, text in states.items()},
            _families_in(static),
            _families_in(covariates) if covariates else None,
            _families_in(groups) if groups else None,
        )

    def model(self, text: str, reading: Mapping[str, Any] | None = None) -> Any:
        """The model for a MODEL argument, with the flags applied."""
        return self.applied(self.opened([text], reading or {})[0])

    def models(self, texts: Sequence[str], reading: Mapping[str, Any]) -> list[Any]:
        """Several models. Each takes the flags that are about its own variables."""
        models = self.opened(texts, reading)
        own = [self._within(model) for model in models]
        if strays := [pair for pair in self._named() if all(pair not in flags._named() for flags in own)]:
            raise DirinetError("{} names {!r}, which is in none of the models.".format(*strays[0]))
        return [flags.applied(model) for flags, model in zip(own, models, strict=True)]

    def opened(self, texts: Sequence[str], reading: Mapping[str, Any]) -> list[Any]:
        """The models without the flags. If one of them is over time, all are."""
        from dirinet.core.network.model import Network

        is_panel = bool(self.static or reading.keys() & {"sequence", "time"})
        models = [_opened(text) for text in texts]
        if not is_panel and all(isinstance(model, Network) for model in models):
            return models
        from dirinet.core.sequences.dynamic import Dynamic

        return [
            Dynamic(**{key: value for key, value in model._arguments().items() if key != "looks"})
            if isinstance(model, Network)
            else model
            for model in models
        ]

    def applied(self, model: Any) -> Any:
        if not self._named() and self.covariates is None and self.groups is None:
            return model
        if _is_hmm(model):
            return self._applied_to_hmm(model)
        changes = self._kinds(model) if self.numeric or self.nodes else {}
        if self.tied:
            groups = (tuple(map(model._family_name, group)) for group in self.tied)
            changes["tied"] = list(dict.fromkeys((*model.tied, *groups)))
        if self.static:
            changes["static"] = [*model.static, *self.static]
        if changes and model.tables:
            notify("The flags change the model, so the tables in its file are left out.")
            changes |= {"tables": None, "strengths": None}
        if self.covariates is not None:
            changes["covariates"] = self.covariates
        if self.groups is not None:
            changes["groups"] = self.groups
        hidden = {model._name(name): states for name, states in self.hidden.items()}
        states = {name: _hidden_states(model, name, given) for name, given in hidden.items()}
        changes["states"] = states | changes.get("states", dict(model.declared_states))
        return model.replace(hidden=[*model.hidden, *hidden], **changes)

    def _kinds(self, model: Any) -> dict[str, Any]:
        """The changes for --numeric and --node. A variable that was cut into bins can become a number."""
        given = {model._family_name(name): node for name, node in self.nodes.items()}
        if "*" in self.numeric:
            taken = {*given, *model.nodes, *model.declared_states, *map(model._name, self.hidden)}
            numeric = [name for name in model.variables if name not in taken or name in model.bins]
        else:
            numeric = list(map(model._name, self.numeric))
        kept = {
            name: node
            for name, node in model._arguments()["nodes"].items()
            if name not in given and model._family[name].child.variable not in given
        }
        uncut = model.bins.keys() & {*numeric, *(name for name, n in given.items() if n and n.is_numeric)}
        return {
            "numeric": [*numeric, *(name for name in model._arguments()["numeric"] if name not in given)],
            "nodes": kept | {name: node for name, node in given.items() if node},
            "states": {name: own for name, own in model.declared_states.items() if name not in uncut},
            "bins": {name: own for name, own in model.bins.items() if name not in uncut},
        }

    def _applied_to_hmm(self, model: Any) -> Any:
        from dirinet.core.sequences.model import HMM

        if others := [flag for flag, _ in self._named() if flag not in ("--numeric", "--node")]:
            raise DirinetError(
                f'{others[0]} is not for an HMM. Write the model as arcs: "lag(S) -> S, S -> y" --hidden S=2.'
            )
        if model != HMM(model.states):
            raise DirinetError("This HMM's file declares its emissions. Change `numeric` and `node` there.")
        made = self.hmm(model.states, covariance=model._covariance)
        return made.replace(columns=model._columns, reading=model.reading)

    def hmm(self, states: Any, symbols: Any = None, covariance: str = "diag") -> Any:
        from dirinet.core.sequences.model import HMM

        if "*" in self.numeric:
            raise DirinetError("For an HMM, --numeric needs the names of the columns.")
        nodes: Any = {name: node for name, node in self.nodes.items() if node}
        return HMM(states, symbols, numeric=self.numeric, nodes=nodes, covariance=covariance)

    def _named(self) -> list[tuple[str, str]]:
        tied = [name for group in self.tied for name in group]
        named = (self.numeric, self.nodes, tied, self.hidden, self.static, self.covariates or ())
        flags = ("--numeric", "--node", "--tied", "--hidden", "--static", "--covariates")
        return [(flag, name) for flag, names in zip(flags, named, strict=True) for name in names]

    def _within(self, model: Any) -> "ModelFlags":
        if _is_hmm(model):
            return replace(self, tied=(), hidden={}, static=(), covariates=None)

        def has(name: str) -> bool:
            return name == "*" or find(name, list(model._family)) is not None

        return ModelFlags(
            list(filter(has, self.numeric)),
            {name: node for name, node in self.nodes.items() if has(name)},
            [own for group in self.tied if len(own := list(filter(has, group))) > 1],
            {name: states for name, states in self.hidden.items() if has(name)},
            list(filter(has, self.static)),
            self.covariates and list(filter(has, self.covariates)),
            self.groups,
        )


Flags = Annotated[ModelFlags, ModelFlags.parse]


def _families_in(given: list[str] | None) -> list[str]:
    """The names in flags such as "A,B", where one may be like "first(y, 2)"."""
    parts = (part for text in given or () for part in split_outside_quotes(text, _COMMA_OUTSIDE_BRACKETS))
    return list(filter(None, map(unquote, parts)))


def states_in(text: str) -> Any:
    """The names of some states, as in "wet,dry"; or their number."""
    return float(text) if math.isfinite(as_number(text)) else listed(text)


def _hidden_in(text: str) -> Any:
    if isinstance(states := states_in(text), list) and len(states) < 2:
        raise DirinetError(f"--hidden needs a number, not {text!r}; or several states, as in D=yes,no.")
    return states


def _opened(text: str) -> Any:
    from dirinet._inputs import as_model
    from dirinet.formats.networks import is_network_path

    if is_network_path(text):
        return as_model(text)
    if chain := _HMM.fullmatch(text):
        return ModelFlags().hmm(states_in(chain[1]))
    if _LAG.search(text):
        from dirinet.core.sequences.dynamic import Dynamic

        return Dynamic(text)
    return as_model(text)


def _is_hmm(model: Any) -> bool:
    from dirinet.core.sequences.model import HMM

    return isinstance(model, HMM)


def _hidden_states(model: Any, name: str, given: Any) -> Any:
    from dirinet.core.network.checks import checked_states

    if (own := model.declared_states.get(name)) is None:
        if given is None:
            raise DirinetError(f"The model has no states for {name!r}. Give their number: --hidden {name}=2.")
        return given
    if isinstance(given, float) and given != len(own):
        raise DirinetError(f"--hidden gives {name!r} {given:g} states, but the model has {len(own)}.")
    if isinstance(given, float) and not model.tables:
        return given
    if isinstance(given, list) and set(checked_states(name, given)) != set(own):
        raise DirinetError(f"--hidden gives {name!r} other states than the model's, {', '.join(own)}.")
    return own


def _nodes_in(text: str) -> Iterator[tuple[str, "Node | None"]]:
    """Read "a,b=poisson" or "y=gaussian(age^2, by=sex,race)". An option's list runs to the next option."""
    from dirinet.core.nodes.kinds import KINDS
    from dirinet.formats.networks.node_entries import node_from

    names, *rest = split_outside_quotes(text, "=", most=1)
    if not (
        _families_in([names]) and rest and (found := re.fullmatch(r"\s*([\w-]+)\s*(?:\((.*)\))?\s*", rest[0]))
    ):
        raise DirinetError(
            f'Cannot read --node {text!r}. Write it like death=logistic, or "y=gaussian(age^2, by=sex)".'
        )
    switches = {
        own.name for kind in KINDS.values() for own in fields(kind) if own.type in (bool, bool | None)
    }
    lists: dict[str, list[Any]] = {}
    option = "terms"
    for item in filter(str.strip, split_outside_quotes(found[2] or "", _COMMA_OUTSIDE_BRACKETS)):
        *key, value = split_outside_quotes(item, "=", most=1)
        option = key[0].strip() if key else option
        if option in ("priors", "kind"):
            raise DirinetError(f"--node takes no `{option}` in its brackets. Give it in a model file.")
        read = value.strip() if option == "terms" else as_number(value) if option == "sd" else unquote(value)
        lists.setdefault(option, []).append(_truth(option, str(read)) if option in switches else read)
    options = {key: values[0] if len(values) == 1 else values for key, values in lists.items()}
    node = None if found[1].lower() == "table" and not options else node_from({"kind": found[1], **options})
    return ((name, node) for name in _families_in([names]))


def _truth(option: str, text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise DirinetError(f"In --node, `{option}` must be true or false, not {text!r}.")
    return text.lower() == "true"
