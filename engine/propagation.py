"""The distribution of every variable given the findings, from one pass forward and one back."""

from collections.abc import Sequence

import numpy as np

from dirinet.core.arrays import Bools, Floats, Ints, starts_of
from dirinet.core.text import counted
from dirinet.engine.batch import LogTheta, shares
from dirinet.engine.factors import compile_products
from dirinet.engine.findings import Findings


class Propagation:
    """A plan for the beliefs of some variables."""

    def __init__(self, findings: Findings, variables: Sequence[int]) -> None:
        self.findings = findings
        self.variables = variables
        self.starts = starts_of(findings.network._graph.n_states[list(variables)])
        """Where each variable's states start among the beliefs."""
        what = f"the beliefs of {counted(len(variables), 'variable')}" if variables else "the findings"
        ones = [findings.ones([v], what) for v in variables]
        self._compiled = compile_products(
            [[*ones, *findings.tables(variables), *findings.likelihoods()]], what
        )
        self.cells: Ints = self._compiled.cells
        self.size = self._compiled.size
        allowed = zip(self.starts.tolist(), map(findings.states, variables), strict=False)
        self._rows = np.array([start + state for start, states in allowed for state in states], int)

    def __call__(self, theta: Floats, log_theta: LogTheta) -> Floats:
        """(1 + states, draws) log P(findings), then the beliefs, from θ[`cells`] of shape (cells, draws).

        Where the findings are impossible, the beliefs are all 0.
        """
        values, passed = shares(self._compiled.program, 1, theta, log_theta, self._compiled.constants)
        result = np.zeros((1 + self.starts[-1], theta.shape[1]))
        result[0], beliefs = values[0] + self.findings.log_scale, result[1:]
        beliefs[self._rows] = passed[: len(self._rows)]
        if self.variables:  # each total is 1 but for rounding, which would blur a certainty
            totals = np.add.reduceat(beliefs, self.starts[:-1])
            beliefs /= np.repeat(np.where(totals > 0, totals, 1.0), np.diff(self.starts), axis=0)
        return result


def chances_of_reading(
    findings: Findings, variables: Sequence[int], marked: Bools, theta: Floats
) -> dict[int, float]:
    """For each table that these beliefs vary with, the chance that the case reads a `marked` cell."""
    tables = findings.tables(variables)
    compiled = compile_products([[*tables, *findings.likelihoods()]], "the beliefs")
    uses = compiled.uses(theta)[: len(compiled.cells)] * marked[compiled.cells]
    owners = zip(findings.needed_for(variables), tables, strict=True)
    return {v: float(uses[compiled.places[id(table)]].sum()) for v, table in owners if table.variables}
