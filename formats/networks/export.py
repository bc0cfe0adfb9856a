"""Fitting a network to what another program's format can hold, and saying what changed."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import DirinetError, notify
from dirinet.core.network.base import Model
from dirinet.core.network.graphs import topological_order
from dirinet.core.network.model import Network
from dirinet.core.nodes.base import Node
from dirinet.core.nodes.gaussian import Gaussian
from dirinet.core.nodes.noisy_or import NoisyOR, NoisyORDistribution
from dirinet.formats.networks.linear import lines_of

_SIGNS = {
    "<=": "le_",
    ">=": "ge_",
    "≤": "le_",
    "≥": "ge_",
    "<": "lt_",
    ">": "gt_",
    "+": "_plus_",
    "%": "_pct_",
}
_INTERVAL = re.compile(r"[(\[]\s*([-−+]?[\w.]+)\s*[,;]\s*([-−+]?[\w.]+)\s*[)\]]")


@dataclass(frozen=True)
class Spelling:
    """The names that a format allows: those that match `pattern`, but for the words in `reserved`."""

    pattern: str
    reserved: str = ""

    def allows(self, name: str) -> bool:
        return bool(re.fullmatch(self.pattern, name)) and name not in self.reserved.split()

    def respell(self, names: Sequence[str]) -> list[str]:
        """Distinct allowed names, one for each. Those that are allowed already stay."""
        taken = set(filter(self.allows, names))
        spelled = []
        for name in names:
            if not self.allows(name):
                stem = _identifier(name)
                stem = next(
                    filter(self.allows, (stem, f"{stem}_", f"x{stem}", stem.upper(), f"x{stem.upper()}"))
                )
                options = itertools.chain([stem], (f"{stem}_{i}" for i in itertools.count(2)))
                taken.add(
                    name := next(option for option in options if option not in taken and self.allows(option))
                )
            spelled.append(name)
        return spelled


def exportable(
    network: Network,
    format_name: str,
    names: Spelling,
    states: Spelling,
    *,
    holds: type[Node] | None = None,
    holds_strengths: bool = False,
) -> Network:
    """`network` with names that the format allows. Notices tell of each change and of what is left out.

    The format `holds` one kind of node beside tables, or none.
    """
    refuse_what_is_not_held(network, format_name, holds)
    if not network.tables:
        raise DirinetError(
            f"{format_name} needs probabilities, and this network has no tables. Write it as .toml or .dot, "
            "or fit it and write the posterior's `mean_network()`."
        )
    notify_left_out(network, format_name, holds_strengths=holds_strengths)
    given = (*network.variables, *network.utilities)
    renamed = dict(zip(given, names.respell(given), strict=True))
    restated = {name: states.respell(own) for name, own in network.declared_states.items()}
    changes = [f"{old!r} became {new!r}" for old, new in renamed.items() if old != new]
    for name in filter(restated.__contains__, network.variables):
        pairs = zip(network.states(name), restated[name], strict=True)
        changes += [f"the state {old!r} of {name!r} became {new!r}" for old, new in pairs if old != new]
    if not changes:
        return network
    notify(f"{format_name} cannot hold every name in a form that other programs read: {'; '.join(changes)}.")
    nodes = {renamed[name]: node for name, node in network._diagram_nodes.items()}
    tables = dict(network.tables)
    for name in network.nodes:
        if isinstance(bound := network._bound(name), NoisyORDistribution):
            members = zip(bound.axes, bound.absent, strict=True)
            nodes[renamed[name]] = NoisyOR({renamed[a.name]: restated[a.name][state] for a, state in members})
        else:
            nodes[renamed[name]] = Gaussian(by="all")
            tables[name] = lines_of(network, name, format_name)
    return Network(
        {new: [renamed[parent] for parent in network.parents(old)] for old, new in renamed.items()},
        {renamed[name]: spelled for name, spelled in restated.items()},
        tables={renamed[name]: table for name, table in tables.items()},
        nodes=nodes,
        strengths={renamed[name]: strengths for name, strengths in network.strengths.items()},
        looks={renamed[name]: look for name, look in network.looks.items()},
    )


def refuse_what_is_not_held(model: Model, target: str, holds: type[Node] | None = None) -> None:
    """An error for a model over time, and for any node that `target` has no place for."""
    if not isinstance(model, Network):
        raise DirinetError(
            f"{target} cannot hold a model over time. Write it as .toml, which keeps everything."
        )
    for name, node in model.nodes.items():
        if type(node) is holds:
            continue
        remedy = "A .toml file keeps everything"
        if isinstance(node, Gaussian):
            remedy += ", and Hugin's .net holds Gaussian nodes"
        elif not {name, *model.parents(name)} & set(model.numeric):
            remedy += (
                "; or turn the node into a table, with `network.tabulated()` or `dirinet convert --tables`"
            )
        else:
            remedy += "; or cut the numbers into bins, and fit again"
        raise DirinetError(f"{target} cannot hold {name!r}, which is {type(node).__name__}. {remedy}.")


def refuse_decisions(model: Model, target: str) -> None:
    if isinstance(model, Network) and model._diagram_nodes:
        raise DirinetError(
            f"{target} cannot hold decisions and utilities, such as {next(iter(model._diagram_nodes))!r}. "
            "Write a .toml, .net, .xdsl or .xml file."
        )


def notify_left_out(
    network: Network, target: str, *, holds_strengths: bool = False, holds_hidden: bool = False
) -> None:
    """Tell of the parts of `network` that `target` cannot hold."""
    parts = {
        "priors": network.priors,
        "strengths (how many cases each row is worth)": network.strengths and not holds_strengths,
        "marks on hidden variables": network.hidden and not holds_hidden,
        "bins": network.bins,
        "ties": network.tied,
        "tables of how past cases were decided": any(np.ptp(network.tables[n]) for n in network.decisions),
        "marks on links among covariates, which become arcs": network.links,
    }
    if lost := [part for part, present in parts.items() if present]:
        notify(f"{target} has no place for the network's {', '.join(lost)}. A .toml file keeps everything.")


def number_rows(table: Floats, separator: str = " ") -> list[str]:
    """Each row as text that reads back bit for bit."""
    return [separator.join(map(repr, row)) for row in (table + 0.0).reshape(-1, table.shape[-1]).tolist()]


def positions(network: Network) -> dict[str, tuple[int, int]]:
    """Each variable's own place, or else one below its parents, so that editors do not stack them."""
    depth: dict[str, int] = {}
    structure = {name: network.parents(name) for name in (*network.variables, *network.utilities)}
    own = {name: look.position for name, look in network.looks.items() if look.position}
    if len(own) == len(structure):
        left, top = map(min, zip(*own.values(), strict=True))
        return {name: (round(20 + x - left), round(20 + y - top)) for name, (x, y) in own.items()}
    for name in topological_order(structure):
        depth[name] = max((depth[parent] + 1 for parent in network.parents(name)), default=0)
    columns: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
    return {name: (20 + 140 * next(columns[depth[name]]), 20 + 100 * depth[name]) for name in structure}


def _identifier(name: str) -> str:
    """The nearest word of ASCII letters, digits and underscores: "<140" is "lt_140", and "да" is "da"."""
    from anyascii import anyascii

    text = _INTERVAL.sub(r"\1 to \2", name)
    text = re.sub(r"(?<![\w.])[-−](?=[0-9.]|[iI]nf)", " minus ", text)
    for sign, word in _SIGNS.items():
        text = text.replace(sign, word)
    return re.sub(r"[^A-Za-z0-9]+", "_", anyascii(text)).strip("_") or "x"
