"""ONNX's sequences: lists of arrays of one dtype. In a graph each travels as the one element of an object array."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nd._core.declaration import attributes
from nd._core.traits import Appending, Body, ReadingSequence, Unstacking
from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, ShapeError, blaming
from nd.shapes import Spec

from ..tensor.rules import axis_in
from .base import ControlOp, most_growth

SEQUENCE = Spec(object, ())

_ARRAY_BYTES = 160  # what NumPy spends on an array besides its elements


class _Items(NamedTuple):
    """The first `length` arrays of a list. Sequences share a list so long as each only appends, which is then O(1)."""

    shared: list[Array]
    length: int
    nbytes: int

    @property
    def arrays(self) -> list[Array]:
        return self.shared[: self.length]

    def packed(self) -> Array:
        box = np.empty((), object)
        box[()] = self
        return box


def pack(arrays: Sequence[Array]) -> Array:
    """The sequence of these arrays, which nobody may change afterwards."""
    if len(dtypes := {array.dtype for array in arrays}) > 1:
        raise DTypeError(f"the sequence holds {' and '.join(sorted(map(str, dtypes)))}, expected one dtype")
    return _Items(list(arrays), len(arrays), sum(array.nbytes + _ARRAY_BYTES for array in arrays)).packed()


def is_sequence(array: Array) -> bool:
    """A caller's own array of objects is none."""
    return array.dtype == object and array.ndim == 0 and isinstance(array.item(), _Items)


def unpack(sequence: Array) -> list[Array]:
    items: _Items = sequence.item()
    return items.arrays


def _kept(array: Array) -> Array:
    """A view may show a plan's memory, which the next node overwrites."""
    return array if array.base is None else array.copy()


class SequenceOp(ControlOp):
    subgraph_names = ()
    takes_sequence = True
    """As its first input. All others are tensors."""
    result: Spec | None = SEQUENCE

    def outputs(self, inputs: Sequence[Spec | None], results: Sequence[Sequence[Spec | None]]) -> Sequence[Spec | None]:
        return [self.result]

    def run(self, bodies: Sequence[Body], *inputs: Any) -> Sequence[Any]:
        return [self.compute(inputs[0].item(), *inputs[1:]) if self.takes_sequence else self.compute(*inputs)]

    def compute(self, *inputs: Any, **_: Any) -> Array:
        raise NotImplementedError

    def place(self, position: Array | None, items: _Items, last: int) -> int:
        """A position from 0 to `last`, which is the default. A negative one counts from the end."""
        at: int = last if position is None else self.single("position", position, "i")
        if not -items.length <= at <= last or last < 0:
            raise ArgumentError(f"{self.name}: position is {at}, expected one within a sequence of {items.length}")
        return at + items.length if at < 0 else at


@attributes
class SequenceConstruct(SequenceOp):
    """The sequence of the inputs."""

    name = "SequenceConstruct"
    count: int
    takes_sequence = False

    @property
    def own_inputs(self) -> int:
        return self.count

    def compute(self, *inputs: Any, **_: Any) -> Array:
        with blaming(self.name):
            return pack([*map(_kept, inputs)])


@attributes
class SequenceEmpty(SequenceConstruct):
    """A sequence of nothing. It takes the dtype of the first array to come, as exporters often state a wrong one."""

    name = "SequenceEmpty"
    count: int = 0


@attributes
class SequenceInsert(Appending, SequenceOp):
    """The sequence with a tensor at a position, by default the end."""

    name = "SequenceInsert"
    own_inputs = 3
    optional_inputs = (2,)

    def compute(self, items: _Items, tensor: Array, position: Array | None) -> Array:
        shared, length, nbytes = items
        if length and tensor.dtype != shared[0].dtype:
            raise DTypeError(f"{self.name}: tensor is {tensor.dtype}, expected {shared[0].dtype} like the sequence")
        if nbytes > most_growth():
            raise self.overgrown("the sequence")
        at = self.place(position, items, length)
        shared = shared if at == len(shared) else items.arrays
        shared.insert(at, _kept(tensor))
        return _Items(shared, length + 1, nbytes + tensor.nbytes + _ARRAY_BYTES).packed()


@attributes
class SequenceErase(SequenceOp):
    """The sequence without the tensor at a position, by default the last."""

    name = "SequenceErase"
    own_inputs = 2
    optional_inputs = (1,)

    def compute(self, items: _Items, position: Array | None) -> Array:
        at, shared = self.place(position, items, items.length - 1), items.shared
        nbytes = items.nbytes - shared[at].nbytes - _ARRAY_BYTES
        if at < items.length - 1:
            del (shared := items.arrays)[at]
        return _Items(shared, items.length - 1, nbytes).packed()


