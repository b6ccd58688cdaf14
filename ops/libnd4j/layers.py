"""Activations, dense layers and layer normalisation."""

from typing import Any

import attrs
import numpy as np

from nd._core.declaration import Example, Op, attributes, op, synonyms
from nd.errors import ArgumentError
from nd.ops.tensor.rules import FLOAT, NUMBER, Outputs, axis_in, need_rank, need_shape
from nd.ops.tensor.terms import F, Term
from nd.positional import Arg, Convention, required
from nd.shapes import Spec, is_float, solve, symbol
from nd.shapes.patterns import Number

from .backward import Backward, if_count
from .rules import axis_set, cast, common_dtype, reshaped, transposed, working_dtype


class _Activation(Op):
    convention = Convention()
    examples = (Example((2, 3)),)

    def infer(self, x: Spec) -> Outputs:
        return {"y": Spec(FLOAT.shared(x=x), x.shape)}


class _ActivationBackward(Backward):
    examples = (Example((2, 3), (2, 3)), Example((4,), ()))


@op("sigmoid")
class Sigmoid(_Activation):
    """1 / (1 + exp(-x))."""

    def define(self, x: Term) -> Term:
        return F.Sigmoid(x)


@op("sigmoid_bp")
class SigmoidBp(_ActivationBackward):
    """The gradient of sigmoid."""

    of = Sigmoid


@op("tanh")
class Tanh(_Activation):
    """The hyperbolic tangent."""

    def define(self, x: Term) -> Term:
        return F.Tanh(x)


@synonyms("TanhGrad")
@op("tanh_bp")
class TanhBp(_ActivationBackward):
    """The gradient of tanh. It takes x, where TensorFlow's TanhGrad takes tanh(x)."""

    of = Tanh


@op("relu")
class Relu(_Activation):
    """max(x, floor)."""

    floor: float = 0.0
    convention = Convention(targs=required("floor"))

    def infer(self, x: Spec) -> Outputs:
        return {"y": Spec(NUMBER.shared(x=x), x.shape)}

    def define(self, x: Term) -> Term:
        if self.floor == 0:
            return F.Relu(x)
        if is_float(x.dtype):
            return F.Max(x, self.floor)
        return F.Max(x, int(min(max(self.floor, np.iinfo(x.dtype).min), np.iinfo(x.dtype).max)))


@synonyms("ReluGrad")
@op("relu_bp")
class ReluBp(_ActivationBackward):
    """The gradient of relu: gY where x > 0, whatever the floor."""

    of = Relu
    convention = Convention()

    def differentiated(self, *inputs: Term) -> Term:
        return F.Where(inputs[0] > 0, inputs[0], 0)


@attributes
class _AlongAxis(_Activation):
    axis: int = -1
    convention = Convention(iargs=["axis"])

    def infer(self, x: Spec) -> Outputs:
        axis_in(x.ndim, self.axis, "x")
        return super().infer(x)


@op("softmax")
class Softmax(_AlongAxis):
    """exp(x), divided by its sum along an axis."""

    def define(self, x: Term) -> Term:
        return F.Softmax(x, axis=self.axis)


@op("softmax_bp")
class SoftmaxBp(_ActivationBackward):
    """The gradient of softmax."""

    of = Softmax


@op("log_softmax")
class LogSoftmax(_AlongAxis):
    """The logarithm of softmax, computed without its underflow."""

    def define(self, x: Term) -> Term:
        return F.LogSoftmax(x, axis=self.axis)


@op("log_softmax_bp")
class LogSoftmaxBp(_ActivationBackward):
    """The gradient of log_softmax."""

    of = LogSoftmax


def _is_transposed(flags: tuple[int, ...]) -> bool:
    """One version of libnd4j has one flag, and a later one three, which its own shape rule does not follow."""
    if len(flags) > 1 and any(flags):
        raise ArgumentError(f"iargs is {list(flags)}, expected one flag for a transposed w, or only zeros")
    return flags[0] != 0


@op("xw_plus_b")
class XwPlusB(Op):
    """x @ w + b for a matrix x, in the dtype of x. With transpose_w, w has a row for each output."""

    transpose_w: bool = False
    convention = Convention(iargs=[Arg("*transpose_w", convert=_is_transposed)])
    examples = (Example((2, 3), (3, 4), (4,)), Example((2, 3), (4, 3), (4,), transpose_w=True))

    def infer(self, x: Spec, w: Spec, b: Spec) -> Outputs:
        M, K, N = map(symbol, "MKN")
        patterns = dict(x=Number[M, K], w=Number[N, K] if self.transpose_w else Number[K, N], b=Number[N])
        solution = solve(patterns, dict(x=x, w=w, b=b))
        return {"y": Spec(x.dtype, map(solution.size, (M, N)))}

    def define(self, x: Term, w: Term, b: Term) -> Term:
        dtype = common_dtype(x.dtype, w.dtype, b.dtype)
        w = transposed(w, (1, 0)) if self.transpose_w else w
        return cast(cast(x, dtype) @ cast(w, dtype) + cast(b, dtype), x.dtype)


