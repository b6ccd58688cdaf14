"""The normalisation layers: reductions for the statistics, and then one elementwise chain."""

from collections.abc import Collection
from typing import Any

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.ops.tensor.fused import LAST

from ..machine import lowers
from .elementwise import launch_steps
from .folding import Fold, folding
from .launching import declines_dtype, output_of


def _declines(call: Call) -> str | None:
    if any(spec and spec.dtype != output_of(call).dtype for spec in (*call.inputs, *call.outputs.values())):
        return "it takes and gives arrays of one dtype"
    return "it takes stored statistics" if getattr(call.op, "training_mode", False) else declines_dtype(call)


def _per_channel(vector: Buffer, rank: int) -> Buffer:
    """A vector as it broadcasts along axis 1 of an array of this rank."""
    return vector[(slice(None), *[None] * (rank - 2))]


def _statistics(table: Table, x: Buffer, axes: Collection[int], is_centred: bool = True) -> tuple[Any, Buffer]:
    """The mean, if the values are to be centred, and their mean square."""
    laid_out = folding(table, x, axes)
    mean = laid_out.launch(table, Fold.SUM, is_mean=True) if is_centred else None
    return mean, laid_out.launch(table, Fold.SQUARES, mean, is_mean=True)


def _over_deviation(table: Table, op: Any, scale: Buffer | float, variance: Buffer) -> Buffer:
    """scale / sqrt(variance + epsilon), in the shape of the variance."""
    steps = ("Add", variance, float(op.epsilon)), ("Sqrt", LAST), ("Div", scale, LAST)
    return launch_steps(table, variance.spec, *steps)


def _standardise(table: Table, x: Buffer, mean: Buffer, factor: Buffer, bias: Buffer) -> Buffer:
    return launch_steps(table, x.spec, ("Sub", x, mean), ("Mul", LAST, factor), ("Add", LAST, bias))


@lowers("LayerNormalization", _declines)
@lowers("RMSNormalization", _declines)
def _layer(table: Table, call: Call, x: Buffer, scale: Buffer, bias: Buffer | None = None) -> list[Buffer]:
    op: Any = call.op
    mean, variance = _statistics(table, x, range(x.ndim)[op.axis :], op.name == "LayerNormalization")
    made = {"Mean": mean, "InvStdDev": (inverse := _over_deviation(table, op, 1.0, variance))}
    centred = [("Sub", x, mean), ("Mul", LAST, inverse)] if mean else [("Mul", x, inverse)]
    if "Y" in call.outputs:
        made["Y"] = launch_steps(table, x.spec, *centred, ("Mul", LAST, scale), *[("Add", LAST, bias)] * bool(bias))
    return [made[name] for name in call.outputs]


@lowers("BatchNormalization", _declines)
def _batch(table: Table, call: Call, x: Buffer, *vectors: Buffer) -> list[Buffer]:
    scale, bias, mean, variance = (_per_channel(each, x.ndim) for each in vectors)
    return [_standardise(table, x, mean, _over_deviation(table, call.op, scale, variance), bias)]


@lowers("InstanceNormalization", _declines)
@lowers("GroupNormalization", _declines)
def _group(table: Table, call: Call, x: Buffer, scale: Buffer, bias: Buffer) -> list[Buffer]:
    """A group's statistics come from those of its channels, which are reduced in place in either layout."""
    if x.size == 0:
        return [table.allocate(x.dtype, x.shape)]
    mean, variance = _statistics(table, x, range(2, x.ndim))
    if call.op.name == "GroupNormalization":
        op: Any = call.op
        shape = x.shape[0], op.num_groups, x.shape[1] // op.num_groups
        centre, between = _statistics(table, table.reshape(mean, shape), [2])
        within = folding(table, table.reshape(variance, shape), [2]).launch(table, Fold.SUM, is_mean=True)
        spread = launch_steps(table, within.spec, ("Add", within, between))
        mean, variance = (table.reshape(each.broadcast_to(shape), mean.shape) for each in (centre, spread))
    factor = _over_deviation(table, call.op, _per_channel(scale, x.ndim), variance)
    return [_standardise(table, x, mean, factor, _per_channel(bias, x.ndim))]
