"""From a graph of a whole sequence to graphs of one chunk, with an input and an output for each state."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import attrs
import numpy as np

from nd._core.timing import LONG, STEPS, Timed
from nd.constants import Array
from nd.errors import UnsupportedError
from nd.ops.tensor.rules import replaced
from nd.shapes import Size, Spec

from ...passes.dead import drop_dead_nodes
from ...structure import Graph, Value
from .chunks import ChunkWriter, Condition
from .ends import with_ends_as_padding
from .masks import with_masked_layers
from .walk import Ending, Refused, Walk


@attrs.frozen(eq=False)
class Timing:
    """When the steps of an output come."""

    axis: int
    rate: Fraction
    length: Size
    ready: Sequence[int]
    """For each number of input steps within a period, those of the output that they decide. At first it is negative."""

    def reached(self, steps: int) -> int:
        periods, phase = divmod(steps, len(self.ready))
        return self.ready[phase] + periods * len(self.ready) * self.rate.numerator // self.rate.denominator

    @property
    def delay(self) -> int:
        """The most steps of input by which a step of output comes after its own place."""
        steps, first = np.arange(period := len(self.ready)), self.ready[0]
        periods, left = np.divmod(steps * self.rate.numerator // self.rate.denominator - first, int(period * self.rate))
        needed = periods * period + np.searchsorted(self.ready, left + first)
        return max(int((needed - steps).max()), 0)


@attrs.frozen(eq=False)
class Chunked:
    """Both graphs take the model's inputs and then the states, and give its outputs and then the next states.

    Last, `steady` takes the steps before the chunk if it `counts_steps`. `at_edges` takes those, whether the chunk is
    the first, and the value of each of `lengths`.
    """

    steady: Graph
    at_edges: Graph
    states: Sequence[Value]
    outputs: Sequence[Spec | None]
    """The Specs of the whole outputs."""
    timings: Sequence[Timing | None]
    period: int
    lead_in: int
    lead_out: int
    warm_up: int
    counts_steps: bool
    lengths: Sequence[Size]
    conditions: Sequence[Condition]
    endings_lag: bool
    mixes_rows: bool
    held: frozenset[int]
    """The inputs that are not to be fed back, since the states go on from their first values."""


def chunked(
    graph: Graph, specs: Sequence[Spec | None], time: Mapping[int, int], fed_back: Mapping[int, int], rows: Size
) -> Chunked:
    """The graphs for chunks of these Specs, which have one name for the size of each axis in `time`.

    `time` and `fed_back` have positions of inputs as keys. Their values are an axis, and the position of an output.
    """
    graph = with_masked_layers(graph)
    try:
        return _chunked(graph, specs, time, fed_back, rows)
    except UnsupportedError as refusal:
        if (padded := with_ends_as_padding(graph)) is not graph:
            with contextlib.suppress(UnsupportedError):
                return _chunked(padded, specs, time, fed_back, rows)
        raise refusal from None


def _chunked(
    graph: Graph, specs: Sequence[Spec | None], time: Mapping[int, int], fed_back: Mapping[int, int], rows: Size
) -> Chunked:
    walk = _Attempt(graph, specs, time, rows)
    survey, _, outputs = walk(1, True, fed_back, ())
    read = {at for at in fed_back if graph.inputs[at].name in {value.name for value in survey.read_plainly}}
    follow_time = {at for at, output in fed_back.items() if not isinstance(outputs[output], Value)}
    period, exposed = survey.chunks.period, follow_time - read
    if (steps := max(period, survey.chunks.lead_in, survey.chunks.lead_out)) > LONG:
        raise UnsupportedError(f"its strides or its padding span {steps} steps of input, expected at most {LONG}")
    _, steady, _ = walk(period, False, fed_back, exposed)
    last, at_edges, outputs = walk(period, True, fed_back, exposed)
    chunks = last.chunks
    return Chunked(
        steady=steady,
        at_edges=at_edges,
        states=list(chunks.states),
        outputs=[each.spec for each in outputs],
        timings=[Timing(x.axis, x.rate, x.length, x.ready.tolist()) if isinstance(x, Timed) else None for x in outputs],
        period=period,
        lead_in=-(-chunks.lead_in // period) * period,
        lead_out=-(-chunks.lead_out // period) * period,
        warm_up=chunks.warm_up,
        counts_steps=len(steady.inputs) > len(specs) + len(chunks.states),
        lengths=list(chunks.lengths),
        conditions=list(chunks.conditions),
        endings_lag=last.endings_lag,
        mixes_rows=last.mixes_rows,
        held=frozenset(follow_time & read),
    )


@attrs.frozen
class _Attempt:
    graph: Graph
    specs: Sequence[Spec | None]
    time: Mapping[int, int]
    rows: Size

    def __call__(self, horizon: int, at_edges: bool, fed_back: Any, exposed: Any) -> tuple[Walk, Graph, list[Any]]:
        inputs = [Value(value.name, spec) for value, spec in zip(self.graph.inputs, self.specs, strict=True)]
        chunks = ChunkWriter(inputs, next((inputs[at], axis) for at, axis in self.time.items()), horizon, at_edges)
        walk = Walk(chunks, self.rows, [inputs[at] for at in fed_back])
        walk.exposed = frozenset(inputs[at] for at in exposed)
        needed: set[Value | None] = {
            value for at, value in enumerate(self.graph.outputs) if at not in fed_back.values()
        }
        for node in reversed(self.graph.nodes):
            needed.update(() if needed.isdisjoint(node.outputs) else node.inputs)
        walk.only_feeding_back = {node for node in self.graph.nodes if needed.isdisjoint(node.outputs)}
        given = [self._timed(at, value, chunks.steps) if at in self.time else value for at, value in enumerate(inputs)]
        made = zip(self.graph.outputs, walk.graph(self.graph, given), strict=True)
        outputs = [walk.output(value.name, each) for value, each in made]
        if refused := next((each for each in outputs if isinstance(each, Refused)), None):
            raise refused.error
        results = [each.chunk if isinstance(each, Timed | Ending) else each for each in outputs]
        graph = drop_dead_nodes(Graph((), chunks.build.nodes, (*results, *chunks.states.values())))
        more = [chunks.position, chunks.is_first, chunks.lengths_given]
        if not at_edges:
            more = more[: any(chunks.position in node.inputs for node in graph.nodes)]
        return walk, attrs.evolve(graph, inputs=(*inputs, *chunks.states, *more)), outputs

    def _timed(self, at: int, value: Any, steps: Array) -> Timed:
        axis, declared = self.time[at], self.graph.inputs[at].spec
        size = declared.shape[axis] if declared and isinstance(declared.shape[axis], int) else STEPS
        return Timed(
            value, Spec(value.spec.dtype, replaced(value.spec.shape, axis, size)), axis, Fraction(1), STEPS, steps
        )
