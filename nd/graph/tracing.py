"""Building a model by calling a function on stand-ins for its inputs."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NoReturn

import attrs

from nd._core.declaration import Op, label_inputs, shape_giving
from nd._core.operands import holds_traced
from nd._core.own_ops import execute
from nd._core.plugins import require_platform
from nd._core.results import Result, sole_output
from nd._core.scalars import OWN_DTYPES, Form, as_scalar, can_take, number_dtypes, number_form
from nd._core.traced import Traced, current_trace
from nd.call import solve
from nd.constants import is_constant
from nd.errors import ArgumentError, DTypeError, UnsupportedError, blaming
from nd.ndarray import as_array
from nd.ops.control.sequences import SEQUENCE
from nd.shapes import Expr, Size, Spec, is_float

from .feeds import match_inputs, read_input
from .inference import input_specs
from .interface import with_axes_apart
from .model import Model
from .passes.control import fold_with_control
from .structure import Graph, Node, Value, constant, present


def trace(function: Callable[..., Any], /, *specs: Any, **named_specs: Any) -> Model:
    """The model that makes the calls to `nd.ops`, `nd.execute` or other models that `function` makes.

    Each argument is a Spec, or an array that stands for its dtype and shape. Inputs are named after the function's
    parameters, or by keyword. Other arrays that it uses are copied, and become the model's weights.
    It returns a dict or a named tuple, whose keys name the outputs; or one value, `output`; or a sequence of them,
    `output0`, `output1` and so on.
    """
    recording = _Recording()
    with blaming("trace"):
        names = _input_names(function, len(specs), named_specs)
        inputs = [Value(n, _as_spec(n, spec)) for n, spec in zip(names, [*specs, *named_specs.values()], strict=True)]
    stand_ins = [Tracer(recording, value) for value in inputs]
    recording.values += inputs
    token = current_trace.set(recording)
    try:
        returned = function(*stand_ins[: len(specs)], **dict(zip(named_specs, stand_ins[len(specs) :], strict=True)))
        with blaming("trace"):
            outputs = {name: recording.value(name, each) for name, each in _named_outputs(returned).items()}
    finally:
        recording.open = False
        current_trace.reset(token)
    return Model(Graph(tuple(inputs), recording.nodes, tuple(outputs.values())), list(outputs))


class _Recording(Traced):
    """The graph that a trace has recorded so far."""

    def __init__(self) -> None:
        self.open = True
        self.nodes: list[Node] = []
        self.values: list[Value] = []
        self.weights: dict[int, Value] = {}

    def __bool__(self) -> bool:
        return self.open  # a task started within the trace inherits `current_trace`, and may outlive it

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
        if isinstance(given, Expr) and declared.spec:
            return self.number(declared.name, given, declared.spec.dtype)
        return self.value(declared.name, given if holds_traced(given) else read_input(declared, given))

    def inputs(self, op: Op, given: Sequence[Any]) -> tuple[Value | None, ...]:
        """The inputs of a node. Python numbers, and symbolic sizes, which stand for them, take their dtypes last."""
        names = label_inputs(type(op), len(given))
        numbers = [at for at, each in enumerate(given) if _is_number(each)]
        values = [None if x is None or _is_number(x) else self.value(n, x) for n, x in zip(names, given, strict=True)]
        for value in present(values):
            _known_spec(value)
        if numbers:
            forms: list[Form | None] = [(s.dtype, s.shape, s.values) if s else None for s in input_specs(op, values)]
            for at in numbers:
                is_size = isinstance(given[at], Expr)
                forms[at] = (int, (), None) if is_size else number_form(given[at], at in shape_giving(type(op)))
            for at, dtype in zip(numbers, number_dtypes(op, tuple(forms)), strict=True):
                values[at] = self.number(names[at], given[at], dtype)
        return tuple(values)

    def number(self, name: str, given: Any, dtype: Any) -> Value:
        if not isinstance(given, Expr):
            return constant(name, as_scalar(given, dtype, name))
        size = self.value(name, given)
        return size if dtype == "int64" else self.value(name, execute("Cast", [Tracer(self, size)], to=dtype))

    def value(self, name: str, given: Any) -> Value:
        given = sole_output(given, name)
        if isinstance(given, Tracer):
            if given._recording is not self or not self.open:
                raise ArgumentError(f"{name} is a traced value of another trace, or of one that has ended")
            return given._value
        if isinstance(given, Expr):
            return self.value(name, execute("Squeeze", [self.size(given), [0]])[0])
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
        arrays = {at: Tracer(self, self.value(name, x)) for at, x in enumerate(items) if not _is_number(x)}
        dtype = next((array.dtype for array in arrays.values()), OWN_DTYPES[float])
        for at, each in enumerate(items):
            if at not in arrays:
                kind = int if isinstance(each, Expr) else type(each)
                arrays[at] = Tracer(self, self.number(name, each, dtype if can_take(kind, dtype) else OWN_DTYPES[kind]))
        return execute("Concat", [execute("Unsqueeze", [arrays[at], [0]]) for at in range(len(items))], axis=0)

    def size(self, size: Size) -> Any:
        """A vector that holds this one size, read from some value that has an axis of it."""
        if not isinstance(size, Expr):
            return [size]
        for value in self.values:
            if value.spec and size in value.spec.shape:
                axis = value.spec.shape.index(size)
                return execute("Shape", [Tracer(self, value)], start=axis, end=axis + 1)[0]
        raise UnsupportedError(f"no traced value has an axis of size {size}; use -1, or compute it from nd.ops.Shape")


def _known_spec(value: Value) -> Spec:
    if value.spec is None or value.spec == SEQUENCE:
        raise UnsupportedError(f"{value.name} is a sequence or of unknown rank; return it, or pass it to a model")
    return value.spec


def _is_number(given: object) -> bool:
    return type(given) in OWN_DTYPES or isinstance(given, Expr)


def _same(first: Any, second: Any) -> bool:
    return (first.dtype, first.shape) == (second.dtype, second.shape) and first.tobytes() == second.tobytes()


def _operator(op: str, reflected: bool = False) -> Any:
    def apply(self: Tracer, other: Any) -> Any:
        if other is None:
            return NotImplemented
        if op == "Div" and not is_float(self.dtype):
            raise DTypeError(f"/ is applied to {self!r}, expected floats; nd.ops.Div divides whole numbers")
        if op == "Pow" and type(other) is int and can_take(int, self.dtype):  # Pow would accept an int64
            other = as_scalar(other, self.dtype, "Pow: the number")
        return execute(op, [other, self] if reflected else [self, other])[0]

    return apply


class Tracer(Traced):
    """What a traced function gets in place of an array. It has a dtype, a shape and operators, but no data."""

    __array_ufunc__ = None  # so that `array + tracer` comes to us

    def __init__(self, recording: _Recording, value: Value) -> None:
        self._recording, self._value = recording, value

    @property
    def spec(self) -> Spec:
        return _known_spec(self._value)

    dtype, shape, ndim = (property(operator.attrgetter(f"spec.{name}")) for name in ("dtype", "shape", "ndim"))

    def record(self, op: Op, inputs: Sequence[Any], outputs: tuple[str, ...] | None, platform: str | None) -> Any:
        return self._recording.record(op, inputs, outputs, platform)

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", reflected=True)
    __pow__, __rpow__ = _operator("Pow"), _operator("Pow", reflected=True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __eq__ = _operator("Equal")  # Python's own would give a constant False, and so a wrong model
    __hash__ = Traced.__hash__

    def __ne__(self, other: object) -> Any:
        return NotImplemented if other is None else execute("Not", [self == other])[0]

    def __neg__(self) -> Any:
        return execute("Neg", [self])[0]

    def _has_no_data(self, *_: object, **__: object) -> NoReturn:
        raise UnsupportedError(f"{self!r} has no data for Python or NumPy to read; pass it to nd.ops")

    __array__ = __bool__ = __float__ = __int__ = __getitem__ = _has_no_data

    def __repr__(self) -> str:
        return f"the traced value {self._value.name} ({self._value.spec or 'of unknown rank'})"


def _input_names(function: Callable[..., Any], count: int, named: Mapping[str, Any]) -> list[str]:
    try:
        signature = inspect.signature(function)
        signature.bind(*range(count), **named)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"the function cannot be called with these inputs: {error}") from None
    listed = [p.name for p in signature.parameters.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    names = [*listed[:count], *(f"input{at}" for at in range(len(listed), count)), *named]
    if len(set(names)) != len(names):
        raise ArgumentError(f"the inputs are named {', '.join(names)}, expected a different name for each")
    return names


def _as_spec(name: str, given: Any) -> Spec:
    given = sole_output(given, name)
    form = given if isinstance(given, Spec) else as_array(given, name)
    return Spec(form.dtype, form.shape)


def _named_outputs(returned: Any) -> Mapping[str, Any]:
    if hasattr(returned, "_asdict"):
        returned = returned._asdict()
    elif isinstance(returned, list | tuple):
        returned = {f"output{at}": each for at, each in enumerate(returned)}
    elif not isinstance(returned, Mapping):
        returned = {} if returned is None else {"output": returned}
    if not returned:
        raise ArgumentError("the function returns nothing, expected at least one output")
    for name, each in returned.items():
        if hasattr(each, "_fields") and not isinstance(each, Result):
            raise ArgumentError(f"the output {name} is a named tuple; pick one of {', '.join(each._fields)}")
    return {str(name): sole_output(each, f"the output {name}") for name, each in returned.items()}
