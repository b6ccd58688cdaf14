"""How a recurrent layer runs chunk by chunk: it starts each from the last state of the one before."""

from collections.abc import Sequence
from typing import Any

import attrs

from nd._core.declaration import patterns
from nd._core.timing import TAKES_LENGTHS, Chunks, Last, Timed, Unstreamable
from nd._core.traits import AxisLabels, Separable, Temporal
from nd.call import Call, solve
from nd.shapes import is_float

_LAST_STATES = {"hI": "hL", "cI": "cL"}


class CarryingState(Temporal, Separable):
    """For a `Layer`. Time may also lie among its rows, as when it runs along frequency."""

    def axis_labels(self, call: Call) -> AxisLabels:
        given = dict(zip(call.input_names, call.inputs, strict=True))
        taken, made = patterns(call.op, {name: spec.ndim for name, spec in given.items() if spec})
        sides = [[taken[name] for name in given], [made[name] for name in call.outputs]]
        return AxisLabels(*([["B" if n == "B" else None for n in each.shapes[0]] for each in side] for side in sides))

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        layer: Any = self
        given = dict(zip(call.input_names, inputs, strict=True))
        x, lengths = given["x"], given["seqLen"]
        if layer.direction != "forward":
            raise Unstreamable(f"it runs backward in time, with direction={layer.direction.value!r}")
        if [each for each in inputs if isinstance(each, Timed)] != [x] or x.axis != layer.layout.index("t"):
            raise Unstreamable("it takes time for its features or its weights")
        if lengths and set(lengths.spec.values or [None]) != {x.spec.shape[x.axis]}:
            raise Unstreamable(TAKES_LENGTHS)
        if not is_float(x.spec.dtype):
            raise Unstreamable("it holds its state in integer codes; feed that back with state= alone")
        specs, names = solve(layer, call.inputs).outputs, call.declared_outputs
        states = {
            first: chunks.state(x, specs[last], given[first]) for first, last in _LAST_STATES.items() if last in specs
        }
        given |= dict(states, x=x.chunk, seqLen=None)
        if chunks.at_edges:
            given["x"], given["seqLen"], back = _live_steps_first(chunks, x, x.spec.shape[layer.layout.index("n")])
            layer = attrs.evolve(layer, keep_idle_state=True)
        made = dict(zip(names, chunks.run(layer, list(given.values()), len(names)), strict=True))
        for first, state in states.items():
            chunks.keep(state, made[_LAST_STATES[first]])

        def result(name: str) -> Any:
            if name in _LAST_STATES.values():
                return Last(made[name])
            return x.holding(chunks.apply("Gather", made[name], back, axis=x.axis) if chunks.at_edges else made[name])

        return list(map(result, names))


def _live_steps_first(chunks: Chunks, x: Timed, rows: Any) -> tuple[Any, Any, Any]:
    """The chunk rotated so that it starts within the sequence, the length of each row, and the indices that undo it."""
    apply, indices, count = chunks.apply, chunks.indices(x), chunks.count(x)
    first = apply("Gather", indices, [0])
    early = apply("Min", apply("Max", apply("Neg", first), 0), count)
    live = apply("ReduceSum", apply("Cast", chunks.within(x, indices, 0, x.length), to="int64"))
    places = apply("Sub", indices, first)
    rotated = apply("Gather", x.chunk, apply("Add", places, apply("Sub", early, count)), axis=x.axis)
    return rotated, apply("Expand", live, chunks.sizes([rows])), apply("Sub", places, early)
