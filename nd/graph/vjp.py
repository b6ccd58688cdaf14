"""`nd.vjp` by way of graphs: for a model, for a call of an op that has a rule, and within a trace."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from nd._core import gradients
from nd._core.declaration import Op, shape_giving
from nd._core.executor.cache import MOST_PLANS
from nd._core.limits import out_of_memory
from nd._core.operands import holds_traced
from nd._core.results import sole_output
from nd._core.traced import current_trace
from nd._core.traits import Differentiable, NeedsSizes
from nd.call import Call, result_type
from nd.errors import ArgumentError, DTypeError, UnsupportedError, blaming, suggest
from nd.kernels import Runner
from nd.ndarray import NDArray
from nd.ops.control.sequences import SEQUENCE
from nd.ops.tensor.rules import need_shape
from nd.ops.tensor.terms import F, filled
from nd.shapes import Spec, is_float

from .backward import Differentiated, PullBack
from .definitions import check_outputs
from .derived import definition_for, on_platform
from .model import Model
from .planning import settings
from .structure import Graph, Node, Value, constant, present
from .taping import taping
from .traced.recording import Recording
from .transforms.gradient import Reversal, differentiable_form

_ONE_OUTPUT = result_type("Model", ("output",))
_MOST_KINDS = 256
"""Of calls, whose gradients are kept ready."""


def of_model(model: Model, inputs: Any, wrt: Any = None, outputs: Any = None, **others: Any) -> tuple[Any, Any]:
    if others:
        raise ArgumentError(f"vjp: {min(others)}= is given, expected only wrt= and outputs= for a model")
    by_name = type(inputs) is not list and isinstance(inputs, Mapping)
    if by_name:
        model = model._variant(inputs, outputs)
        inputs = model._in_order(inputs)
    elif not isinstance(inputs, list | tuple):
        raise ArgumentError(f"vjp: inputs is a {type(inputs).__name__}, expected a list or a dict of arrays")
    elif outputs is not None:
        model = model._variant(dict.fromkeys(model._input_names), outputs)
    if current_trace.get() and holds_traced(inputs):
        raise UnsupportedError("vjp cannot be used while a graph is traced")
    arrays, names, output_names = model._read(inputs), model._input_names, model._output_names
    wrap = arrays is not inputs and any(isinstance(x, NDArray) and not x.is_constant for x in map(sole_output, inputs))
    with blaming("vjp"):
        wanted = range(len(names)) if wrt is None else gradients.wanted_positions(wrt, names, arrays)
    try:
        made, pull_back = _differentiated(model._for_sizes(arrays), wanted).run(arrays := tuple(arrays))
    except MemoryError as error:
        raise out_of_memory("the model", error) from None
    forms = [(array.shape, array.dtype) for array in made]

    def backward(given: Any) -> Any:
        try:
            checked = gradients.check_gradients(output_names, forms, _in_order(given, output_names))
            found = _with_zeros(pull_back(*checked), arrays, wanted)
        except MemoryError as error:
            raise out_of_memory("the model's backward pass", error) from None
        found = [each if each is None else NDArray(each) for each in found] if wrap else found
        return dict(zip(names, found, strict=True)) if by_name else found

    results = tuple(map(NDArray, made)) if wrap else made
    if by_name:
        return dict(zip(output_names, results, strict=True)), backward
    return tuple.__new__(_ONE_OUTPUT, results) if len(results) == 1 else results, backward


def _differentiated(model: Model, wanted: Collection[int]) -> Differentiated:
    if (found := model._gradients.get(key := (wanted, settings()))) is None:
        for value in (*model._graph.inputs, *model._graph.outputs):
            if value.spec == SEQUENCE:
                raise UnsupportedError(f"vjp: {value.name} is a sequence, expected a model of arrays")
        if len(model._gradients) >= MOST_PLANS:
            model._gradients.clear()
        found = model._gradients[key] = Differentiated(differentiable_form(model._source), wanted, taping)
    return found


def _in_order(given: Any, names: Sequence[str]) -> Any:
    if type(given) is list or not isinstance(given, Mapping):
        return given
    for name in given.keys() - names:
        raise ArgumentError(f"there is no output named {name!r}{suggest(name, names) or f'; it gives {list(names)}'}")
    return [given.get(name) for name in names]


def _with_zeros(found: list[Any], inputs: Sequence[Any], wanted: Collection[int]) -> list[Any]:
    """Zeros for each wanted gradient that no output's reaches, and None for an input of no floats."""
    for at in wanted:
        if (x := inputs[at]) is not None and (found[at] is None or found[at].dtype != x.dtype):
            found[at] = np.zeros(x.shape, x.dtype) if is_float(x.dtype) else None
    return found


def prepare_call(call: Call, platform: str | None) -> Runner:
    """As a platform's gradient, for an op with a rule or a definition. Calls that differ only in sizes share plans."""
    is_ruled = isinstance(call.op, Differentiable)
    giving = shape_giving(type(call.op)) if is_ruled else ()
    fed = [at for at, spec in enumerate(call.inputs) if spec and at not in giving]
    wanted = [at for at in fed if call.wrt is None or at in call.wrt]
    places = tuple(map(fed.index, wanted))
    there = functools.partial(on_platform, platform) if platform in ("numba", "generic") else lambda function: function
    found = there(_by_rule)(call, fed, places, platform) if is_ruled else there(_by_definition)(call, places)

    def run(*arrays: Any) -> tuple[Any, PullBack]:
        if call.checks_values:
            call.check_values(arrays)
        outputs, pull_back = there(found.run)(tuple([arrays[at] for at in fed]))
        if not is_ruled:
            with blaming(f"{call.op.name}.define"):
                check_outputs(call, outputs)

        def backward(*given: Any) -> list[Any]:
            results = dict(zip(fed, there(pull_back)(*given), strict=True))
            return _with_zeros([*map(results.get, range(len(arrays)))], arrays, wanted)

        return outputs, backward

    return run


