"""Four numbers as one value inside kernels, on which `+`, `-`, `*` and `<` work lane by lane.

The compiler makes each operation one instruction on a processor with AVX, and two or four on any other.
A comparison gives 1 where it holds, and 0 where it does not.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dirinet.engine.fast.schedule import LANES

_MACHINE_TYPE = ir.VectorType(ir.DoubleType(), LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("dirinet.Vector")


@register_model(_Vector)
class _InARegister(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, _MACHINE_TYPE)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous array of floats, of shape (rows, LANES)."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _Vector()(array, types.int64), code


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, types.int64, _Vector()), code


@intrinsic
def in_every_lane(_: Any, number: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _MACHINE_TYPE(ir.Undefined)
        for lane in range(LANES):
            vector = builder.insert_element(vector, values[0], ir.IntType(32)(lane))
        return vector

    return _Vector()(types.float64), code


@intrinsic
def uniforms_from(_: Any, first: Any, second: Any) -> Any:
    """Four numbers strictly between 0 and 1, each from 32 of these 128 random bits."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.VectorType(ir.IntType(64), 2)(ir.Undefined)
        for at, value in enumerate(values):
            bits = builder.insert_element(bits, value, ir.IntType(32)(at))
        signed = builder.sitofp(builder.bitcast(bits, ir.VectorType(ir.IntType(32), LANES)), _MACHINE_TYPE)
        centred = builder.fmul(signed, _MACHINE_TYPE([2.0**-32] * LANES))
        return builder.fadd(centred, _MACHINE_TYPE([0.5 + 2.0**-33] * LANES))

    return _Vector()(types.uint64, types.uint64), code


@intrinsic
def whole_part(_: Any, vector: Any, lane: Any) -> Any:
    """Of one lane, which must lie from 0 to 2³¹, as an index."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptoui(builder.extract_element(*values), ir.IntType(32))

    return types.uint32(_Vector(), types.int64), code


@intrinsic
def gather(_: Any, array: Any, row: Any, further: Any) -> Any:
    """In each lane, `array[row + further[lane], lane]`."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _address(context, builder, signature, values)
        vector = _MACHINE_TYPE(ir.Undefined)
        rows = builder.fptosi(values[2], ir.VectorType(ir.IntType(32), LANES))
        for lane in map(ir.IntType(32), range(LANES)):
            found = builder.gep(first, [builder.extract_element(rows, lane)])
            value = builder.extract_element(builder.load(found, align=8), lane)
            vector = builder.insert_element(vector, value, lane)
        return vector

    return _Vector()(array, types.int64, _Vector()), code


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (builder.extract_element(values[0], ir.IntType(32)(lane)) for lane in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(_Vector()), code


@intrinsic
def if_positive(_: Any, vector: Any, then: Any, otherwise: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], _MACHINE_TYPE(None)), *values[1:])

    return _Vector()(_Vector(), _Vector(), _Vector()), code


@intrinsic
def power_of_two(_: Any, vector: Any) -> Any:
    """2^k for lanes that hold 1.5 × 2⁵² + k, which has k in its last bits. For k = −1023 it is 0."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.VectorType(ir.IntType(64), LANES)
        exponent = builder.add(builder.bitcast(values[0], bits), bits([1023] * LANES))
        return builder.bitcast(builder.shl(exponent, bits([52] * LANES)), _MACHINE_TYPE)

    return _Vector()(_Vector()), code


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    first = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(first, _MACHINE_TYPE.as_pointer()), [values[1]])


def _less(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), _MACHINE_TYPE([1.0] * LANES), _MACHINE_TYPE(None))


def _define(operation: Any, instruction: Callable[[Any, Any, Any], Any]) -> None:
    type_callable(operation)(lambda _: lambda a, b: _Vector() if a == b == _Vector() else None)
    lower_builtin(operation, _Vector, _Vector)(lambda _, builder, __, values: instruction(builder, *values))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.lt, _less)
