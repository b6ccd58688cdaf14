"""Ops that change the resolution of an image or a signal."""

import math
from fractions import Fraction
from typing import Any, ClassVar, Literal, NamedTuple

import attrs
import numpy as np

from nd._core import traits
from nd._core.declaration import Example, Op, attributes, op
from nd.attributes import MAY_BE_NAN
from nd.errors import ArgumentError, ShapeError
from nd.shapes import Expr, Size, Spec, fresh, provably_differ, show_shape

from .gradients import resizing
from .rules import ANY, FLOAT, NUMBER, Outputs, Sizes, axes_in, need_rank, need_shape, sizes_in, unknown
from .streamed_windows import Resampling, Shuffling
from .terms import F, Term, Terms

_SIGNIFICAND_BITS = 24


class Scaling(NamedTuple):
    """How Resize changes one axis."""

    axis: int
    input: Any
    output: Any
    scale: float | None
    """None stands for output / input."""


def _floats(*values: float) -> np.ndarray[Any, Any]:
    return np.array(values, np.float32)


@op("Resize")
class Resize(traits.Differentiable, Resampling, Op):
    """Resample X along `axes`, by default all, to `sizes` or to floor(size * scale). An empty input counts as absent.

    Sizes and coordinates are computed in float32, as in onnxruntime. Past its ends an axis repeats its edge, unless
    exclude_outside leaves those taps out. Interpolated integers are rounded to the nearest, and saturate.
    nearest_mode `simple` is that of opset 10: `ceil` along an axis that shrinks, and otherwise `floor`.
    roi has the start on each axis and then the ends, as fractions. Only tf_crop_and_resize reads it.
    """

    mode: Literal["nearest", "linear", "cubic"] = "nearest"
    coordinate_transformation_mode: Literal[
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ] = "half_pixel"
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"] = "round_prefer_floor"
    antialias: bool = False
    axes: tuple[int, ...] | None = None
    cubic_coeff_a: float = -0.75
    exclude_outside: bool = False
    extrapolation_value: float = attrs.field(default=0.0, metadata=MAY_BE_NAN)
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch"
    shape_giving = ("scales", "sizes")
    examples = (
        Example((2, 3, 4, 5), None, _floats(1, 1, 2, 1.5)),
        Example((2, 3, 4, 5), None, None, [7, 3], axes=(2, 3), mode="linear"),
        Example((2, 3, 9), None, _floats(1, 1, 0.6), mode="linear", coordinate_transformation_mode="align_corners"),
        Example((5, 6), [0.1, 0.2, 0.9, 1.2], None, [3, 8], coordinate_transformation_mode="tf_crop_and_resize"),
    )

    @property
    def crops(self) -> bool:
        return self.coordinate_transformation_mode == "tf_crop_and_resize"

    def infer(self, X: Spec, roi: Spec | None = None, scales: Spec | None = None, sizes: Spec | None = None) -> Outputs:
        dtype = (ANY if self.mode == "nearest" else NUMBER).shared(X=X)
        shape = list(X.shape)
        for axis, size, count, _ in self.scalings(X, roi, scales, sizes):
            if size == 0 and provably_differ(count, 0):
                raise ShapeError(f"X has shape {show_shape(X.shape)}, expected elements on axis {axis} to make {count}")
            shape[axis] = count
        return {"Y": Spec(dtype, shape)}

    def scalings(self, X: Spec, roi: Spec | None, scales: Spec | None, sizes: Spec | None) -> list[Scaling]:
        """One for each of `axes`."""
        need_rank("X", X, 1)
        axes = axes_in(X.ndim, self.axes or range(X.ndim), "X")
        roi, scales, sizes = (None if spec is None or spec.size == 0 else spec for spec in (roi, scales, sizes))
        if self.crops and roi is not None:
            FLOAT.shared(roi=roi)
            need_shape("roi", roi, (2 * len(axes),), "a start and an end for each resized axis")
        old = [X.shape[axis] for axis in axes]
        if scales is not None and sizes is None:
            new, factors = self._by_scales(old, scales)
        elif sizes is not None and scales is None:
            new, factors = self._by_sizes(old, sizes)
        else:
            raise ArgumentError(f"{'both' if sizes else 'neither'} of scales and sizes came, expected exactly one")
        return list(map(Scaling, axes, old, new, factors))

    def _by_scales(self, old: list[Size], scales: Spec) -> tuple[Sizes, list[Any]]:
        FLOAT.shared(scales=scales)
        need_shape("scales", scales, (len(old),), "one for each resized axis")
        if self.keep_aspect_ratio_policy != "stretch":
            raise ArgumentError(f"keep_aspect_ratio_policy is {self.keep_aspect_ratio_policy!r}, which needs sizes")
        if scales.values is None:
            return unknown(len(old)), [None] * len(old)
        if not all(2**-31 < scale < 2**31 for scale in scales.values):
            raise ArgumentError(f"scales is {list(scales.values)}, expected numbers between 2**-31 and 2**31")
        factors = _floats(*scales.values).tolist()
        return tuple(map(_scaled, old, factors)), factors

    def _by_sizes(self, old: list[Any], sizes: Spec) -> tuple[Sizes, list[Any]]:
        need_shape("sizes", sizes, (len(old),), "one for each resized axis")
        new = sizes_in("sizes", Spec(sizes.dtype, (len(old),), sizes.values))
        if self.keep_aspect_ratio_policy == "stretch":
            return new, [None] * len(old)
        if any(isinstance(size, Expr) for size in (*old, *new)):
            return unknown(len(old)), [None] * len(old)
        if 0 in old:
            raise ShapeError(f"the resized axes of X are {show_shape(old)}, which have no aspect ratio to keep")
        lengths = _floats(*map(int, old))
        ratios = np.array(new, np.float32) / lengths
        scale = ratios.min() if self.keep_aspect_ratio_policy == "not_larger" else ratios.max()
        return tuple(math.floor(size + 0.5) for size in (lengths * scale).tolist()), [float(scale)] * len(old)

    gradient = resizing.resize


