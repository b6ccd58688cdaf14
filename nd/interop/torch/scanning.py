"""A loop over a step written in torch, run as one of nd's models."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import torch
from torch import Tensor

from nd import Model, UnsupportedError
from nd._core.own_ops import vjp
from nd.errors import blaming
from nd.graph.first_states import broadcasting

from .autograd import PullBack, apply, no_way_back
from .steps.draws import ADVICE, NoDraws, generator_states
from .steps.flattening import FlatStep
from .steps.program import Program
from .steps.recording import Recording
from .steps.refusals import Line, users_line
from .steps.translation import translate
from .tensors import WHOLE, Array, are_observed, as_numpy, obstacle

_TRIES = 3
_KERNEL_DTYPES = WHOLE | {torch.float32, torch.float64}


@torch.compiler.disable  # type: ignore[untyped-decorator]
def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    state: Any,
    xs: Any,
    lengths: Tensor | Sequence[int] | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `state, y = step(state, x)` for each x along axis 0 of `xs`, and return the last state and the stacked ys.

    The step is torch code, a function or a module, and autograd reaches every tensor that it uses. `state`, `xs` and
    `y` are tensors, or tuples or dicts of them. Beyond its entry in `lengths`, a row keeps its state and gives zeros.
    """
    with blaming("scan"):
        flat = FlatStep(step, state, xs, lengths)
        return broadcasting(lambda: _scan(flat, reverse), flat.states, len(flat.states), Tensor.expand)


def _scan(flat: FlatStep, reverse: bool) -> tuple[Any, Any]:
    flat.check_states()
    states, scanned, lengths = flat.states, flat.scanned, flat.lengths
    steps, given = len(scanned[0]), [*states, *scanned]
    if _suit_kernels(given) and not torch.is_autocast_enabled("cpu"):
        recording, program = _record(flat)
        if _suit_kernels(recording.captured):
            tensors = [*given, *[draw(steps) for draw in recording.draws], *recording.captured]
            call = _scan_of(_Key(program, lengths is not None, bool(reverse), recording.lines))
            return flat.rebuild(apply(call, tensors if lengths is None else [*tensors, lengths]))
    return flat.rebuild(_loop(flat, states, scanned, lengths, reverse))


def _suit_kernels(tensors: Sequence[Tensor]) -> bool:
    return not obstacle(tensors, _KERNEL_DTYPES) and not are_observed(tensors)


def _record(step: FlatStep) -> tuple[Recording, Program]:
    """A step that moves a global generator has drawn once for all steps, unless another thread did it."""
    for attempt in range(_TRIES):
        recording, before = Recording(), generator_states(not attempt)
        with NoDraws() if attempt else contextlib.nullcontext():
            program = recording.run(step)
        moved = [name for name, after in generator_states(not attempt).items() if after != before[name]]
        if not (moved := [name for name in moved if name != "torch" or not attempt]):
            return recording, program
    raise UnsupportedError(f"the step draws from {moved[0]}, which all steps would share; {ADVICE}")


@attrs.frozen(cache_hash=True)
class _Key:
    program: Program
    has_lengths: bool
    reverse: bool
    lines: Sequence[Line] = attrs.field(eq=False)


@functools.lru_cache(maxsize=128)
def _scan_of(key: _Key) -> "_Scan":
    model = translate(key.program, key.lines, key.has_lengths, key.reverse)
    for note in filter(None, [node.note for node in model.nodes()]):
        message = f"scan: this loop is not one kernel, and will be slow: {note}"
        warnings.warn_explicit(message, UserWarning, *users_line())
    return _Scan(model, tuple(model.inputs), key)


class _Scan(NamedTuple):
    """A `Computation` on the inputs of a program, followed by any lengths."""

    model: Model
    names: Sequence[str]
    key: _Key
    refusal: str | None = None

    def on_kernels(self, tensors: Sequence[Tensor], needed: Sequence[bool]) -> tuple[Sequence[Array], PullBack]:
        arrays = [*map(as_numpy, tensors)]
        if not any(needed):
            return self.model(*arrays), no_way_back
        return vjp(self.model, arrays, wrt=[*itertools.compress(self.names, needed)])

    def in_torch(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        program, rest = self.key.program, iter(tensors)
        states, scanned, captured = ([*itertools.islice(rest, len(group))] for group in program[:3])
        return _loop(
            lambda inputs: program.run([*inputs, *captured]), states, scanned, next(rest, None), self.key.reverse
        )


def _loop(
    step: Callable[[Sequence[Tensor]], list[Tensor]],
    states: Sequence[Tensor],
    scanned: Sequence[Tensor],
    lengths: Tensor | None,
    reverse: bool,
) -> list[Tensor]:
    """The same in torch's operations."""
    slices, count, outputs = [*zip(*[each.unbind() for each in scanned], strict=True)], len(states), {}
    if not slices:
        results = step([*states, *[each.new_zeros(each.shape[1:]) for each in scanned]])
        return [*states, *[each[None][:0] for each in results[count:]]]
    for time in range(len(slices))[:: -1 if reverse else 1]:
        is_live = None if lengths is None else lengths > time
        results = step([*states, *[_where(is_live, x, 0) if x.is_floating_point() else x for x in slices[time]]])
        states = [_where(is_live, new, old) for new, old in zip(results, states, strict=False)]
        outputs[time] = [_where(is_live, y, False) for y in results[count:]]
    return [*states, *map(torch.stack, zip(*[outputs[time] for time in sorted(outputs)], strict=True))]


def _where(is_live: Tensor | None, value: Tensor, otherwise: Any) -> Tensor:
    if is_live is None:
        return value
    return torch.where(is_live.to(value.device).view(-1, *[1] * (value.ndim - 1)), value, otherwise)
