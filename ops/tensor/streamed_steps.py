"""How the ops that shift, count or add up the steps of a sequence run chunk by chunk."""

from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core.timing import (
    TAKES_LENGTHS,
    TO_THE_END,
    Chunks,
    Last,
    Timed,
    Unstreamable,
    fixed_amount,
    lesser,
    values_of,
    varies,
)
from nd._core.traits import AxisLabels, Separable, Temporal
from nd.call import Call
from nd.shapes import Size, Spec

from .labels import AlongAxis, Gathering, OnFirstInput, Reducing
from .rules import replaced
from .streamed_windows import only_first_timed


def _position(bound: Size, size: Size) -> Size:
    """Where a bound of a slice lies on an axis of this size."""
    if isinstance(bound, int) and abs(bound) >= 2**31 - 1:
        return size if bound > 0 else 0
    return lesser(-lesser(-(bound + size if values_of(bound).max() < 0 else bound), 0), size)


def _counts_from_end(position: Any, size: Any) -> bool:
    """A file of a fixed length does not say which end a position belongs to, so it is taken to be the nearer."""
    return varies(position) if varies(size) else bool(2 * position > size)


class Cutting(Temporal, Separable):
    """Slice, which may trim, shift or thin out time, or take its last steps."""

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        op: Any = self
        cuts = op.cuts(*inputs)
        return range(inputs[0].ndim) if cuts is None else cuts

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        op: Any = self
        if not isinstance(x := inputs[0], Timed):
            raise Unstreamable("it cuts an array of a fixed size to the length of the sequence")
        cuts = op.cuts(*call.inputs)
        if not cuts or any(None in cut for cut in cuts.values()):
            raise Unstreamable("it has bounds that only the data will tell")
        start, end, step = cuts.pop(x.axis, (0, TO_THE_END, 1))
        if cuts:
            bounds = [chunks.sizes(column) for column in zip(*cuts.values(), strict=True)]
            shape = replaced(call.outputs["output"].shape, x.axis, x.spec.shape[x.axis])
            x = x.holding(chunks.run(op, [x.chunk, *bounds[:2], list(cuts), bounds[2]])[0])
            x = attrs.evolve(x, spec=Spec(x.spec.dtype, shape))
        if step < 0:
            raise Unstreamable("it runs backward in time")
        size = x.spec.shape[x.axis]
        start, end = _position(start, size), _position(end, size)
        if not _counts_from_end(end, size):
            raise Unstreamable("it takes a fixed part of the sequence")
        if _counts_from_end(start, size):
            last = chunks.last_steps(x, fixed_amount(size - start, "a start"))
            count = fixed_amount(end - start, "an end")
            return [Last(chunks.apply("Slice", last.chunk, [0], [count], [x.axis], [step]))]
        before, after = fixed_amount(start, "a start"), size - end
        like = chunks.fixed_lengths.get((end - start, x.rate))
        if like is not None and values_of(x.length - before - like).min() >= 0:
            after = x.length - before - like
        x = chunks.crop(x, before, after)
        if step > 1:
            x = chunks.windows(x, 1, step)
            x = x.holding(chunks.apply("Slice", x.chunk, [0], [TO_THE_END], [x.axis], [step]))
        return [x]


class Picking(Temporal, Gathering):
    """Gather, which may take one of the last steps."""

    axis: int

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        x, indices = inputs[0], call.inputs[1]
        if isinstance(x, Timed) and indices and indices.values and indices.size == 1:
            size = x.spec.shape[x.axis]
            if _counts_from_end(position := _position(indices.values[0], size), size):
                last = chunks.last_steps(x, fixed_amount(size - position, "an index"))
                return [Last(chunks.apply("Gather", last.chunk, np.zeros(indices.sizes, np.int64), axis=x.axis))]
        raise Unstreamable("it picks steps from anywhere in the sequence")


