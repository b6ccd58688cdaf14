"""Elementwise: every step runs over one block of elements while it is in the nearest cache.

The steps are data, chosen outside the vector loops, so one compiled kernel serves every chain.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nd.call import Call
from nd.constants import Array
from nd.kernels import kernel
from nd.ops.tensor.fused import MOST_VALUES

from ..language import (
    Arrays,
    Int,
    Matrix,
    Operand,
    Pointer,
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
from ..runtime.loader import compiled
from .launching import Launcher, WorkItem, declines_dtype, split_range

_BLOCK = 256
_ABREAST = 4  # vectors of a block at a time, whose long chains of arithmetic then overlap
_STEP_COST = 4  # for one element, in multiply-adds of the same time

_OPERATIONS: dict[str, Callable[[Vector, Vector], Vector]] = {
    "Abs": lambda a, _: abs(a),
    "Neg": lambda a, _: -a,
    "Relu": lambda a, _: a.at_least(0.0),
    "Sigmoid": lambda a, _: functions.sigmoid(a),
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


class _Operands(Arrays):
    steps: Operand  # a row for each: the operation and its two operands
    walks: Operand  # [inputs, axes, 2]: the size and stride of each axis of an input, innermost first
    out: Operand


def run_steps(arrays: _Operands, start: Int, stop: Int) -> None:
    """Compute the elements `start..stop` of the output, in the order of its memory. The inputs follow `out`."""
    itemsize, inputs, steps = context().dtype.itemsize, arrays.walks.size(0), arrays.steps.size(0)
    blocks = Matrix(on_stack((MOST_VALUES + 1) * _BLOCK * itemsize).aligned(), _BLOCK * itemsize)
    lanes = _ABREAST * context().lanes
    addresses = on_stack(8 * MOST_VALUES)  # where each value's block lies

    def place(value: Int, block: Pointer) -> None:
        (addresses + 8 * value).write(block.address.code)

    for first in each(start, stop, _BLOCK):
        count, out = least(stop - first, _BLOCK), arrays.out.data.elements(first)
        is_full = count.equals(_BLOCK)  # then whole vectors stay within the caller's arrays
        for index in each(0, inputs):
            data, walk = arrays.more(index).data, arrays.walks.at(index, 0)
            in_place = is_full & (walk.word(0) >= stop) & walk.word(1).equals(itemsize)
            place(index, select(in_place, data.elements(first), blocks.at(index)))
            with when(~in_place):
                _gather(blocks.at(index), data, arrays.walks, index, first, count)
        for index in each(0, steps):
            operation, *operands = (arrays.steps.at(index).word(field) for field in range(3))
            left, right = (Pointer.to(addresses.word(operand)) for operand in operands)
            result = select(is_full & index.equals(steps - 1), out, blocks.at(inputs + index))
            place(inputs + index, result)
            for operate in cases(operation, _OPERATIONS.values()):
                for at in each(0, count, lanes):
                    result.elements(at).store(operate(*(side.elements(at).load(lanes=lanes) for side in (left, right))))
        with when(~is_full):
            copy_run(out, blocks.at(inputs + steps - 1), Int.of(itemsize), count)


def _gather(target: Pointer, data: Pointer, walks: Operand, index: Int, first: Int, count: Int) -> None:
    size, stride = (walks.at(index, 0).word(field) for field in range(2))
    done, row, column = Variable(Int.of(0)), Variable(first // size), Variable(first % size)
    with repeat_while(lambda: done.value < count):
        source, rest = Variable(data + column.value * stride), Variable(row.value)
        for axis in each(1, walks.size(1)):
            with when(rest.value > 0):
                walk = walks.at(index, axis)
                source.value += rest.value % walk.word(0) * walk.word(1)
                rest.value //= walk.word(0)
        run = least(size - column.value, count - done.value)
        copy_run(target.elements(done.value), source.value, stride, run)
        done.value, row.value, column.value = done.value + run, row.value + 1, Int.of(0)


@kernel("Elementwise", platform="numba", declines=declines_dtype, prepared=True)
class Elementwise(Launcher):
    """The output's axes lie in memory as those of the largest input do, so that both are walked straight through."""

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        op: Any = call.op
        steps = op.instructions(len(call.inputs))
        self._steps = np.array([(list(_OPERATIONS).index(name), at[0], at[-1]) for name, at in steps], np.int64)
        self._size = math.prod(self.shape)
        self.work = self._size * _STEP_COST * (len(steps) + len(call.inputs))
        self._kernel = compiled(run_steps, self.dtype).run
        shapes = [spec.sizes for spec in call.inputs if spec]
        self._route = functools.lru_cache(8)(functools.partial(_route, self.shape, shapes))

    def work_items(self, count: int, *inputs: Any) -> tuple[Array, Sequence[WorkItem]]:
        stored_shape, axes, walks = self._route(*[each.strides for each in inputs])
        out = np.empty(stored_shape, self.dtype)
        arrays = (self._steps, walks, out, *inputs)
        return out.transpose(axes), [
            functools.partial(self._kernel, arrays, *span) for span in split_range(self._size, count)
        ]

    def reads_in_place(self, *inputs: Any) -> bool:
        return True


def _route(
    shape: tuple[int, ...], shapes: Sequence[tuple[int, ...]], *strides: tuple[int, ...]
) -> tuple[Any, Any, Array]:
    """The output's shape in memory, the transpose that restores its axes, and `_Operands.walks`."""
    stretched = [
        [0] * (len(shape) - len(own)) + [step * (size > 1) for size, step in zip(own, steps, strict=True)]
        for own, steps in zip(shapes, strides, strict=True)
    ]
    leader = min(stretched, key=lambda steps: steps.count(0))
    order = sorted(range(len(shape)), key=lambda axis: -abs(leader[axis]) or -math.inf)
    walks = np.ones((len(shapes), len(shape) + 1, 2), np.int64)
    for walk, steps in zip(walks, stretched, strict=True):
        merged: list[list[int]] = []
        for axis in (axis for axis in reversed(order) if shape[axis] > 1):
            if merged and steps[axis] == merged[-1][0] * merged[-1][1]:
                merged[-1][0] *= shape[axis]
            else:
                merged.append([shape[axis], steps[axis]])
        walk[: len(merged) or 1] = merged or [[1, 0]]
    return [shape[axis] for axis in order], np.argsort(order).tolist(), walks
