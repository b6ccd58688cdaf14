"""What a step did, as a value that can be hashed and run again. It holds no tensor."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

Form: TypeAlias = tuple[torch.Size, torch.dtype]
Function: TypeAlias = Callable[..., Any]

CPU = torch.device("cpu")
_SEQUENCES = frozenset({tuple, list, torch.Size})


class Call(NamedTuple):
    """A call of one of torch's functions. Tensors are known by their slots, which count them as they appear."""

    function: Function
    arguments: Any
    """The positional ones and the keywords, frozen."""
    operands: tuple[int, ...]
    first_result: int
    is_detached: bool
    """Whether the step made it under `no_grad`."""


class Program(NamedTuple):
    """Each input is a slot with the form of one step's value."""

    states: tuple[tuple[int, Form], ...]
    scanned: tuple[tuple[int, Form], ...]
    """The slices of xs, then the random draws."""
    captured: tuple[tuple[int, Form], ...]
    """Parameters and all else that is the same at every step."""
    calls: tuple[Call, ...]
    results: tuple[int, ...]
    """The new states, then the outputs."""

    def run(self, inputs: Sequence[Tensor], before_call: Callable[[int], None] = lambda _: None) -> list[Tensor]:
        """One step, in torch."""
        changing = [each.clone() for each in inputs[: len(self.states) + len(self.scanned)]]  # it may write to them
        slots = [slot for slot, _ in (*self.states, *self.scanned, *self.captured)]
        values = dict(zip(slots, [*changing, *inputs[len(changing) :]], strict=True))
        for number, call in enumerate(self.calls):
            before_call(number)
            operands = [values[slot].detach() if call.is_detached else values[slot] for slot in call.operands]
            values.update(enumerate(tensors_in(invoke(call.function, call.arguments, operands)), call.first_result))
        return [values[slot] for slot in self.results]


def freeze(value: Any, tensors: list[Tensor]) -> Any:
    """A form of an argument that can be hashed, and tells 1 from 1.0 and True. Its tensors move to the list."""
    kind = type(value)
    if isinstance(value, Tensor):
        tensors.append(value)
        return Tensor
    if kind in _SEQUENCES:
        return kind, tuple([freeze(each, tensors) for each in value])
    if kind is slice:
        return kind, tuple([freeze(each, tensors) for each in (value.start, value.stop, value.step)])
    if kind is dict:
        return kind, tuple([freeze(each, tensors) for each in value.items()])
    return kind, value


def invoke(function: Function, arguments: Any, operands: Sequence[Tensor]) -> Any:
    """Call a function on frozen arguments, with these tensors in their places."""
    positional, keywords = _thaw(arguments, iter(operands))
    return function(*positional, **keywords)


def _thaw(frozen: Any, tensors: Iterator[Tensor]) -> Any:
    if frozen is Tensor:
        return next(tensors)
    kind, value = frozen
    if kind is slice:
        return slice(*[_thaw(each, tensors) for each in value])
    return kind([_thaw(each, tensors) for each in value]) if kind in _SEQUENCES or kind is dict else value


def tensors_in(result: Any) -> list[Tensor]:
    if isinstance(result, Tensor):
        return [result]
    return [each for each in result if isinstance(each, Tensor)] if isinstance(result, tuple | list) else []


def zeros(form: Form) -> Tensor:
    return torch.zeros(form[0], dtype=form[1], device=CPU)


def name_of(function: Function) -> str:
    """A property, such as `T`, reaches us as its getter."""
    name: str = getattr(function, "__name__", "a TorchScript function")
    if name == "__get__":
        owner = function.__self__  # type: ignore[attr-defined]
        return name_of(getattr(owner, "fget", owner))
    return name
