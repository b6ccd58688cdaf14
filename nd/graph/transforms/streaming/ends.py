"""Writing as padding a Concat that copies the first or the last step of a sequence, as pre-emphasis and deltas do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from ...structure import Builder, Graph, Node, Value, present


class _Copies(NamedTuple):
    source: Value
    step: int
    """0 or -1."""
    times: int = 1


def with_ends_as_padding(graph: Graph) -> Graph:
    """For a folded graph. The new nodes may refuse shapes that the old ones took, so it is only a second attempt."""
    producers = graph.producers()
    nodes = [each for node in graph.nodes for each in _as_padding(node, producers) or [node]]
    return graph if tuple(nodes) == graph.nodes else attrs.evolve(graph, nodes=nodes)


def _as_padding(node: Any, producers: Mapping[Value, Node]) -> list[Node] | None:
    if node.kind != "Concat" or not (spec := node.outputs[0].spec) or spec.values is not None:
        return None
    axis = node.op.axis % spec.ndim
    parts: list[Any] = [_copies(value, axis, producers) for value in node.inputs]
    if parts.count(None) != 1 or len(parts) == 1:
        return None
    at = parts.index(None)
    body, heads, tails = node.inputs[at], parts[:at], parts[at + 1 :]
    if any(each[:2] != (heads[0].source, 0) for each in heads):
        return None
    if any(each.step != -1 or each.source not in _ending_alike(body, axis, producers) for each in tails):
        return None
    build, before, after = Builder(node.name), *(sum(each.times for each in end) for end in (heads, tails))
    made = build.apply("Pad", body, [before, after], None, [axis], mode="edge")
    if heads and heads[0].source is not body:
        first = build.apply("Pad", heads[0].source, [before - 1, after], None, [axis], mode="edge")
        first = build.apply("Slice", first, [0], build.apply("Shape", made, start=axis, end=axis + 1), [axis])
        rest = build.apply("Pad", body, [0, after], None, [axis], mode="edge")
        # False throughout, but made from the data, so that it has the steps of that in a file of a fixed length too.
        is_first = build.apply("Pad", build.apply("Less", rest, rest), [before, 0], np.array(True), [axis])
        made = build.apply("Where", is_first, first, build.apply("Pad", rest, [before, 0], None, [axis]))
    build.add("Identity", [made], node.outputs)
    return build.nodes


def _copies(value: Any, axis: int, producers: Mapping[Value, Any]) -> _Copies | None:
    """None unless the value is the first or the last step of another, once or a fixed number of times."""
    if not (node := producers.get(value)) or not value.spec or not all(each.spec for each in present(node.inputs)):
        return None
    source, shape = node.inputs[0] if node.inputs else None, value.spec.shape
    if node.kind in ("Tile", "Expand") and _is_longer_only(source, value, axis):
        once, sizes = _copies(source, axis, producers), node.inputs[1].spec.values or ()
        times = sizes[axis] if len(sizes) == len(shape) else None
        return once._replace(times=times) if once and once.times == 1 and isinstance(times, int) and times else None
    if node.kind == "Unsqueeze" and _number(node.inputs[1]) in (axis, axis - len(shape)):
        picking = producers.get(source)  # type: ignore[arg-type]
        if picking and picking.kind == "Gather" and picking.op.axis in (axis, axis - len(shape)):
            step, is_scalar = _number(picking.inputs[1]), picking.inputs[0].spec.ndim == len(shape)
            return _Copies(picking.inputs[0], step) if step in (0, -1) and is_scalar else None
    start, end = _cut(node, axis) or (None, None)
    if (start, end) in ((0, 1), (-1, None)):
        return _Copies(node.inputs[0], -1 if start else 0)
    return None


def _ending_alike(value: Value, axis: int, producers: Mapping[Value, Any]) -> list[Value]:
    """The value, and any that it is the end of."""
    cut = _cut(node, axis) if (node := producers.get(value)) else None
    return [value, node.inputs[0]] if node and cut and cut[1] is None else [value]


def _cut(node: Any, axis: int) -> tuple[int, int | None] | None:
    """The start and the end of a Slice along just this axis, with None for the very end."""
    cuts = node.op.cuts(*node.call.inputs) if node.kind == "Slice" and node.call else None
    start, end, step = cuts[axis] if cuts and list(cuts) == [axis] else (None, None, None)
    if not isinstance(start, int) or not isinstance(end, int) or step != 1:
        return None
    return start, None if end >= 2**31 - 1 else end


def _is_longer_only(source: Any, value: Any, axis: int) -> bool:
    """Whether the two have the same sizes on all other axes."""
    old, new = source.spec.shape, value.spec.shape
    return len(old) == len(new) and all(a == b for at, (a, b) in enumerate(zip(old, new, strict=True)) if at != axis)


def _number(value: Any) -> Any:
    return value.data.item() if value.data is not None and value.data.size == 1 else None