class Padding(Temporal, Separable):
    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        op: Any = self
        amounts = op.amounts(inputs[0], inputs[1], inputs[3])
        return [axis for axis in range(inputs[0].ndim) if not amounts or amounts[axis] != (0, 0)]

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        op: Any = self
        x, value = only_first_timed(inputs), inputs[2]
        if not (amounts := op.amounts(call.inputs[0], call.inputs[1], call.inputs[3])):
            raise Unstreamable("it has amounts that only the data will tell")
        before, after = amounts[x.axis]
        amounts[x.axis] = 0, 0
        if set(amounts) != {(0, 0)}:
            pads = chunks.sizes([pair[end] for end in (0, 1) for pair in amounts])
            shape = replaced(call.outputs["output"].shape, x.axis, x.spec.shape[x.axis])
            x = attrs.evolve(x.holding(chunks.run(op, [x.chunk, pads, value])[0]), spec=Spec(x.spec.dtype, shape))
        before, cut = fixed_amount(before, "padding"), lesser(after, 0)
        if before < 0 or cut != 0:
            x = chunks.crop(x, max(-before, 0), -cut)
        return [chunks.pad(x, max(before, 0), after - cut, op.mode, value or 0)]


class Joining(Temporal, AlongAxis):
    """Concat, which may put fixed steps before and after a sequence."""

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        at, *others = [at for at, each in enumerate(inputs) if isinstance(each, Timed)]
        if others:
            raise Unstreamable("it puts one sequence after another")
        x, axis = inputs[at], self.axis
        sizes = [fixed_amount(each.spec.shape[axis], "a part") if each is not x else 0 for each in inputs]
        before, after = sum(sizes[:at]), sum(sizes[at:])
        if not (chunks.at_edges and before + after):
            return [chunks.pad(x, before, after)]
        made = chunks.pad(x, before, after)
        indices, apply = chunks.indices(made), chunks.apply
        in_tail = apply("Max", apply("Sub", indices, chunks.length(x.length)), apply("Min", indices, before - 1))
        places = apply("Min", apply("Max", in_tail, 0), before + after - 1)
        fixed = apply("Gather", apply("Concat", *inputs[:at], *inputs[at + 1 :], axis=axis), places, axis=axis)
        return [chunks.pad(x, before, after, value=made.holding(fixed))]


class Accumulating(Temporal, Separable):
    """CumSum, which carries its total."""

    exclusive: bool
    reverse: bool

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        return inputs[1].values or range(inputs[0].ndim)

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        x, axis = only_first_timed(inputs), call.inputs[1]
        if self.reverse or not axis or not axis.values:
            raise Unstreamable("it runs backward in time" if self.reverse else "it has an axis that the data tells")
        total = chunks.state(x, Spec(x.spec.dtype, replaced(x.spec.shape, x.axis, 1)))
        terms = chunks.apply("Concat", total, chunks.pad(x, 0, 0).chunk, axis=x.axis)
        sums = chunks.apply("CumSum", terms, x.axis)
        chunks.keep(total, chunks.apply("Slice", sums, [-1], [TO_THE_END], [x.axis]))
        start, end = (0, -1) if self.exclusive else (1, TO_THE_END)
        return [x.holding(chunks.apply("Slice", sums, [start], [end], [x.axis]))]


class Totalling(Temporal, Reducing):
    """A reduction. A sum over time streams if it only adds to a state that is fed back."""

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        op: Any = self
        if op.on_sizes is not np.add or not chunks.only_feeds_back or not isinstance(inputs[0], Timed):
            raise Unstreamable("it reduces over time, and so needs the whole sequence")
        total = chunks.state(x := only_first_timed(inputs), *call.outputs.values())
        [added] = chunks.run(op, [chunks.pad(x, 0, 0).chunk, inputs[1]])
        chunks.keep(total, made := chunks.apply("Add", total, added))
        return [Last(made)]


