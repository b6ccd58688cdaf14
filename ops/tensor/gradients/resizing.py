"""The gradient of Resize."""

from typing import Any

from nd._core.declaration import changed_attributes
from nd.errors import UnsupportedError

from ..terms import F, Term, Terms, identity, moved


def resize(op: Any, g: Term, y: Term, x: Term, roi: Term, scales: Term, sizes: Term) -> Terms:
    """Along each axis Resize is a product with a matrix, which is what it makes of the identity."""
    if op.crops or op.keep_aspect_ratio_policy != "stretch":
        raise UnsupportedError("it has no gradient with tf_crop_and_resize or a keep_aspect_ratio_policy")
    has_scales = scales is not None and scales.spec.size != 0
    is_shifted = op.coordinate_transformation_mode == "tf_half_pixel_for_nn"
    for at, axis in enumerate(each % x.ndim for each in op.axes or range(x.ndim)):
        size, count = x.shape[axis], y.shape[axis]
        is_unscaled = not has_scales or (scales.spec.values is not None and scales.spec.values[at] == 1)
        if size == count and is_unscaled and not is_shifted:
            continue
        extent = (F.Gather(scales, [at]), None) if has_scales else (None, [count])
        matrix = F.Resize(identity(size, g.dtype), None, *extent, **changed_attributes(op) | {"axes": (0,)})
        g = moved(F.MatMul(moved(g, [axis], g.ndim - 1), matrix), [g.ndim - 1], axis)
    return g, None, None, None
