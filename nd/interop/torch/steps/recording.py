"""Listing the calls that a step makes. This runs on every call of `scan`, so it computes nothing twice."""

from __future__ import annotations

import functools
import gc
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from nd import UnsupportedError

from .draws import DRAWS, NoDraws, refuse_draw
from .flattening import FlatStep
from .program import CPU, Call, Form, Function, Program, freeze_arguments, invoke, name_of, tensors_in, zeros
from .refusals import Line, refuse, users_line


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_METADATA = _names(
    "shape size dim ndim ndimension __len__ numel nelement dtype is_floating_point is_complex element_size device "
    "is_cpu is_cuda is_meta layout is_nested is_sparse is_contiguous __repr__ __format__ __hash__"
)
_FACTORIES = _names("zeros_like ones_like empty_like full_like new new_zeros new_ones new_empty new_full new_tensor")
_ARITHMETIC = _names(
    "add sub subtract mul multiply div divide true_divide rsub __rsub__ __rdiv__ __rtruediv__ lerp where masked_fill "
    "clamp clip clamp_min clamp_max lt le gt ge less greater add_ sub_ mul_ div_ lerp_ masked_fill_ clamp_ clip_"
)
"""These take a tensor wherever they take a float. A float is then an input, and a new value needs no new model."""
_WRITING_OPERATORS = _names("__setitem__ __ipow__ __iand__ __ior__ __ixor__ __ifloordiv__ __imod__")
_ALIASING = _names("detach data")


