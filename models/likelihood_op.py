"""The likelihood of the pieces, with their gaps summed out, as a PyTensor operation."""

from importlib import import_module
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numba import njit
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

from dirinet.core.arrays import Floats
from dirinet.core.engine.sweep import EXPECTED
from dirinet.core.kernel_cache import fingerprint


class SummedOut(Op):
    """(log θ, program, weights) → Σ weight · log P(piece | θ), and its gradient in log θ.

    That gradient is the expected counts, which the kernel finds in the same pass. The data are inputs, so
    one compiled graph serves every problem that has the same kernel.
    """

    __props__ = ("module", "function")

    def __init__(self, kernel: Any) -> None:
        self.module, self.function = kernel.__module__, kernel.__name__

    @property
    def kernel(self) -> Any:
        return getattr(import_module(self.module), self.function)

    def make_node(self, log_theta: Any, program: Any, weights: Any) -> Apply:
        inputs = [pt.as_tensor(log_theta).astype("float64"), pt.as_tensor(program), pt.as_tensor(weights)]
        return Apply(self, inputs, [pt.dscalar(), pt.dvector()])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        value, counts = self.kernel(*(array.copy() for array in inputs), EXPECTED)
        outputs[0][0], outputs[1][0] = np.array(value), counts

    def infer_shape(self, *context: Any) -> list[Any]:
        return [(), context[-1][0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True], [False, False], [False, False]]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        gradient = cotangents[0] * outputs[1]
        if not isinstance(cotangents[1].type, DisconnectedType):
            gradient = grad_not_implemented(self, 0, inputs[0], "Only first derivatives are known.")
        return [gradient, DisconnectedType()(), DisconnectedType()()]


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
