"""Any op or model as a function of tensors."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nd import ArgumentError, Model, Op, UnsupportedError, registry
from nd._core.declaration import attribute_fields, input_names, label_inputs
from nd._core.own_ops import execute, vjp
from nd.errors import blaming, suggest

from .autograd import PullBack, apply, no_way_back
from .checks import check_tensor
from .tensors import FLOATS, WHOLE, Array, as_numpy, obstacle

_OPTIONS = ("outputs", "platform")


def function(op_or_model: str | type[Op] | Model, /, **attributes: Any) -> "Function":
    """An op with these attributes, or a model, as a function from tensors to tensors that autograd can go through.

    The function takes the inputs in order or by name. It returns a tensor, or a tuple if there are several outputs.
    """
    if isinstance(op_or_model, Model):
        allowed: Sequence[str] = _OPTIONS[:1]
    elif isinstance(op_or_model, str) or (isinstance(op_or_model, type) and issubclass(op_or_model, Op)):
        allowed = (*attribute_fields(_declaration(op_or_model)), *_OPTIONS)
    else:
        raise ArgumentError(f"function: got a {type(op_or_model).__name__}, expected an op, an op's name or a model")
    for name in attributes:
        if name not in allowed:
            raise ArgumentError(f"function: {name}= is given, expected only {', '.join(allowed)}")
    return Function(op_or_model, attributes)


def _declaration(op: str | type[Op]) -> type[Op]:
    return registry[op] if isinstance(op, str) else op


class Function:
    """What `function` returns. It can be pickled with a module that holds it."""

    def __init__(self, target: str | type[Op] | Model, keywords: Mapping[str, Any]) -> None:
        self._target, self._keywords = target, keywords
        self._name = "the model" if isinstance(target, Model) else _declaration(target).name
        self._inputs = tuple(target.inputs) if isinstance(target, Model) else input_names(_declaration(target))

    def __repr__(self) -> str:
        return f"{self._name} as a torch function"

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        with blaming(self._name):
            given = self._in_order(inputs, named)
            names = self._labels(len(given))
            places = [at for at, each in enumerate(given) if isinstance(each, Tensor)]
            tensors = [given[at] for at in places]
            for at in places:
                check_tensor(names[at], given[at])
                given[at] = None  # only autograd may hold the tensors, so that it can free them
        refusal = f"{self._name} has no code in torch"
        if reason := obstacle(tensors, FLOATS | WHOLE):
            raise UnsupportedError(f"{refusal}, so it cannot run {reason}")
        target = self._target if isinstance(self._target, Model) else _declaration(self._target)
        outputs = apply(_Call(target, self._keywords, given, places, names, refusal), tensors)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _in_order(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        given = dict(enumerate(inputs))
        for name, value in named.items():
            if name not in self._inputs:
                raise ArgumentError(f"there is no input named {name}{suggest(name, self._inputs)}")
            if self._inputs.index(name) in given:
                raise ArgumentError(f"{name} is given twice")
            given[self._inputs.index(name)] = value
        return [*map(given.get, range(max(given, default=-1) + 1))]

    def _labels(self, count: int) -> Sequence[str]:
        if not isinstance(self._target, Model):
            return label_inputs(_declaration(self._target), count)
        if count != len(self._inputs):
            raise ArgumentError(f"{count} inputs are given, expected {len(self._inputs)}: {', '.join(self._inputs)}")
        return self._inputs


class _Call(NamedTuple):
    """A `Computation` on the inputs that are tensors."""

    target: type[Op] | Model
    keywords: Mapping[str, Any]
    inputs: Sequence[Any]
    places: Sequence[int]
    """Of the tensors among the inputs."""
    names: Sequence[str]
    refusal: str

    def on_kernels(self, tensors: Sequence[Tensor], needed: Sequence[bool]) -> tuple[Sequence[Array], PullBack]:
        inputs, arrays = [*self.inputs], [*map(as_numpy, tensors)]
        for at, array in zip(self.places, arrays, strict=True):
            inputs[at] = array
        if not any(needed):
            return _apart_from(arrays, self._run(inputs)), no_way_back
        wrt = [self.names[at] for at in itertools.compress(self.places, needed)]
        outputs, backward = vjp(self.target, inputs, wrt=wrt, **self.keywords)

        def pull_back(gradients: Sequence[Array | None]) -> list[Array | None]:
            found = backward([*gradients])
            return _apart_from(gradients, [found[at] for at in self.places])

        return _apart_from(arrays, outputs), pull_back

    def _run(self, inputs: list[Any]) -> Any:
        if isinstance(self.target, Model):
            return self.target.run(dict(zip(self.names, inputs, strict=True)), **self.keywords).values()
        return execute(self.target, inputs, **self.keywords)

    def in_torch(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        raise UnsupportedError(self.refusal)


def _apart_from(given: Sequence[Array | None], results: Sequence[Any]) -> list[Any]:
    """An op may give a view of its input, or one array twice. Autograd would not know that they share memory."""
    arrays: list[Any] = []
    for result in results:
        array = None if result is None else np.asarray(result)
        is_shared = any(each is not None and np.may_share_memory(array, each) for each in (*given, *arrays))
        arrays.append(array.copy() if array is not None and is_shared else array)
    return arrays