class TracedTensor(Tensor):
    """What a step gets in place of a tensor that differs from step to step. It has a shape and a dtype, but no data."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> NoReturn:
        raise UnsupportedError(
            "a tensor of scan's step has no data, so it cannot be kept beyond the step, nor passed to TorchScript, "
            "an extension or an autograd.Function; return it in the state or the output"
        )

    def __repr__(self, **_: Any) -> str:  # type: ignore[override]
        return f"a traced tensor of shape {tuple(self.shape)} and {self.dtype}"


class Recording(TorchFunctionMode):
    """Calls that involve a stand-in are listed. All others run as ever, so autograd follows them to their leaves."""

    def __init__(self) -> None:
        self.captured: list[Tensor] = []
        self.draws: list[Callable[[int], Tensor]] = []
        """Each makes a random input for a number of steps."""
        self.lines: list[Line] = []
        """Where the user's code made each call."""
        self._has_gradients = torch.is_grad_enabled()
        self._tensors: list[Tensor] = []  # by slot; they are held so that no id is used twice
        self._forms: list[Form] = []
        self._slots: dict[int, int] = {}  # by id
        self._calls: list[Call] = []
        self._scanned: list[int] = []
        self._captured: list[int] = []
        self._made: dict[int, Tensor] = {}  # real tensors that the step has allocated
        self._viewed: set[int] = set()
        self._overwritten: set[int] = set()  # real tensors whose slots hold what the step wrote to them
        self._detached: set[int] = set()  # slots made under no_grad
        self._aliases: set[int] = set()  # slots made by detach

    def run(self, step: FlatStep) -> Program:
        """Call the step once, on stand-ins for the states and for a slice of each scanned tensor."""
        inputs = [self._stand_in((each.shape, each.dtype)) for each in step.states]
        inputs += [self._slice((each.shape[1:], each.dtype)) for each in step.scanned]
        try:
            results = tuple([self._slot(each) for each in step(inputs, self)])
        except RuntimeError as error:
            if "TorchScript interpreter" in str(error):  # which drops the message of our refusal
                raise UnsupportedError("TorchScript cannot be traced; call its plain Python code") from error
            raise
        del inputs
        self._check_none_is_kept()
        groups = range(len(step.states)), self._scanned, self._captured
        forms = [tuple([(slot, self._forms[slot]) for slot in group]) for group in groups]
        return Program(forms[0], forms[1], forms[2], tuple(self._calls), results)

    def draw(self, shape: Sequence[int], dtype: torch.dtype, make: Callable[[tuple[int, ...]], Tensor]) -> Tensor:
        """One step's slice of what `make` draws for all steps, given their whole shape."""
        self.draws.append(lambda steps: make((steps, *shape)))
        return self._slice((torch.Size(shape), dtype))

    def __torch_function__(self, function: Function, _: Any, positional: Any = (), keywords: Any = None) -> Any:
        name, keywords = name_of(function), keywords or {}
        if name in _METADATA:
            return function(*positional, **keywords)
        if draw := DRAWS.get(function):
            with self:  # torch has left this mode for the time of the call
                return draw(self, function, *positional, **keywords)
        if keywords.get("generator") is not None:
            refuse_draw(name)
        tensors: list[Tensor] = []
        arguments = freeze_arguments(positional, keywords, tensors)
        target = _target(name, tensors, keywords)
        if TracedTensor not in map(type, tensors) and self._overwritten.isdisjoint(map(id, tensors)):
            if target is not None and not _maintains_weights(function):
                self._check_own(name, target)
            return self._note(name, function(*positional, **keywords), tensors)
        if name in _FACTORIES and TracedTensor not in map(type, tensors[1:]):
            blanks = [zeros((each.shape, each.dtype)) if type(each) is TracedTensor else each for each in tensors]
            return self._note(name, invoke(function, arguments, blanks), ())
        if name in _ARITHMETIC and len(tensors) < len(positional) + len(keywords):
            numbers_as_tensors = _with_tensors_for_floats(positional, keywords, tensors)
            tensors = []
            arguments = freeze_arguments(*numbers_as_tensors, tensors)
        if target is not None:
            self._prepare_to_write(name, target)
        return self._record(Tensor.detach if name == "data" else function, name, arguments, tensors)

    def _record(self, function: Function, name: str, arguments: Any, tensors: Sequence[Tensor]) -> Any:
        is_detached = self._has_gradients and not torch.is_grad_enabled()
        if is_detached and not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled():
            refuse("an autograd.Function", "write a surrogate gradient as soft + (hard - soft).detach()")
        operands, first = tuple([self._slot(each) for each in tensors]), len(self._forms)
        kind, forms = _results(function, arguments, tuple([self._forms[slot] for slot in operands]))
        self._calls.append(Call(function, arguments, operands, first, is_detached))
        self.lines.append(users_line())
        results = [self._stand_in(form) for form in forms]
        if is_detached or name in _ALIASING:
            (self._aliases if name in _ALIASING else self._detached).update(range(first, len(self._forms)))
        return results[0] if kind is Tensor else kind and kind(results)

    def _stand_in(self, form: Form) -> Tensor:
        tensor: Tensor = Tensor._make_wrapper_subclass(TracedTensor, form[0], dtype=form[1], device=CPU)
        self._add(tensor, form)
        return tensor

    def _slice(self, form: Form) -> Tensor:
        self._scanned.append(len(self._forms))
        return self._stand_in(form)

    def _check_none_is_kept(self) -> None:
        """A step that stores a tensor, as in `self.h = h`, has a state that would not reach the next step."""
        stand_ins = [weakref.ref(each) for each in self._tensors if type(each) is TracedTensor]
        self._tensors.clear()
        for generation in range(4):
            if all(each() is None for each in stand_ins):
                return
            gc.collect(min(generation, 2))  # a cycle may hold one
        raise UnsupportedError("the step keeps a tensor beyond its end; return it in the state or the output")

    def _add(self, tensor: Tensor, form: Form) -> int:
        self._slots[id(tensor)] = slot = len(self._forms)
        self._tensors.append(tensor)
        self._forms.append(form)
        return slot

    def _slot(self, tensor: Tensor) -> int:
        slot = self._slots.get(id(tensor))
        if slot is None:
            if type(tensor) is TracedTensor:
                TracedTensor.__torch_dispatch__()
            self._captured.append(slot := self._add(tensor, (tensor.shape, tensor.dtype)))
            self.captured.append(tensor)
        return slot

    def _note(self, name: str, result: Any, operands: Sequence[Tensor]) -> Any:
        """Keep track of which real tensors the step owns, and may therefore write to."""
        for each in tensors_in(result):
            if each._base is not None:
                self._viewed.add(id(each._base))
            elif name not in _ALIASING and id(each) not in map(id, operands):
                self._made[id(each)] = each
        return result

    def _check_own(self, name: str, target: Tensor) -> None:
        whole = target if target._base is None else target._base
        if id(whole) not in self._made:
            refuse(f"{name} on a tensor from outside the step", "keep what changes from step to step in the state")
        if any(each is whole or each._base is whole for each in self.captured):
            refuse(f"{name} on a tensor that the step has already used", "make a new one")

    def _prepare_to_write(self, name: str, target: Tensor) -> None:
        if type(target) is not TracedTensor and id(target) not in self._overwritten:
            self._check_own(name, target)
            if target._base is not None or id(target) in self._viewed:
                refuse(f"{name} through a view of a new tensor", "join the parts with torch.cat")
            copy = self._record(Tensor.clone, "clone", freeze_arguments([target], {}, []), [target])
            self._slots[id(target)] = self._slot(copy)
            self._overwritten.add(id(target))
        slot = self._slot(target)
        is_unseen = slot in self._aliases or not (torch.is_grad_enabled() or slot in self._detached)
        if self._has_gradients and (is_unseen or name == "detach_"):
            refuse(f"{name} behind autograd's back", "make a new tensor instead")


