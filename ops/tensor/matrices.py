"""Matrix products."""

from nd._core import traits
from nd._core.declaration import Example, Op, op
from nd.errors import ShapeError
from nd.shapes import Spec, provably_differ, show_shape

from .rules import NUMBER, Outputs, Sizes, broadcast, need_broadcast_to, need_rank, replaced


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
class MatMul(traits.TakesEpilogue, Op):
    """A @ B, as in NumPy: the leading axes broadcast, and either may be a vector."""

    examples = (Example((2, 3, 4), (4, 5)), Example((2, 1, 3, 4), (6, 4, 5)), Example((4,), (4, 5)))

    def infer(self, A: Spec, B: Spec) -> Outputs:
        return {"Y": Spec(NUMBER.shared(A=A, B=B), product_shape(A, B))}


@op("Gemm")
class Gemm(traits.TakesEpilogue, Op):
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
