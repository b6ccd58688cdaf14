"""What these ops share: libnd4j takes axes, sizes and indices in any numeric dtype, and any one element as a scalar."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nd._core import traits
from nd._core.limits import MOST_ITEMS
from nd.call import need_values
from nd.constants import Array
from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.ops.tensor.rules import NUMBER, Sizes, axis_in
from nd.ops.tensor.terms import F, Term
from nd.shapes import Size, Spec, is_float, provably_differ, show_shape

DType = np.dtype[Any]


def specs(*terms: Term) -> list[Any]:
    """The Spec of each traced value, so that `define` can ask what `infer` does."""
    return [None if term is None else term.spec for term in terms]


def sizes(name: str, spec: Spec | None) -> Sizes:
    """The whole numbers or symbolic sizes that an input holds. An absent one holds none."""
    if spec is None or spec.size == 0:
        return ()
    NUMBER.shared(**{name: spec})
    if spec.values is None:
        raise UnsupportedError(f"{name} is {spec}, whose values must be known to tell the shape of the result")
    if not all(value.is_integer() for value in spec.values if isinstance(value, float)):
        raise ArgumentError(f"{name} is {list(spec.values)}, expected whole numbers")
    return tuple(int(value) if isinstance(value, float) else value for value in spec.values)


def numbers(name: str, spec: Spec | None) -> tuple[int, ...]:
    """The whole numbers that an input holds."""
    values: Any = sizes(name, spec)
    if not all(isinstance(value, int) for value in values):
        raise UnsupportedError(f"{name} is {list(values)}, which must be numbers to tell the shape of the result")
    return tuple(map(int, values))


def axis_from(spec: Spec | None, rank: int, of: str = "x") -> int:
    """The axis that a scalar input names, or 0 if it is absent."""
    need_single(axis=spec)
    return axis_in(rank, (*numbers("axis", spec), 0)[0], of)


def axis_set(axes: Sequence[int], rank: int) -> list[int]:
    """These axes of x in ascending order, each once."""
    return sorted({axis_in(rank, axis, "x", "axes has") for axis in axes})


def is_single(shape: Sequence[Size]) -> bool:
    return all(size == 1 for size in shape)


def need_single(**inputs: Spec | None) -> None:
    """Refuse any input that is not one number."""
    for name, spec in inputs.items():
        if spec is not None:
            NUMBER.shared(**{name: spec})
            if any(provably_differ(size, 1) for size in spec.shape):
                raise ShapeError(f"{name} has shape {show_shape(spec.shape)}, expected a single value")


def need_count(what: str, count: Size) -> int:
    """A size that is the number of the outputs."""
    if not isinstance(count, int):
        raise UnsupportedError(f"{what} is {count}, which must be a number to tell how many outputs there are")
    if not 1 <= count <= MOST_ITEMS:
        raise ShapeError(f"{what} is {count}, expected 1 to {MOST_ITEMS}, as it is the number of outputs")
    return int(count)


class Indexed(traits.RangeChecked):
    """One input of the op holds whole numbers within bounds that follow from the shapes."""

    def bounds(self, *inputs: Any) -> tuple[int, str, Any, Any, str]:
        """That input's position and name, its least and its greatest value, and why. It gets arrays or Specs."""
        raise NotImplementedError

    def value_ranges(self, *inputs: Any) -> Sequence[traits.Range] | None:
        position, _, low, high, _ = self.bounds(*inputs)
        return None if is_float(inputs[position].dtype) else [traits.Range(position, low, high)]

    def check_values(self, *inputs: Array) -> None:
        position, name, low, high, why = self.bounds(*inputs)
        exact = inputs[position].astype(np.float64)
        allowed = (exact >= low) & (exact <= high) & (exact == np.floor(exact))
        expected = f"a whole number from {low} to {high}" if low <= high else "none"
        need_values(name, inputs[position], allowed, f"{expected}, as {why}")


def cast(x: Term, dtype: DType | str) -> Term:
    return x if x is None or x.dtype == dtype else F.Cast(x, to=dtype)


def scalar(x: Term, dtype: DType | str) -> Term:
    """An input of one element, with rank 0 and this dtype."""
    return cast(reshaped(x, ()), dtype)


def reshaped(x: Term, shape: Sequence[Size]) -> Term:
    return x if x.shape == tuple(shape) else F.Reshape(x, vector(shape), allowzero=True)


def transposed(x: Term, order: Sequence[int]) -> Term:
    return x if list(order) == sorted(order) else F.Transpose(x, perm=tuple(order))


def vector(entries: Sequence[Size]) -> Any:
    """Sizes or axes as an input of an op. An empty list would be read as floats."""
    return list(entries) or np.zeros(0, np.int64)


def working_dtype(dtype: DType) -> DType:
    """The dtype for a formula of several steps, whose sums and small constants 16 bits would not hold."""
    return np.dtype(np.float32) if dtype.itemsize < 4 else dtype


def common_dtype(result: DType, *others: DType) -> DType:
    """The dtype in which to combine these, so that only the result is rounded."""
    if all(other == result for other in others):
        return result
    if not is_float(result):
        is_unsigned = all(each.kind in "bu" for each in (result, *others))
        return np.dtype(np.float64 if any(map(is_float, others)) else np.uint64 if is_unsigned else np.int64)
    return np.dtype(np.float64) if np.float64 in others else working_dtype(result)


def one_hot(indices: Term, depth: Size, axis: int) -> Term:
    """Whether each index is the position along a new axis of size `depth`."""
    indices = F.Floor(cast(indices, "float64")) if is_float(indices.dtype) else cast(indices, "int64")
    positions = reshaped(cast(F.Range(0, depth, 1), indices.dtype), (depth, *[1] * (indices.ndim - axis)))
    return F.Unsqueeze(indices, [axis]) == positions
