"""The Reduce ops, the global pools, ArgMax and ArgMin."""

import math
from typing import Any

import numpy as np

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.ops.tensor.fused import LAST
from nd.ops.tensor.gradients.broadcasting import SumToShape

from ..language import Bool, Int, Matrix, Pointer, Variable, context, each, repeat_while, select, when
from ..language.vectors import first_lanes, lane_where
from ..machine import lowers
from ..runtime.loader import compiled
from .elementwise import launch_steps
from .folding import Fold, folding
from .launching import Extent, declines_dtype, launch, output_of

_SEARCH_COST = 4  # for one element, in multiply-adds of the same time

_REDUCTIONS: dict[str, tuple[str | None, Fold, str | None]] = {
    "ReduceSum": (None, Fold.SUM, None),
    "SumToShape": (None, Fold.SUM, None),
    "ReduceMean": (None, Fold.SUM, None),
    "ReduceProd": (None, Fold.PRODUCT, None),
    "ReduceMax": (None, Fold.MAXIMUM, None),
    "ReduceMin": (None, Fold.MINIMUM, None),
    "ReduceL1": ("Abs", Fold.SUM, None),
    "ReduceL2": (None, Fold.SQUARES, "Sqrt"),
    "ReduceSumSquare": (None, Fold.SQUARES, None),
    "ReduceLogSum": (None, Fold.SUM, "Log"),
    "GlobalAveragePool": (None, Fold.SUM, None),
    "GlobalMaxPool": (None, Fold.MAXIMUM, None),
}
"""The step before, the fold, and the step after."""


def _axes(call: Call, x: Buffer) -> Any:
    op: Any = call.op
    return range(2, x.ndim) if op.name.startswith("Global") else op.reduced_axes(*call.inputs)


def _reduce(table: Table, call: Call, x: Buffer, _: None = None) -> list[Buffer]:
    before, fold, after = _REDUCTIONS[call.op.name]
    laid_out = folding(table, launch_steps(table, x.spec, (before, x)) if before else x, _axes(call, x))
    out = laid_out.launch(table, fold, is_mean=call.op.name in ("ReduceMean", "GlobalAveragePool"))
    return [table.reshape(launch_steps(table, out.spec, (after, out)) if after else out, output_of(call).shape)]


for _name in _REDUCTIONS:
    lowers(SumToShape if _name == SumToShape.name else _name, declines_dtype)(_reduce)


@lowers("ReduceLogSumExp", declines_dtype)
def _log_sum_exp(table: Table, call: Call, x: Buffer, _: None) -> list[Buffer]:
    top = folding(table, x, _axes(call, x)).launch(table, Fold.MAXIMUM)
    shift = launch_steps(table, top.spec, ("Abs", top), ("Less", LAST, math.inf), ("Where", LAST, top, 0.0))
    weights = launch_steps(table, x.spec, ("Sub", x, shift), ("Exp", LAST))
    total = folding(table, weights, _axes(call, x)).launch(table, Fold.SUM)
    return [table.reshape(launch_steps(table, top.spec, ("Log", total), ("Add", LAST, shift)), output_of(call).shape)]


def find_in_rows(
    source: Pointer,
    pitch: Int,
    width: Int,
    wanted: Pointer,
    places: Pointer,
    is_last: Bool,
    _: Pointer,
    top: Int,
    end: Int,
) -> None:
    """Write for each row the first or last place that holds its wanted value, or NaN. There must be one."""
    lanes, rows = context().lanes, Matrix(source, pitch)
    for row in each(top, end):
        value, found = wanted.elements(row).broadcast(), Variable(Int.of(-1))
        at = Variable(Int.of(0))
        with repeat_while(lambda at=at, found=found: (at.value < width) & (is_last | (found.value < 0))):  # type: ignore[misc]
            count = select(width - at.value < lanes, width - at.value, lanes)
            vector = rows.at(row, at.value).load_first(count)
            lane = lane_where((vector.equals(value) | ~vector.equals(vector)) & first_lanes(count), is_last)
            with when(lane >= 0):
                found.value = at.value + lane
            at.value += lanes
        (places + 8 * row).write(found.value.code)


def _declines_search(call: Call) -> str | None:
    data: Any = call.inputs[0]
    return None if data.dtype in (np.float32, np.float64) else f"it compares float32 and float64, not {data.dtype}"


@lowers("ArgMax", _declines_search)
@lowers("ArgMin", _declines_search)
def _arg_extreme(table: Table, call: Call, x: Buffer) -> list[Buffer]:
    op: Any = call.op
    axis, spec = op.axis % x.ndim, output_of(call)
    order = [*(other for other in range(x.ndim) if other != axis), axis]
    rows = table.reshape(table.dense(x.transpose(order)), (spec.size, x.shape[axis]))
    wanted = folding(table, rows, [1]).launch(table, Fold.MAXIMUM if op.name == "ArgMax" else Fold.MINIMUM)
    out = table.allocate(spec.dtype, spec.shape)
    source = [table.address(rows), rows.strides[0], rows.shape[1]]
    settings = [*source, table.address(wanted), table.address(out), op.select_last_index]
    launch(table, compiled(find_in_rows, x.dtype), settings, [], [Extent(spec.size)], x.size * _SEARCH_COST)
    return [out]
