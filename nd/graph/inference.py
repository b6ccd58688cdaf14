"""The Specs of one node's outputs, from those of its inputs."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from nd._core.declaration import Op, input_names, patterns, shape_giving
from nd._core.limits import MOST_AXES, MOST_ITEMS
from nd.call import Call, solve
from nd.constants import Array
from nd.errors import ArgumentError, ShapeError
from nd.shapes import Expr, Size, Spec, fresh
from nd.shapes.symint import SymInt, hint

from .limits import LONGEST_SIZE
from .structure import Node, Value

_SYMBOLS = frozenset([Expr, SymInt])


def with_values(name: str, array: Array) -> Spec:
    """The Spec of an array that gives a shape."""
    if array.size > MOST_ITEMS:
        raise ShapeError(f"{name} has {array.size} numbers, expected at most {MOST_ITEMS}, as it gives a shape")
    return Spec(array.dtype, array.shape, array.ravel().tolist())


def input_specs(op: Op, inputs: Sequence[Value | None]) -> list[Spec | None]:
    specs = [value.spec if value else None for value in inputs]
    for position in shape_giving(type(op)):
        value = inputs[position] if position < len(inputs) else None
        if value and value.data is not None and not (value.spec and value.spec.values):
            specs[position] = with_values(value.name, value.data)
    return specs


def solve_node(node: Node, specs: Sequence[Spec | None]) -> Call:
    """The call that makes just the outputs that the node has."""
    wanted = tuple([position for position, value in enumerate(node.outputs) if value])
    known = _SYMBOLS.isdisjoint([type(size) for spec in specs if spec for size in spec.shape + (spec.values or ())])
    call = _solve_once(node.op, tuple(specs), wanted) if known else None
    # A size that depends on the data must not be shared with another node.
    return call if call and all(spec.is_concrete for spec in call.outputs.values()) else _solve(node.op, specs, wanted)


def _solve(op: Op, specs: Sequence[Spec | None], wanted: Sequence[int]) -> Call:
    if hasattr(op, "signature"):
        given = {name: spec.ndim for name, spec in zip(input_names(type(op)), specs, strict=False) if spec}
        call = solve(op, specs, _names_at(op, list(patterns(op, given)[1]), wanted))
    else:
        call = solve(op, specs)
        if len(wanted) != len(call.outputs) or wanted[-1] >= len(wanted):
            call = solve(op, specs, _names_at(op, call.declared_outputs, wanted))
    for name, spec in call.outputs.items():
        if spec.ndim > MOST_AXES:
            raise ShapeError(f"{op.name}: {name} has {spec.ndim} axes, expected at most {MOST_AXES}")
    return call


_solve_once = functools.lru_cache(maxsize=4096)(_solve)


def _names_at(op: Op, declared: Sequence[str], wanted: Sequence[int]) -> list[str]:
    if wanted[-1] >= len(declared):
        raise ArgumentError(f"{op.name}: {wanted[-1] + 1} outputs are asked for, expected at most {len(declared)}")
    return [declared[position] for position in wanted]


def bounded(spec: Spec) -> Spec:
    """`spec` without the sizes that have grown too long to follow."""
    if not any(map(_too_long, spec.shape + (spec.values or ()))):
        return spec
    return Spec(spec.dtype, [fresh() if _too_long(size) else size for size in spec.shape])


def _too_long(size: Size) -> bool:
    return len(str(size)) > LONGEST_SIZE if isinstance(size, Expr) else abs(hint(size)) >= 2**64
