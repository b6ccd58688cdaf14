"""NumPy's reductions and products, in ops."""

import functools
import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from nd.errors import ArgumentError, ShapeError, UnsupportedError
from nd.ops.tensor.terms import F, Term
from nd.shapes import as_dtype, is_float, provably_differ, show_shape

from .layout import expand_dims, moveaxis, ravel, reshape, transpose
from .operands import FUNCTIONS, arrays, axes_of, axis_of, cast, implements, promoted, whole


def _reduce(op: Callable[..., Term], a: Term, axis: Any, keepdims: bool) -> Term:
    axes = axes_of(a.ndim, axis)
    return op(a, [*axes], keepdims=bool(keepdims)) if axes else a


def _accumulator(a: Term, dtype: Any) -> Term:
    """`a` in the dtype of its sum: NumPy widens small integers."""
    return cast(a, np.zeros(0, a.dtype).sum().dtype if dtype is None else as_dtype(dtype))


def _floats(a: Term, dtype: Any = None) -> Term:
    return cast(a, as_dtype(dtype)) if dtype is not None else a if is_float(a.dtype) else cast(a, np.float64)


@implements(np.sum)
def total(a: Term, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Term:
    return _reduce(F.ReduceSum, _accumulator(a, dtype), axis, keepdims)


@implements(np.prod)
def prod(a: Term, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Term:
    return _reduce(F.ReduceProd, _accumulator(a, dtype), axis, keepdims)


@implements(np.mean)
def mean(a: Term, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Term:
    return _reduce(F.ReduceMean, _floats(a, dtype), axis, keepdims)


@implements(np.var)
def var(a: Term, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Term:
    a = _floats(a, dtype)
    centred = a - mean(a, axis, keepdims=True)
    if not ddof:
        return mean(centred * centred, axis, keepdims=keepdims)
    squares = total(centred * centred, axis, keepdims=keepdims)
    count = np.full_like(squares, math.prod(a.shape[each] for each in axes_of(a.ndim, axis)), shape=())
    return squares / F.Relu(cast(count - ddof, a.dtype))


@implements(np.std)
def std(a: Term, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Term:
    return F.Sqrt(var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


def _extreme(op: Callable[..., Term], a: Term, axis: Any = None, *, keepdims: bool = False) -> Term:
    if any(a.shape[each] == 0 for each in axes_of(a.ndim, axis)):
        raise ShapeError(f"the array has shape {show_shape(a.shape)}, expected at least one element to choose from")
    return _reduce(op, a, axis, keepdims)


def _logical(op: Callable[..., Term], a: Term, axis: Any = None, *, keepdims: bool = False) -> Term:
    return _reduce(op, cast(a, bool), axis, keepdims)


def _position(op: Callable[..., Term], a: Term, axis: int | None = None, *, keepdims: bool = False) -> Term:
    a = cast(a, np.uint8) if a.dtype == bool else a
    if axis is None:
        return reshape(op(ravel(a)), [1] * a.ndim if keepdims else [])
    return op(a, axis=axis_of(a.ndim, axis), keepdims=bool(keepdims))


maximum = implements(np.max, np.amax)(functools.partial(_extreme, F.ReduceMax))
minimum = implements(np.min, np.amin)(functools.partial(_extreme, F.ReduceMin))
FUNCTIONS[np.any] = functools.partial(_logical, F.ReduceMax)
FUNCTIONS[np.all] = functools.partial(_logical, F.ReduceMin)
FUNCTIONS[np.argmax] = functools.partial(_position, F.ArgMax)
FUNCTIONS[np.argmin] = functools.partial(_position, F.ArgMin)


@implements(np.ptp)
def ptp(a: Term, axis: Any = None, *, keepdims: bool = False) -> Term:
    return maximum(a, axis, keepdims=keepdims) - minimum(a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Term, axis: Any = None, *, keepdims: bool = False) -> Term:
    return total(cast(a, bool), axis, keepdims=keepdims)


@implements(np.cumsum)
def cumsum(a: Term, axis: int | None = None, dtype: Any = None) -> Term:
    a, axis = (ravel(a), 0) if axis is None else (a, axis_of(a.ndim, axis))
    return F.CumSum(_accumulator(a, dtype), axis)


@implements(np.linalg.norm)
def norm(x: Term, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Term:
    x, count = _floats(x), len(axes_of(x.ndim, axis))
    if ord is None or (ord, count) in ((2, 1), ("fro", 2)):
        return vector_norm(x, axis=axis, keepdims=keepdims)
    if count != 1 or isinstance(ord, str):
        raise UnsupportedError(f"ord={ord!r} over {count} axes cannot be traced; norms of vectors and Frobenius' can")
    return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)


@implements(np.linalg.vector_norm)
def vector_norm(x: Term, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Term:
    x, ord = _floats(x), float(ord)
    if math.isinf(ord):
        return (maximum if ord > 0 else minimum)(abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return total(x != 0, axis, x.dtype, keepdims=keepdims)
    if ord == 2:  # its gradient at a row of zeros is 0, where a square root's is infinite
        return _reduce(F.ReduceL2, x, axis, keepdims) if axes_of(x.ndim, axis) else abs(x)
    return total(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@implements(np.dot)
def dot(a: Any, b: Any) -> Term:
    a, b = promoted(*arrays(a, b))
    return a * b if 0 in (a.ndim, b.ndim) else a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Term:
    a, b = promoted(*arrays(a, b))
    return a * b if 0 in (a.ndim, b.ndim) else tensordot(a, b, (-1, -1))


@implements(np.outer)
def outer(a: Any, b: Any) -> Term:
    a, b = arrays(a, b)
    return expand_dims(ravel(a), 1) * ravel(b)


@implements(np.vecdot)
def vecdot(a: Any, b: Any, /, *, axis: int = -1) -> Term:
    a, b = (moveaxis(each, axis, -1) for each in promoted(a, b))
    _need_same_sizes(a.shape[-1:], b.shape[-1:])
    return total(a * b, -1, a.dtype)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Term:
    a, b = promoted(*arrays(a, b))
    of_a, of_b = axes if isinstance(axes, list | tuple) else (range(-whole(axes, "axes"), 0), range(axes))
    of_a, of_b = axes_of(a.ndim, of_a), axes_of(b.ndim, of_b)
    _need_same_sizes(summed := [a.shape[axis] for axis in of_a], [b.shape[axis] for axis in of_b])
    rows, columns = ([axis for axis in range(x.ndim) if axis not in of] for x, of in ((a, of_a), (b, of_b)))
    leading, trailing, depth = [a.shape[axis] for axis in rows], [b.shape[axis] for axis in columns], math.prod(summed)
    left = reshape(transpose(a, [*rows, *of_a]), [*leading, depth])
    right = reshape(transpose(b, [*of_b, *columns]), [depth, math.prod(trailing)])
    return reshape(left @ right, [*leading, *trailing])


def _need_same_sizes(first: Any, second: Any) -> None:
    if len(first) != len(second) or any(map(provably_differ, first, second)):
        raise ShapeError(f"the axes to sum over have the sizes {show_shape(first)} and {show_shape(second)}")


@implements(np.einsum)
def einsum(subscripts: str, /, *operands: Any, optimize: Any = False) -> Term:
    if not isinstance(subscripts, str):
        raise ArgumentError("the first argument is no text, expected an equation such as 'bi,ij->bj'")
    values = promoted(*arrays(*operands))
    terms, _, output = subscripts.replace(" ", "").partition("->")
    left, _, right = terms.partition(",")
    # A product with one matrix is a MatMul, which passes know.
    if len(values) == 2 == values[1].ndim == len(set(right)) and set(right) <= set(string.ascii_letters):
        rows, summed = left[:-1], left[-1:]
        kept, letters = right.replace(summed, ""), left.replace("...", "", 1) + right.replace(summed, "")
        fits = values[0].ndim == len(left) or ("..." in left and values[0].ndim >= len(letters) - 1)
        if (
            len(kept) == 1
            and output == rows + kept
            and letters.isalpha()
            and len(set(letters)) == len(letters)
            and fits
        ):
            matrix = values[1] if right[0] == summed else transpose(values[1])
            if matrix.shape[0] == values[0].shape[-1]:
                return values[0] @ matrix
    return F.Einsum(*values, equation=subscripts)