def _target(name: str, tensors: Sequence[Tensor], keywords: dict[str, Any]) -> Tensor | None:
    """The tensor that a call writes to."""
    is_in_place = name[-1] == "_" and (name in _WRITING_OPERATORS or (name[0] != "_" and name != "requires_grad_"))
    written = tensors if is_in_place or keywords.get("inplace") else tensors_in(keywords.get("out"))
    return written[0] if written else None


def _maintains_weights(function: Function) -> bool:
    """Spectral norm's iteration, and a lazy module's first values. Once serves for all steps."""
    return function is torch.nn.functional.normalize or getattr(function, "__module__", None) == "torch.nn.init"


def _with_tensors_for_floats(positional: Any, keywords: dict[str, Any], tensors: Sequence[Tensor]) -> tuple[Any, Any]:
    dtypes = {each.dtype for each in tensors if each.is_floating_point()} or {torch.get_default_dtype()}
    if len(dtypes) != 1 or not any(isinstance(each, float | np.floating) for each in (*positional, *keywords.values())):
        return positional, keywords
    (dtype,) = dtypes

    def convert(value: Any) -> Any:
        is_number = isinstance(value, float | int | np.floating)
        return torch.scalar_tensor(float(value), dtype=dtype, device=CPU) if is_number else value

    return tuple(map(convert, positional)), {key: v if key == "alpha" else convert(v) for key, v in keywords.items()}


@functools.lru_cache(maxsize=4096)
def _results(function: Function, arguments: Any, forms: tuple[Form, ...]) -> tuple[Any, list[Form]]:
    """The type of what a call returns, and the forms of its tensors. torch finds them, and any error, on zeros."""
    name = name_of(function)
    is_foreign = isinstance(function, FunctionType) and not function.__module__.startswith("torch")
    if is_foreign or isinstance(function, torch.jit.ScriptFunction | torch.ScriptMethod):
        refuse(name, "call its plain Python code")  # it may hold tensors that no call shows
    with torch.no_grad(), NoDraws(name):
        result = invoke(function, arguments, [*map(zeros, forms)])
    if name == "__setitem__":
        return None, []
    tensors = tensors_in(result)
    if not tensors or (not isinstance(result, Tensor) and len(tensors) != len(result)):
        refuse(f"{name} of a tensor that changes from step to step", "choose between values with torch.where")
    return Tensor if isinstance(result, Tensor) else type(result), [(each.shape, each.dtype) for each in tensors]
