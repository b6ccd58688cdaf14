"""quantizedLstmLayer: an LSTM on uint8 data and int8 weights."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from attrs import field
from attrs.validators import ge, gt, le

from nd._core.declaration import Example, Signature, op
from nd.constants import Array
from nd.errors import ArgumentError
from nd.shapes import Size, Spec, Typed, Whole

from .axes import Direction
from .cells import Lstm
from .layers import Layer
from .precision import LARGEST_CODE, Coding, finite_range
from .recurrence import Sweep
from .views import View

Code, Weight, Value = Typed("uint8"), Typed("int8"), Typed("float32")


def _example(*D: int, **attributes: object) -> Example:
    weights = Spec("int8", (*D, 3, 20)), Spec("int8", (*D, 5, 20))
    scales = np.linspace(80, 160, 20, dtype=np.float32) * np.ones((*D, 1), np.float32)
    rest = Spec("float32", (*D, 20)), None, Spec("uint8", (*D, 2, 5)), Spec("float32", (*D, 2, 5))
    return Example(Spec("uint8", (4, 2, 3)), *weights, scales, *rest, data_scale=30.0, data_shift=32, **attributes)


@op("quantizedLstmLayer")
class QuantizedLstmLayer(Layer):
    """lstmLayer on uint8 data and int8 weights, for inference. `nd.quantization.quantize_lstm` makes its arguments.

        value of x, hI or h = (code − data_shift) / data_scale
        value of Wx or Wr   = weight / Wscale of its column

    Each step is lstmLayer's on those values, with its default activations, and its h is then rounded to the nearest
    code. b and the cell state stay float32. The outputs h and hL hold the codes or their values, by `output_dtype`.
    Layouts, directions and `seqLen` are lstmLayer's, and where that gives zeros this gives the code of zero.

    Nothing saturates silently. The codes must span [−1, 1], which h can reach. Every weight must fit a signed integer
    of `weight_bits`: −64..63 by default, because x86 without VNNI adds pairs of products in 16 bits. Direction `sum`
    needs float32 outputs.
    """

    data_scale: float = field(validator=gt(0))
    data_shift: int = field(validator=[ge(0), le(LARGEST_CODE)])
    weight_bits: int = field(default=7, validator=[ge(2), le(8)])
    output_dtype: Literal["float32", "uint8"] = "float32"

    examples = (_example(), _example(output_dtype="uint8"), _example(2, direction="sum"))

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.data_scale > (most := min(self.data_shift, LARGEST_CODE - self.data_shift)):
            expected = f"at most {most} with data_shift={self.data_shift}, so that the codes span [-1, 1] as h does"
            raise ArgumentError(f"data_scale is {self.data_scale}, expected {expected}")
        if self.direction is Direction.SUM and self.output_dtype == "uint8":
            raise ArgumentError(
                "output_dtype is 'uint8', expected 'float32' with direction='sum', which could saturate"
            )

    @property
    def why_no_gradient(self) -> str:
        return "a quantised layer is for inference only"

    def signature(self, T: Size, B: Size, I: Size, H: Size) -> Signature:
        D, Output = self.direction_axis, Typed(self.output_dtype)
        inputs = dict(
            x=Code[self.layout.arrange(T, B, I)],
            Wx=Weight[*D, I, 4 * H],
            Wr=Weight[*D, H, 4 * H],
            Wscale=Value[*D, 4 * H],
            b=Value[*D, 4 * H] | None,
            seqLen=Whole[B].within(0, T) | None,
            hI=Code[*D, B, H] | None,
            cI=Value[*D, B, H] | None,
        )
        return inputs, dict(h=Output[self.sequence(T, B, H).shapes[0]], hL=Output[*D, B, H], cL=Value[*D, B, H])

    def check_values(self, *inputs: Any) -> None:
        _, Wx, Wr, Wscale, *_ = inputs
        self._check_bits("Wx", Wx)
        self._check_bits("Wr", Wr)
        if (wrong := Wscale[~((Wscale > 0) & (Wscale < np.inf))]).size:
            raise ArgumentError(f"Wscale holds {wrong[0]}, expected finite numbers above 0")

    def _check_bits(self, name: str, weights: Array) -> None:
        limit = 2 ** (self.weight_bits - 1)
        for extreme in finite_range(weights):
            if not -limit <= extreme < limit:
                expected = f"{-limit} to {limit - 1} with weight_bits={self.weight_bits}"
                raise ArgumentError(f"{name} holds {extreme:g}, expected {expected}")

    def allowed_error(self, output: Spec) -> float:
        """The extra error of quantising: a tie may round either way, and later steps inherit the difference."""
        return 2 if output.dtype == np.uint8 else 2 / self.data_scale

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        return [
            Sweep(
                cell=Lstm(),
                coding=Coding(self.data_scale, self.data_shift, self.output_dtype == "uint8"),
                c0=own["cI"],
                Wx=own["Wx"].split(4),
                Wr=own["Wr"].split(4),
                weight_scales=own["Wscale"].split(4),
                b=own["b"].split(4),
                c_last=own["cL"],
                **common,
            )
            for own, common in self.each_direction(given, made)
        ]
