"""Fourier transforms, their windows, and mel filters. A complex number is a last axis of size 2."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from nd._core.declaration import Example, Op, attributes, declare, op
from nd.errors import ArgumentError, DTypeError, ShapeError
from nd.shapes import Size, Spec, fresh, provably_differ, show_shape

from .labels import OnFirstInput
from .rules import FLOAT, INDEX, NUMBER, Outputs, axis_in, is_negative, need_rank, need_scalars, need_shape, unknown
from .streamed_windows import Framing


def _count(name: str, spec: Spec, least: int = 1) -> Size:
    """The value of a scalar that gives a size."""
    INDEX.shared(**{name: spec})
    need_scalars(**{name: spec})
    count: Size = spec.values[0] if spec.values else fresh()
    if is_negative(count - least):
        raise ArgumentError(f"{name} is {count}, expected {least} or more")
    return count


def _need_parts(name: str, spec: Spec, allowed: tuple[int, ...], why: str) -> None:
    if all(provably_differ(spec.shape[-1], parts) for parts in allowed):
        expected = " or ".join(map(str, allowed))
        raise ShapeError(f"{name} has shape {show_shape(spec.shape)}, expected {expected} on the last axis: {why}")


def _need_number_type(dtype: np.dtype[Any]) -> None:
    if not NUMBER.admits(dtype):
        raise DTypeError(f"output_datatype is {dtype}, expected {NUMBER.words}")


@op("DFT")
class DFT(OnFirstInput, Op):
    """The discrete Fourier transform along an axis, by default -2, of a signal cut or zero-padded to dft_length.

    The input's last axis is 1 if it is real. The inverse divides by the length. With onesided the spectrum is only
    the first dft_length // 2 + 1 bins and the signal is real, in either direction.
    """

    inverse: bool = False
    onesided: bool = False
    shape_giving = ("dft_length", "axis")
    examples = (
        Example((3, 7, 2)),
        Example((3, 7, 4, 1), np.array(10), np.array(1), onesided=True),
        Example((3, 5, 2), inverse=True, onesided=True),
    )

    def infer(self, input: Spec, dft_length: Spec | None = None, axis: Spec | None = None) -> Outputs:
        dtype, gives_real = FLOAT.shared(input=input), self.inverse and self.onesided
        need_rank("input", input, 2)
        if self.onesided:
            _need_parts("input", input, (1 + self.inverse,), "onesided has a real signal and a complex spectrum")
        _need_parts("input", input, (1, 2), "real or complex")
        given = _count("dft_length", dft_length) if dft_length else None
        if (along := self.axis_of(input, axis)) is None:
            return {"output": Spec(dtype, (*unknown(input.ndim - 1), 2 - gives_real))}
        shape = [*input.shape[:-1], 2 - gives_real]
        length = given if given is not None else 2 * (shape[along] - 1) if gives_real else shape[along]
        if is_negative(length - 1) or shape[along] == 0:
            raise ShapeError(f"input has shape {show_shape(input.shape)}, expected a longer signal on axis {along}")
        shape[along] = length // 2 + 1 if self.onesided and not self.inverse else length
        return {"output": Spec(dtype, shape)}

    def axis_of(self, input: Spec, axis: Spec | None) -> int | None:
        """The axis of the signal, if it is known."""
        given = -2 if axis is None else _count("axis", axis, -input.ndim)
        if not isinstance(given, int):
            return None
        if (along := axis_in(input.ndim, int(given), "input")) == input.ndim - 1:
            raise ArgumentError(f"axis is {given}, expected one before the last, which holds the parts of a number")
        return along

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        along = self.axis_of(inputs[0], inputs[2])
        return range(inputs[0].ndim) if along is None else [along, -1]


@op("STFT")
class STFT(Framing, Op):
    """The DFT of each frame of signal (batch, length, 1 or 2) times the window, as (batch, frames, bins, 2).

    A real signal may lack the last axis. Nothing is padded. frame_length is by default that of the window, or else of
    the signal. With onesided there are frame_length // 2 + 1 bins.
    """

    onesided: bool = True
    shape_giving = ("frame_step", "frame_length")
    examples = (
        Example((3, 19, 1), np.array(2), (6,)),
        Example((3, 19, 2), np.array(4), None, np.array(5), onesided=False),
    )

    def infer(
        self, signal: Spec, frame_step: Spec, window: Spec | None = None, frame_length: Spec | None = None
    ) -> Outputs:
        dtype, step = FLOAT.shared(signal=signal, window=window), _count("frame_step", frame_step)
        need_rank("signal", signal, 2, 3)
        if signal.ndim == 3:
            _need_parts("signal", signal, (1, 2), "real or complex")
        length = self.length_of(signal, window, frame_length)
        need_shape("window", window, (length,), "a weight for each sample of a frame")
        if is_negative(length - 1) or is_negative(signal.shape[1] - length):
            raise ShapeError(f"a frame has {length} samples, expected 1 to {signal.shape[1]}, the length of signal")
        frames = (signal.shape[1] - length) // step + 1
        return {"output": Spec(dtype, (signal.shape[0], frames, length // 2 + 1 if self.onesided else length, 2))}

    def length_of(self, signal: Spec, window: Spec | None, frame_length: Spec | None) -> Size:
        """The number of samples in a frame."""
        if frame_length is not None:
            return _count("frame_length", frame_length)
        return signal.shape[1] if window is None else window.size


@attributes
class CosineWindow(Op):
    """Sample n is the sum of `coefficients[k] * cos(2πkn / N)`, where N is size if periodic and otherwise size - 1."""

    output_datatype: np.dtype[Any] = np.dtype(np.float32)
    periodic: bool = True
    shape_giving = ("size",)
    examples = (Example(np.array(10)), Example(np.array(7), periodic=False))

    @property
    def coefficients(self) -> tuple[float, ...]:
        raise NotImplementedError

    def infer(self, size: Spec) -> Outputs:
        _need_number_type(self.output_datatype)
        return {"output": Spec(self.output_datatype, (_count("size", size, 0),))}


for _name, _formula, _coefficients in (
    ("HannWindow", "0.5 - 0.5 cos(t)", (0.5, -0.5)),
    ("BlackmanWindow", "0.42 - 0.5 cos(t) + 0.08 cos(2t)", (0.42, -0.5, 0.08)),
):
    _doc = f"{_formula}, at `size` even steps of t from 0 to 2π. The end is left out if periodic."
    declare(_name, CosineWindow, _doc, coefficients=_coefficients)


@op("HammingWindow")
class HammingWindow(CosineWindow):
    """alpha - beta cos(t), at `size` even steps of t from 0 to 2π. The end is left out if periodic."""

    alpha: float = 0.54
    beta: float = 0.46

    @property
    def coefficients(self) -> tuple[float, ...]:
        return self.alpha, -self.beta


@op("MelWeightMatrix")
class MelWeightMatrix(Op):
    """The matrix (dft_length // 2 + 1, num_mel_bins) of triangular filters that are evenly spaced on the mel scale."""

    output_datatype: np.dtype[Any] = np.dtype(np.float32)
    shape_giving = ("num_mel_bins", "dft_length")
    examples = (Example(np.array(5), np.array(32), np.array(8000), np.array(20.0), np.array(4000.0)),)

    def infer(
        self, num_mel_bins: Spec, dft_length: Spec, sample_rate: Spec, lower_edge_hertz: Spec, upper_edge_hertz: Spec
    ) -> Outputs:
        _need_number_type(self.output_datatype)
        INDEX.shared(sample_rate=sample_rate)
        FLOAT.shared(lower_edge_hertz=lower_edge_hertz, upper_edge_hertz=upper_edge_hertz)
        need_scalars(sample_rate=sample_rate, lower_edge_hertz=lower_edge_hertz, upper_edge_hertz=upper_edge_hertz)
        shape = _count("dft_length", dft_length) // 2 + 1, _count("num_mel_bins", num_mel_bins, 0)
        return {"output": Spec(self.output_datatype, shape)}

    def check_values(self, *inputs: Any) -> None:
        _, length, rate, low, high = (each.item() for each in inputs)
        if not (rate > 0 and 0 <= low <= high < math.inf and (length + 1) * high // rate <= length // 2 + 1):
            raise ArgumentError(
                f"the edges are {low} and {high} Hz and sample_rate is {rate}, "
                "expected edges in order from 0 to half of a positive rate"
            )
