"""Following time through a graph, and writing each node again for one chunk.

Beside that, inference runs on the whole sequence, so that arithmetic on shapes gives amounts that an op can read.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import attrs

from nd._core.declaration import is_defined
from nd._core.timing import Last, Timed, Unstreamable, increasing, varies
from nd._core.traits import Control, Iterating, MayBeIdle, Reshaping, Separable, Temporal
from nd.call import Call
from nd.errors import Error, UnsupportedError
from nd.ops.tensor.labels import Addressing
from nd.ops.tensor.rules import replaced
from nd.ops.tensor.streamed_steps import Repeating
from nd.ops.tensor.streamed_windows import Resampling
from nd.shapes import Expr, Size, Spec

from ...definitions import expand_definitions
from ...passes.control import fold_with_control
from ...passes.folding import fold
from ...structure import Graph, Node, Value, present
from ..following import Passage, passage
from .chunks import ChunkWriter
from .indexing import gathered_windows, progression_of, scattered_in_place
from .loops import stream_loop
from .meeting import aligned, reshaped, stretched


class Ending(NamedTuple):
    """A value that comes from a `Last`, and the node that made that."""

    chunk: Value
    spec: Spec | None
    origin: Node


class Refused(NamedTuple):
    """A value that no stream can compute. That is no matter if only its shape is read."""

    error: UnsupportedError
    spec: Spec | None


def refusal(node: Node, reason: object) -> UnsupportedError:
    return UnsupportedError(f"{node.label} ({node.op.name}) cannot run in chunks: {reason}")


class Walk:
    """Each value of the graph becomes a `Timed`, an `Ending`, a `Refused`, or else a Value that has no time."""

    def __init__(self, chunks: ChunkWriter, rows: Size, fed_back: Iterable[Value]) -> None:
        self.chunks, self._rows = chunks, rows
        self.mixes_rows = False
        self.only_feeding_back: Collection[Node] = ()
        self.endings_lag = False
        """Whether a `Last` is of a value whose chunks may end elsewhere than the sequence so far."""
        self.origins: dict[Value, frozenset[Value]] = {value: frozenset([value]) for value in fed_back}
        """The inputs that are fed back which each value without time comes from."""
        self.read_plainly: set[Value] = set()
        """Those of them that meet time as anything but a first state."""
        self.exposed: frozenset[Value] = frozenset()
        """Those of them that stand for the states which they start."""

    def graph(self, graph: Graph, inputs: Sequence[Any]) -> list[Any]:
        now: dict[Any, Any] = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            made = self._node(node, [now.get(value, value) for value in node.inputs])
            now.update((old, new) for old, new in zip(node.outputs, made, strict=False) if old)
        return [now.get(value, value) for value in graph.outputs]

    def output(self, name: str, made: Any) -> Any:
        """An output of the whole graph. One that starts before the first step of input waits for it."""
        self.chunks.build.name = name
        try:
            if not isinstance(made, Timed):
                return self.chunks.chunk(made)
            x = self.chunks.settled(made)
            if x.outer != 1 or x.inner != 1:
                raise Unstreamable("it has time mixed with other axes")
            self.chunks.run_to_end(x := self.chunks.delayed(x, x.ready - max(x.ready[0], 0)))
            return x
        except UnsupportedError as error:
            return Refused(UnsupportedError(f"the output {name} cannot come in chunks: {error}"), None)

    def _node(self, node: Node, given: list[Any]) -> Sequence[Any]:
        op: Any = node.op
        chosen = op.chosen(*[x and x.spec for x in given[: op.own_inputs]]) if isinstance(op, Control) else None
        if chosen is not None:
            return self.graph(node.subgraphs[chosen], given[op.own_inputs :])
        earlier = next((each.error for each in given if isinstance(each, Refused)), None)
        try:
            call, whole = _infer(node, given)
        except Error as error:
            return [Refused(earlier or refusal(node, f"it takes no other length: {error}"), None)] * len(node.outputs)
        if all(v is None or v.data is not None or (v.spec and v.spec.values is not None) for v in whole):
            return [value and _with_signs_known(value) for value in whole]
        if not earlier:
            self.chunks.start(node)
            self.chunks.only_feeds_back = node in self.only_feeding_back
            try:
                if is_defined(type(op)) and not isinstance(op, Temporal) and any(map(_has_time, given)):
                    return self._through_definition(node, given)
                return self._rewritten(node, call, given, whole)
            except UnsupportedError as error:
                ending = next((each for each in given if isinstance(each, Ending)), None)
                earlier = refusal(ending.origin if ending else node, error)
        return [Refused(earlier, value and value.spec) for value in whole]

    def _through_definition(self, node: Node, given: list[Any]) -> Sequence[Any]:
        alone, taken = _alone(node, given)
        try:
            expanded = fold_with_control(expand_definitions(alone, lambda inner: isinstance(inner.op, Temporal)))
        except Error as error:
            raise Unstreamable(f"its definition takes no sequence of any length: {error}") from None
        made = iter(self.graph(expanded, taken))
        return [value and next(made) for value in node.outputs]

    def _rewritten(self, node: Node, call: Call | None, given: list[Any], whole: Sequence[Any]) -> Sequence[Any]:
        chunks, op = self.chunks, node.op
        timed = [each for each in given if isinstance(each, Timed)]
        plain = [each for each in given if isinstance(each, Value)]
        is_measured = any(map(_has_time, plain))
        origins = frozenset().union(*(self.origins.get(each, ()) for each in plain))
        self._note_rows(call)
        for x in timed:
            if x.outer == x.inner == 1 and not varies(size := x.spec.shape[x.axis]):
                chunks.fixed_lengths.setdefault((size, x.rate), x.padded_length)
        if not timed and not (is_measured and isinstance(op, Temporal)):
            return self._without_time(node, given, whole, origins)
        if any(isinstance(each, Ending) for each in given):
            raise Unstreamable("it gives what only the end of the sequence tells, and earlier steps depend on that")
        reads_border = isinstance(op, Temporal) and op.reads_borders
        axes = {at: x.axis for at, x in enumerate(given) if x in timed}
        way = passage(call, axes) if call and not (is_measured and isinstance(op, Temporal)) else None
        given = [chunks.settled(x) if x in timed and (way or not reads_border) else x for x in given]
        chunks.exposed = {each for each in plain if each in self.origins and self.origins[each] <= self.exposed}
        made: Sequence[Any]
        if way and isinstance(op, Reshaping):  # by its shape, since a chunk may have more axes of size 1 than the whole
            shape = chunks.sizes(replaced(whole[0].spec.shape, way.outputs[0], -1))
            made = [attrs.evolve(given[0], chunk=chunks.apply("Reshape", given[0].chunk, shape), axis=way.outputs[0])]
        elif way:
            made = self._place_by_place(node, way, given)
        elif isinstance(op, Iterating):
            made = stream_loop(chunks, node, given, whole, self.graph)
        elif call and isinstance(op, Reshaping) and isinstance(given[0], Timed):
            made = [reshaped(chunks, given[0], whole[0].spec)]
        elif call and node.kind == "Gather" and (windows := gathered_windows(chunks, node, *given)):
            made = [windows]
        elif call and node.kind == "ScatterND":
            made = [scattered_in_place(chunks, node, *given)]
        elif call and isinstance(op, Temporal):
            made = op.stream(chunks, call, *given, *[None] * (len(call.inputs) - len(given)))
        elif call and isinstance(op, Separable):
            raise Unstreamable("it works along time, and needs the whole sequence at once")
        else:
            raise Unstreamable("it may need the whole sequence, as its op has no definition or rule for chunks")
        self.read_plainly.update(*(self.origins.get(each, ()) for each in plain if each not in chunks.firsts))
        return [new and self._labelled(node, old, new, given) for old, new in zip(made, whole, strict=False)]

    def _labelled(self, node: Node, made: Any, whole: Value, given: Sequence[Any]) -> Any:
        """What an op has given for an output, with the Spec of the whole."""
        if isinstance(made, Spec):
            return Value(whole.name, made)
        if isinstance(made, Value):
            self.chunks.build.add("Identity", [made], [whole])
            return whole
        if isinstance(made, Last):
            for x in given:
                self.endings_lag |= isinstance(x, Timed) and not self.chunks.run_to_end(x)
            return Ending(made.chunk, whole.spec, node)
        if (spec := whole.spec) is None:
            raise Unstreamable("it has an output of unknown rank")
        if not isinstance(spec.shape[made.axis], int) or varies(*made.spec.shape):
            length = made.padded_length
            spec = Spec(spec.dtype, replaced(spec.shape, made.axis, made.outer * length * made.inner))
        made = attrs.evolve(made, spec=Spec(spec.dtype, spec.shape))
        return attrs.evolve(made, progression=progression_of(node, given, made))

    def _without_time(
        self, node: Node, given: list[Any], whole: Sequence[Any], origins: frozenset[Value]
    ) -> Sequence[Any]:
        ending = next((each for each in given if isinstance(each, Ending)), None)
        inputs = tuple(each.chunk if isinstance(each, Ending) else self.chunks.chunk(each) for each in given)
        made = tuple(
            value and Value(value.name, value.spec and Spec(value.spec.dtype, value.spec.shape)) for value in whole
        )
        self.chunks.build.nodes.append(attrs.evolve(node, inputs=inputs, outputs=made, call=None))
        if isinstance(node.op, Repeating) and given[0].spec and (spec := whole[0].spec):
            source = (1,) * (spec.ndim - given[0].spec.ndim) + given[0].spec.shape
            self.chunks.repeated[made[0]] = [axis for axis, size in enumerate(source) if size == 1]
        if origins:
            self.origins |= dict.fromkeys(present(made), origins)
        if ending:
            self.read_plainly |= origins
        return [value and Ending(value, value.spec, ending.origin) for value in made] if ending else made

    def _place_by_place(self, node: Node, way: Passage, given: list[Any]) -> Sequence[Any]:
        chunks = self.chunks
        timed = iter(met := aligned(chunks, [each for each in given if isinstance(each, Timed)]))
        lead = next((each for each in met if not each.is_uniform), met[0])
        is_uniform, inputs = lead.is_uniform, []
        for each, axis in zip(given, way.inputs, strict=False):
            if isinstance(each, Timed):
                each = next(timed).chunk
            elif axis is not None and each.spec.shape[axis] != 1:
                each, is_uniform = stretched(chunks, each, axis, lead), False
            inputs.append(chunks.chunk(each))
        made = tuple(value and Value(value.name) for value in node.outputs)
        chunks.build.nodes.append(Node(node.name, node.op, tuple(inputs), made, node.platform))
        axes = iter(way.outputs)
        return [value and attrs.evolve(lead, chunk=value, axis=next(axes), is_uniform=is_uniform) for value in made]

    def _note_rows(self, call: Call | None) -> None:
        if not call or not isinstance(self._rows, Expr) or not isinstance(call.op, Separable) or not call.inputs[0]:
            return
        if isinstance(call.op, Reshaping) or self._rows not in (shape := call.inputs[0].shape):
            return
        is_kept = all(self._rows in spec.shape for spec in call.outputs.values())
        indices = call.inputs[1] if isinstance(call.op, Addressing) else None
        takes_all = isinstance(call.op, MayBeIdle | Resampling) or (indices and self._rows in indices.shape)
        if not (is_kept and takes_all):  # such as a slice of all rows, or writing to one
            self.mixes_rows |= not passage(call, {0: shape.index(self._rows)})


def _has_time(given: Any) -> bool:
    """Whether a value has an axis of time, or elements that follow from the length of the sequence."""
    return isinstance(given, Timed) or bool(
        isinstance(given, Value) and given.spec and varies(*given.spec.values or ())
    )


def _with_signs_known(value: Any) -> Any:
    if not _has_time(value):
        return value
    return Value(value.name, attrs.evolve(value.spec, values=list(map(increasing, value.spec.values))))


def _alone(node: Node, given: Sequence[Any]) -> tuple[Graph, list[Any]]:
    """A graph of just this node for the whole sequence, and what each of its inputs stands for."""
    values = {old: new for old, new in zip(node.inputs, given, strict=True) if old}
    inputs = {
        old: new if isinstance(new, Value) and new.data is not None else Value(old.name, new.spec)
        for old, new in values.items()
    }
    variables = {new: values[old] for old, new in inputs.items() if new.data is None}
    node = attrs.evolve(node, inputs=tuple(value and inputs[value] for value in node.inputs), call=None)
    return Graph(tuple(variables), [node], tuple(present(node.outputs))), list(variables.values())


def _infer(node: Node, given: Sequence[Any]) -> tuple[Call | None, Sequence[Any]]:
    """The call for the whole sequence, and its outputs."""
    folded = fold(_alone(node, given)[0])
    made = iter(folded.outputs)
    return folded.nodes[0].call if folded.nodes else None, [value and next(made) for value in node.outputs]
