"""Match inputs to their patterns, for real calls and symbolic ones alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .errors import DTypeError, ShapeError
from .patterns import Float, Pattern, Whole
from .size import Expr, Size, fresh, provably_differ, substitute, symbol
from .spec import Spec, show_shape


class _Axis(NamedTuple):
    """One axis of one input: the size that the pattern declares, and the size that came."""

    argument: str
    position: int
    declared: Size
    given: Size


class Solution:
    """The declared sizes and the float dtype that a set of inputs fixes."""

    def __init__(self, axes: list[_Axis], dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.sizes: dict[str, Size] = {}
        self.origins: dict[str, _Axis] = {}
        self._learnt: dict[str, Size] = {}  # the caller's own names, where the other inputs give them a number
        # Numbers fix a size before names do, and a bare size before a sum or a multiple.
        axes = sorted(axes, key=lambda axis: (isinstance(axis.given, Expr), not str(axis.declared).isidentifier()))
        self.fix_sizes(axes)
        self.conflict = next((axis.argument for axis in axes if not self._agrees(axis)), None)

    def fix_sizes(self, axes: list[_Axis]) -> None:
        """Solve for every declared size that is still unknown and that these axes determine."""
        while any(self._fix_a_size(axis) for axis in axes):
            pass

    def size(self, declared: Size) -> Size:
        """A declared size in the caller's terms. One that no input fixes depends on the data."""
        for name in self._unknown(declared):
            self.sizes[name] = fresh()
        return substitute(substitute(declared, self.sizes), self._learnt)

    def spec(self, pattern: Pattern) -> Spec:
        """The Spec of an output that has this pattern."""
        dtype = pattern.kind.dtype or (np.dtype(np.int64) if pattern.kind == Whole else self.dtype)
        return Spec(dtype, [self.size(size) for size in pattern.shapes[0]])

    def reasons(self, *declared: Size | None) -> list[str]:
        """Where each size in these expressions came from, a line each."""
        names = dict.fromkeys(name for size in declared if isinstance(size, Expr) for name in sorted(size.symbols))
        origins = {name: self.origins[name] for name in names if name in self.origins}
        return [
            f"  {name} = {self.sizes[name]}, from axis {at.position} of {at.argument}" for name, at in origins.items()
        ]

    def _unknown(self, declared: Size) -> list[str]:
        return [name for name in declared.symbols if name not in self.sizes] if isinstance(declared, Expr) else []

    def _evaluate(self, declared: Size) -> Size:
        # Primes keep the open sizes apart from the caller's names, which may be spelt the same.
        return substitute(declared, self.sizes | {name: symbol(f"{name}'") for name in self._unknown(declared)})

    def _fix_a_size(self, axis: _Axis) -> bool:
        unknown = self._unknown(axis.declared)
        if len(unknown) != 1:
            return False
        if axis.declared == unknown[0]:  # the usual case needs no algebra
            self.sizes[unknown[0]], self.origins[unknown[0]] = axis.given, axis
            return True
        name, primed, declared = unknown[0], f"{unknown[0]}'", self._evaluate(axis.declared)
        if not isinstance(declared, Expr) or not declared.is_linear_in(primed):
            return False
        size = (axis.given - substitute(declared, {primed: 0})) // declared.terms[primed,]
        if provably_differ(substitute(declared, {primed: size}), axis.given) or (isinstance(size, int) and size < 0):
            return False
        self.sizes[name], self.origins[name] = size, axis
        return True

    def _agrees(self, axis: _Axis) -> bool:
        given = substitute(axis.given, self._learnt)
        if self._unknown(axis.declared):
            return not provably_differ(self._evaluate(axis.declared), given)
        difference = self.size(axis.declared) - given
        if provably_differ(difference, 0):
            return False
        if isinstance(difference, Expr) and len(difference.symbols) == 1:
            (name,) = difference.symbols
            if difference.is_linear_in(name):
                self._learnt[name] = -substitute(difference, {name: 0}) // difference.terms[name,]
        return True


