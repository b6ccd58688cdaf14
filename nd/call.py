"""A call whose dtypes and shapes have been checked, and whose outputs are known."""

from __future__ import annotations

import functools
from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from . import shapes
from ._core import startup
from ._core.declaration import Op, inputs_of, label_inputs, patterns
from ._core.registry import is_built_in
from ._core.results import Result, SingleResult
from .constants import Array
from .errors import ArgumentError, DTypeError, Error, blaming, suggest
from .shapes import Pattern, Solution, Spec, Whole, is_float
from .shapes.symint import is_symbolic, pinned, settled

__all__ = ["Call"]

MOST_VALUES = 64
"""Inference follows the values of an integer vector up to this length, since it may be a shape."""


@startup.frozen
class ValueRule:
    """Bounds on the values of one input, and whether they must be whole."""

    position: int
    name: str
    whole: bool
    low: float
    high: float
    expected: str

    def check(self, array: Array) -> None:
        values = array if array.dtype.kind in "iu" else array.astype(np.float64)
        allowed = (values >= self.low) & (values <= self.high)
        if self.whole and values is not array:
            allowed &= np.isfinite(values) & (values == np.floor(values))
        need_values(self.name, array, allowed, self.expected)


def need_values(name: str, array: Array, allowed: Array, expected: str) -> None:
    """Raise an ArgumentError that names the first element of `array` where `allowed` is false."""
    if not allowed.all():
        index = np.unravel_index(np.argmin(allowed), array.shape)
        where = f"[{', '.join(map(str, index))}]" if index else ""
        raise ArgumentError(f"{name}{where} is {array[index]}, expected {expected}")


@attrs.frozen(eq=False)
class Call:
    """A checked call without its data: the op, and the Spec of each input and output. Platforms prepare from it."""

    op: Op
    inputs: tuple[Spec | None, ...]
    """The Spec of each input in the declared order, with None for an absent one."""
    outputs: Mapping[str, Spec]
    """The outputs to make, in the declared order."""
    declared_outputs: tuple[str, ...]
    """Every output of the op, whether it is to be made or not."""
    rules: tuple[ValueRule, ...] = ()
    wrt: frozenset[int] | None = None
    """The positions of the inputs whose gradients are wanted, or None for all. The others' may be left as None."""

    @property
    def input_names(self) -> tuple[str, ...]:
        return label_inputs(type(self.op), len(self.inputs))[: len(self.inputs)]

    @property
    def checks_values(self) -> bool:
        return bool(self.rules) or self.op.checks_values

    def check_values(self, inputs: Sequence[Any]) -> None:
        with blaming(self.op.name):
            for rule in self.rules:
                rule.check(inputs[rule.position])
            self.op.check_values(*inputs)

    def result(self, values: Iterable[Any]) -> Any:
        """A named tuple with one value for each output."""
        return _result(self.op.name, tuple(self.outputs), values)


_Solver = Callable[[Op, Mapping[str, Spec | None], Sequence[str] | None], Call]


def solve(op: Op, inputs: Sequence[Spec | None], outputs: Sequence[str] | None = None) -> Call:
    """Check the inputs against the op's declaration and infer the outputs. `outputs` selects some of them by name."""
    with blaming(op.name):
        names = label_inputs(type(op), len(inputs))
        specs = (*inputs, *[None] * (len(names) - len(inputs)))
        solver: _Solver = _by_shape_function if hasattr(op, "infer") else _by_signature
        if not is_built_in(type(op)):
            solver = functools.partial(_outside, solver)
        return solver(op, dict(zip(names, specs, strict=True)), outputs)


def spec_of(array: Array, shape_giving: bool = False) -> Spec:
    """An array's Spec for inference, with its values if they could decide a shape."""
    could_be_a_shape = array.dtype.kind in "iub" and array.ndim <= 1 and array.size <= MOST_VALUES
    return Spec(array.dtype, array.shape, array.ravel().tolist() if shape_giving or could_be_a_shape else None)


@functools.lru_cache(maxsize=512)
def result_type(op_name: str, outputs: tuple[str, ...]) -> type[tuple[Any, ...]]:
    """The class of an op's results that have these outputs. `tuple.__new__(result_type(...), values)` makes one."""

    def reduce(result: tuple[Any, ...]) -> tuple[Any, ...]:
        return _result, (op_name, outputs, tuple(result))

    fields = namedtuple(op_name, outputs)  # type: ignore[misc]
    base = SingleResult if len(outputs) == 1 else Result
    return type(op_name, (base, fields), {"__slots__": (), "__doc__": fields.__doc__, "__reduce__": reduce})


