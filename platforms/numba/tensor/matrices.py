"""MatMul and Gemm: rows times one matrix, plus a bias."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array, is_constant
from nd.kernels import kernel

from .launching import WorkItem, declines_dtype
from .sliding import Axis, Sliding, sizes


def _declines(call: Call) -> str | None:
    _, B, C = (*call.inputs, None)[:3]
    alpha, beta = getattr(call.op, "alpha", 1), getattr(call.op, "beta", 1)
    if B and B.ndim > 2:
        return "B is a batch of matrices, and it packs only one"
    if alpha != 1 or (C and beta != 1):
        return f"it takes alpha = beta = 1, not {alpha} and {beta}"
    if C and any(size != 1 for size in C.shape[:-1]):
        return "C has rows, and it adds only a bias"
    return declines_dtype(call)


@kernel("MatMul", platform="numba", declines=_declines, prepared=True)
@kernel("Gemm", platform="numba", declines=_declines, prepared=True)
class Linear(Sliding):
    def __init__(self, call: Call) -> None:
        super().__init__(call)
        A, B, *_ = sizes(call)
        self._trans_a, self._trans_b = (
            getattr(call.op, "trans_a", False) and len(A) > 1,
            getattr(call.op, "trans_b", False),
        )
        *outer, height, width, depth = [1, 1, *map(int, A)]
        if self._trans_a:
            width, depth = depth, width
        self._images = (math.prod(outer), height, width, depth)
        self._width = math.prod(B[:1] if self._trans_b else B[1:])
        self.configure(self._images[0], Axis(height), Axis(width), 1, depth, self._width)

    def work_items(self, count: int, *inputs: Any) -> tuple[Array, Sequence[WorkItem]]:
        (A, B), C = inputs[:2], inputs[2] if len(inputs) > 2 else None
        key = "transposed" if self._trans_b else "matrix"
        filters = self.filters(B, key, lambda: [B.T if self._trans_b else B if B.ndim == 2 else B[:, None]])
        bias = C if C is None or C.shape == (self._width,) else np.broadcast_to(C.reshape(-1), self._width)
        rows, work_items = self.slide(count, (A.mT if self._trans_a else A).reshape(self._images), filters, bias)
        return rows.reshape(self.shape), work_items

    def reads_in_place(self, *inputs: Any) -> bool:
        return inputs[0].ndim <= 4 and all(each is None or is_constant(each) for each in inputs[1:])
