"""A module's weights for one call. A frozen module keeps them as constants until a parameter changes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from nd import constant

from .sweep import Cell
from .tensors import as_numpy

_MOST_COMPARED_BYTES = 128 * 1024
"""Comparing more on every call would cost a short call as much as packing saves it."""


class Constants:
    """A cache of each direction's operands. A copy or a pickle of it is empty."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[list[_Snapshot], list[Any]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Constants, ()

    def operands(self, index: int, cell: Cell, parameters: Sequence[Tensor]) -> list[Any]:
        kept = self._kept.get(index)
        if kept is None or not all(map(_Snapshot.matches, kept[0], parameters)):
            snapshots = [*map(_Snapshot, parameters)]
            plain = cell.operands([*map(as_numpy, parameters)])
            kept = self._kept[index] = snapshots, [each if each is None else constant(each) for each in plain]
        return kept[1]


class Weights(NamedTuple):
    """Every weight of a module, in torch's order."""

    cell: Cell
    names: list[str]
    tensors: list[Tensor]
    constants: Constants | None = None
    are_detached: bool = False


def operands(cell: Cell, constants: Constants | None, index: int, parameters: Sequence[Tensor]) -> list[Any]:
    """One direction's parameters as the op takes them. `index` counts the module's layers and directions."""
    if constants is None:
        return cell.operands([*map(as_numpy, parameters)])
    return constants.operands(index, cell, parameters)


class _Snapshot:
    """Enough of a parameter to tell that it has changed.

    A write through `.data` or NumPy is not counted in a tensor's version, so the values are compared as well: all of a
    small tensor, and of a large matrix its diagonals, which cross every row and every column.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor.detach()  # while it is held, no other tensor can take its address
        self._address, self._version = tensor.data_ptr(), _version(tensor)
        self._array = array = as_numpy(tensor)
        self._places = None
        if array.ndim == 2 and array.nbytes > _MOST_COMPARED_BYTES:
            steps = np.arange(max(array.shape))
            self._places = steps % array.shape[0], steps % array.shape[1]
        self._values = self._read()

    def matches(self, tensor: Tensor) -> bool:
        return (
            tensor.data_ptr() == self._address
            and _version(tensor) == self._version
            and tensor.is_set_to(self._tensor)
            and self._read() == self._values
        )

    def _read(self) -> bytes:
        return (self._array if self._places is None else self._array[self._places]).tobytes()


def _version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version
