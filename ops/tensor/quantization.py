"""Linear quantisation, where a code stands for (code - zero_point) * scale, and products of such codes."""

from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from nd._core import traits
from nd._core.declaration import Example, Op, attributes, op
from nd.errors import DTypeError, ShapeError
from nd.shapes import Size, Spec, provably_differ, show_shape

from .labels import Multiplying, OnFirstInput
from .matrices import product_shape
from .rules import FLOAT, DTypes, Outputs, axis_in, need_broadcast_to, need_scalars, need_shape, replaced
from .streamed_windows import SlidingOverCodes
from .windows import Correlation

BYTE = DTypes("int8 or uint8", lambda dtype: dtype.kind in "iu" and dtype.itemsize == 1)
CODE = DTypes("an integer dtype of 8 or 16 bits", lambda dtype: dtype.kind in "iu" and dtype.itemsize <= 2)
_INT32 = DTypes("int32", lambda dtype: dtype == np.int32)
_FLOAT32 = DTypes("float32", lambda dtype: dtype == np.float32)
_STORED = DTypes(f"{CODE.words}, or int32", lambda dtype: CODE.admits(dtype) or _INT32.admits(dtype))
_REAL = DTypes(f"{FLOAT.words}, or int32", lambda dtype: FLOAT.admits(dtype) or _INT32.admits(dtype))

_ZERO, _SCALE = np.array(131, np.uint8), np.array(0.01, np.float32)


def is_single(spec: Spec | None) -> bool:
    """Whether a scale or a zero point is absent, or one for the whole tensor."""
    return spec is None or (spec.ndim <= 1 and spec.size == 1)


