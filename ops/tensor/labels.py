"""Which axes the tensor ops treat place by place, so that a stream can follow time and rows through them."""

from collections.abc import Iterable
from typing import Any, cast

from nd._core.traits import AxisLabels, Separable
from nd.call import Call


def _ranks(call: Call) -> list[int]:
    return [spec.ndim if spec else 0 for spec in call.inputs]


def _labelled(call: Call, inputs: list[Any], output: Iterable[Any]) -> AxisLabels:
    """For ops whose outputs are alike, and whose further inputs have no labels."""
    return AxisLabels([*inputs, *[()] * (len(call.inputs) - len(inputs))], [tuple(output)] * len(call.outputs))


class AlongAxis(Separable):
    """The op works along its `axis`."""

    axis: int

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        return [self.axis]


class FromAxis(Separable):
    """The op works on the axes from its `axis` on."""

    axis: int

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        return range(self.axis % inputs[0].ndim, inputs[0].ndim)


class OnFirstInput(Separable):
    """The other inputs are parameters, which do not broadcast. By default the op works on each row whole."""

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        return range(1, inputs[0].ndim)

    def axis_labels(self, call: Call) -> AxisLabels:
        inputs, outputs = super().axis_labels(call)
        return AxisLabels([inputs[0], *[()] * (len(inputs) - 1)], outputs)


class PerChannel(OnFirstInput):
    """BatchNormalization, which takes its statistics from the whole array only in training."""

    training_mode: bool

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        return range(inputs[0].ndim) if self.training_mode else [1]


class Reducing(Separable):
    """The op removes its `mixed_axes`, or with `keepdims` leaves them at size 1."""

    keepdims: bool

    def axis_labels(self, call: Call) -> AxisLabels:
        data = super().axis_labels(call).inputs[0]
        return _labelled(call, [data], [label for label in data if label is not None or self.keepdims])


class Inserting(Separable):
    """The output has the axes of the first input, and more of size 1 or the other way round."""

    def axis_labels(self, call: Call) -> AxisLabels:
        data, axes = call.inputs
        (output,) = call.outputs.values()
        assert data is not None
        longer = max(data, output, key=lambda spec: spec.ndim)
        ones = [axis for axis, size in enumerate(longer.shape) if size == 1]
        extra = [axis % longer.ndim for axis in axes.values or ()] if axes else ones
        every, fewer = range(longer.ndim), [axis for axis in range(longer.ndim) if axis not in extra]
        return _labelled(call, [every if longer is data else fewer], fewer if longer is data else every)


class Gathering(Separable):
    """The axes of the second input take the place of one of the first: `axis`, or else its first."""

    def axis_labels(self, call: Call) -> AxisLabels:
        rank, indices = _ranks(call)
        axis, picked = getattr(self, "axis", 0) % rank, range(rank, rank + indices)
        return _labelled(call, [range(rank), picked], [*range(axis), *picked, *range(axis + 1, rank)])


class Addressing(Separable):
    """The last axis of the second input holds places on the first axes of the data, as in GatherND and ScatterND."""

    def axis_labels(self, call: Call) -> AxisLabels:
        data, indices, *updates = call.inputs
        assert data and indices
        batches = getattr(self, "batch_dims", 0)
        rest = range(batches + cast(int, indices.shape[-1]), data.ndim)
        whole, slices = [*[None] * rest.start, *rest], [*[None] * (indices.ndim - 1), *rest]
        return _labelled(call, [whole, (), *[slices] * len(updates)], whole if updates else slices)


class Multiplying(Separable):
    """The op multiplies its first two inputs as MatMul does."""

    def axis_labels(self, call: Call) -> AxisLabels:
        a, b = _ranks(call)[:2]
        rows, columns = ["row"] * (a > 1), ["column"] * (b > 1)
        inputs = [[*range(2 - a, 0), *rows, None], [*range(2 - b, 0), None, *columns]]
        return _labelled(call, inputs, [*range(2 - max(a, b), 0), *rows, *columns])


class MultiplyingAndAdding(Separable):
    """The op computes as Gemm does."""

    trans_a: bool
    trans_b: bool

    def axis_labels(self, call: Call) -> AxisLabels:
        rank, _, added = _ranks(call)
        rows: list[int | None] = list(range(-rank, -1))
        rows.insert(max(rank - 1 - self.trans_a, 0), None)
        return _labelled(call, [rows, (-1, None) if self.trans_b else (None, -1), range(-added, 0)], range(-rank, 0))
