"""The plan of one call on its own, whose kernel is compiled."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from nd.call import Call, result_type, solve
from nd.constants import Array, is_constant
from nd.kernels import Kernel, Runner
from nd.shapes import Spec
from nd.shapes.symint import Operation, hint, less, maximum, minimum, surely

from .. import dispatch
from ..declaration import shape_giving
from .buffers import Buffer
from .cache import MOST_PLANS, run_first
from .calls import lower_call
from .inputs import Inputs
from .linking import Ownership, link
from .plan import Instance, Plan
from .table import Table

_MOST_CONSTANTS = 1024
"""Sets of constants that one kind of call remembers, as the layers of a deep network are."""


class _Entry(NamedTuple):
    result: type[tuple[Any, ...]]
    instance: Instance


class CallPlans:
    """The plans of one kind of call. Each set of constants has its own frames, which hold its packed weights.

    `constants` is the position and then the `id` of each input that is a constant, in turn.
    """

    def __init__(self, platform: str | None, is_general: bool) -> None:
        self._platform, self._is_general = platform, is_general
        self._plans: dict[tuple[int, ...], list[tuple[Any, Plan]]] = {}
        """By the positions of the constants."""
        self._entries: dict[tuple[int, ...], list[_Entry]] = {}
        self._watchers: dict[tuple[int, ...], list[weakref.ref[Array]]] = {}

    def run(self, arrays: tuple[Any, ...], constants: tuple[int, ...]) -> Any:
        """The class of the result and the outputs, or None if these constants have no plan for these arrays yet."""
        for result, instance in self._entries.get(constants, ()):
            if (made := instance.run(arrays)) is not None:
                return result, made
        return None

    def run_new(self, call: Call, kernel: Kernel, arrays: tuple[Any, ...], constants: tuple[int, ...]) -> Any:
        """As `run`, with a plan that other constants have used or with a new one. None if there can be no plan."""
        if found := self.run(arrays, constants):
            return found
        shared = self._plans.get(positions := constants[::2], [])
        for result, known in shared:
            if (made := (instance := Instance(known)).run(arrays)) is not None:
                self._keep(_Entry(result, instance), arrays, constants)
                return result, made
        if (plan := plan_call(call, self._platform, kernel, arrays, positions, self._is_general)) is None:
            return None
        result = result_type(call.op.name, tuple(call.outputs))
        self._plans[positions] = [(result, plan), *shared[: MOST_PLANS - 1]]
        self._keep(_Entry(result, instance := Instance(plan)), arrays, constants)
        return result, run_first(instance, arrays)

    def _keep(self, entry: _Entry, arrays: tuple[Any, ...], constants: tuple[int, ...]) -> None:
        """Until one of the constants goes, after which its `id` may be another array's."""
        entries, watchers = self._entries, self._watchers
        if len(entries) >= _MOST_CONSTANTS:
            entries.clear()
            watchers.clear()

        def forget(_: object) -> None:
            entries.pop(constants, None)
            watchers.pop(constants, None)

        watchers[constants] = [weakref.ref(arrays[position], forget) for position in constants[::2]]
        entries[constants] = [entry, *entries.get(constants, ())[: MOST_PLANS - 1]]


def as_runner(call: Call, kernel: Kernel) -> Runner:
    """A compiled kernel in the form of a prepared one. It checks the value rules itself."""
    plans = CallPlans(None, is_general=False)

    def run(*arrays: Array | None) -> Any:
        constants = [number for at, array in enumerate(arrays) if is_constant(array) for number in (at, id(array))]
        return plans.run_new(call, kernel, arrays, tuple(constants))[1]

    return run


def plan_call(
    call: Call,
    platform: str | None,
    kernel: Kernel,
    arrays: Sequence[Array | None],
    constants: Collection[int],
    is_general: bool,
) -> Plan | None:
    """A plan for this call or, if `is_general`, for all like it of other sizes that this kernel takes.

    After the inputs, `arrays` may have one to fill, or None, for each output. There is no plan if those might overlap.
    """
    inputs, giving = Inputs(arrays), shape_giving(type(call.op))
    specs: list[Spec | None] = [
        None
        if array is None
        else inputs.spec(at, _free_axes(array, is_general and at not in constants), at in giving, is_general)
        for at, array in enumerate(arrays[: len(call.inputs)])
    ]
    if is_general:
        call = solve(call.op, specs, tuple(call.outputs))
        dispatch.check_sizes(call)
        kernel.declines(call)  # for the guards
    table = Table(inputs, kernel.machine)
    outputs = [*lower_call(table, call, platform, kernel, lambda at: table.input(at, at in constants), giving)]
    targets = {}
    for number, position in enumerate(range(len(call.inputs), len(arrays))):
        if arrays[position] is not None:
            shape = inputs.spec(position, _free_axes(arrays[position], is_general)).shape
            is_writable = inputs.symbol(Operation.IS_WRITABLE, position) == 1
            if not is_writable or shape != outputs[number].spec.shape:  # type: ignore[union-attr]
                return None
            targets[number] = table.input(position)
    if not _are_apart(targets.values()):
        return None
    for number, target in targets.items():
        # The results are copied only when all are there, so a target may overlap an input.
        outputs[number] = table.copy(table.buffer(outputs[number]), target)
    return link(table, outputs, Ownership.ANY)


def _free_axes(array: Any, is_free: bool) -> Collection[int]:
    return range(array.ndim) if is_free else ()


def _are_apart(buffers: Collection[Buffer]) -> bool:
    """Whether it is sure that no two elements of these buffers share memory."""
    conditions, spans = [], []
    for buffer in buffers:
        if buffer.size == 0:
            continue
        low, reach = buffer.storage.address, buffer.dtype.itemsize
        for size, stride in sorted(zip(buffer.shape, buffer.strides, strict=True), key=lambda axis: abs(hint(axis[1]))):
            if size != 1:
                conditions.append(less(reach - 1, abs(stride)))
                low, reach = low + minimum(stride, 0) * (size - 1), reach + abs(stride) * (size - 1)
        spans.append((low, low + reach))
    for (a, a_end), (b, b_end) in itertools.combinations(spans, 2):
        conditions.append(less(minimum(a_end, b_end) - 1, maximum(a, b)))
    return surely(*conditions)