@attributes
class _Linear(OnFirstInput, Op):
    axis: int = 1
    block_size: int = attrs.field(default=0, validator=attrs.validators.ge(0))
    output_dtype: np.dtype[Any] | None = None

    def _check(self, x: Spec, **parameters: Spec | None) -> None:
        """`parameters` are the scale and the zero point."""
        if all(map(is_single, parameters.values())):
            return
        axis = axis_in(x.ndim, self.axis, "x")
        shape, why = x.shape[axis : axis + 1], f"one for each place on axis {axis} of x, unless there is just one"
        if self.block_size:
            shape = replaced(x.shape, axis, (x.shape[axis] + self.block_size - 1) // self.block_size)
            why = f"one for each block of {self.block_size} on axis {axis} of x"
        for name, spec in parameters.items():
            need_shape(name, spec, shape, why)

    def _dtype(self, allowed: DTypes, default: np.dtype[Any]) -> np.dtype[Any]:
        return default if self.output_dtype is None else allowed.shared(output_dtype=Spec(self.output_dtype, ()))

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        return () if is_single(inputs[1]) else range(inputs[0].ndim) if self.block_size else [self.axis]


@op("QuantizeLinear")
class QuantizeLinear(_Linear):
    """rint(x / y_scale) + y_zero_point, saturated to the zero point's dtype, by default uint8. NaN gives its least.

    There is one scale and zero point, or one for each place on `axis`, or one for each `block_size` of those places.
    The division is in `precision`, by default the dtype of y_scale. `saturate` concerns only 8-bit floats.
    """

    precision: np.dtype[Any] | None = None
    saturate: bool = True
    examples = (
        Example(Spec("float32", (2, 3, 9)), _SCALE, _ZERO),
        Example(Spec("float32", (2, 3, 9)), _SCALE / 4, np.array(-3, np.int8)),
        Example((2, 3, 4), [0.01, 0.02, 0.5], np.array([-5, 0, 9], np.int8)),
        Example((1, 3), [[0.01, 0.2]], block_size=2),
    )

    def infer(self, x: Spec, y_scale: Spec, y_zero_point: Spec | None = None) -> Outputs:
        _REAL.shared(x=x)
        _REAL.shared(y_scale=y_scale)
        if self.precision is not None:
            FLOAT.shared(precision=Spec(self.precision, ()))
        self._check(x, y_scale=y_scale, y_zero_point=y_zero_point)
        dtype = self._dtype(CODE, CODE.shared(y_zero_point=y_zero_point) if y_zero_point else np.dtype(np.uint8))
        if y_zero_point and y_zero_point.dtype != dtype:
            raise DTypeError(f"y_zero_point is {y_zero_point.dtype}, expected {dtype}, the output_dtype")
        return {"y": Spec(dtype, x.shape)}


@op("DequantizeLinear")
class DequantizeLinear(traits.Decoding, _Linear):
    """(x - x_zero_point) * x_scale, by default in the dtype of x_scale. Scales apply as in QuantizeLinear."""

    examples = (
        Example(Spec("uint8", (2, 3, 9)), _SCALE, _ZERO),
        Example(Spec("int8", (2, 3, 9)), _SCALE),
        Example(Spec("int8", (2, 3, 4)), (3,), Spec("int8", (3,))),
        Example(Spec("int32", (3, 4)), (3, 2), block_size=2),
    )

    def infer(self, x: Spec, x_scale: Spec, x_zero_point: Spec | None = None) -> Outputs:
        _STORED.shared(x=x, x_zero_point=x_zero_point)
        self._check(x, x_scale=x_scale, x_zero_point=x_zero_point)
        return {"y": Spec(self._dtype(FLOAT, FLOAT.shared(x_scale=x_scale)), x.shape)}


@op("DynamicQuantizeLinear")
class DynamicQuantizeLinear(Op):
    """QuantizeLinear to uint8, with the scale and zero point at which the codes just span x and 0.

    The scale is 1 if x is all zeros, and NaN if x holds NaN or infinity.
    """

    examples = (Example(Spec("float32", (2, 3, 9))),)

    def infer(self, x: Spec) -> Outputs:
        dtype = _FLOAT32.shared(x=x)
        return {"y": Spec("uint8", x.shape), "y_scale": Spec(dtype, ()), "y_zero_point": Spec("uint8", ())}


def _need_per_channel(channels: Size, **inputs: Spec | None) -> None:
    for name, spec in inputs.items():
        if spec and (spec.ndim > 1 or (provably_differ(spec.size, 1) and provably_differ(spec.size, channels))):
            expected = f"a single value, or one for each of the {channels} channels of the result"
            raise ShapeError(f"{name} has shape {show_shape(spec.shape)}, expected {expected}")


def _scaled(sums: Spec, axis: int, scale: Spec, offset: Spec | None, bias: Spec | None) -> Spec:
    _need_per_channel(sums.shape[axis], scale=scale, offset=offset, bias=bias)
    if offset:
        _INT32.shared(offset=offset)
    return Spec(_FLOAT32.shared(scale=scale, bias=bias), sums.shape)


def _matrix_sums(A: Spec, B: Spec, a_zero_point: Spec | None, b_zero_point: Spec | None) -> Spec:
    BYTE.shared(A=A, a_zero_point=a_zero_point)
    BYTE.shared(B=B, b_zero_point=b_zero_point)
    shape = product_shape(A, B)
    if a_zero_point and not is_single(a_zero_point):
        column = Spec(A.dtype, (*a_zero_point.shape, 1)) if a_zero_point.ndim == 1 else a_zero_point
        need_broadcast_to("a_zero_point", column, (*A.shape[:-1], 1), "A's rows")
    if not is_single(b_zero_point):
        need_broadcast_to("b_zero_point", b_zero_point, replaced(B.shape, max(B.ndim - 2, 0), 1), "B's columns")
    return Spec("int32", shape)


_A, _B = Spec("uint8", (2, 3, 9)), Spec("int8", (9, 5))


@op("MatMulInteger")
class MatMulInteger(Multiplying, Op):
    """(A - a_zero_point) @ (B - b_zero_point) in int32, where only a sum that does not fit wraps round.

    There is one zero point, or one for each row of A or column of B.
    """

    examples = (
        Example(_A, _B, _ZERO, Spec("int8", (5,))),
        Example(Spec("uint8", (7, 4)), Spec("uint8", (4, 6)), None, _ZERO),
        Example(Spec("int8", (2, 3, 4)), Spec("int8", (2, 4, 5)), Spec("int8", (3,))),
    )

    def infer(self, A: Spec, B: Spec, a_zero_point: Spec | None = None, b_zero_point: Spec | None = None) -> Outputs:
        return {"Y": _matrix_sums(A, B, a_zero_point, b_zero_point)}


@op("ScaledMatMulInteger")
class ScaledMatMulInteger(traits.TakesEpilogue, Op):
    """float32(MatMulInteger + offset) * scale + bias, with one of each or one for each column. Graphs fuse into it."""

    examples = (Example(_A, _B, _SCALE, _ZERO, None, Spec("int32", (5,)), Spec("float32", (5,))),)

    def infer(
        self,
        A: Spec,
        B: Spec,
        scale: Spec,
        a_zero_point: Spec | None = None,
        b_zero_point: Spec | None = None,
        offset: Spec | None = None,
        bias: Spec | None = None,
    ) -> Outputs:
        if B.ndim < 2:
            raise ShapeError(f"B has shape {show_shape(B.shape)}, expected a matrix or a stack of them")
        return {"Y": _scaled(_matrix_sums(A, B, a_zero_point, b_zero_point), -1, scale, offset, bias)}


class _IntegerCorrelation(Correlation):
    def _sums(self, x: Spec, w: Spec, x_zero_point: Spec | None, w_zero_point: Spec | None) -> Spec:
        BYTE.shared(x=x, x_zero_point=x_zero_point)
        BYTE.shared(w=w, w_zero_point=w_zero_point)
        shape = self._shape(x, w)
        need_scalars(x_zero_point=x_zero_point)
        _need_per_channel(shape[1], w_zero_point=w_zero_point)
        return Spec("int32", shape)


_X, _W = Spec("uint8", (2, 4, 7, 8)), Spec("int8", (6, 2, 3, 2))


@op("ConvInteger")
class ConvInteger(SlidingOverCodes, _IntegerCorrelation):
    """Conv of x - x_zero_point with w - w_zero_point, in int32. Each filter may have a zero point of its own."""

    examples = (
        Example(Spec("uint8", (2, 3, 9)), Spec("uint8", (4, 3, 2)), _ZERO, _ZERO, pads=(1, 2), strides=(2,)),
        Example(_X, _W, _ZERO, Spec("int8", (6,)), group=2, dilations=(1, 2)),
    )

    def infer(self, x: Spec, w: Spec, x_zero_point: Spec | None = None, w_zero_point: Spec | None = None) -> Outputs:
        return {"y": self._sums(x, w, x_zero_point, w_zero_point)}


@op("ScaledConvInteger")
class ScaledConvInteger(traits.TakesEpilogue, _IntegerCorrelation):
    """float32(ConvInteger + offset) * scale + bias, with one of each or one for each filter. Graphs fuse into it."""

    examples = (
        Example(_X, _W, Spec("float32", (6,)), _ZERO, None, Spec("int32", (6,)), _SCALE, group=2, pads=(1, 0, 2, 1)),
    )

    def infer(
        self,
        x: Spec,
        w: Spec,
        scale: Spec,
        x_zero_point: Spec | None = None,
        w_zero_point: Spec | None = None,
        offset: Spec | None = None,
        bias: Spec | None = None,
    ) -> Outputs:
        return {"y": _scaled(self._sums(x, w, x_zero_point, w_zero_point), 1, scale, offset, bias)}
