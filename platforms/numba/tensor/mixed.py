"""Elementwise ops on integers and masks, and those whose dtypes differ: Cast, the comparisons and Where.

A tile of each input is widened to the kernel's dtype or to the integer of that size, the operation runs on those, and
its result is narrowed.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd.call import Call
from nd.shapes import Spec

from ..language import Int, Matrix, Pointer, Record, cases, context, each, least, on_stack, select, when
from ..language.context import WORD, Code, emit
from ..language.vectors import spread
from ..machine import lowers
from ..runtime.loader import compiled
from .blocks import SOURCE_BYTES, Source, launch_blocks
from .launching import output_of

_TILE_BYTES = 2048
_ELEMENT_COST = 12  # for each array, in multiply-adds of the same time
_DTYPES = [np.dtype(name) for name in ("uint8", "int8", "int16", "int32", "float32", "int64", "float64")]  # by size
_LOADS = [(dtype, as_float) for dtype in _DTYPES for as_float in (False, True)]


def _compare(relation: str, as_floats: bool) -> Callable[..., Code]:
    def operate(a: Code, b: Code, _: Code) -> Code:
        if not as_floats:
            return emit().zext(emit().icmp_signed(relation, a, b), a.type)
        compare = emit().fcmp_unordered if relation == "!=" else emit().fcmp_ordered
        return emit().zext(compare(relation, *(emit().bitcast(x, _wide(True, a.type.count)) for x in (a, b))), a.type)

    return operate


def _instruction(name: str) -> Callable[..., Code]:
    return lambda a, b, _: getattr(emit(), name)(a, b)


_OPERATIONS: dict[Any, Callable[[Code, Code, Code], Code]] = {
    "max": lambda a, b, _: emit().select(emit().icmp_signed(">", a, b), a, b),
    "min": lambda a, b, _: emit().select(emit().icmp_signed("<", a, b), a, b),
    "abs": lambda a, _, __: emit().select(emit().icmp_signed("<", a, a.type(None)), emit().neg(a), a),
    "where": lambda a, b, c: emit().select(emit().icmp_signed("!=", a, a.type(None)), b, c),
}
_OPERATIONS |= {name: _instruction(name) for name in ("add", "sub", "mul", "and_", "or_", "xor")}
_OPERATIONS |= {(sign, floats): _compare(sign, floats) for sign in ("==", "!=", "<", "<=") for floats in (False, True)}


class _Mixed(Record):
    """The tail has the place in `_LOADS` of each input."""

    inputs: Int
    operation: Int  # -1 for none
    stored: Int
    itemsize: Int


def apply_mixed(
    m: _Mixed, inputs: Pointer, block: Pointer, pitch: Int, row: Int, column: Int, rows: Int, columns: Int
) -> None:
    """Compute a block, as `blocks` describes."""
    size, vector = context().dtype.itemsize, context().lanes
    tiles = Matrix(on_stack(3 * _TILE_BYTES + 64).aligned(), _TILE_BYTES)
    for line in each(0, rows):
        for left in each(0, columns, _TILE_BYTES // size):
            count = least(columns - left, _TILE_BYTES // size)
            for index in each(0, m.inputs):
                source = Source(inputs + SOURCE_BYTES * index)
                start = source.start + (row + line) * source.row_stride + (column + left) * source.column_stride
                for dtype, as_float in cases(m.tail.word(index), [load for load in _LOADS if load[0].itemsize <= size]):
                    _widen(tiles.at(index), start, source.column_stride, count, dtype, as_float)
            for operate in cases(m.operation, _OPERATIONS.values()):
                for at in each(0, count, vector):
                    tiles.at(0, at).write(
                        operate(*[tiles.at(index, at).read(_wide(False, vector)) for index in range(3)])
                    )
            out, whole = block + line * pitch + left * m.itemsize, count - count % vector
            for dtype in cases(m.stored, [dtype for dtype in _DTYPES if dtype.itemsize <= size]):
                for lanes, first, last in ((vector, 0, whole), (1, whole, count)):
                    for at in each(first, last, lanes):
                        wide = tiles.at(0, at).read(_wide(dtype.kind == "f", lanes))
                        narrow = emit().fptrunc if dtype.kind == "f" else emit().trunc
                        (out + dtype.itemsize * at).write(narrow(wide, _stored(dtype, lanes)))


def _widen(tile: Pointer, source: Pointer, stride: Int, count: Int, dtype: np.dtype[Any], as_float: bool) -> None:
    def load(at: Int, lanes: int) -> Code:
        names = {"f": ("fptosi", "fpext"), "i": ("sext", "sitofp"), "u": ("zext", "uitofp")}[dtype.kind]
        stored = (source + at * stride).read(_stored(dtype, lanes))
        return getattr(emit(), names[as_float])(stored, _wide(as_float, lanes))

    repeats, vector = stride.equals(0), context().lanes
    with when(repeats):
        number = spread(emit().extract_element(load(Int.of(0), 1), WORD(0)), vector)
        for at in each(0, count, vector):
            tile.elements(at).write(number)
    whole = select(stride.equals(dtype.itemsize), count - count % vector, 0)
    for lanes, first, last in ((vector, 0, whole), (1, whole, select(repeats, 0, count))):
        for at in each(first, last, lanes):
            tile.elements(at).write(load(at, lanes))


def _wide(is_float: bool, lanes: int) -> Code:
    return ir.VectorType(context().element if is_float else ir.IntType(8 * context().dtype.itemsize), lanes)


def _stored(dtype: np.dtype[Any], lanes: int) -> Code:
    floats = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.VectorType(floats if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize), lanes)


def _as_number(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return _DTYPES[0] if dtype.kind == "b" else dtype


def _launch(table: Table, spec: Spec, operation: Any, *inputs: Buffer, as_float: bool | None = None) -> Buffer:
    """Each input is widened within its own kind, unless `as_float` says which."""
    words = _Mixed.words(
        inputs=len(inputs),
        operation=list(_OPERATIONS).index(operation) if operation else -1,
        stored=_DTYPES.index(_as_number(spec.dtype)),
        itemsize=spec.dtype.itemsize,
    )
    loads = [(_as_number(each.dtype), each.dtype.kind == "f" if as_float is None else as_float) for each in inputs]
    record, cost = table.record([*words, *map(_LOADS.index, loads)]), _ELEMENT_COST * (1 + len(inputs))
    is_wide = any(each.dtype.itemsize == 8 for each in (spec, *[buffer.spec for buffer in inputs]))
    return launch_blocks(
        table, compiled(apply_mixed, np.dtype("float64" if is_wide else "float32")), record, spec, inputs, cost
    )


def declines_dtypes(call: Call) -> str | None:
    others = [s.dtype for s in (*call.inputs, output_of(call)) if s and _as_number(s.dtype) not in _DTYPES]
    return f"it takes bool, {', '.join(map(str, _DTYPES))}, not {others[0]}" if others else None


def _zero(table: Table, like: Buffer) -> Buffer:
    return table.constant(np.zeros((), like.dtype))


@lowers("Cast", declines_dtypes)
@lowers("CastLike", declines_dtypes)
def _cast(table: Table, call: Call, x: Buffer, _: Buffer | None = None) -> list[Buffer]:
    spec = output_of(call)
    if spec.dtype.kind == "b":
        return [_launch(table, spec, ("!=", x.dtype.kind == "f"), x, _zero(table, x))]
    return [_launch(table, spec, None, x, as_float=spec.dtype.kind == "f")]


_RELATIONS = {"Equal": "==", "Less": "<", "LessOrEqual": "<=", "Greater": "<", "GreaterOrEqual": "<="}


def _comparison(table: Table, call: Call, *inputs: Buffer) -> list[Buffer]:
    operands = inputs[::-1] if call.op.name.startswith("Greater") else inputs
    return [_launch(table, output_of(call), (_RELATIONS[call.op.name], inputs[0].dtype.kind == "f"), *operands)]


INTEGER_OPS = {"Add": "add", "Sub": "sub", "Mul": "mul", "Sum": "add", "Max": "max", "Min": "min", "Abs": "abs"}
INTEGER_OPS |= {"Neg": "sub", "Relu": "max"}
"""Ops whose floats go to the elementwise kernel, and their operation on integers."""
_OTHER_OPS = {"And": "and_", "Or": "or_", "Xor": "xor", "Not": ("==", False), "Where": "where"}


def lower_operation(table: Table, call: Call, *inputs: Buffer) -> list[Buffer]:
    name, spec = call.op.name, output_of(call)
    operation = _OTHER_OPS.get(name) or INTEGER_OPS[name]
    operands: Sequence[Buffer] = (_zero(table, inputs[0]), *inputs) if name in ("Neg", "Relu", "Not") else inputs
    if name not in ("Sum", "Max", "Min"):
        return [_launch(table, spec, operation, *operands)]
    out = _launch(table, spec, operation if inputs[1:] else None, *inputs[:2])
    for other in inputs[2:]:
        out = _launch(table, spec, operation, out, other)
    return [out]


for _name in _RELATIONS:
    lowers(_name, declines_dtypes)(_comparison)
for _name in _OTHER_OPS:
    lowers(_name, declines_dtypes)(lower_operation)
