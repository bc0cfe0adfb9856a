"""Which variables of a model have a node, and whether they can be what its arguments say that they are."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dirinet.core.errors import DirinetError, listing
from dirinet.core.network.families import Family
from dirinet.core.network.ties import cannot_tie
from dirinet.core.nodes.base import Node
from dirinet.core.nodes.gaussian import Gaussian, LogNormal
from dirinet.core.nodes.kinds import KINDS
from dirinet.core.nodes.logistic import Logistic


def resolved_nodes(
    families: Mapping[str, Family],
    owners: Mapping[str, str],
    given: Mapping[str, Any],
    numeric: Sequence[str],
    categorical: Collection[str],
) -> tuple[dict[str, Node], set[str]]:
    """The nodes by family; and the variables whose nodes nobody named.

    A variable's node serves its first steps too, and the owner of a tie serves the rest. A variable that is
    neither `numeric` nor `categorical` may turn out to be either when its column is read.
    """
    for name, node in given.items():
        if not isinstance(node, Node) or node.tag not in KINDS:
            kinds = ", ".join(f"{kind.__name__}()" for kind in KINDS.values())
            raise DirinetError(f"The node of {name!r} must be one of {kinds}, not {node!r:.60}.")
    nodes: dict[str, Node] = dict(given)

    def settled(name: str, usual: Node) -> Node:
        return nodes.setdefault(name, nodes.get(owners.get(name, name), usual))

    child = {name: family.child.variable for name, family in families.items()}
    last = {variable: name for name, variable in child.items()}
    logged = [
        member.variable
        for name, node in given.items()
        for member in families[name].parents
        if member.name in node.logged([member.name]) and member.variable not in categorical
    ]
    for name in (last[variable] for variable in (*logged, *numeric)):
        if not settled(name, LogNormal() if name in logged else Gaussian()).is_numeric:
            raise DirinetError(f"{name!r} is in `numeric`, but {nodes[name]} is for a categorical variable.")
    numbers = {child[name] for name, node in nodes.items() if node.is_numeric}
    for variable, name in last.items():
        if variable in categorical and any(member.variable in numbers for member in families[name].parents):
            settled(name, Logistic())
    for name, family in families.items():
        node = nodes.get(last[child[name]])
        if name not in nodes and node and (node.is_numeric or family.parents):
            nodes[name] = node.for_parents([member.name for member in family.parents])
    for name, owner in owners.items():
        if owner in nodes:
            nodes.setdefault(name, nodes[owner])
        if type(nodes.get(name)) is not type(nodes.get(owner)):
            raise cannot_tie(owner, name, f"one is {nodes.get(owner, 'a table')} and the other {nodes[name]}")
    named = {child[name] for name in families if name in given or owners.get(name) in given}
    return {name: nodes[name] for name in families if name in nodes}, {child[name] for name in nodes} - named


def check_numbers(numeric: Sequence[str], categorical: Collection[str], alike: Mapping[str, str]) -> None:
    if both := [name for name in numeric if name in categorical]:
        raise DirinetError(
            f"{both[0]!r} is a number, so it takes no states or bins. Remove those, or its node."
        )
    numbers = set(numeric)
    if mixed := [name for name, first in alike.items() if (name in numbers) != (first in numbers)]:
        raise cannot_tie(alike[mixed[0]], mixed[0], "one is a number and the other is categorical")


def check_hidden(hidden: Sequence[str], numeric: Collection[str], with_states: Collection[str]) -> None:
    if numbers := [name for name in hidden if name in numeric]:
        raise DirinetError(f"{numbers[0]!r} is a number, and only a categorical variable can be hidden.")
    if stateless := [name for name in hidden if name not in with_states]:
        raise DirinetError(
            f"The hidden variable {listing(stateless)} has no data to show its states. "
            f"Declare them, or their number: states={{{stateless[0]!r}: 2}}."
        )


def check_covariates(
    covariates: Collection[str],
    families: Mapping[str, Family],
    hidden_or_tied: Collection[str],
    groups: Collection[str],
) -> None:
    for name in covariates:
        if name in hidden_or_tied:
            raise DirinetError(f"{name!r} is hidden or tied, so it cannot be in `covariates`.")
        if causes := [own.name for own in families[name].parents if own.name not in (*covariates, *groups)]:
            raise DirinetError(
                f"{name!r} has the parent {listing(causes)}, so it cannot be in `covariates`. Only "
                "covariates may lead to one another."
            )