@attributes
class SequenceAt(ReadingSequence, SequenceOp):
    """The tensor at a position."""

    name = "SequenceAt"
    own_inputs = 2
    result = None

    def compute(self, items: _Items, position: Array) -> Array:
        return items.shared[self.place(position, items, items.length - 1)]

    def on_array(self, apply: Callable[..., Any], array: Any, axis: int, *others: Any) -> Any:
        (position,) = others
        return apply("Gather", array, position, axis=axis) if position.spec and not position.spec.ndim else None


@attributes
class SequenceLength(ReadingSequence, SequenceOp):
    """The number of tensors."""

    name = "SequenceLength"
    own_inputs = 1
    result = Spec("int64", ())

    def compute(self, items: _Items) -> Array:
        return np.array(items.length, np.int64)

    def on_array(self, apply: Callable[..., Any], array: Any, axis: int, *others: Any) -> Any:
        return apply("Gather", apply("Shape", array), axis)


@attributes
class SplitToSequence(Unstacking, SequenceOp):
    """Cut an axis into parts of the sizes `split`, or all of that size if it is a scalar, or else into slices.

    Without keepdims, slices lose the axis. As in onnxruntime, so they do for the scalar split of 1 that torch writes.
    """

    name = "SplitToSequence"
    axis: int = 0
    keepdims: bool = True
    own_inputs = 2
    optional_inputs = (1,)
    takes_sequence = False

    def compute(self, input: Array, split: Array | None) -> Array:
        with blaming(self.name):
            axis = axis_in(input.ndim, self.axis, "input")
            sizes = self._sizes(input.shape[axis], np.array(1) if split is None else split)
        whole: Any = _kept(input)
        before = (slice(None),) * axis
        if not self.keepdims and (split is None or (split.ndim == 0 and split == 1)):
            return pack([whole[(*before, at, ...)] for at in range(len(sizes))])
        edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        return pack([whole[(*before, slice(*ends))] for ends in edges])

    def unstacked_axis(self, *inputs: Spec | None) -> int | None:
        input, *split = inputs
        is_single = all(spec and spec.shape == () and spec.values == (1,) for spec in split)
        is_valid = input and -input.ndim <= self.axis < input.ndim
        return self.axis % input.ndim if input and is_valid and is_single and not self.keepdims else None

    def _sizes(self, whole: int, split: Array) -> list[int]:
        if split.dtype.kind != "i" or split.ndim > 1:
            raise DTypeError(f"split is {Spec(split.dtype, split.shape)}, expected an integer or a vector of them")
        given: Any = split.tolist()
        if split.ndim == 0 and given > 0:
            return [min(given, whole - start) for start in range(0, whole, given)]
        if split.ndim == 0 or sum(given) != whole or min(given, default=0) < 0:
            raise ShapeError(f"split is {given}, expected a size above 0, or sizes that add up to {whole}")
        return list(given)


@attributes
class ConcatFromSequence(ReadingSequence, SequenceOp):
    """Join the tensors along an axis, which with new_axis is a new one."""

    name = "ConcatFromSequence"
    axis: int
    new_axis: bool = False
    own_inputs = 1
    result = None

    def compute(self, items: _Items) -> Array:
        with blaming(self.name):
            if not (arrays := items.arrays):
                raise ShapeError("the sequence is empty, expected at least one tensor")
            axis = axis_in(arrays[0].ndim + self.new_axis, self.axis, "the result")
            try:
                return np.stack(arrays, axis) if self.new_axis else np.concatenate(arrays, axis)
            except ValueError:
                shapes = ", ".join(map(str, list(dict.fromkeys(array.shape for array in arrays))[:4]))
                raise ShapeError(f"the sequence has the shapes {shapes}, which do not join on axis {axis}") from None

    def on_array(self, apply: Callable[..., Any], array: Any, axis: int, *others: Any) -> Any:
        rank = array.spec.ndim - (not self.new_axis)
        if not -rank <= self.axis < rank:
            return None
        order = [each for each in range(array.spec.ndim) if each != axis]
        order.insert(self.axis % rank, axis)
        stacked = apply("Transpose", array, perm=order)
        return stacked if self.new_axis else merge_axes(apply, stacked, self.axis % rank)


def merge_axes(apply: Callable[..., Any], array: Any, axis: int) -> Any:
    """Write the nodes that make this axis and the next into one."""
    before, first, second, after = (
        apply("Shape", array, start=start, end=end)
        for start, end in itertools.pairwise([0, axis, axis + 1, axis + 2, None])
    )
    shape = apply("Concat", before, apply("Mul", first, second), after, axis=0)
    return apply("Reshape", array, shape, allowzero=True)


SEQUENCE_OPS: dict[str, type[SequenceOp]] = {op.__name__: op for op in [*SequenceOp.__subclasses__(), SequenceEmpty]}
