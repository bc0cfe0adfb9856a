"""Inference case by case: each case's likelihood, and the distribution of its gaps."""

import numpy as np
from numpy.typing import NDArray

from dirinet.core.arrays import Bools, Floats, Ints, log, spans, starts_of
from dirinet.core.data.cases import GAP, Cases
from dirinet.core.data.network_pieces import varying_families
from dirinet.core.data.reduction import pieces_of
from dirinet.core.engine.plan import STATES, VARIABLE, unpack
from dirinet.core.engine.sweep import EXPECTED, step_marginals
from dirinet.core.errors import DirinetError
from dirinet.core.network.model import Network


def family_cells(network: Network, cases: Cases) -> Ints:
    """(variables, cases) the cell that each family uses, or −1 if it has a gap or was set by intervention."""
    families = varying_families(network)
    cells = np.empty(cases.codes.shape, np.int64)
    for v in range(len(cells)):
        family = slice(families.starts[v], families.starts[v + 1])
        codes = cases.codes[families.members[family]]
        used = families.table_starts[v] + families.strides[family] @ codes
        cells[v] = np.where((codes == GAP).any(axis=0), -1, used)
    return cells if cases.intervened is None else np.where(cases.intervened, -1, cells)


class CaseLikelihoods:
    """log P(case | θ) for each case, ignoring weights. Build it once, and call it for any θ."""

    def __init__(self, network: Network, cases: Cases) -> None:
        from scipy.sparse import csr_array

        cells = family_cells(network, cases)
        case, used = np.nonzero(cells.T >= 0)[0], cells.T[cells.T >= 0]
        self._cells = csr_array((np.ones(len(used)), (case, used)), (len(cases), network._layout.n_cells))
        incomplete = np.flatnonzero((cases.codes == GAP).any(axis=0))
        pieces, case_of = pieces_of(network, cases, incomplete, keep_barren=False)
        self._pieces, group = pieces.distinct()
        self._uses = csr_array((np.ones(len(group)), (case_of, group)), (len(cases), len(self._pieces)))

    def __call__(self, log_theta: Floats) -> Floats:
        """(cases, ...) for `log_theta` of shape (cells,) or (cells, draws)."""
        draws = log_theta.reshape(len(log_theta), -1)
        values = self._cells @ draws
        if len(self._pieces):
            values += self._uses @ self._pieces.log_likelihoods(draws)
        return values.reshape(values.shape[:1] + log_theta.shape[1:])


def refuse_impossible(network: Network, cases: Cases, possible: Bools, cause: str) -> int:
    """Raise an error for the first case of positive weight that needs a cell which is not `possible`."""
    bad = np.isneginf(CaseLikelihoods(network, cases)(log(possible * 0.5))) & (cases.frequencies > 0)
    if not bad.any():
        return 0
    case = int(np.argmax(bad))
    cells = family_cells(network, cases.take(np.array([case])))[:, 0]
    zeros = [network._layout.describe_cell(cell) for cell in cells[cells >= 0] if not possible[cell]]
    observed = [
        f"{name}={network.states(name)[code]}"
        for name, code in zip(network.variables, cases.codes[:, case], strict=True)
        if code != GAP
    ]
    reason = f"P({zeros[0]}) is 0" if zeros else "however its gaps are filled, it needs a probability of 0"
    others = f" So are {bad.sum() - 1:,} more." if bad.sum() > 1 else ""
    raise DirinetError(
        f"Cannot use {cases.describe(case)}: "
        f"({', '.join(observed[:10])}{(', ...' if len(observed) > 10 else '')}) is impossible under "
        f"{cause}, since {reason}.{others} Correct the case, or make the prior allow it."
    )


class GapInference:
    """The gaps of some cases, given their observed values and θ.

    Gap `i` is variable `variables[i]` of case `cases[i]`.
    """

    def __init__(self, network: Network, cases: Cases) -> None:
        incomplete = np.flatnonzero((cases.codes == GAP).any(axis=0))
        self._codes = cases.codes
        self._pieces, case_of = pieces_of(network, cases, incomplete, keep_barren=True)
        plan = unpack(self._pieces.program)
        shape_starts, shapes = plan.shape_starts.astype(np.int64), plan.shape_of_piece.astype(np.int64)
        steps = plan.steps[spans(shape_starts, shapes)].astype(np.int64)
        self.variables: Ints = steps[:, VARIABLE]
        self.cases: Ints = np.repeat(case_of, np.diff(shape_starts)[shapes])
        self.starts: Ints = starts_of(steps[:, STATES])
        """Where each gap's states start in `probabilities`."""

    def probabilities(self, log_theta: Floats) -> Floats:
        """P(gap = state | its case, θ), for the states of each gap in turn."""
        return self._marginals(log_theta, EXPECTED)

    def completed(self, log_theta: Floats, rng: np.random.Generator) -> NDArray[np.int16]:
        """The codes with the gaps of each case drawn jointly. Every case must be possible under θ."""
        codes = self._codes.copy()
        drawn = np.flatnonzero(self._marginals(log_theta, int(rng.integers(2**32))))
        codes[self.variables, self.cases] = drawn - self.starts[:-1]
        return codes

    def _marginals(self, log_theta: Floats, seed: int) -> Floats:
        log_theta = np.require(log_theta, float, ["C", "W"])
        return step_marginals(log_theta, self._pieces.program, int(self.starts[-1]), seed)
