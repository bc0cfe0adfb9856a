"""Which faults of a model can move an answer."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from dirinet.core.network.graphs import reached
from dirinet.core.network.model import Network
from dirinet.engine.factors import ancestors
from dirinet.engine.findings import Findings
from dirinet.questions.reach import tied_to


class Bearing(NamedTuple):
    """A question, as far as the graph goes."""

    network: Network
    event: Collection[int]
    given: Collection[int]
    known: Collection[int]
    """Those that are given or set, and have one value."""
    done: Collection[int]
    with_gaps: Collection[str]
    """In the fitted cases. Any family that has one of them helps to fill it in."""
    trusts_families: bool = True
    """False where a correction makes up for a wrong table or regression."""

    @staticmethod
    def of(event: Collection[int], findings: Findings, with_gaps: Collection[str]) -> "Bearing":
        known = list(filter(findings.is_known, findings.variables))
        given = [*findings.given, *findings.ranges]
        return Bearing(findings.network, event, given, known, [*findings.do, *findings.set_to], with_gaps)

    def has_family(self, name: str) -> bool:
        """Whether that variable's table or node can matter. What is not in the graph is taken to."""
        names = next((group for group in self.network.tied if name in group), [name])
        read = {self.network.variables[v] for v in self._read(self._families())}
        return self.trusts_families and (name not in self.network.variables or not read.isdisjoint(names))

    def has_pair(self, first: str, second: str) -> bool:
        """Whether an arc between the two can, in either direction."""
        if not {first, second} <= set(self.network.variables):
            return True
        u, v = map(self.network._position, (first, second))
        return self._has_arc(u, v) or self._has_arc(v, u)

    def _has_arc(self, source: int, target: int) -> bool:
        if target in ancestors(self.network, [source]):
            return False
        families = self._families()
        is_summed_out = (
            not self.done
            and source not in ancestors(self.network, [*self.event, *self.given])
            and families[source] - {source} <= families[target]
        )
        families[target].add(source)
        return not is_summed_out and target in self._read(families)

    def _families(self) -> list[set[int]]:
        graph = self.network._graph
        return [set(graph.family(v)) for v in range(len(self.network.variables))]

    def _read(self, families: list[set[int]]) -> set[int]:
        """The families that unknown variables tie to the event, and those that gaps tie to them."""
        needed = reached([*self.event, *self.given], lambda v: () if v in self.done else families[v])
        read = tied_to(self.event, {v: families[v] - set(self.known) for v in needed - set(self.done)})
        gappy = {v for v, name in enumerate(self.network.variables) if name in self.with_gaps}
        filled = gappy & set[int]().union(*(families[v] for v in read))
        return read | tied_to(filled, {v: family & gappy for v, family in enumerate(families)})


type Bearings = Sequence[Bearing] | None
"""Those of some answers. None stands for answers that any fault may move."""
