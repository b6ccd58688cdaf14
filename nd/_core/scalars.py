"""Giving a Python number the dtype of the arrays beside it, as NumPy does.

An index, an axis or a count must not follow the data, and only the declaration knows which input is which. So it is
asked: the numbers take the dtypes nearest to their own that the op accepts.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from nd.call import solve
from nd.constants import Array
from nd.errors import ArgumentError, DTypeError, Error
from nd.shapes import Spec, as_dtype, is_float

from .declaration import Op

OWN_DTYPES: dict[type, np.dtype[Any]] = {kind: np.dtype(kind) for kind in (bool, int, float)}
"""The types of Python's numbers, with the dtype that each has when it is alone."""

Form: TypeAlias = tuple[Any, tuple[Any, ...], tuple[Any, ...] | None]
"""The fields of an input's Spec. A Python number has its type in place of a dtype."""

_DTypes: TypeAlias = tuple[np.dtype[Any], ...]

_MOST_TRIALS = 256


def can_take(kind: type, dtype: np.dtype[Any]) -> bool:
    """Whether a Python number of this type may take the dtype: never a lower kind, such as an integer for a float."""
    return is_float(dtype) or dtype.kind in {bool: "biu", int: "iu", float: ""}[kind]


def as_scalar(number: float, dtype: np.dtype[Any], name: str) -> Array:
    try:
        return np.array(float(number) if is_float(dtype) else number, dtype)
    except OverflowError:
        raise ArgumentError(f"{name} is {number}, which does not fit {dtype}") from None


def number_form(number: float, shape_giving: bool) -> Form:
    return type(number), (), (number,) if shape_giving else None


@functools.lru_cache(maxsize=1024)
def number_dtypes(op: Op, forms: tuple[Form | None, ...]) -> _DTypes:
    """The dtype of each Python number among the inputs, in order."""
    kinds = [form[0] for form in forms if form and isinstance(form[0], type)]
    arrays = list(dict.fromkeys(as_dtype(form[0]) for form in forms if form and not isinstance(form[0], type)))
    own = tuple(OWN_DTYPES[kind] for kind in kinds)
    targets = list(dict.fromkeys([*arrays, *own]))
    trials = _trials(kinds, own, targets)
    if op._numbers_follow_floats:
        trials = [*(_all_taking(dtype, kinds) for dtype in arrays if is_float(dtype)), *trials]
    refusals: dict[_DTypes, Error] = {}
    for dtypes in trials:
        try:
            solve(op, _specs(forms, dtypes))
        except Error as error:
            refusals[dtypes] = error
        else:
            return dtypes
    # The call will be refused. Choose the dtypes under which the message names its real fault.
    floats = [dtype for dtype in arrays if is_float(dtype)]
    otherwise = _all_taking(floats[0], kinds) if len(floats) > 1 else own
    return next((dtypes for dtypes, error in refusals.items() if not isinstance(error, DTypeError)), otherwise)


def _trials(kinds: Sequence[type], own: _DTypes, targets: Sequence[np.dtype[Any]]) -> list[_DTypes]:
    """The ways to type the numbers, those that change the fewest first."""
    options = [[dtype for dtype in targets if can_take(kind, dtype)] for kind in kinds]
    if math.prod(map(len, options)) > _MOST_TRIALS:  # the many inputs of a variadic op share a dtype
        return [own, *(_all_taking(dtype, kinds) for dtype in targets)]
    return sorted(itertools.product(*options), key=lambda dtypes: sum(a != b for a, b in zip(dtypes, own, strict=True)))


def _all_taking(dtype: np.dtype[Any], kinds: Iterable[type]) -> _DTypes:
    return tuple(dtype if can_take(kind, dtype) else OWN_DTYPES[kind] for kind in kinds)


def _specs(forms: Iterable[Form | None], dtypes: _DTypes) -> list[Spec | None]:
    chosen = iter(dtypes)
    return [form and Spec(next(chosen) if isinstance(form[0], type) else form[0], *form[1:]) for form in forms]
