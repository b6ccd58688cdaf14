"""dynamicQuantizedLstmLayer: an LSTM on float32 data and 8-bit weights."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from attrs import field
from attrs.validators import ge

from nd._core import traits
from nd._core.declaration import Example, Signature, op
from nd.shapes import Size, Spec, Typed, Whole

from .cells import Lstm
from .layers import Layer
from .options import LstmActivations
from .recurrence import Sweep
from .views import View

Value = Typed("float32")


def _example(*D: int, dtype: str = "int8", **attributes: object) -> Example:
    weights = Spec(dtype, (*D, 3, 20)), Spec(dtype, (*D, 5, 20))
    scales = np.linspace(0.002, 0.006, 20, dtype=np.float32) * np.ones((*D, 1), np.float32)
    rest = Spec("float32", (*D, 20)), None, Spec("float32", (*D, 2, 5)), None, None
    coding = scales, Spec(dtype, (*D, 20))
    return Example(Spec("float32", (4, 2, 3)), *weights, *rest, *coding, *coding, weight_dtype=dtype, **attributes)


@op("dynamicQuantizedLstmLayer")
class DynamicQuantizedLstmLayer(traits.Extended, LstmActivations, Layer):
    """lstmLayer on 8-bit weights, for inference: the DynamicQuantizeLSTM that onnxruntime's quantiser writes.

        value of Wx = (weight − WxZero) * WxScale of its column, and likewise for Wr

    Each row that is multiplied by them is first quantised as DynamicQuantizeLinear would quantise it alone, and the
    integers' product is exact. The h that is carried on is not rounded. All else is as in lstmLayer.
    """

    weight_dtype: Literal["int8", "uint8"] = "int8"
    gate_clip: float = field(default=0.0, validator=ge(0))
    coupled_gates: bool = False

    examples = (_example(), _example(2, dtype="uint8", direction="concat"))

    @property
    def why_no_gradient(self) -> str:
        return "a quantised layer is for inference only"

    def extension(self) -> str:
        return "dynamically quantised layers"

    def signature(self, T: Size, B: Size, I: Size, H: Size) -> Signature:
        D, Weight = self.direction_axis, Typed(self.weight_dtype)
        inputs = dict(
            x=Value[self.layout.arrange(T, B, I)],
            Wx=Weight[*D, I, 4 * H],
            Wr=Weight[*D, H, 4 * H],
            b=Value[*D, 4 * H] | None,
            seqLen=Whole[B].within(0, T) | None,
            hI=Value[*D, B, H] | None,
            cI=Value[*D, B, H] | None,
            Wp=Value[*D, 3 * H] | None,
            WxScale=Value[*D, 4 * H],
            WxZero=Weight[*D, 4 * H],
            WrScale=Value[*D, 4 * H],
            WrZero=Weight[*D, 4 * H],
        )
        return inputs, dict(h=Value[self.sequence(T, B, H).shapes[0]], hL=Value[*D, B, H], cL=Value[*D, B, H])

    def allowed_error(self, output: Spec) -> float:
        """The extra error of quantising: a tie may round either way, and later steps inherit the difference."""
        return 0.02

    def sweeps(self, given: Mapping[str, View], made: Mapping[str, View]) -> list[Sweep]:
        return [
            Sweep(
                cell=Lstm(**self.activations(), gate_clip=self.gate_clip, coupled=self.coupled_gates),
                c0=own["cI"],
                Wx=own["Wx"].split(4),
                Wr=own["Wr"].split(4),
                Wx_coding=own["WxScale"].split(4) + own["WxZero"].split(4),
                Wr_coding=own["WrScale"].split(4) + own["WrZero"].split(4),
                b=own["b"].split(4),
                peepholes=own["Wp"].split(3),
                c_last=own["cL"],
                **common,
            )
            for own, common in self.each_direction(given, made)
        ]
