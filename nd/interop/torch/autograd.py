"""A call of nd's kernels as a node of torch's autograd."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol, TypeAlias

import numpy as np
import torch
from torch import Tensor

from nd import UnsupportedError, threads

from .tensors import Array, as_numpy, as_tensor, obstacle

PullBack: TypeAlias = Callable[[Sequence[Array | None]], Sequence[Array | None]]
"""From the gradient, or None, of each output to that of each input."""


class Computation(Protocol):
    """One function of some tensors, which nd can compute, and torch too unless there is a refusal."""

    @property
    def refusal(self) -> str | None:
        """The start of an error message, if torch has no code for it."""

    def on_kernels(self, tensors: Sequence[Tensor], needed: Sequence[bool]) -> tuple[Sequence[Array], PullBack]:
        """The outputs, and the backward pass to the tensors whose gradients are `needed`, if there are any."""

    def in_torch(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]: ...


def apply(computation: Computation, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Run on nd's kernels, as a node of the graph only if a gradient can be asked for."""
    if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
        outputs: Sequence[Tensor] = _Kernels.apply(computation, *tensors)  # type: ignore[no-untyped-call]
        return outputs
    with threads(torch.get_num_threads()):
        return [*map(as_tensor, computation.on_kernels(tensors, [False] * len(tensors))[0])]


def no_way_back(gradients: Sequence[Array | None]) -> NoReturn:
    raise AssertionError("the forward pass was not recorded")


_pull_backs: dict[int, tuple[PullBack, object]] = {}
"""By the address of the memory of a handle. Each comes with the weak reference whose callback removes it."""


def _handle_for(pull_back: PullBack) -> Tensor:
    """A small tensor that keeps a backward pass, with all that it saved, for as long as the tensor's memory lives.

    Among a node's saved tensors, it lets torch free the gates after the backward pass, or drop them for a checkpoint.
    """
    memory = np.zeros(1, np.float32)
    handle = torch.from_numpy(memory)
    address = handle.data_ptr()
    _pull_backs[address] = pull_back, weakref.ref(memory, functools.partial(_pull_backs.pop, address))
    return handle


class _Kernels(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, computation: Computation, *tensors: Tensor) -> tuple[Tensor, ...]:
        with threads(torch.get_num_threads()):
            outputs, pull_back = computation.on_kernels(tensors, context.needs_input_grad[1:])
        context.computation = computation
        context.set_materialize_grads(False)
        # The backward pass reads the inputs in place. Saving them makes torch refuse it if one has changed.
        context.save_for_backward(_handle_for(pull_back), *tensors)
        return tuple(map(as_tensor, outputs))

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        handle, *tensors = context.saved_tensors
        computation, needed = context.computation, context.needs_input_grad[1:]
        given = [each for each in gradients if each is not None]
        reason = obstacle(given)
        if given and (reason or torch.is_grad_enabled()) and not computation.refusal:
            return None, *_gradients_in_torch(computation, tensors, needed, gradients)
        if reason:
            raise UnsupportedError(f"{computation.refusal}, so its backward pass cannot run {reason}")

        def differentiate() -> tuple[Tensor | None, ...]:
            with threads(torch.get_num_threads()):
                # A hook that stores saved tensors elsewhere gives back a copy of the handle, and the gates are gone.
                kept = _pull_backs.get(handle.data_ptr())
                pull_back = kept[0] if kept else computation.on_kernels(tensors, needed)[1]
                found = pull_back([None if each is None else as_numpy(each.to_dense()) for each in gradients])
            pairs = zip(found, needed, strict=True)
            return tuple(
                [as_tensor(each).contiguous() if wanted and each is not None else None for each, wanted in pairs]
            )

        if given and torch.is_grad_enabled():
            return None, *_LastDerivative.apply(computation.refusal, differentiate, *tensors, *given)  # type: ignore[no-untyped-call]
        return None, *differentiate()


def _gradients_in_torch(
    computation: Computation, tensors: Sequence[Tensor], needed: Sequence[bool], gradients: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """Redo the forward pass in torch's operations, whose backward pass can be differentiated and batched."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        # One input may depend on another, as a state does on the weights. Views keep their gradients apart.
        inputs = [each.view_as(each) for each in tensors]
        pairs = zip(computation.in_torch(inputs), gradients, strict=True)
    if not (reached := [(out, each) for out, each in pairs if each is not None and out.requires_grad]):
        return [None] * len(needed)
    outputs, given = zip(*reached, strict=True)
    wanted = [each for each, is_needed in zip(inputs, needed, strict=True) if is_needed]
    found = iter(torch.autograd.grad(outputs, wanted, given, create_graph=create_graph, allow_unused=True))
    return [next(found) if is_needed else None for is_needed in needed]


class _LastDerivative(torch.autograd.Function):
    """Gradients made under `create_graph=True`, tied to all that they depend on so that going further is refused.

    `once_differentiable` ties them only to the incoming gradients, and would let a gradient penalty count as constant.
    """

    @staticmethod
    def forward(context: Any, refusal: str, differentiate: Callable[[], Any], *sources: Tensor) -> Any:
        context.refusal = refusal
        return differentiate()

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> Any:
        raise UnsupportedError(f"{context.refusal}, so it has no second derivative")
