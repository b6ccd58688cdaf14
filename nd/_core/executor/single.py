"""The plan of one call on its own, whose kernel is compiled."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from nd.call import Call, result_type, solve
from nd.constants import Array, constant_ids
from nd.kernels import Kernel, Runner
from nd.shapes import Spec
from nd.shapes.symint import Operation, hint, is_symbolic, less, maximum, minimum, surely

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


Constants = tuple[int, ...]
"""The position and then the `id` of each input that is a constant, in turn."""


class _Entry(NamedTuple):
    result: type[tuple[Any, ...]]
    instance: Instance
    watchers: list[weakref.ref[Array]]
    """They remove the entry when one of its constants goes, after which that `id` may be another array's."""


def constants_among(arrays: Sequence[Array | None]) -> Constants:
    return tuple([number for at, array in enumerate(arrays) if id(array) in constant_ids for number in (at, id(array))])


class CallPlans:
    """The plans of one kind of call. Each set of constants has its own frames, which hold its packed weights."""

    def __init__(self, platform: str | None, is_general: bool) -> None:
        self._platform, self._is_general = platform, is_general
        self._plans: dict[tuple[int, ...], list[Plan]] = {}
        """By the positions of the constants."""
        self._sizes: dict[tuple[int, int], int | None] = {}
        self.entries: dict[Constants, list[_Entry]] = {}

    def run(self, call: Call, kernel: Kernel, arrays: tuple[Any, ...], constants: Constants) -> Any:
        """The outputs, by a plan that these or other constants have used, or a new one. None if there can be none."""
        for _, instance, _ in self.entries.get(constants, ()):
            if (made := instance.run(arrays)) is not None:
                return made
        shared = self._plans.get(positions := constants[::2], [])
        for instance in map(Instance, shared):
            if (made := instance.run(arrays)) is not None:
                break
        else:
            if (plan := plan_call(call, self._platform, kernel, arrays, positions, self._varying(arrays))) is None:
                return None
            self._plans[positions] = [plan, *shared[: MOST_PLANS - 1]]
            made = run_first(instance := Instance(plan), arrays)
        self._keep(result_type(call.op.name, tuple(call.outputs)), instance, arrays, constants)
        return made

    def _varying(self, arrays: tuple[Any, ...]) -> set[tuple[int, int]]:
        """The inputs and axes that have had another size before. A plan for fixed sizes is quicker to make and run."""
        for position, array in enumerate(arrays if self._is_general else ()):
            for axis, size in enumerate(() if array is None else array.shape):
                if self._sizes.setdefault((position, axis), size) != size:
                    self._sizes[position, axis] = None
        return {place for place, size in self._sizes.copy().items() if size is None}

    def _keep(self, result: Any, instance: Instance, arrays: tuple[Any, ...], constants: Constants) -> None:
        entries = self.entries
        if len(entries) >= _MOST_CONSTANTS:
            entries.clear()
        watchers = [weakref.ref(arrays[at], lambda _: entries.pop(constants, None)) for at in constants[::2]]
        entries[constants] = [_Entry(result, instance, watchers), *entries.get(constants, ())[: MOST_PLANS - 1]]


def as_runner(call: Call, kernel: Kernel) -> Runner:
    """A compiled kernel in the form of a prepared one. It checks the value rules itself."""
    plans = CallPlans(None, is_general=False)
    return lambda *arrays: plans.run(call, kernel, arrays, constants_among(arrays))


def plan_call(
    call: Call,
    platform: str | None,
    kernel: Kernel,
    arrays: Sequence[Array | None],
    constants: Collection[int],
    varying: Collection[tuple[int, int]],
) -> Plan | None:
    """A plan for this call and for all like it that this kernel takes, with other sizes on these inputs and axes.

    After the inputs, `arrays` may have one to fill, or None, for each output. There is no plan if those might overlap.
    """
    inputs, giving = Inputs(arrays), shape_giving(type(call.op))
    specs: list[Spec | None] = [None] * len(call.inputs)

    def free_axes(position: int) -> list[int]:
        return [axis for at, axis in varying if at == position and at not in constants]

    for at, array in enumerate(arrays[: len(specs)]):
        if array is not None:
            specs[at] = inputs.spec(at, free_axes(at), at in giving, frees_values=True)
    if any(is_symbolic(*spec.shape, *spec.values or ()) for spec in specs if spec):
        call = solve(call.op, specs, tuple(call.outputs))
        dispatch.check_sizes(call)
        kernel.declines(call)  # for the guards
    table = Table(inputs, kernel.machine)
    outputs = [*lower_call(table, call, platform, kernel, lambda at: table.input(at, at in constants), giving)]
    targets = {}
    for number, position in enumerate(range(len(call.inputs), len(arrays))):
        if arrays[position] is not None:
            shape = inputs.spec(position, free_axes(position)).shape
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
