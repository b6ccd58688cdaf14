"""An nd op as a node of torch's autograd. Tensors cross in both directions as views of the same memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nd.catalog import registry
from nd.constants import Array
from nd.declaration import input_names
from nd.errors import UnsupportedError
from nd.execution import execute, vjp
from nd.settings import threads
from nd.shapes.spec import as_dtype


def as_numpy(tensor: Tensor) -> Array:
    if tensor.dtype is torch.bfloat16:  # NumPy has no such type of its own, so torch will not export it
        return tensor.detach().view(torch.int16).numpy().view(as_dtype("bfloat16"))
    return tensor.numpy(force=True)


def as_tensor(array: Array) -> Tensor:
    if array.dtype.kind == "f":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)


def call(op: str, inputs: dict[str, Any], options: dict[str, Any]) -> tuple[Tensor, ...]:
    """Run an op on tensors, constants and Nones, given by name."""
    listed = map(inputs.get, input_names(registry[op]))
    outputs: tuple[Tensor, ...] = _Call.apply(op, options, torch.is_grad_enabled(), *listed)  # type: ignore[no-untyped-call]
    return outputs


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, op: str, options: dict[str, Any], recording: bool, *inputs: Any) -> tuple[Tensor, ...]:
        arrays = [as_numpy(value) if isinstance(value, Tensor) else value for value in inputs]
        with threads(torch.get_num_threads()):
            if not (recording and any(context.needs_input_grad)):
                return tuple(map(as_tensor, execute(op, arrays, **options)))
            outputs, context.pull_back = vjp(op, arrays, **options)
        context.set_materialize_grads(False)
        # The backward pass reads the inputs in place. Saving them makes torch refuse it if one has been changed.
        context.save_for_backward(*[value for value in inputs if isinstance(value, Tensor)])
        return tuple(map(as_tensor, outputs))

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        inputs, pull_back, needed = context.saved_tensors, context.pull_back, context.needs_input_grad[3:]
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            context.pull_back = None  # free the saved gates now, as torch does, and not when the loss is dropped

        def differentiate() -> tuple[Tensor | None, ...]:
            with threads(torch.get_num_threads()):
                found = pull_back([None if each is None else as_numpy(each) for each in gradients])
            return tuple(as_tensor(each) if wanted else None for each, wanted in zip(found, needed, strict=True))

        if torch.is_grad_enabled():
            return None, None, None, *_LastDerivative.apply(differentiate, *inputs, *gradients)  # type: ignore[no-untyped-call]
        return None, None, None, *differentiate()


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
