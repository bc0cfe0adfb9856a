"""A twin network: beside what happened to a case, what would happen to it under a chosen treatment.

The treatment, the mediators and the outcome each get a copy that is tied to it, and shares the covariates
with it. So all that a case shows is evidence about its hidden covariates (after Balke and
Pearl, 1994; only the covariates are shared here, which is all that an average effect depends on).
"""

from dataclasses import replace

import numpy as np

from dirinet.core.data.cases import Cases
from dirinet.engine.data.simulation import blank_cases
from dirinet.engine.findings import Findings
from dirinet.questions.effects.contrast import Contrast
from dirinet.questions.mixed.targets import Target


class Twin:
    """Its points are those of the network itself."""

    def __init__(self, contrast: Contrast) -> None:
        network = contrast.network
        self._contrast = contrast
        mark = "′" * (1 + max(name.count("′") for name in network.variables))
        copies = {name: name + mark for name in contrast.names([*contrast.treatments, *contrast.affected])}
        parents = {name: network.parents(name) for name in network.variables}
        parents |= {copy: tuple(copies.get(p, p) for p in parents[name]) for name, copy in copies.items()}
        groups = [
            *network.tied,
            *((name,) for name in copies if not any(name in group for group in network.tied)),
        ]
        tied = [[*group, *(copies[name] for name in group if name in copies)] for group in groups]
        self.network = network.replace(
            structure=parents, tied=tied, tables=None, strengths=None, covariates=()
        )
        self._copy = {network._position(name): self.network._position(copy) for name, copy in copies.items()}
        states, ranges, number = contrast.outcome[:3]
        self.outcome = Target(
            self._moved(states), self._moved(ranges), None if number is None else self._copy[number]
        )

    def cases(self, cases: Cases, dose: float) -> Cases:
        """With the copy of the treatment set."""
        wide = blank_cases(self.network, len(cases))
        wide.codes[: len(cases.codes)] = cases.codes
        if wide.numbers is not None and cases.numbers is not None:
            wide.numbers[: len(cases.numbers)] = cases.numbers
        marks = np.zeros(wide.codes.shape, bool)
        marks[: len(cases.codes)] = cases.was_set
        for v in self._contrast.treatments:
            wide.assign(self.network._graph, self._copy[v], slice(None), dose)
            marks[self._copy[v]] = True
        return replace(wide, intervened=marks)

    def findings(self, arm: Findings) -> Findings:
        """Being in the population, with the copy of the treatment set."""
        among = self._contrast.among
        return Findings(
            self.network, among.given, self._moved(arm.do), among.ranges, self._moved(dict(arm.set_to))
        )

    def _moved[T](self, by_variable: dict[int, T]) -> dict[int, T]:
        return {self._copy[v]: value for v, value in by_variable.items()}