def solve(patterns: Mapping[str, Pattern], inputs: Mapping[str, Spec]) -> Solution:
    """Fix the declared sizes from the inputs that are present, or raise on a provable conflict.

    The message names the input, and says where the expectation came from.
    """
    dtype = _shared_dtype(patterns, inputs)
    axes = [axis for name, spec in inputs.items() for axis in _axes(name, patterns[name], spec)]
    solution = Solution(axes, dtype)
    for name, spec in inputs.items():
        if patterns[name].shapes and patterns[name].shape_of_rank(spec.ndim) is None:
            raise _rank_mismatch(name, patterns[name], spec, solution)
    if solution.conflict is None:
        return solution
    # Blame an input without which the others agree: an optional one before a required one, data before weights.
    for name in sorted(inputs, key=lambda name: not patterns[name].optional):
        others = Solution([axis for axis in axes if axis.argument != name], dtype)
        if others.conflict is None:
            raise _shape_mismatch(name, axes, others)
    raise _shape_mismatch(solution.conflict, axes, solution)


def _axes(name: str, pattern: Pattern, spec: Spec) -> list[_Axis]:
    """The axes of an input, paired with its pattern's. Empty if the pattern takes any shape, or not this rank."""
    declared = pattern.shape_of_rank(spec.ndim) or ()
    return [_Axis(name, position, *sizes) for position, sizes in enumerate(zip(declared, spec.shape, strict=False))]


def _rank_mismatch(name: str, pattern: Pattern, spec: Spec, others: Solution) -> ShapeError:
    expected = " or ".join(f"{_equation(shape, others)} of rank {len(shape)}" for shape in pattern.shapes)
    return ShapeError(f"{name} has shape {show_shape(spec.shape)} of rank {spec.ndim}, expected {expected}")


def _shape_mismatch(name: str, axes: list[_Axis], solution: Solution) -> ShapeError:
    own = [axis for axis in axes if axis.argument == name]
    solution.fix_sizes(own)
    given, expected = show_shape(axis.given for axis in own), _equation([axis.declared for axis in own], solution)
    wrong = [axis.declared for axis in own if substitute(axis.declared, solution.sizes) != axis.given]
    return ShapeError("\n".join([f"{name} has shape {given}, expected {expected}", *solution.reasons(*wrong)]))


def _equation(shape: Sequence[Size], solution: Solution) -> str:
    """A shape for an error message, as in `(I, 4*H) = (3, 20)`, with as many numbers as are known."""
    declared, evaluated = show_shape(shape), show_shape(substitute(size, solution.sizes) for size in shape)
    return declared if evaluated == declared else f"{declared} = {evaluated}"


def _shared_dtype(patterns: Mapping[str, Pattern], inputs: Mapping[str, Spec]) -> np.dtype[Any]:
    """The one dtype of the `Float` inputs. Raises DTypeError for any input whose dtype its pattern refuses."""
    floats = {name: spec.dtype for name, spec in inputs.items() if patterns[name].kind == Float}
    # The commonest dtype wins, and on a tie the later one: weights come after data.
    votes = Counter(dtype for dtype in reversed(floats.values()) if Float.admits(dtype))
    shared = votes.most_common(1)[0][0] if votes else np.dtype(np.float32)
    for name, spec in inputs.items():
        kind = patterns[name].kind
        if kind == Float and spec.dtype != shared:
            example = next((other for other, dtype in floats.items() if dtype == shared), None)
            expected = f"{shared} like {example}" if example else "float16, bfloat16, float32 or float64"
            advice = f"cast it with {name}.astype('{shared}')"
            if spec.dtype in (np.int8, np.uint8) and (other_op := patterns[name].quantized_op):
                advice = f"for quantised data and weights, use {other_op}"
            raise DTypeError(f"{name} is {spec.dtype}, expected {expected}; {advice}")
        if not kind.admits(spec.dtype):
            raise DTypeError(f"{name} is {spec.dtype}, expected {kind.dtype or 'an integer or float dtype'}")
    return shared