def _scaled(size: Any, scale: float) -> Size:
    """The floor of size * scale, where the product is rounded to float32. It is whole-number arithmetic on the size."""
    exact = Fraction(scale)
    meant = exact.limit_denominator(1024)
    if meant and -(2**-25) <= exact / meant - 1 <= 2**-23:  # the product's rounding undoes that of the scale
        return size * meant.numerator // meant.denominator  # type: ignore[no-any-return]
    if isinstance(size, Expr):
        return fresh()
    product = size * exact.numerator
    half_step = 0
    while product >= max(2 * half_step, 1) << _SIGNIFICAND_BITS:  # so a plan serves the sizes within a factor of 2
        half_step = max(2 * half_step, 1)
    return (product + half_step) // exact.denominator  # type: ignore[no-any-return]


@attributes
class _Blocks(traits.Differentiable, Shuffling, Op):
    blocksize: int = attrs.field(validator=attrs.validators.ge(1))
    mode: Literal["dcr", "crd"] = "dcr"
    to_space: ClassVar[bool]

    def split(self, deep: Sizes) -> tuple[Sizes, Sizes, tuple[int, ...]]:
        """Both sides' shapes with the blocks on axes of their own, and the permutation from the first to the second.

        `deep` is the shape of the first, the side with more channels.
        """
        (batch, channels, height, width), side = deep, self.blocksize
        depth = channels // side**2
        blocks = (side, side, depth) if self.mode == "dcr" else (depth, side, side)
        order = (0, 3, 4, 1, 5, 2) if self.mode == "dcr" else (0, 1, 4, 2, 5, 3)
        return (batch, *blocks, height, width), (batch, depth, height, side, width, side), order

    def _need_multiple(self, input: Spec, axis: int, of: int) -> None:
        if provably_differ(input.shape[axis] % of, 0):
            expected = f"a multiple of {of} on axis {axis}, as blocksize is {self.blocksize}"
            raise ShapeError(f"input has shape {show_shape(input.shape)}, expected {expected}")

    def gradient(self, g: Term, y: Term, x: Term) -> Terms:
        inverse = F.SpaceToDepth if self.to_space else F.DepthToSpace
        return (inverse(g, blocksize=self.blocksize, mode=self.mode),)


@op("DepthToSpace")
class DepthToSpace(_Blocks):
    """Spread the channels of (batch, channels, height, width) over square blocks of pixels.

    The channel axis counts (row, column, depth) in mode `dcr`, and (depth, row, column) in `crd`, a pixel shuffle.
    """

    to_space = True
    examples = (Example((2, 12, 3, 5), blocksize=2), Example((2, 18, 4, 5), blocksize=3, mode="crd"))

    def infer(self, input: Spec) -> Outputs:
        need_rank("input", input, 4, 4)
        (batch, channels, height, width), side = input.shape, self.blocksize
        self._need_multiple(input, 1, side**2)
        return {"output": Spec(input.dtype, (batch, channels // side**2, height * side, width * side))}


@op("SpaceToDepth")
class SpaceToDepth(_Blocks):
    """The inverse of DepthToSpace: each square block of pixels becomes channels."""

    to_space = False
    examples = (Example((2, 3, 4, 10), blocksize=2), Example((2, 5, 6, 9), blocksize=3, mode="crd"))

    def infer(self, input: Spec) -> Outputs:
        need_rank("input", input, 4, 4)
        (batch, channels, height, width), side = input.shape, self.blocksize
        self._need_multiple(input, 2, side)
        self._need_multiple(input, 3, side)
        return {"output": Spec(input.dtype, (batch, channels * side**2, height // side, width // side))}
