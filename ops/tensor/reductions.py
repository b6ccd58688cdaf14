"""Ops that reduce axes, or run along one."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from nd._core import traits
from nd._core.declaration import Example, Op, attributes, declare, op
from nd._core.executor.buffers import Buffer
from nd.call import Call
from nd.errors import ShapeError
from nd.shapes import Spec, show_shape

from .gradients.reductions import RULES
from .labels import AlongAxis, Reducing
from .rules import (
    ANY,
    FLOAT,
    INDEX,
    NUMBER,
    DTypes,
    Outputs,
    axes_in,
    axis_in,
    length,
    need_rank,
    need_scalars,
    numbers,
    replaced,
    unknown,
)
from .streamed_steps import Accumulating, Totalling
from .terms import F, Term, Terms, listed
from .values import carried


@attributes
class Reduction(traits.Differentiable, Totalling, traits.Viewing, Op):
    keepdims: bool = True
    noop_with_empty_axes: bool = False
    takes: ClassVar[DTypes] = NUMBER
    on_sizes: ClassVar[np.ufunc | None] = None
    keeps_a_lone_element: ClassVar[bool] = False
    """Whether the result over just one element is that element."""
    always_views = False
    shape_giving = ("axes",)
    examples = (Example((2, 3, 4), [0, -1]), Example((2, 3)))

    def infer(self, data: Spec, axes: Spec | None = None) -> Outputs:
        dtype, reduced = self.takes.shared(data=data), self.reduced_axes(data, axes)
        if reduced is None:
            assert axes is not None
            rank = data.ndim - (0 if self.keepdims else length("axes", axes))
            if rank < 0:
                raise ShapeError(f"axes has {axes.size} entries, expected at most {data.ndim}, the rank of data")
            return {"reduced": Spec(dtype, unknown(rank))}
        sizes = enumerate(data.shape)
        shape = [1 if axis in reduced else size for axis, size in sizes if self.keepdims or axis not in reduced]
        if (on_sizes := self.on_sizes) is None:
            return {"reduced": Spec(dtype, shape)}
        return {"reduced": carried(dtype, shape, lambda values: on_sizes.reduce(values, reduced), data)}

    def view(self, call: Call, data: Buffer) -> Sequence[Buffer] | None:
        inputs: Any = call.inputs
        if not self.keeps_a_lone_element or any(data.shape[axis] != 1 for axis in self.reduced_axes(*inputs) or ()):
            return None
        (output,) = call.outputs.values()
        return None if (reshaped := data.reshape(output.shape)) is None else [reshaped]

    def reduced_axes(self, data: Spec, axes: Spec | None) -> tuple[int, ...] | None:
        """None where the values of `axes` are unknown."""
        listed = () if axes is None else numbers("axes", axes)
        if listed is None:
            return None
        return axes_in(data.ndim, listed, "data") if listed or self.noop_with_empty_axes else tuple(range(data.ndim))

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        reduced = self.reduced_axes(*inputs)
        return range(inputs[0].ndim) if reduced is None else reduced

    def gradient(self, g: Term, y: Term, x: Term, axes: Term = None) -> Terms:
        given = None if axes is None else Spec(axes.dtype, axes.shape, listed(axes))
        reduced = list(self.reduced_axes(x.spec, given) or ())
        if reduced and not self.keepdims:
            g, y = F.Unsqueeze(g, reduced), F.Unsqueeze(y, reduced)
        return RULES[self.name.removeprefix("Reduce")](g, y, x, reduced), None


for _name, _what, _takes, _on_sizes in (
    ("Sum", "sum", NUMBER, np.add),
    ("Prod", "product", NUMBER, np.multiply),
    ("Mean", "mean", NUMBER, None),
    ("Max", "maximum", ANY, None),
    ("Min", "minimum", ANY, None),
    ("L1", "sum of absolute values", NUMBER, None),
    ("L2", "Euclidean norm", NUMBER, None),
    ("SumSquare", "sum of squares", NUMBER, None),
    ("LogSum", "logarithm of the sum", FLOAT, None),
    ("LogSumExp", "logarithm of the sum of exponentials", FLOAT, None),
):
    _doc = f"The {_what} over the axes. No axes means all of them, or none with noop_with_empty_axes."
    _keeps = _name in ("Sum", "Prod", "Mean", "Max", "Min")
    declare(f"Reduce{_name}", Reduction, _doc, takes=_takes, on_sizes=_on_sizes, keeps_a_lone_element=_keeps)


@attributes
class ArgExtreme(Reducing, AlongAxis, Op):
    axis: int = 0
    keepdims: bool = True
    select_last_index: bool = False
    examples = (Example((2, 3, 4), axis=1),)

    def infer(self, data: Spec) -> Outputs:
        NUMBER.shared(data=data)
        axis = axis_in(data.ndim, self.axis, "data")
        if data.shape[axis] == 0:
            raise ShapeError(f"data has shape {show_shape(data.shape)}, expected at least one element on axis {axis}")
        return {"reduced": Spec("int64", replaced(data.shape, axis, *[1] * self.keepdims))}


declare("ArgMax", ArgExtreme, "The index of the first maximum along an axis, or of the last.")
declare("ArgMin", ArgExtreme, "The index of the first minimum along an axis, or of the last.")


class GlobalPool(traits.Differentiable, traits.Separable, Op):
    examples = (Example((2, 3, 4, 5)),)

    def infer(self, X: Spec) -> Outputs:
        need_rank("X", X, 3)
        return {"Y": Spec(FLOAT.shared(X=X), (*X.shape[:2], *[1] * (X.ndim - 2)))}

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        return range(2, inputs[0].ndim)

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        return (RULES["Max" if self.name == "GlobalMaxPool" else "Mean"](g, y, x, range(2, x.ndim)),)


declare("GlobalAveragePool", GlobalPool, "The mean over all axes after the batch and the channels.")
declare("GlobalMaxPool", GlobalPool, "The maximum over all axes after the batch and the channels.")


@op("CumSum")
class CumSum(traits.Differentiable, Accumulating, Op):
    """The running sum along an axis. An exclusive one leaves out the element itself."""

    exclusive: bool = False
    reverse: bool = False
    shape_giving = ("axis",)
    examples = (Example((2, 3), np.array(1)),)

    def infer(self, x: Spec, axis: Spec) -> Outputs:
        INDEX.shared(axis=axis)
        need_scalars(axis=axis)
        if axis.values and isinstance(axis.values[0], int):
            axis_in(x.ndim, axis.values[0], "x")
        return {"y": Spec(NUMBER.shared(x=x), x.shape)}

    def gradient(self, g: Term, y: Term, x: Term, axis: Term) -> Terms:
        return F.CumSum(g, axis, exclusive=self.exclusive, reverse=not self.reverse), None
