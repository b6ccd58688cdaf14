"""How a recurrent op runs chunk by chunk: it starts each from the last state of the one before."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import attrs

from nd._core.declaration import patterns
from nd._core.timing import TAKES_LENGTHS, Chunks, Last, Timed, Unstreamable
from nd._core.traits import AxisLabels, Separable, Temporal
from nd.call import Call, solve
from nd.shapes import Spec, is_float


def _axes(call: Call) -> dict[str, Sequence[Any]]:
    """The sizes that the signature gives each input and output. It calls time T, and the rows B."""
    taken, made = patterns(
        call.op, {n: spec.ndim for n, spec in zip(call.input_names, call.inputs, strict=True) if spec}
    )
    return {name: (each.shapes or [()])[0] for name, each in (taken | made).items()}


class CarryingState(Temporal, Separable):
    """An op that runs over a sequence x. Time may also lie among its rows, as when it runs along frequency."""

    carried: ClassVar[Sequence[tuple[str, str]]]
    """Each first state, with the output that has it after the last step, or else after every step."""

    def axis_labels(self, call: Call) -> AxisLabels:
        labels = {name: ["B" if size == "B" else None for size in sizes] for name, sizes in _axes(call).items()}
        return AxisLabels([labels[name] for name in call.input_names], [labels[name] for name in call.outputs])

    def stream(self, chunks: Chunks, call: Call, *inputs: Any) -> Sequence[Any]:
        op: Any = self
        given, axes, names = dict(zip(call.input_names, inputs, strict=True)), _axes(call), call.declared_outputs
        x, lengths = given["x"], next((name for name in given if tuple(axes[name]) == ("B",)), None)
        self._check(x, given, axes["x"], lengths)
        specs, apply = solve(op, call.inputs, names).outputs, chunks.apply
        times = {name: axes[name].index("T") for name in names if "T" in axes[name]}
        states = {}
        for first, name in self.carried:
            if first in given:
                shape = [size for axis, size in enumerate(specs[name].shape) if axis != times.get(name)]
                states[first] = chunks.state(x, Spec(specs[name].dtype, shape), given[first])
        given |= dict(states, x=x.chunk) | ({lengths: None} if lengths else {})
        if chunks.at_edges:
            given["x"], live, back = _live_steps_first(chunks, x)
            if lengths:
                given[lengths] = apply("Expand", live, chunks.sizes([x.spec.shape[axes["x"].index("B")]]))
            op = attrs.evolve(op, keep_idle_state=True) if hasattr(op, "keep_idle_state") else op
        made = dict(zip(names, chunks.run(op, list(given.values()), len(names)), strict=True))
        for first, state in states.items():
            last = made[name := dict(self.carried)[first]]
            if name in times and chunks.at_edges:
                every = apply("Concat", apply("Unsqueeze", state, [times[name]]), last, axis=times[name])
                last = apply("Gather", every, apply("Squeeze", live, [0]), axis=times[name])
            elif name in times:
                last = apply("Gather", last, -1, axis=times[name])
            chunks.keep(state, last)
        if chunks.at_edges:
            made |= {name: apply("Gather", made[name], back, axis=axis) for name, axis in times.items()}
        return [x.holding(made[name]) if name in times else Last(made[name]) for name in names]

    def _check(self, x: Any, given: Mapping[str, Any], axes: Sequence[Any], lengths: str | None) -> None:
        if (direction := str(getattr(self, "direction", "forward"))) != "forward":
            raise Unstreamable(f"it runs backward in time, with direction={direction!r}")
        if [each for each in given.values() if isinstance(each, Timed)] != [x] or axes[x.axis] != "T":
            raise Unstreamable("it takes time for its features or its weights")
        is_ragged = lengths and given[lengths] and set(given[lengths].spec.values or [None]) != {x.spec.shape[x.axis]}
        if is_ragged or getattr(self, "stop_at_max_length", False):
            raise Unstreamable(TAKES_LENGTHS)
        if not is_float(x.spec.dtype):
            raise Unstreamable("it holds its state in integer codes; feed that back with state= alone")


def _live_steps_first(chunks: Chunks, x: Timed) -> tuple[Any, Any, Any]:
    """The chunk rotated so that it starts within the sequence, its steps that lie within, and the way back."""
    apply, indices, count = chunks.apply, chunks.indices(x), chunks.count(x)
    first = apply("Gather", indices, [0])
    early = apply("Min", apply("Max", apply("Neg", first), 0), count)
    live = apply("ReduceSum", apply("Cast", chunks.within(x, indices, 0, x.length), to="int64"))
    places = apply("Sub", indices, first)
    rotated = apply("Gather", x.chunk, apply("Add", places, apply("Sub", early, count)), axis=x.axis)
    return rotated, live, apply("Sub", places, early)
