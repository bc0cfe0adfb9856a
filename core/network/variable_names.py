"""What tables, nodes and their axes are called in a PyMC model and in an ArviZ tree. The two agree."""

from dirinet.core.network.layout import Table
from dirinet.core.nodes.base import Distribution

CASES, CASE = "cases", "case"
"""The observed variable, and its dimension."""
TABLE, COEFFICIENTS = "P", "coefficients"
"""The roles of the variables that the likelihood reads: one for each table, and one for each node."""


def named(role: str, subject: str) -> str:
    """A name such as "P(Survived)". Its brackets keep it apart from names such as `chain` and `draw`."""
    return f"{role}({without_slashes(subject)})"


def is_part_of_theta(name: str) -> bool:
    return name.startswith((f"{TABLE}(", f"{COEFFICIENTS}("))


def without_slashes(name: str) -> str:
    """ArviZ refuses a slash in a name, so it becomes a division sign that looks alike."""
    return name.replace("/", "∕")


def table_coords(table: Table) -> dict[str, tuple[str, ...]]:
    """The dimensions of a table, in order, each with its states as labels."""
    return {named("states", axis.name): axis.states for axis in table.axes}


def node_coords(node: Distribution) -> dict[str, tuple[str, ...]]:
    """The one dimension of a node's coefficients, with labels such as "age" and "sd | sex=male"."""
    return {named("term", node.name): tuple(map(str, node.labels))}
