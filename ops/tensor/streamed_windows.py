"""How the ops that slide a window along time run chunk by chunk."""

from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from nd._core.timing import TO_THE_END, Chunks, Timed, Unstreamable, fixed_amount, values_of
from nd._core.traits import AxisLabels, Separable, Temporal
from nd.call import Call
from nd.shapes import Size, Spec, is_float

from .geometry import Geometry
from .labels import OnFirstInput
from .rules import replaced


def only_first_timed(inputs: Sequence[Any]) -> Timed:
    if not isinstance(inputs[0], Timed) or any(isinstance(each, Timed) for each in inputs[1:]):
        raise Unstreamable("it has a parameter that changes with time")
    return inputs[0]


class _Windows(Temporal, OnFirstInput):
    def layout(self, call: Call, X: Spec | None = None) -> Geometry:
        op: Any = self
        geometry: Geometry = op.geometry(X or call.inputs[0], *call.inputs[1:2])
        return geometry

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        op: Any = self
        at = op.geometry(*inputs[:2])
        is_bound = bool(getattr(self, "output_shape", None))
        forms = zip(at.kernel, at.strides, at.before, at.after, strict=True)
        return [1, *(axis for axis, form in enumerate(forms, 2) if is_bound or form != (1, 1, 0, 0))]

    def place_of_time(self, call: Call, x: Timed) -> int:
        if x.axis < 2:
            raise Unstreamable("it takes time for its channels" if x.axis else "it counts places in the whole sequence")
        return x.axis - 2


def _pads(geometry: Geometry, at: int, before: int, after: int) -> list[int]:
    """Explicit pads, with these on the axis of time."""
    pads = [*replaced(geometry.before, at, before), *replaced(geometry.after, at, after)]
    if not all(isinstance(each, int) for each in pads):
        raise Unstreamable("it pads another axis by an amount that depends on a free size")
    return pads  # type: ignore[return-value]


class Sliding(_Windows):
    """A convolution or a pool. It runs unpadded along time, on each chunk with the steps before it."""

    reads_borders = True

    def padding(self, chunks: Chunks, call: Call, *inputs: Any) -> Any:
        """The value that its padding stands for."""
        return 0

    def corrected(self, chunks: Chunks, made: Timed, taps: Any, before: int, length: Size, after: Size) -> Timed:
        """The output at the edges, where a window may hold padding. `taps` has the step that each of its taps reads."""
        return made

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        op: Any = self
        x = only_first_timed(inputs)
        if "Indices" in call.outputs:
            raise Unstreamable("it counts places in the whole sequence")
        at, geometry = self.place_of_time(call, x), self.layout(call)
        stride, taps = geometry.strides[at], np.arange(geometry.kernel[at]) * geometry.dilations[at]
        span = int(taps[-1]) + 1
        before = 0 if values_of(geometry.before[at]).max() <= 0 else fixed_amount(geometry.before[at], "padding")
        length = x.padded_length
        endless = self.layout(call, Spec(x.spec.dtype, replaced(x.spec.shape, x.axis, length)))
        after = (endless.output[at] - 1) * stride + span - before - length
        if before or values_of(after).max() > 0:
            x = chunks.pad(x, before, after, value=self.padding(chunks, call, *inputs))
        windows = chunks.windows(x, span, stride)
        unpadded = attrs.evolve(op, auto_pad="notset", pads=tuple(_pads(geometry, at, 0, 0)))
        made = windows.holding(chunks.run(unpadded, [windows.chunk, *inputs[1:]])[0])
        if not chunks.at_edges:
            return [made]
        starts = chunks.apply("Unsqueeze", chunks.apply("Mul", chunks.indices(made), stride), [1])
        return [self.corrected(chunks, made, chunks.apply("Add", starts, taps), before, length, endless.after[at])]


class SlidingOverCodes(Sliding):
    """A convolution of integers, which pads with the zero point."""

    def padding(self, chunks: Chunks, call: Call, *inputs: Any) -> Any:
        return dict(zip(call.input_names, inputs, strict=True))["x_zero_point"] or 0


class SlidingMaximum(Sliding):
    def axis_labels(self, call: Call) -> AxisLabels:
        inputs, outputs = super().axis_labels(call)
        return AxisLabels(inputs, [() if name == "Indices" else outputs[0] for name in call.outputs])

    def padding(self, chunks: Chunks, call: Call, *inputs: Any) -> Any:
        dtype = inputs[0].spec.dtype
        return -np.inf if is_float(dtype) else np.iinfo(dtype).min


class SlidingMean(Sliding):
    count_include_pad: bool

    def corrected(self, chunks: Chunks, made: Timed, taps: Any, before: int, length: Size, after: Size) -> Timed:
        start, end = (0, before + length + after) if self.count_include_pad else (before, before + length)
        counted = chunks.apply("Cast", chunks.within(made, taps, start, end), to=made.spec.dtype)
        share = chunks.apply("ReduceMean", counted, [1], keepdims=False)
        return made.holding(chunks.apply("Div", made.chunk, chunks.along(made, share)))


