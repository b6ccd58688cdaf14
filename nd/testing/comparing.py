"""Comparing results with a reference, within tolerances for rounding."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from nd._core.declaration import Op, is_random
from nd.constants import Array
from nd.errors import Error
from nd.shapes import Spec, is_float

from .case import Case

Results: TypeAlias = Mapping[str, Array]

TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}
"""The error allowed, as a share of an array's largest magnitude or of 1 if that is more. Integers must be equal."""

_ROUNDING = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}


class Fault(Exception):
    """A check has failed. `check` names it, so that shrinking can look for a smaller call that fails the same one."""

    def __init__(self, check: str, detail: str = "") -> None:
        super().__init__(f"{check}: {detail}" if detail else check)
        self.check = check


class Expectation:
    """The reference result of a call, from `run`, with which other results are compared.

    A result that comes by way of the dtypes `through` is no more precise than they are.
    """

    def __init__(
        self, case: Case, run: Callable[[Case], Results], op: Op, through: Iterable[np.dtype[Any]] = ()
    ) -> None:
        self._case, self._run, self._op, self._through = case, run, op, tuple(through)
        self.results = {name: array.copy() for name, array in run(case).items()}

    def require(self, found: Results, check: str) -> None:
        """Raise a Fault called `check` unless `found` matches. Two runs of a random op have nothing to compare."""
        if is_random(self._op):
            return
        for name, expected in self.results.items():
            got, spec = found[name], Spec(expected.dtype, expected.shape)
            if got.shape != expected.shape or got.dtype != expected.dtype:
                raise Fault(check, f"{name} is {Spec(got.dtype, got.shape)}, expected {spec}")
            errors = _errors(got, expected)
            tolerance = max(TOLERANCES.get(dtype.name, 0.0) for dtype in (expected.dtype, *self._through))
            allowed = tolerance * _scale(expected) + self._op.allowed_error(spec)
            worst = errors.max(initial=0)
            if worst > allowed and worst > allowed + 8 * self._sensitivity(name):
                at = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
                raise Fault(check, f"{name}{list(at) or ''} is {got[at]}, expected {expected[at]} within {allowed:.2g}")

    def _sensitivity(self, name: str) -> float:
        """How far a float result moves when the inputs move by a rounding error. No kernel can do better than that."""
        expected, generator, moves = self.results[name], np.random.default_rng(0), [0.0]
        for _ in range(4 if is_float(expected.dtype) else 0):
            try:
                moved = self._run(self._case.with_inputs([_perturbed(a, generator) for a in self._case.inputs]))[name]
            except Error:
                continue
            if moved.shape == expected.shape:
                moves.append(float(_errors(moved, expected).max(initial=0)))
        return max(moves)


def _perturbed(array: Array | None, generator: np.random.Generator) -> Array | None:
    if array is None or not is_float(array.dtype):
        return array
    exact = array.astype(np.float64)
    moved = exact * (1 + _ROUNDING[array.dtype.name] * generator.integers(-2, 3, array.shape))
    return np.where(exact == np.round(exact), exact, moved).astype(array.dtype)  # a whole number may be a count


def _scale(array: Array) -> float:
    magnitudes = np.abs(array.astype(np.float64))
    return float(np.max(magnitudes, initial=1.0, where=np.isfinite(magnitudes)))


def _errors(got: Array, expected: Array) -> Array:
    """The absolute errors. A NaN matches only a NaN."""
    first, second = got.astype(np.float64), expected.astype(np.float64)
    same = (got == expected) | (np.isnan(first) & np.isnan(second))
    distance = np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf)
    return np.where(same, 0.0, distance if is_float(expected.dtype) else np.maximum(distance, 1.0))
