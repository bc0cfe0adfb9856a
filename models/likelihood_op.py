"""The likelihood of the pieces, with their gaps summed out, as PyTensor operations."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numba import njit, objmode
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_funcify, register_funcify_default_op_cache_key

from dirinet.core.arrays import Floats
from dirinet.core.kernel_cache import fingerprint
from dirinet.engine.data.reduction import Reduction
from dirinet.engine.sweep import EXPECTED


class _ValueAndGradient(Op):
    """Its outputs are a number, and that number's gradient in the first input. Any other inputs are data."""

    def make_node(self, point: Any, *data: Any) -> Apply:
        inputs = [pt.as_tensor(point).astype("float64"), *map(pt.as_tensor, data)]
        return Apply(self, inputs, [pt.dscalar(), pt.dvector()])

    def infer_shape(self, *context: Any) -> list[Any]:
        return [(), context[-1][0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[at == 0] * 2 for at in range(len(node.inputs))]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        slope = (
            cotangents[0] * outputs[1]
            if isinstance(cotangents[1].type, DisconnectedType)
            else grad_not_implemented(self, 0, inputs[0], "Only first derivatives are known.")
        )
        return [slope, *(DisconnectedType()() for _ in inputs[1:])]


class SummedOut(_ValueAndGradient):
    """(log θ, program, weights) → Σ weight · log P(piece | θ), and its gradient in log θ.

    That gradient is the expected counts, which the kernel finds in the same pass. The data are inputs, so
    one compiled graph serves every problem that has the same kernel.
    """

    __props__ = ("module", "function")

    def __init__(self, kernel: Any) -> None:
        self.module = kernel.__module__
        self.function = kernel.__name__

    @property
    def kernel(self) -> Any:
        return getattr(import_module(self.module), self.function)

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        value, counts = self.kernel(*(array.copy() for array in inputs), EXPECTED)
        outputs[0][0] = np.array(value)
        outputs[1][0] = counts


@register_funcify_default_op_cache_key(SummedOut)
def _numba_body(op: SummedOut, node: Apply, **_: Any) -> tuple[Any, int]:
    kernel = op.kernel

    @njit
    def summed_out(log_theta: Floats, program: Any, weights: Floats) -> tuple[Floats, Floats]:
        # Copies are contiguous and writable, so the kernel keeps its one compiled signature.
        value, counts = kernel(log_theta.copy(), program.copy(), weights.copy(), np.int64(EXPECTED))
        return np.array(value), counts

    return summed_out, _version(kernel)


def _version(kernel: Any) -> int:
    """PyTensor's disk cache sees this number and not the code, so it is a hash of the code."""
    return int(fingerprint(kernel)[:15], 16) ^ int(fingerprint(_numba_body)[:15], 16)


def summed_out_in_python(data: Reduction, point: Floats) -> tuple[float, Floats]:
    """The log-likelihood of some data at a point, and its gradient, in Python, where nodes are written.

    The gradient is that of the complete data's log-likelihood at the expected cases (Fisher's identity).
    """
    layout = data.pieces.model._layout
    with np.errstate(all="ignore"):  # a step too far is a divergence, and is counted as one
        value, counts, statistics = data.completed(point)
        slopes = [
            node.log_likelihood(point[layout.parameters(i)], statistics[i])[1]
            for i, node in enumerate(layout.nodes)
        ]
    return float(value), np.concatenate([counts, *slopes])


class PythonDensity(_ValueAndGradient):
    """A vector → a log density and its gradient, from a function in Python."""

    def __init__(self, value_and_gradient: Callable[[Floats], tuple[float, Floats]]) -> None:
        self.value_and_gradient = value_and_gradient

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0], outputs[1][0] = map(np.array, self.value_and_gradient(inputs[0]))


@numba_funcify.register(PythonDensity)
def _body_in_python(op: PythonDensity, **_: Any) -> Any:
    function = op.value_and_gradient

    @njit
    def summed_out(point: Floats) -> tuple[Floats, Floats]:
        with objmode(value="float64", gradient="float64[::1]"):
            value, gradient = function(point)
        return np.array(value), gradient

    return summed_out
