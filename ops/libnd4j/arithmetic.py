"""Elementwise arithmetic and matrix products."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import attrs

from nd._core import traits
from nd._core.arguments import DTYPE_CODES
from nd._core.declaration import Example, Op, op, synonyms
from nd.call import need_values
from nd.constants import Array
from nd.errors import ShapeError
from nd.ops.tensor.rules import ANY, NUMBER, Outputs, broadcast, need_rank, need_shape
from nd.ops.tensor.terms import F, Term
from nd.positional import Convention
from nd.shapes import Spec, is_float, provably_differ, show_shape

from .backward import Backward
from .rules import cast, common_dtype, specs, transposed


class _Pairwise(Op):
    function: ClassVar[Callable[[Term, Term], Term]]
    convention = Convention()
    examples: ClassVar[tuple[Example, ...]] = (Example((2, 1, 4), (3, 4)), Example([7, -7, 4], [2]))
    _numbers_follow_floats = True

    def infer(self, x: Spec, y: Spec) -> Outputs:
        ANY.shared(y=y)
        return {"z": Spec(NUMBER.shared(x=x), broadcast(x=x.shape, y=y.shape))}

    def define(self, x: Term, y: Term) -> Term:
        dtype = common_dtype(x.dtype, y.dtype)
        return cast(type(self).function(cast(x, dtype), cast(y, dtype)), x.dtype)


@op("add")
class Add(_Pairwise):
    """x + y, broadcast as in NumPy, in the dtype of x."""

    function = operator.add


@synonyms("sub")
@op("subtract")
class Subtract(_Pairwise):
    """x - y, broadcast as in NumPy, in the dtype of x."""

    function = operator.sub


@op("multiply")
class Multiply(_Pairwise):
    """x * y, broadcast as in NumPy, in the dtype of x."""

    function = operator.mul


@op("divide")
class Divide(traits.RangeChecked, _Pairwise):
    """x / y, broadcast as in NumPy, in the dtype of x. Integers round toward zero."""

    function = F.Div

    def value_ranges(self, *inputs: Any) -> Sequence[traits.Range] | None:
        return () if is_float(inputs[0].dtype) else None

    def check_values(self, *inputs: Array) -> None:
        x, y = inputs
        if not is_float(x.dtype):
            need_values("y", y, y != 0, "a divisor other than 0, as x holds integers")


@op("maximum")
class Maximum(_Pairwise):
    """The larger of x and y, broadcast as in NumPy, in the dtype of x."""

    function = F.Max


@op("minimum")
class Minimum(_Pairwise):
    """The smaller of x and y, broadcast as in NumPy, in the dtype of x."""

    function = F.Min


class _PairwiseBackward(Backward):
    examples = (Example((2, 1, 4), (3, 4), (2, 3, 4)), Example((2, 3), (), (2, 3)))


@op("add_bp")
class AddBp(_PairwiseBackward):
    """The gradients of add."""

    of = Add


@op("subtract_bp")
class SubtractBp(_PairwiseBackward):
    """The gradients of subtract."""

    of = Subtract


@op("multiply_bp")
class MultiplyBp(_PairwiseBackward):
    """The gradients of multiply."""

    of = Multiply


@op("divide_bp")
class DivideBp(_PairwiseBackward):
    """The gradients of divide."""

    of = Divide


class _ExtremeBackward(_PairwiseBackward):
    wins: ClassVar[Callable[[Term, Term], Term]]

    def differentiated(self, *inputs: Term) -> Term:
        x, y = (cast(each, common_dtype(inputs[0].dtype, inputs[1].dtype)) for each in inputs)
        wins = type(self).wins
        return cast(F.Where(wins(x, y), x, 0) + F.Where(wins(y, x), y, 0), inputs[0].dtype)


@op("maximum_bp")
class MaximumBp(_ExtremeBackward):
    """The gradients of maximum. On a tie both get all of gY."""

    of = Maximum
    wins = operator.ge


@op("minimum_bp")
class MinimumBp(_ExtremeBackward):
    """The gradients of minimum. On a tie both get all of gY."""

    of = Minimum
    wins = operator.le


@synonyms("mMul", "mmul", "gemm", "gemv", "dot")
@op("matmul")
class Matmul(traits.Accumulating, Op):
    """alpha * x @ y + beta * z, where the last two axes of x, of y and of the product may each be swapped.

    x and y are vectors or matrices, or have equal ranks and equal batch axes. Of two dtypes the result has that with
    the higher code. z is given by keyword; without it, it is what the array in `out` holds, or else zeros.
    """

    transpose_x: bool = False
    transpose_y: bool = False
    transpose_z: bool = False
    alpha: float = 1.0
    beta: float = 0.0

    convention = Convention(
        iargs=["transpose_x", "transpose_y", "transpose_z"], targs=["alpha", "beta"], keyword_inputs=["z"]
    )
    examples = (Example((2, 3, 4), (2, 4, 5)), Example((4,), (5, 4), (5,), transpose_y=True, beta=0.5))

    @property
    def accumulator(self) -> int | None:
        return 2 if self.beta else None

    def infer(self, x: Spec, y: Spec, z: Spec | None = None) -> Outputs:
        names = list(DTYPE_CODES.values())
        dtype = max(NUMBER.shared(x=x), NUMBER.shared(y=y), key=lambda each: names.index(each.name))
        need_rank("x", x, 1)
        need_rank("y", y, *((x.ndim, x.ndim) if x.ndim > 2 else (1, 2)))
        need_shape("y", y, x.shape[:-2] + y.shape[-2:], "its batch axes are those of x")
        of_x, of_y = _order(x.ndim, self.transpose_x), _order(y.ndim, self.transpose_y)
        inner_x, inner_y = of_x[-1], of_y[-2:][0]
        if provably_differ(x.shape[inner_x], y.shape[inner_y]):
            raise ShapeError(
                f"y has shape {show_shape(y.shape)}, expected {x.shape[inner_x]} on axis {inner_y}, "
                f"from axis {inner_x} of x, which has shape {show_shape(x.shape)}"
            )
        shape = [x.shape[axis] for axis in of_x[:-1]] + [y.shape[of_y[-1]]] * (y.ndim > 1)
        shape = [shape[axis] for axis in _order(len(shape), self.transpose_z)]
        need_shape("z", z, shape, "that of the product")
        NUMBER.shared(z=z or x)
        return {"z": Spec(dtype, shape)}

    def define(self, x: Term, y: Term, z: Term = None) -> Term:
        result = self.infer(*specs(x, y, z))["z"].dtype
        dtype = common_dtype(result, x.dtype, y.dtype)
        x, y = transposed(x, _order(x.ndim, self.transpose_x)), transposed(y, _order(y.ndim, self.transpose_y))
        product = cast(x, dtype) @ cast(y, dtype)
        product = transposed(product, _order(product.ndim, self.transpose_z))
        scaled = dtype if is_float(dtype) else "float64"
        if self.alpha != 1:
            product = self.alpha * cast(product, scaled)
        if self.beta and z is not None:
            product = cast(product, scaled) + self.beta * cast(z, scaled)
        return cast(product, result)


def _order(rank: int, swaps: bool) -> list[int]:
    """The axes, with the last two swapped if asked and if there are two."""
    axes = list(range(rank))
    return axes[:-2] + axes[-2:][::-1] if swaps else axes


@op("matmul_bp")
class MatmulBp(Backward):
    """The gradients of matmul."""

    of = Matmul
    takes = ("x", "y", "gY")
    convention = attrs.evolve(Matmul.convention, keyword_inputs=())
    examples = (Example((2, 3, 4), (2, 4, 5), (2, 3, 5)), Example((4,), (5, 4), (5,), transpose_y=True))