@op("xw_plus_b_bp")
class XwPlusBBp(Backward):
    """The gradients of xw_plus_b."""

    of = XwPlusB
    examples = (Example((2, 3), (3, 4), (4,), (2, 4)), Example((2, 3), (4, 3), (4,), (2, 4), transpose_w=True))


class _PerChannel(Op):
    """An op with vectors that lie along axis 1 of x if `channels_first`, and otherwise along its last."""

    channels_first: bool

    def _check_channels(self, x: Spec, **vectors: Spec | None) -> None:
        need_rank("x", x, 1 + self.channels_first)
        axis = 1 if self.channels_first else x.ndim - 1
        for name, spec in vectors.items():
            NUMBER.shared(**{name: spec or x})
            why = f"one for each channel, axis {axis} of x with channels_first={self.channels_first}"
            need_shape(name, spec, [x.shape[axis]], why)

    def _along_channels(self, values: Term, x: Term) -> Term:
        return reshaped(cast(values, x.dtype), (*values.shape, *[1] * (x.ndim - 2) * self.channels_first))


@synonyms("bias_add")
@op("biasadd")
class BiasAdd(_PerChannel):
    """x + b along the last axis, or along axis 1 with channels_first, in the dtype of b."""

    channels_first: bool = False
    convention = Convention(bargs=["channels_first"])
    examples = (Example((2, 3, 4), (4,)), Example((2, 3, 4), (3,), channels_first=True))

    def infer(self, x: Spec, b: Spec) -> Outputs:
        NUMBER.shared(x=x)
        self._check_channels(x, b=b)
        return {"y": Spec(b.dtype, x.shape)}

    def define(self, x: Term, b: Term) -> Term:
        x = cast(x, common_dtype(b.dtype, x.dtype))
        return cast(x + self._along_channels(b, x), b.dtype)


@synonyms("BiasAddGrad")
@op("biasadd_bp")
class BiasAddBp(Backward):
    """The gradients of biasadd."""

    of = BiasAdd
    examples = (Example((2, 3, 4), (4,), (2, 3, 4)), Example((2, 3, 4), (3,), (2, 3, 4), channels_first=True))


@op("layer_norm")
class LayerNorm(_PerChannel):
    """(x - mean) / (std + 1e-12) * gain + bias, with the mean and the population std over the axes.

    A quotient that is NaN counts as 0. Whatever the axes are, gain and bias lie along axis 1, or along the last axis
    with channels_first=False.
    """

    axes: tuple[int, ...] = attrs.field(default=(-1,), validator=attrs.validators.min_len(1))
    channels_first: bool = True
    convention = Convention(iargs=required("*axes"), bargs=["channels_first"])
    examples = (Example((2, 5), (5,), (5,)), Example((2, 3, 4), (4,), axes=(1, 2), channels_first=False))

    def infer(self, x: Spec, gain: Spec, bias: Spec | None = None) -> Outputs:
        dtype = FLOAT.shared(x=x)
        self._check_channels(x, gain=gain, bias=bias)
        axis_set(self.axes, x.ndim)
        return {"y": Spec(dtype, x.shape)}

    def define(self, x: Term, gain: Term, bias: Term = None) -> Term:
        return self.normalized(x, gain, bias, 1e-12)

    def normalized(self, x: Term, gain: Term, bias: Term, epsilon: float) -> Term:
        axes, wide = axis_set(self.axes, x.ndim), cast(x, working_dtype(x.dtype))
        centred = wide - F.ReduceMean(wide, axes)
        centred = centred - F.ReduceMean(centred, axes)  # or the mean's rounding would scale equal values up to ±1
        variance = F.ReduceMean(centred * centred, axes)
        is_flat = variance == 0  # where the slope of the root is infinite
        quotient = centred / (F.Where(is_flat, 0, F.Sqrt(F.Where(is_flat, 1, variance))) + epsilon)
        y = _without_nan(quotient) * self._along_channels(gain, wide)
        return cast(y if bias is None else y + self._along_channels(bias, wide), x.dtype)


def _without_nan(x: Term) -> Term:
    return F.Where(F.IsNaN(x), 0, x)


@op("layer_norm_bp")
class LayerNormBp(Backward):
    """The gradients of layer_norm without its 1e-12. A NaN in dx becomes 0. Of three inputs, the last is gY."""

    of = LayerNorm
    convention = attrs.evolve(LayerNorm.convention, by_shapes=if_count(("x", "gain", "gY")))
    examples = (
        Example((2, 5), (5,), (5,), (2, 5)),
        Example((2, 3, 4), (4,), None, (2, 3, 4), axes=(1, 2), channels_first=False),
    )

    def differentiated(self, *inputs: Term) -> Term:
        return self.forward.normalized(*inputs, 0.0)

    def define(self, *inputs: Term) -> Any:
        dx, *others = super().define(*inputs)
        return _without_nan(dx), *others
