"""The nodes that make a network an influence diagram. Neither has parameters, so neither is in `KINDS`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from dirinet.core.nodes.base import Axis, Node


@dataclass(frozen=True, repr=False)
class DiagramNode(Node):
    def bind(self, name: str, axes: Sequence[Axis]) -> NoReturn:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Decision(DiagramNode):
    """A variable that is chosen. Its states are the options, and its parents are what is known by then.

    Nothing is forgotten: earlier decisions are known too, and so is all that was known at them. Its table
    says only how the cases in the data were decided, and plays no part in a policy. It is even, unless it is
    given or learned.
    """

    tag = "decision"


@dataclass(frozen=True, repr=False)
class Utility(DiagramNode):
    """What each setting of its parents is worth. Utilities add, and more is better.

    `values` is a dict by state, or by tuple of states; or an array with an axis for each parent. A utility is
    not among a network's `variables`: it has no states, no children, and no column in the data.
    """

    tag = "utility"
    values: Any = None

    @property
    def options(self) -> dict[str, Any]:
        return {} if self.values is None else {"values": self.values}
