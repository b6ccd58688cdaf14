"""Matrix products."""

from typing import Any, Literal

from nd._core import traits
from nd._core.declaration import Example, Op, op
from nd.errors import ShapeError
from nd.shapes import Spec, provably_differ, show_shape

from ..recurrent.precision import Precision, check_fits_float16
from .gradients import products
from .labels import Multiplying, MultiplyingAndAdding
from .rules import FLOAT, NUMBER, DTypes, Outputs, Sizes, broadcast, need_broadcast_to, need_rank, replaced

NARROW_FLOAT = DTypes("float16, bfloat16 or float32", lambda dtype: FLOAT.admits(dtype) and dtype.itemsize <= 4)


def _need_inner(A: Spec, of_a: int, B: Spec, of_b: int) -> None:
    if provably_differ(A.shape[of_a], B.shape[of_b]):
        raise ShapeError(
            f"B has shape {show_shape(B.shape)}, expected {A.shape[of_a]} on axis {of_b}, "
            f"from axis {of_a} of A, which has shape {show_shape(A.shape)}"
        )


def product_shape(A: Spec, B: Spec) -> Sizes:
    need_rank("A", A, 1)
    need_rank("B", B, 1)
    _need_inner(A, A.ndim - 1, B, max(B.ndim - 2, 0))
    batch = broadcast(**{"A's batch": A.shape[:-2], "B's batch": B.shape[:-2]})
    return batch + A.shape[-2:-1] + (B.shape[-1:] if B.ndim > 1 else ())


@op("MatMul")
class MatMul(traits.Differentiable, Multiplying, traits.TakesEpilogue, Op):
    """A @ B, as in NumPy: the leading axes broadcast, and either may be a vector."""

    examples = (Example((2, 3, 4), (4, 5)), Example((2, 1, 3, 4), (6, 4, 5)), Example((4,), (4, 5)))

    def infer(self, A: Spec, B: Spec) -> Outputs:
        return {"Y": Spec(NUMBER.shared(A=A, B=B), product_shape(A, B))}

    gradient = products.matmul


@op("Gemm")
class Gemm(traits.Differentiable, MultiplyingAndAdding, traits.TakesEpilogue, Op):
    """alpha * A @ B + beta * C, with either matrix transposed first. C broadcasts to the product.

    A may also be a vector or a stack of matrices.
    """

    alpha: float = 1.0
    beta: float = 1.0
    trans_a: bool = False
    trans_b: bool = False
    examples = (Example((2, 3), (3, 4), (4,)), Example((3, 2), (4, 3), (2, 1), trans_a=True, trans_b=True, alpha=0.5))

    def infer(self, A: Spec, B: Spec, C: Spec | None = None) -> Outputs:
        dtype = NUMBER.shared(A=A, B=B, C=C)
        need_rank("A", A, 1)
        need_rank("B", B, 2, 2)
        inner = max(A.ndim - 1 - self.trans_a, 0)
        _need_inner(A, inner, B, int(self.trans_b))
        shape = (*replaced(A.shape, inner), B.shape[not self.trans_b])
        need_broadcast_to("C", C, shape, "the product")
        return {"Y": Spec(dtype, shape)}

    gradient = products.gemm


@op("LowPrecisionMatMul")
class LowPrecisionMatMul(Multiplying, traits.TakesEpilogue, traits.CheckingWeights, Op):
    """A @ B with the weights B, a matrix or a stack of them, in `float16`, `int16` or `int8`. It has no gradient.

    It rounds as a recurrent layer does under `weight_precision`. With float16, B is rounded and the arithmetic is
    float32. With int8, each column of B is scaled to ±63 and each row of A to ±127, and both are rounded to integers.
    With int16, each is scaled to a Euclidean norm of 32767.
    """

    weight_precision: Literal[Precision.FLOAT16, Precision.INT8, Precision.INT16]
    checked_inputs = (1,)
    examples = (
        Example((2, 3, 21), (21, 5), weight_precision="int8"),
        Example((2, 1, 3, 4), (6, 4, 19), weight_precision="int8"),
        Example((9, 21), (21, 19), weight_precision="int16"),
        Example((4,), (3, 4, 5), weight_precision="float16"),
    )

    def infer(self, A: Spec, B: Spec) -> Outputs:
        need_rank("B", B, 2)
        return {"Y": Spec(NARROW_FLOAT.shared(A=A, B=B), product_shape(A, B))}

    @property
    def checks_values(self) -> bool:
        return self.weight_precision is Precision.FLOAT16

    def check_values(self, *inputs: Any) -> None:
        if self.checks_values:
            check_fits_float16("B", inputs[1])

    def allowed_error(self, output: Spec) -> float:
        """In integers, an element of A that lies near a tie may round either way."""
        return {Precision.INT8: 0.05, Precision.INT16: 1e-3}.get(self.weight_precision, 0.0)
