"""Keras's masks. One may have holes or begin with padding, whereas the recurrent ops take a length for each row."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core import own_ops as ops
from nd.errors import ShapeError
from nd.shapes import show_shape

from .tensors import cast, expanded


def differs(x: Any, value: Any) -> Any:
    return ops.Not(ops.Equal(x, np.asarray(value, x.dtype))[0])[0]


def any_along(flags: Any, axis: int | list[int], keepdims: bool = False) -> Any:
    count = ops.ReduceSum(ops.Cast(flags, to="int32")[0], np.atleast_1d(axis), keepdims=keepdims)[0]
    return differs(count, 0)


def all_of(masks: Sequence[Any]) -> Any:
    """Where every mask is live. None stands for a mask that is live everywhere."""
    present = {id(mask): cast(mask, np.bool_) for mask in masks if mask is not None}
    return functools.reduce(lambda a, b: ops.And(a, b)[0], present.values()) if present else None


def any_of(masks: Sequence[Any]) -> Any:
    """Where some mask is live. None stands for a mask that is live everywhere."""
    if any(mask is None for mask in masks):
        return None
    return functools.reduce(lambda a, b: ops.Or(a, b)[0], {id(mask): cast(mask, np.bool_) for mask in masks}.values())


class LiveSteps:
    """Moves the unmasked steps of each row of a [B, T, features] sequence to its front, and results back again.

    `nd/graph/transforms/streaming/masks.py` recognises these very nodes, in saved files too.
    """

    def __init__(self, mask: Any) -> None:
        if mask.ndim != 2:
            raise ShapeError(f"the mask has shape {show_shape(mask.shape)}, expected (rows, steps)")
        self._live = mask if mask.dtype == np.bool_ else differs(mask, 0)
        self._so_far = ops.CumSum(cast(self._live, np.int64), 1)[0]
        self.lengths = cast(ops.ReduceSum(cast(self._live, np.float64), [1], keepdims=False)[0], np.int64)
        rows, times = (ops.Range(0, ops.Gather(ops.Shape(mask)[0], axis)[0], 1)[0] for axis in (0, 1))
        self._rows = ops.Expand(expanded(rows, 1, 2), ops.Shape(expanded(mask, 2))[0])[0]
        self._times = ops.Expand(times, ops.Shape(mask)[0])[0]

    def compact(self, x: Any) -> Any:
        # All masked steps go to the last place, which lies past the length of any row that has one.
        places = self._so_far * cast(self._live, np.int64) - 1
        return self._steps(x, ops.ScatterND(self._times * 0, self._pairs(places), self._times)[0])

    def spread(self, h: Any, zero_for_mask: bool) -> Any:
        """At a masked step Keras gives zeros, or repeats the last output if there has been one."""
        return _zero_unless(self._live if zero_for_mask else differs(self._so_far, 0), self._steps(h, self._so_far - 1))

    def last(self, state: Any, zero_for_mask: bool) -> Any:
        """What `spread` has at the last step, from the final h."""
        return _zero_unless(ops.Gather(self._live, -1, axis=1)[0] if zero_for_mask else differs(self.lengths, 0), state)

    def _steps(self, sequence: Any, times: Any) -> Any:
        return ops.GatherND(sequence, self._pairs(times))[0]

    def _pairs(self, times: Any) -> Any:
        return ops.Concat(self._rows, expanded(times, 2), axis=2)[0]


def _zero_unless(flags: Any, values: Any) -> Any:
    return ops.Where(ops.Unsqueeze(flags, [-1])[0], values, np.zeros((), values.dtype))[0]
