"""The kernel of a defined op: it runs the graph of its definition. The dispatcher imports this on first need."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import attrs

from nd._core.declaration import Op, shape_giving
from nd._core.registry import on_change
from nd.call import Call, solve
from nd.constants import Array, constant_ids, derived
from nd.errors import blaming
from nd.kernels import Kernel, Runner
from nd.settings import preferred_platform, use
from nd.shapes import Spec

from .definitions import check_outputs, trace_definition
from .planning import Planner
from .structure import constant

_MOST_GRAPHS = 512

Specs = tuple[Spec | None, ...]


@functools.cache
def derived_kernel(platform: str) -> Kernel:
    """What numba or generic runs for a defined op that has no kernel there."""
    return Kernel(platform, functools.partial(_prepare, platform), lambda _: None, built_in=True)


class _Definition:
    """The graph of some calls of an op, whose sizes may be names."""

    def __init__(self, call: Call) -> None:
        self.graph = trace_definition(call)

    @functools.cached_property
    def planner(self) -> Planner:
        return Planner(self.graph)

    def run(self, *arrays: Array) -> Any:
        if not (places := tuple([at for at, array in enumerate(arrays) if id(array) in constant_ids])):
            return self.planner.run(*arrays)
        planner = derived([arrays[at] for at in places], (self, places), self._with_constants, arrays, places)
        return planner.run(*[array for at, array in enumerate(arrays) if at not in places])

    def _with_constants(self, arrays: Sequence[Array], places: Sequence[int]) -> Planner:
        """The graph gets copies, since it lives for as long as the caller's constants do."""
        inputs = self.graph.inputs
        graph = self.graph.replacing({inputs[at]: constant(inputs[at].name, arrays[at].view()) for at in places})
        return Planner(attrs.evolve(graph, inputs=tuple(v for at, v in enumerate(inputs) if at not in places)))


class _Family:
    """The calls of an op that differ only in their sizes. An axis that has had two sizes gets a name."""

    def __init__(self) -> None:
        self._sizes: dict[tuple[int, int], Any] = {}
        self._has_loops = False

    def definition(self, call: Call) -> _Definition:
        inputs, outputs = call.inputs, tuple(call.outputs)
        if (named := self._named(call)) != inputs and (general := _general(call.op, named, outputs)):
            return general
        found = _definition(call.op, inputs, outputs)
        self._has_loops = any(node.subgraphs for node in found.graph.nodes)
        return found

    def _named(self, call: Call) -> Specs:
        free = {at: spec for at, spec in enumerate(call.inputs) if spec and spec.values is None}
        sizes = {(at, axis): size for at, spec in free.items() for axis, size in enumerate(spec.sizes)}
        varied = {place: size for place, size in sizes.items() if self._sizes.setdefault(place, size) != size}
        self._sizes |= dict.fromkeys(varied)
        wanted = {size for size in varied.values() if size > 1}  # 0 and 1 are special to too many ops
        if self._has_loops and wanted:  # a cell is compiled for known widths: only time and batch may vary
            wanted &= set(max(free.values(), key=lambda spec: spec.ndim).sizes[:2])
            wanted -= {spec.sizes[-1] for spec in free.values() if spec.ndim > 1}
        names: dict[int, str] = {}
        shapes = {at: [*spec.shape] for at, spec in free.items()}
        for (at, axis), size in varied.items():
            if size in wanted:
                shapes[at][axis] = names.setdefault(size, f"{call.input_names[at]}_{axis}")  # type: ignore[call-overload]
        return tuple(Spec(free[at].dtype, shapes[at]) if at in free else spec for at, spec in enumerate(call.inputs))


@functools.lru_cache(_MOST_GRAPHS)
def _family(*_kind: object) -> _Family:
    return _Family()


@functools.lru_cache(_MOST_GRAPHS)
def _definition(op: Op, inputs: Specs, outputs: tuple[str, ...]) -> _Definition:
    return _Definition(solve(op, inputs, outputs))


@functools.lru_cache(_MOST_GRAPHS)
def _general(op: Op, inputs: Specs, outputs: tuple[str, ...]) -> _Definition | None:
    try:
        definition = _Definition(solve(op, inputs, outputs))
        _ = definition.planner
    except Exception:  # it needs the sizes as numbers
        return None
    return definition


on_change += [_definition.cache_clear, _general.cache_clear]  # a definition may call an op that is declared anew


def definition_for(call: Call) -> _Definition:
    giving = shape_giving(type(call.op))
    inputs = tuple(s if at in giving or not s else Spec(s.dtype, s.shape) for at, s in enumerate(call.inputs))
    family = _family(call.op, tuple(call.outputs), *[spec and (spec.dtype, spec.ndim) for spec in inputs])
    return family.definition(attrs.evolve(call, inputs=inputs))


def on_platform(platform: str, run: Runner) -> Runner:
    """The function, with its nodes on generic just if the op is."""
    if (platform == "generic") == (preferred_platform() == "generic"):
        return run

    def there(*arguments: Any) -> Any:
        with use(platform):
            return run(*arguments)

    return there


def _prepare(platform: str, call: Call) -> Runner:
    run = on_platform(platform, definition_for(call).run)
    forms = [(spec.shape, spec.dtype) for spec in call.outputs.values()]

    def checked(*arrays: Array | None) -> Any:
        made = run(*[array for array in arrays if array is not None])
        if [(array.shape, array.dtype) for array in made] != forms:
            with blaming(f"{call.op.name}.define"):
                check_outputs(call, made)
        return made

    return checked
