"""Giving a product the elementwise chain that follows it."""

from collections.abc import Callable, Sequence
from typing import Any

from nd._core.executor.buffers import Buffer
from nd._core.executor.table import Table
from nd._core.traits import Epilogue
from nd.shapes.symint import hint

from .chains import chain_cost, epilogue_record
from .elementwise import launch_chain


class Finish:
    """The chain for the output Y, if there is one. `as_matrix` views an array of Y's shape as the kernel sees Y.

    An input that is laid out otherwise than Y would be read an element at a time. Then the chain is a launch of its
    own.
    """

    def __init__(
        self, table: Table, epilogue: Epilogue | None, Y: Buffer, as_matrix: Callable[[Buffer], Buffer | None]
    ) -> None:
        self._table, self._Y = table, Y
        self._inputs: Sequence[Buffer | None] = epilogue.inputs if epilogue else ()
        self._steps = epilogue.chain.instructions(len(self._inputs)) if epilogue else []
        self._matrices = [each and as_matrix(each.broadcast_to(Y.shape)) for each in self._inputs]
        pairs = zip(self._inputs, self._matrices, strict=True)
        self._is_fused = bool(epilogue) and all(_has_rows(matrix) for given, matrix in pairs if given)

    @property
    def work(self) -> Any:
        """What the chain adds to the product's, in multiply-adds."""
        return self._Y.size * chain_cost(self._steps) if self._is_fused else 0

    def record(self) -> Any:
        """The word that the next launch passes to `apply_epilogue`."""
        return epilogue_record(self._table, self._Y.dtype, self._steps, self._matrices) if self._is_fused else 0

    def result(self) -> Buffer:
        """After the product's launch."""
        if self._is_fused or not self._steps:
            return self._Y
        return launch_chain(self._table, self._Y.spec, self._steps, [each or self._Y for each in self._inputs])


def _has_rows(matrix: Buffer | None) -> bool:
    return bool(matrix and (hint(matrix.shape[1]) == 1 or hint(matrix.strides[1]) in (0, matrix.dtype.itemsize)))
