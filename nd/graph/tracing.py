"""Building a model by calling a function on stand-ins for its inputs."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from nd._core.results import Result, sole_output
from nd.errors import ArgumentError, blaming
from nd.ndarray import as_array
from nd.shapes import Spec

from .model import Model
from .structure import Graph, Value
from .traced import Recording


def trace(function: Callable[..., Any], /, *specs: Any, **named_specs: Any) -> Model:
    """The model that makes the calls to NumPy, `nd.ops`, `nd.scan` or other models that `function` makes.

    Each argument is a Spec, or an array that stands for its dtype and shape. Inputs are named after the function's
    parameters, or by keyword. Other arrays that it uses are copied, and become the model's weights.
    It returns a dict or a named tuple, whose keys name the outputs; or one value, `output`; or a sequence of them,
    `output0`, `output1` and so on.
    """
    recording = Recording()
    with blaming("trace"):
        names = _input_names(function, len(specs), named_specs)
        inputs = [Value(n, _as_spec(n, spec)) for n, spec in zip(names, [*specs, *named_specs.values()], strict=True)]
    stand_ins = [*map(recording.input, inputs)]
    named = dict(zip(named_specs, stand_ins[len(specs) :], strict=True))
    try:
        with recording.active():
            returned = function(*stand_ins[: len(specs)], **named)
            with blaming("trace"):
                outputs = {name: recording.value(name, each) for name, each in _named_outputs(returned).items()}
    except TypeError as error:
        if "'Expr'" in str(error):  # Python's or NumPy's own words
            error.add_note("A named size is no int. For an array of such a shape use np.zeros_like(x, shape=...).")
        raise
    finally:
        recording.open = False
    return Model(Graph(tuple(inputs), recording.nodes, tuple(outputs.values())), list(outputs))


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
        if each is None or isinstance(each, Mapping):
            raise ArgumentError(f"the output {name} is {'a dict' if each else each}; return each array by itself")
        if hasattr(each, "_fields") and not isinstance(each, Result):
            raise ArgumentError(f"the output {name} is a named tuple; pick one of {', '.join(each._fields)}")
    return {str(name): sole_output(each, f"the output {name}") for name, each in returned.items()}
