"""The PyTensor density that nutpie samples. A problem is only its inputs, so it is compiled once."""

from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import graph_replace
from scipy.sparse import block_diag, kron

from dirinet.core.arrays import Floats, Ints
from dirinet.core.priors.pools import FREEDOM, SCALE
from dirinet.core.priors.rows import Kind
from dirinet.learning.samplers.conditionals import Conditionals, State
from dirinet.learning.samplers.coordinates import log_odds, log_probabilities, split_rows, warp_for
from dirinet.models.likelihood_op import SummedOut
from dirinet.models.nodes import in_double_precision
from dirinet.posterior.pools import Pools


class TableDensity:
    """The log posterior of the continuous rows, as a function of a *position*.

    A position is the coordinates of the rows (see `coordinates`), then the pools' states.
    """

    def __init__(self, conditionals: Conditionals, start: State) -> None:
        prior = conditionals.prior
        self.conditionals = conditionals
        self.splits = split_rows(prior, np.flatnonzero(prior.free))
        self.size = self.splits.size + len(start.shared)
        cells = self.splits.cells
        alpha = prior.alpha * (prior.kind[prior.row_of_cell] != Kind.POOLED)
        certain = self.splits.sums(alpha + conditionals.counts)
        likely = certain + self.splits.sums(conditionals.pieces_given(start.log_theta)[1])
        data: dict[str, Any] = self.splits._asdict()
        data |= {"alpha": alpha[cells], "counts": conditionals.counts[cells]}
        if conditionals.pools:
            data |= {"certain": certain.T.ravel(), "likely": likely.T.ravel()}
            data |= _pool_data(conditionals.pools, cells)
        else:
            data |= warp_for(certain, likely, np)
        compiled = conditionals.pieces.compiled
        self.has_pieces = compiled is not None
        """Where the pieces cannot be compiled in, the caller gives their expected counts."""
        if compiled:
            data |= {"program": compiled.program, "weights": compiled.weights}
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


def _pool_data(pools: Pools, cells: Ints) -> dict[str, Any]:
    """All the pools as flat vectors. Each has a line of logits for each row, and one for its intercept."""
    logits = []
    terms = list[int]()
    term_of = []
    for pool in pools.prior.pools:
        columns = pool.columns(pool.settings)
        logits.append(kron(np.vstack([columns, np.eye(columns.shape[1])[0]]), pool.contrasts))
        term_of.append(len(terms) + np.repeat(np.arange(len(pool.terms)), np.diff(pool.term_starts)))
        terms += np.diff(pool.term_starts).tolist()
    design = block_diag(logits, "coo")
    owner = np.repeat(np.arange(len(logits)), [len(own) + 1 for own in pools.cells])
    n_states = np.array([own.shape[1] for own in pools.cells])
    line = np.repeat(np.arange(len(owner)), n_states[owner])
    cell = np.concatenate([np.append(own, [-1] * own.shape[1]) for own in pools.cells])
    places = np.arange(pools.starts[-1]) - np.repeat(pools.starts[:-1], np.diff(pools.starts))
    return {
        "logit": design.row,
        "coefficient": np.flatnonzero(places)[design.col],
        "factor": design.data,
        "line": line,
        "in_rows": np.flatnonzero(cell >= 0),
        "in_intercepts": np.flatnonzero(cell < 0),
        "pooled": np.searchsorted(cells, cell[cell >= 0]),
        "strength_of_cell": pools.starts[owner[line[cell >= 0]]],
        "strengths": pools.starts[:-1],
        "n_rows": np.bincount(owner) - 1.0,
        "log_strength": np.log([pool.strength for pool in pools.prior.pools]),
        "spread": np.array([pool.spread for pool in pools.prior.pools]),
        "effects": np.flatnonzero(places >= np.repeat(n_states, np.diff(pools.starts))),
        "term_of": np.concatenate(term_of),
        "term_sizes": np.array(terms, float),
    }


def flat_model(kernel: Any, types: tuple[tuple[str, str], ...]) -> tuple[pm.Model, Any]:
    """The model, whose data are vectors of these names and types, and its log θ."""
    with pm.Model(model=None) as model:
        data = {name: pm.Data(name, np.zeros(0, dtype)) for name, dtype in types}
        others = pm.Data("others", np.zeros(0))
        n_splits = data["likely"].shape[0] // 2 if "pooled" in data else data["centre"].shape[0]
        position = pm.Flat("position", shape=(pm.Data("size", np.array(0)),))
        alpha = data["alpha"]
        warp = data
        if "pooled" in data:
            exponents, of_pools = _pools(position[n_splits:], data)
            pm.Potential("pools", of_pools)
            pooled = pt.zeros_like(alpha)[data["pooled"]].set(exponents)
            alpha = alpha + pooled
            halves = pt.zeros_like(data["likely"])[data["half"]].inc(pooled[data["member"]])
            certain, likely = ((data[k] + halves).reshape((-1, 2)).T for k in ("certain", "likely"))
            warp = warp_for(certain, likely, pt)
        z, log_slope = log_odds(
            position[:n_splits], *(warp[k] for k in ("centre", "scale", "width", "low", "high"))
        )
        log_free = log_probabilities(z, data["member"], data["half"], pt.zeros_like(data["alpha"]))
        log_theta = others[data["cells"]].set(log_free)
        # In log odds, the Dirichlet density ∏ θ^(α−1) becomes ∏ θ^α.
        pm.Potential("dirichlet_priors", (alpha * log_free).sum() + log_slope.sum())
        pm.Potential("complete_families", (data["counts"] * log_free).sum())
        if kernel is not None:
            pm.Potential("pieces", SummedOut(kernel)(log_theta, data["program"], data["weights"])[0])
    return model, log_theta


def _pools(shared: Any, data: dict[str, Any]) -> tuple[Any, Any]:
    """The pooled cells' exponents; and the states' log prior, with their rows' Dirichlet constants."""
    zeros = pt.zeros(data["line"].shape)
    logits = zeros[data["logit"]].inc(data["factor"] * shared[data["coefficient"]])
    log_means = logits - pt.log(zeros[data["line"]].inc(pt.exp(logits))[data["line"]])
    exponents = pt.exp(shared[data["strength_of_cell"]] + log_means[data["in_rows"]])
    log_strength = shared[data["strengths"]]
    squares = pt.zeros_like(data["term_sizes"])[data["term_of"]].inc(shared[data["effects"]] ** 2)
    total = log_means[data["in_intercepts"]].sum()
    total -= (((log_strength - data["log_strength"]) / data["spread"]) ** 2).sum() / 2
    total -= ((FREEDOM + data["term_sizes"]) * pt.log1p(squares / (FREEDOM * SCALE**2))).sum() / 2
    total += (data["n_rows"] * pt.gammaln(pt.exp(log_strength))).sum() - pt.gammaln(exponents).sum()
    return exponents, total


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
