"""A graph with named inputs and outputs, ready to run."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from numpy import ndarray

from nd._core.executor.cache import MOST_PLANS
from nd._core.limits import out_of_memory
from nd._core.results import sole_output
from nd.call import result_type, spec_of
from nd.constants import Array
from nd.errors import ArgumentError
from nd.ndarray import NDArray
from nd.shapes import Spec

from .feeds import check_names, match_inputs, read_input
from .omitted import complete_inputs
from .passes.folding import fold
from .planning import Planner
from .report import NodeReport, list_nodes, plain_spec, profile
from .stream import Stream, keeping_idle_state
from .structure import Graph

_ONE_OUTPUT = result_type("Model", ("output",))


class Model:
    """A graph of ops, from `nd.load` or `nd.trace`. It never changes, and any number of threads may call it at once."""

    def __init__(self, graph: Graph, output_names: Sequence[str]) -> None:
        self._source, self._planner = graph, Planner(graph)
        self._graph = self._planner.graph
        self._input_names = tuple(value.name for value in graph.inputs)
        self._output_names = tuple(output_names)
        self._infer = functools.lru_cache(MOST_PLANS)(functools.partial(_infer, self._graph))

    @property
    def inputs(self) -> dict[str, Spec | None]:
        """The Spec of each input by name, in order. None for one whose rank is left open."""
        return {value.name: plain_spec(value) for value in self._graph.inputs}

    @property
    def outputs(self) -> dict[str, Spec | None]:
        """The Spec of each output by name, as inferred from `inputs`. None for one whose rank they leave open."""
        return dict(zip(self._output_names, map(plain_spec, self._graph.outputs), strict=True))

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs by name, from the inputs by name. They are new arrays, which the caller may keep or change."""
        return dict(zip(self._output_names, self._run(self._in_order(inputs)), strict=True))

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        """The outputs in order, from the inputs in order. As with an op, a tuple of one output stands for it."""
        outputs = self._run(inputs)
        return tuple.__new__(_ONE_OUTPUT, outputs) if len(outputs) == 1 else outputs

    def _run(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        try:
            outputs: tuple[Any, ...] = self._planner.run_planned(inputs)
            if outputs is not None:
                return outputs
            arrays = self._read(inputs)
            outputs = self._planner.run(*arrays)
        except MemoryError as error:
            raise out_of_memory("the model", error) from None
        if arrays is not inputs and any(isinstance(x, NDArray) and not x.is_constant for x in map(sole_output, inputs)):
            return tuple(map(NDArray, outputs))
        return outputs

    def infer(self, inputs: Mapping[str, Any] | None = None) -> dict[str, Spec | None]:
        """The Spec of each output, from Specs or arrays for any of the inputs. Errors name the node."""
        return dict(zip(self._output_names, self._infer(*self._specs(inputs)), strict=True))

    def nodes(self, inputs: Mapping[str, Any] | None = None) -> list[NodeReport]:
        """The nodes that would run, with their shapes and platforms. Takes what `infer` takes."""
        return list(list_nodes(self._planner.specialise(complete_inputs(self._graph, self._specs(inputs)))))

    def profile(self, inputs: Mapping[str, Any], repeats: int = 10) -> list[NodeReport]:
        """Run the model once to warm it and then `repeats` times, and return the nodes that ran, with their times."""
        if not isinstance(repeats, int) or repeats < 1:
            raise ArgumentError(f"profile: repeats is {repeats!r}, expected a whole number of at least 1")
        return profile(self._graph, self._read(self._in_order(inputs)), repeats)

    def stream(
        self, state: Mapping[str, str], *, initial: Mapping[str, Any] | None = None, rows: int | None = None
    ) -> Stream:
        """A stream that feeds outputs back as inputs: `state` maps each such input to its output.

        A new row starts from zeros, or from its array in `initial`, which holds one row. The number of rows is that of
        the first chunk, unless `rows` gives it.
        """
        return Stream(self._for_streams, state, {} if initial is None else initial, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._source, self._output_names)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{n}: {s or '?'}" for n, s in each.items()) for each in (self.inputs, self.outputs)
        )
        return f"Model({inputs}) -> ({outputs})"

    @functools.cached_property
    def _for_streams(self) -> Model:
        return Model(keeping_idle_state(self._source), self._output_names)

    def _in_order(self, inputs: Mapping[str, Any]) -> tuple[Any, ...]:
        names = self._input_names
        if type(inputs) is dict and len(inputs) == len(names):
            try:
                return tuple([inputs[name] for name in names])
            except KeyError:
                pass
        check_names(inputs, names, names)
        return tuple([inputs[name] for name in names])

    def _read(self, inputs: Sequence[Any]) -> Sequence[Array]:
        declared = self._graph.inputs
        if len(inputs) != len(declared):
            hint = "; a dict goes to model.run" if any(isinstance(each, Mapping) for each in inputs) else ""
            expected = f"{len(declared)}: {', '.join(self.inputs)}{hint}"
            raise ArgumentError(f"{len(inputs)} inputs are given, expected {expected}")
        for each in inputs:
            if type(each) is not ndarray or not each.dtype.isnative:
                return list(map(read_input, declared, inputs))
        return inputs

    def _specs(self, inputs: Mapping[str, Any] | None) -> list[Spec | None]:
        inputs = {} if inputs is None else inputs
        check_names(inputs, self._input_names, ())
        given = [(value, sole_output(inputs.get(value.name), value.name)) for value in self._graph.inputs]
        return [each if isinstance(each, Spec | None) else spec_of(read_input(value, each)) for value, each in given]

    def _read_one(self, name: str, given: Any) -> Array:
        return read_input(self._graph.inputs[self._input_names.index(name)], given)

    def _match(self, inputs: Mapping[str, Any]) -> dict[str, Spec | None]:
        """The Spec of every input, as far as the declared ones and these arrays tell. Raises if they do not fit."""
        return dict(zip(self._input_names, match_inputs(self._graph.inputs, self._specs(inputs)), strict=True))


def _infer(graph: Graph, *given: Spec | None) -> list[Spec | None]:
    return list(map(plain_spec, fold(graph, complete_inputs(graph, given)).outputs))