class Spreading(_Windows):
    """A transposed convolution. Each stride of its output is complete once the last input that adds to it is there."""

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        op: Any = self
        x = only_first_timed(inputs)
        at, geometry = self.place_of_time(call, x), self.layout(call)
        stride, span = geometry.strides[at], (geometry.kernel[at] - 1) * geometry.dilations[at] + 1
        before, after = (fixed_amount(each[at], "padding") for each in (geometry.before, geometry.after))
        extra = op.output_padding or (0,) * len(geometry.kernel)
        earlier = (span - 1) // stride  # inputs that reach into a stride, beside its own
        lengthened = span - stride + extra[at] - after
        later = max(-(-lengthened // stride), 0)
        windows = chunks.windows(chunks.pad(x, earlier, later) if earlier or later else x, earlier + 1, 1)
        pads = np.reshape(_pads(geometry, at, earlier * stride, span - stride + extra[at]), (2, -1))
        pads[1] -= extra
        settings = dict(pads=tuple(np.maximum(pads, 0).ravel().tolist()), auto_pad="notset", output_shape=None)
        op = attrs.evolve(op, output_padding=tuple(np.maximum(-pads[1], 0).tolist()), **settings)
        made = chunks.upsampled(windows, chunks.run(op, [windows.chunk, *inputs[1:]])[0], stride)
        return [chunks.crop(attrs.evolve(made, spec=call.outputs["Y"]), before, later * stride - lengthened)]


class Framing(Temporal, Separable):
    """STFT, whose frames are windows."""

    reads_borders = True

    def axis_labels(self, call: Call) -> AxisLabels:
        return AxisLabels([["row"], (), (), ()], [["row"]])

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        op: Any = self
        x, (signal, step, window, length) = only_first_timed(inputs), call.inputs
        span = op.length_of(signal, window, length)
        if x.axis != 1 or not step or not step.values or not isinstance(span, int) or not (window or length):
            raise Unstreamable("it has no frames of a fixed length along time")
        frames = chunks.windows(x, span, fixed_amount(step.values[0], "a step"))
        return [frames.holding(chunks.run(op, [frames.chunk, *inputs[1:]])[0])]


class Shuffling(Temporal, OnFirstInput):
    """DepthToSpace and SpaceToDepth, which make a block of steps from one, or one from a block."""

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        op: Any = self
        if (x := inputs[0]).axis == 1:
            raise Unstreamable("it takes time for its channels")
        if (x.outer, x.inner) != (1, 1):
            raise Unstreamable("it runs along an axis in which a reshape has mixed time with other axes")
        if op.to_space:
            return [chunks.upsampled(x, chunks.run(op, [x.chunk])[0], op.blocksize)]
        blocks = chunks.windows(x, op.blocksize, op.blocksize)
        return [blocks.holding(chunks.run(op, [blocks.chunk])[0])]


class Resampling(Temporal, OnFirstInput):
    """Resize, which may stretch time by a whole factor."""

    def mixed_axes(self, *inputs: Any) -> Iterable[int]:
        op: Any = self
        return [each.axis for each in op.scalings(*inputs) if each.scale != 1 or op.crops]

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        op: Any = self
        x = only_first_timed(inputs)
        changed = [each for each in op.scalings(*call.inputs) if each.input != each.output]
        if op.crops or op.keep_aspect_ratio_policy != "stretch":
            raise Unstreamable("it takes its scale from the whole sequence")
        if not changed:
            return [x]
        old, new = x.spec.shape[x.axis], call.outputs["Y"].shape[x.axis]
        factor = new // old
        if not isinstance(factor, int) or factor * old != new:
            raise Unstreamable("it resizes time by a factor that is no whole number")
        before, after = self._reach(factor)
        wide = chunks.windows(chunks.pad(x, before, after, "edge"), before + 1 + after, 1) if factor > 1 else x
        amounts: list[Any]
        if changed[0].scale:
            amounts = [np.array([each.scale for each in changed], np.float32)]
        else:
            count = chunks.apply("Mul", chunks.count(wide), factor)
            amounts = [None, chunks.sizes([count if each.axis == x.axis else each.output for each in changed])]
        [made] = chunks.run(attrs.evolve(op, axes=tuple(each.axis for each in changed)), [wide.chunk, None, *amounts])
        if before or after:
            made = chunks.apply("Slice", made, [before * factor], [-after * factor or TO_THE_END], [x.axis])
        return [chunks.upsampled(wide, made, factor)]

    def _reach(self, factor: int) -> tuple[int, int]:
        """How many steps before and after its own an output reads."""
        op: Any = self
        mode = op.coordinate_transformation_mode
        if factor == 1:
            return 0, 0
        if mode == "align_corners" or op.exclude_outside or op.antialias:
            raise Unstreamable("it places its samples by the length of the whole sequence")
        is_centred = mode in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
        if op.mode != "nearest":
            return (2, 2) if op.mode == "cubic" else (int(is_centred), 1)
        if is_centred and op.nearest_mode.startswith("round"):
            return 0, 0
        rounds_down = op.nearest_mode in ("floor", "simple")
        return int(is_centred and rounds_down), int(not rounds_down)
