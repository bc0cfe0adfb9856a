"""The log posterior of a regression on complete cases, compiled from its stated PyMC model.

The cases and the prior's numbers are inputs, so one function serves every node of a kind. PyTensor keeps its
machine code on disk.
"""

from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import graph_replace
from scipy.linalg import block_diag

from dirinet.core.arrays import Floats
from dirinet.core.nodes.base import Statistics
from dirinet.core.nodes.regression import Regression
from dirinet.models.nodes import in_double_precision, statement_of
from dirinet.models.predictors import normal_constants


class RegressionDensity:
    """A function of the node's parameters. It gives the log density, up to a constant, and its gradient."""

    def __init__(self, node: Regression, statistics: Statistics) -> None:
        columns, child, weights = (np.concatenate(parts, axis=-1) for parts in zip(*statistics, strict=True))
        given = statement_of(node).constants(node)
        given |= {"columns": columns, "child": child, "weights": weights}
        arrays = {name: np.array(v, order="C") for name, v in given.items() if isinstance(v, np.ndarray)}
        types = tuple((name, array.dtype.name, array.ndim) for name, array in arrays.items())
        options = tuple((name, value) for name, value in given.items() if name not in arrays)
        self._data, self._centre, self._to_values = tuple(arrays.values()), *_value_map(node)
        with in_double_precision():
            self._function = _compiled(statement_of(node), types, options)
            self(node.prior.centre)

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        value, gradient = self._function(self._to_values @ (parameters - self._centre), *self._data)
        return float(value), gradient @ self._to_values


def _value_map(node: Regression) -> tuple[Floats, Floats]:
    """PyMC's unconstrained values are linear in the parameters: unmixed normals, and centred log shares."""
    prior = node.prior
    (n_rows, n_states) = node.prior.alpha.shape
    unmixing = np.linalg.inv(normal_constants(prior.mean, prior.root)["mixing"])
    centring = np.kron(np.eye(n_rows), (np.eye(n_states) - 1 / n_states)[:-1, 1:])
    return np.append(prior.mean, np.zeros(len(centring))), block_diag(unmixing, centring)


@cache
def _compiled(
    stated: Any, types: tuple[tuple[str, str, int], ...], options: tuple[tuple[str, Any], ...]
) -> Any:
    """A numba function of (values, *data) that keeps no state, so that threads can share it."""
    data = {name: pt.tensor(name, dtype=dtype, shape=(None,) * ndim) for name, dtype, ndim in types}
    given = data | dict(options)
    with pm.Model(model=None, check_bounds=False) as model:
        child = stated.likelihood(stated.prior("y", given), data["columns"], given)
        pm.Potential("cases", (data["weights"] * pm.logp(child, data["child"], warn_rvs=False)).sum())
        values = pt.dvector("values")
        n_normal = data["mean"].shape[0] if "mean" in data else 0
        parts = {
            value: values[:n_normal]
            if value.ndim == 1
            else values[n_normal:].reshape((data["alpha"].shape[0], -1))
            for value in model.value_vars
        }
        log_density = rewrite_pregrad(graph_replace(model.logp(), parts))
        outputs = [log_density, pt.grad(log_density, values)]
        function = pm.compile([values, *data.values()], outputs, mode="NUMBA").vm.jit_fn
    function.targetoptions["nogil"] = True
    return function
