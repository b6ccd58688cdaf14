"""The gradients of convolutions and pools."""

from typing import Any

from nd._core.declaration import Op, attributes
from nd._core.own_ops import execute
from nd.errors import ShapeError
from nd.shapes import Spec, show_shape

from ..geometry import Geometry, Windowed
from ..rules import FLOAT, Outputs, is_negative, need_shape
from ..terms import F, Term, Terms, filled, fixed


@attributes
class FilterGradient(Windowed):
    """The gradient of the filters of a Conv of X, from that of its output. G may stop short of the last windows."""

    name = "FilterGradient"
    group: int
    kernel_shape: tuple[int, ...]

    def infer(self, X: Spec, G: Spec) -> Outputs:
        windows = self.geometry(X, G).output
        need_shape("G", G, (X.shape[0], *G.shape[1 : X.ndim]), "the batch and the rank are those of X")
        if any(is_negative(most - size) for most, size in zip(windows, G.shape[2:], strict=True)):
            raise ShapeError(f"G has shape {show_shape(G.shape)}, expected at most {show_shape(windows)} windows")
        return {"W": Spec(FLOAT.shared(X=X, G=G), (G.shape[1], X.shape[1] // self.group, *self.kernel_shape))}

    def geometry(self, X: Spec, G: Spec) -> Geometry:
        return self._sliding(X.shape[2:], self.kernel_shape)


@attributes
class PoolGradient(Op):
    """The gradient of a pool's input X, from G, that of its output. The first maximum of a window gets all."""

    name = "PoolGradient"
    pool: Any

    def infer(self, X: Spec, G: Spec) -> Outputs:
        need_shape("G", G, X.shape[:2] + self.pool.geometry(X).output, "that of the pool's output")
        return {"dX": Spec(FLOAT.shared(X=X, G=G), X.shape)}


def max_pool(op: Any, g: Terms, y: Terms, x: Term) -> Terms:
    return (execute(PoolGradient, [x, g[0]], pool=op)[0],)


def average_pool(op: Any, g: Term, y: Term, x: Term) -> Terms:
    return (execute(PoolGradient, [filled(x), g], pool=op)[0],)  # so that x need not be kept


def _of_bias(g: Term) -> Term:
    return F.ReduceSum(g, [0, *range(2, g.ndim)], keepdims=False)


def _cut(dx: Term, starts: Any, x: Term) -> Term:
    """The part of dx from these places on that has the spatial sizes of x."""
    if dx.shape[2:] == x.shape[2:] and all(isinstance(start, int) and start == 0 for start in starts):
        return dx
    ends = [
        size + start if isinstance(start, int) else F.Add(start, size)
        for start, size in zip(starts, x.shape[2:], strict=True)
    ]
    return F.Slice(dx, starts, ends, [*range(2, x.ndim)])


def _undoing(at: Geometry, axis: int) -> tuple[Any, int, int, int]:
    """Along one axis: where x starts in the transposed convolution, that one's two pads, and its output_padding."""
    before, after, stride = at.before[axis], at.after[axis], at.strides[axis]
    if not isinstance(before, int) or not isinstance(after, int):  # they follow the size, and so are cut afterwards
        return F.Max(before, 0), 0, 0, stride - 1
    span = (at.kernel[axis] - 1) * at.dilations[axis] + 1
    unread = at.input[axis] + before + after - (at.output[axis] - 1) * stride - span
    return 0, before, after, unread if isinstance(unread, int) else stride - 1


def convolution(op: Any, g: Term, y: Term, x: Term, W: Term, B: Term = None) -> Terms:
    kernel, at = fixed(*W.shape[2:]), op.geometry(x.spec, W.spec)
    common = dict(group=op.group, strides=at.strides, dilations=at.dilations)
    starts, before, after, extra = zip(*[_undoing(at, axis) for axis in range(len(kernel))], strict=True)
    dx = F.ConvTranspose(g, W, pads=(*before, *after), output_padding=extra, **common)
    dW = execute(FilterGradient, [x, g], kernel_shape=kernel, pads=op.pads, auto_pad=op.auto_pad, **common)[0]
    return _cut(dx, [*starts], x), dW, _of_bias(g)


def transposed_convolution(op: Any, g: Term, y: Term, x: Term, W: Term, B: Term = None) -> Terms:
    kernel, at = fixed(*W.shape[2:]), op.geometry(x.spec, W.spec)
    pads = (*fixed(*at.before), *(max(each, 0) for each in fixed(*at.after)))
    common = dict(group=op.group, strides=at.strides, dilations=at.dilations, pads=pads)
    dW = execute(FilterGradient, [g, x], kernel_shape=kernel, **common)[0]
    return _cut(F.Conv(g, W, **common), [0] * len(kernel), x), dW, _of_bias(g)
