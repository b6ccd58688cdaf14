"""Following one axis, such as that of time or of the rows, from the inputs of a node to its outputs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nd._core.traits import Separable
from nd.call import Call
from nd.shapes import Size


class Passage(NamedTuple):
    """Where a followed axis lies in each input and output of a call that treats it place by place."""

    inputs: list[int | None]
    outputs: list[int]


def passage(call: Call, axes: Mapping[int, int]) -> Passage | None:
    """The way of an axis through a call, from its place in some of the inputs. None if the call mixes its places."""
    if not isinstance(call.op, Separable):
        return None
    inputs, outputs = call.op.axis_labels(call)
    label, *others = {inputs[at][axis] if axis < len(inputs[at]) else None for at, axis in axes.items()}
    if label is None or others or not all(label in each for each in outputs):
        return None
    given = [
        each.index(label) if spec and label in each else None for each, spec in zip(inputs, call.inputs, strict=True)
    ]
    return Passage(given, [each.index(label) for each in outputs])


def exact_quotient(size: Size, divisor: Size) -> Size | None:
    """None unless the division leaves nothing, whatever the names stand for."""
    if divisor == 0:
        return None
    quotient = size // divisor
    return quotient if quotient * divisor == size and "//" not in str(quotient) else None


def places_after_reshape(before: Size, shape: Sequence[Size]) -> list[tuple[int, Size, Size]]:
    """The axes of a new shape that can hold an axis which repeats `before` times in the order of the elements.

    Each comes with the repeats that lie within it, and with the product of the axes after it.
    """
    found: list[Any] = [(axis, exact_quotient(before, math.prod(shape[:axis]))) for axis in range(len(shape))]
    return [(axis, outer, math.prod(shape[axis + 1 :])) for axis, outer in found if outer]
