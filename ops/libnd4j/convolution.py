"""conv1d, in libnd4j's layouts and modes of padding."""

from typing import Any, Literal

import attrs

from nd._core.declaration import Example, Op, op
from nd.errors import ShapeError
from nd.ops.tensor.rules import FLOAT, NUMBER, Outputs, is_negative
from nd.ops.tensor.terms import F, Term
from nd.positional import Convention, required
from nd.shapes import Spec, provably_at_least, provably_differ, show_shape, solve, symbol
from nd.shapes.patterns import Number

from .backward import Backward, if_count
from .rules import cast, reshaped, transposed

_LARGEST = 2**31 - 1


def _from(least: int) -> Any:
    return attrs.field(default=least, validator=[attrs.validators.ge(least), attrs.validators.le(_LARGEST)])


@op("conv1d")
class Conv1d(Op):
    """y[t] = b + the sum over j of x[t * stride + j * dilation - left] @ w[j], with zeros outside x, in w's dtype.

    The layouts name the axes: batch, channel and width for x and y, and kernel, channel and output for w. A `kernel` of
    0 or less is taken from w. With span = (kernel - 1) * dilation + 1, y has n steps:

        explicit  n = (W + 2 * pad - span) // stride + 1    left = pad
        same      n = ceil(W / stride)                      left = ((n - 1) * stride + span - W) / 2, toward zero
        causal    n = ceil(W / stride)                      left = span - 1
    """

    kernel: int = 0
    stride: int = _from(1)
    pad: int = _from(0)
    dilation: int = _from(1)
    mode: Literal["explicit", "same", "causal"] = "explicit"
    layout: Literal["bcw", "bwc"] = "bcw"
    weight_layout: Literal["kco", "ock", "okc"] = "kco"

    convention = Convention(iargs=[*required("kernel", "stride", "pad", "dilation", "mode"), "layout", "weight_layout"])
    examples = (
        Example((2, 3, 9), (5, 3, 4), (4,), pad=1),
        Example((2, 9, 3), (4, 3, 2), stride=4, mode="same", layout="bwc", weight_layout="ock"),
    )

    def infer(self, x: Spec, w: Spec, b: Spec | None = None) -> Outputs:
        dtype = FLOAT.shared(w=w)
        axes: dict[str, Any] = {letter: symbol(letter.upper()) for letter in "bcwko"}
        axes["k"] = self.kernel if self.kernel > 0 else axes["k"]
        of_x, of_w = (Number[tuple(map(axes.__getitem__, layout))] for layout in (self.layout, self.weight_layout))
        solution = solve(dict(x=of_x, w=of_w), dict(x=x, w=w))
        sizes = {letter: solution.size(size) for letter, size in axes.items()}
        NUMBER.shared(b=b or w)
        if b is not None and provably_differ(b.size, sizes["o"]):
            raise ShapeError(
                f"b has shape {show_shape(b.shape)}, expected {sizes['o']} values: one for each output of w"
            )
        width, span = sizes["w"], (sizes["k"] - 1) * self.dilation + 1
        if is_negative(sizes["k"] - 1) or is_negative(_LARGEST - span):
            raise ShapeError(f"w has shape {show_shape(w.shape)}, expected a kernel that spans 1 to {_LARGEST} steps")
        count = (width + 2 * self.pad - span if self.mode == "explicit" else width - 1) // self.stride + 1
        if is_negative(count - 1):
            raise ShapeError(
                f"x has shape {show_shape(x.shape)}, whose width is too short for a kernel that spans {span}"
            )
        return {"y": Spec(dtype, [dict(b=sizes["b"], c=sizes["o"], w=count)[letter] for letter in self.layout])}

    def define(self, x: Term, w: Term, b: Term = None) -> Term:
        order = [self.layout.index(letter) for letter in "bcw"]  # which is its own inverse
        x = transposed(cast(x, w.dtype), order)
        w = transposed(w, [self.weight_layout.index(letter) for letter in "ock"])
        span = (w.shape[2] - 1) * self.dilation + 1
        if self.mode == "same" and not provably_at_least(span + 1, self.stride):
            # Windows that leave steps over start inside x, where Conv's would start at its edge.
            spare = F.Mod(F.Shape(x, start=2) - 1, self.stride) + 1 - span
            x = F.Slice(x, F.Div(F.Max(spare, 0), 2), F.Shape(x, start=2), [2])
        pads = (span - 1, 0) if self.mode == "causal" else (self.pad, self.pad)
        padding = {"auto_pad": "same_upper"} if self.mode == "same" else {"pads": pads}
        b = b if b is None else reshaped(cast(b, w.dtype), w.shape[:1])
        y = F.Conv(x, w, b, strides=(self.stride,), dilations=(self.dilation,), **padding)
        return transposed(y, order)


@op("conv1d_bp")
class Conv1dBp(Backward):
    """The gradients of conv1d. Of three inputs, the last is gY."""

    of = Conv1d
    convention = attrs.evolve(Conv1d.convention, by_shapes=if_count(("x", "w", "gY")))
    examples = (
        Example((2, 3, 9), (5, 3, 4), (4,), (2, 4, 9), pad=2),
        Example((2, 9, 3), (4, 3, 5), None, (2, 9, 4), mode="causal", layout="bwc", weight_layout="ock"),
    )
