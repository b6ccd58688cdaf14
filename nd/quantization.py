"""Turning a float LSTM into the arguments of quantizedLstmLayer."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from ._core.own_ops import execute
from .constants import Array
from .errors import ArgumentError, DTypeError, blaming
from .ndarray import NDArray, as_array, constant
from .ops.recurrent.precision import LARGEST_CODE, Coding
from .ops.recurrent.quantized import QuantizedLstmLayer
from .shapes import is_float

__all__ = ["QuantizedLstm", "quantize_lstm"]

_FINEST = Coding(scale=127.0, shift=128)  # of the codings that span h's [-1, 1]
_LEAST_RANGE = 1e-30  # of x, so that its scale fits float32
_TRADES = 2 ** np.arange(-6, 3, 0.5)


@attrs.frozen(eq=False)
class QuantizedLstm:
    """A quantised layer. Call it on float data, or give its parts to `quantizedLstmLayer` yourself."""

    weights: Mapping[str, NDArray]
    """The constants Wx, Wr, Wscale and b."""
    attributes: Mapping[str, Any]
    x_scale: float
    x_shift: int
    """x has its own codes, rint(x * x_scale + x_shift). The weights make up for how they differ from the op's."""

    def encode(self, x: ArrayLike, *, clip: bool = False) -> Array:
        """The op's input for float data. A value beyond the range of the samples is an error, unless `clip`."""
        with blaming("QuantizedLstm"):
            return _encode("x", x, Coding(self.x_scale, self.x_shift), clip)

    def __call__(self, x: ArrayLike, *, hI: ArrayLike | None = None, clip: bool = False, **keywords: Any) -> Any:
        """Run on float `x`. `hI` holds floats or codes, as an earlier hL does. `keywords` go to the op."""
        with blaming("QuantizedLstm"):
            if hI is not None and as_array(hI, "hI").dtype != np.uint8:
                hI = _encode("hI", hI, Coding(self.attributes["data_scale"], self.attributes["data_shift"]), clip)
        arguments = {**self.weights, **self.attributes, **keywords}
        return execute(QuantizedLstmLayer.name, [self.encode(x, clip=clip)], hI=hI, **arguments)


def quantize_lstm(
    samples: ArrayLike,
    Wx: ArrayLike,
    Wr: ArrayLike,
    b: ArrayLike | None = None,
    *,
    layout: str = "tns",
    direction: str = "forward",
    weight_bits: int = 7,
) -> QuantizedLstm:
    """Quantise the lstmLayer with these weights. `samples` is an x for it that covers the range of real data.

    Wx and Wr share the scale of each column, so finer codes for the data leave coarser weights for one of the two.
    Several such trades are run on the samples, and the one whose h is closest to the float layer's is kept.
    """
    with blaming("quantize_lstm"):
        given = dict(samples=samples, Wx=Wx, Wr=Wr) | ({} if b is None else dict(b=b))
        x, *floats = (_finite(name, value) for name, value in given.items())
        attributes: dict[str, Any] = dict(layout=layout, direction=direction)
        expected = execute("lstmLayer", [x, *floats], **attributes).h
        attributes |= dict(weight_bits=weight_bits, data_shift=_FINEST.shift)
        QuantizedLstmLayer._build(attributes | dict(data_scale=_FINEST.scale))
        if not (expected.size and x.any()):
            raise ArgumentError("samples is empty or all zeros, expected data that covers the range of x")

    low, high = float(x.min(initial=0)), float(x.max(initial=0))
    finest_x = (LARGEST_CODE - 1) / max(high - low, _LEAST_RANGE)  # a code is spare for the rounding of the shift

    def candidate(trade: float) -> QuantizedLstm:
        x_scale, data_scale = finest_x / max(trade, 1), _FINEST.scale * min(trade, 1)
        spare = LARGEST_CODE - (high - low) * x_scale
        x_coding = Coding(x_scale, round(spare / 2 - low * x_scale))
        weights = _quantize_weights(x_coding, Coding(data_scale, _FINEST.shift), weight_bits, *floats)
        return QuantizedLstm(weights, attributes | dict(data_scale=data_scale), x_coding.scale, x_coding.shift)

    return min(map(candidate, _TRADES.tolist()), key=lambda layer: np.square(layer(x).h - expected).mean())


def _quantize_weights(
    x_coding: Coding, coding: Coding, bits: int, Wx: Array, Wr: Array, b: Array | float = 0.0
) -> dict[str, NDArray]:
    Wx = Wx * (coding.scale / x_coding.scale)  # the op reads x's codes as if they were in `coding`
    peaks = np.maximum(np.abs(Wx).max(axis=-2), np.abs(Wr).max(axis=-2))
    scales = (2 ** (bits - 1) - 1) / np.maximum(peaks, 1e-12)
    Wx, Wr = (np.rint(W * scales[..., None, :]).astype(np.int8) for W in (Wx, Wr))
    b = b + (coding.shift - x_coding.shift) / coding.scale * Wx.sum(axis=-2) / scales
    return dict(Wx=constant(Wx), Wr=constant(Wr), Wscale=constant(scales), b=constant(np.asarray(b, np.float32)))


@np.errstate(over="ignore")
def _finite(name: str, value: ArrayLike) -> Array:
    given = as_array(value, name)
    if not is_float(given.dtype):
        raise DTypeError(f"{name} is {given.dtype}, expected a float dtype")
    array = given.astype(np.float32, copy=False)
    if (wrong := given[~np.isfinite(array)]).size:
        raise ArgumentError(f"{name} holds {wrong[0]}, expected finite numbers in the range of float32")
    return array


def _encode(name: str, value: ArrayLike, coding: Coding, clip: bool) -> Array:
    array = _finite(name, value)
    low, high = ((code - coding.shift) / coding.scale for code in (-0.5, LARGEST_CODE + 0.5))
    if not clip and (beyond := array[(array < low) | (array > high)]).size:
        advice = "quantise with samples that cover it, or pass clip=True"
        raise ArgumentError(f"{name} holds {beyond[0]:g}, expected {low:.4g} to {high:.4g}; {advice}")
    return coding.encode(array)
