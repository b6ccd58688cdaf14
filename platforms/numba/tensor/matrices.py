"""MatMul and Gemm: rows times one matrix, plus a bias."""

import math
from typing import Any

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call

from ..machine import lowers
from .launching import declines_dtype, output_of
from .sliding import Axis, Sliding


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


@lowers("MatMul", _declines)
@lowers("Gemm", _declines)
def _lower(table: Table, call: Call, A: Buffer, B: Buffer, C: Buffer | None = None) -> list[Buffer]:
    trans_b = getattr(call.op, "trans_b", False)
    if getattr(call.op, "trans_a", False) and A.ndim > 1:
        A = A.transpose([*range(A.ndim - 2), A.ndim - 1, A.ndim - 2])
    *outer, height, width, depth = [1, 1, *A.shape]
    x = table.reshape(A, (math.prod(outer), height, width, depth))
    sliding = Sliding(table, x, Axis(height), Axis(width), 1, math.prod(B.shape[:1] if trans_b else B.shape[1:]))

    def matrices(weights: Any) -> list[Any]:
        return [weights.T if trans_b else weights if weights.ndim == 2 else weights[:, None]]

    filters = sliding.pack(B, "transposed" if trans_b else "matrix", matrices)
    return [table.reshape(sliding.launch(filters, C and table.flat(C)), output_of(call).shape)]
