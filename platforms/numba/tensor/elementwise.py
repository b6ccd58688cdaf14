"""Elementwise: every step runs over one block of elements while it is in the nearest cache.

The steps are data, chosen outside the vector loops, so one compiled kernel serves every chain.
"""

from collections.abc import Callable, Sequence
from typing import Any

from nd._core.executor.buffers import Buffer, merged_axes
from nd._core.executor.table import Table
from nd.call import Call
from nd.ops.tensor.fused import FUSIBLE, MOST_VALUES, Instruction, as_step
from nd.shapes import Spec
from nd.shapes.symint import hint

from ..language import (
    Arrays,
    Int,
    Matrix,
    Operand,
    Pointer,
    Record,
    Variable,
    Vector,
    cases,
    context,
    each,
    functions,
    least,
    on_stack,
    repeat_while,
    select,
    when,
    where,
)
from ..language.copying import copy_run
from ..machine import lowers
from ..runtime.loader import compiled
from .launching import Extent, declines_dtype, launch, output_of

_BLOCK = 256
_ABREAST = 4  # vectors of a block at a time, whose long chains of arithmetic then overlap
_STEP_COST = 4  # for one element, in multiply-adds of the same time

_OPERATIONS: dict[str, Callable[[Vector, Vector], Vector]] = {
    "Abs": lambda a, _: abs(a),
    "Neg": lambda a, _: -a,
    "Relu": lambda a, _: a.at_least(0.0),
    "Sigmoid": lambda a, _: _sigmoid(a),
    "Softplus": lambda a, _: functions.softplus(a),
    "Sqrt": lambda a, _: a.sqrt(),
    "Tanh": lambda a, _: functions.tanh(a),
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a / b,
    "Max": lambda a, b: where(b <= b, a.at_least(b), b),
    "Min": lambda a, b: where(b <= b, a.at_most(b), b),
    "PRelu": lambda a, b: where(a > 0.0, a, a * b),
}


def _sigmoid(x: Vector) -> Vector:
    """Exactly 0 far below, where the float64 formula stops at its least value."""
    return where(x < -709.0, 0.0, functions.sigmoid(x)) if context().dtype.itemsize == 8 else functions.sigmoid(x)


class _Chain(Record):
    inputs: Int
    steps: Int
    axes: Int
    instructions: Pointer  # for each step: the operation and its two operands
    walks: Pointer  # for each input and axis, innermost first: the size and the stride


class _Operands(Arrays):
    out: Operand


def run_steps(chain: _Chain, arrays: _Operands, start: Int, stop: Int) -> None:
    """Compute the elements `start..stop` of the output, in the order of its memory. The inputs follow `out`."""
    itemsize, inputs, steps = context().dtype.itemsize, chain.inputs, chain.steps
    blocks = Matrix(on_stack((MOST_VALUES + 1) * _BLOCK * itemsize).aligned(), _BLOCK * itemsize)
    lanes = _ABREAST * context().lanes
    addresses = on_stack(8 * MOST_VALUES)  # where each value's block lies

    def place(value: Int, block: Pointer) -> None:
        (addresses + 8 * value).write(block.address.code)

    for first in each(start, stop, _BLOCK):
        count, out = least(stop - first, _BLOCK), arrays.out.data.elements(first)
        is_full = count.equals(_BLOCK)  # then whole vectors stay within the caller's arrays
        for index in each(0, inputs):
            data, walk = arrays.more(index).data, chain.walks + 16 * chain.axes * index
            in_place = is_full & (walk.word(0) >= stop) & walk.word(1).equals(itemsize)
            place(index, select(in_place, data.elements(first), blocks.at(index)))
            with when(~in_place):
                _gather(blocks.at(index), data, walk, chain.axes, first, count)
        for index in each(0, steps):
            operation, *operands = (chain.instructions.word(3 * index + field) for field in range(3))
            left, right = (Pointer.to(addresses.word(operand)) for operand in operands)
            result = select(is_full & index.equals(steps - 1), out, blocks.at(inputs + index))
            place(inputs + index, result)
            for operate in cases(operation, _OPERATIONS.values()):
                for at in each(0, count, lanes):
                    result.elements(at).store(operate(*(side.elements(at).load(lanes=lanes) for side in (left, right))))
        with when(~is_full):
            copy_run(out, blocks.at(inputs + steps - 1), Int.of(itemsize), count)


def _gather(target: Pointer, data: Pointer, walk: Pointer, axes: Int, first: Int, count: Int) -> None:
    size, stride = walk.word(0), walk.word(1)
    done, row, column = Variable(Int.of(0)), Variable(first // size), Variable(first % size)
    with repeat_while(lambda: done.value < count):
        source, rest = Variable(data + column.value * stride), Variable(row.value)
        for axis in each(1, axes):
            with when(rest.value > 0):
                source.value += rest.value % walk.word(2 * axis) * walk.word(2 * axis + 1)
                rest.value //= walk.word(2 * axis)
        run = least(size - column.value, count - done.value)
        copy_run(target.elements(done.value), source.value, stride, run)
        done.value, row.value, column.value = done.value + run, row.value + 1, Int.of(0)


@lowers("Elementwise", declines_dtype)
def _lower_chain(table: Table, call: Call, *inputs: Buffer) -> list[Buffer]:
    op: Any = call.op
    return [_launch_steps(table, output_of(call), op.instructions(len(inputs)), inputs)]


def _as_step(call: Call) -> Any:
    return as_step(call.op, [None] * len(call.inputs), output_of(call).dtype)


def _declines_alone(call: Call) -> str | None:
    return declines_dtype(call) or (None if _as_step(call) else f"it has no step for {len(call.inputs)} operands")


def _lower_alone(table: Table, call: Call, *inputs: Buffer) -> list[Buffer]:
    """An op on its own is a chain of one step, so that it gives the same bits as it does fused."""
    name, operands = _as_step(call)
    buffers = [inputs[each] if isinstance(each, int) else table.constant(each) for each in operands]
    return [_launch_steps(table, output_of(call), [Instruction(name, tuple(range(len(buffers))))], buffers)]


for _name in (*FUSIBLE, "LeakyRelu"):
    lowers(_name, _declines_alone)(_lower_alone)


def _launch_steps(table: Table, spec: Spec, steps: Sequence[Instruction], inputs: Sequence[Buffer]) -> Buffer:
    """The output's axes lie in memory as those of the largest input do, so that both are walked straight through."""
    stretched = [each.broadcast_to(spec.shape) for each in inputs]
    order = min(stretched, key=lambda each: [*map(hint, each.strides)].count(0)).order
    out = table.allocate(spec.dtype, spec.shape, order)
    walked = [each.transpose(order) for each in stretched]
    walks = [merged_axes(each.shape, each.strides)[::-1] for each in walked]
    axes = max(1, *map(len, walks))
    chain = _Chain.words(
        inputs=len(inputs),
        steps=len(steps),
        axes=axes,
        instructions=table.record(
            word for name, at in steps for word in (list(_OPERATIONS).index(name), at[0], at[-1])
        ),
        walks=table.record(
            word for walk in walks for size, (stride,) in [*walk, *[(1, (0,))] * axes][:axes] for word in (size, stride)
        ),
    )
    work = out.size * _STEP_COST * (len(steps) + len(inputs))
    launch(table, compiled(run_steps, spec.dtype), [table.record(chain)], [out, *inputs], [Extent(out.size)], work)
    return out
