"""What a step did, as a value that can be hashed and run again. It holds no tensor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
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


def freeze_arguments(positional: Sequence[Any], keywords: dict[str, Any], tensors: list[Tensor]) -> Any:
    """A form of them that can be hashed, and tells 1 from 1.0 and True. Their tensors move to the list."""
    return _freeze(positional, tensors), _freeze(keywords.items(), tensors) if keywords else ()


def _freeze(values: Iterable[Any], tensors: list[Tensor]) -> tuple[Any, ...]:
    frozen: list[Any] = []
    for value in values:
        kind = type(value)
        if issubclass(kind, Tensor) or kind is np.ndarray:
            tensors.append(torch.tensor(value) if kind is np.ndarray else value)
            frozen.append(Tensor)
        elif kind in _SEQUENCES or kind is slice:
            frozen.append((kind, _freeze((value.start, value.stop, value.step) if kind is slice else value, tensors)))
        else:
            frozen.append((kind, value))
    return tuple(frozen)


def invoke(function: Function, arguments: Any, operands: Sequence[Tensor]) -> Any:
    """Call a function on frozen arguments, with these tensors in their places."""
    tensors = iter(operands)
    positional, keywords = ([_thaw(each, tensors) for each in part] for part in arguments)
    return function(*positional, **dict(keywords))


def _thaw(frozen: Any, tensors: Iterator[Tensor]) -> Any:
    if frozen is Tensor:
        return next(tensors)
    kind, value = frozen
    if kind is slice:
        return slice(*[_thaw(each, tensors) for each in value])
    return kind([_thaw(each, tensors) for each in value]) if kind in _SEQUENCES else value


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
