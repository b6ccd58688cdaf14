"""Softmax and the normalisation layers."""

from typing import Literal

import attrs

from nd._core import traits
from nd._core.declaration import Example, Op, attributes, declare, op
from nd.errors import ShapeError
from nd.shapes import Spec

from .gradients import normalization
from .labels import AlongAxis, FromAxis, OnFirstInput, PerChannel
from .rules import FLOAT, Outputs, axis_in, need_broadcast_to, need_rank, need_shape
from .terms import F, Term, Terms, total


@attributes
class _Softmax(traits.Differentiable, AlongAxis, Op):
    axis: int = -1
    examples = (Example((2, 3, 4)), Example((2, 3, 4), axis=1))

    def infer(self, input: Spec) -> Outputs:
        axis_in(input.ndim, self.axis, "input")
        return {"output": Spec(FLOAT.shared(input=input), input.shape)}

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        if self.name == "LogSoftmax":
            return (g - F.Exp(y) * total(g, [self.axis]),)
        return (y * (g - total(g * y, [self.axis])),)


declare("Softmax", _Softmax, "exp(input), divided by its sum along an axis.")
declare("LogSoftmax", _Softmax, "The logarithm of Softmax, computed without its underflow.")


def _need_one_per_channel(of: str, x: Spec, **inputs: Spec) -> None:
    for name, spec in inputs.items():
        FLOAT.shared(**{name: spec})
        need_shape(name, spec, x.shape[1:2], f"one for each channel, axis 1 of {of}")


@op("LayerNormalization")
class LayerNormalization(traits.Differentiable, FromAxis, Op):
    """(X - mean) / sqrt(variance + epsilon) * Scale + B, with statistics over the axes from `axis` on.

    Mean and InvStdDev are float32, which is ONNX's stash_type 1.
    """

    axis: int = -1
    epsilon: float = 1e-5
    stash_type: Literal[1] = 1
    opt_in = ("Mean", "InvStdDev")
    examples = (Example((2, 3, 4), (4,), (4,)), Example((2, 3, 4), (3, 4), axis=1))

    def infer(self, X: Spec, Scale: Spec, B: Spec | None = None) -> Outputs:
        dtype, axis = FLOAT.shared(X=X, Scale=Scale, B=B), axis_in(X.ndim, self.axis, "X")
        need_broadcast_to("Scale", Scale, X.shape, "X")
        need_broadcast_to("B", B, X.shape, "X")
        statistic = Spec("float32", (*X.shape[:axis], *[1] * (X.ndim - axis)))
        return {"Y": Spec(dtype, X.shape), "Mean": statistic, "InvStdDev": statistic}

    gradient = normalization.layer


@op("RMSNormalization")
class RMSNormalization(traits.Differentiable, FromAxis, Op):
    """X / sqrt(mean(X²) + epsilon) * scale, with the mean over the axes from `axis` on. Y has the dtype of scale."""

    axis: int = -1
    epsilon: float = 1e-5
    stash_type: Literal[1] = 1
    examples = (Example((2, 3, 4), (4,)), Example((2, 3, 4), (3, 4), axis=1))

    def infer(self, X: Spec, scale: Spec) -> Outputs:
        FLOAT.shared(X=X)
        axis_in(X.ndim, self.axis, "X")
        need_broadcast_to("scale", scale, X.shape, "X")
        return {"Y": Spec(FLOAT.shared(scale=scale), X.shape)}

    gradient = normalization.rms


@op("LpNormalization")
class LpNormalization(traits.Differentiable, AlongAxis, Op):
    """The input divided by its 1-norm or 2-norm along an axis. Where that is 0, so is the output."""

    axis: int = -1
    p: Literal[1, 2] = 2
    examples = (Example((2, 3, 4)), Example((2, 3, 4), axis=1, p=1))

    def infer(self, input: Spec) -> Outputs:
        axis_in(input.ndim, self.axis, "input")
        return {"output": Spec(FLOAT.shared(input=input), input.shape)}

    gradient = normalization.lp


@op("GroupNormalization")
class GroupNormalization(traits.Differentiable, OnFirstInput, Op):
    """(X - mean) / sqrt(variance + epsilon) * scale + bias, with statistics for each group of channels of each row."""

    num_groups: int = attrs.field(validator=attrs.validators.ge(1))
    epsilon: float = 1e-5
    stash_type: Literal[1] = 1
    examples = (Example((2, 6, 4), (6,), (6,), num_groups=3),)

    def infer(self, X: Spec, scale: Spec, bias: Spec) -> Outputs:
        need_rank("X", X, 2)
        _need_one_per_channel("X", X, scale=scale, bias=bias)
        if isinstance(channels := X.shape[1], int) and channels % self.num_groups:
            raise ShapeError(f"X has {channels} channels on axis 1, expected a multiple of {self.num_groups} groups")
        return {"Y": Spec(FLOAT.shared(X=X, scale=scale, bias=bias), X.shape)}

    gradient = normalization.group


@op("InstanceNormalization")
class InstanceNormalization(traits.Differentiable, OnFirstInput, Op):
    """(input - mean) / sqrt(variance + epsilon) * scale + B, with statistics for each channel of each row."""

    epsilon: float = 1e-5
    examples = (Example((2, 3, 4), (3,), (3,)),)

    def infer(self, input: Spec, scale: Spec, B: Spec) -> Outputs:
        need_rank("input", input, 3)
        _need_one_per_channel("input", input, scale=scale, B=B)
        return {"output": Spec(FLOAT.shared(input=input, scale=scale, B=B), input.shape)}

    gradient = normalization.instance


@op("BatchNormalization")
class BatchNormalization(traits.Differentiable, PerChannel, Op):
    """(X - input_mean) / sqrt(input_var + epsilon) * scale + B, for each channel.

    training_mode uses the statistics of X instead, and can give the running ones, moved toward them by 1 - momentum.
    """

    epsilon: float = 1e-5
    momentum: float = 0.9
    training_mode: bool = False
    opt_in = ("running_mean", "running_var")
    examples = (Example((2, 3, 4), (3,), (3,), (3,), [0.5, 1.0, 2.0]),)

    def infer(self, X: Spec, scale: Spec, B: Spec, input_mean: Spec, input_var: Spec) -> Outputs:
        need_rank("X", X, 2)
        _need_one_per_channel("X", X, scale=scale, B=B, input_mean=input_mean, input_var=input_var)
        outputs = {"Y": Spec(FLOAT.shared(X=X), X.shape)}
        if self.training_mode:
            outputs["running_mean"] = Spec(input_mean.dtype, input_mean.shape)
            outputs["running_var"] = Spec(input_var.dtype, input_var.shape)
        return outputs

    gradient = normalization.batch
