"""Values with time that meet in a node, meet a constant, or are reshaped."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import attrs
import numpy as np

from nd._core.timing import Timed, Unstreamable, varies
from nd.ops.tensor.rules import replaced
from nd.shapes import Spec, provably_differ

from ...structure import Value
from ..following import exact_quotient, places_after_reshape
from .chunks import ChunkWriter, Condition


def aligned(chunks: ChunkWriter, values: Sequence[Timed]) -> list[Timed]:
    """The values with the same steps in their chunks. Each waits for the one that lags most."""
    varied = [x for x in values if not x.is_uniform] or list(values[:1])
    first = varied[0]
    for x in values:
        sizes = [
            each.outer * each.inner * (each.rate * first.rate.denominator * x.rate.denominator).numerator
            for each in (x, first)
        ]
        if sizes[0] != sizes[1] or (x in varied and (x.outer, x.inner) != (first.outer, first.inner)):
            raise Unstreamable("its inputs pass at different rates, or have time in different places")
        if x in varied and x.length != first.length:
            if provably_differ(x.length, first.length):
                raise Unstreamable("it broadcasts one step over the whole sequence")
            chunks.conditions[Condition(chunks.node.label, x.length - first.length)] = None
    ready = functools.reduce(np.minimum, [x.ready for x in varied])
    return [chunks.delayed(x, ready) if x in varied else x for x in values]


def stretched(chunks: ChunkWriter, value: Value, axis: int, x: Timed) -> Value:
    """A chunk of a value that a file of a fixed length has for each step: it is the same for all, or counts them."""
    count = chunks.sizes(replaced((1,) * value.spec.ndim, axis, chunks.count(x)))  # type: ignore[arg-type,union-attr]
    if axis in chunks.repeated.get(value, ()):
        return chunks.apply("Expand", chunks.apply("Slice", value, [0], [1], [axis]), count)
    if value.data is not None and value.data.size:
        first, second = (value.data.take([at], axis) for at in (0, 1))
        if (value.data == first).all():
            return chunks.apply("Expand", first, count)
        is_whole = value.data.dtype != bool and not (value.data % 1).any()
        if is_whole and (x.outer, x.inner) == (1, 1) and (np.diff(value.data, axis=axis) == second - first).all():
            steps = chunks.apply("Cast", chunks.apply("Reshape", chunks.indices(x), count), to=first.dtype)
            return chunks.apply("Add", chunks.apply("Mul", steps, second - first), first)
    raise Unstreamable(f"it reads {value.name} along time, which is not an input named in time=")


def reshaped(chunks: ChunkWriter, x: Timed, spec: Spec | None) -> Timed:
    """x with the shape of that Spec. Axes may merge with time, or split off it, on either side."""
    shape = x.spec.shape
    before, after = math.prod(shape[: x.axis]) * x.outer, x.inner * math.prod(shape[x.axis + 1 :])
    places = places_after_reshape(before, spec.shape) if spec else []
    if varies(*shape):
        places = [place for place in places if spec and varies(spec.shape[place[0]]) and not varies(place[2])]
    elif shape[x.axis] == 1 and len(places := [place for place in places if place[2] == after] or places) > 1:
        raise Unstreamable("it leaves open which axis of size 1 is time; export the model for a longer sequence")
    if not spec or not places:
        raise Unstreamable("it spreads time over several axes")
    axis, outer, rest = places[-1]
    inner: Any = exact_quotient(after, rest)
    if inner is None or isinstance(inner, int):
        common: Any = math.prod(size for size in spec.shape[axis + 1 :] if not isinstance(size, int))
        numerator, denominator = exact_quotient(after, common), exact_quotient(rest, common)
        if not isinstance(numerator, int) or not isinstance(denominator, int):
            raise Unstreamable("it cuts time into frames of a free size")
        ratio, inner = Fraction(numerator, denominator), 1
        if (group := ratio.denominator) > 1:
            if x.length % group != 0:
                chunks.conditions[Condition(chunks.node.label, x.length % group)] = None
            x = chunks.windows(x, group, group)
        x = chunks.upsampled(x, x.chunk, ratio.numerator)
    chunk = chunks.apply("Reshape", x.chunk, chunks.sizes(replaced(spec.shape, axis, -1)))
    is_uniform = x.is_uniform and (before, after) == (math.prod(spec.shape[:axis]) * x.outer, rest * x.inner)
    return attrs.evolve(x, chunk=chunk, axis=axis, outer=outer, inner=inner, is_uniform=is_uniform)
