"""An nd op as a node of torch's autograd. Tensors cross in both directions as views of the same memory."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nd._core.declaration import input_names
from nd._core.own_ops import execute, vjp
from nd._core.registry import built_in_first as registry
from nd.constants import Array
from nd.errors import UnsupportedError
from nd.settings import threads
from nd.shapes.spec import as_dtype


class Crossing(NamedTuple):
    """How a tensor is rearranged into an op's array, and back. A gradient goes the other way by the same two.

    Done in torch, each would be a node of the graph, and a copy would wake torch's threads to spin beside ours.
    """

    inward: Callable[[Array], Array]
    outward: Callable[[Array], Array]


AS_IT_IS = Crossing(lambda array: array, lambda array: array)
TRANSPOSED = Crossing(lambda array: array.T, lambda array: array.T)


def with_axes(count: int) -> Crossing:
    """The op's array has so many more leading axes of size 1 than the tensor, or fewer if the count is negative."""
    added, dropped = itemgetter((None,) * abs(count)), itemgetter((0,) * abs(count))
    return Crossing(added, dropped) if count > 0 else Crossing(dropped, added)


def as_numpy(tensor: Tensor) -> Array:
    if tensor.dtype is torch.bfloat16:  # NumPy has no such type of its own, so torch will not export it
        return tensor.detach().view(torch.int16).numpy().view(as_dtype("bfloat16"))
    return tensor.numpy(force=True)


def as_tensor(array: Array) -> Tensor:
    if array.dtype.kind == "f":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


class Request(NamedTuple):
    op: str
    inputs: dict[str, Any]
    """Tensors, or anything else that the op takes, by name."""
    options: dict[str, Any]
    crossings: Mapping[str, Crossing]
    """For the tensors among the inputs and outputs, by name."""


def call(request: Request) -> tuple[Tensor, ...]:
    tensors = {name: value for name, value in request.inputs.items() if isinstance(value, Tensor)}
    outputs: tuple[Tensor, ...] = _Call.apply((request, tensors, torch.is_grad_enabled()), *tensors.values())  # type: ignore[no-untyped-call]
    return outputs


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, details: tuple[Request, dict[str, Tensor], bool], *tensors: Tensor) -> tuple[Tensor, ...]:
        (op, inputs, options, crossings), named, recording = details
        crossing, order = crossings.get, input_names(registry[op])
        inputs = inputs | {name: crossing(name, AS_IT_IS).inward(as_numpy(each)) for name, each in named.items()}
        arrays = [*map(inputs.get, order)]
        with threads(torch.get_num_threads()):
            if recording and any(context.needs_input_grad):
                outputs, context.pull_back = vjp(op, arrays, **options)
                context.inputs = [(order.index(name), crossing(name, AS_IT_IS)) for name in named]
                context.set_materialize_grads(False)
                # The backward pass reads the inputs in place. Saving them makes torch refuse it if one has changed.
                context.save_for_backward(*tensors)
            else:
                outputs = execute(op, arrays, **options)
        context.outputs = [crossing(name, AS_IT_IS) for name in outputs._fields]
        return tuple([as_tensor(way.outward(each)) for way, each in zip(context.outputs, outputs, strict=True)])

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors, pull_back, needed = context.saved_tensors, context.pull_back, context.needs_input_grad[1:]
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            context.pull_back = None  # free the saved gates now, as torch does, and not when the loss is dropped

        def differentiate() -> tuple[Tensor | None, ...]:
            given = zip(context.outputs, gradients, strict=True)
            with threads(torch.get_num_threads()):
                found = pull_back([None if each is None else way.inward(as_numpy(each)) for way, each in given])
            inputs = zip(context.inputs, needed, strict=True)
            return tuple([as_tensor(way.outward(found[at])) if wanted else None for (at, way), wanted in inputs])

        if torch.is_grad_enabled():
            return None, *_LastDerivative.apply(differentiate, *tensors, *gradients)  # type: ignore[no-untyped-call]
        return None, *differentiate()


class _LastDerivative(torch.autograd.Function):
    """Gradients made under `create_graph=True`, tied to all that they depend on so that going further is refused.

    `once_differentiable` ties them only to the incoming gradients, and would let a gradient penalty count as constant.
    """

    @staticmethod
    def forward(context: Any, differentiate: Callable[[], Any], *sources: Tensor | None) -> Any:
        return differentiate()

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> Any:
        raise UnsupportedError(
            "nd's recurrent layers have no second derivative; swap(model, back=True) gives torch's own layers"
        )
