"""Conv in one and two dimensions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array, is_constant
from nd.kernels import kernel

from .launching import Piece, declines_dtype
from .sliding import Axis, Sliding, sizes


def _declines(call: Call) -> str | None:
    (spec,) = call.outputs.values()
    return declines_dtype(call) or (f"it slides over one or two axes, not {spec.ndim - 2}" if spec.ndim > 4 else None)


@kernel("Conv", platform="numba", declines=_declines, prepared=True)
class Conv(Sliding):
    def __init__(self, call: Call) -> None:
        super().__init__(call)
        op: Any = call.op
        (images, *_), (filters, channels, *_), _ = sizes(call)
        at = op.geometry(*call.inputs)
        axes = list(map(Axis, at.output, at.kernel, at.strides, at.dilations, at.before))
        self._taps = [_taps_that_meet_data(axis, size) for axis, size in zip(axes, at.input, strict=True)]
        used = [
            axis._replace(taps=taps.stop - taps.start, pad=axis.pad - taps.start * axis.dilation)
            for axis, taps in zip(axes, self._taps, strict=True)
        ]
        self._groups, self._key = op.group, f"Conv {op.group} {self._taps}"
        self.configure(
            images, used[0] if len(used) == 2 else Axis(1), used[-1], op.group, channels, filters // op.group
        )

    def pieces(self, count: int, *inputs: Any) -> tuple[Array, Sequence[Piece]]:
        X, W, B = inputs
        x = X.transpose(0, 2, 3, 1) if X.ndim == 4 else X.transpose(0, 2, 1)[:, None]
        rows, pieces = self.slide(count, x, self.filters(W, self._key, lambda: self._matrices(W)), B)
        images, filters, *spatial = self.shape
        return rows.reshape(images, *spatial, filters).transpose((0, 3, 1, 2) if X.ndim == 4 else (0, 2, 1)), pieces

    def reads_in_place(self, *inputs: Any) -> bool:
        return all(each is None or is_constant(each) for each in inputs[1:])

    def _matrices(self, W: Array) -> Sequence[Array]:
        taps_first = np.moveaxis(W[:, :, *self._taps], 1, -1)
        return np.split(taps_first.reshape(len(W), np.prod(taps_first.shape[1:])).T, self._groups, axis=1)


def _taps_that_meet_data(axis: Axis, size: int) -> slice:
    """Leaves out those at either end that fall in the padding for every output, as on the short rows of a stream."""
    first = max(-((axis.stride * (axis.outputs - 1) - axis.pad) // axis.dilation), 0)
    last = min(-(-(size + axis.pad) // axis.dilation), axis.taps)
    return slice(first, last) if first < last else slice(0, 1)
