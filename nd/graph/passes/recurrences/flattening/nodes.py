"""Each node of a body, as nodes on matrices."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core.traits import Reshaping
from nd.constants import Array
from nd.ops.cells.writing import ELEMENTWISE

from ....structure import Node, Value, constant, present
from ..needs import Masking
from ..reading import REDUCTIONS, check_readable
from ..rows import NoCell, across_the_rows, fixed, is_single, shape_of
from ..segments import MOST_SEGMENTS, NORMALISATIONS, WINDOWS, check_constant_window
from .columns import Columns, Table
from .edges import Edges, reshaped, transposed

Labels = Sequence[Any]
"""One for each axis, as in Einstein's notation."""

_ACROSS = {"ReduceSum": ("Sum", MOST_SEGMENTS), "ReduceMean": ("Mean", MOST_SEGMENTS)}
_ACROSS |= {"ReduceMax": ("Max", 2), "ReduceMin": ("Min", 2)}  # more would share the gradient of a tie unevenly
"""The elementwise op that does a reduction's work on so many slices at most."""


class Flattener:
    def __init__(self, table: Table, edges: Edges, masking: Masking) -> None:
        self._table, self._edges, self._masking, self._build = table, edges, masking, table.build
        self._fixed = edges.outside.fixed
        self.values: dict[Value, Columns] = {}

    def write(self, node: Any) -> None:
        check_readable(node, method := self._method(node))
        self._node, self._build.name = node, node.name
        for made in present(node.outputs):
            self.values[made] = self.of(node.inputs[1]) if self._masking.is_idle(node) else method(node, made)

    def of(self, value: Value) -> Columns:
        return self.values.get(value) or self._edges.read(value, self._edges.likely_axis(value), 1)

    def _method(self, node: Node) -> Any:
        kind = node.kind or ""
        families: dict[Any, bool] = {
            self._elementwise: kind in ELEMENTWISE or kind == "Cast",
            self._expanded: kind in ("Expand", "ConstantOfShape"),
            self._reshaped: bool(kind) and isinstance(node.op, Reshaping),
            self._transposed: kind == "Transpose",
            self._tiled: kind == "Tile",
            self._window: kind in WINDOWS,
            self._joined: kind == "Concat",
            self._product: kind in ("MatMul", "Gemm", "LowPrecisionMatMul"),
            self._einsum: kind == "Einsum",
            self._reduction: kind in REDUCTIONS,
            self._normalisation: kind in NORMALISATIONS,
        }
        return next((method for method, fits in families.items() if fits), None)

    def _rows_among(self, values: Sequence[Value], labels: Sequence[Labels]) -> tuple[Any, int]:
        """The label of the axis of rows, or None, and how many of its places a row has."""
        changing = [(self.of(v), own) for v, own in zip(values, labels, strict=True) if v not in self._fixed]
        found = {(own[each.axis], each.numbers.shape[each.axis]) for each, own in changing if each.axis is not None}
        if len(found) > 1:
            raise across_the_rows(self._node)
        return found.pop() if found else (None, 1)

    def _operand(self, value: Value, labels: Labels, rows: Any, share: int) -> Array:
        """The numbers of a value that meets the rows on the axis of that label."""
        axis = labels.index(rows) if rows in labels and shape_of(value)[labels.index(rows)] != 1 else None
        if value not in self.values and value in self._fixed:
            return self._edges.read(value, axis, share).numbers
        if self.of(value).axis != axis:
            raise NoCell(f"{value.name} is broadcast across the rows")
        return self.of(value).numbers

    def _aligned(self, values: Sequence[Value], made: Value) -> tuple[list[Array], int | None]:
        """The numbers of values whose last axes meet, and the axis of rows in what is made of them."""
        rank = len(shape_of(made))
        labels = [range(rank - len(shape_of(value)), rank) for value in values]
        axis, share = self._rows_among(values, labels)
        if axis is None and rank > 1 and self._edges.likely_axis(made) == 0:  # what all rows share meets their own
            changing = [shape_of(value) for value in values if value not in self._fixed]
            axis = 0 if all(len(shape) < rank or shape[0] == 1 for shape in changing) else None
        return [self._operand(value, own, axis, share) for value, own in zip(values, labels, strict=True)], axis

    def _map(self, write: Callable[..., Value], operands: Sequence[Array]) -> Array:
        """The numbers of an elementwise result. `write` makes it from a matrix for each operand."""
        order = self._table.best_order(arrays := np.broadcast_arrays(*operands))
        made = write(*(self._table.take(each.transpose(order)) for each in arrays))
        return self._table.add(made, arrays[0].shape, order)

    def _apply(self, kind: str, *operands: Array) -> Array:
        return self._map(functools.partial(self._build.apply, kind), operands)

    def _copy(self, op: Any, inputs: Sequence[Value | None]) -> Value:
        self._build.add_op(op, inputs, [made := Value(self._build.name)])
        return made

    def _elementwise(self, node: Any, made: Any) -> Columns:
        edges, is_cast = self._edges, node.kind in ("Cast", "CastLike")
        inputs = node.inputs[:1] if is_cast else node.inputs
        wide = [each for each in present(inputs) if each not in self._fixed or not is_single(each)] or inputs[:1]
        operands, axis = self._aligned(wide, made)

        def write(*matrices: Value) -> Value:
            if is_cast:
                return self._build.apply("Cast", *matrices, to=made.spec.dtype)
            flat = dict(zip(wide, matrices, strict=True))
            singles = [each for each in present(inputs) if each not in flat]
            flat |= {each: edges.passed(reshaped(edges.outside.build, edges.outside.same(each))) for each in singles}
            return self._copy(node.op, [each and flat[each] for each in inputs])

        numbers = self._map(write, operands)
        return Columns(numbers[(None,) * (made.spec.ndim - numbers.ndim)], axis)

    def _expanded(self, node: Any, made: Value) -> Columns:
        data = node.inputs[0]
        if node.kind == "ConstantOfShape":
            data = constant(node.name, np.asarray(node.op.value, made.spec and made.spec.dtype).reshape(()))
            self._edges.outside.fixed.add(data)
        (numbers,), axis = self._aligned([data], made)
        share = 1 if axis is None else numbers[(None,) * (len(shape_of(made)) - numbers.ndim)].shape[axis]
        return Columns(np.broadcast_to(numbers, self._edges.row_shape(made, axis, share)), axis)

    def _reshaped(self, node: Any, made: Value) -> Columns:
        (numbers, old), shape = self.of(node.inputs[0]), shape_of(made)
        if old is None:
            return Columns(numbers.reshape(self._edges.row_shape(made, None)), None)
        before = math.prod(numbers.shape[:old])
        axes = [axis for axis, size in enumerate(shape) if size != 1 and math.prod(shape[:axis]) == before]
        if axes:
            others = math.prod(fixed(size, made) for axis, size in enumerate(shape) if axis != axes[0])
            share, rest = divmod(numbers.size, others)
            if not rest and shape[axes[0]] == share * self._edges.rows:
                return Columns(numbers.reshape(self._edges.row_shape(made, axes[0], share)), axes[0])
        raise across_the_rows(node)

    def _transposed(self, node: Any, made: Value) -> Columns:
        numbers, axis = self.of(node.inputs[0])
        order = [each % numbers.ndim for each in node.op.perm or range(numbers.ndim)[::-1]]
        return Columns(numbers.transpose(order), None if axis is None else order.index(axis))

    def _tiled(self, node: Any, made: Value) -> Columns:
        check_constant_window(node)
        (numbers, axis), repeats = self.of(node.inputs[0]), node.inputs[1].data
        if axis is not None and repeats[axis] != 1:
            raise across_the_rows(node)
        self._table.check_width(numbers.size * math.prod(repeats.tolist()))
        return Columns(np.tile(numbers, repeats), axis)

    def _window(self, node: Any, made: Value) -> Columns:
        check_constant_window(node)
        numbers, axis = self.of(data := node.inputs[0])
        if node.kind == "Slice":
            index = [*node.op.index(*node.call.inputs)]
            if axis is not None:
                if shape_of(made)[axis] != shape_of(data)[axis] or index[axis].step not in (None, 1):
                    raise across_the_rows(node)
                index[axis] = slice(None)
            return Columns(numbers[tuple(index)], axis)
        if (along := node.op.axis % numbers.ndim) == axis:
            raise across_the_rows(node)
        if node.kind == "Split":
            stops = itertools.accumulate(int(spec.shape[along]) for spec in node.op.infer(*node.call.inputs))
            return Columns(np.split(numbers, [*stops], along)[node.outputs.index(made)], axis)
        indices, size = node.inputs[1].data, numbers.shape[along]
        if ((indices < -size) | (indices >= size)).any():
            raise NoCell(f"its Gather ({node.name}) picks a place that is not there")
        moved = axis if axis is None or axis < along else axis + indices.ndim - 1
        return Columns(np.asarray(numbers.take(indices, along)), moved)

    def _joined(self, node: Any, made: Value) -> Columns:
        labels = [range(len(shape_of(made)))] * len(node.inputs)
        axis, share = self._rows_among(node.inputs, labels)
        if (along := node.op.axis % len(labels[0])) == axis:
            raise across_the_rows(node)
        return Columns(
            np.concatenate([self._operand(each, labels[0], axis, share) for each in node.inputs], along), axis
        )

    def _each(self, write: Callable[..., Value], width: int, *groups: Array) -> Array:
        """Numbers [groups, width] for what `write` makes of each group. The arguments are [groups, their columns]."""
        if len(groups[0]) > MOST_SEGMENTS:
            raise self._table.too_many_parts()
        made = [write(*map(self._table.take, each)) for each in zip(*groups, strict=True)]
        return self._table.add(self._build.apply("Concat", *made, axis=1) if made[1:] else made[0], (len(made), width))

    def _reduced(self, kind: str, numbers: Array, kept: int) -> Array:
        """A reduction of all but the first `kept` axes: along each group, or across slices if that takes fewer runs."""
        table, shape = self._table, numbers.shape[:kept]
        groups = (slices := numbers.reshape(*shape, -1)).reshape(-1, count := slices.shape[-1])
        across, most = _ACROSS.get(kind, ("", 0))
        if count <= most and max(count, table.count_runs(groups.T)) <= max(len(groups), table.count_runs(groups)):
            return self._apply(across, *(slices[..., at] for at in range(count))) if count > 1 else slices[..., 0]
        return self._each(lambda group: self._build.apply(kind, group, [1], keepdims=True), 1, groups).reshape(shape)

    def _reduction(self, node: Any, made: Value) -> Columns:
        if (axes := node.op.reduced_axes(*node.call.inputs)) is None:
            raise NoCell(f"the axes of its {node.op.name} ({node.name}) are computed")
        numbers, axis = self.of(node.inputs[0])
        order = _with_last(node, axes, axis)
        reduced = self._reduced(node.kind, numbers.transpose(order), numbers.ndim - len(axes))
        if len(shape_of(made)) == numbers.ndim:
            return Columns(np.expand_dims(reduced, tuple(axes)), axis)
        return Columns(reduced, None if axis is None else order.index(axis))

    def _normalisation(self, node: Any, made: Value) -> Columns:
        first, rank = node.op.axis, len(shape_of(made))
        axes = range(first % rank, rank) if node.kind in ("LayerNormalization", "RMSNormalization") else [first % rank]
        operands, axis = self._aligned(present(node.inputs), made)
        order, op = _with_last(node, axes, axis), attrs.evolve(node.op, axis=-1)
        operands = [each.transpose(order) for each in np.broadcast_arrays(*operands)]
        width = math.prod(operands[0].shape[-len(axes) :])
        found = self._each(lambda *inputs: self._copy(op, inputs), width, *(x.reshape(-1, width) for x in operands))
        return Columns(found.reshape(operands[0].shape).transpose(np.argsort(order)), axis)

    def _einsum(self, node: Any, made: Value) -> Columns:
        inputs, output, _ = node.op.subscripts(node.call.inputs)
        if any(len(set(each)) < len(each) for each in inputs):
            raise NoCell(f"its Einsum ({node.name}) takes a diagonal")
        return self._contracted(node, node.inputs, [*map(list, inputs)], list(output))

    def _product(self, node: Any, made: Value) -> Columns:
        (a, b, *added), op = node.inputs, node.op
        left, right = ([*range(2 - len(shape_of(each)), 0)] for each in (a, b))
        output = [*max(left, right, key=len), *["m"][: len(shape_of(a)) > 1], *["n"][: len(shape_of(b)) > 1]]
        left += ["m", "k"][:: -1 if getattr(op, "trans_a", False) else 1] if "m" in output else ["k"]
        right += ["k", "n"][:: -1 if getattr(op, "trans_b", False) else 1] if "n" in output else ["k"]
        numbers, axis = self._contracted(node, [a, b], [left, right], output)
        numbers = self._scaled(numbers, getattr(op, "alpha", 1), made)
        for bias in present(added):
            labels = range(len(output) - len(shape_of(bias)), len(output))
            term = self._operand(bias, labels, axis, 1 if axis is None else numbers.shape[axis])
            numbers = self._apply("Add", numbers, self._scaled(term, getattr(op, "beta", 1), made))
        return Columns(numbers, axis)

    def _scaled(self, numbers: Array, factor: float, like: Any) -> Array:
        if factor == 1:
            return numbers
        return self._map(lambda x: self._build.apply("Mul", x, np.array(factor, like.spec.dtype)), [numbers])

    def _contracted(self, node: Node, values: Sequence[Value], labels: Sequence[Labels], output: Labels) -> Columns:
        """A sum of products. Unless it is with a matrix of weights, the products are elementwise."""
        rows, share = self._rows_among(values, labels)
        if rows is not None and rows not in output:
            raise across_the_rows(node)
        axis = None if rows is None else output.index(rows)
        every = [*dict.fromkeys(itertools.chain(output, *labels))]

        def spread(at: int) -> Array:
            """The numbers of an operand, with an axis for every label."""
            numbers, own = self._operand(values[at], labels[at], rows, share), labels[at]
            numbers = numbers.transpose([own.index(label) for label in every if label in own])
            return np.expand_dims(numbers, tuple([place for place, label in enumerate(every) if label not in own]))

        for at in range(2) if len(values) == 2 else ():
            sizes = dict(zip(labels[at], shape_of(values[at]), strict=True))
            if values[at] in self._fixed and sizes.get(rows, 1) == 1:
                order = [labels[at].index(label) for label in every if label in sizes]
                shape = [fixed(sizes.get(label, 1), values[at]) for label in every]
                found = self._with_weights(node, spread(1 - at), values[at], order, shape, len(output))
                if found is not None:
                    return Columns(found, axis)
        products = functools.reduce(functools.partial(self._apply, "Mul"), map(spread, range(len(values))))
        return Columns(self._reduced("ReduceSum", products, len(output)), axis)

    def _with_weights(
        self, node: Any, a: Array, weights: Value, order: list[int], shape: list[int], kept: int
    ) -> Array | None:
        """A matrix product for each head, summing all but the first `kept` axes. None if that is no such product.

        The weights have this shape, which broadcasts with that of `a`, once their axes are in this order.
        """
        summed, wide = range(kept, a.ndim), [axis for axis in range(kept) if a.shape[axis] == 1]
        heads = [axis for axis in range(kept) if axis not in wide and shape[axis] != 1]
        others = [axis for axis in range(kept) if axis not in wide + heads]
        count, depth, width = (math.prod(shape[axis] for axis in axes) for axes in (heads, summed, wide))
        is_plain = node.kind == "LowPrecisionMatMul" or a.size == depth
        if any(a.shape[axis] != shape[axis] for axis in summed) or not (is_plain or (depth > 1 and width > 1)):
            return None
        if a.size > depth * MOST_SEGMENTS:
            raise self._table.too_many_parts()
        edges, before = self._edges, self._edges.outside.build
        array = reshaped(before, transposed(before, edges.outside.same(weights), order), *shape)
        array = reshaped(before, transposed(before, array, [*heads, *others, *summed, *wide]), count * depth, width)
        before.add("Split", [array, [depth] * count], matrices := [Value(weights.name) for _ in range(count)], axis=0)
        operands = a.transpose([*heads, *others, *wide, *summed]).reshape(-1, depth)
        each = iter([inner for inner in map(edges.passed, matrices) for _ in range(len(operands) // count)])
        kind = "LowPrecisionMatMul" if node.kind == "LowPrecisionMatMul" else "MatMul"
        options = {} if kind == "MatMul" else dict(weight_precision=node.op.weight_precision)
        found = self._each(lambda x: self._build.apply(kind, x, next(each), **options), width, operands)
        axes = [*heads, *others, *wide]
        return found.reshape([max(a.shape[axis], shape[axis]) for axis in axes]).transpose(np.argsort(axes))


def _with_last(node: Any, axes: Sequence[int], rows: int | None) -> list[int]:
    """An order of the axes of the node's data in which these, along which it works, come last."""
    if rows in axes:
        raise across_the_rows(node)
    return sorted(range(len(shape_of(node.inputs[0]))), key=axes.__contains__)
