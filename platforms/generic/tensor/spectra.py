"""Kernels of the Fourier transforms, on NumPy's FFT, and of their windows."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nd.call import Call
from nd.constants import Array
from nd.kernels import Runner
from nd.ops.tensor.spectra import CosineWindow

from .preparing import computes, made


def _joined(parts: Array) -> Any:
    """The real or complex numbers whose parts lie along the last axis."""
    if parts.shape[-1] == 1:
        return parts[..., 0]
    return np.ascontiguousarray(parts).view(np.result_type(parts, np.complex64))[..., 0]


def _parts(numbers: Array) -> Array:
    return np.ascontiguousarray(numbers)[..., None].view(numbers.real.dtype)


@computes("DFT")
def _dft(op: Any, call: Call) -> Runner:
    axis = op.axis_of(call.inputs[0], call.inputs[2])
    transform: Any = [[np.fft.fft, np.fft.rfft], [np.fft.ifft, np.fft.irfft]][op.inverse][op.onesided]
    return lambda x, length, _: _parts(transform(_joined(x), None if length is None else length.item(), axis))


@computes("STFT")
def _stft(op: Any, call: Call) -> Runner:
    length, bins = op.length_of(call.inputs[0], *call.inputs[2:]), made(call).sizes[2]

    def run(signal: Array, step: Array, window: Array | None, _: Array | None) -> Array:
        samples = signal if signal.ndim == 2 else _joined(signal)
        frames = sliding_window_view(samples, length, axis=1)[:, :: step.item()]
        transform: Any = np.fft.rfft if op.onesided and samples.dtype.kind == "f" else np.fft.fft
        return _parts(transform(frames if window is None else frames * window)[..., :bins])

    return run


@computes(CosineWindow)
def _cosine_window(op: Any, call: Call) -> Runner:
    (size,) = made(call).sizes

    def run(_: Array) -> Any:
        angles = 2 * np.pi * np.arange(size) / (size if op.periodic else size - 1)
        return sum(weight * np.cos(harmonic * angles) for harmonic, weight in enumerate(op.coefficients))

    return run


@computes("MelWeightMatrix")
def _mel_weight_matrix(op: Any, call: Call) -> Runner:
    bins, filters = made(call).sizes

    def run(_: Array, length: Array, rate: Array, *edges: Array) -> Any:
        # The mel scale is a multiple of this logarithm. ONNX stops one step short of the upper edge.
        lowest, highest = (np.log1p(edge.item() / 700) for edge in edges)
        hertz = 700 * np.expm1(np.linspace(lowest, highest, filters + 2, endpoint=False))
        corners = (length.item() + 1) * hertz // rate.item()
        left, peak, right, at = corners[:-2], corners[1:-1], corners[2:], np.arange(bins)[:, None]
        slopes = np.where(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
        return np.where(at == peak, 1, np.maximum(slopes, 0))

    return run
