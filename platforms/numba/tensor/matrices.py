"""MatMul, LowPrecisionMatMul and Gemm, as products of stacks of matrices."""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from nd._core.executor.buffers import Buffer, dense_strides, merged_axes
from nd._core.executor.table import Table
from nd._core.traits import Epilogue
from nd.call import Call
from nd.constants import Array, derived
from nd.ops.recurrent.precision import Precision
from nd.shapes.symint import equal, hint, less, maximum, minimum, select, surely

from ..language import CACHE_LINE, TARGET
from ..language.buffers import shape_for
from ..machine import lowers
from ..matmul import int8
from ..matmul.codes import scratch_bytes
from ..matmul.indirect import Lanes, multiply_windows
from ..matmul.kernel import FEW_ROWS, Form, product_routine
from ..matmul.low_precision import FORMS, pack_rounded, panel_stride
from ..matmul.packing import Panels, pack
from ..runtime.loader import compiled
from .epilogue import Finish
from .filters import Layout
from .launching import Extent, declines_dtype, launch, output_of
from .stacks import ROWS_AT_ONCE, Stacks, multiply_stacks

_PACKED_VECTORS = 24  # of a computed matrix's columns at a time
_NEAR_BYTES = 16 * 1024  # a matrix no larger stays in the nearest cache without being packed
_MANY_COLUMNS = 128  # so that the left factor is read often enough to pay for a copy
_CACHE_WAY = 4096  # rows a multiple of so many bytes apart evict each other from that cache


class _Right(NamedTuple):
    """How the kernel reads b."""

    packed: Any
    """The word for its panels, or 0."""
    fields: dict[str, Any]
    """Those of `Stacks`."""
    scratch: tuple[Any, ...] = (0, 0)
    multiple: int = CACHE_LINE // 4
    """Of the columns at which a thread may start."""


def _declines_low_precision(call: Call) -> str | None:
    op, (_, weights) = cast(Any, call.op), cast(Any, call.inputs)
    if op.weight_precision is Precision.INT8 and isinstance(depth := weights.shape[-2], int) and depth > int8.DEEPEST:
        return f"its int8 sums hold at most {int8.DEEPEST} terms"
    return declines_dtype(call)


@lowers("LowPrecisionMatMul", _declines_low_precision)
@lowers("MatMul", declines_dtype)
@lowers("Gemm", declines_dtype)
def _lower(
    table: Table, call: Call, A: Buffer, B: Buffer, C: Buffer | None = None, epilogue: Epilogue | None = None
) -> list[Buffer]:
    op, spec = call.op, output_of(call)
    alpha, beta = getattr(op, "alpha", 1.0), getattr(op, "beta", 1.0)
    precision = getattr(op, "weight_precision", Precision.FULL)
    rows, columns = (spec.size, 1) if B.ndim == 1 else (math.prod(spec.shape[:-1]), spec.shape[-1])
    finish = Finish(table, epilogue, spec, lambda array: array.reshape((rows, columns)))

    def as_matrices(array: Buffer) -> Buffer:
        """With the axes that a product with a vector lacks."""
        array = array[..., None] if B.ndim == 1 else array
        return array[..., None, :] if A.ndim == 1 else array

    a = A[None] if A.ndim == 1 else _transposed(A) if getattr(op, "trans_a", False) else A
    b = B[:, None] if B.ndim == 1 else _transposed(B) if getattr(op, "trans_b", False) else B
    c = as_matrices(_with_whole_rows(table, C, spec.shape).broadcast_to(spec.shape)) if C and beta else None
    multiply(table, a, b, as_matrices(finish.out), B, c, alpha, beta, finish, precision)
    return [finish.result()]


def _transposed(stack: Buffer) -> Buffer:
    return stack.transpose([*range(stack.ndim - 2), stack.ndim - 1, stack.ndim - 2])


def _with_whole_rows(table: Table, C: Buffer, shape: tuple[Any, ...]) -> Buffer:
    return _by_rows(table, C.broadcast_to((*C.shape[:-1], shape[-1])))


def _is_by_rows(stack: Buffer) -> bool:
    """Whether the elements of a row are surely contiguous."""
    return surely(equal(stack.strides[-1], stack.dtype.itemsize)) or surely(less(stack.shape[-1], 2))


def _by_rows(table: Table, stack: Buffer) -> Buffer:
    return stack if _is_by_rows(stack) else table.copy(stack, table.allocate(stack.dtype, stack.shape))


