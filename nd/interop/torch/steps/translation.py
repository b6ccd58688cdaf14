"""From a program to a model that scans it."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

import nd
from nd import Spec, UnsupportedError

from ..tensors import as_numpy, numpy_dtype
from . import aten, pointwise
from .program import Form, Program, name_of, zeros
from .refusals import Line, refuse


class _Translated(Tensor):
    """A tensor whose operators add nodes to the graph being traced. torch finds each result's layout on `example`."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    example: Tensor
    value: Any
    is_viewed = False
    whole: "_Translated | None" = None
    """What it is a view of."""

    @staticmethod
    def of(example: Tensor, value: Any) -> Any:
        if value is not None and (value.shape, value.dtype) != (example.shape, numpy_dtype(example.dtype)):
            raise UnsupportedError(f"nd would give {Spec(value.dtype, value.shape)}, unlike torch")
        layout = example.shape, example.stride(), example.storage_offset()
        tensor = Tensor._make_wrapper_subclass(_Translated, *layout, dtype=example.dtype, device=example.device)
        tensor.example, tensor.value = example, value
        return tensor

    def become_view(self, source: "_Translated | None") -> None:
        """Columns of a matrix are read straight from it, since a kernel knows nothing of `view(B, 4, H).unbind(1)`."""
        self.is_viewed = True
        if source is None:
            return
        self.whole = source if source.whole is None else source.whole
        matrix, part = self.whole.example, self.example
        if source is not self.whole and matrix.ndim == part.ndim == 2 and matrix.is_contiguous():
            start = int(part.storage_offset() - matrix.storage_offset())
            columns = matrix[:, start : start + part.shape[1]]
            axes = zip(columns.stride(), part.stride(), part.shape, strict=True)
            if columns.shape == part.shape and all(ours == theirs or size == 1 for ours, theirs, size in axes):
                self.value = self.whole.value[:, start : start + part.shape[1]]

    @classmethod
    def __torch_dispatch__(cls, operator: Any, _: Any, positional: Any = (), keywords: Any = None) -> Any:
        name, arguments = operator.overloadpacket.__name__, (positional, keywords or {})
        examples, options = tree_map_only(_Translated, lambda each: each.example, arguments)
        result = operator(*examples, **options)
        if name in aten.FACTORIES:
            return result
        made = _apply_rule(name.removesuffix("_"), result, examples, *tree_map_only(Tensor, _value, arguments))
        if name.endswith("_"):  # `functionalize` does not see inside a composite, such as lstm_cell
            target = positional[0]
            if not isinstance(target, _Translated) or target.is_viewed:
                raise UnsupportedError(f"it writes through a view, with {operator}")
            target.value = made
            if torch.Tag.inplace_view in operator.tags:  # as in the product of a vector and a matrix
                with torch._C._DisableTorchDispatch():
                    operator(*positional, **options)
            return target
        pairs = [(result, made)] if isinstance(result, Tensor) else zip(result, made, strict=True)
        tensors = [_Translated.of(*pair) for pair in pairs]
        if operator.is_view:
            positional[0].is_viewed = True
            for each in tensors:
                each.become_view(None if name == "detach" else positional[0])
        return tensors[0] if isinstance(result, Tensor) else tensors


def _apply_rule(name: str, result: Any, examples: Any, values: Any, options: dict[str, Any]) -> Any:
    if name in pointwise.RULES:
        return pointwise.translate(name, result, examples, values, options)
    if name in aten.RULES:
        return aten.RULES[name](tree_leaves(result)[0], *values, **options)
    raise UnsupportedError(f"nd has no op for aten::{name}")


def _value(tensor: Tensor) -> Any:
    return tensor.value if isinstance(tensor, _Translated) else as_numpy(tensor)


@contextlib.contextmanager
def _without_onednn() -> Iterator[None]:
    """With it, nn.LSTM is a single operator."""
    before = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(before)


def _translate_step(program: Program, lines: Sequence[Line], values: Sequence[Any]) -> list[Any]:
    """`functionalize` rewrites what is done in place, through views too, as operators that make new tensors."""
    forms = [form for _, form in (*program.states, *program.scanned, *program.captured)]
    reached: list[int] = []
    try:
        with torch.inference_mode(False), torch.no_grad(), _without_onednn():
            inputs = [_Translated.of(zeros(form), value) for form, value in zip(forms, values, strict=True)]
            return [*map(_value, torch.func.functionalize(program.run)(inputs, reached.append))]
    except nd.Error as error:
        refuse(name_of(program.calls[reached[-1]].function), str(error), lines[reached[-1]])


def translate(program: Program, lines: Sequence[Line], has_lengths: bool, reverse: bool) -> nd.Model:
    """The model takes the program's inputs and then any lengths, for any number of steps, and gives its results."""
    states, changing = len(program.states), len(program.states) + len(program.scanned)

    def step(captured: Sequence[Any], state: Sequence[Any], xs: Sequence[Any]) -> Any:
        results = _translate_step(program, lines, [*state, *xs, *captured])
        return tuple(results[:states]), tuple(results[states:])

    def whole(*inputs: Any) -> list[Any]:
        *given, lengths = inputs if has_lengths else (*inputs, None)
        body = functools.partial(step, given[changing:])
        final, ys = nd.scan(
            body, tuple(given[:states]), tuple(given[states:changing]), lengths=lengths, reverse=reverse
        )
        return [*final, *ys]

    specs = [_spec(form) for _, form in program.states] + [_spec(form, "T") for _, form in program.scanned]
    specs += [_spec(form) for _, form in program.captured]
    return nd.trace(whole, *specs, *[Spec("int64", specs[states].shape[1:2])] * has_lengths)


def _spec(form: Form, *leading: str) -> Spec:
    return Spec(numpy_dtype(form[1]), (*leading, *form[0]))
