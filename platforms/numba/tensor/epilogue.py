"""Giving a product the elementwise chain and the pool that follow it."""

from collections.abc import Callable, Sequence
from typing import Any

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd._core.traits import Epilogue
from nd.call import Call
from nd.shapes import Spec
from nd.shapes.symint import equal, hint, surely

from .chains import chain_cost, epilogue_record
from .elementwise import launch_chain
from .launching import output_of
from .pooling import lower_pool

NO_POOL = (1, 1)
_POOL_SIDES = (1, 2, 4)  # those that divide every block and tile


class Finish:
    """The output of a product, and what becomes of it. What the product's kernel cannot do is a launch of its own."""

    def __init__(
        self,
        table: Table,
        epilogue: Epilogue | None,
        spec: Spec,
        as_matrix: Callable[[Buffer], Buffer | None],
        order: Sequence[int] | None = None,
        pools_rows: bool = False,
    ) -> None:
        """`as_matrix` views an array of the product's shape as the kernel sees that, and `order` is of its axes.

        `pools_rows` says whether the kernel makes neighbouring rows together.
        """
        chain, self._inputs, self._pool = epilogue or Epilogue(None, (), None)
        self._table, self._spec = table, spec
        self._steps = chain.instructions(len(self._inputs)) if chain else []
        self._matrices = [each and as_matrix(each.broadcast_to(spec.shape)) for each in self._inputs]
        # An input that is laid out otherwise would be read an element at a time.
        pairs = zip(self._inputs, self._matrices, strict=True)
        self._is_fused = all(_has_rows(matrix) for given, matrix in pairs if given)
        window = _window(self._pool) if self._pool and self._is_fused else NO_POOL
        self.window = window if pools_rows or window[0] == 1 else NO_POOL
        """The height and the width of the pool that the kernel applies."""
        written = output_of(self._pool) if self._pool and self.window != NO_POOL else spec
        self.out = table.allocate(spec.dtype, written.shape, order)
        """What the kernel writes."""

    @property
    def work(self) -> Any:
        """What the chain adds to the product's, in multiply-adds."""
        return self._spec.size * chain_cost(self._steps) if self._steps and self._is_fused else 0

    def record(self) -> Any:
        """The word that the next launch passes to `apply_epilogue`."""
        if not (self._steps and self._is_fused):
            return 0
        return epilogue_record(self._table, self._spec.dtype, self._steps, self._matrices)

    def result(self) -> Buffer:
        """After the product's launch."""
        made = self.out
        if not self._is_fused:
            made = launch_chain(self._table, self._spec, self._steps, [each or made for each in self._inputs])
        return lower_pool(self._table, self._pool, made)[0] if self._pool and self.window == NO_POOL else made


def _has_rows(matrix: Buffer | None) -> bool:
    return bool(matrix and (hint(matrix.shape[1]) == 1 or hint(matrix.strides[1]) in (0, matrix.dtype.itemsize)))


def _window(pool: Call) -> tuple[int, int]:
    """That of a pool whose windows are whole and lie side by side from the corner on, and otherwise `NO_POOL`."""
    op: Any = pool.op
    at = op.geometry(*pool.inputs)
    if at.kernel != at.strides or set(at.kernel) - set(_POOL_SIDES) or set(at.dilations) != {1}:
        return NO_POOL
    axes = zip(at.input, at.output, at.kernel, at.before, strict=True)
    if not all(surely(equal(before, 0), equal(outputs, size // side)) for size, outputs, side, before in axes):
        return NO_POOL
    return at.kernel[0] if len(at.kernel) == 2 else 1, at.kernel[-1]
