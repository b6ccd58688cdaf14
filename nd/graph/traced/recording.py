"""The nodes that the calls on traced values add up to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import attrs
import numpy as np

from nd._core.declaration import Op, label_inputs, shape_giving
from nd._core.operands import holds_traced
from nd._core.own_ops import execute
from nd._core.plugins import require_platform
from nd._core.results import sole_output
from nd._core.scalars import OWN_DTYPES, Form, as_scalar, can_take, number_dtypes
from nd._core.traced import Traced, current_trace
from nd.call import solve
from nd.constants import is_constant
from nd.errors import ArgumentError, UnsupportedError, blaming
from nd.ndarray import as_array
from nd.shapes import Expr, Size, symbol

from ..feeds import match_inputs, read_input
from ..inference import input_specs
from ..interface import with_axes_apart
from ..passes.control import fold_with_control
from ..structure import Graph, Node, Value, constant, present
from .operands import Parameter, number_kind
from .tracer import Tracer, known_spec


class Recording(Traced):
    """The graph that a trace has recorded so far."""

    def __init__(self) -> None:
        self.open = True
        self.nodes: list[Node] = []
        self.graph_inputs: list[Value] = []
        self.values: list[Value] = []
        """The others that are no constants."""
        self.weights: dict[int, Value] = {}
        self.loops: list[Any] = []
        """Those whose bodies are being recorded, the innermost last."""
        self.assumes_sizes = False
        """Whether sizes of different names must be equal when the model runs."""
        self.ended: set[Value] = set()
        """The values within the body of a loop that has been closed."""

    def __bool__(self) -> bool:
        return self.open  # a task started within the trace inherits `current_trace`, and may outlive it

    @contextmanager
    def active(self) -> Iterator[None]:
        """Also record the calls that have no traced input but belong in the graph, such as draws of random numbers."""
        token = current_trace.set(self)
        try:
            yield
        finally:
            current_trace.reset(token)

    @contextmanager
    def naming(self, prefix: str) -> Iterator[None]:
        """Put a prefix, such as the name of a layer, on the names of the nodes that are recorded inside."""
        start = len(self.nodes)
        yield
        self.nodes[start:] = [attrs.evolve(node, name=f"{prefix}/{node.name}") for node in self.nodes[start:]]

    def tracer(self, name: str, given: Any) -> Tracer:
        """A traced value for a Value of this graph, or for anything that an op takes as an input."""
        return Tracer(self, given if isinstance(given, Value) else self.value(name, given))

    def input(self, value: Value) -> Tracer:
        """A traced value for an input of the graph. Symbolic sizes can be read from it."""
        self.graph_inputs.append(value)
        return Tracer(self, value)

    def record(self, op: Op, inputs: Sequence[Any], outputs: tuple[str, ...] | None, platform: str | None) -> Any:
        with blaming(op.name):
            if platform is not None:
                require_platform(platform)
            values = self.inputs(op, inputs)
        call = solve(op, input_specs(op, values), outputs)
        name = f"{op.name}_{len(self.nodes)}"
        made = {output: Value(f"{name}.{output}", spec) for output, spec in call.outputs.items()}
        self.nodes.append(Node(name, op, values, tuple(map(made.get, call.declared_outputs)), platform))
        self.values += made.values()
        return call.result(Tracer(self, value) for value in made.values())

    def record_graph(self, graph: Graph, inputs: Sequence[Any], enforces_axis_names: bool) -> tuple[Any, ...]:
        given = list(map(self.argument, graph.inputs, inputs))
        declared = (graph if enforces_axis_names else with_axes_apart(graph)).inputs
        match_inputs(declared, specs := [value.spec for value in given])
        # Folding makes new nodes and values, so a model may be called any number of times.
        folded = fold_with_control(graph, specs)
        folded = folded.replacing(dict(zip(folded.inputs, given, strict=True)))
        prefix = f"model_{len(self.nodes)}"
        self.nodes += [attrs.evolve(node, name=f"{prefix}/{node.name}", call=None) for node in folded.nodes]
        self.values += [value for node in folded.nodes for value in present(node.outputs)]
        return tuple(Tracer(self, value) for value in folded.outputs)

    def argument(self, declared: Value, given: Any) -> Value:
        if isinstance(given, Expr | Parameter) and declared.spec:
            return self.number(declared.name, given, declared.spec.dtype)
        return self.value(declared.name, given if holds_traced(given) else read_input(declared, given))

    def inputs(self, op: Op, given: Sequence[Any]) -> tuple[Value | None, ...]:
        """The inputs of a node. Python numbers, and symbolic sizes, which stand for them, take their dtypes last."""
        names = label_inputs(type(op), len(given))
        numbers = [at for at, each in enumerate(given) if number_kind(each)]
        values = [None if x is None or number_kind(x) else self.value(n, x) for n, x in zip(names, given, strict=True)]
        for value in present(values):
            known_spec(value)
        if numbers:
            forms: list[Form | None] = [(s.dtype, s.shape, s.values) if s else None for s in input_specs(op, values)]
            for at in numbers:
                has_value = type(given[at]) in OWN_DTYPES and at in shape_giving(type(op))
                forms[at] = number_kind(given[at]), (), (given[at],) if has_value else None
            for at, dtype in zip(numbers, number_dtypes(op, tuple(forms)), strict=True):
                values[at] = self.number(names[at], given[at], dtype)
        return tuple(values)

    def number(self, name: str, given: Any, dtype: Any) -> Value:
        if isinstance(given, Parameter):
            return given.as_dtype(np.dtype(dtype))
        if not isinstance(given, Expr):
            return constant(name, as_scalar(given, dtype, name))
        size = self.value(name, given)
        return size if dtype == "int64" else self.value(name, execute("Cast", [Tracer(self, size)], to=dtype))

    def value(self, name: str, given: Any) -> Value:
        given = sole_output(given, name)
        if isinstance(given, Traced):
            if not isinstance(given, Tracer) or given._recording is not self or not self.open:
                raise ArgumentError(f"{name} is a traced value of another trace, or of one that has ended")
            if given._value in self.ended:
                raise ArgumentError(f"{name} is a value from within the step of a scan; return it in the state or in y")
            return given._value
        if isinstance(given, Expr):
            return self.value(name, execute("Squeeze", [self.size(given), [0]])[0])
        if isinstance(given, Parameter):
            return given.as_dtype(OWN_DTYPES[given.kind])
        if holds_traced(given):
            return self.value(name, self.stack(name, given))
        array = as_array(given, name)
        earlier = self.weights.get(id(array))
        # A loop may use one array many times, and may change it in between.
        if earlier is None or is_constant(array) or not _same(earlier.data, array):
            self.weights[id(array)] = constant(name, array)
        return self.weights[id(array)]

    def stack(self, name: str, items: Sequence[Any]) -> Any:
        """The array that a list stands for, when some of its items are known only as the model runs."""
        if all(isinstance(each, Expr | Integral) for each in items):
            return execute("Concat", [self.size(each) for each in items], axis=0)
        arrays = {at: Tracer(self, self.value(name, x)) for at, x in enumerate(items) if not number_kind(x)}
        dtype = next((array.dtype for array in arrays.values()), OWN_DTYPES[float])
        for at, each in enumerate(items):
            if at not in arrays:
                kind: Any = number_kind(each)
                arrays[at] = Tracer(self, self.number(name, each, dtype if can_take(kind, dtype) else OWN_DTYPES[kind]))
        return execute("Concat", [execute("Unsqueeze", [arrays[at], [0]]) for at in range(len(items))], axis=0)

    def size(self, size: Size) -> Any:
        """A vector that holds this one size, read from values that have axes of it or of its parts."""
        if not isinstance(size, Expr):
            return [size]
        for value in (*self.graph_inputs, *self.values):
            if value.spec and size in value.spec.shape:
                axis = value.spec.shape.index(size)
                return execute("Shape", [Tracer(self, value)], start=axis, end=axis + 1)[0]
        if size in size.symbols:
            raise UnsupportedError(
                f"no traced value has an axis of size {size}; use -1, or compute it from nd.ops.Shape"
            )
        total = None
        for factors, coefficient in size.terms.items():
            term = self.tracer("size", [coefficient])
            for factor in factors:
                if isinstance(factor, str):
                    term = term * self.size(symbol(factor))
                else:
                    term = term * (self.tracer("size", self.size(factor.numerator)) // self.size(factor.denominator))
            total = term if total is None else total + term
        return total


def _same(first: Any, second: Any) -> bool:
    return (first.dtype, first.shape) == (second.dtype, second.shape) and first.tobytes() == second.tobytes()