def _by_definition(call: Call, wanted: tuple[int, ...]) -> Differentiated:
    with blaming(call.op.name):
        return _of_graph(definition_for(call).graph, wanted, settings())


@functools.lru_cache(maxsize=_MOST_KINDS)
def _of_graph(graph: Graph, wanted: tuple[int, ...], _settings: object) -> Differentiated:
    return Differentiated(differentiable_form(graph), wanted, taping, stage=1)


def _by_rule(call: Call, fed: Sequence[int], wanted: tuple[int, ...], platform: str | None) -> Differentiated:
    """Every size but 0 and 1 gets a name, until the rule asks for its number."""
    inputs: Any = call.inputs
    named = {f"{at}.{axis}" for at in fed for axis, size in enumerate(inputs[at].shape) if size > 1}
    made = tuple(name in call.outputs for name in call.declared_outputs)
    while True:
        specs = tuple(_with_names(at, spec, named) if at in fed else spec for at, spec in enumerate(inputs))
        if isinstance(found := _of_call(call.op, specs, made, wanted, platform, settings()), Differentiated):
            return found
        named = named - found if named & found else set()


def _with_names(position: int, spec: Any, named: Collection[str]) -> Spec:
    names = [f"{position}.{axis}" for axis in range(spec.ndim)]
    return Spec(spec.dtype, [name if name in named else size for name, size in zip(names, spec.shape, strict=True)])


@functools.lru_cache(maxsize=_MOST_KINDS)
def _of_call(
    op: Op,
    specs: tuple[Any, ...],
    made: tuple[bool, ...],
    wanted: tuple[int, ...],
    platform: str | None,
    _settings: Any,
) -> Differentiated | frozenset[str]:
    """The gradient of a graph of one node, or else the names of sizes that it needs as numbers."""
    inputs = tuple(spec and _input(at, spec, at in shape_giving(type(op))) for at, spec in enumerate(specs))
    outputs = tuple(Value(f"output {at}") if is_made else None for at, is_made in enumerate(made))
    fed = tuple(value for value in inputs if value and value.data is None)
    graph = Graph(fed, [Node(op.name, op, inputs, outputs, platform)], tuple(filter(None, outputs)))
    is_exact = all(spec.is_concrete for spec in specs if spec)
    try:
        graph = differentiable_form(graph)
        if not is_exact and not all(node.call for node in graph.nodes):
            return frozenset()
        return Differentiated(graph, wanted, taping, stage=1, insists=True)
    except NeedsSizes as needs:
        if is_exact:
            raise
        return needs.symbols


def _input(position: int, spec: Any, gives_shape: bool) -> Value:
    name = f"input {position}"
    return constant(name, np.array(spec.values, spec.dtype).reshape(spec.shape)) if gives_shape else Value(name, spec)


def in_trace(recording: Recording, function: Callable[..., Any], inputs: Sequence[Any], given: Sequence[Any]) -> Any:
    """See `terms.pull_back`. The function's own nodes stay in the recording, where nothing reads them."""
    # Each input becomes a value of its own, as one may be a constant, or be given twice.
    own = [None if x is None else F.Identity(recording.tracer("an input", x)) for x in inputs]
    start, returned = len(recording.nodes), function(*own)
    returned = returned if isinstance(returned, list | tuple) else [returned]
    outputs = tuple(recording.value("an output", each) for each in returned)
    seeds = tuple(None if g is None else _seed(recording, g, y) for g, y in zip(given, outputs, strict=True))
    nodes, arguments = recording.nodes[start:], [x._value for x in own if x is not None]
    made = {value for node in nodes for value in node.outputs}
    read = [*arguments, *(value for node in nodes for value in present(node.inputs)), *outputs]
    outer = tuple({value: None for value in read if value not in made and value.data is None})
    graph = differentiable_form(Graph(outer, nodes, outputs))
    reversal = Reversal(graph, graph.inputs[: len(arguments)], taping)
    backward, found = reversal.backward(seeds)
    joint = Graph((), [*reversal.forward_nodes, *backward], tuple(present(found)))
    joint = joint.replacing(dict(zip(graph.inputs, outer, strict=True)))
    recording.nodes += joint.nodes
    reached = [value for value, gradient in zip(outer, found, strict=True) if gradient]
    results = {value: recording.tracer("a gradient", g) for value, g in zip(reached, joint.outputs, strict=True)}
    return [results.get(x._value, filled(x)) if x is not None and is_float(x.dtype) else None for x in own]


def _seed(recording: Recording, given: Any, output: Any) -> Value:
    seed: Any = recording.value("a gradient", given)
    need_shape("the gradient of an output", seed.spec, output.spec.shape, "that of the output")
    if seed.spec.dtype != output.spec.dtype:
        raise DTypeError(f"the gradient of an output is {seed.spec.dtype}, expected {output.spec.dtype}")
    return seed  # type: ignore[no-any-return]
