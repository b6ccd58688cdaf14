"""A graph with named inputs and outputs, ready to run."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import attrs
from numpy import ndarray

from nd._core.declaration import is_random
from nd._core.executor.cache import MOST_PLANS
from nd._core.gradients import Composite
from nd._core.limits import out_of_memory
from nd._core.operands import holds_traced
from nd._core.results import sole_output
from nd._core.traced import current_trace
from nd.call import result_type, spec_of
from nd.constants import Array
from nd.errors import ArgumentError, ShapeError, blaming
from nd.ndarray import NDArray
from nd.ops.control.sequences import SEQUENCE, SequenceOp, is_sequence, unpack
from nd.shapes import Spec

from .feeds import check_names, match_inputs, read_input
from .interface import Interface, check_outputs, has_name_clash, with_axes_apart
from .omitted import complete_inputs
from .passes.dead import drop_dead_nodes
from .passes.folding import fold
from .planning import Planner
from .structure import Graph, plain_spec

if TYPE_CHECKING:
    from .report import NodeReport
    from .streams.stream import Stream

_ONE_OUTPUT = result_type("Model", ("output",))
_MOST_VARIANTS = 16


class Model(Composite):
    """A graph of ops, from `nd.load` or `nd.trace`. It never changes, and any number of threads may call it at once."""

    def __init__(self, graph: Graph, output_names: Sequence[str], interface: Interface | None = None) -> None:
        self._interface = interface or Interface()
        self._variants: dict[object, Model] = {}
        self._layouts: dict[object, Any] = {}
        """What the streams that follow time in one way share."""
        self._gradients: dict[object, Any] = {}
        self._source, self._planner = graph, Planner(graph)
        self._graph = self._planner.graph
        self._is_random = any(is_random(node.op) for node in self._graph.all_nodes())
        """A trace must record such a model even on plain arrays, lest one draw become a weight."""
        self._is_plain = not (self._is_random or self._interface.has_sequences or _may_give_sequence(self._graph))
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

    @property
    def metadata(self) -> Mapping[str, str]:
        """What the model's file says about it, such as a sample rate or a vocabulary."""
        return MappingProxyType(self._interface.metadata)

    def run(self, inputs: Mapping[str, Any], outputs: Sequence[str] | None = None) -> dict[str, Any]:
        """The outputs by name, from the inputs by name. They are new arrays, which the caller may keep or change.

        With `outputs` only those are computed, and an input that they do not depend on may be left out.
        """
        if (outputs is not None or self._interface.defaults) and (other := self._variant(inputs, outputs)) is not self:
            return other.run(inputs)
        return dict(zip(self._output_names, self._run(self._in_order(inputs)), strict=True))

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        """The outputs in order, from the inputs in order. As with an op, a tuple of one output stands for it."""
        outputs = self._run(inputs)
        return tuple.__new__(_ONE_OUTPUT, outputs) if len(outputs) == 1 else outputs

    def _run(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        try:
            outputs: tuple[Any, ...] = self._is_plain and self._planner.run_planned(inputs)  # type: ignore[assignment]
            if outputs:
                return outputs
            if (trace := current_trace.get()) and (self._is_random or holds_traced(inputs)):
                self._check_count(inputs)
                return trace.record_graph(self._source, inputs, self._interface.enforces_axis_names)
            arrays = self._read(inputs)
            outputs = self._run_arrays(arrays)
        except MemoryError as error:
            raise out_of_memory("the model", error) from None
        if arrays is not inputs and any(isinstance(x, NDArray) and not x.is_constant for x in map(sole_output, inputs)):
            return tuple(_as_list(each) if is_sequence(each) else NDArray(each) for each in outputs)
        return tuple(_as_list(each) if is_sequence(each) else each for each in outputs)

    def _run_arrays(self, arrays: Sequence[Array]) -> Any:
        if (model := self._for_sizes(arrays)) is self:
            return self._planner.run(*arrays)
        try:
            return model._planner.run(*arrays)
        except ShapeError as error:
            try:
                match_inputs(self._graph.inputs, list(map(spec_of, arrays)))
            except ShapeError as clash:  # which may well be the cause
                raise ShapeError(f"{clash}\n  and whatever the axes are called, {error}") from None
            raise

    def prepare(self, inputs: Mapping[str, Any] | None = None, outputs: Sequence[str] | None = None) -> None:
        """Do now all the compiling, planning and packing that `run` would do for such inputs, at any size.

        Each input is an array or a Spec, or left out for the one in `inputs`. The sizes that may change are the named
        ones of a Spec, and those of an array that the model leaves free. The model is run, on made-up values too.
        """
        from .preparation import prepare

        inputs = {} if inputs is None else inputs
        model = self._variant(inputs, outputs)
        check_names(inputs, model._input_names, ())
        if len(inputs) < len(model._input_names):  # which variant a call gets depends on the names that it gives
            model = self._variant({**self.inputs, **inputs}, outputs)
        try:
            prepare(model, inputs)
        except MemoryError as error:
            raise out_of_memory("the model", error) from None

    def infer(self, inputs: Mapping[str, Any] | None = None) -> dict[str, Spec | None]:
        """The Spec of each output, from Specs or arrays for any of the inputs. Errors name the node."""
        model, specs = self._with_specs(inputs)
        return dict(zip(self._output_names, model._infer(*specs), strict=True))

    def nodes(self, inputs: Mapping[str, Any] | None = None) -> list[NodeReport]:
        """The nodes that would run, with their shapes and platforms. Takes what `infer` takes."""
        from .report import list_nodes

        model, specs = self._with_specs(inputs)
        return list(list_nodes(model._planner.specialise(complete_inputs(model._graph, specs))))

    def profile(self, inputs: Mapping[str, Any], repeats: int = 10) -> list[NodeReport]:
        """Run the model once to warm it and then `repeats` times, and return the nodes that ran, with their times."""
        from .report import profile

        if not isinstance(repeats, int) or repeats < 1:
            raise ArgumentError(f"profile: repeats is {repeats!r}, expected a whole number of at least 1")
        model = self._variant(inputs)
        arrays = model._read(model._in_order(inputs))
        return profile(model._for_sizes(arrays)._graph, arrays, repeats)

    def stream(
        self,
        state: Mapping[str, str] | None = None,
        *,
        time: Mapping[str, int] | None = None,
        initial: Mapping[str, Any] | None = None,
        rows: int | None = None,
    ) -> Stream:
        """A stream, which runs the model on one chunk of a sequence after another and carries its state.

        `time` maps inputs to their axes of time, which the stream follows to find the state that the model hides.
        `state` maps inputs to the outputs that are fed back to them. For those, a new row starts from zeros, or from
        its array in `initial`, which holds one row. The first chunk sets the number of rows, unless `rows` does.
        """
        from .streams.feedback import Feedback, may_leave_rows_idle
        from .streams.stream import Stream

        state, initial = {} if state is None else state, {} if initial is None else initial
        model = self._variant({n: None for each in (state, time) if isinstance(each, Mapping) for n in each})
        if time is not None or model._interface.defaults or may_leave_rows_idle(model._source):
            model = model._for_streams  # otherwise the stream shares this model's plans, prepared ones too
        with blaming("stream"):
            check_names(state, model.inputs, (), "state")
            if not state and time is None:
                raise ArgumentError("state is empty, expected the output to feed back for at least one input, or time=")
            check_names(initial, state, (), "initial")
            if time is None:
                return Stream(Feedback(model, state, initial), rows)
            from .streams.following import Following, time_axes

            return Stream(Following(model, time_axes(time, model.inputs, state), dict(state), initial), rows)

    def with_weight_precision(self, weight_precision: str) -> Model:
        """This model with the constant weights of its recurrent layers and matrix products at another precision.

        That is "float16", "int16", "int8" or "full". The weights are kept, so any precision can follow any other.
        """
        from .transforms.precision import read_precision, with_weight_precision

        source = with_weight_precision(self._source, read_precision(weight_precision))
        return Model(source, self._output_names, self._interface)

    def precision_errors(self, inputs: Mapping[str, Any]) -> dict[str, dict[str, float]]:
        """How far each output is from that at full precision: the `largest` difference, and the `relative` one.

        That is the root mean square of the differences over that of the output.
        """
        from .transforms.precision import errors_between

        return errors_between(self, self._at_full_precision, inputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a `.nd` or an `.onnx` file, by the suffix. The file appears whole or not at all."""
        importlib.import_module("nd.interop.saving").save(self, path)  # the formats are a layer above graphs

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._source, self._output_names, self._interface)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{n}: {s or '?'}" for n, s in each.items()) for each in (self.inputs, self.outputs)
        )
        return f"Model({inputs}) -> ({outputs})"

    @functools.cached_property
    def _for_streams(self) -> Model:
        from .streams.feedback import keeping_idle_state

        return Model(keeping_idle_state(self._source), self._output_names, attrs.evolve(self._interface, defaults={}))

    @functools.cached_property
    def _at_full_precision(self) -> Model:
        return self.with_weight_precision("full")

    @functools.cached_property
    def _with_axes_apart(self) -> Model:
        return Model(with_axes_apart(self._source), self._output_names)

    def _for_sizes(self, inputs: Sequence[Any]) -> Model:
        """The model for these arrays or Specs. Passes take one name for one size, so a file's wrong names must go."""
        is_wrong = not self._interface.enforces_axis_names and has_name_clash(self._graph.inputs, inputs)
        return self._with_axes_apart if is_wrong else self

    def _variant(self, inputs: Mapping[str, Any] | None, outputs: Sequence[str] | None = None) -> Model:
        """The model that takes these inputs in place of any stored values, and gives just these outputs."""
        defaults = self._interface.defaults
        if not isinstance(inputs, Mapping) or (outputs is None and defaults.keys().isdisjoint(inputs)):
            return self
        key = frozenset(inputs), None if outputs is None else check_outputs(outputs, self._output_names)
        if (model := self._variants.get(key)) is None:
            model = self._make_variant(*key)
            self._variants = {**dict(list(self._variants.items())[1 - _MOST_VARIANTS :]), key: model}
        return model

    def _make_variant(self, given: Collection[str], outputs: Sequence[str] | None) -> Model:
        fed = {each.stored: each.input for name, each in self._interface.defaults.items() if name in given}
        graph = self._source.replacing(fed)
        inputs = (*graph.inputs, *fed.values())
        if outputs is not None:
            results = dict(zip(self._output_names, graph.outputs, strict=True))
            graph = drop_dead_nodes(Graph(inputs, graph.nodes, tuple(results[name] for name in outputs)))
            read = {value for node in graph.nodes for value in node.inputs}.union(graph.outputs)
            inputs = tuple(value for value in inputs if value in read or value.name in given)
        interface = attrs.evolve(self._interface, defaults={})
        return Model(Graph(inputs, graph.nodes, graph.outputs), outputs or self._output_names, interface)

    def _with_specs(self, inputs: Mapping[str, Any] | None) -> tuple[Model, list[Spec | None]]:
        model = self._variant(inputs)
        specs = model._specs(inputs)
        return model._for_sizes(specs), specs

    def _in_order(self, inputs: Mapping[str, Any]) -> tuple[Any, ...]:
        names = self._input_names
        if type(inputs) is dict and len(inputs) == len(names):
            try:
                return tuple([inputs[name] for name in names])
            except KeyError:
                pass
        check_names(inputs, names, names)
        return tuple([inputs[name] for name in names])

    def _check_count(self, inputs: Sequence[Any]) -> None:
        declared = self._graph.inputs
        if len(inputs) != len(declared):
            hint = "; a dict goes to model.run" if any(isinstance(each, Mapping) for each in inputs) else ""
            expected = f"{len(declared)}: {', '.join(self.inputs)}{hint}"
            raise ArgumentError(f"{len(inputs)} inputs are given, expected {expected}")

    def _read(self, inputs: Sequence[Any]) -> Sequence[Array]:
        self._check_count(inputs)
        for each in inputs:
            if type(each) is not ndarray or not each.dtype.isnative or self._interface.has_sequences:
                return list(map(read_input, self._graph.inputs, inputs))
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
        model, specs = self._with_specs(inputs)
        return dict(zip(self._input_names, match_inputs(model._graph.inputs, specs), strict=True))


def _may_give_sequence(graph: Graph) -> bool:
    """A traced model has no file to say so."""
    makes_one = any(isinstance(node.op, SequenceOp) for node in graph.all_nodes())
    return makes_one and any(value.spec == SEQUENCE for value in graph.outputs)


def _as_list(sequence: Array) -> list[Array]:
    return [array.copy() for array in unpack(sequence)]


def _infer(graph: Graph, *given: Spec | None) -> list[Spec | None]:
    return list(map(plain_spec, fold(graph, complete_inputs(graph, given)).outputs))