def _broadcast(chunks: Chunks, source: Any, spec: Spec) -> Timed:
    """A value, with or without time, repeated to a Spec that has it."""
    axes = [axis for axis, size in enumerate(spec.shape) if varies(size)]
    if isinstance(source, Timed):
        axis = source.axis + spec.ndim - source.spec.ndim
        if axes not in ([], [axis]) or spec.shape[axis] != source.spec.shape[source.axis]:
            raise Unstreamable("it repeats the sequence along time")
        made = chunks.apply("Expand", source.chunk, chunks.sizes(replaced(spec.shape, axis, 1)))
        return attrs.evolve(source, chunk=made, axis=axis)
    if len(axes) != 1:
        raise Unstreamable("it makes an array with two axes of time" if axes else "it uses the length as a number")
    steps = chunks.generated(spec, axes[0])
    made = chunks.apply("Expand", source, chunks.sizes(replaced(spec.shape, axes[0], chunks.count(steps))))
    return attrs.evolve(steps, chunk=made, is_uniform=True)


class Repeating(Temporal, Separable):
    """The op repeats its first input, so that an axis of size 1 may become one of time."""


class Expanding(Repeating):
    def axis_labels(self, call: Call) -> AxisLabels:
        (source, _), outputs = super().axis_labels(call)
        shape = call.inputs[1] and call.inputs[1].values
        named = [label for label, size in enumerate(shape or (), -len(shape or ())) if size != 1]
        return AxisLabels([[None if not shape or label in named else label for label in source], ()], outputs)

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        return [_broadcast(chunks, inputs[0], call.outputs["output"])]


class Tiling(Repeating):
    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        return [axis for axis, count in enumerate(inputs[1].values or [0] * inputs[0].ndim) if count != 1]

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        source, repeats = inputs[0], (call.inputs[1] and call.inputs[1].values) or ()
        if isinstance(source, Timed) or any(varies(n) and source.spec.shape[at] != 1 for at, n in enumerate(repeats)):
            raise Unstreamable("it repeats the sequence along time")
        tiled = chunks.apply("Tile", source, chunks.sizes([1 if varies(count) else count for count in repeats]))
        return [_broadcast(chunks, tiled, call.outputs["output"])]


class Filling(Temporal):
    """ConstantOfShape."""

    value: Any

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        spec = call.outputs["output"]
        return [_broadcast(chunks, np.array(self.value, spec.dtype), spec)]


class Counting(Temporal):
    """Range, which may number the steps."""

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        spec = call.outputs["output"]
        if not varies(*spec.shape):
            raise Unstreamable("it counts to a limit that does not follow the length of the sequence")
        steps = chunks.generated(spec, 0)
        start, _, delta = inputs
        indices = chunks.indices(steps)
        if chunks.at_edges:  # a node that checks its values would refuse those before the start
            indices = chunks.apply("Max", indices, 0)
        counts = chunks.apply("Cast", indices, to=spec.dtype)
        return [steps.holding(chunks.apply("Add", chunks.apply("Mul", counts, delta), start))]


class Masking(Temporal):
    """SequenceMask, whose lengths could be meant for a chunk as well as for the whole."""

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        raise Unstreamable(TAKES_LENGTHS)


class Converting(Temporal, Separable):
    """Cast, by which a length may reach a Range of floats."""

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        return [attrs.evolve(call.outputs["output"], values=inputs[0].spec.values)]


class ConvertingAlike(Temporal, OnFirstInput):
    """CastLike, which reads only the dtype of its second input."""

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        return ()

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        source, spec = inputs[0], call.outputs["output"]
        if isinstance(source, Timed):
            return [source.holding(chunks.apply("Cast", source.chunk, to=spec.dtype))]
        if varies(*source.spec.values or ()):
            return [attrs.evolve(spec, values=source.spec.values)]
        return [chunks.apply("Cast", source, to=spec.dtype)]