def multiply(
    table: Table,
    a: Buffer,
    b: Buffer,
    out: Buffer,
    whole_b: Buffer,
    c: Buffer | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    finish: Finish | None = None,
    precision: Precision = Precision.FULL,
) -> None:
    """out = alpha * a @ b + beta * c, where the stacks a and b broadcast. The rows of c and out are contiguous.

    If b is a view of a constant, `whole_b`, it is packed just once. At low precision b is all of that.
    """
    if out.size == 0:
        return
    dtype, (*stack, rows, columns), depth = out.dtype, out.shape, a.shape[-1]
    a = (_spread_rows if hint(columns) > _MANY_COLUMNS else _by_rows)(table, a).broadcast_to((*stack, rows, depth))
    is_packed = (whole_b.is_constant or precision in FORMS) and b.storage is whole_b.storage and b.size != 0
    if is_packed:
        right = _pack_rounded(table, whole_b, precision) if precision in FORMS else _pack_once(table, b, whole_b)
        b = b.strided(b.shape, (*dense_strides(b.shape[:-2], 1), 0, 0))
    else:
        b = b if _is_by_rows(_transposed(b)) else _by_rows(table, b)
    b = b.broadcast_to((*stack, depth, columns))
    # Matrices that share one b are rows of a single product, where their strides allow.
    steps = [a.strides[:-1], (*b.strides[:-2], 0), (c or out).strides[:-1], out.strides[:-1]]
    axes = merged_axes((*stack, rows), *steps)
    rows, (a_stride, _, c_stride, out_stride) = (
        axes.pop() if axes and surely(equal(axes[-1][1][1], 0)) else (1, [0] * 4)
    )
    packed, fields, scratch, multiple = right if is_packed else _reading(b, rows)
    has_bias = bool(is_packed and c and alpha == beta == 1 and (surely(equal(c_stride, 0)) or surely(equal(rows, 1))))
    words = Stacks.words(
        axes=len(axes),
        rows=rows,
        depth=depth,
        a_stride=a_stride,
        c_stride=c_stride,
        out_stride=out_stride,
        alpha=alpha,
        beta=beta,
        is_scaled=alpha != 1,
        has_bias=has_bias,
        **fields,
    )
    record = table.record([*words, *(word for size, strides in reversed(axes) for word in (size, *strides))])
    count = math.prod(size for size, _ in axes)
    # Threads divide the longest extent. Whole matrices are best, as no two threads then pack the same one.
    extents = [Extent(count), Extent(rows), Extent(columns, multiple)]
    work = count * rows * (depth + 8) * TARGET.padded(columns, dtype) + (finish.work if finish else 0)
    operands, settings = [a, None if is_packed else b, c, out], [record, packed, finish.record() if finish else 0]
    launch(table, compiled(multiply_stacks, dtype), settings, operands, extents, work, [(dtype, scratch)])


def _spread_rows(table: Table, a: Buffer) -> Buffer:
    """The stack with contiguous rows, which do not crowd one another out of the cache."""
    *outer, rows, depth = a.shape
    is_crowded = hint(rows) > FEW_ROWS and hint(a.strides[-2]) and not hint(a.strides[-2]) % _CACHE_WAY
    if not is_crowded:
        return _by_rows(table, a)
    spacious = table.allocate(a.dtype, (*outer, rows, depth + CACHE_LINE // a.dtype.itemsize))
    return table.copy(a, spacious.strided(a.shape, spacious.strides))


def _pack_once(table: Table, b: Buffer, whole: Buffer) -> _Right:
    """For a view of a constant, which starts where the constant does."""
    shape, strides = tuple(map(int, b.shape)), tuple(map(int, b.strides))
    layout = Layout.by_filters(b.dtype, math.prod(shape[:-2]), *shape[-2:])

    def pack_view(array: Array) -> tuple[int, object]:
        def build() -> Any:
            view = np.lib.stride_tricks.as_strided(array, shape, strides, writeable=False)
            return layout.pack([view.reshape(-1, *shape[-2:]).mT[:, :, None, None]])

        panels = derived([array], ("matrices", shape, strides), build)
        return panels.address, panels

    routine = compiled(multiply_windows, layout.dtype, lanes=Lanes.FILTERS).address
    size = layout.packed_bytes((1, 1))
    fields = dict(routine=routine, panels=layout.panels, panel_filters=layout.panel_filters, packed_bytes=size)
    return _Right(table.derive(pack_view, whole), fields, multiple=layout.panel_filters)


def _pack_rounded(table: Table, b: Buffer, precision: Precision) -> _Right:
    """For weights at low precision. Unless they are a constant, each run rounds them."""
    depth, columns = map(int, b.shape[-2:])
    padded = TARGET.padded(columns, b.dtype)

    def build(array: Array) -> Panels:
        stack = np.pad(array.reshape(-1, depth, columns), ((0, 0), (0, 0), (0, padded - columns)))
        return pack_rounded(stack.transpose(1, 0, 2).reshape(depth, -1), precision)

    def pack_stack(array: Array) -> tuple[int, object]:
        panels = derived([array], ("matrices", precision), build, array)
        return panels.address, panels

    fields = dict(
        routine=product_routine(FORMS[precision], b.dtype),
        rounded_panels=padded // TARGET.lanes(b.dtype),
        b_stride=panel_stride(depth, precision),
        rounding=table.record(int8.Rounding.words()),
    )
    row_words = -(-scratch_bytes(1, depth) // b.dtype.itemsize) if precision.is_integer else 0
    return _Right(table.derive(pack_stack, b), fields, (ROWS_AT_ONCE, row_words))


def _reading(b: Buffer, rows: Any) -> _Right:
    """For a computed b, which the kernel may pack into its scratch array."""
    dtype, (depth, columns), lanes = b.dtype, b.shape[-2:], TARGET.lanes(b.dtype)
    pays = less(FEW_ROWS, rows) * less(_NEAR_BYTES, depth * b.strides[-2])
    packs = pays if _is_by_rows(b) else 1
    routines = (product_routine(form, dtype) for form in (Form.PACKED, Form.ROWS))
    fields = dict(routine=select(packs, *routines), packer=packs * compiled(pack, dtype).address)
    # `pack` goes by the stride of the columns, and takes the rows to be contiguous if those are not.
    fields |= dict(b_stride=b.strides[-2], b_column_stride=dtype.itemsize if _is_by_rows(b) else b.strides[-1])
    vectors = maximum(minimum((columns + lanes - 1) // lanes, _PACKED_VECTORS), 1)
    return _Right(0, fields, shape_for(packs * vectors, packs * depth * lanes, dtype))
