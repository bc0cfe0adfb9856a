"""The PyTensor density that nutpie samples. A problem is only its inputs, so it is compiled once."""

import math
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from dirinet.core.arrays import Floats
from dirinet.core.priors.rows import Kind
from dirinet.learning.samplers.conditionals import Conditionals, State
from dirinet.learning.samplers.coordinates import log_odds, log_probabilities, split_rows, warp_for
from dirinet.models.likelihood_op import SummedOut
from dirinet.models.nodes import in_double_precision


class TableDensity:
    """The log posterior of the continuous rows, as a function of a *position*.

    A position is the coordinates of the rows (see `coordinates`), then the pools' parameters. Pooled rows
    that no piece reads are integrated out: they are `collapsed`, and have no coordinates.
    """

    def __init__(self, conditionals: Conditionals, start: State) -> None:
        prior = conditionals.prior
        self.conditionals = conditionals
        pooled = prior.kind == Kind.POOLED
        read = prior.sums(conditionals.pieces_given(conditionals.problem.centre)[1]) > 0
        self.collapsed = np.flatnonzero((pooled & ~read)[prior.row_of_cell])
        self.splits = split_rows(prior, np.flatnonzero((prior.kind == Kind.DIRICHLET) | (pooled & read)))
        self.size = self.splits.size + len(start.shared)
        cells = self.splits.cells
        certain = prior.alpha + conditionals.counts
        data: dict[str, Any] = self.splits._asdict()
        data |= warp_for(self.splits, certain, certain + conditionals.pieces_given(start.log_theta)[1])
        data |= {
            "alpha": np.where(pooled[prior.row_of_cell], 0, prior.alpha)[cells],
            "counts": conditionals.counts[cells],
        }
        compiled = conditionals.pieces.compiled
        self.has_pieces = compiled is not None
        """Where the pieces cannot be compiled in, the caller gives their expected counts."""
        if compiled:
            data |= {"program": compiled.program, "weights": compiled.weights}
        if conditionals.pools:
            data |= _pool_data(conditionals, cells, self.collapsed)
        self._data = tuple(
            np.array(v, np.int32 if v.dtype.kind == "i" else None, order="C") for v in data.values()
        )
        types = tuple((name, array.dtype.name) for name, array in zip(data, self._data, strict=True))
        self._counts_at = list(data).index("counts")
        with in_double_precision():
            self._function = _compiled(compiled.kernel if compiled else None, types)
            self(np.zeros(self.size), start.log_theta)

    def __call__(
        self, position: Floats, others: Floats, more_counts: Floats | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """The log density, its gradient, and the point. What has no coordinates here comes from `others`."""
        data = self._data
        n_cells = self.conditionals.problem.layout.n_cells
        if more_counts is not None:
            at = self._counts_at
            data = (*data[:at], data[at] + more_counts[self.splits.cells], *data[at + 1 :])
        value, gradient, log_theta = self._function(position, others[:n_cells], *data)
        return (
            value,
            gradient,
            log_theta if len(others) == n_cells else np.append(log_theta, others[n_cells:]),
        )


def _pool_data(conditionals: Conditionals, cells: Any, collapsed: Any) -> dict[str, Any]:
    """Each pooled cell and row reads one of the pools' parameters, or one of their strengths."""
    prior = conditionals.prior
    pools = conditionals.pools
    parameter = np.full(len(prior.alpha), -1)
    pool_of_row = np.full(len(prior.kind), -1)
    for i, (pool, members, place) in enumerate(zip(prior.pools, pools.cells, pools.places, strict=True)):
        parameter[members] = np.arange(place.start, place.stop)
        pool_of_row[pool.rows] = i
    kept = np.flatnonzero(parameter[cells] >= 0)
    rows = np.unique(prior.row_of_cell[collapsed])
    sizes = np.diff(pools.starts)
    return {
        "pool_of": np.repeat(np.arange(len(sizes)), sizes),
        "n_states": sizes.astype(float),
        "n_rows": np.array([len(pool.rows) for pool in prior.pools], float),
        "log_strength": np.array([math.log(pool.strength) for pool in prior.pools]),
        "spread": np.array([pool.spread for pool in prior.pools]),
        "kept": kept,
        "kept_parameter": parameter[cells[kept]],
        "cell_parameter": parameter[collapsed],
        "cell_counts": conditionals.counts[collapsed],
        "row_pool": pool_of_row[rows],
        "row_counts": prior.sums(conditionals.counts)[rows],
    }


def flat_model(kernel: Any, types: tuple[tuple[str, str], ...]) -> tuple[pm.Model, Any]:
    """The model, whose data are vectors of these names and types, and its log θ."""
    with pm.Model(model=None) as model:
        data = {name: pm.Data(name, np.zeros(0, dtype)) for name, dtype in types}
        others = pm.Data("others", np.zeros(0))
        n_splits = data["centre"].shape[0]
        position = pm.Flat("position", shape=(pm.Data("size", np.array(0)),))
        z, log_slope = log_odds(position[:n_splits], *(data[k] for k in ("centre", "scale", "low", "high")))
        log_free = log_probabilities(z, data["member"], data["half"], pt.zeros_like(data["alpha"]))
        log_theta = others[data["cells"]].set(log_free)
        # In log odds, the Dirichlet density ∏ θ^(α−1) becomes ∏ θ^α.
        pm.Potential("dirichlet_priors", (data["alpha"] * log_free).sum() + log_slope.sum())
        pm.Potential("complete_families", (data["counts"] * log_free).sum())
        if kernel is not None:
            pm.Potential("pieces", SummedOut(kernel)(log_theta, data["program"], data["weights"])[0])
        if "pool_of" in data:
            pm.Potential("pools", _pools_log_density(position[n_splits:], log_free, data))
    return model, log_theta


def _pools_log_density(u: Any, log_free: Any, data: dict[str, Any]) -> Any:
    """The density of `pools`, with Dirichlet densities in place of the rows that are not integrated out."""
    alpha = pt.exp(u)
    strength = pt.zeros_like(data["spread"])[data["pool_of"]].inc(alpha)
    log_s = pt.log(strength)
    prior = (
        u.sum()
        - (data["n_states"] * log_s + ((log_s - data["log_strength"]) / data["spread"]) ** 2 / 2).sum()
    )
    constants = (data["n_rows"] * pt.gammaln(strength)).sum()
    constants -= (data["n_rows"][data["pool_of"]] * pt.gammaln(alpha)).sum()
    kept = (alpha[data["kept_parameter"]] * log_free[data["kept"]]).sum()
    collapsed = pt.gammaln(alpha[data["cell_parameter"]] + data["cell_counts"]).sum()
    collapsed -= pt.gammaln(strength[data["row_pool"]] + data["row_counts"]).sum()
    return prior + constants + kept + collapsed


@cache
def _compiled(kernel: Any, types: tuple[tuple[str, str], ...]) -> Any:
    """A numba function of (position, others, *data) that keeps no state, so that threads can share it."""
    model, log_theta = flat_model(kernel, types)
    position = model.rvs_to_values[model["position"]]
    log_density = pt.add(*model.potentials)
    inputs = {model["position"]: position} | {model[n]: model[n].type(n) for n in ("others", *dict(types))}
    log_density, log_theta = graph_replace([log_density, log_theta], inputs, strict=False)
    outputs = [log_density, pt.grad(log_density, position), log_theta]
    function = pytensor.function(list(inputs.values()), outputs, mode="NUMBA").vm.jit_fn
    function.targetoptions["nogil"] = True
    return function