def _result(op_name: str, outputs: tuple[str, ...], values: Iterable[Any]) -> Any:
    return tuple.__new__(result_type(op_name, outputs), values)


def _outside(solver: _Solver, op: Op, inputs: Mapping[str, Spec | None], selected: Sequence[str] | None) -> Call:
    """Solve a user's op, whose code may do things with the sizes of a plan that only real ints allow."""
    try:
        call = solver(op, inputs, selected)
    except Error:
        raise
    except Exception:
        if not any(is_symbolic(*spec.shape, *spec.values or ()) for spec in inputs.values() if spec):
            raise
        call = solver(op, {name: spec and _with_sizes(spec, pinned) for name, spec in inputs.items()}, selected)
    # If that code has a cache, a size from it may be one that another plan has pinned.
    return attrs.evolve(call, outputs={name: _with_sizes(spec, settled) for name, spec in call.outputs.items()})


def _with_sizes(spec: Spec, change: Callable[[Any], Any]) -> Spec:
    return Spec(spec.dtype, map(change, spec.shape), spec.values and map(change, spec.values))


def _by_shape_function(op: Any, inputs: Mapping[str, Spec | None], selected: Sequence[str] | None) -> Call:
    optional = {entry.name for entry in inputs_of(type(op)) if entry.optional}
    for name, spec in inputs.items():
        if spec is None and name not in optional:
            raise ArgumentError(f"the input {name} is missing")
        if spec is not None and spec.dtype.kind not in "biu" and not is_float(spec.dtype):
            raise DTypeError(f"{name} is {spec.dtype}, expected a boolean, integer or float dtype")
    made = op.infer(*inputs.values())
    if not isinstance(made, Mapping):
        made = {f"output{index}": spec for index, spec in enumerate(made)}
    chosen = _select(made, [name for name in made if name not in op.opt_in], selected)
    return Call(op, tuple(inputs.values()), {name: made[name] for name in chosen}, tuple(made))


def _by_signature(op: Op, inputs: Mapping[str, Spec | None], selected: Sequence[str] | None) -> Call:
    given = {name: spec for name, spec in inputs.items() if spec is not None}
    wanted, made = patterns(op, {name: spec.ndim for name, spec in given.items()})
    for name, pattern in wanted.items():
        if name not in given and not pattern.optional:
            raise ArgumentError(f"the input {name} is missing, expected {pattern}")
    solution = shapes.solve(wanted, given)
    op.check_specs(given)
    by_default = [name for name, pattern in made.items() if not pattern.optional]
    outputs = {name: solution.spec(made[name]) for name in _select(made, by_default, selected)}
    rules = tuple(
        _value_rule(position, name, wanted[name], solution)
        for position, name in enumerate(inputs)
        if name in given and (wanted[name].kind == Whole or wanted[name].bounds != (None, None))
    )
    return Call(op, tuple(inputs.values()), outputs, tuple(made), rules)


def _select(declared: Iterable[str], by_default: Iterable[str], selected: Sequence[str] | None) -> list[str]:
    if selected is None:
        return list(by_default)
    declared = list(declared)
    if declared and not selected:
        raise ArgumentError(f"no output is asked for, expected at least one of {', '.join(declared)}")
    for name in selected:
        if name not in declared:
            raise ArgumentError(
                f"outputs has {name!r}, expected some of {', '.join(declared)}{suggest(name, declared)}"
            )
    in_order = [name for name in declared if name in selected]
    if in_order != list(selected):  # a result unpacked in the order asked for would be silently wrong
        raise ArgumentError(f"outputs is {tuple(selected)}, expected each once, in the op's order: {tuple(in_order)}")
    return in_order


def _value_rule(position: int, name: str, pattern: Pattern, solution: Solution) -> ValueRule:
    low, high = (None if bound is None else solution.size(bound) for bound in pattern.bounds)
    whole = pattern.kind == Whole
    limits = [f"{word} {bound}" for word, bound in (("from", low), ("up to", high)) if bound is not None]
    expected = " ".join(["a whole number" if whole else "a number", *limits])
    return ValueRule(
        position,
        name,
        whole,
        low if isinstance(low, int) else -np.inf,
        high if isinstance(high, int) else np.inf,
        "\n".join([expected, *solution.reasons(*pattern.bounds)]),
    )
